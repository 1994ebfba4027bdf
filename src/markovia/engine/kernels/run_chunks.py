"""Do one job on a list of chunks, one in each lane, a block of `WIDTH` at a time.

A chunk that ends within a sequence also sees the first row of the next, so neighbours share the
row at their boundary. It is there that their predictions are compared.
"""

from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from numba import types

from markovia.engine import records as r
from markovia.engine.kernels.arguments import recall
from markovia.engine.kernels.backtrack import backtrack, record_ends
from markovia.engine.kernels.calls import run_kernel
from markovia.engine.kernels.chain import Chain, chain_at
from markovia.engine.kernels.messages import enter, latest, travel
from markovia.engine.kernels.posterior import (
    combine,
    count_moves,
    count_starts,
    total_weights,
    write_pairwise,
)
from markovia.engine.kernels.results import read_sweep, write_scores, write_table
from markovia.engine.kernels.sequential_pass import lead
from markovia.engine.kernels.tile_layout import lay_out_tiles, passing
from markovia.engine.kernels.time_varying import count_driven_moves
from markovia.engine.kernels.warmup import warm_inside, warm_outside
from markovia.engine.kernels.window import open_window
from markovia.engine.primitives.compiler import callback
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.primitives.tiles import poke, stay_rolled
from markovia.engine.primitives.uncounted import inner, merged, uncounted
from markovia.engine.records import BACKWARD, FORWARD, Integers, Tiles, compiled_directions
from markovia.engine.semirings import max_plus
from markovia.engine.semirings import scaled as semiring

DECODES = False  # bound to true along with the max_plus semiring
TIME_VARYING = False  # bound to true for a transition that depends on covariates
SIDE_BY_SIDE = True  # bound to false where a block has only one lane


@cache
def visitor(semiring: ModuleType, time_varying: bool) -> int:
    """The address of `visit`, compiled for a semiring and a kind of transition."""
    names = {"semiring": semiring, "DECODES": semiring is max_plus, "TIME_VARYING": time_varying}
    return int(callback(visit, types.int64(types.int64), **names).address)


@uncounted
def visit(order: Any) -> int:
    """Returns how many chunks failed the guard, having added to no sum, and lists them.

    With an `warmup`, each lane first warms up on that many rows to get the vectors at its boundaries.
    With none, it takes them from `messages.assumed`. `IN_ORDER`, consecutive chunks hand them on,
    and all that follow a failure fail too. `memory` and `ends` are the thread's own.
    """
    stay_rolled()
    job, chunks, warmup, records, failed, memory, ends = recall(order)
    rows, boundaries, emitter = (
        r.Rows(*records[0]),
        r.Boundaries(*records[1]),
        r.Emitter(*records[2]),
    )
    messages, results = r.BoundaryMessages(*records[3]), r.Results(*records[4])
    layout, arrivals, drive = records[5]
    given, states = (
        r.Given(rows, boundaries, emitter, messages, results, drive),
        len(results.log2_scale),
    )
    tiles = lay_out_tiles(
        memory, boundaries.span, rows.columns, states, semiring.ROWS, emitter.is_log
    )
    swept = passing(tiles, 0, semiring.ROWS) if job == r.SCORE else tiles
    low, high = compiled_directions(job)
    chains = (
        chain_at(int(np.int64(layout[low].ctypes.data)), states, tiles.moves),
        chain_at(int(np.int64(layout[high].ctypes.data)), states, tiles.moves),
    )
    in_order, blocks = warmup == r.IN_ORDER, (len(chunks) + WIDTH - 1) // WIDTH
    failures, reached = 0, -1  # the boundary that the block before has found its way to

    for turn in range(blocks):
        begin = WIDTH * (turn if low == FORWARD else blocks - 1 - turn)
        block = chunks[begin : begin + WIDTH]
        steps = _find_ends(block, boundaries.rows, boundaries.inside, ends)
        sound = not (in_order and failures)

        # Lanes need not look outside the block if it is known how the first of them enters.
        fits = SIDE_BY_SIDE and 0 < warmup < steps and latest(ends[FORWARD]) >= 0
        is_closed = ends[BACKWARD, len(block) - 1] < 0
        inside = (
            fits and job != r.WARM_UP and (ends[FORWARD, 0] < 0 or block[0] == reached),
            is_closed and (fits or DECODES),  # a path is traced from there through all the lanes
        )
        for direction in range(low, high + 1):
            if sound and not inside[direction]:
                outcome = warm_outside(tiles, given, chains[direction], direction, warmup, ends)
                if outcome == r.OUT_OF_SUPPORT:
                    return r.OUT_OF_SUPPORT
                sound = outcome > 0

        if sound and job != r.WARM_UP:
            _own(tiles, boundaries.rows, block)
            if not open_window(tiles, given, steps):
                return r.OUT_OF_SUPPORT
            last = FORWARD if DECODES else high
            for direction in range(low, last + 1):
                if sound and inside[direction]:
                    chain = chains[direction]
                    sound = warm_inside(tiles, messages, chain, direction, warmup, steps, ends)
            for direction in range(low, last + 1):
                chain, entries, exits = chains[direction], ends[direction], ends[1 - direction]
                assumed, found = messages.assumed[direction], messages.found[direction]
                if SIDE_BY_SIDE and sound and in_order:
                    across = int(np.int64(layout[2 + direction].ctypes.data))
                    sound = lead(tiles, across, direction, steps, found, assumed, ends)
                if sound:
                    sound = travel(swept, chain, direction, steps, assumed, entries, found, exits)
                if sound and direction == FORWARD:
                    write_scores(tiles, rows.bounds, block, results.scores, results.impossible_rows)
            if DECODES and job == r.DECODE:
                ahead = messages.assumed[BACKWARD]
                enter(tiles, chains[BACKWARD], BACKWARD, steps - 1, 0, ahead, ends[BACKWARD])
                backtrack(tiles, arrivals, steps, ends, results.path)
                record_ends(tiles, steps, messages, ends)
            elif not DECODES and sound and job != r.SCORE and job != r.LOOK_BACK:
                sound = _conclude(job, tiles, given, chains[high], steps)

        reached = block[-1] + 1 if sound else -1
        for chunk in block:
            failed[failures] = chunk
            failures += not sound
    if job == r.EXPECT:
        total_weights(results.counts)
    return failures


