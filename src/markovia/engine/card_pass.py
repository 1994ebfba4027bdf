"""A pass that stays on the GPU: it sends the model, and fetches only the answer.

If a boundary disagrees, a row is impossible or the arrays do not fit, the job goes the long way,
through `Pass`, whose arrays are on the host. Importing this module touches CUDA.
"""

from types import ModuleType
from typing import Any

import numpy as np

from markovia.engine import records as r
from markovia.engine.chunks import empty_results, zero_statistics
from markovia.engine.cuda import totals
from markovia.engine.cuda.by_code import FEW_CODES
from markovia.engine.cuda.compiling import launching
from markovia.engine.cuda.launch import STOPPED, Card
from markovia.engine.cuda.memory import Place, download
from markovia.engine.kernels import lookup
from markovia.engine.kernels.calls import address_of
from markovia.engine.operands import Operands
from markovia.engine.plan import Plan
from markovia.engine.records import Job
from markovia.engine.request import Answer, Request
from markovia.engine.semirings import extended

_JOBS = (Job.SCORE, Job.FILTER, Job.PREDICT, Job.SMOOTH, Job.PAIRWISE, Job.EXPECT, Job.DECODE)


def attempt(request: Request, rows: r.Rows, plan: Plan, operands: Operands) -> Answer | None:
    """The answer, unless the job must go the long way."""
    card = plan.card
    if card is None or card.raw is None or plan.extent or request.job not in _JOBS:
        return None
    with launching():
        work = _CardPass(card, request, rows, plan, operands)
        return work.run() if work.size <= card.budget else None


def _counts_many_codes(request: Request, operands: Operands, team: int) -> bool:
    """Whether the emission's statistics are the posteriors added up by code, for many codes."""
    if not request.emission_statistics or len(operands.emission_of_state):
        return False
    pair = operands.emission.compiled().pair(needs_logs=False, with_statistics=True)
    return team * len(pair.table) > FEW_CODES and pair.statistics == address_of(lookup.count_codes)


