"""The transition matrix, laid out for the recursions."""

from typing import Any, NamedTuple

import numpy as np

from markovia.engine.compiler import compiled, inline, inner
from markovia.engine.lanes import Lanes
from markovia.engine.records import FORWARD, Floats
from markovia.engine.rings import scaled as ring
from markovia.engine.tiles import DOUBLES, WORDS, Tile, pointer

DRIVEN = False  # bound to true for a transition that depends on covariates
PANEL = 4  # target states that share one pass over their sources


class Chain(NamedTuple):
    """One direction of travel, as pointers. Sources that reach none of a panel are left out."""

    states: int
    offsets: Any  # panel p has the entries offsets[p] to offsets[p + 1]
    sources: Any  # for each entry
    weights: Any  # (entries, PANEL, part) or, if driven, their rows in `moves`
    start: Any  # (K, part): the prediction for the row that opens a sequence
    smallest: float  # of the positive weights
    moves: Tile


def chain_bytes(states: int, parts: int) -> int:
    """The most memory that `lay_out` takes, in whole cache lines."""
    return 64 * (1 + (3 * states + 2 + (states + PANEL) * states * (parts + 1)) // 8)


compiled_chain_bytes = inner(chain_bytes)


@inline
def chain_at(address: int, states: int, moves: Tile) -> Chain:
    """The chain that `lay_out` has put at an address."""
    start, offsets = pointer(address, DOUBLES), pointer(address + 16 * states + 8, WORDS)
    address += 8 * (3 * states + 2)
    weights = pointer(address + 8 * (states + PANEL) * states, DOUBLES)
    return Chain(states, offsets, pointer(address, WORDS), weights, start, start[2 * states], moves)


def lay_out_both(initial: Floats, transition: Floats, first: int, last: int) -> Floats:
    """A row for each direction, filled from the `first` to the `last`, that can be moved."""
    layout = np.empty((2, compiled_chain_bytes(len(initial), ring.ROWS) // 8))
    for direction in range(first, last + 1):
        address = int(np.int64(layout.ctypes.data)) + direction * layout.strides[0]
        lay_out(address, initial, transition, direction)
    return layout


@inner
def lay_out(address: int, initial: Floats, transition: Floats, direction: int) -> Chain:
    """Going backward, the matrix is transposed and every sequence opens with ones.

    The chain that is returned has no tile of moves.
    """
    states, entries, smallest = len(initial), 0, 1.0
    _, offsets, sources, weights, start, _, moves = chain_at(address, states, (address, address))
    offsets[0] = 0
    for first in range(0, states, PANEL):
        for i in range(states):
            used = False
            for j in range(first, first + PANEL):
                weight = 0.0
                if j < states:
                    weight = transition[i, j] if direction == FORWARD else transition[j, i]
                if weight > 0:
                    used, smallest = True, weight if weight < smallest else smallest
                at = (entries * PANEL + j - first) * ring.ROWS
                weights[at], weights[at + 1] = ring.parts(weight)
                if DRIVEN:
                    move = i * states + j if direction == FORWARD else j * states + i
                    weights[at], smallest = move if weight > 0 else states * states, 0.0
            sources[entries] = i
            entries += used
        offsets[first // PANEL + 1] = entries
    for k in range(states):
        start[2 * k], start[2 * k + 1] = ring.parts(initial[k] if direction == FORWARD else 1.0)
    start[2 * states] = smallest
    return chain_at(address, states, moves)


@inline
def weight(chain: Chain, entry: int, place: int, t: int) -> Lanes:
    """The probability of one move into step `t`, as a number of the ring."""
    at = (entry * PANEL + place) * ring.ROWS
    if DRIVEN:
        return ring.get(chain.moves, t, int(chain.weights[at]))
    return ring.constant(chain.weights[at], chain.weights[at + 1])


@inline
def opening(chain: Chain, state: int) -> Lanes:
    """The prediction for the row that opens a sequence."""
    return ring.constant(chain.start[2 * state], chain.start[2 * state + 1])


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
