"""Kernels for full covariances.

A row of the table holds the mean, the log of the peak, the inverse of the covariance's Cholesky
factor, and the covariance. A row of sums holds the weight, then first and second moments about the
mean. Steps with a partly missing row take a slower path, which conditions on the rest of the row.
"""

import math

import numpy as np

from markovia.checks import Floats
from markovia.engine.compiler import inline, inner
from markovia.engine.functions import log
from markovia.engine.lanes import WIDTH, Lanes, any_lane, lane_sum, maximum, splat, where
from markovia.engine.tiles import Tile, load, store
from markovia.simplex import FAINTEST

_BATCH = 32  # steps whose rows stay in the nearest cache; a multiple of four


def whiteners(covariances: Floats) -> Floats:
    """Lower triangular W with W Σ W' = I. Working on correlations spares columns of any scale."""
    scales = np.sqrt(np.einsum("kii->ki", covariances))[:, None, :]
    return np.linalg.inv(np.linalg.cholesky(covariances / (scales * scales.mT))) / scales


def table(means: Floats, covariances: Floats) -> Floats:
    """The table for (K, D) means and (K, D, D) covariances."""
    whitener, (states, columns) = whiteners(covariances), means.shape
    peaks = np.log(np.einsum("kii->ki", whitener)).sum(1) - columns * math.log(2 * math.pi) / 2
    parts = (means, peaks, whitener, covariances)
    return np.concatenate([part.reshape(states, -1) for part in parts], 1)


def estimates(
    sums: Floats, means: Floats, covariances: Floats, tied: bool, hold_means: bool
) -> tuple[Floats, Floats]:
    """New means and covariances, before any floor."""
    states, columns = means.shape
    weights, first = sums[:, :1], sums[:, 1 : columns + 1]
    second = sums[:, columns + 1 :].reshape(states, columns, columns)
    shifts = (weights > FAINTEST) * (not hold_means) * first / np.maximum(weights, FAINTEST)
    squares = second - shifts[:, :, None] * first[:, None, :]
    # After a leap of the mean, what the subtraction leaves may be rounding alone.
    squares = (squares + squares.mT) / 2 + 1e-15 * columns * (second * np.eye(columns))
    if tied:
        squares, weights = squares.sum(0, keepdims=True), weights.sum(0, keepdims=True)
    found = squares / np.maximum(weights, FAINTEST)[:, None]
    return means + shifts, np.where(weights[:, None] > FAINTEST, found, covariances)


@inner
def log_densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    columns = _columns(table)
    memory = np.empty((4 + columns + 2) * columns * WIDTH)
    gaps = (np.int64(memory.ctypes.data), columns)
    work = (np.int64(memory[4 * columns * WIDTH :].ctypes.data), columns)
    for t in range(0, steps, 4):
        t1, t2, t3 = min(t + 1, steps - 1), min(t + 2, steps - 1), min(t + 3, steps - 1)
        for k in range(len(table)):
            for d in range(columns):
                for slot, step in enumerate((t, t1, t2, t3)):
                    store(gaps, slot, d, load(x, step, d) - table[k, d])
            q0 = q1 = q2 = q3 = splat(0.0)
            for i in range(columns):
                z0 = z1 = z2 = z3 = splat(0.0)
                for j in range(i + 1):
                    w = table[k, np.uint64(columns + 1 + i * columns + j)]
                    z0, z1 = z0 + w * load(gaps, 0, j), z1 + w * load(gaps, 1, j)
                    z2, z3 = z2 + w * load(gaps, 2, j), z3 + w * load(gaps, 3, j)
                q0, q1, q2, q3 = q0 + z0 * z0, q1 + z1 * z1, q2 + z2 * z2, q3 + z3 * z3
            for step, square in ((t, q0), (t1, q1), (t2, q2), (t3, q3)):
                store(tile, step, k, where(square == square, table[k, columns] - 0.5 * square, 0.0))
        for step in range(t, t3 + 1):
            if _is_partial(_seen(x, step, columns), columns):
                for k in range(len(table)):
                    store(tile, step, k, _condition(x, step, table, k, work, False))
    memory[0] = 0  # keeps the memory alive until here


