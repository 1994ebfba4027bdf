"""The engine's front door: the algorithms, on one data set, for any model of K states."""

import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from markovia.engine import records as r
from markovia.engine.chain import reachable
from markovia.engine.lanes import WIDTH
from markovia.engine.passes import Model, Pass
from markovia.engine.plan import USUAL_OVERLAP, Plan
from markovia.engine.records import BACKWARD, FORWARD, Floats, Integers
from markovia.engine.rings import scaled, tropical, wide
from markovia.engine.window import DTYPES

_SHORTEST_OVERLAP = 16
_PROBE_ABOVE = 4  # blocks of stretches; on fewer, a wrong guess at the overlap costs less
_LIFTED_POWER = -600  # far from underflow, yet nothing beside any weight that was not lifted


class DeadEndError(Exception):
    """No path explains the data as far as `row`."""

    def __init__(self, row: int) -> None:
        self.row = row


class Expectations(NamedTuple):
    """The result of an E-step.

    A state too faint for a double has its row of `moves` and its share of `sums` scaled up.
    """

    log_likelihood: float
    starts: Floats  # (K,)
    moves: Floats  # (K, K)
    weights: Floats  # (K,) the expected number of rows in each state
    sums: Floats  # the emission's statistics
    drive_sums: Floats  # those of a transition that covariates drive


