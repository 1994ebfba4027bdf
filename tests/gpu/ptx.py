"""Compile kernels for an H100, which takes no card: ``python -m tests.gpu.ptx [one | all]``.

The simulator interprets kernels, so only this shows that NVIDIA's compiler accepts them.
"""

import sys
from types import SimpleNamespace
from unittest.mock import patch

from numba import boolean, cuda, float32, float64, int64, uint8
from numba.types import Tuple, UniTuple

import markovia as mk
from markovia.engine.cuda import kernels, residence
from markovia.engine.cuda.binding import bound_kernel
from markovia.engine.semirings import extended, max_plus, scaled

CAPABILITY = (9, 0)
WORDS, VECTOR, MATRIX, STACK = int64[::1], float64[::1], float64[:, ::1], float64[:, :, ::1]
RECORDS = [
    (uint8[::1], int64, int64, int64, WORDS, Tuple((float64, float64, boolean))),
    (WORDS, boolean[::1], int64),
    (int64, int64, MATRIX, boolean),
    (float64[:, :, :, ::1],) * 2,
    (VECTOR, WORDS, MATRIX, WORDS, STACK, STACK, STACK, VECTOR),
    (MATRIX,) * 3,
]
VISIT = (int64, int64, WORDS, WORDS, Tuple([*map(Tuple, RECORDS)]), UniTuple(int64, 4))


def compile_to_ptx(kernel, signature):
    return cuda.compile_ptx(kernel.py_func, signature, cc=CAPABILITY)[0]


def compile_one():
    """The kernel of one family, for which nothing but the cuda extra need be installed."""
    kernel = bound_kernel(kernels.visit_shares, scaled, False, mk.Poisson([1])._compiled.layers)
    assert ".entry" in compile_to_ptx(kernel, VISIT)


def main(everything):
    """A kernel of nested families or, with `everything`, of all, and the other rings too."""
    from tests.gpu.families import EMISSIONS  # which needs the test extra

    layers = [set(), set(), set()]
    for emission in EMISSIONS.values() if everything else [EMISSIONS["nested"]]:
        for depth, (functions, _) in enumerate(emission._compiled.layers):
            layers[depth] |= set(functions)
    variants = [(scaled, False, tuple((tuple(functions), 1) for functions in layers))]
    for semiring, time_varying in [
        (extended, True),
        (max_plus, False),
        (max_plus, True),
    ] * everything:
        variants.append((semiring, time_varying, EMISSIONS["Categorical"]._compiled.layers))
    assert ".entry" in compile_to_ptx(kernels.fold, (STACK, int64, int64))
    survey = float32[:, :], MATRIX, int64[:, :, ::1], STACK, WORDS
    assert ".entry" in compile_to_ptx(residence._copy_and_survey, (Tuple(survey),))
    for variant in variants:
        assert ".entry" in compile_to_ptx(bound_kernel(kernels.visit_shares, *variant), VISIT)


if __name__ == "__main__":
    card = SimpleNamespace(compute_capability=CAPABILITY)
    with patch("numba.cuda.dispatcher.get_current_device", return_value=card):
        if "one" in sys.argv:
            compile_one()
        else:
            main("all" in sys.argv)
