"""The stays that may be under way at a row, and the steps of a recursion over them.

Each state has a *window* with one weight for every row at which its stay may have begun, youngest
first. A row's density multiplies them all alike, so it goes into one running product, and summing
over the window is a dot product with a table of the durations. The stay that reaches back to the
edge of the sequence, the *first*, is kept apart because it has a table of its own.

Numbers are pairs of a mantissa and a power of two, so nothing underflows and nothing needs scaling.
An old stay is dropped only when, whatever rows may follow, it cannot come to 2^-60 of a younger
one in the same state. The same steps serve for the backward recursion, with time reversed.
"""

import math
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.primitives.lanes import (
    WIDTH,
    Lanes,
    exponent,
    lane_max,
    lane_sum,
    leveller,
    maximum,
    power_of_two,
    splat,
)
from markovia.engine.primitives.tiles import load, store
from markovia.engine.primitives.uncounted import inline

Number = tuple[float, float]

NEVER = -1e300  # the power that stands for zero
LEAST = -(2.0**50)  # a lower power has lost its units, and counts as zero
LOG_2 = math.log(2)
MARGIN = 62.0  # powers of two by which a stay must trail to be dropped

PRODUCT, FIRST = 0, 1  # the rows of `Window.numbers`
HEAD, ROWS = -2, -1  # the last places of `Window.counts`

_REBASED = -(2.0**30)  # the power of the product at which it is multiplied into the weights
_FAINTEST = 1e-300  # the mantissa of a zero, which must not be zero itself
_DROP_EVERY = 8  # rows


class Chain(NamedTuple):
    """A `SemiMarkov` in `Number`s. Its tables cover the ages below `size`, and some padding."""

    size: int
    is_under_way: int  # 1 if a sequence starts within its first stay, or else 0
    moves: Floats  # (K, K, 2)
    padded_moves: Floats  # (direction, K, 2, K + padding): the same, as `move` reads them
    tables: Floats  # (3, K, 2, ages): by the number of a stay's ends that lie outside the data
    bounds: Floats  # (K, ages): no later row favours one age over a younger by more than these do
    first_margins: Floats  # (K,) the like of `MARGIN` for the first stay


class Window(NamedTuple):
    """Where a recursion stands. Weights are to be multiplied by their state's product."""

    weights: Floats  # (K, 2, 2 · size + padding), from `HEAD` on
    numbers: Floats  # (2, K, 2)
    counts: Integers  # the length of each state's window, then `HEAD` and `ROWS`
    terms: Floats  # (size + padding,) what `total` last added up, with the first stay's at the end
    entering: Floats  # (2, K + padding) the weights of the stays that begin at the next row

    @classmethod
    def empty(cls, states: int, size: int) -> "Window":
        weights = np.ones((states, 2, 2 * size + WIDTH))
        weights[:, 1] = NEVER
        counts = np.zeros(states + 2, np.int64)
        counts[HEAD] = size
        terms, entering = np.empty(size + WIDTH + 1), np.ones((2, states + WIDTH))
        return cls(weights, np.ones((2, states, 2)), counts, terms, entering)

    def copied(self, size: int) -> "Window":
        """A copy for tables of this size, which is no smaller than its own."""
        copy, head = Window.empty(len(self.weights), size), self.counts[HEAD]
        longest = self.counts[:HEAD].max()
        copy.weights[..., size : size + longest] = self.weights[..., head : head + longest]
        copy.numbers[:], copy.counts[:] = self.numbers, self.counts
        copy.counts[HEAD], copy.entering[:] = size, self.entering
        return copy


@inline
def two_to(power: float) -> float:
    """For a whole power up to 1023; zero from -1023 down."""
    return np.int64((np.int64(max(power, -1023.0)) + 1023) << 52).view(np.float64)


@inline
def tidy(mantissa: float, power: float) -> Number:
    """The same number, with a mantissa from 1 to 2."""
    bits = np.float64(mantissa).view(np.int64)
    fraction = np.int64(bits & (2**52 - 1) | 1023 << 52).view(np.float64)
    return (fraction, power + ((bits >> 52) - 1023)) if power > LEAST else (1.0, NEVER)


