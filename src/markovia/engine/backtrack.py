"""Viterbi's way back. It keeps no pointers: finding one again costs K steps, not K²."""

import math

import numpy as np

from markovia.engine.compiler import compiled, inline, inner
from markovia.engine.lanes import WIDTH, Lanes, maximum, splat, where
from markovia.engine.records import (
    BACKWARD,
    BREAK,
    FIRST_ROW,
    LENGTH,
    Floats,
    Integers,
    Seams,
    Tiles,
)
from markovia.engine.rings import tropical
from markovia.engine.tiles import DOUBLES, Tile, gather_four, load, peek, store

DRIVEN = False  # bound to true for a transition that depends on covariates


@compiled
def arrival_table(transition: Floats) -> Floats:
    """log A with a row for each target, and a last row of zeros for the end of a sequence."""
    states = len(transition)
    table = np.empty((states + 4, states))  # `gather_four` may read past the last row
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
        after = where(load(tiles.scales, BREAK, t + 1) > 0.0, states, state)
        row, state, best = after * states, splat(0.0), splat(-math.inf)
        for i in range(states if DRIVEN else 0):
            move = splat(0.0)
            for j in range(states):
                move = where(after == j, load(tiles.moves, t + 1, i * states + j), move)
            state, best = _better(tiles.joint, t, i, move, state, best)
        for first in range(0, 0 if DRIVEN else states, 4):
            moves = gather_four(address, DOUBLES, row, first)
            state, best = _better(tiles.joint, t, first, moves[0], state, best)
            if first + 1 < states:
                state, best = _better(tiles.joint, t, first + 1, moves[1], state, best)
            if first + 2 < states:
                state, best = _better(tiles.joint, t, first + 2, moves[2], state, best)
            if first + 3 < states:
                state, best = _better(tiles.joint, t, first + 3, moves[3], state, best)
        store(tiles.x, 0, t, state)  # the data are no longer needed
    for lane in range(WIDTH):
        first = int(peek(tiles.scales, FIRST_ROW, 0, lane))
        for t in range(int(peek(tiles.scales, LENGTH, 0, lane))):
            path[first + t] = int(peek(tiles.x, 0, t, lane))


@inline
def _better(
    joint: Tile, t: int, source: int, move: Lanes, state: Lanes, best: Lanes
) -> tuple[Lanes, Lanes]:
    score = load(joint, t, source) + move
    return where(score > best, source, state), maximum(score, best)


@inner
def record_ends(tiles: Tiles, steps: int, seams: Seams, before: Integers, after: Integers) -> None:
    """Record the path's state at each cut as a vector, so that the usual check compares them."""
    for lane in range(WIDTH):
        first, last = peek(tiles.x, 0, 0, lane), peek(tiles.x, 0, steps - 1, lane)
        for k in range(seams.found.shape[2] - 1):
            if before[lane] >= 0:
                seams.found[BACKWARD, before[lane], k, 0] = 0.0 if k == first else -math.inf
            if after[lane] >= 0:
                seams.assumed[BACKWARD, after[lane], k, 0] = 0.0 if k == last else -math.inf
