"""Do one job on a list of stretches, one in each lane, a block of `WIDTH` at a time.

A stretch that ends within a sequence also sees the first row of the next, so neighbours share the
row at their cut. It is there that their predictions are compared.
"""

from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from numba import types

from markovia.engine import records as r
from markovia.engine.kernels.backtrack import backtrack, record_ends
from markovia.engine.kernels.carving import carve, forgetful
from markovia.engine.kernels.chain import Chain, chain_at
from markovia.engine.kernels.drive import count_driven_moves, fill_moves
from markovia.engine.kernels.emitters import run_kernel
from markovia.engine.kernels.lead import lead
from markovia.engine.kernels.orders import recall
from markovia.engine.kernels.posterior import (
    combine,
    count_moves,
    count_starts,
    total_weights,
    write_pairwise,
)
from markovia.engine.kernels.report import read_sweep, write_scores, write_table
from markovia.engine.kernels.seams import enter, leave
from markovia.engine.kernels.sweep import sweep
from markovia.engine.kernels.window import open_window
from markovia.engine.primitives.compiler import callback, inner
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.primitives.tiles import poke, stay_rolled
from markovia.engine.records import BACKWARD, FORWARD, Floats, Integers, Tiles, compiled_directions
from markovia.engine.rings import scaled as ring
from markovia.engine.rings import tropical

DECODES = False  # bound to true along with the tropical ring
DRIVEN = False  # bound to true for a transition that depends on covariates
LEADS = True  # bound to false where there is only one lane
_NO_CUTS = 2  # a third row of `ends`, which sets every lane to guess


@cache
def visitor(ring: ModuleType, driven: bool) -> int:
    """The address of `visit`, compiled for a ring and a kind of transition."""
    names = {"ring": ring, "DECODES": ring is tropical, "DRIVEN": driven}
    return int(callback(visit, types.int64(types.int64), **names).address)


def visit(order: Any) -> int:
    """Returns how many stretches failed the guard, having added to no sum, and lists them.

    With an `overlap`, each lane first warms up on that many rows to get the vectors at its cuts.
    With none, it takes them from `seams.assumed`. `IN_ORDER`, consecutive stretches hand them on,
    and all that follow a failure fail too. `memory` and `ends` are the thread's own.
    """
    stay_rolled()
    job, stretches, overlap, given, failed, memory, ends = recall(order)
    rows, cuts, emitter = r.Rows(*given[0]), r.Cuts(*given[1]), r.Emitter(*given[2])
    seams, results = r.Seams(*given[3]), r.Results(*given[4])
    layout, arrivals, drive = given[5]
    states = len(results.lifts)
    tiles = carve(memory, cuts.span, rows.columns, states, ring.ROWS, emitter.is_log)
    passing = forgetful(tiles) if ring.ROWS == 1 else tiles
    swept = passing if job == r.SCORE else tiles
    low, high = compiled_directions(job)
    chains = (
        chain_at(int(np.int64(layout[low].ctypes.data)), states, tiles.moves),
        chain_at(int(np.int64(layout[high].ctypes.data)), states, tiles.moves),
    )
    failures, in_order, blocks = 0, overlap == r.IN_ORDER, (len(stretches) + WIDTH - 1) // WIDTH

    for turn in range(blocks):
        begin = WIDTH * (turn if low == FORWARD else blocks - 1 - turn)
        block = stretches[begin : begin + WIDTH]
        steps = _find_ends(block, cuts.rows, cuts.inside, ends)
        sound = not (in_order and failures)

        for direction in range(low, high + 1):
            chain, vectors, entry = chains[direction], seams.assumed[direction], ends[direction]
            left = overlap if _latest(entry) >= 0 else 0
            if DECODES and direction == BACKWARD and not cuts.inside[block[-1] + 1]:
                left = 0  # the path is traced from a true end, through all the lanes
            while sound and left > 0:
                size = min(left, cuts.span)
                _aim(tiles, cuts.rows, entry, -left if direction == FORWARD else left - size)
                if not open_window(tiles, rows, emitter, states, size + 1, results.sums):
                    return r.STRAY
                if DRIVEN:
                    fill_moves(tiles, drive, states, size + 1)
                start = ends[_NO_CUTS] if left == overlap else entry
                sound = _travel(passing, chain, direction, size + 1, vectors, start, vectors, entry)
                left -= size

        if sound and job != r.WARM_UP:
            _own(tiles, cuts.rows, block)
            if not open_window(tiles, rows, emitter, states, steps, results.sums):
                return r.STRAY
            if DRIVEN:
                fill_moves(tiles, drive, states, steps)
            for direction in range(low, 1 if DECODES else high + 1):
                chain, entry, exits = chains[direction], ends[direction], ends[1 - direction]
                assumed, found = seams.assumed[direction], seams.found[direction]
                if LEADS and sound and in_order:
                    across = int(np.int64(layout[2 + direction].ctypes.data))
                    sound = lead(tiles, across, direction, steps, found, assumed, ends)
                sound = sound and _travel(
                    swept, chain, direction, steps, assumed, entry, found, exits
                )
                if sound and direction == FORWARD:
                    write_scores(tiles, rows.bounds, block, results.scores, results.dead_rows)
            if DECODES and job == r.DECODE:
                ahead = seams.assumed[BACKWARD]
                enter(tiles, chains[BACKWARD], BACKWARD, steps - 1, 0, ahead, ends[BACKWARD])
                backtrack(tiles, arrivals, steps, ends, results.path)
                record_ends(tiles, steps, seams, ends)
            elif not DECODES and sound and job != r.SCORE and job != r.LOOK_BACK:
                sound = _conclude(job, tiles, steps, rows.bounds, chain, emitter, drive, results)

        for stretch in block:
            failed[failures] = stretch
            failures += not sound
    if job == r.EXPECT:
        total_weights(results.counts)
    return failures


