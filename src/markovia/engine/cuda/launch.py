"""Launch a pass's chunks on the GPU."""

import weakref
from collections.abc import Callable, Hashable
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from markovia.checks import Integers
from markovia.engine import records as r
from markovia.engine.component_kernels import Layer
from markovia.engine.cuda import memory, totals
from markovia.engine.cuda.by_code import RowsByCode
from markovia.engine.cuda.compiling import launching, spread_over
from markovia.engine.cuda.kernels import UNFINISHED, Teams
from markovia.engine.cuda.memory import Arena, Place
from markovia.engine.cuda.portion import Portion
from markovia.engine.cuda.scalars import NOTES
from markovia.engine.cuda.variants import Variant, kernel_for
from markovia.engine.kernels.calls import address_of
from markovia.engine.kernels.support import DTYPES
from markovia.engine.kernels.tile_layout import tile_bytes
from markovia.engine.primitives import lanes, tiles
from markovia.engine.primitives.team import WARP
from markovia.engine.request import add_up

MOST_THREADS = 2**16
SHARE = 0.25  # of the free memory, each for the data, for a launch's arrays and for the threads
STOPPED = "a GPU thread stopped early; report this, and use device 'cpu'"
_MOST_PLANS = 16

Made = TypeVar("Made")


class Card:
    """What the GPU keeps for one table of rows. Use it only while `launching`.

    Attributes
    ----------
    raw : Place or None
        The table's bytes, if they fit. Otherwise they go through in portions.
    arena : Arena
        For the arrays of one pass or portion.
    """

    def __init__(self, shape: tuple[int, ...], dtype: Any, *, must_fit: bool = False) -> None:
        self.budget = int(SHARE * memory.free_bytes())
        self._home, self._room, self.arena = Arena(), Arena(), Arena()
        size = Place(0, shape, dtype).nbytes
        self.raw = self._home.empty((size,), np.uint8) if must_fit or size <= self.budget else None
        self._kept: dict[int, tuple[Any, Arena, Place]] = {}
        self._orders: dict[int, RowsByCode] = {}
        self._plans: dict[Hashable, tuple[Integers, Any]] = {}

    @classmethod
    def holding(cls, raw: np.ndarray) -> "Card":
        """One that has been sent these bytes, if they fit."""
        card = cls(raw.shape, raw.dtype)
        if card.raw is not None:
            memory.upload(raw, card.raw)
        return card

    def review_budget(self) -> None:
        """Others may have taken memory since. A pass needs up to twice the budget."""
        available = memory.free_bytes() + self._room.nbytes + self.arena.nbytes
        self.budget = min(self.budget, available // 2)

    def by_code(self, rows: r.Rows, missing: int) -> RowsByCode:
        """The order of the rows by their first column, which is found once."""
        if missing not in self._orders:
            assert self.raw is not None
            column = self.raw.fetch().view(DTYPES[rows.dtype])[:: rows.columns]
            self._orders = {missing: RowsByCode(column, missing)}
        return self._orders[missing]

    def keep(self, array: np.ndarray) -> Place:
        """A copy of an array that never changes. It is sent once, and goes when the array does."""
        self._kept = {key: entry for key, entry in self._kept.items() if entry[0]() is not None}
        if id(array) not in self._kept:
            home = Arena()
            self._kept[id(array)] = weakref.ref(array), home, home.copy(array)
        return self._kept[id(array)][2]

    def plan(self, make: Callable[..., Made], bounds: Integers, *sizes: Hashable) -> Made:
        """`make(bounds, *sizes, None, self)`, which later calls on the same rows find ready."""
        with launching():
            if (key := (id(bounds), *sizes)) not in self._plans:
                if len(self._plans) == _MOST_PLANS:
                    del self._plans[next(iter(self._plans))]
                # With a strong reference, the card's memory would wait for the garbage collector.
                self._plans[key] = bounds, make(bounds, *sizes, None, weakref.proxy(self))
            return self._plans[key][1]

    def launch(
        self, semiring: ModuleType, layers: tuple[Layer, ...], arguments: r.KernelArguments
    ) -> Place | None:
        """Start on some chunks. An E-step says where its sums will be, for `add_found`.

        Any other array may be a `Place`, and must be if it is written to. The rest are sent.
        """
        variant, rows = Variant.of(semiring, layers, arguments), arguments.rows
        states, span = arguments.chain.states, arguments.boundaries.span
        team, in_a_warp = variant.team, WARP // variant.team
        own = tile_bytes(span, states, rows.columns, rows.transition >= 0, semiring.ROWS)
        own = own // lanes.WIDTH * in_a_warp
        scratch = tiles.most_scratch(rows.columns, max(each.states for each in layers))
        scratch *= 8 * in_a_warp
        warp_bytes = own + team * len(layers) * scratch
        sums = arguments.sums if variant.job == r.Job.EXPECT else r.NO_STATISTICS
        edges = np.cumsum([0, *(part.size for part in sums)]).tolist()
        each_member = edges[-1] - edges[1]
        each_team = edges[1] + team * each_member
        affordable = self.budget // (warp_bytes // in_a_warp + 8 * each_team)
        count = min(len(arguments.work.chunks), MOST_THREADS // team, max(affordable, 1))
        warps = -(-count // in_a_warp)

        self._room.clear()
        workspace = self._room.empty((warps, warp_bytes), np.uint8)
        totals.clear(parts := self._room.empty((count, each_team)))
        firsts = (
            Place(parts.address + 8 * at, s.shape) for at, s in zip(edges, sums, strict=False)
        )
        listed = np.array([address_of(kernel) for kernel in variant.listed], np.int64)
        *records, (addresses,) = self._as_words([*arguments[:-1], tuple(firsts), (listed,)])
        given = r.KernelArguments(*records)
        sizes = warp_bytes, own, scratch, len(layers), 8 * each_team, 8 * each_member
        teams = Teams(*map(int, (count, workspace.address, *sizes, addresses[0])))
        blocks, size = spread_over(count if team == 1 else warps * WARP)
        kernel_for(variant)[blocks, size, 0, 8 * NOTES * size](given, teams)

        if variant.job != r.Job.EXPECT:
            return None
        peaks = edges[1] + r.PEAKS * states
        return totals.total(parts, edges[-1], range(peaks, peaks + states))

    def _as_words(self, records: list[Any]) -> list[Any]:
        """The same tuples with all arrays on the card, and with only integers and floats."""
        arrays = [field for record in records for field in record if isinstance(field, np.ndarray)]
        sent = dict(zip(map(id, arrays), self._room.copies(arrays), strict=True))

        def words(field: Any) -> Any:
            field = sent.get(id(field), field)
            if isinstance(field, Place):
                return field.words
            if isinstance(field, tuple):  # the support, against which the rows have been checked
                return 0
            return float(field) if isinstance(field, float) else int(field)

        return [getattr(each, "_make", tuple)(map(words, each)) for each in records]

    def run_chunks(
        self, semiring: ModuleType, layers: tuple[Layer, ...], arguments: r.KernelArguments
    ) -> int:
        """Like `markovia.engine.kernels.run_chunks.run_chunks`, on arrays that the host keeps."""
        work, span = arguments.work, arguments.boundaries.span
        row_bytes = _row_bytes(arguments.rows) + 8 * (arguments.results.table.shape[1] + 3)
        chunk_bytes = span * row_bytes + 4 * arguments.messages.found[0, 0].nbytes
        most = max(self.budget // chunk_bytes, 1)
        chunks, failures = np.sort(work.chunks), 0
        for part in np.split(chunks, np.flatnonzero(np.diff(chunks // most)) + 1):
            with launching():
                failed = self._run_portion(semiring, layers, Portion(arguments, part))
            work.failed[failures : failures + len(failed)] = failed
            failures += len(failed)
        return failures

    def _run_portion(
        self, semiring: ModuleType, layers: tuple[Layer, ...], portion: Portion
    ) -> Integers:
        """Copy a portion in, run it, copy back what changed, and return the failed chunks."""
        self.arena.clear()
        copy, empty, host = self.arena.copy, self.arena.empty, portion.arguments
        job, results, marks = host.work.job, host.results, host.work.failed
        # ξ is written over zeros, and the rows between scattered chunks must be kept.
        keeps = job == r.Job.PAIRWISE or len(marks) < len(results.impossible_rows)
        written = results.table, results.path
        table, path = (copy(part) if keeps else empty(part.shape, part.dtype) for part in written)
        changed = *host.messages, results.scores, results.impossible_rows, marks
        assumed, found, scores, impossible_rows, failed = places = self.arena.copies(changed)
        on_card: dict[str, dict[str, Any]] = {
            "work": {"failed": failed, "ends": r.NO_INTEGERS},
            "rows": {"raw": self._raw(portion)},
            "messages": {"assumed": assumed, "found": found},
            "results": {
                "scores": scores,
                "impossible_rows": impossible_rows,
                "table": table,
                "path": path,
            },
        }
        records = {name: getattr(host, name)._replace(**own) for name, own in on_card.items()}
        add_found(host.sums, self.launch(semiring, layers, host._replace(**records)))

        for source, target in zip(places, changed, strict=True):
            memory.download(source, target)
        if (marks == UNFINISHED).any():
            raise RuntimeError(STOPPED)
        portion.restore_impossible_rows()
        for source, target in zip((table, path), written, strict=True):
            if target.size and job not in (r.Job.WARM_UP, r.Job.SCORE, r.Job.LOOK_BACK):
                memory.download(source[portion.written], target[portion.written])
        return marks[marks >= 0] + portion.low

    def _raw(self, portion: Portion) -> Place:
        rows = portion.arguments.rows
        first, size = portion.first_row * _row_bytes(rows), portion.rows * _row_bytes(rows)
        if self.raw is None:
            return self.arena.copy(rows.raw[first : first + size])
        return self.raw[first : first + size]


def add_found(sums: r.SufficientStatistics, found: Place | None) -> None:
    """Wait for any sums of the last launch, and add them to these."""
    if found is not None:
        parts = np.split(found.fetch(), np.cumsum([sums.counts.size, sums.emission.size]))
        shaped = (part.reshape(like.shape) for part, like in zip(parts, sums, strict=True))
        add_up([sums, r.SufficientStatistics(*shaped)])


def _row_bytes(rows: r.Rows) -> int:
    return rows.columns * DTYPES[rows.dtype].itemsize
