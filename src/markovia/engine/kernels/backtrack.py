"""Viterbi's way back. It keeps no pointers: finding one again costs K steps, not K²."""

import math

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.primitives import compiler
from markovia.engine.primitives.lanes import WIDTH, Lanes, any_lane, maximum, splat, where
from markovia.engine.primitives.team import alone
from markovia.engine.primitives.tiles import (
    DOUBLES,
    WORDS,
    Pointer,
    Tile,
    gather_four,
    load,
    peek,
    pointer,
    poke,
    store,
)
from markovia.engine.primitives.uncounted import inline, inner
from markovia.engine.records import (
    BACKWARD,
    BREAK,
    FIRST_ROW,
    FORWARD,
    LENGTH,
    BoundaryMessages,
    Tiles,
)
from markovia.engine.semirings import max_plus
from markovia.engine.semirings import scaled as semiring

TIME_VARYING = False  # bound to true for a transition that a kernel fills in


@compiler.compiled
def arrival_table(transition: Floats, exponents: Floats) -> Floats:
    """log A with a row for each target, and a last row of zeros for the end of a sequence."""
    states = len(transition)
    table = np.empty((states + 4, states))  # `gather_four` may read past the last row
    for j in range(states + 1):
        for i in range(states):
            power = exponents[i, j] if j < states and exponents.size else 0.0
            table[j, i] = max_plus.parts(transition[i, j], power)[0] if j < states else 0.0
    return table


@inner
@alone
def backtrack(tiles: Tiles, arrivals: Floats, steps: int, ends: Integers, path: Integers) -> None:
    """Trace the best path through δ, into the tile of data. Ties go to the lowest state.

    Step 0 of the tile of predictions holds what the rows after the window add to each last state.
    A lane that ends elsewhere than its neighbour begins is traced again, until it meets its path.
    """
    states, trace = arrivals.shape[1], tiles.x
    for k in range(states):
        best = load(tiles.joint, steps - 1, k) + load(tiles.predicted, 0, k)
        store(tiles.joint, steps - 1, k, best)
    state, last, is_settled = splat(states), steps - 1, False
    while not is_settled:
        for t in range(last, -1, -1):
            after = where(load(tiles.scales, BREAK, t + 1) > 0.0, states, state)
            state = _best_before(tiles, arrivals, t, after)
            if last < steps - 1 and not any_lane(state != load(trace, 0, t)):
                break
            store(trace, 0, t, state)
        last, is_settled = steps - 2, join_lanes(trace, steps, ends)
        state = load(trace, 0, steps - 1)
    write_path(tiles, path)


@inline
def join_lanes(trace: Tile, steps: int, ends: Integers) -> bool:
    """Make each lane end in the state where its neighbour begins. True if all did already."""
    were_joined = True
    for lane in range(WIDTH - 1):
        if ends[BACKWARD, lane] == ends[FORWARD, lane + 1] >= 0:
            were_joined &= peek(trace, 0, steps - 1, lane) == peek(trace, 0, 0, lane + 1)
            poke(trace, 0, steps - 1, lane, peek(trace, 0, 0, lane + 1))
    return were_joined


@inline
def write_path(tiles: Tiles, path: Integers) -> None:
    """Copy the states of the rows that each lane owns out of the tile of data."""
    for lane in range(WIDTH):
        own = pointer(path.ctypes.data + 8 * int(peek(tiles.scales, FIRST_ROW, 0, lane)), WORDS)
        for t in range(int(peek(tiles.scales, LENGTH, 0, lane))):
            own[t] = int(peek(tiles.x, 0, t, lane))


@inline
def _best_before(tiles: Tiles, arrivals: Floats, t: int, after: Lanes) -> Lanes:
    """The best state at step `t`, given the one after it, which is K where a sequence ends."""
    states, state, best = arrivals.shape[1], splat(0.0), splat(-math.inf)
    table, joint = pointer(arrivals.ctypes.data, DOUBLES), tiles.joint
    if TIME_VARYING:
        for i in range(states):
            move = splat(0.0)
            for j in range(states):
                move = where(after == j, load(tiles.transitions, t + 1, i * states + j), move)
            state, best = _better(joint, t, i, move, state, best)
    elif states <= 4:  # choosing among so few is quicker than looking up
        state, best = _better(joint, t, 0, _chosen(table, states, 0, after), state, best)
        if states > 1:
            state, best = _better(joint, t, 1, _chosen(table, states, 1, after), state, best)
        if states > 2:
            state, best = _better(joint, t, 2, _chosen(table, states, 2, after), state, best)
        if states > 3:
            state, best = _better(joint, t, 3, _chosen(table, states, 3, after), state, best)
    else:
        for first in range(0, states, 4):
            moves = gather_four(arrivals.ctypes.data, DOUBLES, after * states, first)
            state, best = _better(joint, t, first, moves[0], state, best)
            if first + 1 < states:
                state, best = _better(joint, t, first + 1, moves[1], state, best)
            if first + 2 < states:
                state, best = _better(joint, t, first + 2, moves[2], state, best)
            if first + 3 < states:
                state, best = _better(joint, t, first + 3, moves[3], state, best)
    return state


@inline
def _chosen(table: Pointer, states: int, source: int, after: Lanes) -> Lanes:
    """The move from a source to the state `after`, among at most four."""
    low = where(after < 1.0, table[source], table[states + source])
    high = where(after < 3.0, table[2 * states + source], table[3 * states + source])
    return where(after == states, 0.0, where(after < 2.0, low, high))


@inline
def _better(
    joint: Tile, t: int, source: int, move: Lanes, state: Lanes, best: Lanes
) -> tuple[Lanes, Lanes]:
    score = load(joint, t, source) + move
    return where(score > best, source, state), maximum(score, best)


@inner
def record_ends(tiles: Tiles, steps: int, messages: BoundaryMessages, ends: Integers) -> None:
    """Record the path's state at each boundary as a message, for the usual check."""
    zero, one = semiring.ZERO, semiring.ONE
    for lane in range(WIDTH):
        first, last = peek(tiles.x, 0, 0, lane), peek(tiles.x, 0, steps - 1, lane)
        before, after = ends[FORWARD, lane], ends[BACKWARD, lane]
        for k in range(messages.found.shape[2] - 1):
            if before >= 0:
                messages.found[BACKWARD, before, k, 0] = one if k == first else zero
            if after >= 0:
                messages.assumed[BACKWARD, after, k, 0] = one if k == last else zero
