"""Linear predictors and their weighted moments, written once for all families.

An encoded row holds the responses and then the columns of the design matrices. The table has a row
for each state and independent column, which `table_for` lays out. Each predictor has an intercept
there, which is its value at the centre of the design's columns.

A family brings two `inline` functions of one step's tiles, `y` for its response and `eta` for its J
predictors. Neither has to handle a missing response.

- ``log_density(y, eta, trials)`` gives lanes;
- ``scores(y, eta, trials, out)`` stores the J derivatives of that by the predictors, and then, row
  by row, the lower triangle of their information matrix, or of a positive stand-in for it.
"""

from collections.abc import Callable

import numpy as np

from markovia.checks import Floats, Integers
from markovia.emissions.combined.nesting import BATCH, batch_tiles
from markovia.emissions.standard.formulas import named_kernel
from markovia.engine.component_kernels import Kernel
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.lanes import (
    Lanes,
    Mask,
    any_lane,
    lane_sum,
    maximum,
    minimum,
    splat,
    where,
)
from markovia.engine.primitives.tiles import ROW_BYTES, Tile, from_step, load, store

# The fields at the head of a row of the table, and those of each predictor's record.
_PREDICTORS, _COLUMNS, _OUTCOMES, _TRIALS, _COEFFICIENTS, _HEAD = range(6)
_FIRST, _SLOPES, _HAS_OFFSET, _AT, _LOWEST, _HIGHEST, _RECORD = range(7)


def table_for(
    records: Integers,
    limits: Floats,
    centres: Floats,
    coefficients: Floats,
    *,
    outcomes: int,
    trials: Floats,
) -> Floats:
    """The table, with K · D rows.

    Parameters
    ----------
    records : array, (J, 4)
        Each predictor's first encoded column, its number of slopes, whether an offset follows their
        columns, and the place of its intercept among the Q coefficients.
    limits : array, (D, J, 2)
        The least and the greatest value of each predictor.
    centres : array, (Q,)
    coefficients : array, (K, D, Q)
    outcomes : int
        The encoded columns that one response takes.
    trials : array, (D,)
    """
    states, columns, size = coefficients.shape
    table = np.empty((states, columns, _HEAD + _RECORD * len(records) + 2 * size))
    table[..., :_HEAD] = len(records), columns, outcomes, 0, size
    table[..., _TRIALS] = trials
    own = np.empty((columns, len(records), _RECORD))
    own[..., :_LOWEST], own[..., _LOWEST:] = records, limits
    table[..., _HEAD : -2 * size] = own.reshape(columns, -1)
    table[..., -2 * size : -size], table[..., -size:] = centres, coefficients
    return table.reshape(states * columns, -1)


