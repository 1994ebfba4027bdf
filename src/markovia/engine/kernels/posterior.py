"""What follows from the two sweeps: posteriors, expected transitions and pairwise probabilities."""

import math

from markovia.checks import Floats, Integers
from markovia.engine.kernels.bounds import sequence_at
from markovia.engine.kernels.chain import Chain, weight
from markovia.engine.kernels.guard import TINY, UNDERFLOW_PER_ROW
from markovia.engine.primitives.lanes import (
    WIDTH,
    Lanes,
    any_lane,
    lane_sum,
    maximum,
    minimum,
    splat,
    where,
)
from markovia.engine.primitives.team import TEAM, alone, meet, member, share, team_sum
from markovia.engine.primitives.tiles import (
    DOUBLES,
    Pointer,
    Tile,
    load,
    peek,
    pointer,
    poke,
    stay_rolled,
    store,
)
from markovia.engine.primitives.uncounted import inline, inner
from markovia.engine.records import (
    BREAK,
    END_COUNTS,
    FIRST_ROW,
    LENGTH,
    PEAKS,
    SPARE,
    START_COUNTS,
    STATE_COUNTS,
    UNDERFLOW_BOUND,
    Tiles,
)
from markovia.engine.semirings import scaled as semiring

_STEPS = 28  # steps, of which a panel's rows stay in the nearest cache
_SOURCES = 48  # states whose rows for those steps stay in the next cache


@inner
def combine(
    tiles: Tiles, steps: int, log2_scale: Floats, is_weighted: bool, counts: Floats
) -> bool:
    """Replace β by the plain posterior γ, and scale α so that α · A · (backward joint) is ξ.

    Both are zero on rows that a lane does not own, and α also where no move follows. If it
    `is_weighted`, both are multiplied by the `SPARE` scales. False if the guard fails.
    """
    states, length = len(log2_scale), load(tiles.scales, LENGTH, 0)
    zero = semiring.constant(semiring.ZERO, 0.0)
    lowest, underflow_bound = splat(1.0), splat(0.0)
    if not semiring.UNDERFLOWS:  # step -1 of the joints keeps each state's peak
        for k in share(states):
            store(tiles.joint, -1, k, splat(-math.inf))
    for t in range(steps):
        total = zero
        for k in share(states):
            alpha, beta = semiring.get(tiles.joint, t, k), semiring.get(tiles.predicted, t, k)
            total = semiring.add(total, semiring.multiply(alpha, beta))
        total = team_sum(total)
        inverse = semiring.choose(length > t, semiring.invert(total), zero)
        if is_weighted:
            factor = semiring.join(load(tiles.scales, SPARE, t), splat(0.0))
            inverse = semiring.multiply(inverse, factor)
        last = load(tiles.scales, BREAK, t + 1) > 0.0
        if semiring.UNDERFLOWS:
            lowest = minimum(semiring.to_plain(total), lowest)
            underflow_bound += semiring.to_plain(inverse)
        for k in share(states):
            alpha = semiring.multiply(semiring.get(tiles.joint, t, k), inverse)
            if not semiring.UNDERFLOWS:
                alpha = semiring.multiply(alpha, semiring.constant(1.0, log2_scale[k]))
            gamma = semiring.multiply(alpha, semiring.get(tiles.predicted, t, k))
            semiring.put(tiles.joint, t, k, semiring.choose(last, zero, alpha))
            store(tiles.predicted, t, k, semiring.to_plain(gamma))
            if not semiring.UNDERFLOWS:
                peak = maximum(semiring.split(gamma)[1], load(tiles.joint, -1, k))
                store(tiles.joint, -1, k, peak)
    meet()
    if any_lane(lowest < TINY):
        return False
    if len(counts):
        if member() == 0:
            counts[UNDERFLOW_BOUND, 0] += lane_sum((underflow_bound + length) * UNDERFLOW_PER_ROW)
        if not semiring.UNDERFLOWS:
            for k in share(states):
                for lane in range(WIDTH):
                    counts[PEAKS, k] = max(counts[PEAKS, k], peek(tiles.joint, -1, k, lane))
    return True


@inner
def count_transitions(tiles: Tiles, backward: Chain, steps: int, counts: Floats) -> None:
    """Add the expected transitions of a combined window to `counts`, for a constant matrix."""
    stay_rolled()
    states, totals = backward.states, pointer(counts.ctypes.data, DOUBLES)
    parts = (steps + _STEPS - 2) // _STEPS
    for part in range(parts):
        span = part * (steps - 1) // parts, (part + 1) * (steps - 1) // parts
        for skipped in range(0, states, _SOURCES * TEAM):
            for first in range(0, states, semiring.PANEL):
                panel = first // (semiring.PANEL * TEAM)
                low = backward.offsets[panel] + skipped
                high = min(low + _SOURCES * TEAM, backward.offsets[panel + 1])
                for entry in range(low + member(), high, TEAM):
                    _count_panel(tiles, backward, span, first, entry, totals)
    meet()


