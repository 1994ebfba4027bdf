"""What the tests on a card share. Importing this skips a module if there is no card or stand-in."""

import os
from contextlib import contextmanager

import pytest
from numpy.testing import assert_allclose

import markovia as mk
from markovia.engine import cuda

try:
    cuda.require()
except ValueError as error:
    pytest.skip(str(error), allow_module_level=True)

from markovia.engine.cuda import memory

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
ON_THE_HOST = SIMULATED or os.environ.get("MARKOVIA_TEST_ON_HOST") == "1"


class OnCard:
    """What CuPy shows of an array."""

    def __init__(self, array):
        self._home, self._array = memory.Arena(), array
        self.place = self._home.copy(array)
        layout = memory.layout(self.place.address, array.shape, array.dtype)
        self.__cuda_array_interface__ = array.__array_interface__ if SIMULATED else layout

    def get(self):
        return self._array.copy() if SIMULATED else self.place.fetch()


@contextmanager
def traffic():
    """The size of every copy to the card or from it."""
    sizes = []

    def copyable(place, original=memory._copyable):
        sizes.append(place.nbytes)
        return original(place)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "_copyable", copyable)
        yield sizes


def assert_same_update(model, data):
    ours, theirs = (mk.baum_welch(model, d, max_iter=1, tol=0) for d in (data.to("cuda"), data))
    assert_allclose(ours.history, theirs.history, rtol=1e-10)
    for name, block in theirs.model._parameters().items():
        assert_allclose(ours.model._parameters()[name].values, block.values, rtol=1e-8, atol=1e-12)
