"""Carry predictions across cuts: into a lane where it starts, and out where it ends."""

from markovia.engine.chain import Chain, opening
from markovia.engine.compiler import inner
from markovia.engine.guard import TINY
from markovia.engine.lanes import WIDTH, any_lane
from markovia.engine.records import BASE, BREAK, SPARE, Floats, Integers, Tiles
from markovia.engine.rings import scaled as ring
from markovia.engine.tiles import load, peek, poke, store


@inner
def enter(
    tiles: Tiles, chain: Chain, direction: int, t: int, slot: int, vectors: Floats, cuts: Integers
) -> bool:
    """Set the prediction for step `t`: that of each lane's cut, or a sequence's opening one.

    A lane whose cut is -1 guesses that all states are alike. False if the ring cannot hold it.
    """
    for lane in range(WIDTH):
        poke(tiles.scales, 0, SPARE, lane, cuts[lane])
    # Gains count from the cut's own vector, so it stands even at the last row of a sequence.
    restart = (load(tiles.scales, t + direction, BREAK) > 0.0) & (
        load(tiles.scales, 0, SPARE) < 0.0
    )
    for k in range(chain.states):
        for lane in range(WIDTH):
            cut = cuts[lane]
            poke(tiles.scales, 0, SPARE, lane, vectors[cut, k, 0] if cut >= 0 else ring.ONE)
            poke(tiles.scales, 1, SPARE, lane, vectors[cut, k, 1] if cut >= 0 else 0.0)
        first = load(tiles.scales, 0, SPARE)
        value = ring.join(first, load(tiles.scales, 1, SPARE))
        if ring.UNDERFLOWS and any_lane((first > 0.0) & (ring.to_plain(value) < TINY * 1e-8)):
            return False
        ring.put(tiles.predicted, slot, k, ring.choose(restart, opening(chain, k), value))
    return True


@inner
def leave(tiles: Tiles, t: int, slot: int, vectors: Floats, cuts: Integers) -> None:
    """Record the prediction for step `t` at each lane's cut, scaled to a total of one."""
    states = vectors.shape[1] - 1
    total = ring.constant(ring.ZERO, 0.0)
    for k in range(states):
        total = ring.add(total, ring.get(tiles.predicted, slot, k))
    store(tiles.scales, 2, SPARE, load(tiles.scales, t, BASE) + ring.to_log(total))
    inverse = ring.invert(total)
    for k in range(states):
        first, second = ring.split(ring.multiply(ring.get(tiles.predicted, slot, k), inverse))
        store(tiles.scales, 0, SPARE, first)
        store(tiles.scales, 1, SPARE, second)
        for lane in range(WIDTH):
            if cuts[lane] >= 0:
                vectors[cuts[lane], k, 0] = peek(tiles.scales, 0, SPARE, lane)
                vectors[cuts[lane], k, 1] = peek(tiles.scales, 1, SPARE, lane)
                vectors[cuts[lane], states, 0] = peek(tiles.scales, 2, SPARE, lane)
