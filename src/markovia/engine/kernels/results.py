"""Take results out of the tiles, back into the caller's row order."""

import math

from markovia.checks import Floats, Integers
from markovia.engine.kernels.bounds import sequence_at
from markovia.engine.primitives.functions import log
from markovia.engine.primitives.lanes import WIDTH, any_lane
from markovia.engine.primitives.team import TEAM, meet, member, share
from markovia.engine.primitives.tiles import DOUBLES, load, peek, pointer, scatter_four, store
from markovia.engine.primitives.uncounted import inner
from markovia.engine.records import BASE, FIRST_ROW, LENGTH, LEVEL, MANTISSA, Job, Tiles
from markovia.engine.semirings import scaled as semiring


@inner
def write_scores(
    tiles: Tiles, bounds: Integers, chunks: Integers, scores: Floats, impossible_rows: Integers
) -> None:
    """After a forward sweep, score each sequence that ends in the window."""
    for lane in range(len(chunks)):
        first = int(peek(tiles.scales, FIRST_ROW, 0, lane))
        end = first + int(peek(tiles.scales, LENGTH, 0, lane))
        sequence, start, impossible_row = sequence_at(bounds, first), first, bounds[-1]
        while start < end:
            stop = min(bounds[sequence + 1], end)
            mantissa = peek(tiles.scales, MANTISSA, stop - 1 - first, lane)
            if stop == bounds[sequence + 1]:
                level = peek(tiles.scales, LEVEL, stop - 1 - first, lane)
                scores[sequence] = level + math.log(mantissa)
            if not semiring.UNDERFLOWS and mantissa == 0 and impossible_row > start:
                impossible_row = start
                while peek(tiles.scales, MANTISSA, impossible_row - first, lane) > 0:
                    impossible_row += 1
            sequence, start = sequence + 1, stop
        impossible_rows[chunks[lane]] = impossible_row


@inner
def read_sweep(tiles: Tiles, job: int, states: int, steps: int) -> None:
    """Leave filtered probabilities, log α or log β in the tile of predictions."""
    for t in share(steps):
        if job == Job.LOG_BETA:
            for k in range(states):
                value = semiring.to_log(semiring.get(tiles.predicted, t, k))
                store(tiles.predicted, t, k, value + load(tiles.scales, BASE, t))
            continue
        total = semiring.constant(semiring.ZERO, 0.0)
        for k in range(states):
            total = semiring.add(total, semiring.get(tiles.joint, t, k))
        inverse = semiring.invert(total)
        for k in range(states):
            belief = semiring.multiply(semiring.get(tiles.joint, t, k), inverse)
            if job == Job.FILTER:
                store(tiles.predicted, t, k, semiring.to_plain(belief))
            else:
                level = load(tiles.scales, LEVEL, t) + log(load(tiles.scales, MANTISSA, t))
                store(tiles.predicted, t, k, semiring.to_log(belief) + level)
    meet()


@inner
def write_table(tiles: Tiles, steps: int, table: Floats) -> None:
    """Copy the rows that each lane owns out of the tile of predictions."""
    states, address = table.shape[1], table.ctypes.data
    first, length = load(tiles.scales, FIRST_ROW, 0), load(tiles.scales, LENGTH, 0)
    source, shared = tiles.predicted, 0
    while states >= 4 and shared < steps and not any_lane(length <= shared):
        for block in range(4 * member(), states, 4 * TEAM):
            k = block if block + 4 <= states else states - 4
            a, b = load(source, shared, k), load(source, shared, k + 1)
            c, d = load(source, shared, k + 2), load(source, shared, k + 3)
            scatter_four(address, first * states, shared * states + k, (a, b, c, d))
        shared += 1
    entries = pointer(address, DOUBLES)
    for begin in range(shared, steps, 16):  # every lane reads the same cache lines
        for lane in range(WIDTH):
            row = int(peek(tiles.scales, FIRST_ROW, 0, lane))
            for t in range(begin, min(begin + 16, int(peek(tiles.scales, LENGTH, 0, lane)))):
                for k in range(states):
                    entries[(row + t) * states + k] = peek(source, t, k, lane)