class Runner:
    """Runs the algorithms on `values`, a C-ordered (rows, columns) array of one of `DTYPES`.

    `bounds` holds each sequence's first row and then the number of rows; no sequence is empty.
    If the transition is `driven`, its covariates are the last columns. Column `known`, if there is
    one, holds the state where it is known and NaN elsewhere.

    A runner adapts its overlap from one call to the next, so it belongs to one thread.
    """

    def __init__(
        self,
        values: np.ndarray,
        bounds: Integers,
        states: int,
        *,
        driven: bool = False,
        known: int = -1,
    ) -> None:
        raw = values.reshape(-1).view(np.uint8)
        raw.setflags(write=False)
        self.rows = r.Rows(raw, DTYPES.index(values.dtype), values.shape[1], known, bounds)
        self.count, self.states, self.driven = len(values), states, driven
        self.plan = Plan(self.rows, states, driven, USUAL_OVERLAP)
        self._passes = 0

    def scores(self, model: Model) -> Floats:
        """The log-likelihood of each sequence."""
        done = self._run(r.SCORE, scaled, model)
        if len(cuts := done.plan.inner_cuts):
            np.add.at(done.scores, done.plan.owners[cuts], done.gains(FORWARD)[cuts])
        return done.scores

    def score(self, model: Model) -> float:
        """The log-likelihood of all the data."""
        return self._run(r.SCORE, scaled, model).total

    def table(self, job: int, model: Model) -> Floats:
        """The rows of `FILTER`, `SMOOTH` or `PAIRWISE`."""
        if job == r.PAIRWISE:
            table = np.zeros((self.count - len(self.rows.bounds) + 1, self.states**2))
        else:
            table = np.empty((self.count, self.states))
        self._total(self._run(job, scaled, model, table=table))
        return table

    def logarithms(self, job: int, model: Model) -> Floats:
        """The rows of `LOG_ALPHA` or `LOG_BETA`."""
        table = np.empty((self.count, self.states))
        done = self._run(job, wide, model, table=table)
        direction, stride = (FORWARD, 1) if job == r.LOG_ALPHA else (BACKWARD, -1)
        cuts, cut_rows = done.plan.inner_cuts[::stride], done.plan.cuts.rows
        gains, level, previous = done.gains(direction), 0.0, -1
        for cut, owner in zip(cuts.tolist(), done.plan.owners[cuts].tolist(), strict=True):
            level, previous = gains[cut] + (level if owner == previous else 0.0), owner
            first, end = cut_rows[cut - direction : cut - direction + 2]
            start, stop = self.rows.bounds[owner : owner + 2]
            table[max(first, start) : min(end, stop)] += level
        return table

    def decode(self, model: Model) -> tuple[Integers, float]:
        """The most probable path and its log probability, joint with the data."""
        path = np.empty(self.count, np.int64)
        return path, self._total(self._run(r.DECODE, tropical, model, path=path))

    def expect(self, model: Model, *, learns: bool) -> Expectations:
        """The expected counts and, if it `learns`, the emission's statistics."""
        found, counts = self._expect(scaled, model, learns, None)
        blur = 1e10 * counts[r.BLUR, 0]
        if learns and min(found.weights.tolist()) < blur:
            faint = (found.weights < blur) & reachable(model.initial, model.transition)
            if faint.any():
                peaks = self._expect(wide, model, False, None)[1][r.PEAKS]
                lifts = np.where(peaks > -math.inf, np.maximum(_LIFTED_POWER - peaks, 0), 0)
                lifted = self._expect(wide, model, learns, lifts)[0]
                starts = lifted.starts * np.exp2(-lifts)
                return lifted._replace(starts=starts, weights=found.weights)
        return found

    def _expect(
        self, ring: ModuleType, model: Model, learns: bool, lifts: Floats | None
    ) -> tuple[Expectations, Floats]:
        done = self._run(r.EXPECT, ring, model, learns=learns, lifts=lifts)
        total, first = self._total(done), done.results[0]
        counts, sums, drive_sums = first.counts, first.sums, first.drive_sums
        for more in done.results[1:]:
            peaks = np.maximum(counts[r.PEAKS], more.counts[r.PEAKS])
            counts += more.counts
            sums += more.sums
            drive_sums += more.drive_sums
            counts[r.PEAKS] = peaks
        moves = counts[: self.states]
        return Expectations(
            total, counts[r.STARTS], moves, counts[r.WEIGHTS], sums, drive_sums
        ), counts

    def _total(self, done: Pass) -> float:
        if done.dead_row < self.count:
            raise DeadEndError(done.dead_row)
        return done.total

    def _run(self, job: int, ring: ModuleType, model: Model, **options: Any) -> Pass:
        if job != r.LOG_BETA and len(self.plan.inner_cuts):
            model = _pruned(model)
        if not self._passes and len(self.plan.inner_cuts) > _PROBE_ABOVE * WIDTH:
            self._replan(self._probe(ring, model))
        done = Pass(job, ring, self.rows, self.plan, model, **options).run()

        self._passes += 1
        plan = self.plan
        widespread = done.rounds == 1 or 16 * done.mended > len(plan.inner_cuts)
        if done.mended and widespread and not done.ran_in_order:
            self._replan(2 * plan.overlap)
        elif self._passes % 16 == 0 and not done.mended and plan.overlap > USUAL_OVERLAP:
            self._replan(plan.overlap * 3 // 4)
        return done

    def _probe(self, ring: ModuleType, model: Model) -> int:
        """An overlap after which the chain has forgotten its start, judging by a few cuts."""
        cuts = self.plan.inner_cuts
        cuts = cuts[np.arange(1, 2 * WIDTH, 2) * len(cuts) // (2 * WIDTH)]
        probe = Pass(r.WARM_UP, ring, self.rows, self.plan, model)
        overlap, longest = _SHORTEST_OVERLAP, min(self.plan.widest, self.count // (8 * WIDTH))
        probe.visit(r.WARM_UP, cuts, overlap)
        while overlap < longest:
            probe.seams.found[FORWARD, cuts] = probe.seams.assumed[FORWARD, cuts]
            overlap = overlap * 3 // 2
            probe.visit(r.WARM_UP, cuts, overlap)
            if not len(probe.disagreeing(FORWARD, cuts)):
                break
        return overlap * 5 // 4

    def _replan(self, overlap: int) -> None:
        self.plan = Plan(
            self.rows, self.states, self.driven, min(overlap, self.plan.widest, self.count)
        )


def _pruned(model: Model) -> Model:
    """Remove the moves out of unreachable states, which a guess would never forget."""
    if np.count_nonzero(model.transition) == model.transition.size:
        return model
    transition = model.transition * reachable(model.initial, model.transition)[:, None]
    transition.setflags(write=False)
    return model._replace(transition=transition)
