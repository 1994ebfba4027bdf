"""Run a pass's chunks on the GPU."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine import records as r
from markovia.engine.component_kernels import Layer
from markovia.engine.cuda import kernels, memory
from markovia.engine.cuda.binding import bound_kernel
from markovia.engine.cuda.portion import Portion
from markovia.engine.cuda.scalars import ROW_BYTES, WARP
from markovia.engine.kernels.support import DTYPES
from markovia.engine.kernels.tile_layout import tile_bytes
from markovia.engine.primitives import lanes, tiles
from markovia.engine.request import add_up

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

    def run_chunks(
        self, semiring: ModuleType, layers: tuple[Layer, ...], arguments: r.KernelArguments
    ) -> int:
        """Like `markovia.engine.kernels.run_chunks.run_chunks`."""
        work, span, columns = arguments.work, arguments.boundaries.span, self._rows.columns
        time_varying = self._rows.transition >= 0
        kernel = bound_kernel(kernels.run_shares, semiring, time_varying, layers)
        own = tile_bytes(span, arguments.chain.states, columns, time_varying, semiring.ROWS)
        scratch = ROW_BYTES * tiles.most_scratch(columns, max(layer.states for layer in layers))
        warp = _Warp(own // lanes.WIDTH * WARP, scratch, len(layers))

        row_bytes = self._row_bytes + 8 * (arguments.results.table.shape[1] + 3)
        chunk_bytes = span * row_bytes + 4 * arguments.messages.found[0, 0].nbytes
        most = max(self._budget // chunk_bytes, 1)
        chunks, failures = np.sort(work.chunks), 0
        for part in np.split(chunks, np.flatnonzero(np.diff(chunks // most)) + 1):
            with launching():
                failed = self._launch(kernel, Portion(arguments, part), warp)
            work.failed[failures : failures + len(failed)] = failed
            failures += len(failed)
        return failures

    def _launch(self, kernel: Any, portion: Portion, warp: "_Warp") -> Integers:
        """Copy a portion in, run it, copy back what changed, and return the failed chunks."""
        self._arena.clear()
        copy, empty, host = self._arena.copy, self._arena.empty, portion.arguments
        job, results, marks = host.work.job, host.results, host.work.failed
        each = warp.size // WARP + sum(part.nbytes for part in host.sums)
        threads = min(len(marks), MOST_THREADS, max(self._budget // each, 1))
        workspace = empty((-(-threads // WARP), warp.size), np.uint8)

        marks[:] = _UNFINISHED
        # ξ is written over zeros, and the rows between scattered chunks must be kept.
        keeps = job == r.Job.PAIRWISE or len(marks) < len(results.impossible_rows)
        written = results.table, results.path
        table, path = (copy(part) if keeps else empty(part.shape, part.dtype) for part in written)
        card = r.KernelArguments(
            self._sent(host.work),
            self._sent(host.rows, raw=self._raw(portion)),
            self._sent(host.boundaries),
            self._sent(host.messages),
            self._sent(host.chain),
            self._sent(host.emission),
            self._sent(host.transition),
            self._sent(results, table=table, path=path),
            r.SufficientStatistics(*(empty((threads, *s.shape), s.dtype) for s in host.sums)),
        )
        place = memory.address_of(workspace), warp.size, warp.tiles, warp.scratch
        blocks, size = spread_over(threads)
        kernel[blocks, size, 0, 16 * size](card, place)  # with two shared words for each thread

        changed = (
            (*each.messages, each.results.scores, each.results.impossible_rows, each.work.failed)
            for each in (card, host)
        )
        for source, target in zip(*changed, strict=True):
            memory.download(source, target)
        if (marks == _UNFINISHED).any():
            raise RuntimeError("a GPU thread stopped early; report this, and use device 'cpu'")
        portion.restore_impossible_rows()
        for source, target in zip((table, path), written, strict=True):
            if target.size and job not in (r.Job.WARM_UP, r.Job.SCORE, r.Job.LOOK_BACK):
                memory.download(source[portion.written], target[portion.written])
        if job == r.Job.EXPECT:
            counts = _total(card.sums.counts, len(host.sums.counts) + r.PEAKS)
            others = _total(card.sums.emission, -1), _total(card.sums.transition, -1)
            add_up([host.sums, r.SufficientStatistics(counts, *others)])
        return marks[marks >= 0] + portion.low

    def _sent(self, record: Any, **on_card: Any) -> Any:
        """A named tuple with its arrays copied to the card, but for those that are there."""
        fields = {name: v for name, v in record._asdict().items() if name not in on_card}
        copies = {name: self._arena.copy(v) for name, v in fields.items() if type(v) is np.ndarray}
        return record._replace(**copies, **on_card)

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
