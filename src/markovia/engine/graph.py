"""What follows from the zeros of a transition matrix alone."""

import numpy as np

from markovia.checks import Floats, Integers, frozen
from markovia.engine.primitives.compiler import compiled


def reachable(initial: Floats, transition: Floats) -> np.ndarray:
    """Which states the chain can ever be in."""
    return _depths(initial, transition) >= 0


def may_forget(initial: Floats, transition: Floats) -> bool:
    """False for a chain that is plainly periodic, or can stay in a state it may never come back to.

    Only speed depends on the answer.
    """
    if np.count_nonzero(transition) == transition.size:
        return True
    depths = _depths(initial, transition)
    farthest = frozen(1.0 * (np.arange(len(depths)) == depths.argmax()))
    onward = _depths(farthest, transition)
    core = (onward >= 0) & reachable(farthest, frozen(transition.T.copy()))
    stays = (transition.diagonal() > 0) & (depths >= 0)
    if stays.any():
        return bool(core[stays].all())
    sources, targets = np.nonzero(transition * np.outer(core, core))
    return bool(np.gcd.reduce(onward[sources] + 1 - onward[targets]) <= 1)


@compiled
def _depths(initial: Floats, transition: Floats) -> Integers:
    """The fewest moves that lead to each state, or -1."""
    states = len(initial)
    depths, queue, count = np.empty(states, np.int64), np.empty(states, np.int64), 0
    for j in range(states):
        depths[j], queue[count] = 0 if initial[j] > 0 else -1, j
        count += initial[j] > 0
    for done in range(states):
        for j in range(states if done < count else 0):
            if depths[j] < 0 and transition[queue[done], j] > 0:
                depths[j], queue[count] = depths[queue[done]] + 1, j
                count += 1
    return depths
