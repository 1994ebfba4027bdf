"""The recursion.

Forward, a row's *prediction* is P(earlier rows, state), its *joint* is that times the row's density
(α), and the next prediction is joint · A. Backward is the same with A transposed and the rows in
reverse: the prediction is then β. On the tropical ring the joint is Viterbi's δ.
"""

import math

from markovia.engine.chain import PANEL, Chain
from markovia.engine.compiler import inline, inner
from markovia.engine.guard import TINY, zeros_are_structural
from markovia.engine.lanes import Lanes, Mask, any_lane, minimum, splat, where
from markovia.engine.records import BASE, BREAK, FORWARD, LEVEL, MANTISSA, SHIFT, Tiles
from markovia.engine.rings import scaled as ring
from markovia.engine.tiles import ROW_BYTES, Tile, load, store


@inner
def sweep(tiles: Tiles, chain: Chain, direction: int, steps: int) -> bool:
    """Run through a window whose first prediction is in place. False if the guard fails.

    Backward predictions are kept. Forward ones take turns in steps 0 and 1 of their tile.
    """
    states, scales, predicted = len(chain.start), tiles.scales, tiles.predicted
    joint = tiles.joint if direction == FORWARD else backward_joint(tiles)
    t, stride, slots = (0, 1, 1) if direction == FORWARD else (steps - 1, -1, -1)
    one = ring.constant(ring.ONE, 0.0)
    factor, base, level = one, splat(0.0), splat(0.0)
    for _ in range(steps):
        total = ring.constant(ring.ZERO, 0.0)
        for k in range(states):
            prediction = ring.multiply(ring.get(predicted, t & slots, k), factor)
            value = ring.multiply(prediction, ring.get(tiles.density, t, k))
            ring.put(joint, t, k, value)
            total = ring.add(total, value)
        factor, gain, mantissa = ring.rescale(total)
        level += load(scales, t, SHIFT)
        store(scales, t, BASE, base)
        store(scales, t, LEVEL, level + gain)
        store(scales, t, MANTISSA, mantissa)

        restart = load(scales, t + 1 - direction, BREAK) > 0.0
        lowest = _propagate(chain, joint, t, predicted, (t + stride) & slots, restart)
        low = ring.UNDERFLOWS and any_lane(where(restart, ring.to_plain(total), lowest) < TINY)
        if low and not zeros_are_structural(tiles, joint, t, t & slots, states, chain.smallest):
            return False
        factor = ring.choose(restart, one, factor)
        base, level = where(restart, 0.0, level), where(restart, 0.0, level + gain)
        t += stride
    return True


@inline
def backward_joint(tiles: Tiles) -> Tile:
    """Going backward, each joint overwrites the densities of the step after it."""
    address, height = tiles.density
    return address + height * ROW_BYTES, height


@inline
def _propagate(
    chain: Chain, joint: Tile, t: int, predicted: Tile, slot: int, restart: Mask
) -> Lanes:
    """predicted = joint · A, a panel of targets at a time. Returns the lowest entry."""
    lowest = splat(math.inf)
    for panel in range(len(chain.offsets) - 1):
        a = b = c = d = ring.constant(ring.ZERO, 0.0)
        for entry in range(chain.offsets[panel], chain.offsets[panel + 1]):
            value = ring.get(joint, t, chain.sources[entry])
            a = ring.add(a, ring.multiply(value, weight(chain, entry, 0)))
            b = ring.add(b, ring.multiply(value, weight(chain, entry, 1)))
            c = ring.add(c, ring.multiply(value, weight(chain, entry, 2)))
            d = ring.add(d, ring.multiply(value, weight(chain, entry, 3)))
        j = panel * PANEL
        lowest = _predict(chain, predicted, slot, j, restart, a, lowest)
        lowest = _predict(chain, predicted, slot, j + 1, restart, b, lowest)
        lowest = _predict(chain, predicted, slot, j + 2, restart, c, lowest)
        lowest = _predict(chain, predicted, slot, j + 3, restart, d, lowest)
    return lowest


@inline
def weight(chain: Chain, entry: int, place: int) -> Lanes:
    """One transition probability, as a number of the ring."""
    return ring.constant(chain.weights[0, entry, place], chain.weights[1, entry, place])


@inline
def _predict(
    chain: Chain, predicted: Tile, slot: int, j: int, restart: Mask, value: Lanes, lowest: Lanes
) -> Lanes:
    if j >= len(chain.start):
        return lowest
    opening = ring.constant(chain.start[j, 0], chain.start[j, 1])
    ring.put(predicted, slot, j, ring.choose(restart, opening, value))
    return minimum(ring.to_plain(value), lowest)
