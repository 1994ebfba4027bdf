"""Race many starts, drop the losers early, and try moves from the leader until none helps."""

from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np

from markovia.emissions import Categorical
from markovia.errors import ImpossibleDataError
from markovia.learning import collapse
from markovia.learning.em import EMRun
from markovia.learning.learner import Learner
from markovia.learning.search import split_merge
from markovia.learning.search.cluster_starts import starts_for
from markovia.learning.search.starts import Starts
from markovia.model import HMM

SAME = 0.03  # log-likelihoods this close belong to one optimum
_SETTLED = 2e-3  # a gain this small is enough to rank a run
_HORIZON = (
    15  # a run is dropped when this many cycles at its present pace would not catch the leader
)
_EFFORT = 6e8  # turns, times the processor cycles of one pass
_CHEAP = 1e6  # cycles of one pass, below which a rugged likelihood gets a longer search
_SMOOTHING_WEIGHTS = (
    0.3,
    0.85,
    0.6,
)  # of the uniform model, blended into a leader of symbols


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
        self.finishers: list[EMRun] = []  # distinct optima without a collapsed state, best first
        self.fallback: EMRun | None = None  # the best of the others
        self.tried = self.confirmations = 0
        self.rivals: list[float] = []
        self.rugged = False  # symbols leave many optima close together, and plateaus between them
        self.has_clusters = False  # they leave many optima far apart

    @property
    def leader(self) -> EMRun | None:
        """The best run so far."""
        return self.finishers[0] if self.finishers else self.fallback

    def contenders(self, margin: float) -> list[EMRun]:
        """The best few runs, within `margin` of the leader; and beside twin states, any other."""
        runs = self.finishers or ([self.fallback] if self.fallback else [])
        if self.finishers and collapse.twin_states(self.learner, runs[0].e_step):
            return [*runs, *filter(None, [self.fallback])]
        return [run for run in runs if run.merit >= runs[0].merit - margin]

    def run(self, restarts: int | None) -> None:
        """Try `restarts` fresh starts or, with None, as many as the data turn out to need."""
        starts, states = starts_for(self.learner, self.rng), self.learner.template.n_states
        fresh, round_size = starts.fresh(), len(starts.views)
        self.race(islice(fresh, round_size if restarts is None else restarts))
        cycles = self.learner.sample.runner.planner.plan.cycles
        has_symbols = isinstance(self.learner.template.emission, Categorical)
        self.rugged = has_symbols and restarts is None and cycles < _CHEAP
        self.has_clusters, idle = bool(starts.cluster_of_state.any()), 0
        for turn in range(int(np.clip(_EFFORT / cycles, 12 if self.has_clusters else 6, 80))):
            leader = self.leader
            if leader and (states == 1 or restarts == 1 or not leader.updates_left):
                break
            if leader and idle >= self._turns_without_gain():
                break
            if leader:
                self._move(starts, leader.model, idle)
            if restarts is None and (idle or not leader):
                self.race(islice(fresh, 2 if self.rugged else round_size))
            if self.rugged and (idle or not turn):
                self.race((starts.vague() for _ in range(2)), head_start=15)
            gain = self.leader.merit - leader.merit if leader and self.leader else np.inf
            idle = 0 if self.leader and abs(gain) > SAME else idle + 1

    def _move(self, starts: Starts, model: HMM, idle: int) -> None:
        """Race the starts near a leader that has stood for `idle` turns."""
        shares = [] if idle else [0.03]
        shares += (
            [_SMOOTHING_WEIGHTS[idle % len(_SMOOTHING_WEIGHTS)]]
            if self.rugged or self.has_clusters
            else []
        )
        head_start = 4 if self.rugged else 1
        smoothed = (split_merge.loosened(self.learner, model, share) for share in shares)
        self.race(smoothed, counts=False, head_start=head_start)
        self.race(
            split_merge.split_and_merge(starts, model, idle), counts=False, head_start=head_start
        )
        self.race(starts.regrouped(model, idle), counts=False, head_start=head_start)

    def race(self, starts: Iterable[HMM], *, counts: bool = True, head_start: int = 1) -> None:
        """Give each start its first cycles, then pursue them in order of promise."""
        runs = []
        for start in starts:
            try:
                runs.append(EMRun(self.learner, start, self.limit, accelerated=True))
            except ImpossibleDataError:
                continue
            runs[-1].advance(_SETTLED / 10, cycles=head_start)
        for run in sorted(runs, key=lambda run: -run.objective):
            self.pursue(run, counts=counts)

    def pursue(self, run: EMRun, *, counts: bool) -> None:
        """Climb while there is hope of passing the leader, and record the outcome."""
        bar = self.finishers[0].merit if self.finishers else -np.inf
        run.advance(_SETTLED, bar=bar, horizon=_HORIZON * (3 if self.rugged else 1))
        self.tried += 1
        if collapse.collapsed_states(self.learner, run.e_step):
            if not self.fallback or run.objective > self.fallback.objective:
                self.fallback = run
        else:
            self._record(run, bar, counts)
        assert self.leader
        self.report(self.tried, self.leader.history[-1])

    def _record(self, run: EMRun, bar: float, counts: bool) -> None:
        if run.objective > bar - SAME:
            run.correction = collapse.rounding_correction(self.learner, run.e_step)
        if abs(run.merit - bar) <= SAME:
            self.confirmations += counts
            self.finishers[0] = max(self.finishers[0], run, key=lambda run: run.merit)
            return
        if run.merit > bar:
            self.confirmations = int(counts)
        if all(abs(run.merit - other) > SAME for other in self.rivals):
            self.rivals.append(run.merit)
            self.finishers = sorted([*self.finishers, run], key=lambda run: -run.merit)[:3]

    def _turns_without_gain(self) -> int:
        """Turns to go on without a gain: more where the leader has close rivals."""
        if not self.finishers:
            return 4
        reach, most = (20, 20) if self.rugged else (8, 8)
        near = sum(self.finishers[0].merit - rival < reach for rival in self.rivals) - 1
        return 4 * self.has_clusters + min((1 if self.confirmations >= 3 else 3) + near, most)


def quick_search(learner: Learner, rng: np.random.Generator, limit: int) -> EMRun:
    """One start from each view, of which the two that begin best are pursued."""
    starts = Starts(learner, rng)
    fresh = islice(starts.fresh(), len(starts.views) * max(learner.template.n_states - 2, 1))
    runs = [EMRun(learner, start, limit, accelerated=True) for start in fresh]
    runs.sort(key=lambda run: -run.advance(SAME, cycles=2).objective)
    return max(runs[:2], key=lambda run: run.advance(_SETTLED).objective)
