"""Kernels for rows that hold a response and then C regressors.

Regressors are taken about a centre, and the response about its current mean, so that no offset
costs precision. A row of the table holds the mean at the centre, -1 / (2 variance), the log of the
peak, the coefficients and the centre.
"""

import math

import numpy as np

from markovia.checks import Floats
from markovia.emissions.combined.nesting import BATCH, batch_tiles
from markovia.engine.primitives.compiler import compiled, inline, inner
from markovia.engine.primitives.lanes import Lanes, lane_sum, splat, where
from markovia.engine.primitives.tiles import Tile, load, store


@compiled
def table(intercepts: Floats, coefficients: Floats, variances: Floats, centre: Floats) -> Floats:
    """The table for (K,) intercepts and variances and (K, C) coefficients."""
    count = len(centre)
    rows = np.empty((len(intercepts), 3 + 2 * count))
    for k in range(len(rows)):
        rows[k, 0], rows[k, 1] = intercepts[k], -0.5 / variances[k]
        rows[k, 2] = -0.5 * math.log(2 * math.pi * variances[k])
        for c in range(count):
            rows[k, 0] += coefficients[k, c] * centre[c]
            rows[k, 3 + c], rows[k, 3 + count + c] = coefficients[k, c], centre[c]
    return rows


@inner
def log_densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    for t in range(steps):
        for k in range(len(table)):
            gap = _residual(x, t, table, k)
            store(tile, t, k, where(gap == gap, table[k, 2] + gap * table[k, 1] * gap, 0.0))


@inner
def moments(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    """The lower triangle of the products of (1, regressors, residual) with itself."""
    side = (table.shape[1] + 1) // 2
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
    count = (table.shape[1] - 3) // 2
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
