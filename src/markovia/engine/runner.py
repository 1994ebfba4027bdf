"""The engine's front door: the algorithms, on one data set, for any model of K states."""

from types import ModuleType
from typing import Any

import numpy as np

from markovia.engine import cuda
from markovia.engine import records as r
from markovia.engine.chunks import Visits
from markovia.engine.expectations import Expectations, SufficientStatistics, add_up, expectations
from markovia.engine.kernels.support import ANYTHING, DTYPES, Support, raw_bytes
from markovia.engine.operands import Model
from markovia.engine.passes import Pass
from markovia.engine.plan import Plan
from markovia.engine.planner import Planner, Tuning
from markovia.engine.prepared import ForAnyModel
from markovia.engine.records import BACKWARD, FORWARD, Floats, Integers
from markovia.engine.semirings import extended, max_plus, scaled


class ImpossibleRowError(Exception):
    """No path explains the data as far as `row`."""

    def __init__(self, row: int) -> None:
        self.row = row


class Runner:
    """Runs the algorithms on `values`, a C-ordered (rows, columns) array of one of `DTYPES`.

    For the `device` "cuda" it may also be a `Resident`.

    `bounds` holds each sequence's first row and then the number of rows; no sequence is empty.
    If the transition is `time_varying`, its covariates are the last columns. Column `known`, if there is
    one, holds the state where it is known and NaN elsewhere.

    With a `support`, every pass checks the values that it reads, and may raise `OutOfSupportError`.

    With an `extent`, only that range of rows counts, and those around it serve to warm up. Where it
    boundaries a sequence short, there must be a row before it, and two after it if the sequence has them.

    A runner adapts its plan from one call to the next, so it belongs to one thread. It may
    start from the `tuning` of another on similar data.
    """

    def __init__(
        self,
        values: Any,
        bounds: Integers,
        states: int,
        time_varying: bool,
        known: int,
        device: str,
        *,
        extent: r.Extent | None = None,
        tuning: Tuning | None = None,
        support: Support = ANYTHING,
    ) -> None:
        resident = None if isinstance(values, np.ndarray) else values
        raw, columns = raw_bytes(r.NO_PATH if resident else values), (*values.shape, 1)[1]
        self.rows = r.Rows(raw, DTYPES.index(values.dtype), columns, known, bounds, support[:])
        self.count, self.states, self.time_varying = len(values), states, time_varying
        self.extent = extent
        self.card = None if device == "cpu" else cuda.card(self.rows, resident)
        self.planner = Planner(self.rows, states, time_varying, extent, self.card, tuning)
        self._standing: tuple[Plan | None, ForAnyModel | None] = None, None

    def scores(self, model: Model) -> Floats:
        """The log-likelihood of each sequence."""
        return self.run(r.SCORE, scaled, model).by_sequence()

    def score(self, model: Model) -> float:
        """The log-likelihood of all the data."""
        return self.run(r.SCORE, scaled, model).total

    def table(self, job: int, model: Model) -> Floats:
        """The rows of `FILTER`, `SMOOTH` or `PAIRWISE`."""
        if job == r.PAIRWISE:
            table = np.zeros((self.count - len(self.rows.bounds) + 1, self.states**2))
        else:
            table = np.empty((self.count, self.states))
        self._total(self.run(job, scaled, model, table=table))
        return table

    def logarithms(self, job: int, model: Model) -> Floats:
        """The rows of `LOG_ALPHA` or `LOG_BETA`."""
        table = np.empty((self.count, self.states))
        done = self.run(job, extended, model, table=table)
        direction, stride = (FORWARD, 1) if job == r.LOG_ALPHA else (BACKWARD, -1)
        boundaries, boundary_rows = done.plan.inner_boundaries[::stride], done.plan.boundaries.rows
        gains, level, previous = done.gains(direction), 0.0, -1
        for boundary, owner in zip(
            boundaries.tolist(), done.plan.owners[boundaries].tolist(), strict=True
        ):
            level, previous = gains[boundary] + (level if owner == previous else 0.0), owner
            first, end = boundary_rows[boundary - direction : boundary - direction + 2]
            start, stop = self.rows.bounds[owner : owner + 2]
            table[max(first, start) : min(end, stop)] += level
        return table

    def decode(self, model: Model) -> tuple[Integers, float]:
        """The most probable path and its log probability, joint with the data."""
        path = np.empty(self.count, np.int64)
        return path, self._total(self.run(r.DECODE, max_plus, model, path=path))

    def expect(self, model: Model, *, learns: bool) -> Expectations:
        """The expected counts and, if it `learns`, the emission's statistics."""

        def tally(exact: bool, learns: bool, log2_scale: Floats | None) -> SufficientStatistics:
            order = not exact and self.standing_order(model)
            if order and (found := order.run(model, learns)):
                return found
            done = self.run(
                r.EXPECT, extended if exact else scaled, model, learns=learns, log2_scale=log2_scale
            )
            return add_up(self._total(done), done.results)

        return expectations(tally, model, learns)

    def run(self, job: int, semiring: ModuleType, model: Model, **options: Any) -> Pass:
        """Do any job. The options are those of `Pass`."""
        done = Pass(
            job, semiring, self.rows, self.planner.size_up(semiring, model), model, **options
        ).run()
        self.planner.learn(done)
        return done

    def standing_order(self, model: Model) -> ForAnyModel | None:
        """The way to take E-steps in one call each, if there is one."""
        if self.time_varying or self.extent or model.source.errors is not None:
            return None
        if self._standing[0] is not self.planner.plan:
            single = self.single_visit(r.EXPECT, model)
            self._standing = self.planner.plan, ForAnyModel(single) if single else None
        return self._standing[1]

    def single_visit(self, job: int, model: Model) -> Visits | None:
        """What `run` would begin with, if that is one visit to all the data."""
        semiring = max_plus if job == r.DECODE else scaled
        if self.card or self.planner.would_probe:
            return None
        visits = Visits(job, semiring, self.rows, self.planner.size_up(semiring, model), model)
        return visits if visits.is_single else None

    def _total(self, done: Pass) -> float:
        if done.impossible_row < self.count:
            raise ImpossibleRowError(done.impossible_row)
        return done.total
