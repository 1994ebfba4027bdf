"""Central differences of log densities over all rows, a block at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.engine.component_kernels import Kernels
from markovia.engine.primitives.uncounted import compiled
from markovia.engine.threads import spread

_BLOCK = 2**16  # entries of a table that stay in the cache


class WeightedRows(NamedTuple):
    """Encoded rows, and (rows, states) tables under the fitted model."""

    rows: np.ndarray
    weights: Floats
    centre: Floats  # the log densities

    def every(self, stride: int) -> "WeightedRows":
        """Evenly spaced rows, which stand for those between them."""
        if stride == 1:
            return self
        rows, weights, centre = (np.ascontiguousarray(table[::stride]) for table in self)
        return WeightedRows(rows, stride * weights, centre)


class Sums(NamedTuple):
    """For each state, weighted sums over the rows."""

    rise: Floats  # of higher - lower
    squared_rise: Floats
    bend: Floats  # of higher + lower - 2 · centre


def differences(
    data: WeightedRows, higher: Kernels, lower: Kernels, rises: dict[int, Floats]
) -> Sums:
    """Compare two components' log densities. The states in `rises` get theirs for each row."""
    count, states = data.weights.shape
    size = _BLOCK // states + 1
    firsts = range(0, count, size)
    sums = np.zeros((len(firsts), len(Sums._fields), states))

    def work(first: int) -> Iterator[None]:
        block = slice(first, first + size)
        table, below = higher.log_values(data.rows[block]), lower.log_values(data.rows[block])
        _compare(table, below, data.centre[block], data.weights[block], sums[first // size])
        for state, own in rises.items():
            own[block] = table[:, state]
        yield

    if higher.errors is None:
        spread(work, firsts)
    else:  # users' code expects one thread
        for first in firsts:
            next(work(first))
    return Sums(*sums.sum(0))


@compiled
def _compare(higher: Floats, lower: Floats, centre: Floats, weights: Floats, sums: Floats) -> None:
    """Fill in the `Sums`, and overwrite `higher` with the rises; zero for what has no weight."""
    for first in range(0, len(higher), 64):
        for k in range(higher.shape[1]):
            total = squares = bend = 0.0
            for t in range(first, min(first + 64, len(higher))):
                weight, rise = weights[t, k], 0.0
                if weight:
                    rise = higher[t, k] - lower[t, k]
                    total, squares = total + weight * rise, squares + weight * rise * rise
                    bend += weight * ((higher[t, k] - centre[t, k]) + (lower[t, k] - centre[t, k]))
                higher[t, k] = rise
            sums[0, k] += total
            sums[1, k] += squares
            sums[2, k] += bend