class _CardPass:
    def __init__(
        self,
        card: Card,
        request: Request,
        rows: r.Rows,
        plan: Plan,
        operands: Operands,
    ) -> None:
        self._card, self._request, self._rows = card, request, rows
        self._plan, self._operands, self._out = plan, operands, request.out
        states, chunks = len(operands.initial), len(plan.chunks)
        table, path = empty_results(request, rows.bounds, states)  # their pages are not touched
        self._is_path = request.job == Job.DECODE
        self._on_host = path if self._is_path else table
        self._messages = Place(0, (2, chunks + 1 if plan.guesses else 1, states + 1, 2))
        self.size = 2 * self._messages.nbytes + 8 * len(rows.bounds) + 64 * chunks
        self.size += self._on_host.nbytes if request.out is None else 0
        is_e_step = request.job == Job.EXPECT
        self._sums = zero_statistics(request, operands) if is_e_step else r.NO_STATISTICS
        if is_e_step and request.semiring is extended:
            self._sums.counts[r.PEAKS] = -np.inf
        self._posteriors = Place(0, (int(rows.bounds[-1]), states))
        has_room = self.size + 2 * self._posteriors.nbytes <= card.budget
        self._by_code = is_e_step and has_room and _counts_many_codes(request, operands, plan.team)

    def run(self) -> Answer | None:
        """Chunks that fail the guard are done again on the extended semiring."""
        self._lay_out()
        summary = self._run_on(self._request.semiring, self._card.keep(self._plan.chunks))
        if summary.failed:
            summary = self._run_on(extended, self._outcome.marks)
        if summary.disagreeing or summary.impossible or not np.isfinite(summary.total):
            return None
        if self._by_code:
            missing = len(self._sums.emission) - lookup.SPARE_ROWS
            sums = self._card.by_code(self._rows, missing).sums(self._result, self._card.arena)
            padded = range(self._sums.emission.shape[1])  # with the last state, as in `lookup`
            self._sums.emission[: len(sums)] = sums.take(padded, 1, mode="clip")
        return self._answer(summary.total)

    def _lay_out(self) -> None:
        card, plan, rows, job = self._card, self._plan, self._rows, self._request.job
        card.arena.clear()
        empty, chunks = card.arena.empty, plan.chunks.shape
        is_weighted = job in (Job.SCORE, Job.EXPECT)
        self._outcome = totals.Outcome(
            marks=empty((0,), np.int64),
            impossible_rows=empty(chunks, np.int64),
            scores=empty((len(rows.bounds) - 1,)),
            weights=card.keep(rows.weights if is_weighted else r.NO_NUMBERS),
            inside=card.keep(plan.boundaries.inside),
            owners=card.keep(plan.owners),
            assumed=empty(self._messages.shape),
            found=empty(self._messages.shape),
            gains=empty(chunks),
        )
        like = self._posteriors if self._by_code else self._on_host
        self._result = empty(like.shape, like.dtype) if self._out is None else self._out
        if plan.guesses:
            totals.clear(self._outcome.assumed)
            totals.clear(self._outcome.found)
        if job == Job.PAIRWISE:
            totals.clear(self._result)

    def _run_on(self, semiring: ModuleType, chunks: Place) -> totals.Summary:
        card, request = self._card, self._request
        self._outcome = self._outcome._replace(marks=card.arena.empty(chunks.shape, np.int64))
        card.launch(semiring, self._operands.layers, self._arguments(semiring, chunks))
        rows, zero = int(self._rows.bounds[-1]), request.semiring.ZERO
        summary = totals.summarise(self._outcome, request.job, zero, rows, card.arena)
        if summary.unfinished:
            raise RuntimeError(STOPPED)
        return summary

    def _arguments(self, semiring: ModuleType, chunks: Any) -> r.KernelArguments:
        request, plan, rows, operands = self._request, self._plan, self._rows, self._operands
        # The records have a `Place` wherever an array is on the card.
        keep: Any = self._card.keep
        own: Any = self._outcome
        result: Any = self._result
        raw: Any = self._card.raw
        scale = plan.no_scale if request.log2_scale is None else request.log2_scale
        table, path = (r.NO_TABLE, result) if self._is_path else (result, r.NO_INTEGERS)
        wanted = request.emission_statistics and not self._by_code, request.transition_statistics
        return r.KernelArguments(
            r.Work(int(request.job), chunks, plan.warmup, own.marks, 0, r.NO_INTEGERS),
            rows._replace(raw=raw, bounds=keep(rows.bounds), weights=own.weights),
            r.Boundaries(keep(plan.boundaries.rows), own.inside, plan.boundaries.span),
            r.BoundaryMessages(own.assumed, own.found),
            operands.chain_tables(semiring, request.job, plan.guesses, False, plan.team),
            *operands.kernel_pairs(semiring, *wanted),
            r.Results(own.scores, own.impossible_rows, table, path, scale),
            self._sums._replace(emission=r.NO_TABLE) if self._by_code else self._sums,
        )

    def _answer(self, total: float) -> Answer:
        """Only `Job.SCORE` has the scores of the sequences."""
        answer = Answer(total, statistics=self._sums)
        if self._request.job == Job.SCORE:
            return answer._replace(scores=self._scores(total))
        if self._out is not None:
            return answer._replace(rows=self._out)
        download(self._result, rows := self._on_host)
        firsts = rows[self._rows.bounds[:-1]] if self._request.posteriors else r.NO_TABLE
        return answer._replace(rows=rows, first_posteriors=firsts)

    def _scores(self, total: float) -> np.ndarray:
        outcome, plan = self._outcome, self._plan
        if len(outcome.scores) == 1 and not len(outcome.weights):
            return np.array([total])
        scores = outcome.scores.fetch()
        if plan.guesses:
            scores += np.bincount(plan.owners[:-1], outcome.gains.fetch(), len(scores))
        return scores
