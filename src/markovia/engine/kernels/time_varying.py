"""Transitions that a kernel fills in for each row.

Step t of a tile is for the move into row t, and entry i · K + j for that from state i to state j.
The tile of the kernel for statistics has two halves of K · K + 1 entries: ξ, and the weights as
plain numbers.
"""

from markovia.engine.kernels.calls import run_kernel
from markovia.engine.primitives.lanes import Lanes, lane_sum, maximum, splat, where
from markovia.engine.primitives.tiles import ROW_BYTES, Tile, from_step, load, stay_rolled, store
from markovia.engine.primitives.uncounted import inline, inner
from markovia.engine.records import BREAK, SHIFT, KernelPair, SufficientStatistics, Tiles
from markovia.engine.semirings import scaled as semiring

_STEPS = 64  # that go to the kernel for statistics at a time, so that they stay in cache


@inner
def fill_transitions(
    tiles: Tiles, kernels: KernelPair, first_column: int, states: int, steps: int
) -> None:
    """The weights for steps 0 to `steps`, inclusive.

    Logarithms above zero are shifted down. Plain weights must be at most one, so that neighbouring
    chunks agree on the shift even if they run on different semirings.
    """
    tile, size, table = tiles.transitions, states * states, kernels.table
    run_kernel(kernels.values, _columns_from(tiles.x, first_column), steps + 1, table, tile, table)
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
def count_varying_transitions(
    tiles: Tiles, kernels: KernelPair, first_column: int, steps: int, sums: SufficientStatistics
) -> None:
    """Add ξ of a combined window to the counts, and hand it to any kernel for statistics."""
    stay_rolled()
    states, room = sums.counts.shape[1], tiles.scales[1]
    half, size = states * states + 1, min(_STEPS, room // 2 - 1)
    tile = from_step(tiles.transitions, room)[0], 2 * half  # step `size` holds the totals
    for entry in range(states * states):
        store(tile, size, entry, splat(0.0))
    for begin in range(1, steps, size):  # the move into the first step is the last chunk's
        count = min(size, steps - begin)
        for t in range(begin, begin + count):
            for i in range(states):
                alpha = semiring.get(tiles.joint, t - 1, i)
                for j in range(states):
                    entry = i * states + j
                    weight = semiring.get(tiles.transitions, t, entry)
                    ends = semiring.multiply(alpha, semiring.get(tiles.ahead, t, j))
                    xi = semiring.to_plain(semiring.multiply(ends, weight))
                    store(tile, t - begin, entry, xi)
                    store(tile, t - begin, half + entry, semiring.to_plain(weight))
                    store(tile, size, entry, load(tile, size, entry) + xi)
        if kernels.statistics:
            x = _columns_from(from_step(tiles.x, begin), first_column)
            run_kernel(kernels.statistics, x, count, kernels.table, tile, sums.transition)
    for i in range(states):
        for j in range(states):
            sums.counts[i, j] += lane_sum(load(tile, size, i * states + j))


@inline
def _columns_from(x: Tile, first: int) -> Tile:
    """A tile of data without its first columns. Its height stays that of the whole."""
    return x[0] + first * ROW_BYTES, x[1]
