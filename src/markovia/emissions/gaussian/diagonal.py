"""Kernels for columns that are independent given the state.

A row of the table holds, for each column, the mean, -1 / (2 variance), the log of the density
at the mean (the *peak*), and the variance.
"""

import math

import numpy as np

from markovia.checks import Floats
from markovia.engine.primitives.compiler import compiled, inline, inner
from markovia.engine.primitives.lanes import Lanes, lane_sum, splat, where
from markovia.engine.primitives.tiles import Tile, has_gaps, load, store
from markovia.simplex import FAINTEST

Moments = tuple[Lanes, Lanes, Lanes]  # of order 0, 1 and 2

DOMAINS = ("real", None, None, "positive")  # of a column's four entries

_BATCH = 50  # steps whose rows stay in the nearest cache


@compiled
def table(means: Floats, variances: Floats) -> Floats:
    """The table for (K, D) parameters."""
    rows = np.empty((len(means), 4 * means.shape[1]))
    for k in range(len(means)):
        for d in range(means.shape[1]):
            rows[k, 4 * d] = means[k, d]
            _set_variance(rows, k, d, variances[k, d])
    return rows


@inline
def _set_variance(table: Floats, k: int, d: int, variance: float) -> None:
    table[k, 4 * d + 1], table[k, 4 * d + 3] = -0.5 / variance, variance
    table[k, 4 * d + 2] = -0.5 * math.log(2 * math.pi * variance)


