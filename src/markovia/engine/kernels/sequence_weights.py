"""Weights that belong to whole sequences: on their first and last states, and on their counts."""

from markovia.checks import Floats, Integers
from markovia.engine.kernels.bounds import sequence_at
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.primitives.team import alone
from markovia.engine.primitives.tiles import peek, poke
from markovia.engine.primitives.uncounted import inner
from markovia.engine.records import FIRST_ROW, SPARE, Tiles


@inner
@alone
def weigh_ends(tiles: Tiles, bounds: Integers, steps: int, logs: Floats, side: int) -> None:
    """Add a row of `logs` to the log densities at each sequence's first row, or on side 1 its last.

    There the guard covers them like any density, however small they are.
    """
    for lane in range(WIDTH):
        first = int(peek(tiles.scales, FIRST_ROW, 0, lane))
        sequence = max(sequence_at(bounds, first), 0)
        while sequence < len(bounds) - 1 and bounds[sequence] < first + steps:
            t = bounds[sequence + side] - side - first
            if 0 <= t < steps:
                for k in range(logs.shape[1]):
                    weight = logs[min(sequence, len(logs) - 1), k]
                    poke(tiles.density, t, k, lane, peek(tiles.density, t, k, lane) + weight)
            sequence += 1


@inner
def spread_weights(tiles: Tiles, bounds: Integers, steps: int, weights: Floats) -> None:
    """Put the weight of each row's sequence into the `SPARE` scales."""
    for lane in range(WIDTH):
        first = int(peek(tiles.scales, FIRST_ROW, 0, lane))
        sequence = sequence_at(bounds, first)
        for t in range(steps):
            if sequence < len(weights) - 1 and first + t >= bounds[sequence + 1]:
                sequence += 1
            poke(tiles.scales, SPARE, t, lane, weights[sequence])
