"""A pass whose arrays stay on the GPU: it sends the model, and fetches only the answer.

Importing this module touches CUDA.
"""

from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine import records as r
from markovia.engine.cuda import totals
from markovia.engine.cuda.by_code import FEW_CODES
from markovia.engine.cuda.compiling import launching
from markovia.engine.cuda.launch import STOPPED, Card, add_found
from markovia.engine.cuda.memory import Place, download
from markovia.engine.kernels import lookup
from markovia.engine.kernels.calls import address_of
from markovia.engine.operands import Operands
from markovia.engine.passes import Pass
from markovia.engine.plan import Plan
from markovia.engine.records import Job
from markovia.engine.request import Answer, Request
from markovia.engine.semirings import extended
from markovia.engine.stitch import NotForgettingError, Stitched, stitch

_MOST_ROUNDS = 64  # of stitching, each of which can take as long as the whole pass


class CardPass(Pass):
    """The arrays that `Pass` makes on the host stay untouched, unless they receive the answer.

    Attributes
    ----------
    fits : bool
        Whether the card has room for it.
    """

    def __init__(
        self, card: Card, request: Request, rows: r.Rows, plan: Plan, operands: Operands
    ) -> None:
        super().__init__(request, request.semiring, rows, plan, operands)
        self._card = card
        results = self.results
        self._on_host: np.ndarray = results.path if self.job == Job.DECODE else results.table
        size = self._messages.nbytes + 24 * len(rows.bounds) + 80 * len(plan.chunks)
        size += self._on_host.nbytes if request.out is None else 0
        self.fits = size <= card.budget
        self._posteriors = Place(0, (int(rows.bounds[-1]), len(operands.initial)))
        has_room = size + 2 * self._posteriors.nbytes <= card.budget
        self._by_code = has_room and self._counts_many_codes()

    def _new_messages(self, shape: tuple[int, ...]) -> r.BoundaryMessages:
        """The host has none, and without inner boundaries the card needs none."""
        self._messages = Place(0, (2, 2, shape[1] if self.plan.guesses else 1, *shape[2:]))
        return r.BoundaryMessages(r.NO_TABLE, r.NO_TABLE)

    def _counts_many_codes(self) -> bool:
        """Whether the emission's statistics are the posteriors added up by code, for many codes."""
        if not self.request.emission_statistics or len(self.operands.emission_of_state):
            return False
        pair = self.operands.emission.compiled().pair(needs_logs=False, with_statistics=True)
        are_many = self.plan.team * len(pair.table) > FEW_CODES
        return are_many and pair.statistics == address_of(lookup.count_codes)

    def run(self) -> Answer:
        """Raises `NotForgettingError` if the boundaries would have to be settled one by one."""
        with launching():
            self._lay_out()
            return super().run()

    def _lay_out(self) -> None:
        card, plan, rows = self._card, self.plan, self.rows
        card.arena.clear()
        empty, chunks = card.arena.empty, len(plan.chunks)
        messages = empty(self._messages.shape)
        self._outcome = totals.Outcome(
            marks=empty((chunks,), np.int64),
            impossible_rows=empty((chunks,), np.int64),
            scores=empty((len(rows.bounds) - 1,)),
            weights=card.keep(rows.weights),
            inside=card.keep(plan.boundaries.inside),
            owners=card.keep(plan.owners),
            assumed=messages.at(0),
            found=messages.at(1),
            gains=empty((chunks,)),
            is_wrong=empty((2, chunks), np.uint8),
            parts=empty(totals.parts_shape(max(chunks, len(rows.bounds) - 1))),
        )
        self._listed, self._marks_again = empty((chunks,), np.int64), empty((chunks,), np.int64)
        like, out = self._posteriors if self._by_code else self._on_host, self.request.out
        self._result = empty(like.shape, like.dtype) if out is None else out
        if plan.guesses:
            totals.clear(messages)
        if self.job == Job.PAIRWISE:
            totals.clear(self._result)

    def _run_groups(
        self, job: Job, groups: list[Integers], sums: list[r.SufficientStatistics], warmup: int
    ) -> None:
        """There is one group. What fails the guard is done again on the extended semiring."""
        (chunks,), (own,), marks = groups, sums, self._outcome.marks
        if job == Job.LOOK_BACK and self.job == Job.EXPECT:
            job = Job.EXPECT  # which spares compiling a kernel; all sums are rebuilt afterwards
        self._reset_peaks(job, sums)
        listed = self._card.keep(chunks) if chunks is self.plan.chunks else self._sent(chunks)
        marks, again = marks[: len(chunks)], self._marks_again[: len(chunks)]
        self._launch(self.semiring, job, listed, warmup, marks, own)
        if self._summary.failed:
            self._launch(extended, job, marks, warmup, again, own)

    def _sent(self, numbers: Integers) -> Place:
        """A list of chunks or boundaries on the card, in the place of the last such list."""
        return self._listed[: len(numbers)].fill(numbers)

    def _launch(
        self,
        semiring: ModuleType,
        job: Job,
        chunks: Any,
        warmup: int,
        marks: Any,
        sums: r.SufficientStatistics,
    ) -> None:
        """Run chunks, and take stock. The records have a `Place` for each array on the card."""
        card, zero, count = self._card, self.semiring.ZERO, int(self.rows.bounds[-1])
        keep: Any = card.keep
        own: Any = self._outcome._replace(marks=marks)
        raw: Any = card.raw
        given = self.arguments(semiring, r.Work(job, chunks, warmup, marks, 0, r.NO_INTEGERS), sums)
        results: dict[str, Any] = {"path" if self.job == Job.DECODE else "table": self._result}
        results |= {"scores": own.scores, "impossible_rows": own.impossible_rows}
        given = given._replace(
            rows=given.rows._replace(raw=raw, bounds=keep(self.rows.bounds), weights=own.weights),
            boundaries=given.boundaries._replace(
                rows=keep(given.boundaries.rows), inside=own.inside
            ),
            messages=r.BoundaryMessages(own.assumed, own.found),
            results=given.results._replace(**results),
        )
        if self._by_code:
            emission = given.emission._replace(statistics=0)
            given = given._replace(emission=emission, sums=sums._replace(emission=r.NO_TABLE))
        found = card.launch(semiring, self.operands.layers, given)
        self._summary = totals.summarise(own, self.job, zero, count)
        add_found(given.sums, found)  # only now, so that the card never waits for the host
        if self._summary.unfinished:
            raise RuntimeError(STOPPED)

    def _summarise(self) -> bool:
        summary = self._summary
        self._total, self._impossible_row = summary.total, int(-summary.minus_impossible_row)
        return not summary.disagreeing

    def disagreeing(self, direction: int, boundaries: Integers) -> Integers:
        if not self._summary.disagreeing:
            return boundaries[:0]
        return boundaries[self._outcome.is_wrong.at(direction).fetch()[boundaries] > 0]

    def _assume(self, direction: int, boundaries: Integers, *, as_found: bool) -> None:
        assumed, found = self._outcome.assumed.at(direction), self._outcome.found.at(direction)
        totals.copy_rows(found if as_found else found[:0], assumed, self._sent(boundaries))

    def _settle(self, direction: int) -> Stitched:
        """A round on all chunks takes hardly longer than on one, so none go in order."""

        def give_up(chunks: Integers) -> NoReturn:
            raise NotForgettingError

        return stitch(self, direction, len(self.plan.chunks), _MOST_ROUNDS, give_up)

    def _gains(self, direction: int) -> Floats:
        return self._outcome.gains.fetch()[self.plan.inner_boundaries]

    def _answer(self) -> Answer:
        out = self.request.out
        if self._by_code and self._is_possible:
            self._add_up_by_code()
        if out is not None:
            return super()._answer()._replace(rows=out)
        if self.request.only_first:
            return super()._answer()._replace(rows=r.NO_TABLE)
        download(self._result, self._on_host)
        return super()._answer()

    def _scores(self) -> Floats:
        """They are fetched only for `Job.SCORE`, or if a row is impossible."""
        if self.job != Job.SCORE and self._is_possible:
            return r.NO_TABLE
        if len(self.results.scores) == 1:
            return np.array([self._total])
        download(self._outcome.scores, self.results.scores)
        return super()._scores()

    def _weighted_total(self, scores: Floats) -> float:
        return self._summary.weighted_total

    def _first_posteriors(self) -> Floats:
        if self.request.out is not None:
            return r.NO_TABLE
        if not self.request.only_first:
            return super()._first_posteriors()
        starts = self._card.keep(self.rows.bounds)[:-1]
        firsts = self._card.arena.empty((len(starts), *self._result.shape[1:]))
        totals.copy_rows(self._result, firsts, starts, packs=True)
        return firsts.fetch()

    def _add_up_by_code(self) -> None:
        emission = self.sums[0].emission
        order = self._card.by_code(self.rows, len(emission) - lookup.SPARE_ROWS)
        sums = order.sums(self._result, self._card.arena)
        padded = range(emission.shape[1])  # with the last state, as in `lookup`
        emission[: len(sums)] = sums.take(padded, 1, mode="clip")
