"""A softmax over each state's moves, at every step.

Row i · K + j of the table holds the score of the move from i to j at the covariates' centre, and
its slopes. The last row holds K, and then that centre.
"""

from markovia.checks import Floats
from markovia.engine.primitives.functions import exp, log
from markovia.engine.primitives.lanes import Lanes, any_lane, lane_sum, maximum, splat, where
from markovia.engine.primitives.tiles import Tile, load, store
from markovia.engine.primitives.uncounted import inline, inner

_STEPS = 32  # whose rows stay in the nearest cache


@inner
def matrices(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    _softmax(x, steps, table, tile, False)


@inner
def log_matrices(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    _softmax(x, steps, table, tile, True)


@inline
def _softmax(x: Tile, steps: int, table: Floats, tile: Tile, as_logs: bool) -> None:
    states = int(table[len(table) - 1, 0])
    for t in range(steps):
        for first in range(0, states * states, states):
            top, total = splat(-1e308), splat(0.0)
            for move in range(first, first + states):
                score = splat(table[move, 0])
                for c in range(1, table.shape[1]):
                    score += table[move, c] * _centred(x, table, t, c)
                store(tile, t, move, score)
                top = maximum(score, top)
            for move in range(first, first + states):
                score = load(tile, t, move) - top
                share = exp(score)
                total += share
                store(tile, t, move, score if as_logs else share)
            correction = log(total) if as_logs else 1.0 / total
            for move in range(first, first + states):
                value = load(tile, t, move)
                store(tile, t, move, value - correction if as_logs else value * correction)


@inner
def moments(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """Add to each move's sums, with z = (1, centred covariates), and n the origin's weight.

    They are Σ ξ, the gradient Σ (ξ - n p) z, and for each of the next K // 2 moves from that
    origin, going round, the lower triangle of Σ n p p' z z'. So each pair of moves has one.
    """
    states, side, half = int(table[len(table) - 1, 0]), table.shape[1], tile[1] >> 1
    departures, spare = half - 1, 2 * half - 1  # entries of the tile that are free
    for begin in range(0, steps, _STEPS):
        end = min(begin + _STEPS, steps)
        steady = _first_steady(x, begin, end, table)
        for first in range(0, states * states, states):
            for t in range(begin, end):
                total = splat(0.0)
                for move in range(first, first + states):
                    total += load(tile, t, move)
                store(tile, t, departures, total)
            for j in range(states):
                move, made = first + j, splat(0.0)
                if table[move, 0] < -1e308:  # forbidden
                    continue
                for t in range(begin, end):
                    made += load(tile, t, move)
                    predicted = load(tile, t, departures) * load(tile, t, half + move)
                    store(tile, t, spare, load(tile, t, move) - predicted)
                sums[move, 0] += lane_sum(made)
                _add_first_moments(x, begin, end, table, tile, sums, move, 1)
                for gap in range(1, (states if 2 * j < states else states - 1) // 2 + 1):
                    other = first + (j + gap) % states
                    if table[other, 0] < -1e308:
                        continue
                    for t in range(begin, end):
                        both = load(tile, t, half + move) * load(tile, t, half + other)
                        store(tile, t, spare, load(tile, t, departures) * both)
                    place = 1 + side + (gap - 1) * (side * (side + 1) // 2)
                    _add_first_moments(x, begin, end, table, tile, sums, move, place)
                    _add_second_moments(
                        x, begin, end, table, tile, sums, move, place + side, steady
                    )


@inline
def _add_first_moments(
    x: Tile, begin: int, end: int, table: Floats, tile: Tile, sums: Floats, move: int, place: int
) -> None:
    """Σ w z, where w is the tile's last entry."""
    total = splat(0.0)
    for t in range(begin, end):
        total += load(tile, t, tile[1] - 1)
    sums[move, place] += lane_sum(total)
    for a in range(1, table.shape[1]):
        total = splat(0.0)
        for t in range(begin, end):
            total += load(tile, t, tile[1] - 1) * _centred(x, table, t, a)
        sums[move, place + a] += lane_sum(total)


@inline
def _add_second_moments(
    x: Tile,
    begin: int,
    end: int,
    table: Floats,
    tile: Tile,
    sums: Floats,
    move: int,
    place: int,
    steady: int,
) -> None:
    """The rest of the triangle of Σ w z z', a column at a time."""
    side = table.shape[1]
    for a in range(1, side):
        for b in range(a, steady):
            total = splat(0.0)
            for t in range(begin, end):
                product = _centred(x, table, t, a) * _centred(x, table, t, b)
                total += load(tile, t, tile[1] - 1) * product
            sums[move, place] += lane_sum(total)
            place += 1
        total = splat(0.0)
        for t in range(begin, end if steady < side else begin):
            total += load(tile, t, tile[1] - 1) * _centred(x, table, t, a)
        for b in range(max(a, steady), side):
            sums[move, place] += lane_sum(total * _centred(x, table, begin, b))
            place += 1


@inline
def _first_steady(x: Tile, begin: int, end: int, table: Floats) -> int:
    """The column from which on none changes in these steps, as those of a sequence's group."""
    steady, is_steady = table.shape[1], True
    while steady > 1 and is_steady:
        change, first = splat(0.0), _centred(x, table, begin, steady - 1)
        for t in range(begin + 1, end):
            gap = _centred(x, table, t, steady - 1) - first
            change = maximum(maximum(gap, -gap), change)
        is_steady = not any_lane(change > 0.0)
        steady -= is_steady
    return steady


@inline
def _centred(x: Tile, table: Floats, t: int, c: int) -> Lanes:
    value = load(x, t, c - 1) - table[len(table) - 1, c]
    return where(value == value, value, 0.0)  # rows beyond the data have none
