"""The kernels of the combinations. `nesting` describes their tables."""

from markovia.checks import Floats
from markovia.emissions.combined.nesting import (
    BATCH,
    COLUMNS,
    DENSITIES,
    RECORD,
    STATISTICS,
    batch_tiles,
    call_part,
)
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.functions import exp, log
from markovia.engine.primitives.lanes import Lanes, lane_sum, maximum, splat, where
from markovia.engine.primitives.tiles import Tile, from_step, load, store


@inner
def mixture_densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """The mixture's own parameters are K, M and the logarithms of the weights."""
    states, size = int(table[0, RECORD]), int(table[0, RECORD + 1])
    memory, parts, _ = batch_tiles(states * size + 1, 0)
    for begin in range(0, steps, BATCH):
        count = min(BATCH, steps - begin)
        call_part(DENSITIES, 0, from_step(x, begin), count, table, parts, sums)
        for t in range(count):
            for k in range(states):
                top, total, seen = _weigh(parts, t, k * size, size, table)
                store(tile, begin + t, k, where(seen, top + log(total), 0.0))
    memory[0] = 0


@inner
def mixture_statistics(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    """Share each state's weight among its components, count the shares and pass them on."""
    states, size = int(table[0, RECORD]), int(table[0, RECORD + 1])
    memory, parts, _ = batch_tiles(states * size + 1, 0)
    for begin in range(0, steps, BATCH):
        count = min(BATCH, steps - begin)
        call_part(DENSITIES, 0, from_step(x, begin), count, table, parts, sums)
        for first in range(0, states * size, size):
            for t in range(count):
                _, total, seen = _weigh(parts, t, first, size, table)
                share = load(weights, begin + t, first // size) / total
                store(parts, t, states * size, where(seen & (total > 0.0), share, 0.0))
            for row in range(first, first + size):
                counted = splat(0.0)
                for t in range(count):
                    weight = load(parts, t, row) * load(parts, t, states * size)
                    store(parts, t, row, weight)
                    counted += weight
                sums[0, row] += lane_sum(counted)
        call_part(STATISTICS, 0, from_step(x, begin), count, table, parts, sums)
    memory[0] = 0


@inline
def _weigh(parts: Tile, t: int, first: int, size: int, table: Floats) -> tuple[Lanes, ...]:
    """Turn one state's log densities into weighted densities, relative to the largest.

    Returns the log of that, their total, and whether the row is there: a missing one has log
    density zero in every component.
    """
    top, seen = splat(-1e308), splat(0.0) > 0.0
    for row in range(first, first + size):
        density = load(parts, t, row)
        top, seen = maximum(density + table[0, RECORD + 2 + row], top), seen | (density != 0.0)
    total = splat(0.0)
    for row in range(first, first + size):
        relative = exp(load(parts, t, row) + table[0, RECORD + 2 + row] - top)
        store(parts, t, row, relative)
        total += relative
    return top, total, seen


@inner
def independent_densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """The table ends with K and the number of parts."""
    states, n_parts = int(table[0, -2]), int(table[0, -1])
    memory, own, terms = batch_tiles(x[1], states)
    for begin in range(0, steps, BATCH):
        count, first, target = min(BATCH, steps - begin), 0, from_step(tile, begin)
        for part in range(n_parts):
            columns = _copy_columns(from_step(x, begin), first, count, table, part, own)
            call_part(DENSITIES, part, columns, count, table, terms if part else target, sums)
            first += columns[1]
            for t in range(count if part else 0):
                for k in range(states):
                    store(target, t, k, load(target, t, k) + load(terms, t, k))
    memory[0] = 0


@inner
def independent_statistics(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    memory, own, _ = batch_tiles(x[1], 0)
    for begin in range(0, steps, BATCH):
        count, first = min(BATCH, steps - begin), 0
        for part in range(int(table[0, -1])):
            columns = _copy_columns(from_step(x, begin), first, count, table, part, own)
            call_part(STATISTICS, part, columns, count, table, from_step(weights, begin), sums)
            first += columns[1]
    memory[0] = 0


@inner
def inflated_densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """The first column of x is 1 for a zero and 0 for any other value; the part reads the rest.

    The own parameters are K and then, for each state, log P(zero), the log of the part's weight,
    and the part's share of the zeros.
    """
    memory, own, _ = batch_tiles(x[1], 0)
    for begin in range(0, steps, BATCH):
        count, target = min(BATCH, steps - begin), from_step(tile, begin)
        columns = _copy_columns(from_step(x, begin), 1, count, table, 0, own)
        call_part(DENSITIES, 0, columns, count, table, target, sums)
        for t in range(count):
            flag = load(x, begin + t, 0)
            for k in range(int(table[0, RECORD])):
                at = RECORD + 1 + 3 * k
                other = where(flag == 0.0, load(target, t, k) + table[0, at + 1], 0.0)
                store(target, t, k, where(flag == 1.0, table[0, at], other))
    memory[0] = 0


@inner
def inflated_statistics(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    """For each state, the weight of the extra zeros and the weight that goes to the part."""
    states = int(table[0, RECORD])
    memory, own, passed = batch_tiles(x[1], states)
    for begin in range(0, steps, BATCH):
        count = min(BATCH, steps - begin)
        for k in range(states):
            share = table[0, RECORD + 3 + 3 * k]
            zeros = others = splat(0.0)
            for t in range(count):
                flag, weight = load(x, begin + t, 0), load(weights, begin + t, k)
                kept = where(flag == 0.0, weight, where(flag == 1.0, weight * share, 0.0))
                store(passed, t, k, kept)
                zeros, others = zeros + where(flag == 1.0, weight - kept, 0.0), others + kept
            sums[0, 2 * k] += lane_sum(zeros)
            sums[0, 2 * k + 1] += lane_sum(others)
        columns = _copy_columns(from_step(x, begin), 1, count, table, 0, own)
        call_part(STATISTICS, 0, columns, count, table, passed, sums)
    memory[0] = 0


@inner
def tied_densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """The own parameters are K, the part's number of states, and what each state emits as."""
    states = int(table[0, RECORD])
    memory, part, _ = batch_tiles(int(table[0, RECORD + 1]), 0)
    for begin in range(0, steps, BATCH):
        count = min(BATCH, steps - begin)
        call_part(DENSITIES, 0, from_step(x, begin), count, table, part, sums)
        for t in range(count):
            for k in range(states):
                store(tile, begin + t, k, load(part, t, int(table[0, RECORD + 2 + k])))
    memory[0] = 0


@inner
def tied_statistics(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    """Pool the weights of the states that emit alike."""
    states = int(table[0, RECORD])
    memory, pooled, _ = batch_tiles(int(table[0, RECORD + 1]), 0)
    for begin in range(0, steps, BATCH):
        count = min(BATCH, steps - begin)
        for t in range(count):
            for own in range(pooled[1]):
                store(pooled, t, own, splat(0.0))
            for k in range(states):
                own = int(table[0, RECORD + 2 + k])
                store(pooled, t, own, load(pooled, t, own) + load(weights, begin + t, k))
        call_part(STATISTICS, 0, from_step(x, begin), count, table, pooled, sums)
    memory[0] = 0


@inline
def _copy_columns(x: Tile, first: int, steps: int, table: Floats, part: int, into: Tile) -> Tile:
    """A part's columns as a tile of their own, whose height tells the part their number."""
    own = (into[0], int(table[0, part * RECORD + COLUMNS]))
    for t in range(steps):
        for column in range(own[1]):
            store(own, t, column, load(x, t, first + column))
    return own
