"""Do one job on a list of chunks: one in each lane, a batch of `WIDTH` at a time.

A chunk that ends within a sequence also sees the first row of the next, so neighbours share the
row at their boundary. It is there that their predictions are compared.
"""

from functools import cache
from types import ModuleType

import numpy as np
from numba import types

from markovia.checks import Integers
from markovia.engine import records as r
from markovia.engine.kernels.arguments import read
from markovia.engine.kernels.backtrack import backtrack, record_ends
from markovia.engine.kernels.calls import run_kernel
from markovia.engine.kernels.chain import Chain, chain_at
from markovia.engine.kernels.draw import draw_path
from markovia.engine.kernels.messages import enter, latest, sweep_between
from markovia.engine.kernels.posterior import (
    combine,
    count_ends,
    count_states,
    count_transitions,
    pool_posteriors,
    write_pairwise,
)
from markovia.engine.kernels.predictions import read_predictions, write_row_scores
from markovia.engine.kernels.results import read_sweep, write_scores, write_table
from markovia.engine.kernels.sequence_weights import spread_weights
from markovia.engine.kernels.sequential_pass import sequential_pass
from markovia.engine.kernels.tile_layout import lay_out_tiles, without_joints
from markovia.engine.kernels.time_varying import count_varying_transitions
from markovia.engine.kernels.warmup import warm_inside, warm_outside
from markovia.engine.kernels.window import open_window
from markovia.engine.primitives.compiler import callback
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.primitives.team import meet
from markovia.engine.primitives.tiles import poke, stay_rolled
from markovia.engine.primitives.uncounted import inner, merged, uncounted
from markovia.engine.records import BACKWARD, FORWARD, Job, Tiles, compiled_directions
from markovia.engine.semirings import max_plus
from markovia.engine.semirings import scaled as semiring

DECODES = False  # bound to true along with the max-plus semiring
DRAWS = False  # bound to true for `Job.DRAW`, which other jobs need not wait to compile
TIME_VARYING = False  # bound to true for a transition that a kernel fills in
SIDE_BY_SIDE = True  # bound to false where a batch has only one lane


@cache
def compiled_for(semiring: ModuleType, time_varying: bool, draws: bool = False) -> int:
    """The address of `run_chunks`, compiled for a semiring and a kind of transition."""
    names = {"semiring": semiring, "DECODES": semiring is max_plus, "TIME_VARYING": time_varying}
    return int(callback(run_chunks, types.int64(types.int64), DRAWS=draws, **names).address)


@uncounted
def run_chunks(address: int | r.KernelArguments) -> int:
    """Run on the `KernelArguments` at an address; a GPU passes the record itself.

    Returns how many chunks failed the guard. Those have added to no sum. In a sequential run, all
    chunks after a failure fail too.
    """
    stay_rolled()
    arguments = read(address)
    job, chunks, warmup, failed, memory, ends = arguments.work
    rows, boundaries, messages = arguments.rows, arguments.boundaries, arguments.messages
    states, layout, results = arguments.chain.states, arguments.chain.layout, arguments.results
    from_logs = arguments.emission.is_log
    tiles = lay_out_tiles(memory, boundaries.span, rows.columns, states, semiring.ROWS, from_logs)
    swept = without_joints(tiles, 0, semiring.ROWS) if job == Job.SCORE else tiles
    low, high = compiled_directions(job)
    chains = (
        chain_at(int(np.int64(layout[low].ctypes.data)), states, tiles.transitions),
        chain_at(int(np.int64(layout[high].ctypes.data)), states, tiles.transitions),
    )
    is_sequential = warmup == r.SEQUENTIAL
    batches = (len(chunks) + WIDTH - 1) // WIDTH
    failures = 0
    reached = -1  # the boundary whose message the last batch has found

    for turn in range(batches):
        begin = WIDTH * (turn if low == FORWARD else batches - 1 - turn)
        batch = chunks[begin : begin + WIDTH]
        steps = _find_ends(batch, boundaries, ends)
        holds = not (is_sequential and failures)  # the guard, so far

        # Lanes can warm up on each other's rows, if it is known how the first of them enters.
        fits = SIDE_BY_SIDE and 0 < warmup < steps and latest(ends[FORWARD]) >= 0
        is_closed = ends[BACKWARD, len(batch) - 1] < 0
        warms_inside = (
            fits and job != Job.WARM_UP and (ends[FORWARD, 0] < 0 or batch[0] == reached),
            # A path is traced from there through all the lanes, and a drawn one needs no β.
            DRAWS or (is_closed and (fits or DECODES)),
        )
        for direction in range(low, high + 1):
            if holds and not warms_inside[direction]:
                outcome = warm_outside(tiles, arguments, chains[direction], direction)
                if outcome == r.OUT_OF_SUPPORT:
                    return r.OUT_OF_SUPPORT
                holds = outcome > 0

        if holds and job != Job.WARM_UP:
            _start_lanes(tiles, boundaries.rows, batch)
            if not open_window(tiles, arguments, steps):
                return r.OUT_OF_SUPPORT
            last = FORWARD if DECODES or DRAWS else high
            for direction in range(low, last + 1):
                if holds and warms_inside[direction]:
                    chain = chains[direction]
                    holds = warm_inside(tiles, messages, chain, direction, warmup, steps, ends)
            for direction in range(low, last + 1):
                chain, entries, exits = chains[direction], ends[direction], ends[1 - direction]
                assumed, found = messages.assumed[direction], messages.found[direction]
                if SIDE_BY_SIDE and holds and is_sequential:
                    across = int(np.int64(layout[2 + direction].ctypes.data))
                    holds = sequential_pass(tiles, across, direction, steps, found, assumed, ends)
                if holds:
                    holds = sweep_between(
                        swept, chain, direction, steps, assumed, entries, found, exits
                    )
                if holds and direction == FORWARD:
                    write_scores(tiles, rows.bounds, batch, results.scores, results.impossible_rows)
            if DRAWS:
                if holds and job == Job.DRAW:
                    draw_path(tiles, arguments, chains[BACKWARD], steps)
                    record_ends(tiles, steps, messages, ends)
            elif DECODES and job == Job.DECODE:
                ahead = messages.assumed[BACKWARD]
                enter(tiles, chains[BACKWARD], BACKWARD, steps - 1, 0, ahead, ends[BACKWARD])
                backtrack(tiles, arguments.chain.arrivals, steps, ends, results.path)
                record_ends(tiles, steps, messages, ends)
            elif not DECODES and holds and job != Job.SCORE and job != Job.LOOK_BACK:
                holds = _conclude(job, tiles, arguments, chains[high], steps)

        meet()
        reached = batch[-1] + 1 if holds else -1
        for chunk in batch:
            failed[failures] = chunk
            failures += not holds
    if job == Job.EXPECT:
        count_states(arguments.sums.counts)
    return failures


