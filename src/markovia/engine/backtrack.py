"""Viterbi's way back. It keeps no pointers: finding one again costs K steps, not K²."""

import math

import numpy as np

from markovia.engine.compiler import inner
from markovia.engine.lanes import WIDTH, maximum, splat, where
from markovia.engine.records import (
    BACKWARD,
    BREAK,
    FIRST_ROW,
    LENGTH,
    SPARE,
    Floats,
    Integers,
    Seams,
    Tiles,
)
from markovia.engine.rings import tropical
from markovia.engine.tiles import gather, load, peek, store


@inner
def arrival_table(transition: Floats) -> Floats:
    """log A with a row for each target, and a last row of zeros for the end of a sequence."""
    states = len(transition)
    table = np.empty((states + 1, states))
    for j in range(states + 1):
        for i in range(states):
            table[j, i] = tropical.parts(transition[i, j])[0] if j < states else 0.0
    return table


@inner
def backtrack(tiles: Tiles, arrivals: Floats, steps: int, path: Integers) -> None:
    """Trace the best path through δ. Ties go to the lowest state.

    Step 0 of the tile of predictions holds what the rows after the window add to each last state.
    """
    states, address = arrivals.shape[1], arrivals.ctypes.data
    for k in range(states):
        best = load(tiles.joint, steps - 1, k) + load(tiles.predicted, 0, k)
        store(tiles.joint, steps - 1, k, best)
    state = splat(states)
    for t in range(steps - 1, -1, -1):
        row = where(load(tiles.scales, t + 1, BREAK) > 0.0, states, state) * states
        state, best = splat(0.0), splat(-math.inf)
        for i in range(states):
            score = load(tiles.joint, t, i) + gather(address, np.float64, row, i)
            state, best = where(score > best, i, state), maximum(score, best)
        store(tiles.scales, t, SPARE, state)
    for lane in range(WIDTH):
        first = int(peek(tiles.scales, 0, FIRST_ROW, lane))
        for t in range(int(peek(tiles.scales, 0, LENGTH, lane))):
            path[first + t] = int(peek(tiles.scales, t, SPARE, lane))


@inner
def record_ends(tiles: Tiles, steps: int, seams: Seams, before: Integers, after: Integers) -> None:
    """Record the path's state at each cut as a vector, so that the usual check compares them."""
    for lane in range(WIDTH):
        first, last = peek(tiles.scales, 0, SPARE, lane), peek(tiles.scales, steps - 1, SPARE, lane)
        for k in range(seams.found.shape[2] - 1):
            if before[lane] >= 0:
                seams.found[BACKWARD, before[lane], k, 0] = 0.0 if k == first else -math.inf
            if after[lane] >= 0:
                seams.assumed[BACKWARD, after[lane], k, 0] = 0.0 if k == last else -math.inf
