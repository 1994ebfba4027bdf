"""Kernels for full covariances.

A row of the table holds the mean, the log of the peak, the inverse of the covariance's Cholesky
factor, and the covariance. A row of sums holds a (D + 1, D + 4) matrix of moments about the
mean. Steps with a partly missing row take a slower path, which conditions on the rest of the row.
"""

import math
from typing import Any

from markovia.checks import Floats
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.functions import log
from markovia.engine.primitives.lanes import Lanes, any_lane, lane_sum, maximum, splat, where
from markovia.engine.primitives.tiles import (
    DOUBLES,
    ROW_BYTES,
    Tile,
    has_gaps,
    load,
    pointer,
    scratch,
    store,
    store_four,
)

BATCH = 32  # steps, of which a few columns stay in the nearest cache
DEVIATIONS = 5  # where they begin in the tile of `add_products`


@inner
def log_densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    columns = count_columns(table)
    memory, room, work = scratch_for_densities(columns)
    for t in range(0, steps, 4):
        four_complete_rows(x, t, steps, table, tile, room)
        for step in range(t, min(t + 4, steps)):
            seen = count_seen(x, step, columns)
            for k in range(len(table) if is_partial(seen, columns) else 0):
                peak, square = condition(x, step, table, k, work, False)
                conditioned = peak - 0.5 * square
                store(tile, step, k, where(seen < columns, conditioned, load(tile, step, k)))
    memory[0] = 0  # keeps the memory alive until here


@inline
def scratch_for_densities(columns: int) -> tuple[Floats, int, Tile]:
    """`scratch` memory, the room in it for `four_complete_rows`, and the tile for `condition`."""
    memory, room = scratch((4 + columns + 2) * columns)
    return memory, room, (room + 4 * columns * ROW_BYTES, columns)


@inline
def four_complete_rows(x: Tile, t: int, steps: int, table: Floats, tile: Tile, room: int) -> None:
    """The log densities from step t on, zero for an incomplete row. It needs 4 D rows of room."""
    columns, deviations = count_columns(table), (room, 4)  # [column, step]
    t1, t2, t3 = min(t + 1, steps - 1), min(t + 2, steps - 1), min(t + 3, steps - 1)
    for k in range(len(table)):
        row = pointer(table.ctypes.data + k * table.strides[0], DOUBLES)
        q0 = q1 = q2 = q3 = splat(0.0)
        for i in range(columns):
            z0, z1 = load(x, t, i) - row[i], load(x, t1, i) - row[i]
            z2, z3 = load(x, t2, i) - row[i], load(x, t3, i) - row[i]
            store_four(deviations, i, 0, (z0, z1, z2, z3), 4)
            at = (i + 1) * columns + 1
            w = row[at + i]
            z0, z1, z2, z3 = z0 * w, z1 * w, z2 * w, z3 * w
            for j in range(i):
                w = row[at + j]
                z0, z1 = z0 + w * load(deviations, j, 0), z1 + w * load(deviations, j, 1)
                z2, z3 = z2 + w * load(deviations, j, 2), z3 + w * load(deviations, j, 3)
            q0, q1, q2, q3 = q0 + z0 * z0, q1 + z1 * z1, q2 + z2 * z2, q3 + z3 * z3
        store(tile, t, k, _from_square(q0, row[columns]))
        store(tile, t1, k, _from_square(q1, row[columns]))
        store(tile, t2, k, _from_square(q2, row[columns]))
        store(tile, t3, k, _from_square(q3, row[columns]))


@inline
def _from_square(square: Lanes, peak: float) -> Lanes:
    return where(square == square, peak - 0.5 * square, 0.0)