@inline
def mixed(numbers: Floats, row: int, moves: Floats, state: int, maximises: bool) -> Number:
    """The sum, or the largest, of a row's `numbers` times the moves from them into a state."""
    top, found = NEVER, 0.0
    for i in range(len(moves)):
        top = max(top, numbers[row, i, 1] + moves[i, state, 1])
    for i in range(len(moves)):
        scale = two_to(numbers[row, i, 1] + moves[i, state, 1] - top)
        term = numbers[row, i, 0] * moves[i, state, 0] * scale
        found = max(found, term) if maximises else found + term
    return tidy(max(found, _FAINTEST), top)


@inline
def move(
    window: Window, chain: Chain, direction: int, exits: Floats, row: int, maximises: bool
) -> None:
    """Let the stays that end, a row of `exits`, begin new ones: `mixed` for all states at once."""
    states, length = len(chain.moves), window.entering.shape[1]
    for first in range(0, states, WIDTH):
        moves, powers = _rows(chain.padded_moves, 2 * direction * states, length, first)
        tops, found = splat(NEVER), splat(0.0)
        for i in range(states):
            tops = maximum(tops, _load(powers, 2 * i * length) + exits[row, i, 1])
        for i in range(states):
            gaps = _load(powers, 2 * i * length) + exits[row, i, 1] - tops
            terms = _load(moves, 2 * i * length) * exits[row, i, 0]
            terms *= power_of_two(maximum(gaps, -1023.0))
            found = maximum(found, terms) if maximises else found + terms
        found = maximum(found, _FAINTEST)
        entering, entering_powers = _rows(window.entering, 0, length, first)
        store((entering, 1), 0, 0, found * leveller(found))
        store((entering_powers, 1), 0, 0, tops + exponent(found))


@inline
def restart(window: Window, starts: Floats, row: int) -> None:
    """Begin a sequence, whose first stays have the weights in a row of `starts`."""
    weights, numbers, counts = window.weights, window.numbers, window.counts
    for k in range(len(weights)):
        for age in range(counts[k]):
            weights[k, 1, counts[HEAD] + age] = NEVER
        counts[k] = 0
        window.entering[0, k], window.entering[1, k] = 1.0, NEVER
        numbers[PRODUCT, k, 0], numbers[PRODUCT, k, 1] = 1.0, 0.0
        numbers[FIRST, k, 0], numbers[FIRST, k, 1] = starts[row, k, 0], starts[row, k, 1]
    counts[ROWS] = 0


@inline
def advance(window: Window, chain: Chain, admits: bool) -> bool:
    """Go on to the next row, where new stays begin if it `admits` them. False if out of table."""
    weights, numbers, counts = window.weights, window.numbers, window.counts
    size = chain.size
    if counts[ROWS] and counts[ROWS] % _DROP_EVERY == 0:
        for k in range(len(weights)):
            _drop_oldest(window, chain, k)
    if not counts[HEAD]:
        for k in range(len(weights)):
            for age in range(size):
                weights[k, 0, size + age] = weights[k, 0, age]
                weights[k, 1, size + age] = weights[k, 1, age]
        counts[HEAD] = size
    counts[HEAD] -= 1
    counts[ROWS] += 1
    head, fits = counts[HEAD], True
    for k in range(len(weights)):
        weights[k, 0, head] = window.entering[0, k] / numbers[PRODUCT, k, 0]
        weights[k, 1, head] = window.entering[1, k] - numbers[PRODUCT, k, 1] if admits else NEVER
        counts[k] += 1
        fits &= reach(window, k) < size
    return fits


@inline
def reach(window: Window, state: int) -> int:
    """The number of rows that the oldest stay in a state has lasted."""
    return window.counts[ROWS if window.numbers[FIRST, state, 1] > LEAST else state]


