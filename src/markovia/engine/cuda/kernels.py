"""The kernel that runs chunks. Each team has chunks, tiles and sums of its own."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, types

from markovia.engine import records as r
from markovia.engine.cuda.addresses import array_at, pointer
from markovia.engine.cuda.scalars import KERNELS, NOTES, SCRATCH, SCRATCH_BYTES, TEAMS
from markovia.engine.kernels.run_chunks import run_chunks
from markovia.engine.primitives.team import TEAM, WARP, member, share
from markovia.engine.primitives.tiles import BYTES, DOUBLES, WORDS
from markovia.engine.records import END_ROWS

# What is left in `Work.failed` in the place of a chunk, unless it fails the guard.
PASSED = -1
UNFINISHED = -2  # an error ends a thread in silence, and leaves this mark

# Bound for each `Variant`. `OUTER` has the numbers that stand for the addresses of its kernels.
JOB, STATES, ARE_LOGS, OUTER = 0, 0, (False, False), (0, 0, 0, 0)


class Teams(NamedTuple):
    """Where the teams of a launch work."""

    number: int
    memory: int  # the address of the first warp's tiles
    warp_bytes: int
    scratch: int  # where in a warp's bytes its scratch begins
    scratch_bytes: int  # for each member and each depth of kernels
    depths: int
    sums_bytes: int  # a team's counts, and then the sums of its components for each member
    member_bytes: int  # of those sums
    kernels: int  # the address of a list of the addresses of `Variant.listed`


def run_shares(given: Any, teams: Teams) -> None:
    """Of n teams, the i-th runs chunks i, i + n and so on. It passes over any negative ones.

    `given` is like `KernelArguments`, but with an address and a shape for each array, and with the
    sums of the first member, which must be zeros.
    """
    warp, seat = cuda.grid(1) // WARP, cuda.grid(1) % TEAMS
    team = warp * TEAMS + seat
    if team >= teams.number:
        return
    memory = teams.memory + warp * teams.warp_bytes + 8 * seat
    notes, at = cuda.shared.array(0, types.int64), NOTES * cuda.threadIdx.x
    notes[at + SCRATCH] = memory + teams.scratch + member() * teams.depths * teams.scratch_bytes
    notes[at + SCRATCH_BYTES] = teams.scratch_bytes
    notes[at + KERNELS] = teams.kernels

    chunks, marks = array_at(*given.work.chunks, WORDS), array_at(*given.work.failed, WORDS)
    # The first member has a part in every step, so any error ends it too.
    for place in range(team, len(chunks) if member() == 0 else 0, teams.number):
        marks[place] = UNFINISHED

    states, skipped = STATES if STATES else given.chain.states, team * teams.sums_bytes
    further = skipped + member() * teams.member_bytes
    counts, emission, transition = given.sums
    counted = (states + r.COUNT_ROWS if JOB == r.Job.EXPECT else 0, states)
    sums = r.SufficientStatistics(
        array_at(counts[0] + skipped, counted, DOUBLES),
        array_at(emission[0] + further, emission[1], DOUBLES),
        array_at(transition[0] + further, transition[1], DOUBLES),
    )
    for k in share(states if JOB == r.Job.EXPECT else 0):
        sums.counts[r.PEAKS, k] = -math.inf

    rows, boundaries, chain, results = given.rows, given.boundaries, given.chain, given.results
    sides = 2, given.messages.found[1][1], states + 1, 2
    chunk, failed = cuda.local.array(1, types.int64), cuda.local.array(1, types.int64)
    ends = cuda.local.array((END_ROWS, 1), types.int64)
    own = r.KernelArguments(
        r.Work(JOB, chunk, max(given.work.warmup, 0), failed, memory, ends),
        r.Rows(
            array_at(*rows.raw, BYTES),
            rows.dtype,
            rows.columns,
            rows.known,
            rows.transition,
            array_at(*rows.bounds, WORDS),
            (-math.inf, math.inf, False),
            array_at(*rows.weights, DOUBLES),
            array_at(*rows.known_sets, DOUBLES),
        ),
        r.Boundaries(
            array_at(*boundaries.rows, WORDS),
            array_at(*boundaries.inside, np.bool_),
            boundaries.span,
        ),
        r.BoundaryMessages(
            array_at(given.messages.assumed[0], sides, DOUBLES),
            array_at(given.messages.found[0], sides, DOUBLES),
        ),
        r.ChainTables(
            states,
            array_at(*chain.layout, DOUBLES),
            array_at(chain.arrivals[0], (chain.arrivals[1][0], states), DOUBLES),
            chain.log_shift,
            array_at(*chain.log_starts, DOUBLES),
            array_at(*chain.log_ends, DOUBLES),
            array_at(*chain.emission_of_state, WORDS),
            TEAM,
        ),
        r.KernelPair(OUTER[0], OUTER[1], array_at(*given.emission.table, DOUBLES), ARE_LOGS[0]),
        r.KernelPair(OUTER[2], OUTER[3], array_at(*given.transition.table, DOUBLES), ARE_LOGS[1]),
        r.Results(
            array_at(*results.scores, DOUBLES),
            array_at(*results.impossible_rows, WORDS),
            array_at(*results.table, DOUBLES),
            array_at(*results.path, WORDS),
            array_at(results.log2_scale[0], (states,), DOUBLES),
            results.seed,
        ),
        sums,
    )
    for place in range(team, len(chunks), teams.number):
        chunk[0] = chunks[place]
        fails = chunk[0] >= 0 and run_chunks(own) != 0
        if member() == 0:
            marks[place] = chunk[0] if fails else PASSED
    if JOB == r.Job.EXPECT and TEAM > 1:
        _add_members_sums(emission[0] + skipped, teams.member_bytes // 8)


def _add_members_sums(address: int, size: int) -> None:
    """To those of the first."""
    sums = pointer(address, DOUBLES)
    for entry in share(size):
        for other in range(1, TEAM):
            sums[entry] += sums[other * size + entry]