@inner
def log_densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    if table.shape[1] == 4:
        _one_column(x, steps, table, tile)
        return
    last = steps - 1
    for t in range(0, steps, 4):
        four = (t, min(t + 1, last), min(t + 2, last), min(t + 3, last))
        if has_gaps(x, t, four[3] + 1, table.shape[1] // 4):
            _four_steps(x, four, table, tile, True)
        else:
            _four_steps(x, four, table, tile, False)


@inline
def _one_column(x: Tile, steps: int, table: Floats, tile: Tile) -> None:
    """Without the loop over columns, this takes half as long."""
    for t in range(steps):
        value = load(x, t, 0)
        for k in range(len(table)):
            density = _add(splat(table[k, 2]), value, (table[k, 0], table[k, 1]), False)
            store(tile, t, k, where(value == value, density, 0.0))


@inline
def _four_steps(x: Tile, t: tuple[int, ...], table: Floats, tile: Tile, gaps: bool) -> None:
    for k in range(len(table)):
        a = b = c = d = splat(0.0)
        peaks = 0.0
        for j in range(table.shape[1] // 4):
            terms = table[k, 4 * j], table[k, 4 * j + 1]
            a, b = _add(a, load(x, t[0], j), terms, gaps), _add(b, load(x, t[1], j), terms, gaps)
            c, d = _add(c, load(x, t[2], j), terms, gaps), _add(d, load(x, t[3], j), terms, gaps)
            peaks += table[k, 4 * j + 2]
        store(tile, t[0], k, a + (_peaks(x, t[0], table, k) if gaps else splat(peaks)))
        store(tile, t[1], k, b + (_peaks(x, t[1], table, k) if gaps else splat(peaks)))
        store(tile, t[2], k, c + (_peaks(x, t[2], table, k) if gaps else splat(peaks)))
        store(tile, t[3], k, d + (_peaks(x, t[3], table, k) if gaps else splat(peaks)))


@inline
def _add(total: Lanes, value: Lanes, terms: tuple[float, ...], gaps: bool) -> Lanes:
    mean, curvature = terms
    total_with = total + (value - mean) * curvature * (value - mean)
    return where(value == value, total_with, total) if gaps else total_with


@inline
def _peaks(x: Tile, t: int, table: Floats, k: int) -> Lanes:
    """Summed separately, so that a missing value in one lane changes no bit in another."""
    total = splat(0.0)
    for j in range(table.shape[1] // 4):
        total += where(load(x, t, j) == load(x, t, j), table[k, 4 * j + 2], 0.0)
    return total


@inner
def moments(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    """Three moments of each column about the current mean, which keeps the variance accurate."""
    columns = table.shape[1] // 4
    for begin in range(0, steps, _BATCH):
        span = begin, min(begin + _BATCH, steps)
        gaps = has_gaps(x, span[0], span[1], columns)
        for k in range(0, len(table), 2):  # two states at a time, to overlap their sums
            other = min(k + 1, len(table) - 1)
            one = two = (0.0, 0.0, 0.0)
            for j in range(columns):
                if gaps:
                    one, two = _pair(x, span, j, table, weights, (k, other), True, True)
                elif j == 0:
                    one, two = _pair(x, span, j, table, weights, (k, other), False, True)
                else:  # the weights are those of the first column
                    first, second = _pair(x, span, j, table, weights, (k, other), False, False)
                    one, two = (one[0], first[1], first[2]), (two[0], second[1], second[2])
                _add_moments(sums, k, j, one)
                if other > k:
                    _add_moments(sums, other, j, two)


@inline
def _pair(
    x: Tile,
    span: tuple[int, int],
    j: int,
    table: Floats,
    weights: Tile,
    states: tuple[int, int],
    gaps: bool,
    weighs: bool,
) -> tuple[Moments, Moments]:
    k, other = states
    one = two = (splat(0.0), splat(0.0), splat(0.0))
    for t in range(span[0], span[1]):
        one = _moments(one, load(x, t, j) - table[k, 4 * j], load(weights, t, k), gaps)
        two = _moments(two, load(x, t, j) - table[other, 4 * j], load(weights, t, other), gaps)
    return _summed(one, weighs), _summed(two, weighs)


@inline
def _moments(totals: Moments, deviation: Lanes, weight: Lanes, gaps: bool) -> Moments:
    if gaps:
        weight = where(deviation == deviation, weight, 0.0)
        deviation = where(deviation == deviation, deviation, 0.0)
    weighted = weight * deviation
    return totals[0] + weight, totals[1] + weighted, totals[2] + weighted * deviation


@inline
def _summed(totals: Moments, weighs: bool) -> Moments:
    return lane_sum(totals[0]) if weighs else 0.0, lane_sum(totals[1]), lane_sum(totals[2])


@inline
def _add_moments(sums: Floats, k: int, j: int, totals: Moments) -> None:
    sums[k, 3 * j] += totals[0]
    sums[k, 3 * j + 1] += totals[1]
    sums[k, 3 * j + 2] += totals[2]


@inner
def complete(table: Floats) -> bool:
    """Derive the other entries from the variances."""
    for k in range(len(table)):
        for d in range(table.shape[1] // 4):
            _set_variance(table, k, d, table[k, 4 * d + 3])
    return True


def settings_for(floors: Floats, pool: int, hold_means: Floats, hold_variances: Floats) -> Floats:
    """Those of `update`, a row for each column. One variance is shared along the axis `pool`."""
    states, settings = len(hold_means), np.empty((len(floors), 2 + 2 * len(hold_means)))
    settings[:, 0], settings[:, 1] = floors, pool
    settings[:, 2 : 2 + states], settings[:, 2 + states :] = hold_means.T, hold_variances.T
    return settings


@inner
def update(table: Floats, sums: Floats, settings: Floats) -> bool:
    """The M-step."""
    states, columns, pool = len(table), len(settings), settings[0, 1]
    weights, squares = np.zeros((states, columns)), np.zeros((states, columns))
    for k in range(states):
        for d in range(columns):
            weight, first, second = sums[k, 3 * d], sums[k, 3 * d + 1], sums[k, 3 * d + 2]
            shift = first / weight if weight > FAINTEST and not settings[d, 2 + k] else 0.0
            table[k, 4 * d] += shift
            shared = (0 if pool == 0 else k, 0 if pool == 1 else d)
            weights[shared] += weight
            # If the mean moved far, the subtraction cancels and may leave only rounding error.
            squares[shared] += max(second - shift * first, 1e-15 * second)
    for k in range(states):
        for d in range(columns):
            shared = (0 if pool == 0 else k, 0 if pool == 1 else d)
            weight, found = weights[shared], squares[shared] / weights[shared]
            variance = found if weight > FAINTEST else table[k, 4 * d + 3]
            if not settings[d, 2 + states + k]:
                _set_variance(table, k, d, max(variance, settings[d, 0]))
    return True
