"""The matrix exponential of a short interval, by uniformisation, and its derivative.

A clock ticks at a rate μ, that of leaving the fastest state, and at each tick the chain moves by
R = I + Q / μ. So exp(Qt) = Σ Poisson(n; μt) Rⁿ. No term is negative, which keeps even the smallest
entry accurate whatever the eigenvalues are. All intervals with the same rates share the powers.
"""

from markovia.checks import Floats
from markovia.engine.primitives.functions import exp
from markovia.engine.primitives.lanes import Lanes, lane_max, maximum, splat
from markovia.engine.primitives.tiles import Tile, load, store
from markovia.engine.primitives.uncounted import inline, inner
from markovia.transitions.continuous.workspace import DESTINATION, SOURCE, Workspace

_NEGLIGIBLE = 1e-16
_SLOWEST = 1e-100  # the clock's rate for a chain that never moves


@inner
def uniformise(table: Floats, work: Workspace) -> Lanes:
    """From the rates of the jumps, fill in R and its power zero. Returns μ."""
    clock = splat(_SLOWEST)
    for stay in range(work.jumps, work.moves):
        store(work.rates, 0, stay, splat(0.0))
    for jump in range(work.jumps):
        stay = work.jumps + int(table[jump, SOURCE])
        increase(work.rates, 0, stay, load(work.rates, 0, jump))
        clock = maximum(load(work.rates, 0, stay), clock)
    for move in range(work.moves):
        rate = load(work.rates, 0, move)
        store(work.chances, 0, move, (rate if move < work.jumps else clock - rate) / clock)
    clear(work.powers, 0)
    for i in range(work.size):
        store(work.powers, 0, i * work.size + i, splat(1.0))
    return clock


@inner
def weigh_terms(ticks: Lanes, work: Workspace) -> int:
    """Fill in the Poisson probabilities for a mean below 16. Returns an even count of them.

    An entry's first term comes within K - 1 ticks, and m ticks later its terms have fallen to at
    most (μt)ᵐ / m! of that.
    """
    largest, bound, extra = lane_max(ticks), 1.0, 0
    while bound > _NEGLIGIBLE:
        extra += 1
        bound *= largest / extra
    terms = (work.size + extra + 1) & -2
    weight = exp(-ticks)
    for n in range(terms):
        store(work.poisson, n, 0, weight)
        weight *= ticks * (1.0 / (n + 1))
    return terms


@inner
def extend_powers(table: Floats, work: Workspace, known: int, terms: int) -> int:
    """Raise the number of powers that are `known` to at least `terms`, and return it."""
    size, powers = work.size, work.powers
    for n in range(known, terms):
        clear(powers, n)
        for move in range(work.moves):
            source, end = int(table[move, SOURCE]), int(table[move, DESTINATION])
            chance = load(work.chances, 0, move)
            for row in range(0, size * size, size):
                increase(powers, n, row + end, load(powers, n - 1, row + source) * chance)
    return max(known, terms)


@inline
def summed(work: Workspace, terms: int, entry: int) -> Lanes:
    """One entry of the exponential. Two sums halve the chain of dependent additions."""
    even = odd = splat(0.0)
    for n in range(0, terms, 2):
        even += load(work.poisson, n, 0) * load(work.powers, n, entry)
        odd += load(work.poisson, n + 1, 0) * load(work.powers, n + 1, entry)
    return even + odd


@inline
def add_derivative(work: Workspace, terms: int, entry: int, derivative: Lanes) -> None:
    """Pass the derivative by one entry of the exponential on to the powers."""
    for n in range(1, terms):
        increase(work.by_power, n, entry, load(work.poisson, n, 0) * derivative)


@inner
def differentiate(table: Floats, work: Workspace, terms: int) -> None:
    """From the derivatives by the powers to those by the chances: `extend_powers` in reverse."""
    size, by_power = work.size, work.by_power
    clear(work.by_chance, 0)
    for n in range(terms - 1, 0, -1):
        for move in range(work.moves):
            source, end = int(table[move, SOURCE]), int(table[move, DESTINATION])
            chance, total = load(work.chances, 0, move), splat(0.0)
            for row in range(0, size * size, size):
                derivative = load(by_power, n, row + end)
                total += load(work.powers, n - 1, row + source) * derivative
                increase(by_power, n - 1, row + source, derivative * chance)
            increase(work.by_chance, 0, move, total)


@inline
def increase(tile: Tile, step: int, row: int, amount: Lanes) -> None:
    """Add to one row."""
    store(tile, step, row, load(tile, step, row) + amount)


@inline
def clear(tile: Tile, step: int) -> None:
    """Set one step to zero."""
    for row in range(tile[1]):
        store(tile, step, row, splat(0.0))
