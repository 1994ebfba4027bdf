"""The recursion.

Forward, a row's *prediction* is P(earlier rows, state), its *joint* is that times the row's density
(α), and the next prediction is joint · A. Backward is the same with A transposed and the rows in
reverse: the prediction is then β. On the max-plus semiring the joint is Viterbi's δ.
"""

import math

from markovia.engine.kernels.chain import Chain, start_weight, weight
from markovia.engine.kernels.guard import TINY, zeros_are_structural
from markovia.engine.kernels.unrolled_steps import RESCALE_INTERVAL, can_unroll, unrolled_steps
from markovia.engine.primitives.lanes import Lanes, any_lane, minimum, splat, where
from markovia.engine.primitives.team import TEAM, member, share, team_min, team_sum
from markovia.engine.primitives.tiles import Tile, load, store
from markovia.engine.primitives.uncounted import inline, inner
from markovia.engine.records import BASE, BREAK, FORWARD, LEVEL, MANTISSA, SHIFT, Tiles
from markovia.engine.semirings import scaled as semiring


@inner
def sweep(tiles: Tiles, chain: Chain, direction: int, steps: int) -> bool:
    """Run through a window whose first prediction is in place. False if the guard fails.

    Backward predictions are kept. Forward ones take turns in steps 0 and 1 of their tile. The
    scaled semiring records its scales only where they are read: at the ends of sequences and
    windows.
    """
    scales, predicted = tiles.scales, tiles.predicted
    joint = tiles.joint if direction == FORWARD else tiles.ahead
    t, stride, slots = (0, 1, 1) if direction == FORWARD else (steps - 1, -1, -1)
    one = semiring.constant(semiring.ONE, 0.0)
    factor, level = one, splat(0.0)
    store(scales, BASE, t, level)
    left = steps
    while left:
        left -= 1
        total = semiring.constant(semiring.ZERO, 0.0)
        for k in share(chain.states):
            prediction = semiring.multiply(semiring.get(predicted, t & slots, k), factor)
            value = semiring.multiply(prediction, semiring.get(tiles.density, t, k))
            semiring.put(joint, t, k, value)
            total = semiring.add(total, value)
        total = team_sum(total)
        if left >= RESCALE_INTERVAL + 2 and can_unroll(tiles, chain, t + 1 - direction, stride):
            total, shifts = unrolled_steps(tiles, chain, joint, t, stride, total)
            t, left, level = t + RESCALE_INTERVAL * stride, left - RESCALE_INTERVAL, level + shifts
            if semiring.UNDERFLOWS and any_lane(semiring.to_plain(total) * chain.floor < TINY):
                return False
        factor, gain, mantissa = semiring.rescale(total)
        base = level + load(scales, SHIFT, t) if tiles.from_logs else level
        level = base + gain

        into = t + 1 - direction  # the later row of the move that comes next
        slot = (t + stride) & slots
        lowest = propagate(chain, joint, t, into, predicted, slot)
        restart = load(scales, BREAK, into) > 0.0
        if any_lane(restart) or left < 2 or not semiring.UNDERFLOWS:
            store(scales, LEVEL, t, level)
            store(scales, MANTISSA, t, mantissa)
            store(scales, BASE, t + stride, where(restart, 0.0, base))
        if any_lane(restart):
            level = where(restart, 0.0, level)
            lowest = where(restart, semiring.to_plain(total), lowest)
            factor = semiring.choose(restart, one, factor)
            for k in share(chain.states):
                value = semiring.choose(
                    restart, start_weight(chain, k), semiring.get(predicted, slot, k)
                )
                semiring.put(predicted, slot, k, value)
        lowest = team_min(lowest)
        low = semiring.UNDERFLOWS and any_lane(lowest < TINY)
        if low and not zeros_are_structural(tiles, chain, joint, t, t & slots):
            return False
        t += stride
    return True


@inline
def propagate(chain: Chain, joint: Tile, t: int, into: int, predicted: Tile, slot: int) -> Lanes:
    """predicted = joint · A, a panel of targets at a time. Returns the lowest entry.

    Each member of a team finds its `share` of the targets.
    """
    lowest, j, entry, panel = splat(math.inf), member(), 0, 0
    while j < chain.states:
        a = b = c = d = semiring.constant(semiring.ZERO, 0.0)
        panel += 1
        end = chain.offsets[panel]
        while entry < end:
            value = semiring.get(joint, t, chain.sources[entry])
            a = semiring.add_product(a, value, weight(chain, entry, member(), into))
            if semiring.PANEL > 1:
                b = semiring.add_product(b, value, weight(chain, entry, member() + TEAM, into))
                c = semiring.add_product(c, value, weight(chain, entry, member() + 2 * TEAM, into))
                d = semiring.add_product(d, value, weight(chain, entry, member() + 3 * TEAM, into))
            entry += 1
        lowest = _keep(predicted, slot, j, a, lowest)
        left = min(chain.states - j, semiring.PANEL * TEAM)
        if left > TEAM:
            lowest = _keep(predicted, slot, j + TEAM, b, lowest)
        if left > 2 * TEAM:
            lowest = _keep(predicted, slot, j + 2 * TEAM, c, lowest)
        if left > 3 * TEAM:
            lowest = _keep(predicted, slot, j + 3 * TEAM, d, lowest)
        j += semiring.PANEL * TEAM
    return lowest


@inline
def _keep(predicted: Tile, slot: int, state: int, value: Lanes, lowest: Lanes) -> Lanes:
    semiring.put(predicted, slot, state, value)
    return minimum(semiring.to_plain(value), lowest)
