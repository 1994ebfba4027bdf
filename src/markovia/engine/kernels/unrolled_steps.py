"""Steps of the recursion without its bookkeeping, which for a few states is most of the work.

Every transition must have a weight above 0 and at most 1. Each prediction is then at least the
smallest weight times the total before it, and a total grows by at most K. So one look at the last
total stands for the guard, whose margin covers that growth.
"""

from markovia.engine.kernels.chain import Chain, weight
from markovia.engine.primitives.lanes import Lanes, any_lane, maximum, splat, where
from markovia.engine.primitives.tiles import Tile, load, store
from markovia.engine.primitives.uncounted import inline
from markovia.engine.records import BREAK, MANTISSA, NO_DENSITY, SHIFT, Tiles
from markovia.engine.semirings import scaled as semiring

RESCALE_INTERVAL = 16  # steps between rescalings
_LEAST = 1e-15  # an interval of such transitions still passes the guard


@inline
def can_unroll(tiles: Tiles, chain: Chain, into: int, stride: int) -> bool:
    """Whether the chain is fit for it, and no sequence starts within the next interval."""
    if not 1 < chain.states <= semiring.PANEL or chain.floor < _LEAST:
        return False
    breaks = splat(0.0)
    for step in range(RESCALE_INTERVAL):
        breaks = maximum(load(tiles.scales, BREAK, into + step * stride), breaks)
    return not any_lane(breaks > 0.0)


@inline
def unrolled_steps(
    tiles: Tiles, chain: Chain, joint: Tile, t: int, stride: int, total: Lanes
) -> tuple[Lanes, Lanes]:
    """From the joint at step `t` and its total, to the total an interval on, and the shifts."""
    shifts, states = splat(0.0), chain.states
    a, b = semiring.get(joint, t, 0), semiring.get(joint, t, 1)
    c, d = semiring.get(joint, t, 2), semiring.get(joint, t, 3)
    for _ in range(RESCALE_INTERVAL):
        if tiles.from_logs:
            shifts += load(tiles.scales, SHIFT, t)
        if not semiring.UNDERFLOWS:
            is_possible = load(tiles.scales, SHIFT, t) > NO_DENSITY
            store(tiles.scales, MANTISSA, t, where(is_possible, semiring.rescale(total)[2], 0.0))
        t, before = t + stride, (a, b, c, d)
        a = _arrive(tiles, chain, joint, t, stride, before, 0)
        b = _arrive(tiles, chain, joint, t, stride, before, 1)
        if states > 2:
            c = _arrive(tiles, chain, joint, t, stride, before, 2)
        if states > 3:
            d = _arrive(tiles, chain, joint, t, stride, before, 3)
    total = semiring.get(joint, t, 0)
    for k in range(1, states):
        total = semiring.add(total, semiring.get(joint, t, k))
    return total, shifts


@inline
def _arrive(
    tiles: Tiles, chain: Chain, joint: Tile, t: int, stride: int, before: tuple[Lanes, ...], j: int
) -> Lanes:
    """The joint of state j at step `t`, which is also stored."""
    value = semiring.multiply(before[0], weight(chain, 0, j, t))
    value = semiring.add_product(value, before[1], weight(chain, 1, j, t))
    if chain.states > 2:
        value = semiring.add_product(value, before[2], weight(chain, 2, j, t))
    if chain.states > 3:
        value = semiring.add_product(value, before[3], weight(chain, 3, j, t))
    if stride < 0:
        semiring.put(tiles.predicted, t, j, value)
    value = semiring.multiply(value, semiring.get(tiles.density, t, j))
    semiring.put(joint, t, j, value)
    return value
