"""The transition matrix, laid out for the recursions."""

from typing import NamedTuple

import numpy as np

from markovia.engine.compiler import compiled, inner
from markovia.engine.records import FORWARD, Floats, Integers
from markovia.engine.rings import scaled as ring

PANEL = 4  # target states that share one pass over their sources


class Chain(NamedTuple):
    """One direction of travel. Sources that reach none of a panel's targets are left out."""

    offsets: Integers  # panel p has the entries offsets[p] to offsets[p + 1]
    sources: Integers  # (entries,)
    weights: Floats  # (part, entries, PANEL)
    start: Floats  # (K, part): the prediction for the row that opens a sequence
    smallest: float  # of the positive weights


@inner
def lay_out(initial: Floats, transition: Floats, direction: int) -> Chain:
    """Going backward, the matrix is transposed and every sequence opens with ones."""
    states = len(initial)
    panels = (states + PANEL - 1) // PANEL
    offsets, sources = np.empty(panels + 1, np.int64), np.empty(panels * states, np.int64)
    weights, start = np.empty((2, panels * states, PANEL)), np.empty((states, 2))
    entries, smallest = 0, 1.0
    for panel in range(panels):
        offsets[panel] = entries
        for i in range(states):
            used = False
            for place in range(PANEL):
                j, weight = panel * PANEL + place, 0.0
                if j < states:
                    weight = transition[i, j] if direction == FORWARD else transition[j, i]
                if weight > 0:
                    used, smallest = True, min(smallest, weight)
                weights[0, entries, place], weights[1, entries, place] = ring.parts(weight)
            sources[entries] = i
            entries += used
    offsets[panels] = entries
    for k in range(states):
        start[k, 0], start[k, 1] = ring.parts(initial[k] if direction == FORWARD else 1.0)
    return Chain(offsets, sources, weights, start, smallest)


@compiled
def reachable(initial: Floats, transition: Floats) -> np.ndarray:
    """Which states the chain can ever be in."""
    states = len(initial)
    seen, queue, count = np.empty(states, np.bool_), np.empty(states, np.int64), 0
    for done in range(-1, states):
        if done >= count:
            break
        for j in range(states):
            if done < 0:
                seen[j] = False
            if not seen[j] and (initial[j] if done < 0 else transition[queue[done], j]) > 0:
                seen[j], queue[count] = True, j
                count += 1
    return seen