@inner
def moments(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    """A missing entry counts as its conditional mean, with its conditional covariance."""
    columns = _columns(table)
    memory = np.empty((2 * _BATCH + columns + 2) * columns * WIDTH + _BATCH * WIDTH)
    gaps = (np.int64(memory.ctypes.data), 2 * columns + 1)  # gaps, weighted gaps, entries seen
    work = (np.int64(memory[_BATCH * gaps[1] * WIDTH :].ctypes.data), columns)
    for begin in range(0, steps, _BATCH):
        size = min(_BATCH, steps - begin)
        for t in range(size):
            store(gaps, t, 2 * columns, _seen(x, begin + t, columns))
        for k in range(len(table)):
            total = splat(0.0)
            for t in range(size):
                seen = load(gaps, t, 2 * columns)
                weight, partial = (
                    where(seen > 0.0, load(weights, begin + t, k), 0.0),
                    _is_partial(seen, columns),
                )
                total += weight
                if partial:
                    _condition(x, begin + t, table, k, work, True)
                    _add_uncertainty(x, begin + t, weight, work, sums[k])
                for d in range(columns):
                    gap = load(x, begin + t, d) - table[k, d]
                    gap = where(gap == gap, gap, load(work, columns, d) if partial else splat(0.0))
                    store(gaps, t, d, gap)
                    store(gaps, t, columns + d, weight * gap)
            sums[k, 0] += lane_sum(total)
            _add_products(gaps, size, columns, sums[k])
    memory[0] = 0  # keeps the memory alive until here


@inline
def _add_products(gaps: Tile, size: int, columns: int, sums: Floats) -> None:
    for i in range(columns):
        first = splat(0.0)
        for t in range(size):
            first += load(gaps, t, columns + i)
        sums[1 + i] += lane_sum(first)
        for j in range(0, i + 1, 4):
            a = b = c = d = splat(0.0)
            for t in range(size):  # past column i this reads rows that exist, and drops them
                weighted = load(gaps, t, columns + i)
                a, b = a + weighted * load(gaps, t, j), b + weighted * load(gaps, t, j + 1)
                c, d = c + weighted * load(gaps, t, j + 2), d + weighted * load(gaps, t, j + 3)
            for place, product in enumerate((a, b, c, d)):
                if j + place <= i:
                    _add_symmetric(sums, columns, i, j + place, lane_sum(product))


@inline
def _add_uncertainty(x: Tile, t: int, weight: Lanes, work: Tile, sums: Floats) -> None:
    for i in range(work[1]):
        missing = load(x, t, i) != load(x, t, i)
        if any_lane(missing):
            for j in range(i + 1):
                both = missing & (load(x, t, j) != load(x, t, j))
                _add_symmetric(
                    sums, work[1], i, j, lane_sum(where(both, weight * load(work, i, j), 0.0))
                )


@inline
def _add_symmetric(sums: Floats, columns: int, i: int, j: int, value: float) -> None:
    total = sums[1 + columns + i * columns + j] + value
    sums[1 + columns + i * columns + j] = sums[1 + columns + j * columns + i] = total


@inner
def _condition(x: Tile, t: int, table: Floats, k: int, work: Tile, earlier_too: bool) -> Lanes:
    """The log density of a row's observed entries, found by conditioning on each in turn.

    `work` is left with the covariance's lower triangle in steps 0 to D - 1, and the shift of the
    mean in step D. These hold for all missing entries only with `earlier_too`.
    """
    columns = work[1]
    for i in range(columns):
        store(work, columns, i, splat(0.0))
        for j in range(i + 1):
            store(work, i, j, splat(table[k, 1 + (1 + columns + i) * columns + j]))
    total = splat(0.0)
    for p in range(columns):
        gap = load(x, t, p) - table[k, p]
        seen, variance = gap == gap, maximum(load(work, p, p), 1e-300)
        surprise, precision = (
            where(seen, gap - load(work, columns, p), 0.0),
            where(seen, 1.0 / variance, 0.0),
        )
        total += where(seen, log(2 * math.pi * variance), 0.0) + surprise * surprise * precision
        low = 0 if earlier_too else p + 1
        for i in range(low, columns):
            store(work, columns + 1, i, load(work, max(i, p), min(i, p)))
        for i in range(low, columns):
            gain = load(work, columns + 1, i) * precision
            store(work, columns, i, load(work, columns, i) + gain * surprise)
            for j in range(low, i + 1):
                store(work, i, j, load(work, i, j) - gain * load(work, columns + 1, j))
    return -0.5 * total


@inline
def _seen(x: Tile, t: int, columns: int) -> Lanes:
    count = splat(0.0)
    for d in range(columns):
        count += where(load(x, t, d) == load(x, t, d), 1.0, 0.0)
    return count


@inline
def _is_partial(seen: Lanes, columns: int) -> bool:
    return any_lane((seen > 0.0) & (seen < columns))


@inline
def _columns(table: Floats) -> int:
    return int(math.sqrt(table.shape[1] / 2))  # the width is 2 D² + D + 1
