"""An emission's statistics over all rows so far, kept valid as its parameters change.

Many families add up their rows about the current parameters, for accuracy or because they have no
sufficient statistics. Sums from under an older emission then mean something else under a newer
one. How they change is measured on a small sample of the same rows, so every family can learn
online, and sums that do not depend on the parameters stay exactly as they are.
"""

from typing import Any

import numpy as np

from markovia.checks import Floats, Integers
from markovia.datasets import MemoryDataset
from markovia.emissions.component import EmissionComponent
from markovia.emissions.covariates import picked
from markovia.engine.component_kernels import Kernels
from markovia.engine.primitives.compiler import compiled
from markovia.model import HMM
from markovia.sequences import Sequences, arrays, as_sequences

LEAST = 20  # rows: a state that is not being visited remembers this many
_ROWS, _FEWEST, _MOST = 4096, 64, 1024  # in the sample: in all, and for each state
_GROUPS = 4  # the sample lies group by group, and within each state by state


class RunningStatistics:
    """Fading sums, and for each state a sample of the rows in them, drawn by their weights.

    It starts from rows that the model simulates, with covariates like those of `first`.

    Attributes
    ----------
    weights : ndarray, (K,)
        How many rows each state's sums are worth.
    """

    def __init__(self, model: HMM, first: MemoryDataset, weights: Floats) -> None:
        self._rng, states = np.random.default_rng(0), model.n_states
        self._each = min(max(_ROWS // states, _FEWEST), _MOST) // _GROUPS * _GROUPS
        self._states = np.tile(np.arange(states).repeat(self._each // _GROUPS), _GROUPS)
        self._shell = first.data.window(0, 1)
        try:
            rows = self._simulated(model, first.data)
        except (ValueError, NotImplementedError):  # as for a Multinomial without trials
            rows, weights = first, 0 * weights
        last = np.arange(-len(self._states), 0) % len(rows.values)
        self._columns = model._emission._keep_rows(rows.values, rows.data, last)
        self.weights = weights
        self.sums = self._sample_sums(model._emission, self.weights)

    def statistics(self, emission: EmissionComponent) -> Any:
        """The sums, as the M-step takes them."""
        return self._read(emission)[0].statistics(self.sums)

    def fade(self, emission: EmissionComponent, share: float) -> None:
        """Keep a `share` of everything, but `LEAST` rows of a state that is not being visited."""
        kept = np.maximum(share * self.weights, np.minimum(self.weights, LEAST))
        self.sums = share * self.sums
        if (spared := kept - share * self.weights).any():
            self.sums += self._sample_sums(emission, spared)
        self.weights = kept

    def add(
        self, emission: EmissionComponent, dataset: MemoryDataset, rows: slice, posterior: Floats
    ) -> None:
        """Take in some rows, with their (rows, K) weights."""
        self.sums = self.sums + emission._kernels(dataset.data).sums(
            dataset.values[rows], posterior
        )

        draws = self._rng.random((len(self.weights), self._each))
        self.weights, slots, found = _resample(posterior, self.weights, draws)
        drawn = emission._keep_rows(dataset.values, dataset.data, rows.start + found)
        order = np.arange(len(self._states))
        order[slots] = len(order) + np.arange(len(slots))
        pairs = zip(self._columns, drawn, strict=True)
        self._columns = [arrays.join(pair, 0).take(order, 0) for pair in pairs]

    def restate(self, old: EmissionComponent, new: EmissionComponent) -> None:
        """Make the sums what they would have been under the `new` emission.

        This is the regression estimator of survey sampling. Each sum differs from the sample's by
        some amount, which scales as the differences between groups within the sample do.
        """
        before, after = (self._group_sums(emission, self.weights) for emission in (old, new))
        if np.array_equal(before, after):
            return
        unit, change = np.abs(before).max(0) + 1e-300, after - before
        spread, drift = (before - before.mean(0)) / unit, (change - change.mean(0)) / unit
        slope = (spread * drift).sum(0) / (np.square(spread).sum(0) + 1e-12)
        self.sums = self.sums + change.sum(0) + slope * (self.sums - before.sum(0))

    def fall_back(self, emission: EmissionComponent) -> None:
        """Replace the sums by those of the sample, which are noisier but always of real rows."""
        self.sums = self._sample_sums(emission, self.weights)

    def informed(self, emission: EmissionComponent) -> EmissionComponent:
        """The emission with the floors that the sample suggests."""
        return emission._for_learning(self._read(emission)[1])

    def admits(self, emission: EmissionComponent) -> bool:
        """Whether an emission gives the sample densities that are numbers."""
        kernels, values = self._read(emission)
        return bool((kernels.log_values(values[:: self._each // _GROUPS]) < np.inf).all())

    def _simulated(self, model: HMM, like: Sequences) -> MemoryDataset:
        lags = model._emission._n_lags
        states, covariates = np.pad(self._states, (lags, 0)), None
        if like.covariates is not None:
            covariates = np.resize(like.covariates, (len(states), like.covariates.shape[1]))
        data = as_sequences(np.zeros(len(states)), covariates=covariates)
        data = data._with(
            covariate_names=like.covariate_names,
            covariate_levels=like.covariate_levels,
            time=np.arange(len(states)),
        )
        if names := model.emission.covariates:
            covariates = picked(data, tuple(names))
        values = arrays.as_array("the sample", model.emission.sample(states, covariates, self._rng))
        return MemoryDataset(model, data._with(values=values.reshape(-1, *like.values.shape[1:])))

    def _read(self, emission: EmissionComponent) -> tuple[Kernels, np.ndarray]:
        """The emission's kernels on the sample, and the sample as they read it."""
        values, data = emission._kept_rows(self._columns, self._shell)
        return emission._kernels(data), values

    def _sample_sums(self, emission: EmissionComponent, weights: Floats) -> Floats:
        return self._group_sums(emission, weights).sum(0)

    def _group_sums(self, emission: EmissionComponent, weights: Floats) -> Floats:
        """Those of each group of the sample, if each state's rows have its weight between them."""
        kernels, values = self._read(emission)
        table = np.diag(weights / self._each).repeat(self._each // _GROUPS, 0)
        return np.array(
            [kernels.sums(rows, table) for rows in values.reshape(_GROUPS, len(table), -1)]
        )


@compiled
def _resample(
    posterior: Floats, weights: Floats, draws: Floats
) -> tuple[Floats, Integers, Integers]:
    """Let new rows take over each state's sample, by their share of its weight.

    `draws` is uniform, with an entry for each of a state's slots. A state's new weight is divided
    evenly among the slots that change hands, and each takes a row from its own stratum of it.
    Returns the states' new weights, those slots, and their rows.
    """
    states, each = draws.shape
    totals, per_group = np.zeros(states), each // _GROUPS
    for t in range(len(posterior)):
        for k in range(states):
            totals[k] += posterior[t, k]

    slots, targets = np.empty(draws.size, np.int64), np.empty(draws.size + 1)
    ends, count = np.zeros(states + 1, np.int64), 0
    for k in range(states):
        for i in range(each):  # neighbouring strata go to different groups
            targets[count] = draws[k, i] * (weights[k] + totals[k])
            slots[count] = (i % _GROUPS * states + k) * per_group + i // _GROUPS
            count += targets[count] < totals[k]
        for stratum in range(count - ends[k]):
            place = ends[k] + stratum
            targets[place] = (stratum * totals[k] + targets[place]) / (count - ends[k])
        ends[k + 1] = count

    rows, places, running = np.zeros(count, np.int64), ends.copy(), np.zeros(states)
    for t in range(len(posterior)):
        for k in range(states):
            running[k] += posterior[t, k]
            while places[k] < ends[k + 1] and targets[places[k]] < running[k]:
                rows[places[k]] = t
                places[k] += 1
    for k in range(states):
        totals[k] += weights[k]
    return totals, slots[:count], rows
