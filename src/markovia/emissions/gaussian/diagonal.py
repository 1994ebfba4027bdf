"""Kernels for columns that are independent given the state.

A row of the table holds, for each column, the mean, -1 / (2 variance) and the log of the peak.
"""

import math

import numpy as np

from markovia.checks import Floats
from markovia.engine.compiler import compiled, inner
from markovia.engine.lanes import lane_sum, splat, where
from markovia.engine.tiles import Tile, load, store
from markovia.simplex import FAINTEST

_BATCH = 32  # steps whose rows stay in the nearest cache


@compiled
def table(means: Floats, variances: Floats) -> Floats:
    """The table for (K, D) parameters."""
    rows = np.empty((len(means), 3 * means.shape[1]))
    for k in range(len(means)):
        for d in range(means.shape[1]):
            rows[k, 3 * d], rows[k, 3 * d + 1] = means[k, d], -0.5 / variances[k, d]
            rows[k, 3 * d + 2] = -0.5 * math.log(2 * math.pi * variances[k, d])
    return rows


@inner
def log_densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    for begin in range(0, steps, _BATCH):
        for k in range(len(table)):
            for d in range(table.shape[1] // 3):
                mean, curvature, peak = table[k, 3 * d], table[k, 3 * d + 1], table[k, 3 * d + 2]
                for t in range(begin, min(begin + _BATCH, steps)):
                    gap = load(x, t, d) - mean
                    term = where(gap == gap, gap * gap * curvature + peak, 0.0)
                    store(tile, t, k, load(tile, t, k) + term if d else term)


@inner
def moments(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    """Three moments of each column about the current mean, which keeps the variance accurate."""
    for begin in range(0, steps, 2 * _BATCH):
        for k in range(len(table)):
            for d in range(table.shape[1] // 3):
                zeroth = first = second = splat(0.0)
                for t in range(begin, min(begin + 2 * _BATCH, steps)):
                    gap = load(x, t, d) - table[k, 3 * d]
                    seen = gap == gap
                    weight, gap = where(seen, load(weights, t, k), 0.0), where(seen, gap, 0.0)
                    weighted = weight * gap
                    zeroth, first, second = (
                        zeroth + weight,
                        first + weighted,
                        second + weighted * gap,
                    )
                sums[k, 3 * d] += lane_sum(zeroth)
                sums[k, 3 * d + 1] += lane_sum(first)
                sums[k, 3 * d + 2] += lane_sum(second)


@compiled
def estimates(
    sums: Floats, means: Floats, variances: Floats, floors: Floats, pool: int, hold_means: bool
) -> tuple[Floats, Floats]:
    """New means and variances. `pool` is an axis along which one variance is shared, or -1."""
    states, columns = means.shape
    centres, spreads = np.empty((states, columns)), np.empty((states, columns))
    weights, squares = np.zeros((states, columns)), np.zeros((states, columns))
    for k in range(states):
        for d in range(columns):
            weight, first, second = sums[k, 3 * d], sums[k, 3 * d + 1], sums[k, 3 * d + 2]
            shift = first / weight if weight > FAINTEST and not hold_means else 0.0
            centres[k, d] = means[k, d] + shift
            shared = (0 if pool == 0 else k, 0 if pool == 1 else d)
            weights[shared] += weight
            # After a leap of the mean, what the subtraction leaves may be rounding alone.
            squares[shared] += max(second - shift * first, 1e-15 * second)
    for k in range(states):
        for d in range(columns):
            shared = (0 if pool == 0 else k, 0 if pool == 1 else d)
            found = (
                squares[shared] / weights[shared] if weights[shared] > FAINTEST else variances[k, d]
            )
            spreads[k, d] = max(found, floors[d])
    return centres, spreads
