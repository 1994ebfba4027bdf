"""Redo chunks from their neighbours' vectors until all boundaries agree."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from markovia.engine.plan import Plan
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.records import FORWARD, Integers

_PASSES = 4  # the most work that is done side by side; half of it where a lead can take over


class Mended(NamedTuple):
    """What mending took."""

    wrong: int  # boundaries that disagreed at first
    changed: list[Integers]  # the chunks of each round
    in_order: bool


def mend(
    plan: Plan,
    direction: int,
    disagreeing: Callable[[Integers], Integers],
    carry_on: Callable[[Integers, int], Integers],
    lead: Callable[[Integers], None] | None,
) -> Mended:
    """`carry_on` gets boundaries and the rounds so far, and returns the chunks that it has redone.

    Redoing all at once gives each a chunk more of warmup. If the work of a few passes does
    not settle them, the chain is not forgetting. The rest then goes in order: in one `lead` through
    consecutive chunks, or else a chunk at a time, with the sequences side by side.
    """
    inside, stride = plan.boundaries.inside, 1 if direction == FORWARD else -1
    wrong = np.zeros_like(inside)
    wrong[disagreeing(plan.inner_boundaries)] = True
    count, changed = int(wrong[1:-1].sum()), list[Integers]()
    blocks = _PASSES // (2 if lead else 1) * -(-len(plan.inner_boundaries) // WIDTH)
    while (
        len(boundaries := wrong.nonzero()[0])
        and (blocks := blocks + -len(boundaries) // WIDTH) >= 0
    ):
        changed.append(carry_on(boundaries, len(changed)))
        onward = boundaries + stride
        wrong[boundaries] = wrong[onward] = False
        wrong[disagreeing(onward[inside[onward]])] = True
    if not len(boundaries):
        return Mended(count, changed, False)

    if lead:
        changed.append(
            plan.chunks[boundaries[0] :] if stride > 0 else plan.chunks[: boundaries[-1]]
        )
        lead(changed[-1])
        boundaries = disagreeing(plan.inner_boundaries)  # a lead is checked like any guess
    owners, boundaries = plan.owners[: len(inside)], boundaries[::stride]
    front = boundaries[np.unique(owners[boundaries], return_index=True)[1]]
    goes_on = np.roll(inside, -stride) & (np.roll(owners, -stride) == owners)
    goes_on[-1 if direction == FORWARD else 0] = False
    while len(front):
        if len(boundaries := disagreeing(front)):
            changed.append(carry_on(boundaries, len(changed)))
        front = front[goes_on[front]] + stride
    return Mended(count, changed, True)
