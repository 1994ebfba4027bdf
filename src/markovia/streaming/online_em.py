"""One update of online EM, after Cappé and Moulines: fade the statistics, add a batch, maximise."""

from contextlib import suppress
from functools import reduce

import numpy as np

from markovia.checks import Floats, Integers
from markovia.datasets.memory import MemoryDataset
from markovia.emissions import Emission
from markovia.emissions.sources import is_compiled, source_of
from markovia.engine import records as r
from markovia.engine.expectations import Expectations, SufficientStatistics, add_up
from markovia.engine.semirings import scaled
from markovia.errors import ImpossibleDataError
from markovia.learning.fixed import FixedArgument, parse_fixed
from markovia.learning.learner import EStep, Updater
from markovia.learning.search.split_merge import loosened
from markovia.learning.structure import reopened
from markovia.model import HMM
from markovia.sequences import Sequences, arrays
from markovia.streaming.running_statistics import LEAST, RunningStatistics

_REVIEW = 16  # updates between looks at the data's resolution
_SPIKE = 25  # in log density below the other rows, as at 7 standard deviations from every state


class OnlineEM:
    """A model, and the fading statistics that it is the best for."""

    def __init__(self, start: HMM, fixed: FixedArgument) -> None:
        given = parse_fixed(fixed, start)
        held = given.with_part("initial")  # one sequence has too few starts
        start = reopened(start, given)._with(_constants={})
        self.model, self._rules, self.n_outliers = start, Updater(start, fixed=held), 0
        self._memory: RunningStatistics | None = None
        self._moves = LEAST * (
            np.eye(start.n_states) if self._rules.time_varying else start.transition
        )
        self._drive_sums = np.empty((0, 0))
        self._prediction: Floats | None = None  # for the next row to be learnt from
        self._updates, self._start_share = 0, 1.0

    def update(self, data: Sequences, extent: r.Extent, step: float) -> None:
        """Learn from a range of rows, each of which makes all before it fade by `step`."""
        rules, dataset, rows = self._rules, MemoryDataset(self.model, data), slice(*extent)
        share = (1 - step) ** (rows.stop - rows.start)
        self._inform(dataset)
        posterior, tally = self._expect(dataset, extent)
        old, model = self.model.emission, self._with_moves(tally, share)
        if rules.learns_emission:
            model = model._with(emission=self._emission(dataset, rows, posterior, share))

        # What the start allows stays possible, however long it has not been seen.
        self._start_share *= share
        self.model = rules.with_held(loosened(rules, model, min(self._start_share + step / 100, 1)))
        if self._memory:
            self._memory.restate(old, self.model.emission)
        self._updates += 1

    def _inform(self, dataset: MemoryDataset) -> None:
        """Let the first rows set floors and centres, and all rows the range of a logit."""
        emission, logit, is_first = self.model.emission, self.model.transition, not self._updates
        if is_first and self._rules.learns_emission and is_compiled(emission):
            with suppress(ValueError):  # none of these rows may be complete
                self.model = self.model._with(emission=emission._for_learning(dataset.values))
        if self._rules.time_varying and is_first:
            logit = logit._for_learning(dataset.data)
            self._drive_sums = logit._resting_sums(dataset.data, LEAST)
        if self._rules.time_varying:
            self.model = self.model._with(transition=logit._widened(dataset.data))

    def _expect(
        self, dataset: MemoryDataset, extent: r.Extent
    ) -> tuple[Floats, SufficientStatistics]:
        """The posterior of the rows in `extent`, and their expected moves."""
        runner, given = dataset.runner_on(extent), (self._prediction, None)
        table, bound = np.empty((runner.count, runner.states)), dataset.bind(self.model)
        done = runner.run(r.EXPECT, scaled, bound, table=table, given=given)
        if done.impossible_row < runner.count:
            kind = type(self.model.emission).__name__
            raise ImpossibleDataError(
                f"what has been learnt makes the latest rows impossible; make {kind}.updated keep "
                "every value possible, as a pseudocount does"
            )
        self._prediction = done.messages.found[r.FORWARD, -1].copy()
        return table[slice(*extent)], add_up(done.total, done.results)

    def _with_moves(self, tally: SufficientStatistics, share: float) -> HMM:
        """The model with its transition updated."""
        model, totals, drive_sums = self.model, self._moves.sum(1), self._drive_sums
        shares = np.maximum(share, LEAST / np.maximum(totals, LEAST))[:, None]
        self._moves = shares * self._moves + tally.counts[: model.n_states]
        if self._rules.time_varying:
            drive_sums = shares.repeat(model.n_states, 0) * drive_sums + tally.drive_sums
            self._drive_sums = model.transition._spent(drive_sums)
        found = Expectations(0.0, model.initial, self._moves, totals, tally.sums, drive_sums)
        return self._rules.maximise(EStep(model, found, None, 0.0))

    def _emission(
        self, dataset: MemoryDataset, rows: slice, posterior: Floats, share: float
    ) -> Emission:
        """The emission, updated with these rows."""
        blank = arrays.is_missing(dataset.data.values[rows]).reshape(len(posterior), -1)
        posterior, emission = posterior * ~blank.all(1, keepdims=True), self.model.emission
        spikes = _spikes(emission, dataset, rows, posterior)
        posterior[spikes], self.n_outliers = 0, self.n_outliers + len(spikes)
        if self._memory is None:  # the start makes up for the rows that a state lacks
            shortfall = np.maximum(LEAST - posterior.sum(0), 0)
            self._memory = RunningStatistics(self.model, dataset, shortfall)
        self._memory.fade(emission, share)
        self._memory.add(emission, dataset, rows, posterior)
        emission = self._m_step(self._memory, emission)
        return emission if self._updates % _REVIEW else self._memory.informed(emission)

    def _m_step(self, memory: RunningStatistics, emission: Emission) -> Emission:
        """Restated sums are estimates, which after a violent change may be those of no rows."""
        with suppress(ValueError), np.errstate(all="ignore"):
            better = self._rules.updated(emission, memory.statistics(emission))
            if memory.admits(better):
                return better
        memory.fall_back(emission)
        return self._rules.updated(emission, memory.statistics(emission))


def _spikes(emission: Emission, dataset: MemoryDataset, rows: slice, posterior: Floats) -> Integers:
    """The few rows of a batch that every state explains far worse than it does the others.

    One such row would draw a state away from the data, and no row would then visit it to bring it
    back. More than `LEAST` rows, or an eighth of the batch, are a change that must be followed.
    """
    present = np.flatnonzero(posterior.any(1))
    if len(present) < 8 or (is_compiled(emission) and emission._looks_up):
        return present[:0]
    source = source_of(emission, dataset.data, posterior.shape[1])
    table = source.apply(dataset.values[rows], np.empty(posterior.shape), learns=False)
    best = reduce(np.maximum, table.T)[present]
    most, middle = min(LEAST, len(present) // 8), len(present) // 2
    low, usual = np.partition(best, (most, middle))[[most, middle]]
    return present[best < low - _SPIKE - 3 * (usual - low)]