@inner
def _travel(
    tiles: Tiles,
    chain: Chain,
    direction: int,
    steps: int,
    source: Floats,
    entries: Integers,
    target: Floats,
    exits: Integers,
) -> bool:
    """Sweep a window from the `source` vectors at one set of cuts to the `target` at another."""
    stay_rolled()
    first, last = (0, steps - 1) if direction == FORWARD else (steps - 1, 0)
    if not enter(tiles, chain, direction, first, first, source, entries):
        return False
    if not sweep(tiles, chain, direction, steps):
        return False
    if _latest(exits) >= 0:
        leave(tiles, last, last & 1, target, exits)
    return True


@inner
def _conclude(
    job: int,
    tiles: Tiles,
    steps: int,
    bounds: Integers,
    chain: Chain,
    emitter: r.Emitter,
    drive: Floats,
    results: r.Results,
) -> bool:
    """Turn the sweeps, the last of which used `chain`, into the job's results."""
    stay_rolled()
    if job < r.SMOOTH or job == r.LOG_BETA:
        read_sweep(tiles, job, chain.states, steps)
    elif not combine(tiles, steps, results.lifts, results.counts):
        return False
    if job == r.PAIRWISE:
        write_pairwise(tiles, chain, steps, bounds, results.table)
    elif len(results.table):
        write_table(tiles, steps, results.table)
    if job == r.EXPECT:
        count_starts(tiles, steps, results.counts)
        if DRIVEN:
            count_driven_moves(tiles, drive, steps, results.counts, results.drive_sums)
        else:
            count_moves(tiles, chain, steps, results.counts)
        if emitter.statistics:
            weights, sums = tiles.predicted, results.sums
            run_kernel(emitter.statistics, tiles.x, steps, emitter.parameters, weights, sums)
    return True


@inner
def _find_ends(block: Integers, cut_rows: Integers, inside: np.ndarray, ends: Integers) -> int:
    """Fill in `ends`, and return the number of steps that the block needs."""
    stay_rolled()
    steps = 0
    for lane in range(WIDTH):
        ends[FORWARD, lane] = ends[BACKWARD, lane] = ends[_NO_CUTS, lane] = -1
        if lane < len(block):
            stretch = block[lane]
            for side in range(2):
                if inside[stretch + side]:
                    ends[side, lane] = stretch + side
            steps = max(steps, cut_rows[stretch + 1] - cut_rows[stretch] + inside[stretch + 1])
    return steps


@inner
def _latest(ends: Integers) -> int:
    """The last of these cuts, or -1 if there is none."""
    latest = -1
    for cut in ends:
        latest = cut if cut > latest else latest
    return latest


@inner
def _aim(tiles: Tiles, cut_rows: Integers, ends: Integers, offset: int) -> None:
    """Start each lane's window near its cut. Lanes without one shadow a lane that has."""
    spare = _latest(ends)
    for lane in range(WIDTH):
        cut = ends[lane] if ends[lane] >= 0 else spare
        poke(tiles.scales, r.FIRST_ROW, 0, lane, cut_rows[cut] + offset)


@inner
def _own(tiles: Tiles, cut_rows: Integers, block: Integers) -> None:
    """Start each lane's window on its stretch. Idle lanes shadow the first, and own nothing."""
    for lane in range(WIDTH):
        first = last = cut_rows[block[0]]
        if lane < len(block):
            first, last = cut_rows[block[lane]], cut_rows[block[lane] + 1]
        poke(tiles.scales, r.FIRST_ROW, 0, lane, first)
        poke(tiles.scales, r.LENGTH, 0, lane, last - first)