@inline
def _count_panel(
    tiles: Tiles, backward: Chain, span: tuple[int, int], i: int, entry: int, totals: Pointer
) -> None:
    """The moves from a few states, beginning with `i`, to one other."""
    states, ahead, j = backward.states, tiles.ahead, backward.sources[entry]
    i1, i2, i3 = min(i + 1, states - 1), min(i + 2, states - 1), min(i + 3, states - 1)
    a = b = c = d = semiring.constant(semiring.ZERO, 0.0)
    for t in range(span[0], span[1]):
        value = semiring.get(ahead, t + 1, j)
        a = semiring.add(a, semiring.multiply(semiring.get(tiles.joint, t, i), value))
        b = semiring.add(b, semiring.multiply(semiring.get(tiles.joint, t, i1), value))
        c = semiring.add(c, semiring.multiply(semiring.get(tiles.joint, t, i2), value))
        d = semiring.add(d, semiring.multiply(semiring.get(tiles.joint, t, i3), value))
    # Past the last state the weight is zero, so a repeated row adds nothing.
    place = i % (semiring.PANEL * TEAM) if TEAM > 1 else 0
    totals[i * states + j] += lane_sum(_move(a, backward, entry, place, 0))
    if semiring.PANEL == 1:
        return
    totals[i1 * states + j] += lane_sum(_move(b, backward, entry, place + 1, 0))
    totals[i2 * states + j] += lane_sum(_move(c, backward, entry, place + 2, 0))
    totals[i3 * states + j] += lane_sum(_move(d, backward, entry, place + 3, 0))


@inner
def count_ends(tiles: Tiles, steps: int, counts: Floats, side: int) -> None:
    """Add the posteriors of the rows that start a sequence or, on side 1, that end one."""
    row = END_COUNTS if side else START_COUNTS
    for t in range(steps):
        is_end = load(tiles.scales, BREAK, t + side) > 0.0
        if any_lane(is_end & (load(tiles.scales, LENGTH, 0) > t)):
            for k in share(counts.shape[1]):
                counts[row, k] += lane_sum(where(is_end, load(tiles.predicted, t, k), 0.0))


@inner
def count_states(counts: Floats) -> None:
    """Every row is either a start or the end of a move."""
    stay_rolled()
    for j in share(counts.shape[1]):
        counts[STATE_COUNTS, j] = counts[START_COUNTS, j]
    for i in range(counts.shape[1]):
        for j in share(counts.shape[1]):
            counts[STATE_COUNTS, j] += counts[i, j]


@inner
def pool_posteriors(tiles: Tiles, steps: int, emission_of_state: Integers) -> Tile:
    """γ for the emission's states, once the joints are no longer needed."""
    if not len(emission_of_state):
        return tiles.predicted
    for t in share(steps):
        for k in range(len(emission_of_state)):
            store(tiles.joint, t, k, splat(0.0))
        for k, own in enumerate(emission_of_state):
            store(tiles.joint, t, own, load(tiles.joint, t, own) + load(tiles.predicted, t, k))
    meet()
    return tiles.joint


@inner
@alone
def write_pairwise(
    tiles: Tiles, backward: Chain, steps: int, bounds: Integers, table: Floats
) -> None:
    """Write ξ for each move of a combined window into a table of zeros."""
    states, ahead = backward.states, tiles.ahead
    for t in range(steps - 1):
        for lane in range(WIDTH):
            row = peek(tiles.scales, FIRST_ROW, 0, lane) + t
            is_last = peek(tiles.scales, BREAK, t + 1, lane) > 0
            moves = t < peek(tiles.scales, LENGTH, 0, lane) and not is_last
            poke(tiles.scales, SPARE, 1, lane, row - sequence_at(bounds, int(row)) if moves else -1)
        for i in range(states):
            panel, place = divmod(i, semiring.PANEL * TEAM)
            alpha = semiring.get(tiles.joint, t, i)
            for entry in range(backward.offsets[panel], backward.offsets[panel + 1]):
                j = backward.sources[entry]
                both = semiring.multiply(alpha, semiring.get(ahead, t + 1, j))
                store(tiles.scales, SPARE, 0, _move(both, backward, entry, place, t + 1))
                for lane in range(WIDTH):
                    move = int(peek(tiles.scales, SPARE, 1, lane))
                    if move >= 0:
                        table[move, i * states + j] = peek(tiles.scales, SPARE, 0, lane)


@inline
def _move(ends: Lanes, backward: Chain, entry: int, place: int, t: int) -> Lanes:
    return semiring.to_plain(semiring.multiply(ends, weight(backward, entry, place, t)))
