"""The forward and backward recursions over stays, and the way back along a path.

Arrays with a last axis of two hold `Number`s. `bounds` delimit consecutive sequences, and `starts`,
`lasts` and `totals` have a row for each of those.
"""

import math

from markovia.checks import Floats, Integers
from markovia.datasets.stays.window import (
    LEAST,
    LOG_2,
    NEVER,
    ROWS,
    Chain,
    Window,
    advance,
    mixed,
    move,
    observe,
    reach,
    restart,
    tidy,
    total,
    two_to,
)
from markovia.engine.primitives.tiles import DOUBLES, pointer
from markovia.engine.primitives.uncounted import compiled, inline, inner
from markovia.engine.records import BACKWARD, FORWARD

_NEGLIGIBLE = 2.0**-60  # a posterior probability


@compiled
def split_densities(logs: Floats, densities: Floats, shifts: Floats) -> None:
    """Turn (rows, K) logarithms into `Number`s, less each row's largest, which is its shift."""
    for t in range(len(logs)):
        top = NEVER
        for k in range(logs.shape[1]):
            top = max(top, logs[t, k])
        shifts[t] = top
        for k in range(logs.shape[1]):
            gap, mantissa, power = logs[t, k] - top, 1.0, 0.0
            if not gap > LEAST:
                power = NEVER
            elif gap:
                power = math.floor(gap / LOG_2)
                mantissa = math.exp(gap - power * LOG_2)
            densities[t, k, 0], densities[t, k, 1] = mantissa, power


@compiled
def forward(
    chain: Chain,
    window: Window,
    densities: Floats,
    bounds: Integers,
    starts: Floats,
    closed: int,
    maximises: bool,
    exits: Floats,
    predictions: Floats,
    lasts: Floats,
) -> bool:
    """False if some stay outlasts the tables. Without `starts`, the window goes on as it stands.

    `exits`, (rows, K, 4), gets the weight of the paths whose stay ends with each row, the state's
    `reach`, and the power of two of the paths whose stay begins there. `predictions`, if it has
    rows, gets the weight of being in each state before the row is seen, and `lasts` that of being
    in it once the last row is. No stay begins in the last `closed` rows of a sequence.
    """
    states, under_way = len(chain.moves), chain.is_under_way
    for sequence in range(len(bounds) - 1):
        end = bounds[sequence + 1]
        if len(starts):
            restart(window, starts, sequence)
        for t in range(bounds[sequence], end):
            if not advance(window, chain, t < end - closed):
                return False
            for k in range(states):
                if len(predictions):
                    _put_survivors(window, chain, k, maximises, predictions, t)
                observe(window, k, densities[t, k, 0], densities[t, k, 1])
                found, unit = total(window, chain, k, 0, under_way, maximises)
                exits[t, k, 0], exits[t, k, 1] = found * unit[0], max(unit[1], NEVER)
                exits[t, k, 2], exits[t, k, 3] = reach(window, k), window.entering[1, k]
            move(window, chain, FORWARD, exits, t, maximises)
        for k in range(states):
            _put_survivors(window, chain, k, maximises, lasts, sequence)
    return True


@inner
def _put_survivors(
    window: Window, chain: Chain, state: int, maximises: bool, results: Floats, row: int
) -> None:
    found, unit = total(window, chain, state, 1, 1 + chain.is_under_way, maximises)
    results[row, state, 0], results[row, state, 1] = tidy(found * unit[0], unit[1])


@compiled
def backward(
    chain: Chain,
    window: Window,
    densities: Floats,
    bounds: Integers,
    starts: Floats,
    ends: Floats,
    exits: Floats,
    totals: Floats,
    weights: Floats,
    onward: Floats,
    posteriors: Floats,
    pairs: Floats,
    lengths: Floats,
) -> bool:
    """Add the posterior probability of every stay to its rows, and to the count of its length.

    `totals` are the sequences' likelihoods and `ends`, (1, K, 2), the weights of ending; `onward`
    is spare, with that shape. `pairs` gets the moves into each row or, with one row, their sum.
    Sums take the sequences' `weights`. False if some stay outlasts the tables.
    """
    states, moves = len(chain.moves), chain.moves
    for sequence in range(len(bounds) - 1):
        first, weight = bounds[sequence], weights[sequence]
        likelihood, level = totals[sequence, 0], totals[sequence, 1]
        restart(window, ends, 0)
        for t in range(bounds[sequence + 1] - 1, first - 1, -1):
            if not advance(window, chain, True):
                return False
            table = chain.is_under_way if t == first else 0
            for k in range(states):
                observe(window, k, densities[t, k, 0], densities[t, k, 1])
                found, (mantissa, power) = total(window, chain, k, table, table + 1, False)
                onward[0, k, 0], onward[0, k, 1] = found * mantissa, max(power, NEVER)
                mantissa, power = mantissa / likelihood, power - level
                if t > first and found * two_to(exits[t, k, 3] + power + 2) < _NEGLIGIBLE:
                    continue
                share = 0.0  # the posterior probability of a term of one
                if t == first:
                    share = starts[sequence, k, 0] * mantissa
                    share *= two_to(starts[sequence, k, 1] + power)
                for i in range(states if t > first else 0):
                    part = exits[t - 1, i, 0] * moves[i, k, 0] * mantissa
                    part *= two_to(exits[t - 1, i, 1] + moves[i, k, 1] + power)
                    share += part
                    if len(pairs) > 1:
                        pairs[t, i, k] = part * found
                    else:
                        pairs[0, i, k] += part * found * weight
                if share * found > _NEGLIGIBLE:
                    _count(window, t, k, table, share, weight, posteriors, lengths)
            move(window, chain, BACKWARD, onward, 0, False)
    return True


