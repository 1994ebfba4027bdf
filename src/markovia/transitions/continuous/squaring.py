"""From the matrix of a halved interval to that of a row, and the derivative's way back.

The numbers here are extended ones, so that a stay which is far longer than expected keeps its
probability.
"""

from markovia.checks import Floats
from markovia.engine.primitives.lanes import Lanes, lane_max, splat
from markovia.engine.primitives.tiles import Tile, load
from markovia.engine.primitives.uncounted import inline, inner
from markovia.engine.semirings import extended
from markovia.engine.semirings.extended import Extended, add_product, get, put
from markovia.transitions.continuous import series
from markovia.transitions.continuous.workspace import (
    ADJOINT,
    DESTINATION,
    RATIOS,
    SOURCE,
    TARGET,
    VALUES,
    Workspace,
)


@inner
def fill_matrix(
    table: Floats, work: Workspace, terms: int, halvings: Lanes, is_recorded: Lanes
) -> None:
    """Put a row's weights at `VALUES`: P (I + E), where E has the rates into exact states."""
    size, last = work.size, int(lane_max(halvings))
    for entry in range(size * size):
        put(work.squares, 0, entry, widened(series.summed(work, terms, entry)))
    for level in range(last):
        _square(work, level, halvings)
    for entry in range(size * size):
        put(work.results, VALUES, entry, get(work.squares, last, entry))
    for jump in range(work.jumps):
        if table[jump, DESTINATION] == work.states:
            source, target = int(table[jump, SOURCE]), int(table[jump, TARGET])
            rate = widened(load(work.rates, 0, jump) * is_recorded)
            for row in range(0, size * work.states, size):
                before = get(work.squares, last, row + source)
                _add(work.results, VALUES, row + target, before, rate)


@inner
def _square(work: Workspace, level: int, halvings: Lanes) -> None:
    """Each row is scaled to a sum of one, or else its rounding error would double every time."""
    size, squares = work.size, work.squares
    for row in range(0, size * size, size):
        total = splat(0.0)
        for j in range(size):
            entry = extended.constant(0.0, 0.0)
            for k in range(size):
                second = get(squares, level, k * size + j)
                entry = add_product(entry, get(squares, level, row + k), second)
            put(squares, level + 1, row + j, entry)
            total += extended.to_plain(entry)
        for place in range(row, row + size):
            mantissa, power = get(squares, level + 1, place)
            scaled, old = (mantissa / total, power), get(squares, level, place)
            put(squares, level + 1, place, extended.choose(halvings > level, scaled, old))


@inner
def add_derivatives(
    table: Floats, work: Workspace, terms: int, halvings: Lanes, is_recorded: Lanes
) -> None:
    """`fill_matrix` in reverse, from the derivatives by the weights, which stand at `RATIOS`."""
    size, results, last = work.size, work.results, int(lane_max(halvings))
    step = ADJOINT + last % 2
    for entry in range(size * size):
        put(results, step, entry, get(results, RATIOS, entry))
    for jump in range(work.jumps):
        if table[jump, DESTINATION] == work.states:
            source, target = int(table[jump, SOURCE]), int(table[jump, TARGET])
            rate = widened(load(work.rates, 0, jump) * is_recorded)
            for row in range(0, size * work.states, size):
                ratio = get(results, RATIOS, row + target)
                _add(results, step, row + source, ratio, rate)
                density = extended.multiply(get(work.squares, last, row + source), rate)
                count = extended.to_plain(extended.multiply(density, ratio))
                series.increase(work.entries, 0, jump, count)
    for level in range(last - 1, -1, -1):
        _unsquare(work, level, halvings)
    for entry in range(size * size):
        # The derivative by an impossible entry counts for nothing, but may be beyond any double.
        is_possible = get(work.squares, 0, entry)[0] > 0.0
        own = extended.choose(is_possible, get(results, ADJOINT, entry), widened(splat(0.0)))
        series.add_derivative(work, terms, entry, extended.to_plain(own))


@inner
def _unsquare(work: Workspace, level: int, halvings: Lanes) -> None:
    """If W is the derivative by P², that by P is W P' + P' W."""
    size, squares, results = work.size, work.squares, work.results
    old, new = ADJOINT + (level + 1) % 2, ADJOINT + level % 2
    for i in range(size):
        for j in range(size):
            entry = extended.constant(0.0, 0.0)
            for k in range(size):
                right, left = get(squares, level, j * size + k), get(squares, level, k * size + i)
                entry = add_product(entry, get(results, old, i * size + k), right)
                entry = add_product(entry, left, get(results, old, k * size + j))
            same = get(results, old, i * size + j)
            put(results, new, i * size + j, extended.choose(halvings > level, entry, same))


@inline
def widened(x: Lanes) -> Extended:
    """Plain numbers as extended ones."""
    return extended.join(x, splat(0.0))


@inline
def _add(tile: Tile, step: int, entry: int, first: Extended, second: Extended) -> None:
    put(tile, step, entry, add_product(get(tile, step, entry), first, second))
