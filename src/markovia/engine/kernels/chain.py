"""The transition matrix, laid out for the recursions."""

from typing import Any, NamedTuple

import numpy as np

from markovia.engine.primitives.lanes import WIDTH, Lanes
from markovia.engine.primitives.tiles import DOUBLES, WORDS, Tile, pointer, stay_rolled
from markovia.engine.primitives.uncounted import compiled, inline, inner
from markovia.engine.records import FORWARD, Floats
from markovia.engine.semirings import scaled as semiring

TIME_VARYING = False  # bound to true for a transition that depends on covariates


class Chain(NamedTuple):
    """One direction of travel, as pointers. Sources that reach none of a panel are left out."""

    states: int
    offsets: Any  # panel p has the entries offsets[p] to offsets[p + 1]
    sources: Any  # for each entry
    weights: Any  # (entries, part, panel) or, if time_varying, their rows in `moves`
    start: Any  # (K, part): the prediction for the row that opens a sequence
    smallest: float  # of the positive weights
    floor: float  # the smallest of all weights
    moves: Tile


def chain_bytes(states: int, parts: int) -> int:
    """The most memory that `lay_out` takes, in whole cache lines."""
    return 64 * (3 + (states * (states + 3) + (states + WIDTH) * states * parts) // 8)


compiled_chain_bytes = inner(chain_bytes)


@inline
def weights_at(address: int, states: int) -> int:
    """Where a chain's weights begin: after its start, offsets and sources."""
    return address + 64 * (1 + (states * (states + 3) + 3) // 8)


@inline
def chain_at(address: int, states: int, moves: Tile) -> Chain:
    """The chain that `lay_out` has put at an address."""
    start, offsets = pointer(address, DOUBLES), pointer(address + 16 * states + 16, WORDS)
    sources = pointer(address + 8 * (3 * states + 3), WORDS)
    weights = pointer(weights_at(address, states), DOUBLES)
    smallest, floor = start[2 * states], start[2 * states + 1]
    return Chain(states, offsets, sources, weights, start, smallest, floor, moves)


@compiled
def lay_out_all(layout: Floats, initial: Floats, transition: Floats, first: int, last: int) -> None:
    """Fill the rows for these directions. Rows 2 and 3, if there are any, are those for `lead`."""
    stay_rolled()
    for row in range(len(layout)):
        if first <= row % 2 <= last:
            address = int(np.int64(layout.ctypes.data)) + row * layout.strides[0]
            lay_out(address, initial, transition, row % 2, semiring.PANEL if row < 2 else WIDTH)


@inner
def lay_out(address: int, initial: Floats, transition: Floats, direction: int, panel: int) -> Chain:
    """Going backward, the matrix is transposed and every sequence opens with ones.

    The chain that is returned has no tile of moves.
    """
    stay_rolled()
    states, entries, smallest, positive = len(initial), 0, 1.0, 0
    _, offsets, sources, weights, start, _, _, moves = chain_at(address, states, (address, address))
    offsets[0] = 0
    for first in range(0, states, panel):
        for i in range(states):
            used = False
            for j in range(first, first + panel):
                weight = 0.0
                if j < states:
                    weight = transition[i, j] if direction == FORWARD else transition[j, i]
                if weight > 0:
                    used, smallest = True, weight if weight < smallest else smallest
                positive += weight > 0
                at, parts = entries * panel * semiring.ROWS + j - first, semiring.parts(weight)
                weights[at + panel * (semiring.ROWS - 1)], weights[at] = parts[1], parts[0]
                if TIME_VARYING:
                    move = i * states + j if direction == FORWARD else j * states + i
                    weights[at], smallest = move if weight > 0 else states * states, 0.0
            sources[entries] = i
            entries += used
        offsets[first // panel + 1] = entries
    for k in range(states):
        start[2 * k], start[2 * k + 1] = semiring.parts(initial[k] if direction == FORWARD else 1.0)
    start[2 * states], start[2 * states + 1] = smallest, smallest * (positive == states * states)
    return chain_at(address, states, moves)


@inline
def weight(chain: Chain, entry: int, place: int, t: int) -> Lanes:
    """The probability of one move into step `t`, as a number of the semiring."""
    at = entry * semiring.PANEL * semiring.ROWS + place
    if TIME_VARYING:
        return semiring.get(chain.moves, t, int(chain.weights[at]))
    return semiring.constant(
        chain.weights[at], chain.weights[at + semiring.PANEL * (semiring.ROWS - 1)]
    )


@inline
def opening(chain: Chain, state: int) -> Lanes:
    """The prediction for the row that opens a sequence."""
    return semiring.constant(chain.start[2 * state], chain.start[2 * state + 1])
