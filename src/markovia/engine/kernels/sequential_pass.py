"""A warm-up that guesses nothing: one run through a batch's chunks, in order.

It is for a chain that does not forget, and for a sequence too short to warm up on. Here a vector
holds `WIDTH` states of one row. The run only supplies the predictions at the boundaries. The sweep
that follows is guarded and checked like any other, so no result rests on this module.
"""

from markovia.checks import Floats, Integers
from markovia.engine.kernels.chain import Chain, chain_at, weights_at
from markovia.engine.kernels.messages import enter, leave
from markovia.engine.primitives.lanes import WIDTH, Lanes
from markovia.engine.primitives.tiles import Tile, load, load_across, peek, poke
from markovia.engine.primitives.uncounted import inline, inner, merged
from markovia.engine.records import BREAK, FORWARD, SPARE, Tiles
from markovia.engine.semirings import scaled as semiring

# Steps of the tile of predictions. A lane is a chunk in the first, and a state in the others.
_AT_BOUNDARIES, _PREDICTION, _JOINT = range(3)


@inner
def sequential_pass(
    tiles: Tiles,
    layout: int,
    direction: int,
    steps: int,
    found: Floats,
    assumed: Floats,
    ends: Integers,
) -> bool:
    """From what was `found` where the batch begins, fill in `assumed` at every lane's entry.

    `layout` is the address of a chain with panels of `WIDTH`.
    """
    states, work = found.shape[1] - 1, tiles.predicted
    chain = chain_at(layout, states, tiles.transitions)
    weights, half = (
        (weights_at(layout, states), semiring.ROWS),
        (semiring.ROWS - 1) * (work[1] >> 1),
    )
    first, last, stride = (0, steps - 1, 1) if direction == FORWARD else (steps - 1, 0, -1)
    if not enter(tiles, chain, direction, first, _AT_BOUNDARIES, found, ends[direction]):
        return False
    for lane in range(WIDTH):
        poke(tiles.scales, SPARE, 0, lane, lane)
    factor = one = semiring.constant(semiring.ONE, 0.0)

    for turn in range(WIDTH - 1):
        lane = turn if direction == FORWARD else WIDTH - 1 - turn
        if ends[1 - direction, lane] < 0:
            factor = one
            continue
        t = last  # nothing before the last sequence starts matters to the exit
        while t != first and peek(tiles.scales, BREAK, t + direction, lane) == 0:
            t -= stride
        if t != first:
            factor = one
        semiring.put(
            work, _PREDICTION, (states - 1) // WIDTH, semiring.constant(semiring.ZERO, 0.0)
        )
        for k in range(states):
            poke(work, _PREDICTION, half, k, chain.start[2 * k + 1])
            poke(work, _PREDICTION, 0, k, chain.start[2 * k])
            if t == first:
                poke(work, _PREDICTION, half, k, peek(work, _AT_BOUNDARIES, half + k, lane))
                poke(work, _PREDICTION, 0, k, peek(work, _AT_BOUNDARIES, k, lane))
        factor = _run(tiles, chain, weights, half, lane, t, last, stride, factor)
        for k in range(states):
            poke(work, _AT_BOUNDARIES, half + k, lane + stride, peek(work, _PREDICTION, half, k))
            poke(work, _AT_BOUNDARIES, k, lane + stride, peek(work, _PREDICTION, 0, k))
    leave(tiles, first, _AT_BOUNDARIES, assumed, ends[direction])
    return True


@merged
def _run(
    tiles: Tiles,
    chain: Chain,
    weights: Tile,
    half: int,
    lane: int,
    t: int,
    last: int,
    stride: int,
    factor: Lanes,
) -> Lanes:
    """Carry the prediction from step `t` to the `last`. Returns the factor that rescales it.

    On the max-plus semiring, where boundaries must agree exactly, this rounds just as the sweep
    does.
    """
    work, density, panels = tiles.predicted, tiles.density, (chain.states + WIDTH - 1) // WIDTH
    order = load(tiles.scales, SPARE, 0)
    zero = total = semiring.constant(semiring.ZERO, 0.0)
    while t != last:
        total = zero
        for panel in range(panels):
            k = panel * WIDTH
            given = semiring.of_rows(
                load_across(density, t, k, lane), load_across(density, t, half + k, lane)
            )
            given = semiring.choose(order < chain.states - k, given, zero)
            value = semiring.multiply(
                semiring.multiply(semiring.get(work, _PREDICTION, panel), factor), given
            )
            semiring.put(work, _JOINT, panel, value)
            total = semiring.add(total, value)
        factor, total, entry = semiring.level(total), zero, 0
        for panel in range(panels):
            even, odd, end = zero, zero, chain.offsets[panel + 1]
            while entry < end:
                even = _add_move(even, work, half, chain, weights, entry)
                entry += 1
                if entry < end:
                    odd = _add_move(odd, work, half, chain, weights, entry)
                    entry += 1
            value = semiring.add(even, odd)
            semiring.put(work, _PREDICTION, panel, value)
            total = semiring.add(total, value)
        t += stride
    return semiring.level(total)


@inline
def _add_move(total: Lanes, work: Tile, half: int, chain: Chain, weights: Tile, n: int) -> Lanes:
    source = chain.sources[n]
    value = semiring.constant(peek(work, _JOINT, 0, source), peek(work, _JOINT, half, source))
    return semiring.add_product(total, value, semiring.get(weights, n, 0))
