"""Sums, checks and copies over a whole pass, on the card.

No thread writes what another of its launch reads, and the order of every sum is fixed by the sizes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from markovia.engine import records as r
from markovia.engine.cuda.addresses import array_at, pointer
from markovia.engine.cuda.compiling import plain_kernel, spread_over
from markovia.engine.cuda.kernels import UNFINISHED
from markovia.engine.cuda.memory import Place
from markovia.engine.kernels.agreement import _agree
from markovia.engine.primitives.tiles import BYTES, DOUBLES, WORDS

FOLD = 32  # terms that one thread adds up
_MOST_THREADS = 2**18
_LEAST_SHARE = 256  # numbers for each thread; the simulator's threads are dear


class Summary(NamedTuple):
    """What a pass came to."""

    minus_impossible_row: float  # the first such row, or the number of rows; negated
    total: float  # of the scores and the gains
    weighted_total: float
    disagreeing: float  # boundaries
    failed: float  # chunks that failed the guard; if there are any, the above mean nothing
    unfinished: float  # chunks


class Outcome(NamedTuple):
    """What a pass has left on the card. C is the number of chunks."""

    marks: Place  # for the chunks of the last launch; see `kernels.PASSED`
    impossible_rows: Place  # (C,)
    scores: Place  # (sequences,)
    weights: Place  # (sequences,), or empty
    inside: Place  # (C + 1,)
    owners: Place  # (C + 1,)
    assumed: Place
    found: Place
    # The rest are for `summarise` to fill.
    gains: Place  # (C,) at each chunk's first boundary, in the job's first direction
    is_wrong: Place  # (2, C) whether that boundary disagrees, by direction
    parts: Place  # see `parts_shape`


def clear(place: Place) -> None:
    """Fill an array of eight-byte numbers with zeros."""
    if count := place.nbytes // 8:
        threads = _threads(count)
        plain_kernel(_clear)[spread_over(threads)](place.address, count, threads)


def copy_rows(source: Place, target: Place, rows: Place, *, packs: bool = False) -> None:
    """Copy some rows of doubles to the same rows or, if it `packs`, to the first ones.

    An empty source stands for zeros.
    """
    width = math.prod(target.shape[1:])
    addresses = source.address if len(source) else 0, target.address
    if len(rows):
        launch = plain_kernel(_copy_rows)[spread_over(len(rows))]
        launch(*addresses, width, rows.words, int(packs))


def total(parts: Place, columns: int, peaks: range = range(0)) -> Place:
    """The sums of a matrix's first columns, which are overwritten; in `peaks`, the maxima."""
    rows, stride = len(parts), 1
    while stride < rows:
        entries = -(-rows // (FOLD * stride)) * columns
        plain_kernel(_fold)[spread_over(entries)](
            parts.words, columns, stride, peaks.start, peaks.stop
        )
        stride *= FOLD
    return Place(parts.address, (columns,))


def parts_shape(count: int) -> tuple[int, int]:
    """Of the room that `summarise` needs for up to so many chunks and sequences."""
    return min(-(-count // 4), _MOST_THREADS), len(Summary._fields)


def summarise(outcome: Outcome, job: int, zero: float, rows: int) -> Summary:
    """Like `agreement.summarise`, for a semiring with this `zero` and data with so many rows."""
    parts = outcome.parts
    given = Outcome(*(place.words for place in outcome))  # type: ignore[arg-type]
    first, last = r.directions(job)
    plain_kernel(_summarise)[spread_over(len(parts))](given, first, last, zero, rows)
    return Summary(*total(parts, parts.shape[1], range(1)).fetch().tolist())


def _threads(count: int) -> int:
    return min(-(-count // _LEAST_SHARE), _MOST_THREADS)


def _clear(address: int, count: int, threads: int) -> None:
    thread = cuda.grid(1)
    for entry in range(thread, count if thread < threads else 0, threads):
        pointer(address, WORDS)[entry] = 0


def _copy_rows(source: int, target: int, width: int, listed: Any, packs: int) -> None:
    rows, i = array_at(*listed, WORDS), cuda.grid(1)
    for j in range(width if i < len(rows) else 0):
        value = pointer(source, DOUBLES)[rows[i] * width + j] if source else 0.0
        pointer(target, DOUBLES)[(i if packs else rows[i]) * width + j] = value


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


def _summarise(given: Any, first: int, last: int, zero: float, rows: int) -> None:
    """Each thread writes a `Summary` of some sequences and chunks into its row of the parts."""
    parts, thread = array_at(*given.parts, DOUBLES), cuda.grid(1)
    if thread >= len(parts):
        return
    marks, impossible_rows = array_at(*given.marks, WORDS), array_at(*given.impossible_rows, WORDS)
    scores, weights = array_at(*given.scores, DOUBLES), array_at(*given.weights, DOUBLES)
    inside, owners = array_at(*given.inside, np.bool_), array_at(*given.owners, WORDS)
    assumed, found = array_at(*given.assumed, DOUBLES), array_at(*given.found, DOUBLES)
    gains, is_wrong = array_at(*given.gains, DOUBLES), array_at(*given.is_wrong, BYTES)
    score, weighted, disagreeing, failed, unfinished = 0.0, 0.0, 0, 0, 0
    is_scored = first == r.FORWARD  # the way back alone writes no scores or impossible rows
    for sequence in range(thread, len(scores) if is_scored else 0, len(parts)):
        score += scores[sequence]
        weighted += scores[sequence] * (weights[sequence] if len(weights) else 1.0)
    for place in range(thread, len(marks), len(parts)):
        failed += marks[place] >= 0
        unfinished += marks[place] == UNFINISHED
    for chunk in range(thread, len(gains), len(parts)):
        gains[chunk] = found[first, chunk, -1, 0] if inside[chunk] else 0.0
        if is_scored:
            rows, score = min(rows, impossible_rows[chunk]), score + gains[chunk]
            weighted += gains[chunk] * (weights[owners[chunk]] if len(weights) else 1.0)
        for side in range(first, last + 1):
            wrong = inside[chunk] and not _agree(assumed[side, chunk], found[side, chunk], zero)
            is_wrong[side, chunk] = wrong
            disagreeing += wrong
    parts[thread, 0], parts[thread, 1], parts[thread, 2] = -rows, score, weighted
    parts[thread, 3], parts[thread, 4], parts[thread, 5] = disagreeing, failed, unfinished
