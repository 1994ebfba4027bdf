"""The transition matrix, laid out for the recursions."""

from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.engine.primitives.lanes import WIDTH, Lanes
from markovia.engine.primitives.team import TEAM
from markovia.engine.primitives.tiles import DOUBLES, WORDS, Pointer, Tile, pointer, stay_rolled
from markovia.engine.primitives.uncounted import compiled, inline, inner
from markovia.engine.records import FORWARD
from markovia.engine.semirings import scaled as semiring

TIME_VARYING = False  # bound to true for a transition that a kernel fills in


class Chain(NamedTuple):
    """The transition matrix for one direction, as pointers.

    The target states come in panels, of a few for each member of a team. A source that reaches none
    of a panel is left out.
    """

    states: int
    offsets: Pointer  # panel p has the entries offsets[p] to offsets[p + 1]
    sources: Pointer  # for each entry
    weights: Pointer  # (entries, part, panel) or, if time-varying, their rows in `transitions`
    start: Pointer  # (K, part): the prediction for the row that starts a sequence
    smallest: float  # of the positive weights
    floor: float  # the smallest of all weights, or zero if some exceed one
    transitions: Tile


def chain_bytes(states: int, parts: int, panel: int) -> int:
    """The most memory that `lay_out` takes, in whole cache lines."""
    return 64 * (3 + (states * (states + 3) + (states + panel) * states * parts) // 8)


compiled_chain_bytes = inner(chain_bytes)


@inline
def weights_at(address: int, states: int) -> int:
    """Where a chain's weights begin: after its start, offsets and sources."""
    return address + 64 * (1 + (states * (states + 3) + 3) // 8)


@inline
def chain_at(address: int, states: int, transitions: Tile) -> Chain:
    """The chain that `lay_out` has put at an address."""
    start, offsets = pointer(address, DOUBLES), pointer(address + 16 * states + 16, WORDS)
    sources = pointer(address + 8 * (3 * states + 3), WORDS)
    weights = pointer(weights_at(address, states), DOUBLES)
    smallest, floor = start[2 * states], start[2 * states + 1]
    return Chain(states, offsets, sources, weights, start, smallest, floor, transitions)


@compiled
def lay_out_all(
    layout: Floats,
    initial: Floats,
    transition: Floats,
    exponents: Floats,
    first: int,
    last: int,
    team: int,
) -> None:
    """Fill the rows for these directions. Any rows 2 and 3 are for `sequential_pass`."""
    stay_rolled()
    for row in range(len(layout)):
        if first <= row % 2 <= last:
            address = int(np.int64(layout.ctypes.data)) + row * layout.strides[0]
            panel = semiring.PANEL * team if row < 2 else WIDTH
            lay_out(address, initial, transition, exponents, row % 2, panel)


@inner
def lay_out(
    address: int, initial: Floats, transition: Floats, exponents: Floats, direction: int, panel: int
) -> None:
    """Going backward, the matrix is transposed and every sequence starts with ones."""
    stay_rolled()
    states, entries, smallest, routine = len(initial), 0, 1.0, 0
    chain = chain_at(address, states, (address, address))
    chain.offsets[0] = 0
    for first in range(0, states, panel):
        for source in range(states):
            is_used = False
            for target in range(first, first + panel):
                i, j = (source, target) if direction == FORWARD else (target, source)
                weight = transition[i, j] if target < states else 0.0
                power = exponents[i, j] if weight > 0 and exponents.size else 0.0
                if weight > 0:
                    is_used, smallest = (
                        True,
                        0.0 if power or TIME_VARYING else min(weight, smallest),
                    )
                routine += 0 < weight <= 1
                at, parts = (
                    entries * panel * semiring.ROWS + target - first,
                    semiring.parts(weight, power),
                )
                chain.weights[at + panel * (semiring.ROWS - 1)] = parts[1]
                chain.weights[at] = parts[0]
                if TIME_VARYING:
                    chain.weights[at] = i * states + j if weight > 0 else states * states
            chain.sources[entries] = source
            entries += is_used
        chain.offsets[first // panel + 1] = entries
    for k in range(states):
        weight = initial[k] if direction == FORWARD else 1.0
        chain.start[2 * k], chain.start[2 * k + 1] = semiring.parts(weight, 0.0)
    chain.start[2 * states] = smallest
    chain.start[2 * states + 1] = smallest if routine == states * states else 0.0


@inline
def weight(chain: Chain, entry: int, place: int, t: int) -> Lanes:
    """The probability of one move into step `t`, as a number of the semiring."""
    panel = semiring.PANEL * TEAM
    at = entry * panel * semiring.ROWS + place
    if TIME_VARYING:
        return semiring.get(chain.transitions, t, int(chain.weights[at]))
    return semiring.constant(chain.weights[at], chain.weights[at + panel * (semiring.ROWS - 1)])


@inline
def start_weight(chain: Chain, state: int) -> Lanes:
    """The prediction for the row that starts a sequence."""
    return semiring.constant(chain.start[2 * state], chain.start[2 * state + 1])