@inline
def observe(window: Window, state: int, mantissa: float, power: float) -> None:
    """Multiply a state's stays by the row's density."""
    weights, numbers, counts = window.weights, window.numbers, window.counts
    mantissa, power = tidy(
        numbers[PRODUCT, state, 0] * mantissa, numbers[PRODUCT, state, 1] + power
    )
    if power < _REBASED:
        for place in range(counts[HEAD], counts[HEAD] + counts[state]):
            weights[state, 1, place] = max(weights[state, 1, place] + power, NEVER)
        numbers[FIRST, state, 1] = max(numbers[FIRST, state, 1] + power, NEVER)
        power = 0.0
    numbers[PRODUCT, state, 0], numbers[PRODUCT, state, 1] = mantissa, power


@inline
def total(
    window: Window, chain: Chain, state: int, table: int, first_table: int, maximises: bool
) -> tuple[float, Number]:
    """The sum, or the largest, of a state's stays times these tables at their ages.

    It is the product of the two results. The second is the unit of `Window.terms`.
    """
    weights, numbers, counts, terms, _ = window
    tables, count = chain.tables, counts[state]
    own, own_powers = _rows(weights, 2 * state, weights.shape[2], counts[HEAD])
    masses, mass_powers = _rows(tables, 2 * (table * len(weights) + state), tables.shape[3], 0)
    age = min(counts[ROWS], chain.size) - 1
    first_power = numbers[FIRST, state, 1] + tables[first_table, state, 1, age]

    tops = splat(first_power)
    for i in range(0, count, WIDTH):
        tops = maximum(tops, _load(own_powers, i) + _load(mass_powers, i))
    top, sums = lane_max(tops), splat(0.0)
    for i in range(0, count, WIDTH):
        scales = power_of_two(maximum(_load(own_powers, i) + _load(mass_powers, i) - top, -1023.0))
        found = _load(own, i) * _load(masses, i) * scales
        store((np.int64(terms.ctypes.data) + 8 * i, 1), 0, 0, found)
        sums = maximum(sums, found) if maximises else sums + found
    first = numbers[FIRST, state, 0] * tables[first_table, state, 0, age]
    terms[-1] = first = first * two_to(first_power - top)
    unit = numbers[PRODUCT, state, 0], numbers[PRODUCT, state, 1] + top
    return max(lane_max(sums), first) if maximises else lane_sum(sums) + first, unit


@inline
def _drop_oldest(window: Window, chain: Chain, state: int) -> None:
    """Drop the stays that have outlasted a finite table, or that a younger one outweighs."""
    weights, numbers, counts = window.weights, window.numbers, window.counts
    head, count, bounds = counts[HEAD], counts[state], chain.bounds
    powers = _rows(weights, 2 * state, weights.shape[2], head)[1]
    own_bounds, tops = _rows(bounds, state, bounds.shape[1], 0)[0], splat(NEVER)
    for i in range(0, count, WIDTH):
        tops = maximum(tops, _load(powers, i) + _load(own_bounds, i))
    best = lane_max(tops)
    age = min(counts[ROWS], chain.size) - 1
    trails = numbers[FIRST, state, 1] + bounds[state, age] < best - chain.first_margins[state]
    if trails or chain.tables[1, state, 1, age] < LEAST:
        numbers[FIRST, state, 1] = NEVER
    while count:
        power, age = weights[state, 1, head + count - 1], count - 1
        is_possible = power + chain.tables[1, state, 1, age] > LEAST
        if is_possible and power + bounds[state, age] >= best - MARGIN:
            break
        weights[state, 1, head + age] = NEVER
        count -= 1
    counts[state] = count


@inline
def _rows(array: Floats, row: int, length: int, first: int) -> tuple[int, int]:
    """The address of a place in a row of a C-ordered array, and of that place in the next row."""
    address = np.int64(array.ctypes.data) + 8 * (row * length + first)
    return int(address), int(address) + 8 * length


@inline
def _load(address: int, place: int) -> Lanes:
    return load((address + 8 * place, 1), 0, 0)
