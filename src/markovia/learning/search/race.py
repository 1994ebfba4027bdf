"""Race many starts, drop the losers early, and try moves from the leader until none helps."""

import copy
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from markovia.emissions import Categorical
from markovia.engine.threads import spread
from markovia.errors import ImpossibleDataError
from markovia.learning import collapse, fused_kernel
from markovia.learning.em import EMRun
from markovia.learning.fused_em import FusedEM
from markovia.learning.learner import Learner
from markovia.learning.search import split_merge
from markovia.learning.search.cluster_starts import starts_for
from markovia.learning.search.k_means import k_means
from markovia.learning.search.starts import Starts
from markovia.model import HMM

SAME = 0.03  # log-likelihoods this close belong to one optimum
_CLOSE, _VERY_CLOSE = 8.0, 1.5  # rivals within these of the leader prolong the search
_SETTLED = 2e-3  # a gain this small is enough to rank a run
_HORIZON = 15  # cycles at its present pace, within which a run must be able to catch the leader
_EFFORT = 6e8  # turns, times the processor cycles of one pass
_CHEAP = 1e6  # cycles of one pass, below which a rugged likelihood gets a longer search
_SMOOTHING_WEIGHTS = (0.3, 0.85, 0.6)  # of the uniform model, blended into a leader of symbols
_SHARED, _MOST_THREADS = 8e4, 8  # cycles of one pass for each further thread that a race can use
_MOST_SEARCHES = 5  # that follow the first, for clusters or on a rugged likelihood
_REPEATS = 2  # of those, that must end at its best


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
        self._moves: split_merge.SplitsAndMerges | None = None
        self._goal = math.inf  # the best of earlier searches, which is no use moving from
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
        near = [run for run in runs if run.merit >= runs[0].merit - margin]
        every = [*self.finishers, *filter(None, [self.fallback])]
        has_twins = len(every) > len(near) and collapse.twin_states(self.learner, runs[0].e_step)
        return every if has_twins else near

    def run(self, restarts: int | None) -> None:
        """Try `restarts` fresh starts or, with None, as many as the data turn out to need.

        Where moves lead to any of many optima, the search begins afresh until its best comes again.
        """
        starts = starts_for(self.learner, self.rng)
        has_symbols = isinstance(self.learner.template.emission, Categorical)
        cycles = self.learner.sample.runner.planner.plan.cycles
        self.rugged = has_symbols and restarts is None and cycles < _CHEAP
        self.has_clusters = bool(starts.cluster_of_state.any())
        fresh, turns = starts.fresh(), np.clip(_EFFORT / cycles, 12 if self.has_clusters else 6, 80)
        self._explore(starts, fresh, restarts, int(turns))
        if restarts is not None or not self.finishers:
            return
        if not (self.has_clusters or (self.rugged and self._count_rivals(1.5 * _CLOSE) > 0)):
            return
        repeats = 0
        for _ in range(_MOST_SEARCHES):
            best, other = self.finishers[0].merit, copy.copy(self)
            other.finishers, other.rivals, other._goal = [], [], best
            other._explore(starts, fresh, None, int(turns))
            self.tried = other.tried
            for run in other.finishers:
                self._rank(run, counts=False)
            has_repeated = other.finishers and abs(other.finishers[0].merit - best) <= SAME
            repeats = 0 if self.finishers[0].merit > best + SAME else repeats + bool(has_repeated)
            if repeats == _REPEATS:
                break

    def _explore(
        self, starts: Starts, fresh: Iterator[HMM], restarts: int | None, turns: int
    ) -> None:
        """Race fresh starts, and then move from the leader until that has long been in vain."""
        round_size, idle = len(starts.views), 0
        self.race(islice(fresh, round_size if restarts is None else restarts))
        if self.rugged:
            self.race((starts.vague() for _ in range(2)), head_start=15)
        for _ in range(turns):
            leader = self.leader
            if leader and (leader.model.n_states == 1 or restarts == 1 or not leader.updates_left):
                break
            if leader and (
                idle >= self._turns_without_gain() or abs(leader.merit - self._goal) <= SAME
            ):
                break
            if leader:
                self._move(starts, leader, idle)
            if restarts is None and (idle or not leader) and not self.rugged:
                self.race(islice(fresh, round_size))
            gain = self.leader.merit - leader.merit if leader and self.leader else np.inf
            idle = 0 if self.leader and abs(gain) > SAME else idle + 1

    def _move(self, starts: Starts, leader: EMRun, idle: int) -> None:
        """Race the starts near a leader that has stood for `idle` turns."""
        model, learner, rng = leader.model, self.learner, self.rng
        race = partial(self.race, counts=False, head_start=4 if self.rugged else 1)
        shares = [] if idle else [0.03]
        if self.rugged or self.has_clusters:
            shares.append(_SMOOTHING_WEIGHTS[idle % len(_SMOOTHING_WEIGHTS)])
        near = [split_merge.loosened(learner, model, share) for share in shares]
        for share in rng.uniform(0.3, 0.9, 2).tolist() if self.rugged else ():
            near.append(split_merge.perturbed(learner, model, share, rng))
        race(near)
        if self.rugged and self.leader and self.leader.merit > leader.merit + SAME:
            return
        if not (idle and self._moves):
            self._moves = split_merge.SplitsAndMerges(starts, model)
        turn = int(rng.integers(1, 12)) if self.rugged and idle else idle
        race(self._moves.starts(turn))
        race(starts.regrouped(model, idle))

    def race(self, starts: Iterable[HMM], *, counts: bool = True, head_start: int = 1) -> None:
        """Give each start its first cycles, then pursue them in order of promise."""
        bar, horizon = self._bar, _HORIZON * (3 if self.rugged else 1)

        def begin(run: EMRun) -> None:
            run.advance(_SETTLED / 10, updates=2 * head_start, only_fused=True)
            if bar > -math.inf and run.is_fused:
                run.advance(_SETTLED, bar=bar, horizon=horizon, only_fused=True)

        runs = self._on_threads(self._runs_from(starts), begin)
        runs.sort(key=lambda run: -run.advance(_SETTLED / 10, updates=2 * head_start).objective)
        for place, run in enumerate(runs):
            self._record(run.advance(_SETTLED, bar=self._bar, horizon=horizon), counts)
            if bar == -math.inf < self._bar:  # there is now a leader to catch
                bar = self._bar
                self._on_threads(iter(runs[place + 1 :]), begin)

    @property
    def _bar(self) -> float:
        return self.finishers[0].merit if self.finishers else -math.inf

    def _runs_from(self, starts: Iterable[HMM]) -> Iterator[EMRun]:
        for start in starts:
            with suppress(ImpossibleDataError):
                yield EMRun(self.learner, start, self.limit, accelerated=True)

    def _on_threads(self, runs: Iterator[EMRun], work: Callable[[EMRun], None]) -> list[EMRun]:
        """The runs are made one at a time and in order, so the threads change no random number."""
        made, turn, fused = list[EMRun](), threading.Lock(), FusedEM.of(self.learner)
        if not fused:
            return list(runs)

        def task(_: int) -> Iterator[None]:
            while True:
                with turn:
                    if not (run := next(runs, None)):
                        return
                    made.append(run)
                work(run)
                yield

        spread(task, range(min(int(fused.pass_cycles // _SHARED) + 1, _MOST_THREADS)))
        return made

    def _record(self, run: EMRun, counts: bool) -> None:
        """Note where a run has ended."""
        self.tried += 1
        best, may_lead = self.finishers[:1], run.objective > self._bar - SAME
        if best and 0 <= best[0].objective - run.objective <= SAME:
            self.confirmations += counts
        elif may_lead and collapse.collapsed_states(self.learner, run.e_step):
            if not self.fallback or run.objective > self.fallback.objective:
                self.fallback = run
        else:
            if may_lead:
                run.correction = collapse.rounding_correction(self.learner, run.e_step)
            self._rank(run, counts)
        assert self.leader
        self.report(self.tried, self.leader.history[-1])

    def _rank(self, run: EMRun, counts: bool) -> None:
        bar = self._bar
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
        turns = (1 if self.confirmations >= 3 else 3) + self._count_rivals(_CLOSE)
        turns += 2 * self._count_rivals(_VERY_CLOSE)
        return min(turns, 4 if self.rugged or self.has_clusters else 12)

    def _count_rivals(self, reach: float) -> int:
        return sum(self.finishers[0].merit - rival < reach for rival in self.rivals) - 1


def quick_search(learner: Learner, rng: np.random.Generator, limit: int) -> EMRun:
    """One start from each view, of which the two that begin best are pursued."""
    starts = Starts(learner, rng)
    fresh = islice(starts.fresh(), len(starts.views) * max(learner.template.n_states - 2, 1))
    runs = [EMRun(learner, start, limit, accelerated=True) for start in fresh]
    runs.sort(key=lambda run: -run.advance(SAME, updates=4).objective)
    return max(runs[:2], key=lambda run: run.advance(_SETTLED).objective)


def compile_ahead() -> None:
    """Compile the search's kernels that serve all families, without waiting for the engine's."""
    fused_kernel.compile_ahead()
    k_means(np.zeros((1, 1), np.float32), 1, np.random.default_rng(0))
