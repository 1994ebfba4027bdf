"""One pass over blocks of rows, which hand each other the vectors at their edges.

It is the engine's way with chunks, one level up. A block that starts or ends within a sequence
guesses the vector there from its margin. The guess is compared with what its neighbour finds, and
the block is done again from that vector if they disagree.
"""

import math
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from markovia.checks import Floats, Integers
from markovia.datasets.memory import MemoryDataset
from markovia.engine import records as r
from markovia.engine.expectations import add_up
from markovia.engine.kernels.agreement import disagreeing
from markovia.engine.planner import Tuning
from markovia.engine.records import BACKWARD, FORWARD
from markovia.engine.semirings import extended, max_plus, scaled
from markovia.sequences.blocks import Block, Blocks

if TYPE_CHECKING:
    from markovia.model import HMM

_ENTRIES = 2**25  # of results for rows that may be on their way at a time


class Packed(NamedTuple):
    """A block, encoded for the engine."""

    dataset: MemoryDataset
    extent: r.Extent
    places: slice | Integers


class Task(NamedTuple):
    """What every block is asked to do."""

    job: int
    model: "HMM"
    exact: bool = False
    learns: bool = False
    log2_scale: Floats | None = None

    @property
    def semiring(self) -> ModuleType:
        """The arithmetic to start with."""
        return max_plus if self.job == r.DECODE else extended if self.exact else scaled


class Outcome(NamedTuple):
    """What one block answers."""

    ends: Floats
    total: float
    dead_end: str | None  # the place of its first impossible row
    tuning: Tuning
    product: (
        Any  # scores by sequence, a `SufficientStatistics`, or results for rows with their places
    )


class Relay:
    """Does a task on packed blocks, and gives each product to `keep`, again if it is corrected."""

    def __init__(
        self,
        blocks: Blocks,
        bounds: Integers,
        task: Task,
        tuning: Tuning | None,
        keep: Callable[[int, Any], None],
    ) -> None:
        self.blocks, self.task, self.tuning, self.keep = blocks, task, tuning, keep
        edges, states = blocks.edges, task.model.n_states
        self._inside = bounds[np.searchsorted(bounds, edges)] != edges
        self._seams = r.BoundaryMessages(*np.zeros((2, 2, len(edges), states + 1, 2)))
        self._totals, self._dead_ends = [0.0] * len(blocks), dict[int, str | None]()
        self._at_once = blocks.at_once
        if task.job not in (r.SCORE, r.EXPECT):
            room = _ENTRIES // (states * int(np.diff(edges).max()))
            self._at_once = min(blocks.at_once, max(room, 4))

    @property
    def total(self) -> float:
        """The log-likelihood, or that of the best path."""
        return math.fsum(self._totals)

    @property
    def dead_end(self) -> str | None:
        """The place of the first row that no path explains."""
        return next(filter(None, self._dead_ends.values()), None)

    def run(self) -> "Relay":
        """Visit every block, and then mend the edges."""
        self.visit(range(len(self.blocks)), knows_backward=False)
        self._mend(FORWARD)
        if self.task.job >= r.SMOOTH and not self.dead_end:
            self._mend(BACKWARD)
        return self

    def visit(self, numbers: Iterable[int], *, knows_backward: bool = True) -> None:
        """Do these blocks, from their neighbours' vectors as far as those are known."""
        numbers, (assumed, found) = list(numbers), self._seams
        for first in range(0, len(numbers), self._at_once):
            calls = {}
            for b in numbers[first : first + self._at_once]:
                before = found[FORWARD, b] if self._inside[b] and b - 1 in self._dead_ends else None
                after = found[BACKWARD, b + 1] if self._inside[b + 1] and knows_backward else None
                calls[b] = (self.task, (before, after), self.tuning)
            outcomes = self.blocks.run(work, calls)
            self.tuning = max(outcome.tuning for outcome in outcomes)
            for b, (ends, total, dead_end, _, product) in zip(calls, outcomes, strict=True):
                assumed[FORWARD, b], assumed[BACKWARD, b + 1] = ends[0, [FORWARD, BACKWARD], [0, 1]]
                found[FORWARD, b + 1], found[BACKWARD, b] = ends[1, [FORWARD, BACKWARD], [1, 0]]
                self._totals[b], self._dead_ends[b] = total, dead_end
                self.keep(b, product)

    def _mend(self, direction: int) -> None:
        """Where blocks work side by side, all get one more try. After that they go in order."""
        stride, wrong = 1 if direction == FORWARD else -1, np.zeros_like(self._inside)
        wrong[self._disagreeing(direction, np.flatnonzero(self._inside))] = True
        in_order = self._at_once == 1
        while wrong.any():
            boundaries = np.flatnonzero(wrong & ~np.roll(wrong, stride) if in_order else wrong)
            self.visit((boundaries - direction).tolist(), knows_backward=direction == BACKWARD)
            onward, in_order = boundaries + stride, True
            wrong[boundaries] = wrong[onward] = False
            wrong[self._disagreeing(direction, onward[self._inside[onward]])] = True

    def _disagreeing(self, direction: int, boundaries: Integers) -> Integers:
        return disagreeing(self._seams, self.task.semiring.ZERO, direction, boundaries)


def pack(model: "HMM", block: Block) -> Packed:
    """Check and encode a block."""
    return Packed(MemoryDataset(model, block.data), block.extent, block.places)


def work(packed: Packed, task: Task, given: tuple[Any, Any], tuning: Tuning | None) -> Outcome:
    """Do a task on one block. Nothing is changed, so it can be repeated anywhere."""
    dataset, job = packed.dataset, task.job
    runner = dataset.runner_on(packed.extent, tuning)
    options: dict[str, Any] = {"given": given, "learns": task.learns, "log2_scale": task.log2_scale}
    rows: np.ndarray
    if job == r.DECODE:
        options["path"] = rows = np.empty(runner.count, np.int64)
    elif job in (r.FILTER, r.SMOOTH):
        options["table"] = rows = np.empty((runner.count, runner.states))
    done = runner.run(job, task.semiring, dataset.bind(task.model), **options)

    product: Any
    if job == r.SCORE:
        product = done.by_sequence()
    elif job == r.EXPECT:
        product = add_up(done.total, done.results)
    else:
        product = packed.places, rows[slice(*packed.extent)]
    dead_end = (
        dataset.data.place(done.impossible_row) if done.impossible_row < runner.count else None
    )
    return Outcome(done.ends(), done.total, dead_end, runner.planner.tuning, product)
