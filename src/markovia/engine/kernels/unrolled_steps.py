"""Steps of the recursion without its bookkeeping, which for a few states is most of the work.

They need every move to be possible. Each prediction is then at least the smallest weight times the
total before it, and totals only fall, so one look at the last total stands for the guard.
"""

from markovia.engine.kernels.chain import Chain, weight
from markovia.engine.primitives.lanes import Lanes, any_lane, maximum, splat, where
from markovia.engine.primitives.tiles import Tile, load, store
from markovia.engine.primitives.uncounted import inline
from markovia.engine.records import BREAK, MANTISSA, NO_DENSITY, SHIFT, Tiles
from markovia.engine.semirings import scaled as semiring

LEG = 16  # steps between rescalings
_LEAST = 1e-15  # a leg of such moves still passes the guard


@inline
def can_cruise(tiles: Tiles, chain: Chain, into: int, stride: int) -> bool:
    """Whether the chain is fit for it, and no sequence opens on the next `LEG` moves."""
    if not 1 < chain.states <= semiring.PANEL or chain.floor < _LEAST:
        return False
    breaks = splat(0.0)
    for step in range(LEG):
        breaks = maximum(load(tiles.scales, BREAK, into + step * stride), breaks)
    return not any_lane(breaks > 0.0)


@inline
def cruise(
    tiles: Tiles, chain: Chain, joint: Tile, t: int, stride: int, total: Lanes
) -> tuple[Lanes, Lanes]:
    """From the joint at step `t` and its total, to the total `LEG` steps on and the shifts."""
    shifts, states = splat(0.0), chain.states
    for _ in range(LEG):
        if tiles.from_logs:
            shifts += load(tiles.scales, SHIFT, t)
        if not semiring.UNDERFLOWS:
            is_possible = load(tiles.scales, SHIFT, t) > NO_DENSITY
            store(tiles.scales, MANTISSA, t, where(is_possible, semiring.rescale(total)[2], 0.0))
        a, b = semiring.get(joint, t, 0), semiring.get(joint, t, 1)
        before = a, b, semiring.get(joint, t, 2), semiring.get(joint, t, 3)
        t += stride
        _arrive(tiles, chain, joint, t, stride, before, 0)
        _arrive(tiles, chain, joint, t, stride, before, 1)
        if states > 2:
            _arrive(tiles, chain, joint, t, stride, before, 2)
        if states > 3:
            _arrive(tiles, chain, joint, t, stride, before, 3)
    total = semiring.get(joint, t, 0)
    for k in range(1, states):
        total = semiring.add(total, semiring.get(joint, t, k))
    return total, shifts


@inline
def _arrive(
    tiles: Tiles, chain: Chain, joint: Tile, t: int, stride: int, before: tuple[Lanes, ...], j: int
) -> None:
    value = semiring.multiply(before[0], weight(chain, 0, j, t))
    value = semiring.add_product(value, before[1], weight(chain, 1, j, t))
    if chain.states > 2:
        value = semiring.add_product(value, before[2], weight(chain, 2, j, t))
    if chain.states > 3:
        value = semiring.add_product(value, before[3], weight(chain, 3, j, t))
    if stride < 0:
        semiring.put(tiles.predicted, t, j, value)
    semiring.put(joint, t, j, semiring.multiply(value, semiring.get(tiles.density, t, j)))
