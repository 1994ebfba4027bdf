"""Share out the visits of a job among threads, and fall back where the guard fails."""

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from markovia.engine import records as r
from markovia.engine import workspace
from markovia.engine.kernels.orders import Order, place
from markovia.engine.kernels.support import StrayValueError
from markovia.engine.kernels.visit import visitor
from markovia.engine.model import Model
from markovia.engine.plan import Plan
from markovia.engine.records import BACKWARD, FORWARD, NO_PATH, NO_TABLE, Floats, Integers
from markovia.engine.rings import scaled, wide
from markovia.engine.threads import spread


class Visits:
    """The arrays that one job fills, for one model on planned data, and the visits that fill them.

    Where the plan starts or ends within a sequence, `given` may hold for each direction the vector
    that arrives from outside, in the form of `Seams`. Otherwise the warm-up's guess stands.
    """

    def __init__(
        self,
        job: int,
        ring: ModuleType,
        rows: r.Rows,
        plan: Plan,
        model: Model,
        *,
        table: Floats = NO_TABLE,
        path: Integers = NO_PATH,
        learns: bool = False,
        lifts: Floats | None = None,
        given: Sequence[Floats | None] = (None, None),
    ) -> None:
        states, stretches = len(model.initial), len(plan.stretches)
        self.job, self.ring, self.rows, self.plan, self.model = job, ring, rows, plan, model
        self.learns, self.given = learns, given
        shape = 2, stretches + 1, states + 1, 2
        self.seams = r.Seams(np.zeros(shape), np.zeros(shape))
        self.scores, self.dead_rows = np.zeros(len(rows.bounds) - 1), np.empty(stretches, np.int64)
        lifts = plan.no_lifts if lifts is None else lifts
        shared = self.scores, self.dead_rows, table, path
        if job != r.EXPECT:
            self.groups = plan.all_groups(0)
            results = r.Results(*shared, NO_TABLE, NO_TABLE, NO_TABLE, lifts)
            self.results = [results] * len(self.groups)
            return
        side, summed = model.drive.shape[1], model.source.sums_shape if learns else (0, 0)
        self.groups, self.results = plan.all_groups(states**2 + summed[0] * summed[1]), []
        for _ in self.groups:
            counts, sums = np.zeros((states + r.COUNT_ROWS, states)), workspace.zeros(summed)
            drive_sums = np.zeros((states**2, side * (side + 1))) if side else NO_TABLE
            self.results.append(r.Results(*shared, counts, sums, drive_sums, lifts))

    def visit(self, job: int, stretches: Integers, overlap: int) -> None:
        """Do a job that adds to no sum."""
        groups = self.plan.groups(stretches)
        self._visit_all(job, groups, self.results[:1] * len(groups), overlap)

    @property
    def is_single(self) -> bool:
        """Whether one call can visit all the stretches."""
        plan = self.plan
        if not plan.in_order:
            return plan.is_brief and len(self.groups) == 1
        return plan.is_one_block if self._needs_both_ways else plan.is_brief

    @property
    def _needs_both_ways(self) -> bool:
        """Then a block cannot be concluded in order until the leads are through all the others."""
        return r.SMOOTH <= self.job < r.DECODE

    def as_order(self, memory: workspace.Memory) -> tuple[int, Order]:
        """A visitor and an order for the first visit, if that `is_single`."""
        plan, overlap = self.plan, r.IN_ORDER if self.plan.in_order else self.plan.overlap
        records, failed = self._records(self.ring, self.results[0], overlap), plan.stretches.copy()
        order = self.job, plan.stretches, overlap, records, failed, memory.address, memory.ends
        return visitor(self.ring, self.model.driven), order

    def _visit_first(self) -> None:
        job, plan = self.job, self.plan
        if not plan.in_order:
            self._visit_all(job, self.groups, self.results, plan.overlap)
            return
        if plan.is_open:
            self.visit(r.WARM_UP, plan.stretches[:1], plan.overlap)
        if plan.is_open and job >= r.SMOOTH:
            self.visit(r.LOOK_BACK, plan.stretches[-1:], plan.overlap)
        if plan.is_one_block or not self._needs_both_ways:
            self._lead([job], plan.stretches)
        else:
            self._lead([r.SCORE, r.LOOK_BACK], plan.stretches)
            self._visit_all(job, self.groups, self.results, 0)

    def _lead(self, jobs: list[int], stretches: Integers) -> None:
        """Do each job on consecutive stretches in order, on a thread of its own."""

        def task(job: int) -> Iterator[None]:
            for batch in self.plan.batches(stretches)[:: -1 if job >= r.LOG_BETA else 1]:
                self._visit_safely(job, batch, r.IN_ORDER, self.results[0])
                yield

        self._begin(jobs[0], self.results)
        spread(task, jobs, calls_python=self.model.source.errors is not None)
        self._close_ends()

    def _begin(self, job: int, results: list[r.Results]) -> None:
        for each in results if job == r.EXPECT and self.ring is wide else ():
            each.counts[r.PEAKS] = -np.inf

    def _visit_all(
        self, job: int, groups: list[Integers], results: list[r.Results], overlap: int
    ) -> None:
        self._begin(job, results)
        calls_python = self.model.source.errors is not None
        if self.plan.is_brief and len(groups) == 1 and not calls_python:
            self._visit_safely(job, groups[0], overlap, results[0])
        else:

            def task(number: int) -> Iterator[None]:
                for batch in self.plan.batches(groups[number]):
                    self._visit_safely(job, batch, overlap, results[number])
                    yield

            spread(task, range(len(groups)), calls_python=calls_python)
        self._close_ends()

    def _close_ends(self) -> None:
        """Stand in for the neighbours outside, so that the outer cuts are checked like any."""
        if not self.plan.is_open:
            return
        assumed, found = self.seams
        for direction, entry, exit_ in ((FORWARD, 0, -1), (BACKWARD, -1, 0)):
            given = self.given[direction]
            arriving = assumed[direction, entry] if given is None else given
            found[direction, entry, :-1] = arriving[:-1]
            assumed[direction, exit_] = found[direction, exit_]

    def _visit_safely(self, job: int, batch: Integers, overlap: int, results: r.Results) -> None:
        """What fails the guard is done again on the wide ring."""
        failed = np.empty(len(batch), np.int64)
        if count := self._visit_on(self.ring, job, batch, overlap, results, failed):
            self._visit_on(wide, job, np.sort(failed[:count]), overlap, results, failed)

    def _visit_on(
        self,
        ring: ModuleType,
        job: int,
        stretches: Integers,
        overlap: int,
        results: r.Results,
        failed: Integers,
    ) -> int:
        source, plan, records = self.model.source, self.plan, self._records(ring, results, overlap)
        if plan.card:
            return plan.card.visit(ring, source.layers, job, stretches, overlap, records, failed)
        memory = workspace.borrow(plan.tile_bytes[ring.ROWS])
        order = job, stretches, overlap, records, failed, memory.address, memory.ends
        failures = place(visitor(ring, self.model.driven), order)
        workspace.give_back(memory)
        if source.errors:
            raise source.errors[0]
        if failures == r.STRAY:
            raise StrayValueError
        return failures

    def _records(self, ring: ModuleType, results: r.Results, overlap: int) -> tuple[Any, ...]:
        """What a visit is given, as plain tuples, which cross into compiled code much faster."""
        emitter = self.model.source.emitter(needs_logs=ring is not scaled, learns=self.learns)
        guesses, leads = self.plan.guesses and self.job != r.LOG_BETA, overlap == r.IN_ORDER
        moves = self.model.moves(ring, self.job, guesses, leads or self.plan.in_order)
        return self.rows[:], self.plan.cuts[:], emitter[:], self.seams[:], results[:], moves
