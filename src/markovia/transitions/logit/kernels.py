"""A softmax over each state's moves, at every step.

Row i · K + j of the table holds the score of the move from i to j at the covariates' centre, and
its slopes. The last row holds K, and then that centre.
"""

from markovia.checks import Floats
from markovia.engine.primitives.functions import exp, log
from markovia.engine.primitives.lanes import Lanes, lane_sum, maximum, splat, where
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
    """With z = (1, centred covariates), add a (C + 2, C + 1) matrix to each move's sums.

    It holds the lower triangle of Σ p z z', where p is how often the matrix predicts the move, and
    then Σ ξ z.
    """
    states, side, half = int(table[len(table) - 1, 0]), table.shape[1], tile[1] >> 1
    for begin in range(0, steps, _STEPS):
        end = min(begin + _STEPS, steps)
        for move in range(states * states):
            first = move - move % states
            made = predicted = splat(0.0)
            for t in range(begin, end):  # the matrices become p
                if move == first:
                    departures = splat(0.0)
                    for other in range(first, first + states):
                        departures += load(tile, t, other)
                    store(tile, t, half - 1, departures)
                p = load(tile, t, half - 1) * load(tile, t, half + move)
                store(tile, t, half + move, p)
                made += load(tile, t, move)
                predicted += p
            sums[move, 0] += lane_sum(predicted)
            sums[move, side * side] += lane_sum(made)
            for a in range(1, side):
                for b in range(1, a + 1):
                    made = predicted = second = splat(0.0)
                    for t in range(begin, end):
                        z = _centred(x, table, t, a)
                        pz = load(tile, t, half + move) * z
                        made += load(tile, t, move) * z
                        predicted += pz
                        second += pz * _centred(x, table, t, b)
                    sums[move, a * side + b] += lane_sum(second)
                sums[move, a * side] += lane_sum(predicted)
                sums[move, side * side + a] += lane_sum(made)


@inline
def _centred(x: Tile, table: Floats, t: int, c: int) -> Lanes:
    value = load(x, t, c - 1) - table[len(table) - 1, c]
    return where(value == value, value, 0.0)  # rows beyond the data have none
