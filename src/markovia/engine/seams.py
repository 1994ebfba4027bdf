"""Carry predictions across cuts, and check that both sides of a cut agree.

A stretch that starts within a sequence assumes a prediction for its first row, and its neighbour
finds the true one. A step never increases the ratio between two vectors' entries, so if they agree
entry by entry the error is at most the sum of the disagreements over the cuts.
"""

import numpy as np

from markovia.engine.chain import Chain
from markovia.engine.compiler import compiled, inner
from markovia.engine.guard import TINY
from markovia.engine.lanes import WIDTH, any_lane
from markovia.engine.records import BASE, BREAK, SPARE, Floats, Integers, Seams, Tiles
from markovia.engine.rings import scaled as ring
from markovia.engine.tiles import load, peek, poke, store

TOLERANCE = 1e-13


@inner
def enter(
    tiles: Tiles, chain: Chain, direction: int, t: int, slot: int, vectors: Floats, cuts: Integers
) -> bool:
    """Set the prediction for step `t`: that of each lane's cut, or a sequence's opening one.

    A lane whose cut is -1 guesses that all states are alike. False if the ring cannot hold it.
    """
    restart = load(tiles.scales, t + direction, BREAK) > 0.0
    for k in range(len(chain.start)):
        for lane in range(WIDTH):
            cut = cuts[lane]
            poke(tiles.scales, 0, SPARE, lane, vectors[cut, k, 0] if cut >= 0 else ring.ONE)
            poke(tiles.scales, 1, SPARE, lane, vectors[cut, k, 1] if cut >= 0 else 0.0)
        first = load(tiles.scales, 0, SPARE)
        value = ring.join(first, load(tiles.scales, 1, SPARE))
        if ring.UNDERFLOWS and any_lane((first > 0.0) & (ring.to_plain(value) < TINY * 1e-8)):
            return False
        opening = ring.constant(chain.start[k, 0], chain.start[k, 1])
        ring.put(tiles.predicted, slot, k, ring.choose(restart, opening, value))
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


@compiled
def disagreeing(
    seams: Seams, direction: int, cuts: Integers, zero: float, tolerance: float
) -> Integers:
    """Those of the `cuts` where the assumed vector is not the one found, in order.

    Zeros must match and NaN disagrees. Nothing after a vector of all zeros matters, since its
    sequence is impossible.
    """
    wrong, count = np.empty(len(cuts), np.int64), 0
    for cut in cuts:
        agrees, possible = True, False
        for k in range(seams.found.shape[2] - 1):
            found, assumed = seams.found[direction, cut, k, 0], seams.assumed[direction, cut, k, 0]
            possible |= found != zero
            if found == zero or assumed == zero:
                agrees &= found == assumed
            else:
                power = seams.assumed[direction, cut, k, 1] - seams.found[direction, cut, k, 1]
                if power != 0:
                    assumed *= 2.0**power
                agrees &= abs(assumed - found) <= tolerance * abs(found)
        wrong[count] = cut
        count += possible and not agrees
    return wrong[:count]
