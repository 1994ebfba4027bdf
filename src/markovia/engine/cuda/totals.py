"""Sums and checks over a whole pass, on the card.

No thread writes what another of its launch reads, and the order of every sum is fixed by the sizes.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from markovia.checks import Floats
from markovia.engine import records as r
from markovia.engine.cuda.addresses import array_at, pointer
from markovia.engine.cuda.compiling import plain_kernel, spread_over
from markovia.engine.cuda.kernels import UNFINISHED
from markovia.engine.cuda.memory import Arena, Place
from markovia.engine.kernels.agreement import _agree
from markovia.engine.primitives.tiles import DOUBLES, WORDS

FOLD = 32  # terms that one thread adds up
_MOST_THREADS = 2**18
_LEAST_SHARE = 256  # numbers for each thread; the simulator's threads are dear


class Summary(NamedTuple):
    """What a pass came to."""

    total: float  # of the scores and the gains, with any weights
    disagreeing: float  # boundaries
    impossible: float  # chunks that have an impossible row
    failed: float  # chunks that failed the guard; if there are any, the above mean nothing
    unfinished: float  # chunks


class Outcome(NamedTuple):
    """What a pass has left on the card. C is the number of chunks."""

    marks: Place  # (C,) see `kernels.PASSED`
    impossible_rows: Place  # (C,)
    scores: Place  # (sequences,)
    weights: Place  # (sequences,), or empty
    inside: Place  # (C + 1,)
    owners: Place  # (C + 1,)
    assumed: Place
    found: Place
    gains: Place  # (C,) receives the gain at each chunk's first boundary


def clear(place: Place) -> None:
    """Fill an array of eight-byte numbers with zeros."""
    if count := place.nbytes // 8:
        threads = _threads(count)
        plain_kernel(_clear)[spread_over(threads)](place.address, count, threads)


def total(parts: Place, columns: int, peaks: range = range(0)) -> Floats:
    """The sums of a matrix's first columns, which are overwritten; in `peaks`, the maxima."""
    rows, stride = len(parts), 1
    while stride < rows:
        entries = -(-rows // (FOLD * stride)) * columns
        plain_kernel(_fold)[spread_over(entries)](
            parts.words, columns, stride, peaks.start, peaks.stop
        )
        stride *= FOLD
    return Place(parts.address, (columns,)).fetch()


def summarise(outcome: Outcome, job: int, zero: float, rows: int, arena: Arena) -> Summary:
    """Like `agreement.summarise`, for a semiring with this `zero` and data with so many rows."""
    threads = min(-(-max(len(outcome.marks), len(outcome.scores)) // 4), _MOST_THREADS)
    parts = arena.empty((threads, len(Summary._fields)))
    given = Outcome(*(place.words for place in outcome))  # type: ignore[arg-type]
    first, last = r.directions(job)
    plain_kernel(_summarise)[spread_over(threads)](given, first, last, zero, rows, parts.words)
    return Summary(*total(parts, parts.shape[1]).tolist())


def _threads(count: int) -> int:
    return min(-(-count // _LEAST_SHARE), _MOST_THREADS)


def _clear(address: int, count: int, threads: int) -> None:
    thread = cuda.grid(1)
    for entry in range(thread, count if thread < threads else 0, threads):
        pointer(address, WORDS)[entry] = 0


def _fold(place: Any, columns: int, stride: int, first_peak: int, end_peak: int) -> None:
    """Add to every (`FOLD` · stride)th row those that follow it at that stride."""
    parts = array_at(*place, DOUBLES)
    rows = len(parts)
    first, j = cuda.grid(1) // columns * FOLD * stride, cuda.grid(1) % columns
    if first < rows:
        value = parts[first, j]
        for i in range(first + stride, min(first + FOLD * stride, rows), stride):
            value = max(value, parts[i, j]) if first_peak <= j < end_peak else value + parts[i, j]
        parts[first, j] = value


def _summarise(given: Any, first: int, last: int, zero: float, rows: int, place: Any) -> None:
    """Each thread writes a `Summary` of some sequences and chunks into its row of `place`."""
    parts, thread = array_at(*place, DOUBLES), cuda.grid(1)
    if thread >= len(parts):
        return
    marks, impossible_rows = array_at(*given.marks, WORDS), array_at(*given.impossible_rows, WORDS)
    scores, weights = array_at(*given.scores, DOUBLES), array_at(*given.weights, DOUBLES)
    inside, owners = array_at(*given.inside, np.bool_), array_at(*given.owners, WORDS)
    assumed, found = array_at(*given.assumed, DOUBLES), array_at(*given.found, DOUBLES)
    gains = array_at(*given.gains, DOUBLES)
    score, disagreeing, impossible, failed, unfinished = 0.0, 0, 0, 0, 0
    for sequence in range(thread, len(scores), len(parts)):
        score += scores[sequence] * (weights[sequence] if len(weights) else 1.0)
    for chunk in range(thread, len(marks), len(parts)):
        failed += marks[chunk] >= 0
        unfinished += marks[chunk] == UNFINISHED
        impossible += impossible_rows[chunk] < rows
        gains[chunk] = 0.0
        if inside[chunk]:
            gains[chunk] = found[r.FORWARD, chunk, -1, 0]
            score += gains[chunk] * (weights[owners[chunk]] if len(weights) else 1.0)
            for direction in range(first, last + 1):
                disagreeing += not _agree(assumed[direction, chunk], found[direction, chunk], zero)
    parts[thread, 0], parts[thread, 1], parts[thread, 2] = score, disagreeing, impossible
    parts[thread, 3], parts[thread, 4] = failed, unfinished