def tile_kernels(
    log_density: Callable[..., Lanes], scores: Callable[..., None]
) -> tuple[Kernel, Kernel]:
    """A family's kernels for densities and for statistics.

    For each row of the table the latter adds up a (Q + 1, Q) matrix: the lower triangle of the
    information on the coefficients, and then the gradient.
    """

    def densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
        columns = int(table[0, _COLUMNS])
        memory, eta, _ = batch_tiles(int(table[0, _PREDICTORS]), 0)
        for begin in range(0, steps, BATCH):
            count, rows = min(BATCH, steps - begin), from_step(x, begin)
            for cell in range(len(table)):
                k, d = divmod(cell, columns)
                _predict(rows, count, table, cell, eta)
                for t in range(count):
                    y = _response(rows, t, d)
                    before = load(tile, begin + t, k) if d else splat(0.0)
                    after = before + log_density(y, from_step(eta, t), table[cell, _TRIALS])
                    store(tile, begin + t, k, where(_is_seen(y, table), after, before))
        memory[0] = 0

    def statistics(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
        columns, size = int(table[0, _COLUMNS]), int(table[0, _PREDICTORS])
        n_terms = size * (size + 3) // 2
        memory, eta, terms = batch_tiles(size, n_terms + 1 + int(table[0, _COEFFICIENTS]))
        for begin in range(0, steps, BATCH):
            count, rows = min(BATCH, steps - begin), from_step(x, begin)
            _centre(rows, count, table, terms, n_terms + 1)
            for cell in range(len(table)):
                k, d = divmod(cell, columns)
                _predict(rows, count, table, cell, eta)
                for t in range(count):
                    y, weight = _response(rows, t, d), load(weights, begin + t, k)
                    scores(y, from_step(eta, t), table[cell, _TRIALS], from_step(terms, t))
                    counted = _is_seen(y, table) & (weight > 0.0)
                    for i in range(n_terms):
                        store(terms, t, i, where(counted, weight * load(terms, t, i), 0.0))
                _add_moments(eta, terms, count, table, cell, sums)
        memory[0] = 0

    densities.__name__ += log_density.__name__
    statistics.__name__ += scores.__name__
    return named_kernel(densities, log_density), named_kernel(statistics, scores)


@inline
def _response(x: Tile, t: int, column: int) -> Tile:
    return from_step(x, t)[0] + column * ROW_BYTES, x[1]


@inline
def _is_seen(y: Tile, table: Floats) -> Mask:
    seen = load(y, 0, 0) == load(y, 0, 0)
    for m in range(1, int(table[0, _OUTCOMES])):
        seen = seen | (load(y, 0, m) == load(y, 0, m))
    return seen


@inline
def _field(table: Floats, predictor: int, field: int) -> int:
    return int(table[0, _HEAD + _RECORD * predictor + field])


@inner
def _predict(x: Tile, steps: int, table: Floats, cell: int, eta: Tile) -> None:
    """The predictors of one row of the table, within their limits."""
    size = int(table[0, _COEFFICIENTS])
    for j in range(eta[1]):
        first, slopes = _field(table, j, _FIRST), _field(table, j, _SLOPES)
        has_offset, at = (
            _field(table, j, _HAS_OFFSET),
            table.shape[1] - size + _field(table, j, _AT),
        )
        lowest = table[cell, _HEAD + _RECORD * j + _LOWEST]
        highest = table[cell, _HEAD + _RECORD * j + _HIGHEST]
        for t in range(steps):
            value = splat(table[cell, at])
            for c in range(slopes):
                centred = load(x, t, first + c) - table[0, at - size + 1 + c]
                value += centred * table[cell, at + 1 + c]
            if has_offset:
                value += load(x, t, first + slopes)
            store(eta, t, j, minimum(maximum(value, lowest), highest))


@inner
def _centre(x: Tile, steps: int, table: Floats, terms: Tile, start: int) -> None:
    """From row `start` of `terms` on, what each coefficient multiplies."""
    centres = table.shape[1] - 2 * int(table[0, _COEFFICIENTS])
    for j in range(int(table[0, _PREDICTORS])):
        first, at = _field(table, j, _FIRST), _field(table, j, _AT)
        for t in range(steps):
            store(terms, t, start + at, splat(1.0))
            for c in range(_field(table, j, _SLOPES)):
                value = load(x, t, first + c) - table[0, centres + at + 1 + c]
                store(terms, t, start + at + 1 + c, where(value == value, value, 0.0))


@inner
def _add_moments(
    eta: Tile, terms: Tile, steps: int, table: Floats, cell: int, sums: Floats
) -> None:
    """`terms` holds the weighted scores, a spare row, and what `_centre` stored."""
    size = int(table[0, _COEFFICIENTS])
    start = terms[1] - size
    for j in range(eta[1]):
        lowest = table[cell, _HEAD + _RECORD * j + _LOWEST]
        highest = table[cell, _HEAD + _RECORD * j + _HIGHEST]
        if _field(table, j, _SLOPES) + _field(table, j, _HAS_OFFSET):
            for t in range(steps):  # beyond its limits, a predictor changes nothing
                is_within = (load(eta, t, j) > lowest) & (load(eta, t, j) < highest)
                store(terms, t, j, where(is_within, load(terms, t, j), 0.0))
        at = _field(table, j, _AT)
        for a in range(at, at + 1 + _field(table, j, _SLOPES)):
            sums[cell, size * size + a] += _dot(terms, steps, j, start + a)
            for i in range(j + 1):
                pair = eta[1] + j * (j + 1) // 2 + i
                if _multiply(terms, steps, pair, start + a, start - 1):
                    other = _field(table, i, _AT)
                    for b in range(other, min(other + _field(table, i, _SLOPES), a) + 1):
                        sums[cell, a * size + b] += _dot(terms, steps, start - 1, start + b)


@inline
def _multiply(terms: Tile, steps: int, one: int, other: int, into: int) -> bool:
    """Whether any product is not zero. For the levels of a factor, most are."""
    is_used = splat(0.0) > 0.0
    for t in range(steps):
        product = load(terms, t, one) * load(terms, t, other)
        store(terms, t, into, product)
        is_used = is_used | (product != 0.0)
    return any_lane(is_used)


@inline
def _dot(terms: Tile, steps: int, one: int, other: int) -> float:
    total = splat(0.0)
    for t in range(steps):
        total += load(terms, t, one) * load(terms, t, other)
    return lane_sum(total)
