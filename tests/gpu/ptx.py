"""Compile kernels for an H100, which takes no card: ``python -m tests.gpu.ptx [one | all]``.

The simulator interprets kernels, so only this shows that NVIDIA's compiler accepts them.
"""

import sys
from types import SimpleNamespace
from unittest.mock import patch

from numba import boolean, cuda, float32, float64, int64, uint8
from numba.types import BaseTuple, Tuple, UniTuple

import markovia as mk
from markovia.engine import records as r
from markovia.engine.component_kernels import Layer, layers_of
from markovia.engine.cuda import kernels, residence
from markovia.engine.cuda.binding import bound_kernel
from markovia.engine.semirings import extended, max_plus, scaled

LOGIT = mk.LogitTransition([[0]], [[[0]]])
CAPABILITY = (9, 0)
WORDS, VECTOR, MATRIX, STACK = int64[::1], float64[::1], float64[:, ::1], float64[:, :, ::1]
PAIR = BaseTuple.from_types((int64, int64, MATRIX, boolean), r.KernelPair)
SUPPORT = Tuple((float64, float64, boolean))
RECORDS = {
    r.Work: (int64, WORDS, int64, WORDS, int64, int64[:, ::1]),
    r.Rows: (uint8[::1], int64, int64, int64, int64, WORDS, SUPPORT, VECTOR, MATRIX),
    r.Boundaries: (WORDS, boolean[::1], int64),
    r.BoundaryMessages: (float64[:, :, :, ::1],) * 2,
    r.ChainTables: (int64, MATRIX, MATRIX, float64, MATRIX, MATRIX, WORDS),
    r.Results: (VECTOR, WORDS, MATRIX, WORDS, VECTOR),
    r.SufficientStatistics: (STACK,) * 3,
}
FIELDS = [BaseTuple.from_types(fields, kind) for kind, fields in RECORDS.items()]
ARGUMENTS = BaseTuple.from_types([*FIELDS[:5], PAIR, PAIR, *FIELDS[5:]], r.KernelArguments)
SIGNATURE = (ARGUMENTS, UniTuple(int64, 4))


def compile_to_ptx(kernel, signature):
    return cuda.compile_ptx(kernel.py_func, signature, cc=CAPABILITY)[0]


def compile_one():
    """The kernel of one family, for which nothing but the cuda extra need be installed."""
    kernel = bound_kernel(kernels.run_shares, scaled, False, layers_of(mk.Poisson([1])._compiled))
    assert ".entry" in compile_to_ptx(kernel, SIGNATURE)


def main(everything):
    """A kernel of nested families or, with `everything`, of all, and the other semirings too."""
    from tests.gpu.families import EMISSIONS  # which needs the test extra

    layers = [set(), set(), set()]
    for emission in EMISSIONS.values() if everything else [EMISSIONS["nested"]]:
        for depth, (functions, _) in enumerate(layers_of(emission._compiled)):
            layers[depth] |= set(functions)
    variants = [(scaled, False, tuple(Layer(tuple(functions), 1) for functions in layers))]
    for semiring, time_varying in [
        (extended, True),
        (max_plus, False),
        (max_plus, True),
    ] * everything:
        variants.append(
            (semiring, time_varying, layers_of(EMISSIONS["Categorical"]._compiled, LOGIT._compiled))
        )
    assert ".entry" in compile_to_ptx(kernels.fold, (STACK, int64, int64))
    survey = float32[:, :], MATRIX, int64[:, :, ::1], STACK, WORDS
    assert ".entry" in compile_to_ptx(residence._copy_and_survey, (Tuple(survey),))
    for variant in variants:
        assert ".entry" in compile_to_ptx(bound_kernel(kernels.run_shares, *variant), SIGNATURE)


if __name__ == "__main__":
    card = SimpleNamespace(compute_capability=CAPABILITY)
    with patch("numba.cuda.dispatcher.get_current_device", return_value=card):
        if "one" in sys.argv:
            compile_one()
        else:
            main("all" in sys.argv)
