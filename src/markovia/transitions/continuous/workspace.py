"""What the kernels read, and the memory that they work in.

A row of data holds C regressors, the interval that leads into it, and whether it could record an
entry into an exact state. Such an entry cannot happen between rows, so there it leads to an extra
state, the *sink*, whose number is K.

The table has a row for each allowed jump, then one for staying in each of K + 1 states. These are
the *moves*. Its last row holds K, the number of states with any sink, and the regressors' centre.
"""

from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, frozen
from markovia.engine.primitives.compiler import inline
from markovia.engine.primitives.tiles import ROW_BYTES, Tile, scratch

# The table's columns. The destination is the target, or else the sink. Slopes follow the log rate.
SOURCE, TARGET, DESTINATION, LOG_RATE = range(4)

MOST_EXTRA_TERMS = 74  # of the series, beyond the number of states
MOST_HALVINGS = 100  # of an interval, which is enough for 1e31 stays
VALUES, RATIOS, ADJOINT = range(3)  # the steps of `Workspace.results`; the adjoint takes two


def table_of_moves(jumps: np.ndarray, exact: np.ndarray, centre: Floats) -> Floats:
    """The table but for the log rates and their slopes, from masks of shape (K, K) and (K,)."""
    states, (sources, targets) = len(jumps), jumps.nonzero()
    table = np.zeros((len(sources) + states + 2, LOG_RATE + 1 + len(centre)))
    table[: len(sources), SOURCE] = sources
    table[: len(sources), TARGET] = targets
    table[: len(sources), DESTINATION] = np.where(exact[targets], states, targets)
    table[len(sources) : -1, :LOG_RATE] = np.arange(states + 1)[:, None]
    table[-1, :2] = states, states + exact.any()
    table[-1, LOG_RATE + 1 :] = centre
    return frozen(table)


class Workspace(NamedTuple):
    """Sizes and tiles. A matrix has entry i · size + j for the way from i to j."""

    states: int
    size: int  # the states and any sink
    jumps: int
    moves: int  # the jumps, and a stay for each of `size` states
    rates: Tile  # for each move; for a stay, the rate of leaving
    chances: Tile  # of each move at a tick of the clock: the entries of R
    by_chance: Tile  # the derivative of the log-likelihood by each of those
    entries: Tile  # for each jump into an exact state, the expected number
    poisson: Tile  # a step for each number of ticks n: its probability
    powers: Tile  # a step for each n: R to that power
    by_power: Tile  # the derivative by each of those
    squares: Tile  # in extended numbers: the matrix of the halved interval, its square, and so on
    results: Tile  # in extended numbers


@inline
def allocate(table: Floats) -> tuple[Floats, Workspace]:
    """Memory, which the caller must keep alive, and the tiles in it."""
    states, size = int(table[len(table) - 1, 0]), int(table[len(table) - 1, 1])
    jumps = len(table) - states - 2
    moves, area, terms = jumps + size, size * size, size + MOST_EXTRA_TERMS
    memory, address = scratch(4 * moves + terms + 2 * area * (terms + MOST_HALVINGS + 5))
    rates = address, moves
    chances = _after(rates, 1), moves
    by_chance = _after(chances, 1), moves
    entries = _after(by_chance, 1), moves
    poisson = _after(entries, 1), 1
    powers = _after(poisson, terms), area
    by_power = _after(powers, terms), area
    results = _after(by_power, terms), 2 * area
    squares = _after(results, 4), 2 * area
    for_moves = rates, chances, by_chance, entries
    for_series = poisson, powers, by_power, squares, results
    return memory, Workspace(*(states, size, jumps, moves) + for_moves + for_series)  # noqa: RUF005


@inline
def _after(tile: Tile, steps: int) -> int:
    """The address that follows a tile of so many steps."""
    return tile[0] + steps * tile[1] * ROW_BYTES
