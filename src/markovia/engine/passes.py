"""One pass over the data: visit every stretch, fall back where the guard fails, mend the cuts."""

from collections.abc import Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from markovia.engine import records as r
from markovia.engine import workspace
from markovia.engine.mending import mend
from markovia.engine.model import Model
from markovia.engine.orders import Order, place
from markovia.engine.plan import Plan
from markovia.engine.records import BACKWARD, FORWARD, NO_PATH, NO_TABLE, Floats, Integers
from markovia.engine.review import disagreeing, review
from markovia.engine.rings import scaled, wide
from markovia.engine.support import StrayValueError
from markovia.engine.threads import spread
from markovia.engine.visit import visitor

_TRACED_ROUNDS = 4  # of mending, after which Viterbi settles every cut before it traces back


class Pass:
    """One job for one model, on planned data.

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
        self.rounds, self.mended, self.ran_in_order = 0, 0, False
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

    def run(self) -> "Pass":
        """Do the job. One that needs both directions stops early if the data are impossible."""
        job = self.job
        if self.plan.in_order:
            self._visit_in_order()
        else:
            self._visit_all(job, self.groups, self.results, self.plan.overlap)
        if self._review():
            return self
        if job < r.SMOOTH or job >= r.LOG_BETA:
            self._mend(FORWARD if job < r.SMOOTH else BACKWARD, job)
        else:
            changed = self._mend(FORWARD, job if job == r.DECODE else r.SCORE)
            self._review()
            if self.total == -np.inf:
                return self
            if job == r.DECODE:
                self._mend_path(changed)
            else:
                self._redo(changed + self._mend(BACKWARD, r.LOOK_BACK))
        self._review()
        return self

    def _review(self) -> bool:
        """Total the scores, find the first impossible row, and tell whether all cuts agree."""
        self.total, self.dead_row, agrees = review(
            self.job, *self.seams, self.plan.inner_cuts, self.ring.ZERO, self.scores, self.dead_rows
        )
        return agrees

    def gains(self, direction: int) -> Floats:
        """For each cut, the log scale gained on the way to it from the last cut or restart."""
        return self.seams.found[direction, :, -1, 0]

    def by_sequence(self) -> Floats:
        """The log-likelihood of each sequence."""
        scores, cuts = self.scores.copy(), self.plan.inner_cuts
        if len(cuts):
            np.add.at(scores, self.plan.owners[cuts], self.gains(FORWARD)[cuts])
        return scores

    def ends(self) -> Floats:
        """The `seams` at the first and the last cut alone, as one array."""
        return np.array([vectors[:, [0, -1]] for vectors in self.seams])

    def disagreeing(self, direction: int, cuts: Integers) -> Integers:
        """Those of the cuts whose two sides do not agree."""
        return disagreeing(self.seams, self.ring.ZERO, direction, cuts)

    def visit(self, job: int, stretches: Integers, overlap: int) -> None:
        """Do a job that adds to no sum."""
        groups = self.plan.groups(stretches)
        self._visit_all(job, groups, self.results[:1] * len(groups), overlap)

    def _mend(self, direction: int, job: int) -> list[Integers]:
        """Make all cuts agree in one direction, and return the stretches that were redone."""
        (assumed, found), plan = self.seams, self.plan
        untraced = r.SCORE if job == r.DECODE and direction == FORWARD else job

        def carry_on(cuts: Integers, rounds: int) -> Integers:
            assumed[direction, cuts] = found[direction, cuts]
            self.visit(job if rounds < _TRACED_ROUNDS else untraced, cuts - direction, 0)
            return cuts - direction

        is_path = untraced == r.DECODE  # paths merge even where vectors do not
        leads = plan.may_lead and not plan.in_order and not is_path
        passes = 2 if leads else 4 if plan.forgets or is_path else 0
        lead = partial(self._lead, [untraced]) if leads else None
        done = mend(plan, direction, partial(self.disagreeing, direction), carry_on, lead, passes)
        self.mended, self.rounds = max(self.mended, done.wrong), max(self.rounds, len(done.changed))
        self.ran_in_order |= done.in_order
        return done.changed

    def _mend_path(self, changed: list[Integers]) -> None:
        """Make the path agree at all cuts, given the rounds that mended the way forward."""
        if self.ran_in_order or len(changed) > _TRACED_ROUNDS:  # so guess the paths' ends afresh
            ends = np.concatenate(changed) + 1
            self.seams.assumed[BACKWARD, ends[ends < len(self.plan.stretches)]] = 0
            self._redo(changed)
        self._mend(BACKWARD, r.DECODE)

    def _redo(self, changed: list[Integers]) -> None:
        """Repeat the job where cuts were mended. Sums must be rebuilt a group at a time."""
        if not changed:
            return
        stretches = np.unique(np.concatenate(changed))
        if self.job != r.EXPECT:
            self.visit(self.job, stretches, 0)
            return
        spoiled = np.unique(np.searchsorted([group[-1] for group in self.groups], stretches))
        results = [self.results[group] for group in spoiled]
        for each in results:
            each.counts[:] = each.sums[:] = each.drive_sums[:] = 0
        self._visit_all(self.job, [self.groups[group] for group in spoiled], results, 0)

    def _visit_in_order(self) -> None:
        """Over several blocks, both directions must be through before either can be concluded."""
        job, plan = self.job, self.plan
        if plan.is_open:
            self.visit(r.WARM_UP, plan.stretches[:1], plan.overlap)
        if plan.is_open and job >= r.SMOOTH:
            self.visit(r.LOOK_BACK, plan.stretches[-1:], plan.overlap)
        if plan.is_one_block or not r.SMOOTH <= job < r.DECODE:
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

    def as_order(self, memory: workspace.Memory) -> tuple[int, Order]:
        """A visitor and an order that do all of the first visit, if that takes a single call."""
        plan, overlap = self.plan, r.IN_ORDER if self.plan.in_order else self.plan.overlap
        records, failed = self._records(self.ring, self.results[0], overlap), plan.stretches.copy()
        order = self.job, plan.stretches, overlap, records, failed, memory.address, memory.ends
        return visitor(self.ring, self.model.driven), order

    def _records(self, ring: ModuleType, results: r.Results, overlap: int) -> tuple[Any, ...]:
        """What a visit is given, as plain tuples, which cross into compiled code much faster."""
        emitter = self.model.source.emitter(needs_logs=ring is not scaled, learns=self.learns)
        guesses, leads = self.plan.guesses and self.job != r.LOG_BETA, overlap == r.IN_ORDER
        moves = self.model.moves(ring, self.job, guesses, leads or self.plan.in_order)
        return self.rows[:], self.plan.cuts[:], emitter[:], self.seams[:], results[:], moves
