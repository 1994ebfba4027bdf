"""The sufficient statistics of one path: those of an E-step whose posteriors are zeros and ones."""

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.kernels.calls import run_kernel
from markovia.engine.kernels.posterior import count_states
from markovia.engine.primitives.compiler import inner
from markovia.engine.primitives.lanes import WIDTH, splat
from markovia.engine.primitives.tiles import from_step, poke, scratch, store
from markovia.engine.records import START_COUNTS

_STEPS = 64  # that go to the kernel at a time, so that their weights stay in cache


def as_tile(rows: np.ndarray) -> Floats:
    """(rows, columns) data as (steps, columns, lanes), with consecutive rows side by side."""
    padded = np.full((len(rows) + -len(rows) % WIDTH, rows.shape[1]), np.nan)
    padded[: len(rows)] = rows
    return np.ascontiguousarray(padded.reshape(-1, WIDTH, rows.shape[1]).mT)


@inner
def count_moves(path: Integers, bounds: Integers, counts: Floats) -> None:
    """Add the path's moves, starts and rows to `SufficientStatistics.counts`."""
    for sequence in range(len(bounds) - 1):
        before = len(counts) + START_COUNTS
        for state in path[bounds[sequence] : bounds[sequence + 1]]:
            counts[np.uint64(before), np.uint64(state)] += 1.0
            before = state
    count_states(counts)


@inner
def add_emitted(
    path: Integers, states: int, x: Floats, kernel: int, table: Floats, sums: Floats
) -> None:
    """Add to an emission's sums, by its kernel for statistics. The rows `x` come from `as_tile`."""
    memory, address = scratch(_STEPS * states)
    rows, weights = (int(np.int64(x.ctypes.data)), x.shape[1]), (address, states)
    for begin in range(0, len(x), _STEPS):
        steps = min(_STEPS, len(x) - begin)
        for entry in range(steps * states):
            store(weights, 0, entry, splat(0.0))
        for i, state in enumerate(path[begin * WIDTH : (begin + steps) * WIDTH]):
            poke(weights, i // WIDTH, state, i % WIDTH, 1.0)
        run_kernel(kernel, from_step(rows, begin), steps, table, weights, sums)
    memory[0] = 0  # keeps the memory alive until here
