"""The way back of a drawn path: each state is drawn from α · A, given the state after it.

A row's random number depends only on the seed and the row. Paths from different states therefore
merge for good once they meet, so a lane may start from a guess, and the chunks change nothing.
"""

import numpy as np

from markovia.engine.kernels.backtrack import join_lanes, write_path
from markovia.engine.kernels.chain import Chain
from markovia.engine.kernels.sweep import propagate
from markovia.engine.primitives.lanes import WIDTH, Lanes, any_lane, splat, where
from markovia.engine.primitives.tiles import load, peek, poke, store
from markovia.engine.primitives.uncounted import inline, inner
from markovia.engine.records import BACKWARD, BREAK, FIRST_ROW, SPARE, KernelArguments, Tiles
from markovia.engine.semirings import scaled as semiring

SEEDS = 2**62  # a seed lies below this

_FREE = -1.0  # in place of the state after a row, where there is none or it is not yet known
_CHOSEN, _WEIGHTS = 0, 1  # steps of the tile of predictions


@inner
def draw_path(tiles: Tiles, arguments: KernelArguments, backward: Chain, steps: int) -> None:
    """Draw through α, into the tile of data, and copy the path out.

    A lane that ends elsewhere than its neighbour begins is drawn again, until it meets its path.
    """
    ends, assumed, trace = arguments.work.ends, arguments.messages.assumed[BACKWARD], tiles.x
    for lane in range(WIDTH):
        first = arguments.results.seed + int(peek(tiles.scales, FIRST_ROW, 0, lane))
        for t in range(steps):
            poke(tiles.scales, SPARE, t, lane, uniform(first + t))
    store(trace, 0, steps - 1, _draw_before(tiles, backward, steps - 1, splat(_FREE)))
    for lane in range(WIDTH):
        for k in range(backward.states if ends[BACKWARD, lane] >= 0 else 0):
            if assumed[ends[BACKWARD, lane], k, 0] > 0:
                poke(trace, 0, steps - 1, lane, k)

    is_first, is_settled = True, False
    while not is_settled:
        state = load(trace, 0, steps - 1)
        for t in range(steps - 2, -1, -1):
            after = where(load(tiles.scales, BREAK, t + 1) > 0.0, _FREE, state)
            state = _draw_before(tiles, backward, t, after)
            if not is_first and not any_lane(state != load(trace, 0, t)):
                break
            store(trace, 0, t, state)
        is_first, is_settled = False, join_lanes(trace, steps, ends)
    write_path(tiles, arguments.results.path)


@inline
def _draw_before(tiles: Tiles, backward: Chain, t: int, after: Lanes) -> Lanes:
    """The state at step `t`. A backward step from the state after it gives the moves into that."""
    work, states = tiles.predicted, backward.states
    zero, one = semiring.constant(semiring.ZERO, 0.0), semiring.constant(semiring.ONE, 0.0)
    for k in range(states):
        semiring.put(work, _CHOSEN, k, semiring.choose(after == k, one, zero))
    propagate(backward, work, _CHOSEN, t + 1, work, _WEIGHTS)
    total = zero
    for k in range(states):
        move = semiring.choose(after == _FREE, one, semiring.get(work, _WEIGHTS, k))
        weight = semiring.multiply(semiring.get(tiles.joint, t, k), move)
        semiring.put(work, _WEIGHTS, k, weight)
        total = semiring.add(total, weight)

    factor, _, plain_total = semiring.rescale(total)
    left, state = load(tiles.scales, SPARE, t) * plain_total, splat(0.0)
    for k in range(states):
        share = semiring.to_plain(semiring.multiply(semiring.get(work, _WEIGHTS, k), factor))
        state = where((left >= 0.0) & (share > 0.0), k, state)
        left -= share
    return state


@inline
def uniform(counter: int) -> float:
    """The number in [0, 1) at a place in the stream of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
