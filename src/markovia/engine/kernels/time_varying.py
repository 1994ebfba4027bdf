"""Transitions that a kernel fills in for each row.

Step t of the tile of transitions is for the move into row t, and entry i · K + j for that from
state i to state j. The recursions find the weights in its first half, followed by a zero. The
kernel for statistics finds ξ there instead, and the weights as plain numbers in the second half.
"""

from markovia.checks import Floats
from markovia.engine.kernels.calls import run_kernel
from markovia.engine.primitives.lanes import Lanes, lane_sum, maximum, splat, where
from markovia.engine.primitives.tiles import ROW_BYTES, Tile, load, stay_rolled, store
from markovia.engine.primitives.uncounted import inline, inner
from markovia.engine.records import BREAK, SHIFT, KernelPair, Tiles
from markovia.engine.semirings import scaled as semiring

_STEPS = 32  # whose rows stay in the nearest cache


@inner
def fill_transitions(
    tiles: Tiles, kernels: KernelPair, first_column: int, states: int, steps: int
) -> None:
    """The weights for steps 0 to `steps`, inclusive.

    Logarithms above zero are shifted down. Plain weights must be at most one, so that neighbouring
    chunks agree on the shift even if they run on different semirings.
    """
    tile, size, table = tiles.transitions, states * states, kernels.table
    run_kernel(kernels.values, columns_from(tiles.x, first_column), steps + 1, table, tile, table)
    for t in range(steps + 1):
        if kernels.is_log:
            top = splat(0.0)
            for entry in range(size):
                top = maximum(load(tile, t, entry), top)
            for entry in range(size):
                semiring.put(tile, t, entry, semiring.from_log(load(tile, t, entry) - top))
            add_shift(tiles, t, top)
        semiring.put(tile, t, size, semiring.constant(semiring.ZERO, 0.0))


@inline
def add_shift(tiles: Tiles, t: int, shift: Lanes) -> None:
    """Note the logarithm that was taken out of the transition into a step, if one leads there."""
    is_first = load(tiles.scales, BREAK, t) > 0.0
    store(tiles.scales, SHIFT, t, load(tiles.scales, SHIFT, t) + where(is_first, 0.0, shift))


@inner
def count_varying_transitions(tiles: Tiles, steps: int, counts: Floats) -> None:
    """Put ξ of a combined window into the tile of transitions, and add it to the counts."""
    stay_rolled()
    states, tile = counts.shape[1], tiles.transitions
    half = tile[1] >> 1
    for entry in range(states * states):  # the move into the first step is the last chunk's
        store(tile, 0, entry, splat(0.0))
        store(tile, 0, half + entry, splat(0.0))
    for begin in range(1, steps, _STEPS):
        for i in range(states):
            for j in range(states):
                entry, total = i * states + j, splat(0.0)
                for t in range(begin, min(begin + _STEPS, steps)):
                    weight = semiring.get(tile, t, entry)
                    alpha = semiring.get(tiles.joint, t - 1, i)
                    ends = semiring.multiply(alpha, semiring.get(tiles.ahead, t, j))
                    xi = semiring.to_plain(semiring.multiply(ends, weight))
                    store(tile, t, entry, xi)
                    store(tile, t, half + entry, semiring.to_plain(weight))
                    total += xi
                counts[i, j] += lane_sum(total)


@inline
def columns_from(x: Tile, first: int) -> Tile:
    """A tile of data without its first columns. Its height stays that of the whole."""
    return x[0] + first * ROW_BYTES, x[1]
