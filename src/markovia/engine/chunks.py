"""Share out the visits of a job among threads, and fall back where the guard fails."""

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from markovia.engine import records as r
from markovia.engine import workspace
from markovia.engine.kernels.arguments import Order, place
from markovia.engine.kernels.run_chunks import visitor
from markovia.engine.kernels.support import OutOfSupportError
from markovia.engine.operands import Model
from markovia.engine.plan import Plan
from markovia.engine.records import BACKWARD, FORWARD, NO_PATH, NO_TABLE, Floats, Integers
from markovia.engine.semirings import extended, scaled
from markovia.engine.threads import spread


class Visits:
    """The arrays that one job fills, for one model on planned data, and the visits that fill them.

    Where the plan starts or ends within a sequence, `given` may hold for each direction the vector
    that arrives from outside, in the form of `BoundaryMessages`. Otherwise the warm-up's guess stands.
    """

    def __init__(
        self,
        job: int,
        semiring: ModuleType,
        rows: r.Rows,
        plan: Plan,
        model: Model,
        *,
        table: Floats = NO_TABLE,
        path: Integers = NO_PATH,
        learns: bool = False,
        log2_scale: Floats | None = None,
        given: Sequence[Floats | None] = (None, None),
    ) -> None:
        states, chunks = len(model.initial), len(plan.chunks)
        self.job, self.semiring, self.rows, self.plan, self.model = job, semiring, rows, plan, model
        self.learns, self.given = learns, given
        shape = 2, chunks + 1, states + 1, 2
        self.messages = r.BoundaryMessages(np.zeros(shape), np.zeros(shape))
        self.scores, self.impossible_rows = (
            np.zeros(len(rows.bounds) - 1),
            np.empty(chunks, np.int64),
        )
        log2_scale = plan.no_log2_scale if log2_scale is None else log2_scale
        shared = self.scores, self.impossible_rows, table, path
        if job != r.EXPECT:
            self.groups = plan.all_groups(0)
            results = r.Results(*shared, NO_TABLE, NO_TABLE, NO_TABLE, log2_scale)
            self.results = [results] * len(self.groups)
            return
        side, summed = model.drive.shape[1], model.source.sums_shape if learns else (0, 0)
        self.groups, self.results = plan.all_groups(states**2 + summed[0] * summed[1]), []
        for _ in self.groups:
            counts, sums = np.zeros((states + r.COUNT_ROWS, states)), workspace.zeros(summed)
            drive_sums = np.zeros((states**2, side * (side + 1))) if side else NO_TABLE
            self.results.append(r.Results(*shared, counts, sums, drive_sums, log2_scale))

    def visit(self, job: int, chunks: Integers, warmup: int) -> None:
        """Do a job that adds to no sum."""
        groups = self.plan.groups(chunks)
        self._visit_all(job, groups, self.results[:1] * len(groups), warmup)

    @property
    def is_single(self) -> bool:
        """Whether one call can visit all the chunks."""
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
        plan, warmup = self.plan, r.IN_ORDER if self.plan.in_order else self.plan.warmup
        records, failed = self._records(self.semiring, self.results[0], warmup), plan.chunks.copy()
        order = self.job, plan.chunks, warmup, records, failed, memory.address, memory.ends
        return visitor(self.semiring, self.model.time_varying), order

    def _visit_first(self) -> None:
        job, plan = self.job, self.plan
        if not plan.in_order:
            self._visit_all(job, self.groups, self.results, plan.warmup)
            return
        if plan.is_open:
            self.visit(r.WARM_UP, plan.chunks[:1], plan.warmup)
        if plan.is_open and job >= r.SMOOTH:
            self.visit(r.LOOK_BACK, plan.chunks[-1:], plan.warmup)
        if plan.is_one_block or not self._needs_both_ways:
            self._lead([job], plan.chunks)
        else:
            self._lead([r.SCORE, r.LOOK_BACK], plan.chunks)
            self._visit_all(job, self.groups, self.results, 0)

    def _lead(self, jobs: list[int], chunks: Integers) -> None:
        """Do each job on consecutive chunks in order, on a thread of its own."""

        def task(job: int) -> Iterator[None]:
            for batch in self.plan.batches(chunks)[:: -1 if job >= r.LOG_BETA else 1]:
                self._visit_safely(job, batch, r.IN_ORDER, self.results[0])
                yield

        self._begin(jobs[0], self.results)
        spread(task, jobs, calls_python=self.model.source.errors is not None)
        self._close_ends()

    def _begin(self, job: int, results: list[r.Results]) -> None:
        for each in results if job == r.EXPECT and self.semiring is extended else ():
            each.counts[r.PEAKS] = -np.inf

    def _visit_all(
        self, job: int, groups: list[Integers], results: list[r.Results], warmup: int
    ) -> None:
        self._begin(job, results)
        calls_python = self.model.source.errors is not None
        if self.plan.is_brief and len(groups) == 1 and not calls_python:
            self._visit_safely(job, groups[0], warmup, results[0])
        else:

            def task(number: int) -> Iterator[None]:
                for batch in self.plan.batches(groups[number]):
                    self._visit_safely(job, batch, warmup, results[number])
                    yield

            spread(task, range(len(groups)), calls_python=calls_python)
        self._close_ends()

    def _close_ends(self) -> None:
        """Stand in for the neighbours outside, so that the outer boundaries are checked like any."""
        if not self.plan.is_open:
            return
        assumed, found = self.messages
        for direction, entry, exit_ in ((FORWARD, 0, -1), (BACKWARD, -1, 0)):
            given = self.given[direction]
            arriving = assumed[direction, entry] if given is None else given
            found[direction, entry, :-1] = arriving[:-1]
            assumed[direction, exit_] = found[direction, exit_]

    def _visit_safely(self, job: int, batch: Integers, warmup: int, results: r.Results) -> None:
        """What fails the guard is done again on the extended semiring."""
        failed = np.empty(len(batch), np.int64)
        if count := self._visit_on(self.semiring, job, batch, warmup, results, failed):
            self._visit_on(extended, job, np.sort(failed[:count]), warmup, results, failed)

    def _visit_on(
        self,
        semiring: ModuleType,
        job: int,
        chunks: Integers,
        warmup: int,
        results: r.Results,
        failed: Integers,
    ) -> int:
        source, plan, records = (
            self.model.source,
            self.plan,
            self._records(semiring, results, warmup),
        )
        if plan.card:
            return plan.card.visit(semiring, source.layers, job, chunks, warmup, records, failed)
        memory = workspace.borrow(plan.tile_bytes[semiring.ROWS])
        order = job, chunks, warmup, records, failed, memory.address, memory.ends
        failures = place(visitor(semiring, self.model.time_varying), order)
        workspace.give_back(memory)
        if source.errors:
            raise source.errors[0]
        if failures == r.OUT_OF_SUPPORT:
            raise OutOfSupportError
        return failures

    def _records(self, semiring: ModuleType, results: r.Results, warmup: int) -> tuple[Any, ...]:
        """What a visit is given, as plain tuples, which cross into compiled code much faster."""
        emitter = self.model.source.emitter(needs_logs=semiring is not scaled, learns=self.learns)
        guesses, leads = self.plan.guesses and self.job != r.LOG_BETA, warmup == r.IN_ORDER
        moves = self.model.moves(semiring, self.job, guesses, leads or self.plan.in_order)
        return (
            self.rows[:],
            self.plan.boundaries[:],
            emitter[:],
            self.messages[:],
            results[:],
            moves,
        )
