import numpy as np
import pytest

from markovia.engine.primitives import functions
from markovia.engine.primitives.compiler import compiled
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.primitives.tiles import load, store


@compiled
def apply(values, exponential):
    tile = (np.int64(values.ctypes.data), 1)
    for t in range(len(values) // WIDTH):
        x = load(tile, t, 0)
        store(tile, t, 0, functions.exp(x) if exponential else functions.log(x))


@pytest.mark.parametrize(("reach", "error"), [(1, 1e-15), (700, 2e-13)])
def test_exp(reach, error):
    x = np.linspace(-reach, reach, 4096)
    apply(found := x.copy(), True)
    np.testing.assert_allclose(found, np.exp(x), rtol=error)


def test_exp_at_its_edges():
    apply(found := np.tile([0, -746, -1e300, -np.inf], 4), True)
    assert found[:4].tolist() == [1, 0, 0, 0]


def test_log():
    x = np.concatenate([np.geomspace(1e-307, 1e306, 2048), np.linspace(0.5, 2, 2047), [0]])
    apply(found := x.copy(), False)
    np.testing.assert_allclose(found, [*np.log(x[:-1]), -np.inf], rtol=1e-15)
