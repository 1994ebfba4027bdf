"""The engine's front door: any request, on one table of rows, under any model of K states."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from markovia.checks import Floats, Integers, check_memory, frozen
from markovia.engine import cuda
from markovia.engine import records as r
from markovia.engine.chunks import ChunkedJob
from markovia.engine.kernels.draw import SEEDS
from markovia.engine.kernels.support import ANYTHING, DTYPES, Support, raw_bytes
from markovia.engine.operands import Operands
from markovia.engine.passes import Pass
from markovia.engine.plan import Plan
from markovia.engine.planner import Planner, Tuning
from markovia.engine.prepared import PreparedCall
from markovia.engine.request import Answer, Request
from markovia.engine.stitch import NotForgettingError

if TYPE_CHECKING:
    from markovia.engine.cuda.residence import Resident

_COPIED_BYTES = 2**20  # of rows, up to which several paths are drawn in one pass


class Runner:
    """Answers requests on `table`, a C-ordered (rows, columns) array of one of `DTYPES`.

    It adapts its plan from one request to the next, so it belongs to one thread.

    Parameters
    ----------
    bounds : ndarray
        Each sequence's first row, then the number of rows. No sequence is empty.
    known : int, optional
        The column that holds the state where it is known, and NaN elsewhere.
    known_sets : ndarray, (any, K), optional
        K + n in that column means one of the states that have a 1 in row n of these.
    transition : int, optional
        The first column that a time-varying transition reads. The emission's come first of all.
    weights : ndarray, (sequences,), optional
        How often each sequence counts, 0 or more, in the log-likelihood and in the E-step.
    support : Support, optional
        Every pass then checks the values that it reads, and may raise `OutOfSupportError`.
    extent : pair of int, optional
        Only this range of rows counts, and those around it serve to warm up. Where it cuts a
        sequence short, there must be a row before it, and two after it if the sequence has them.
    tuning : Tuning, optional
        What another runner has learnt on similar data.
    density_cycles : int, optional
        About how long one state's density of a row takes, beyond a cycle for each column.
    """

    def __init__(
        self,
        table: "np.ndarray | Resident",
        bounds: Integers,
        states: int,
        *,
        known: int = -1,
        known_sets: Floats | None = None,
        transition: int = -1,
        device: str = "cpu",
        weights: Floats = r.NO_NUMBERS,
        support: Support = ANYTHING,
        extent: r.Extent | None = None,
        tuning: Tuning | None = None,
        density_cycles: int = 0,
    ) -> None:
        resident = None if isinstance(table, np.ndarray) else table
        raw = raw_bytes(table if isinstance(table, np.ndarray) else r.NO_INTEGERS)
        dtype, width = DTYPES.index(table.dtype), (*table.shape, 1)[1]
        sets = r.NO_TABLE if known_sets is None else known_sets
        self.rows = r.Rows(raw, dtype, width, known, transition, bounds, support[:], weights, sets)
        card = None if device == "cpu" else cuda.card(self.rows, resident)
        self._sizes = states, density_cycles
        self.planner = Planner(self.rows, *self._sizes, extent, card, tuning)
        self._e_step: tuple[Plan | None, PreparedCall | None] = None, None

    def run(self, request: Request, operands: Operands) -> Answer:
        """Do a job."""
        if request.job == r.Job.EXPECT and not (request.exact or request.posteriors):
            call = self.prepared_e_step(operands)
            if answer := call and call.on_model(request, operands):
                return answer
        semiring = request.semiring
        plan = self.planner.plan_for(semiring, operands)
        done = self._card_pass(request, plan, operands) if plan.is_on_card else None
        done = done or Pass(request, semiring, self.rows, plan, operands)
        try:
            answer = done.run()
        except NotForgettingError:
            self._leave_the_card()
            return self.run(request, operands)
        self.planner.learn(done)
        if request.out is not None and answer.rows is not request.out:
            cuda.fill(request.out, answer.rows)
        return answer

    def _card_pass(self, request: Request, plan: Plan, operands: Operands) -> Pass | None:
        from markovia.engine.card_pass import CardPass

        assert plan.card is not None
        done = CardPass(plan.card, request, self.rows, plan, operands)
        return done if done.fits else None

    def _leave_the_card(self) -> None:
        """For good. A core runs through rows in order far quicker than one thread of a GPU."""
        card = self.planner.plan.card
        assert card is not None
        assert card.raw is not None
        self.rows = self.rows._replace(raw=frozen(card.raw.fetch()))
        self.planner = Planner(self.rows, *self._sizes, None, None, None)

    def draw_paths(self, operands: Operands, n: int, rng: np.random.Generator) -> Answer:
        """Do `Job.DRAW` n times, on the CPU. The answer's rows have shape (n, rows)."""
        count, seed = int(self.rows.bounds[-1]), int(rng.integers(SEEDS))
        if n == 1:
            answer = self.run(Request(r.Job.DRAW, seed=seed), operands)
            return answer._replace(rows=answer.rows[None])
        check_memory("the paths", (n, count), "ask for fewer paths")
        copies = min(n, _COPIED_BYTES // max(len(self.rows.raw), 8 * count) or 1)
        runner, paths = self._repeated(copies), np.empty((n, count), np.int64)
        if len(operands.log_starts) > 1:
            operands = replace(operands, log_starts=np.tile(operands.log_starts, (copies, 1)))
        for done in range(0, n, copies):
            answer = runner.run(Request(r.Job.DRAW, seed=seed + done * count), operands)
            if answer.impossible_row is not None:
                return answer
            paths[done : done + copies] = answer.rows.reshape(copies, count)[: n - done]
        scores = answer.scores[: len(self.rows.bounds) - 1]
        return Answer(float(scores.sum()), scores, paths)

    def _repeated(self, copies: int) -> "Runner":
        """On so many copies of the sequences, which fill the lanes where one would not."""
        if copies == 1:
            return self
        other, rows = copy.copy(self), self.rows
        bounds = np.append(0, np.tile(np.diff(rows.bounds), copies).cumsum())
        other.rows = rows._replace(raw=np.tile(rows.raw, copies), bounds=frozen(bounds))
        other.planner = Planner(other.rows, *self._sizes, None, None, None)
        return other

    def prepared(self, request: Request, operands: Operands) -> PreparedCall | None:
        """The request as one compiled call, if the data are small and the model is plain."""
        plan = self.planner.plan
        is_plain = not (operands.time_varying or operands.calls_python or operands.adds_logs)
        if not is_plain or plan.card or plan.extent or len(self.rows.weights):
            return None
        if self.planner.would_probe:
            return None
        plan = self.planner.plan_for(request.semiring, operands)
        job = ChunkedJob(request, request.semiring, self.rows, plan, operands)
        return PreparedCall(job) if job.takes_one_call else None

    def prepared_e_step(self, operands: Operands) -> PreparedCall | None:
        """The same for `Job.EXPECT`, kept for all models like this one while the plan stands."""
        if self._e_step[0] is not self.planner.plan:
            call = self.prepared(Request(r.Job.EXPECT), operands)
            self._e_step = self.planner.plan, call
        return self._e_step[1]
