"""What the earlier rows say of each row: the distribution of its state, and its own probability.

The sweep keeps only its joints, each on a scale of its own. Every prediction is found again from
the joint before it, so no digits are lost to a running total.
"""

from markovia.checks import Floats
from markovia.engine.kernels.chain import Chain, start_weight
from markovia.engine.kernels.messages import enter
from markovia.engine.kernels.sequence_weights import weigh_ends
from markovia.engine.kernels.sweep import propagate
from markovia.engine.kernels.window import exponentiate
from markovia.engine.primitives.lanes import WIDTH, splat, where
from markovia.engine.primitives.team import meet, share, team_sum
from markovia.engine.primitives.tiles import load, peek, stay_rolled, store
from markovia.engine.primitives.uncounted import inner
from markovia.engine.records import (
    BREAK,
    FIRST_ROW,
    FORWARD,
    LENGTH,
    SHIFT,
    Job,
    KernelArguments,
    Tiles,
)
from markovia.engine.semirings import scaled as semiring

_ROUNDING = 1e-14  # a score nearer to zero is that of a certain row, such as a missing one


@inner
def read_predictions(
    tiles: Tiles, arguments: KernelArguments, chain: Chain, job: int, steps: int
) -> None:
    """After a forward sweep, leave the job's result in the tile of predictions."""
    stay_rolled()
    is_score, log_starts = job == Job.ROW_SCORE, arguments.chain.log_starts
    has_starts = not is_score and log_starts.size > 0
    if has_starts:  # they are wanted without the densities that they joined
        for t in share(steps):
            for k in range(chain.states):
                store(tiles.density, t, k, splat(0.0))
        weigh_ends(tiles, arguments.rows.bounds, steps, log_starts, 0)
        exponentiate(tiles, chain.states, steps)

    assumed, entries = arguments.messages.assumed[FORWARD], arguments.work.ends[FORWARD]
    enter(tiles, chain, FORWARD, 0, 0, assumed, entries)
    factor = semiring.constant(semiring.ONE, 0.0)
    for t in range(steps):
        is_first = load(tiles.scales, BREAK, t) > 0.0
        total = joint = semiring.constant(semiring.ZERO, 0.0)
        for k in share(chain.states):
            value = semiring.multiply(semiring.get(tiles.predicted, t, k), factor)
            value = semiring.choose(is_first, start_weight(chain, k), value)
            if is_score or has_starts:
                value = semiring.multiply(value, semiring.get(tiles.density, t, k))
            semiring.put(tiles.predicted, t, k, value)
            total = semiring.add(total, value)
            joint = semiring.add(joint, semiring.get(tiles.joint, t, k))
        total, joint = team_sum(total), team_sum(joint)
        if is_score:
            score = semiring.to_log(total)
            if tiles.from_logs:
                score = score + load(tiles.scales, SHIFT, t)
            is_certain = (score < _ROUNDING) & (score > -_ROUNDING)
            store(tiles.predicted, t, 0, where(is_certain, 0.0, score))
        else:
            inverse = semiring.invert(total)
            for k in share(chain.states):
                belief = semiring.multiply(semiring.get(tiles.predicted, t, k), inverse)
                store(tiles.predicted, t, k, semiring.to_plain(belief))
        factor = semiring.invert(joint)
        propagate(chain, tiles.joint, t, t + 1, tiles.predicted, t + 1)
    meet()


@inner
def write_row_scores(tiles: Tiles, table: Floats) -> None:
    """Copy the scores out. That of the row at a boundary comes from the chunk that ends there.

    Only that chunk knows the total of the prediction, which is not one if the weights out of a
    state do not sum to one.
    """
    for lane in range(WIDTH):
        first = int(peek(tiles.scales, FIRST_ROW, 0, lane))
        length = int(peek(tiles.scales, LENGTH, 0, lane))
        for t in range(length + 1 if length else 0):
            is_first = peek(tiles.scales, BREAK, t, lane) > 0.0
            if (t > 0 or is_first) and (t < length or not is_first):
                table[first + t, 0] = peek(tiles.predicted, t, 0, lane)