@merged
def _conclude(
    job: int, tiles: Tiles, arguments: r.KernelArguments, chain: Chain, steps: int
) -> bool:
    """Turn the sweeps, the last of which used `chain`, into results. False if the guard fails."""
    stay_rolled()
    rows, results, sums = arguments.rows, arguments.results, arguments.sums
    is_weighted = job == Job.EXPECT and len(rows.weights) > 0
    if is_weighted:
        spread_weights(tiles, rows.bounds, steps, rows.weights)
    if Job.PREDICT <= job <= Job.ROW_SCORE:
        read_predictions(tiles, arguments, chain, job, steps)
    elif job < Job.SMOOTH or job == Job.LOG_BETA:
        read_sweep(tiles, job, chain.states, steps)
    elif not combine(tiles, steps, results.log2_scale, is_weighted, sums.counts):
        return False
    if job == Job.PAIRWISE:
        write_pairwise(tiles, chain, steps, rows.bounds, results.table)
    elif job == Job.ROW_SCORE:
        write_row_scores(tiles, results.table)
    elif len(results.table):
        write_table(tiles, steps, results.table)
    if job != Job.EXPECT:
        return True

    for side in range(2 if arguments.chain.log_ends.size else 1):
        count_ends(tiles, steps, sums.counts, side)
    transition, emission = arguments.transition, arguments.emission
    if TIME_VARYING:
        count_varying_transitions(tiles, transition, rows.transition, steps, sums)
    else:
        count_transitions(tiles, chain, steps, sums.counts)
    if emission.statistics:
        gamma = pool_posteriors(tiles, steps, arguments.chain.emission_of_state)
        run_kernel(emission.statistics, tiles.x, steps, emission.table, gamma, sums.emission)
    return True


@inner
def _find_ends(batch: Integers, boundaries: r.Boundaries, ends: Integers) -> int:
    """Fill in `Work.ends`, and return the number of steps that the batch needs."""
    stay_rolled()
    rows, inside, steps = boundaries.rows, boundaries.inside, 0
    for lane in range(WIDTH):
        ends[FORWARD, lane] = ends[BACKWARD, lane] = ends[r.NO_BOUNDARIES, lane] = -1
        if lane < len(batch):
            chunk = batch[lane]
            for side in range(2):
                if inside[chunk + side]:
                    ends[side, lane] = chunk + side
            steps = max(steps, rows[chunk + 1] - rows[chunk] + inside[chunk + 1])
    return steps


@inner
def _start_lanes(tiles: Tiles, boundary_rows: Integers, batch: Integers) -> None:
    """Start each lane's window on its chunk. Idle lanes read the first's rows, with length zero."""
    for lane in range(WIDTH):
        first = last = boundary_rows[batch[0]]
        if lane < len(batch):
            first, last = boundary_rows[batch[lane]], boundary_rows[batch[lane] + 1]
        poke(tiles.scales, r.FIRST_ROW, 0, lane, first)
        poke(tiles.scales, r.LENGTH, 0, lane, last - first)
