"""Do a pass's visits on the GPU."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from markovia.engine import records as r
from markovia.engine.cuda import kernels, memory
from markovia.engine.cuda.binding import bound_kernel
from markovia.engine.cuda.portion import Portion
from markovia.engine.cuda.scalars import ROW_BYTES, WARP
from markovia.engine.expectations import SufficientStatistics, add_up
from markovia.engine.kernels.support import DTYPES
from markovia.engine.kernels.tile_layout import tile_bytes
from markovia.engine.primitives import lanes, tiles
from markovia.engine.records import Floats, Integers

MOST_THREADS = 2**16
SHARE = 0.25  # of the free memory, each for the data, for a launch's arrays and for the threads
_BLOCK = 2 * WARP  # threads
_UNFINISHED = -2  # an error ends a thread in silence, and leaves this mark
_lock = threading.Lock()


class Card:
    """One data set on the GPU. Its rows stay there if they fit, and else go through in portions."""

    def __init__(self, rows: r.Rows, resident: Any) -> None:
        self._rows, self._budget = rows, int(SHARE * memory.free_bytes())
        self._row_bytes = rows.columns * DTYPES[rows.dtype].itemsize
        self._home, self._arena, self._resident = memory.Arena(), memory.Arena(), resident
        if resident is None and len(rows.raw) <= self._budget:
            self._resident = self._home.copy(rows.raw)

    def visit(
        self,
        semiring: ModuleType,
        layers: r.Layers,
        job: int,
        chunks: Integers,
        warmup: int,
        records: tuple[Any, ...],
        failed: Integers,
    ) -> int:
        """Like `markovia.engine.kernels.run_chunks.visit`."""
        boundaries, messages, results = (
            r.Boundaries(*records[1]),
            r.BoundaryMessages(*records[3]),
            r.Results(*records[4]),
        )
        emitter, moves, columns = r.Emitter(*records[2]), records[5], self._rows.columns
        time_varying = moves[2].size > 0
        kernel = bound_kernel(kernels.visit_shares, semiring, time_varying, layers)
        own = tile_bytes(
            boundaries.span, len(results.log2_scale), columns, time_varying, semiring.ROWS
        )
        scratch = ROW_BYTES * tiles.most_scratch(columns, max(states for _, states in layers))
        warp = _Warp(own // lanes.WIDTH * WARP, scratch, len(layers))

        row_bytes = self._row_bytes + 8 * (results.table.shape[1] + 3)
        most = max(
            self._budget // (boundaries.span * row_bytes + 4 * messages.found[0, 0].nbytes), 1
        )
        chunks, failures = np.sort(chunks), 0
        for part in np.split(chunks, np.flatnonzero(np.diff(chunks // most)) + 1):
            portion = Portion(job, part, warmup, self._rows.bounds, boundaries, messages, results)
            with launching():
                found = self._launch(kernel, job, warmup, portion, emitter, moves, warp)
            failed[failures : failures + len(found)] = found
            failures += len(found)
        return failures

    def _launch(
        self,
        kernel: Any,
        job: int,
        warmup: int,
        portion: Portion,
        emitter: r.Emitter,
        moves: tuple[Floats, ...],
        warp: "_Warp",
    ) -> Integers:
        """Copy a portion in, visit it, copy back what changed, and return the failed chunks."""
        self._arena.clear()
        copy, empty, results = self._arena.copy, self._arena.empty, portion.results
        sums = results.counts, results.sums, results.drive_sums
        each = warp.size // WARP + sum(part.nbytes for part in sums)
        threads = min(len(portion.chunks), MOST_THREADS, max(self._budget // each, 1))
        workspace = empty((-(-threads // WARP), warp.size), np.uint8)
        parts = [empty((threads, *part.shape), part.dtype) for part in sums]

        marks = np.full(len(portion.chunks), _UNFINISHED)
        updated = *portion.messages, results.scores, results.impossible_rows, marks
        *messages, scores, impossible_rows, failed = copies = [*map(copy, updated)]
        # ξ is written over zeros, and the rows between scattered chunks must be kept.
        keeps = job == r.PAIRWISE or len(portion.chunks) < len(results.impossible_rows)
        written = results.table, results.path
        outputs = [copy(part) if keeps else empty(part.shape, part.dtype) for part in written]
        given = (
            (self._raw(portion), *self._rows[1:4], copy(portion.bounds), self._rows.support),
            (
                copy(portion.boundaries.rows),
                copy(portion.boundaries.inside),
                portion.boundaries.span,
            ),
            (emitter.densities, emitter.statistics, copy(emitter.parameters), emitter.is_log),
            tuple(messages),
            (scores, impossible_rows, *outputs, *parts, copy(results.log2_scale)),
            tuple(map(copy, moves)),
        )
        place = memory.address_of(workspace), warp.size, warp.tiles, warp.scratch
        blocks, size = spread_over(threads)
        launch = kernel[blocks, size, 0, 16 * size]  # with two shared words for each thread
        launch(job, warmup, copy(portion.chunks), failed, given, place)

        for source, target in zip(copies, updated, strict=True):
            memory.download(source, target)
        if (marks == _UNFINISHED).any():
            raise RuntimeError("a GPU thread stopped early; report this, and use device 'cpu'")
        portion.restore_impossible_rows()
        for source, target in zip(outputs, written, strict=True):
            if target.size and job not in (r.WARM_UP, r.SCORE, r.LOOK_BACK):
                memory.download(source[portion.written], target[portion.written])
        if job == r.EXPECT:
            peaks = len(results.counts) + r.PEAKS
            totals = (_total(part, -1 if i else peaks) for i, part in enumerate(parts))
            add_up(0.0, [results, SufficientStatistics(0.0, *totals)])
        return marks[marks >= 0] + portion.low

    def _raw(self, portion: Portion) -> Any:
        offset, size = portion.first_row * self._row_bytes, portion.rows * self._row_bytes
        if self._resident is None:
            return self._arena.copy(self._rows.raw[offset : offset + size])
        return memory.view(memory.address_of(self._resident) + offset, (size,), np.uint8)


class _Warp(NamedTuple):
    """The bytes that the threads of a warp work in."""

    tiles: int
    scratch: int  # for each depth of kernels
    depths: int

    @property
    def size(self) -> int:
        return self.tiles + self.depths * self.scratch


def spread_over(threads: int) -> tuple[int, int]:
    """The blocks of a launch, and the threads in each."""
    return -(-threads // _BLOCK), min(threads, _BLOCK)


def _total(parts: Any, peaks: int) -> Floats:
    """The sum over the threads, or in row `peaks` the maximum."""
    total, stride = np.empty(parts.shape[1:]), 1
    while total.size and stride < len(parts):
        entries = -(-len(parts) // (kernels.FOLD * stride)) * total.size
        kernels.fold[spread_over(entries)](parts, stride, peaks)
        stride *= kernels.FOLD
    memory.download(memory.view(memory.address_of(parts), total.shape, total.dtype), total)
    return total


@contextmanager
def launching() -> Iterator[None]:
    """One thread at a time, and without Numba's warning that a launch is too small for the card."""
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")
        yield
