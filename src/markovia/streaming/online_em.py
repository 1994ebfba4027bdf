"""One update of online EM, after Cappé and Moulines: fade the statistics, add a batch, maximise."""

from contextlib import suppress

import numpy as np

from markovia.checks import Floats, Integers
from markovia.datasets import MemoryDataset
from markovia.emissions.component import EmissionComponent
from markovia.engine import records as r
from markovia.engine.expectations import Expectations
from markovia.engine.primitives.compiler import compiled
from markovia.engine.request import Request
from markovia.errors import ImpossibleDataError
from markovia.learning.fixed import FixedArgument, parse_fixed
from markovia.learning.learner import Updater
from markovia.learning.search.split_merge import loosened
from markovia.learning.structure import reopened
from markovia.model import HMM
from markovia.sequences import Sequences, arrays
from markovia.streaming.running_statistics import LEAST, RunningStatistics
from markovia.transitions.component import TransitionComponent

_REVIEW = 16  # updates between looks at the data's resolution
_JUDGED, _FEWEST_JUDGED = 1 / 8, 256  # a share of the memory, and rows; see `_spikes`
_SPIKE = 25  # in log density below the other rows, as at 7 standard deviations from every state


class OnlineEM:
    """A model, and the fading statistics that it is the best for."""

    def __init__(self, start: HMM, fixed: FixedArgument) -> None:
        if start.final is not None or start._initial._varies:
            part = "final" if start.final is not None else "a formula for the first state"
            raise ValueError(f"start has {part}, which one endless stream cannot use; leave it out")
        given = parse_fixed(fixed, start)
        held = given.with_part("initial")  # one sequence has too few starts
        start = reopened(start, given)._with(_constants={})
        self.model, self._rules, self.n_outliers = start, Updater(start, fixed=held), 0
        self._memory: RunningStatistics | None = None
        # How many moves from each state the transition's sums are worth.
        self._departures = np.full(start.n_states, float(LEAST))
        self._transition_sums = r.NO_TABLE
        self._prediction: Floats | None = None  # for the next row to be learnt from
        self._updates, self._start_share = 0, 1.0

    def update(self, data: Sequences, extent: r.Extent, step: float) -> None:
        """Learn from a range of rows, each of which makes all before it fade by `step`."""
        rules, dataset, rows = self._rules, MemoryDataset(self.model, data), slice(*extent)
        share = (1 - step) ** (rows.stop - rows.start)
        self._inform(dataset)
        posterior, found = self._expect(dataset, extent)
        model, old = self.model, self.model._emission
        if rules.learns_transition:
            model = model._with(_transition=self._transition(dataset.data, found, share))
        if rules.learns_emission:
            model = model._with(_emission=self._emission(dataset, rows, posterior, step))

        # What the start allows stays possible, however long it has not been seen.
        self._start_share *= share
        self.model = rules.with_held(loosened(rules, model, min(self._start_share + step / 100, 1)))
        if self._memory:
            self._memory.restate(old, self.model._emission)
        self._updates += 1

    def _inform(self, dataset: MemoryDataset) -> None:
        """Let the first rows set floors and centres, and the transition allow for all rows."""
        emission, transition = self.model._emission, self.model._transition
        if not self._updates and self._rules.learns_emission:
            with suppress(ValueError):  # none of these rows may be complete
                emission = emission._for_learning(dataset.values)
        if not self._updates and self._rules.learns_transition:
            transition = transition._for_learning(dataset.data)
            self._transition_sums = transition._sums_at_rest(self._departures, dataset.data)
        transition = transition._for_more_data(dataset.data)
        self.model = self.model._with(_emission=emission, _transition=transition)

    def _expect(self, dataset: MemoryDataset, extent: r.Extent) -> tuple[Floats, Expectations]:
        """The posterior of the rows in `extent`, and their expected transitions."""
        request = Request(
            r.Job.EXPECT,
            transition_statistics=self._rules.learns_transition,
            posteriors=True,
            incoming=(self._prediction, None),
        )
        answer = dataset.runner_on(extent).run(request, dataset.operands(self.model))
        if answer.impossible_row is not None:
            kind = type(self.model.emission).__name__
            raise ImpossibleDataError(
                f"what has been learnt makes the latest rows impossible; make {kind}.updated keep "
                "every value possible, as a pseudocount does"
            )
        self._prediction = r.BoundaryMessages(*answer.messages).found[r.FORWARD, -1]
        return answer.rows[slice(*extent)], Expectations.of(answer)

    def _transition(
        self, data: Sequences, found: Expectations, share: float
    ) -> TransitionComponent:
        """The transition, updated. A state that is not being visited remembers `LEAST` moves."""
        transition, sums = self.model._transition, share * self._transition_sums + found.transition
        kept = np.maximum(share * self._departures, np.minimum(self._departures, LEAST))
        if (spared := kept - share * self._departures).any():
            sums += transition._sums_at_rest(spared, data)
        self._departures = kept + found.transition_counts.sum(1)
        self._transition_sums = transition._after_m_step(sums)
        kernels, held = transition._kernels(data), self._rules.fixed.within("transition")
        better = transition._m_step(kernels.statistics(sums) if kernels else sums, held)
        return self._rules.with_held(self.model._with(_transition=better))._transition

    def _emission(
        self, dataset: MemoryDataset, rows: slice, posterior: Floats, step: float
    ) -> EmissionComponent:
        """The emission, updated with these rows."""
        emission, count = self.model._emission, len(posterior)
        gaps = arrays.is_missing(dataset.data.values[rows]).reshape(count, -1)
        is_blank = np.logical_and.reduce(gaps, 1) if gaps.any() else gaps[:, 0]
        posterior[is_blank.nonzero()] = 0
        if not emission._looks_up:
            table = emission._kernels(dataset.data).log_values(dataset.values[rows])
            spikes = _spikes(table, ~is_blank, max(int(_JUDGED / step), _FEWEST_JUDGED))
            posterior[spikes], self.n_outliers = 0, self.n_outliers + len(spikes)
        if self._memory is None:  # the start makes up for the rows that a state lacks
            shortfall = np.maximum(LEAST - posterior.sum(0), 0)
            self._memory = RunningStatistics(self.model, dataset, shortfall)
        self._memory.fade(emission, (1 - step) ** count)
        self._memory.add(emission, dataset, rows, posterior)
        emission = self._m_step(self._memory, emission)
        return emission if self._updates % _REVIEW else self._memory.informed(emission)

    def _m_step(self, memory: RunningStatistics, emission: EmissionComponent) -> EmissionComponent:
        """Restated sums are estimates, which after a violent change may be those of no rows."""
        with suppress(ValueError), np.errstate(all="ignore"):
            better = emission._m_step(memory.statistics(emission), self._rules.held)
            if memory.admits(better):
                return better
        memory.fall_back(emission)
        return emission._m_step(memory.statistics(emission), self._rules.held)


def _spikes(log_densities: Floats, is_present: np.ndarray, size: int) -> Integers:
    """The few rows that every state explains far worse than it does about `size` rows around them.

    One such row would draw a state away from the data, and no row would then visit it to bring it
    back. More than `LEAST` rows, or an eighth of those judged, are a change that must be followed.
    """
    best, found = _largest(log_densities), [r.NO_INTEGERS]
    if np.ptp(best) <= _SPIKE:
        return found[0]
    for rows in np.array_split(np.arange(len(best)), max(round(len(best) / size), 1)):
        if len(present := rows[is_present[rows]]) >= 8:
            most, middle = min(LEAST, len(present) // 8), len(present) // 2
            low, usual = np.partition(own := best[present], (most, middle))[[most, middle]]
            found.append(present[own < low - _SPIKE - 3 * (usual - low)])
    return np.concatenate(found)


@compiled
def _largest(table: Floats) -> Floats:
    """Of each row. NumPy takes ten times as long over rows as short as these."""
    largest = np.empty(len(table))
    for t in range(len(table)):
        best = table[t, 0]
        for k in range(1, table.shape[1]):
            best = max(best, table[t, k])
        largest[t] = best
    return largest
