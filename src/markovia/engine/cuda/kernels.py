"""What a GPU launches. Each thread has sums of its own, which are then folded in a fixed order."""

import numpy as np
from numba import cuda, types

from markovia.checks import Floats
from markovia.engine import records as r
from markovia.engine.cuda.scalars import WARP
from markovia.engine.kernels.run_chunks import run_chunks
from markovia.engine.records import END_ROWS

FOLD = 32  # rows of sums that one thread adds up


def run_shares(given: r.KernelArguments, memory: tuple[int, int, int, int]) -> None:
    """Each thread runs a share of the chunks, and leaves -1 in `failed` for each that passes.

    The sums have a first axis for the threads. `memory` holds an address, the bytes for each warp,
    where their scratch begins, and its size for each depth.
    """
    work, sums = given.work, given.sums
    thread, threads = cuda.grid(1), len(sums.counts)
    if thread >= threads:
        return
    first, end = len(work.chunks) * thread // threads, len(work.chunks) * (thread + 1) // threads
    address = memory[0] + thread // WARP * memory[1] + thread % WARP * 8
    notes, at = cuda.shared.array(0, types.int64), 2 * cuda.threadIdx.x
    notes[at], notes[at + 1] = address + memory[2], memory[3]

    counts = _cleared(sums.counts[thread])
    for k in range(given.chain.states if work.job == r.Job.EXPECT else 0):
        counts[r.PEAKS, k] = -np.inf
    ends = cuda.local.array((END_ROWS, 1), types.int64)
    own = r.KernelArguments(
        r.Work(
            work.job, work.chunks[first:end], work.warmup, work.failed[first:end], address, ends
        ),
        given.rows,
        given.boundaries,
        given.messages,
        given.chain,
        given.emission,
        given.transition,
        given.results,
        r.SufficientStatistics(
            counts, _cleared(sums.emission[thread]), _cleared(sums.transition[thread])
        ),
    )
    for place in range(first + run_chunks(own), end):
        work.failed[place] = -1


def _cleared(table: Floats) -> Floats:
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            table[i, j] = 0.0
    return table


@cuda.jit
def fold(parts: Floats, stride: int, peaks: int) -> None:
    """Add to every (`FOLD` · stride)th of these matrices those that follow it at that stride.

    In row `peaks` the largest entry is kept.
    """
    threads, rows, columns = parts.shape
    entry = cuda.grid(1)
    first = entry // (rows * columns) * FOLD * stride
    i, j = entry // columns % rows, entry % columns
    if first < threads:
        total = parts[first, i, j]
        for other in range(first + stride, min(first + FOLD * stride, threads), stride):
            total = max(total, parts[other, i, j]) if i == peaks else total + parts[other, i, j]
        parts[first, i, j] = total