@inner
def moments(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    memory, address = scratch(room_for_moments(count_columns(table)))
    add_moments(x, steps, table, weights, weights, sums, address)
    memory[0] = 0  # keeps the memory alive until here


@inline
def room_for_moments(columns: int) -> int:
    """The rows of scratch memory that `add_moments` needs."""
    return (DEVIATIONS + columns) * BATCH + (columns + 2) * columns


@inline
def add_moments(
    x: Tile, steps: int, table: Floats, weights: Tile, posterior: Tile, sums: Floats, room: int
) -> None:
    """The weighted products of (1, row - mean) with itself.

    A missing entry counts as its conditional mean. Its conditional covariance is added with the
    weight in `posterior`.
    """
    columns = count_columns(table)
    deviations = (room, BATCH)  # for `add_products`
    work = (room + (DEVIATIONS + columns) * BATCH * ROW_BYTES, columns)
    for begin in range(0, steps, BATCH):
        size = min(BATCH, steps - begin)
        complete = not has_gaps(x, begin, begin + size, columns)
        for k in range(len(table)):
            for t in range(size):
                store(deviations, 0, t, load(weights, begin + t, k))
            for d in range(columns):
                mean = table[k, d]
                for t in range(size):
                    store(deviations, DEVIATIONS + d, t, load(x, begin + t, d) - mean)
            for t in range(0 if complete else size):
                own, share = (room + t * ROW_BYTES, BATCH), load(posterior, begin + t, k)
                fill_in(x, begin + t, table, k, work, own, share, sums[k])
            add_products(deviations, size, columns, pointer(sums[k].ctypes.data, DOUBLES))


@inline
def add_products(deviations: Tile, size: int, columns: int, sums: Any) -> None:
    """Add to the lower triangle, four entries at a time. Those past its edge are never read.

    The tile is [weight, four rows that are overwritten, each column; step].
    """
    total, width = splat(0.0), columns + 4
    for t in range(size):
        total += load(deviations, 0, t)
    sums[0] += lane_sum(total)
    for j in range(0, columns, 4):
        for place in range(min(4, columns - j)):
            total = splat(0.0)
            for t in range(size):
                weighted = load(deviations, 0, t) * load(deviations, DEVIATIONS + j + place, t)
                store(deviations, 1 + place, t, weighted)
                total += weighted
            sums[(1 + j + place) * width] += lane_sum(total)
        second, third = min(2, columns - j), min(3, columns - j)  # or else the last again
        fourth = min(4, columns - j)
        for i in range(j, columns):
            a = b = c = d = splat(0.0)
            for t in range(size):
                value = load(deviations, DEVIATIONS + i, t)
                a, b = a + value * load(deviations, 1, t), b + value * load(deviations, second, t)
                c = c + value * load(deviations, third, t)
                d = d + value * load(deviations, fourth, t)
            at = (1 + i) * width + 1 + j
            sums[at] += lane_sum(a)
            sums[at + 1] += lane_sum(b)
            sums[at + 2] += lane_sum(c)
            sums[at + 3] += lane_sum(d)


@inner
def fill_in(
    x: Tile, t: int, table: Floats, k: int, work: Tile, deviations: Tile, share: Lanes, sums: Floats
) -> None:
    """Impute one step's missing deviations, and add their conditional covariance to `sums`."""
    columns = work[1]
    seen = count_seen(x, t, columns)
    weight = where(seen > 0.0, share, 0.0)
    partial = is_partial(seen, columns)
    store(deviations, 0, 0, where(seen > 0.0, load(deviations, 0, 0), 0.0))
    if partial:
        condition(x, t, table, k, work, True)
    for i in range(columns):
        missing = load(x, t, i) != load(x, t, i)
        expected = load(work, columns, i) if partial else splat(0.0)
        row = DEVIATIONS + i
        store(deviations, row, 0, where(missing, expected, load(deviations, row, 0)))
        for j in range(i + 1 if partial and any_lane(missing) else 0):
            both = missing & (load(x, t, j) != load(x, t, j))
            covariance = where(both, weight * load(work, i, j), 0.0)
            sums[(1 + i) * (columns + 4) + 1 + j] += lane_sum(covariance)


@inner
def condition(
    x: Tile, t: int, table: Floats, k: int, work: Tile, earlier_too: bool
) -> tuple[Lanes, Lanes]:
    """For a row's observed entries, the log of the peak and the squared distance from the mean.

    They are found by conditioning on each entry in turn.

    `work` is left with the covariance's lower triangle in steps 0 to D - 1, and the shift of the
    mean in step D. These hold for all missing entries only with `earlier_too`.
    """
    columns = work[1]
    for i in range(columns):
        store(work, columns, i, splat(0.0))
        for j in range(i + 1):
            store(work, i, j, splat(table[k, 1 + (1 + columns + i) * columns + j]))
    spread = square = splat(0.0)
    for p in range(columns):
        deviation = load(x, t, p) - table[k, p]
        seen = deviation == deviation
        variance = maximum(load(work, p, p), 1e-300)
        innovation = where(seen, deviation - load(work, columns, p), 0.0)
        precision = where(seen, 1.0 / variance, 0.0)
        spread = spread + where(seen, log(2 * math.pi * variance), 0.0)
        square = square + innovation * innovation * precision
        low = 0 if earlier_too else p + 1
        for i in range(low, columns):
            store(work, columns + 1, i, load(work, max(i, p), min(i, p)))
        for i in range(low, columns):
            gain = load(work, columns + 1, i) * precision
            store(work, columns, i, load(work, columns, i) + gain * innovation)
            for j in range(low, i + 1):
                store(work, i, j, load(work, i, j) - gain * load(work, columns + 1, j))
    return -0.5 * spread, square


@inline
def count_seen(x: Tile, t: int, columns: int) -> Lanes:
    """The entries of a row that are not missing."""
    count = splat(0.0)
    for d in range(columns):
        count += where(load(x, t, d) == load(x, t, d), 1.0, 0.0)
    return count


@inline
def is_partial(seen: Lanes, columns: int) -> bool:
    """Whether some lane's row is missing in part."""
    return any_lane((seen > 0.0) & (seen < columns))


@inline
def count_columns(table: Floats) -> int:
    """D, from the table's shape."""
    return int(math.sqrt(table.shape[1] / 2))  # the width is 2 D² + D + 1, or a little more
