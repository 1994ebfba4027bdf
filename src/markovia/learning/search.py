"""Race many starts, drop the losers early, and try moves from the leader until none helps."""

from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np

from markovia.errors import ImpossibleDataError
from markovia.learning import moves
from markovia.learning.ascent import Ascent
from markovia.learning.learner import Learner
from markovia.learning.result import collapsed_states
from markovia.learning.starts import Starts
from markovia.model import HMM

SAME = 0.03  # log-likelihoods this close belong to one optimum
_SETTLED = 2e-3  # a gain this small is enough to rank a run
_HOPE = 15  # a run is dropped when this many cycles at its present pace would not catch the leader
_RIVAL = 8.0  # an optimum this near the leader's is a sign of more nearby
_MOST_TURNS = 40


class Search:
    """The state of a search on one learner's data."""

    def __init__(
        self,
        learner: Learner,
        rng: np.random.Generator,
        limit: int,
        report: Callable[[int, float], None],
    ) -> None:
        self.learner, self.limit, self.report = learner, limit, report
        self.rng = rng
        self.finishers: list[Ascent] = []  # distinct optima without a collapsed state, best first
        self.fallback: Ascent | None = None  # the best of the others
        self.tried = self.confirmations = 0
        self.rivals: list[float] = []

    @property
    def leader(self) -> Ascent | None:
        """The best run so far."""
        return self.finishers[0] if self.finishers else self.fallback

    def contenders(self, margin: float) -> list[Ascent]:
        """The best few runs, within `margin` of the leader."""
        runs = self.finishers or ([self.fallback] if self.fallback else [])
        return [run for run in runs if run.objective >= runs[0].objective - margin]

    def run(self, restarts: int | None) -> None:
        """Try `restarts` fresh starts or, with None, as many as the data turn out to need."""
        starts, states = Starts(self.learner, self.rng), self.learner.template.n_states
        fresh, heat = starts.fresh(), len(starts.views)
        self.race(islice(fresh, heat if restarts is None else restarts))
        idle = 0
        for _ in range(_MOST_TURNS):
            leader = self.leader
            if leader and (
                states == 1 or restarts == 1 or not leader.updates_left or idle >= self._patience()
            ):
                break
            if leader:
                model = leader.point.model
                if not idle:
                    self.race([moves.loosened(self.learner, model, 0.03)], counts=False)
                self.race(moves.split_and_merge(starts, model, idle), counts=False)
            if restarts is None and (idle or not leader):
                self.race(islice(fresh, heat))
            improved = self.leader and (
                not leader or abs(self.leader.objective - leader.objective) > SAME
            )
            idle = 0 if improved else idle + 1

    def race(self, starts: Iterable[HMM], *, counts: bool = True) -> None:
        """Give each start a first cycle, then pursue them in order of promise."""
        runs = []
        for start in starts:
            try:
                runs.append(Ascent(self.learner, start, self.limit, accelerated=True))
            except ImpossibleDataError:
                continue
            if runs[-1].updates_left:
                runs[-1].cycle()
        for run in sorted(runs, key=lambda run: -run.objective):
            self.pursue(run, counts=counts)

    def pursue(self, run: Ascent, *, counts: bool) -> None:
        """Climb while there is hope of passing the leader, and record the outcome."""
        bar = self.finishers[0].objective if self.finishers else -np.inf
        pace = run.gain
        while run.updates_left and run.gain > _SETTLED and run.objective + _HOPE * pace > bar:
            run.cycle()
            pace = max(run.gain, pace / 8)
        self.tried += 1
        if collapsed_states(run):
            if not self.fallback or run.objective > self.fallback.objective:
                self.fallback = run
        elif abs(run.objective - bar) <= SAME:
            self.confirmations += counts
            self.finishers[0] = max(self.finishers[0], run, key=lambda run: run.objective)
        else:
            if run.objective > bar:
                self.confirmations = int(counts)
            if all(abs(run.objective - other) > SAME for other in self.rivals):
                self.rivals.append(run.objective)
                self.finishers = sorted([*self.finishers, run], key=lambda run: -run.objective)[:3]
        assert self.leader
        self.report(self.tried, self.leader.history[-1])

    def _patience(self) -> int:
        """Turns to go on without a gain: more where the leader has close rivals."""
        if not self.finishers:
            return 4
        near = sum(self.finishers[0].objective - rival < _RIVAL for rival in self.rivals) - 1
        return min((1 if self.confirmations >= 3 else 3) + near, 8)
