"""Kernels for rows that hold D responses and then C regressors.

With the regressors' effect taken off, a row is one of a `Gaussian` with a full covariance. A row of
the table is therefore that family's, for the mean at the centre of the regressors. After it come
the (D, C) coefficients, the centre, and the numbers D and C.

A row of sums has two matrices in that family's layout. The first holds the conditional covariance
of missing responses, and the second the products of (1, residuals, regressors) with itself.
"""

import numpy as np

from markovia.checks import Floats
from markovia.emissions.gaussian import matrices
from markovia.emissions.gaussian.full import (
    BATCH,
    DEVIATIONS,
    add_products,
    condition,
    count_seen,
    fill_in,
    is_partial,
)
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.lanes import splat, where
from markovia.engine.primitives.tiles import (
    DOUBLES,
    ROW_BYTES,
    Tile,
    has_gaps,
    load,
    pointer,
    scratch,
    store,
)


def table(intercepts: Floats, coefficients: Floats, covariances: Floats, centre: Floats) -> Floats:
    """The table for (K, D) intercepts, (K, D, C) coefficients and (K, D, D) covariances."""
    states, columns, count = coefficients.shape
    normal = matrices.table(intercepts + coefficients @ centre, covariances)
    common = np.tile([*centre, columns, count], (states, 1))
    return np.hstack([normal, coefficients.reshape(states, -1), common])


def sums_width(columns: int, count: int) -> int:
    """The length of a row of sums."""
    return sum(side * (side + 3) for side in (1 + columns, 1 + columns + count))


def products(sums: Floats, columns: int, count: int) -> Floats:
    """From the sums, each state's expected products of (1, regressors, residuals) with itself."""
    split, side = (1 + columns) * (4 + columns), 1 + columns + count
    lower = sums[:, split:].reshape(len(sums), side, -1)[..., :side].copy()
    imputed = sums[:, :split].reshape(len(sums), 1 + columns, -1)[..., : 1 + columns]
    lower[:, : 1 + columns, : 1 + columns] += imputed
    order = np.r_[0, 1 + columns : side, 1 : 1 + columns]
    return (np.tril(lower) + np.tril(lower, -1).mT)[:, order][..., order]


@inner
def log_densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    columns, count = _sizes(table)
    memory, room = scratch((columns + 3) * columns + count)
    adjusted, centred = (room, columns), (room + columns * ROW_BYTES, 1)
    work = (room + (columns + count) * ROW_BYTES, columns)
    for t in range(steps):
        _centre(x, t, table, centred)
        partial = is_partial(count_seen(x, t, columns), columns)
        for k in range(len(table)):
            _adjust(x, t, table, k, centred, adjusted)
            if partial:
                peak, square = condition(adjusted, 0, table, k, work, False)
                store(tile, t, k, peak - 0.5 * square)
                continue
            square = splat(0.0)
            for i in range(columns):
                store(adjusted, 0, i, load(adjusted, 0, i) - table[k, i])
                whitened = splat(0.0)
                for j in range(i + 1):
                    whitened += table[k, 1 + (1 + i) * columns + j] * load(adjusted, 0, j)
                square += whitened * whitened
            store(tile, t, k, where(square == square, table[k, columns] - 0.5 * square, 0.0))
    memory[0] = 0  # keeps the memory alive until here


@inner
def moments(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    columns, count = _sizes(table)
    height = DEVIATIONS + columns + count
    memory, room = scratch(height * BATCH + (columns + 3) * columns)
    terms = (room, BATCH)  # for `add_products`, with each residual and then each regressor
    regressors = room + (DEVIATIONS + columns) * BATCH * ROW_BYTES
    adjusted = (room + height * BATCH * ROW_BYTES, columns)
    work = (adjusted[0] + columns * ROW_BYTES, columns)
    for begin in range(0, steps, BATCH):
        size = min(BATCH, steps - begin)
        complete = not has_gaps(x, begin, begin + size, columns)
        for t in range(size):
            _centre(x, begin + t, table, (regressors + t * ROW_BYTES, BATCH))
        for k in range(len(table)):
            for t in range(size):
                weight = load(weights, begin + t, k)
                _adjust(x, begin + t, table, k, (regressors + t * ROW_BYTES, BATCH), adjusted)
                store(terms, 0, t, weight)
                for d in range(columns):
                    store(terms, DEVIATIONS + d, t, load(adjusted, 0, d) - table[k, d])
                if not complete:
                    own = (room + t * ROW_BYTES, BATCH)
                    fill_in(adjusted, 0, table, k, work, own, weight, sums[k])
            second = sums[k].ctypes.data + 8 * (1 + columns) * (4 + columns)
            add_products(terms, size, columns + count, pointer(second, DOUBLES))
    memory[0] = 0  # keeps the memory alive until here


@inline
def _sizes(table: Floats) -> tuple[int, int]:
    """D and C."""
    width = table.shape[1]
    return int(table[0, width - 2]), int(table[0, width - 1])


@inline
def _centre(x: Tile, t: int, table: Floats, centred: Tile) -> None:
    """Put each regressor, less its centre, in a step of `centred`; zero if the row is missing."""
    columns, count = _sizes(table)
    seen, first = count_seen(x, t, columns) > 0.0, table.shape[1] - 2 - count
    for c in range(count):
        store(centred, c, 0, where(seen, load(x, t, columns + c) - table[0, first + c], 0.0))


@inline
def _adjust(x: Tile, t: int, table: Floats, k: int, centred: Tile, adjusted: Tile) -> None:
    """Put the responses, less the effect of the regressors in state k, in `adjusted`."""
    columns, count = _sizes(table)
    first = (2 * columns + 1) * columns + 1
    for d in range(columns):
        value = load(x, t, d)
        for c in range(count):
            value -= table[k, first + d * count + c] * load(centred, c, 0)
        store(adjusted, 0, d, value)
