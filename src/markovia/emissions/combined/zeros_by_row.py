"""Kernels for extra zeros whose share differs from row to row.

The first column of x is 1 for a zero and 0 for any other value. The columns of the part follow,
and then those of the *gate*, if there is one: a Bernoulli GLM for whether a row is an extra zero.
The table ends with each state's log P(extra zero) and log P(none), for use without a gate, and then
with K, whether the part is discrete, and whether there is a gate.
"""

import numpy as np

from markovia.checks import Floats
from markovia.emissions.combined.kernels import _copy_columns
from markovia.emissions.combined.nesting import (
    BATCH,
    COLUMNS,
    DENSITIES,
    STATISTICS,
    batch_tiles,
    call_part,
)
from markovia.emissions.standard.functions import log1p_positive
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.functions import exp
from markovia.engine.primitives.lanes import lane_sum, maximum, minimum, splat, where
from markovia.engine.primitives.tiles import ROW_BYTES, Tile, from_step, load, store

_STATES, _IS_DISCRETE, _HAS_GATE = -3, -2, -1


@inner
def densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    memory, own, extra, rest, part = _tiles(x, table)
    for begin in range(0, steps, BATCH):
        count, rows = min(BATCH, steps - begin), from_step(x, begin)
        _joint(rows, count, table, own, extra, rest, part, sums)
        for t in range(count):
            for k in range(extra[1]):
                one, other = load(extra, t, k), load(rest, t, k)
                top = maximum(one, other)
                total = top + log1p_positive(exp(minimum(one, other) - top))
                store(tile, begin + t, k, where(load(rows, t, 0) >= 0.0, total, 0.0))
    memory[0] = 0


@inner
def statistics(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    """Share each weight between the extra zeros and the part, count the shares and pass them on."""
    memory, own, extra, rest, part = _tiles(x, table)
    for begin in range(0, steps, BATCH):
        count, rows = min(BATCH, steps - begin), from_step(x, begin)
        _joint(rows, count, table, own, extra, rest, part, sums)
        for k in range(extra[1]):
            zeros = others = splat(0.0)
            for t in range(count):
                flag, weight = load(rows, t, 0), load(weights, begin + t, k)
                odds = exp(minimum(load(extra, t, k) - load(rest, t, k), 700.0))
                kept = where(flag == 1.0, weight / (1.0 + odds), where(flag == 0.0, weight, 0.0))
                taken = where(flag == 1.0, kept * odds, 0.0)
                store(rest, t, k, kept)
                store(extra, t, k, taken)
                zeros, others = zeros + taken, others + kept
            sums[0, 2 * k] += lane_sum(zeros)
            sums[0, 2 * k + 1] += lane_sum(others)
        call_part(
            STATISTICS, 0, _copy_columns(rows, 1, count, table, 0, own), count, table, rest, sums
        )
        if table[0, _HAS_GATE]:
            _call_gate(STATISTICS, rows, count, table, own, extra, rest, sums)
    memory[0] = 0


@inline
def _tiles(x: Tile, table: Floats) -> tuple[Floats, Tile, Tile, Tile, Tile]:
    """Their memory, a tile for a part's columns, and three with a row for each state."""
    states = int(table[0, _STATES])
    memory, own, three = batch_tiles(x[1], 3 * states)
    size = (from_step(three, BATCH + 3)[0] - three[0]) // (3 * ROW_BYTES) * ROW_BYTES
    return memory, own, (three[0], states), (three[0] + size, states), (three[0] + 2 * size, states)


@inner
def _joint(
    x: Tile, steps: int, table: Floats, own: Tile, extra: Tile, rest: Tile, part: Tile, sums: Floats
) -> None:
    """Store log P(row, and it is an extra zero) in `extra`, and that for the part in `rest`."""
    states, has_gate = extra[1], table[0, _HAS_GATE]
    call_part(DENSITIES, 0, _copy_columns(x, 1, steps, table, 0, own), steps, table, part, sums)
    if has_gate:
        _call_gate(DENSITIES, x, steps, table, own, extra, rest, sums)
    for t in range(steps):
        is_zero = load(x, t, 0) == 1.0
        for k in range(states):
            at = _STATES - 2 * states + k
            one = load(extra, t, k) if has_gate else splat(table[0, at])
            other = load(rest, t, k) if has_gate else splat(table[0, at + states])
            other += load(part, t, k)
            store(extra, t, k, where(is_zero, one, -np.inf))
            store(rest, t, k, other if table[0, _IS_DISCRETE] else where(is_zero, -np.inf, other))


@inner
def _call_gate(
    kernel: int,
    x: Tile,
    steps: int,
    table: Floats,
    own: Tile,
    extra: Tile,
    rest: Tile,
    sums: Floats,
) -> None:
    """Run it with the response 1 on the tile `extra`, and with 0 on `rest`."""
    columns = _copy_columns(x, 1 + int(table[0, COLUMNS]), steps, table, 1, own)
    for response in range(2):
        for t in range(steps):
            store(columns, t, 0, 0.0 * load(x, t, 0) + response)  # a missing row stays missing
        call_part(kernel, 1, columns, steps, table, extra if response else rest, sums)
