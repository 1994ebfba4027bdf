"""What a GPU launches. Each thread has sums of its own, which are then folded in a fixed order."""

from typing import Any

import numpy as np
from numba import cuda, types

from markovia.engine.cuda.scalars import WARP
from markovia.engine.kernels.run_chunks import visit
from markovia.engine.records import END_ROWS, EXPECT, PEAKS, Floats, Integers

FOLD = 32  # rows of sums that one thread adds up


def visit_shares(
    job: int,
    warmup: int,
    chunks: Integers,
    failed: Integers,
    given: tuple[Any, ...],
    memory: tuple[int, int, int, int],
) -> None:
    """Each thread visits a share of the chunks, and leaves -1 in `failed` for each sound one.

    The three arrays of sums have a first axis for the threads. `memory` holds an address, the bytes
    for each warp, where their scratch begins, and its size for each depth.
    """
    scores, impossible_rows, table, path, counts, sums, drive_sums, log2_scale = given[4]
    thread, threads = cuda.grid(1), len(counts)
    if thread >= threads:
        return
    first, end = len(chunks) * thread // threads, len(chunks) * (thread + 1) // threads
    address = memory[0] + thread // WARP * memory[1] + thread % WARP * 8
    notes, at = cuda.shared.array(0, types.int64), 2 * cuda.threadIdx.x
    notes[at], notes[at + 1] = address + memory[2], memory[3]

    own = _cleared(counts[thread]), _cleared(sums[thread]), _cleared(drive_sums[thread])
    for k in range(len(log2_scale) if job == EXPECT else 0):
        own[0][PEAKS, k] = -np.inf
    results = (scores, impossible_rows, table, path, own[0], own[1], own[2], log2_scale)
    records = (given[0], given[1], given[2], given[3], results, given[5])
    ends = cuda.local.array((END_ROWS, 1), types.int64)
    order = job, chunks[first:end], warmup, records, failed[first:end], address, ends
    count = visit(order)
    for place in range(first + count, end):
        failed[place] = -1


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
