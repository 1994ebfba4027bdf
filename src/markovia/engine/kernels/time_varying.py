"""Transitions that covariates drive: a softmax over each state's moves, at every step.

Row i·K + j of the `drive` table holds the intercept and slopes of the move from i to j, and its
last row the centre of the covariates. These are the last columns of x. Step t of the tile of moves
holds the matrix for the move into row t, and then a zero.
"""

from markovia.engine.primitives.functions import exp, log
from markovia.engine.primitives.lanes import Lanes, lane_sum, maximum, splat, where
from markovia.engine.primitives.tiles import load, store
from markovia.engine.primitives.uncounted import inline, inner
from markovia.engine.records import BREAK, SPARE, Floats, Tiles
from markovia.engine.semirings import scaled as semiring


@inner
def fill_moves(tiles: Tiles, drive: Floats, states: int, steps: int) -> None:
    """The matrices for steps 0 to `steps`, inclusive."""
    moves = tiles.moves
    for t in range(steps + 1):
        semiring.put(moves, t, states * states, semiring.constant(semiring.ZERO, 0.0))
        for first in range(0, states * states, states):
            top, total = splat(-1e308), splat(0.0)
            for move in range(first, first + states):
                score = splat(drive[move, 0])
                for c in range(1, drive.shape[1]):
                    score += drive[move, c] * _centred(tiles, drive, t, c)
                store(moves, t, move, score)
                top = maximum(score, top)
            for move in range(first, first + states):
                score = load(moves, t, move) - top
                share = exp(score)
                total += share
                store(moves, t, move, share if semiring.UNDERFLOWS else score)
            divisor = 1.0 / total if semiring.UNDERFLOWS else log(total)
            for move in range(first, first + states):
                if semiring.UNDERFLOWS:
                    store(moves, t, move, load(moves, t, move) * divisor)
                else:
                    semiring.put(moves, t, move, semiring.from_log(load(moves, t, move) - divisor))


@inner
def count_driven_moves(
    tiles: Tiles, drive: Floats, steps: int, counts: Floats, sums: Floats
) -> None:
    """Add up a combined window's expected moves and, with z = (1, centred covariates), moments.

    For each move, `sums` gets a (C + 2, C + 1) matrix: the lower triangle of Σ p z z', where p is
    how often the matrix predicts the move, and then Σ ξ z.
    """
    states, side, ahead, scales = counts.shape[1], drive.shape[1], tiles.ahead, tiles.scales
    for begin in range(1, steps, 32):
        end = min(begin + 32, steps)
        for move in range(states * states):
            i, j = move // states, move % states
            made = predicted = splat(0.0)
            for t in range(begin, end):
                chance = semiring.get(tiles.moves, t, move)
                ends = semiring.multiply(
                    semiring.get(tiles.joint, t - 1, i), semiring.get(ahead, t, j)
                )
                xi = semiring.to_plain(semiring.multiply(ends, chance))
                origin = where(load(scales, BREAK, t) > 0.0, 0.0, load(tiles.predicted, t - 1, i))
                p = origin * semiring.to_plain(chance)
                store(scales, SPARE, t - begin, xi)
                store(scales, SPARE + 1, t - begin, p)
                made, predicted = made + xi, predicted + p
            counts[i, j] += lane_sum(made)
            sums[move, 0] += lane_sum(predicted)
            sums[move, side * side] += lane_sum(made)
            for a in range(1, side):
                for b in range(1, a + 1):
                    made = predicted = second = splat(0.0)
                    for t in range(begin, end):
                        z = _centred(tiles, drive, t, a)
                        pz = load(scales, SPARE + 1, t - begin) * z
                        made, predicted = made + load(scales, SPARE, t - begin) * z, predicted + pz
                        second += pz * _centred(tiles, drive, t, b)
                    sums[move, a * side + b] += lane_sum(second)
                sums[move, a * side] += lane_sum(predicted)
                sums[move, side * side + a] += lane_sum(made)


@inline
def _centred(tiles: Tiles, drive: Floats, t: int, c: int) -> Lanes:
    value = load(tiles.x, t, tiles.x[1] - drive.shape[1] + c) - drive[len(drive) - 1, c]
    return where(value == value, value, 0.0)  # rows beyond the data have none
