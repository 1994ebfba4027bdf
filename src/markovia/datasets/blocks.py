"""The questions of `MemoryDataset`, answered block by block for data that are not in memory."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.checks import Floats, Integers
from markovia.datasets.blockwise import Packed, Relay, Task, pack
from markovia.datasets.device import where_they_lie
from markovia.datasets.memory import MemoryDataset, impossible, room_for
from markovia.emissions.base import Statistics
from markovia.engine import records as r
from markovia.engine.expectations import Expectations, SufficientStatistics, add_up, expectations
from markovia.engine.planner import Tuning
from markovia.sequences import Data, Sequences, blocks
from markovia.sequences.digest import digest

if TYPE_CHECKING:
    from markovia.model import HMM

_SUMS_ENTRIES = 2**24  # kept apart, so that a block that is corrected spoils few others


def prepare(
    model: "HMM", data: Data, out: Any = None, sample: Sequences | None = None
) -> "MemoryDataset | BlockDataset":
    """Data made ready for a model: in blocks if they, or a large result, are to stay on disk.

    A caller that has the `digest` of the data can pass it as `sample`.
    """
    data = model._matched(data, lazily=True)
    fills_much = out is not None and data.positions is None and len(data.values) > blocks.MARGIN
    if data.resident is not None:
        return where_they_lie(model, data, sample)
    if data.is_stored or fills_much:
        return BlockDataset(model, data, sample)
    return MemoryDataset.of_matched(model, data)


def blocks_for(model: "HMM", data: Sequences) -> blocks.Blocks:
    """Blocks that leave room for a model's lags and for a result in each state."""
    if (lags := getattr(model.emission, "_n_lags", 0)) >= blocks.MARGIN:
        remedy = f"use fewer than {blocks.MARGIN:,}, or load the data into memory"
        raise ValueError(f"the model has {lags:,} lags, too many to work in blocks; {remedy}")
    return data.blocks(model.n_states + lags)


class BlockDataset:
    """Data that are checked and encoded a block at a time, wherever the blocks lie."""

    def __init__(self, model: "HMM", data: Sequences, sample: Sequences | None) -> None:
        self.data, self._model, self._sample = data, model, sample
        self._blocks = blocks_for(model, data).prepared(partial(pack, model))
        self._tuning: Tuning | None = None

    @cached_property
    def sample(self) -> MemoryDataset:
        """A digest of the data, from which a family can tell their range and resolution."""
        return MemoryDataset(self._model, self._sample or digest(self.data))

    def score(self, model: "HMM") -> float:
        """The log-likelihood of all the data."""
        return self._relay(Task(r.SCORE, model), lambda *_: None).total

    def scores(self, model: "HMM") -> Floats:
        """The log-likelihood of each sequence."""
        parts, scores = dict[int, Floats](), np.zeros(len(self.data))
        self._relay(Task(r.SCORE, model), parts.__setitem__)
        firsts = np.searchsorted(self.data.bounds, self._blocks.edges, "right") - 1
        for number, part in parts.items():
            scores[firsts[number] :][: len(part)] += part
        return scores

    def beliefs(self, job: int, model: "HMM", out: Any = None) -> Floats:
        """The rows of `FILTER` or `SMOOTH`, in the caller's order."""
        out = room_for(out, (len(self.data.values), model.n_states))
        self._fill(Task(job, model), out)
        return out

    def decode(self, model: "HMM", out: Any = None) -> tuple[Integers, float]:
        """The most probable path, in the caller's order, and its log probability."""
        out = room_for(out, (len(self.data.values),), model.n_states)
        return out, self._fill(Task(r.DECODE, model), out)

    def expect(self, model: "HMM", *, learns: bool) -> tuple[Expectations, Statistics | None]:
        """The expected counts and, if it `learns`, the emission's statistics."""
        bound = self.sample.bind(model)
        entries = model.n_states**2 + learns * int(np.prod(bound.source.sums_shape))
        size = 1 + len(self._blocks) * entries // _SUMS_ENTRIES

        def tally(exact: bool, learns: bool, log2_scale: Floats | None) -> SufficientStatistics:
            sums = _Sums(size)
            relay = self._possible(Task(r.EXPECT, model, exact, learns, log2_scale), sums.keep)
            relay.visit(b for b in range(len(self._blocks)) if b // size in sums.spoiled)
            return add_up(relay.total, list(sums.groups.values()))

        found = expectations(tally, bound, learns)
        return found, bound.source.unpack(found.sums) if learns else None

    def count_rows(self, model: "HMM") -> int:
        """The rows that count towards the likelihood."""
        return sum(self._blocks.each(_count_rows, model))

    def _fill(self, task: Task, out: Any) -> float:
        return self._possible(task, lambda _, rows: out.__setitem__(*rows)).total

    def _possible(self, task: Task, keep: Callable[[int, Any], None]) -> Relay:
        relay = self._relay(task, keep)
        if relay.dead_end:
            raise impossible(relay.dead_end)
        return relay

    def _relay(self, task: Task, keep: Callable[[int, Any], None]) -> Relay:
        relay = Relay(self._blocks, self.data.bounds, task, self._tuning, keep).run()
        self._tuning = relay.tuning
        return relay


class _Sums:
    """The tallies of groups of `size` blocks. A block that comes twice spoils those beside it."""

    def __init__(self, size: int) -> None:
        self.size, self.groups = size, dict[int, SufficientStatistics]()
        self.seen, self.spoiled = set[int](), set[int]()

    def keep(self, number: int, tally: SufficientStatistics) -> None:
        group, place = divmod(number, self.size)
        if self.size > 1 and number in self.seen:
            self.spoiled.add(group)
        self.seen.add(number)
        own = SufficientStatistics(
            0.0, *map(np.array, tally[1:])
        )  # what has travelled may be read-only
        self.groups[group] = add_up(0.0, [self.groups[group], own]) if place else own


def _count_rows(packed: Packed, model: "HMM") -> int:
    return packed.dataset.count_rows(model, slice(*packed.extent))