@merged
def _conclude(job: int, tiles: Tiles, given: r.Given, chain: Chain, steps: int) -> bool:
    """Turn the sweeps, the last of which used `chain`, into the job's results."""
    stay_rolled()
    emitter, results = given.emitter, given.results
    if job < r.SMOOTH or job == r.LOG_BETA:
        read_sweep(tiles, job, chain.states, steps)
    elif not combine(tiles, steps, results.log2_scale, results.counts):
        return False
    if job == r.PAIRWISE:
        write_pairwise(tiles, chain, steps, given.rows.bounds, results.table)
    elif len(results.table):
        write_table(tiles, steps, results.table)
    if job == r.EXPECT:
        count_starts(tiles, steps, results.counts)
        if TIME_VARYING:
            count_driven_moves(tiles, given.drive, steps, results.counts, results.drive_sums)
        else:
            count_moves(tiles, chain, steps, results.counts)
        if emitter.statistics:
            weights, sums = tiles.predicted, results.sums
            run_kernel(emitter.statistics, tiles.x, steps, emitter.parameters, weights, sums)
    return True


@inner
def _find_ends(block: Integers, boundary_rows: Integers, inside: np.ndarray, ends: Integers) -> int:
    """Fill in `ends`, and return the number of steps that the block needs."""
    stay_rolled()
    steps = 0
    for lane in range(WIDTH):
        ends[FORWARD, lane] = ends[BACKWARD, lane] = ends[r.NO_BOUNDARIES, lane] = -1
        if lane < len(block):
            chunk = block[lane]
            for side in range(2):
                if inside[chunk + side]:
                    ends[side, lane] = chunk + side
            steps = max(steps, boundary_rows[chunk + 1] - boundary_rows[chunk] + inside[chunk + 1])
    return steps


@inner
def _own(tiles: Tiles, boundary_rows: Integers, block: Integers) -> None:
    """Start each lane's window on its chunk. Idle lanes shadow the first, and own nothing."""
    for lane in range(WIDTH):
        first = last = boundary_rows[block[0]]
        if lane < len(block):
            first, last = boundary_rows[block[lane]], boundary_rows[block[lane] + 1]
        poke(tiles.scales, r.FIRST_ROW, 0, lane, first)
        poke(tiles.scales, r.LENGTH, 0, lane, last - first)
