"""Kernels for rows that hold a response and then C regressors.

Regressors are taken about a centre, and the response about its current mean, so that no offset
costs precision. A row of the table holds the mean at the centre, -1 / (2 variance), the log of the
peak, the coefficients, the centre, the intercept and the variance.
"""

import math

import numpy as np

from markovia.checks import Floats
from markovia.emissions.combined.nesting import BATCH, batch_tiles
from markovia.engine.primitives.compiler import compiled, inline, inner
from markovia.engine.primitives.lanes import Lanes, lane_sum, splat, where
from markovia.engine.primitives.tiles import Tile, load, store


def table(intercepts: Floats, coefficients: Floats, variances: Floats, centre: Floats) -> Floats:
    """The table for (K,) intercepts and variances and (K, C) coefficients."""
    count = len(centre)
    rows = np.empty((len(intercepts), 5 + 2 * count))
    rows[:, 3 : 3 + count], rows[:, 3 + count : -2] = coefficients, centre
    rows[:, -2], rows[:, -1] = intercepts, variances
    complete(rows)
    return rows


@compiled
def complete(table: Floats) -> bool:
    """Derive the first three entries of each row."""
    count = count_regressors(table)
    for k in range(len(table)):
        table[k, 0], table[k, 1] = table[k, -2], -0.5 / table[k, -1]
        table[k, 2] = -0.5 * math.log(2 * math.pi * table[k, -1])
        for c in range(count):
            table[k, 0] += table[k, 3 + c] * table[k, 3 + count + c]
    return True


@inline
def count_regressors(table: Floats) -> int:
    """C, from the table's shape."""
    return (table.shape[1] - 5) // 2


@inner
def log_densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    for t in range(steps):
        for k in range(len(table)):
            gap = _residual(x, t, table, k)
            store(tile, t, k, where(gap == gap, table[k, 2] + gap * table[k, 1] * gap, 0.0))


@inner
def moments(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    """The lower triangle of the products of (1, regressors, residual) with itself."""
    side = count_regressors(table) + 2
    memory, terms, _ = batch_tiles(side + 1, 0)  # the last row is the weight
    for begin in range(0, steps, BATCH):
        count = min(BATCH, steps - begin)
        for t in range(count):
            seen = load(x, begin + t, 0) == load(x, begin + t, 0)
            store(terms, t, 0, splat(1.0))
            for c in range(1, side - 1):
                store(terms, t, c, where(seen, load(x, begin + t, c) - table[0, side + c], 0.0))
        for k in range(len(table)):
            for t in range(count):
                gap = _residual(x, begin + t, table, k)
                store(terms, t, side - 1, where(gap == gap, gap, 0.0))
                store(terms, t, side, where(gap == gap, load(weights, begin + t, k), 0.0))
            for i in range(side):
                for j in range(0, i + 1, 2):  # two at a time, to overlap their sums
                    one = two = splat(0.0)
                    for t in range(count):
                        weighted = load(terms, t, side) * load(terms, t, i)
                        one += weighted * load(terms, t, j)
                        two += weighted * load(terms, t, j + 1)
                    sums[k, i * side + j] += lane_sum(one)
                    if j < i:
                        sums[k, i * side + j + 1] += lane_sum(two)
    memory[0] = 0


@inline
def _residual(x: Tile, t: int, table: Floats, k: int) -> Lanes:
    count = count_regressors(table)
    gap = load(x, t, 0) - table[k, 0]
    for c in range(count):
        gap -= (load(x, t, 1 + c) - table[k, 3 + count + c]) * table[k, 3 + c]
    return gap


@compiled
def recursion(rows: Floats, states: np.ndarray, coefficients: Floats) -> None:
    """Add to each row what its lags contribute, by their (K, D, p, D) coefficients.

    `rows` has D columns, and begins with one row for each lag.
    """
    _, columns, order, _ = coefficients.shape
    for t in range(len(states)):
        for i in range(columns):
            for lag in range(order):
                for j in range(columns):
                    earlier = rows[order + t - 1 - lag, j]
                    rows[order + t, i] += coefficients[states[t], i, lag, j] * earlier