@inline
def _count(
    window: Window,
    row: int,
    state: int,
    table: int,
    share: float,
    weight: float,
    posteriors: Floats,
    lengths: Floats,
) -> None:
    """For the stays that begin at a row. Each later row gets those that last until it."""
    terms, count = window.terms, window.counts[state]
    lasting = terms[-1] * share
    if lasting:
        rows = window.counts[ROWS]
        lengths[table + 1, state, rows - 1] += lasting * weight
        for age in range(count, rows):
            posteriors[row + age, state] += lasting
    # Through pointers, which spare this loop the check for negative indices.
    states, by_age = posteriors.shape[1], pointer(terms.ctypes.data, DOUBLES)
    own = pointer(posteriors.ctypes.data + 8 * (row * states + state), DOUBLES)
    first = (table * states + state) * lengths.shape[2]
    counts = pointer(lengths.ctypes.data + 8 * first, DOUBLES)
    for age in range(count - 1, -1, -1):
        probability = by_age[age] * share
        lasting += probability
        counts[age] += probability * weight
        own[age * states] += lasting


@compiled
def trace(
    chain: Chain,
    densities: Floats,
    bounds: Integers,
    starts: Floats,
    exits: Floats,
    lasts: Floats,
    uniforms: Floats,
    options: Floats,
    paths: Integers,
) -> None:
    """Fill (n, rows) paths from the last stay back: by (n, rows, 2) `uniforms`, or else the best.

    `options`, (2, K + size), is spare.
    """
    states, moves, tables, maximises = (
        len(chain.moves),
        chain.moves,
        chain.tables,
        not len(uniforms),
    )
    for draw in range(len(paths)):
        for sequence in range(len(bounds) - 1):
            first, t, k = bounds[sequence], bounds[sequence + 1] - 1, -1
            while t >= first:
                is_last = k < 0
                for i in range(states):
                    if is_last:
                        options[0, i], options[1, i] = lasts[sequence, i, 0], lasts[sequence, i, 1]
                    else:
                        options[0, i] = exits[t, i, 0] * moves[i, k, 0]
                        options[1, i] = exits[t, i, 1] + moves[i, k, 1]
                k = _choose(options, states, -1.0 if maximises else uniforms[draw, t, 0])

                count, product, level = int(exits[t, k, 2]), 1.0, 0.0
                for age in range(count):
                    row, table = t - age, int(is_last)
                    product, level = tidy(
                        product * densities[row, k, 0], level + densities[row, k, 1]
                    )
                    if row == first:
                        mantissa, power = starts[sequence, k, 0], starts[sequence, k, 1]
                        table += chain.is_under_way
                    else:
                        mantissa, power = mixed(exits, row - 1, moves, k, maximises)
                    options[0, age] = mantissa * product * tables[table, k, 0, age]
                    options[1, age] = power + level + tables[table, k, 1, age]
                length = 1 + _choose(options, count, -1.0 if maximises else uniforms[draw, t, 1])
                for age in range(length):
                    paths[draw, t - age] = k
                t -= length


@inner
def _choose(options: Floats, count: int, uniform: float) -> int:
    """Draw one of so many `Number`s by its size or, for a negative `uniform`, take the largest."""
    top, whole, best = NEVER, 0.0, 0
    for i in range(count):
        top = max(top, options[1, i])
    for i in range(count):
        options[0, i] *= two_to(options[1, i] - top)
        whole += options[0, i]
        if options[0, i] > options[0, best]:
            best = i
    rest = uniform * whole
    for i in range(count if uniform >= 0 else 0):
        rest -= options[0, i]
        if rest < 0:
            return i
    return best
