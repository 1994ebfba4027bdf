"""An emission's statistics over all rows so far, kept valid as its parameters change.

Many families add up their rows about the current parameters, for accuracy or because they have no
sufficient statistics. Sums from under an older emission then mean something else under a newer
one. How they change is measured on a small sample of the same rows, so every family can learn
online, and sums that do not depend on the parameters stay exactly as they are.
"""

from typing import Any

import numpy as np

from markovia.checks import Floats, Integers
from markovia.datasets.memory import MemoryDataset
from markovia.emissions import Emission, sources
from markovia.emissions.base import Statistics
from markovia.model import HMM
from markovia.sequences import Sequences, arrays, as_sequences

LEAST = 20  # rows: a state that is not being visited remembers this many
_ROWS, _FEWEST, _MOST = 4096, 64, 1024  # in the sample: in all, and for each state
_GROUPS, _ALL = 4, slice(None)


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
        self._states = np.arange(states).repeat(self._each)
        self._shell = first.data.window(0, 1)
        try:
            rows = self._simulated(model, first.data)
        except (ValueError, NotImplementedError):  # as for a Multinomial without trials
            rows, weights = first, 0 * weights
        last = np.arange(-len(self._states), 0) % len(rows.values)
        self._columns = self._take(model.emission, rows, last)
        self.weights = weights
        self.sums = self._sample_sums(model.emission, self.weights)

    def statistics(self, emission: Emission) -> Statistics:
        """The sums, as the M-step takes them."""
        return self._read(emission)[0].unpack(self.sums)

    def fade(self, emission: Emission, share: float) -> None:
        """Keep a `share` of everything, but `LEAST` rows of a state that is not being visited."""
        kept = np.maximum(share * self.weights, np.minimum(self.weights, LEAST))
        self.sums = share * self.sums
        if (spared := kept - share * self.weights).any():
            self.sums += self._sample_sums(emission, spared)
        self.weights = kept

    def add(
        self, emission: Emission, dataset: MemoryDataset, rows: slice, posterior: Floats
    ) -> None:
        """Take in some rows, with their (rows, K) weights."""
        source = sources.source_of(emission, dataset.data, len(self.weights))
        self.sums = self.sums + source.apply(dataset.values[rows], posterior, learns=True)

        running = posterior.cumsum(0)
        self.weights = self.weights + running[-1]
        draws = self._rng.random(len(self._states)) * self.weights[self._states]
        slots = np.flatnonzero(draws < running[-1, self._states])
        # Laid end to end, the states' running totals take one search for all.
        offsets = running[-1].cumsum() - running[-1]
        targets = draws[slots] + offsets[self._states[slots]]
        found = (running + offsets).T.ravel().searchsorted(targets, "right") % len(posterior)
        order = np.arange(len(self._states))
        order[slots] = len(order) + np.arange(len(slots))
        pairs = zip(self._columns, self._take(emission, dataset, rows.start + found), strict=True)
        self._columns = [arrays.join(pair, 0)[order] for pair in pairs]

    def restate(self, old: Emission, new: Emission) -> None:
        """Make the sums what they would have been under the `new` emission.

        This is the regression estimator of survey sampling. Each sum differs from the sample's by
        some amount, which scales as the differences between groups within the sample do.
        """
        whole = self._sample_sums(old, self.weights)
        if np.array_equal(whole, self._sample_sums(new, self.weights)):
            return
        groups = [slice(group, None, _GROUPS) for group in range(_GROUPS)]
        before, after = (
            np.array([self._sample_sums(emission, self.weights, rows) for rows in groups])
            for emission in (old, new)
        )
        unit, change = np.abs(before).max(0) + 1e-300, after - before
        spread, drift = (before - before.mean(0)) / unit, (change - change.mean(0)) / unit
        slope = (spread * drift).sum(0) / (np.square(spread).sum(0) + 1e-12)
        self.sums = self.sums + change.sum(0) + slope * (self.sums - whole)

    def fall_back(self, emission: Emission) -> None:
        """Replace the sums by those of the sample, which are noisier but always of real rows."""
        self.sums = self._sample_sums(emission, self.weights)

    def informed(self, emission: Emission) -> Emission:
        """The emission with the floors that the sample suggests."""
        if not sources.is_compiled(emission):
            return emission
        return emission._for_learning(self._columns[0])

    def admits(self, emission: Emission) -> bool:
        """Whether an emission gives the sample densities that are numbers."""
        source, values = self._read(emission)
        values = values[:: self._each // 4]
        table = np.empty((len(values), len(self.weights)))
        return bool((source.apply(values, table, learns=False) < np.inf).all())

    def _simulated(self, model: HMM, like: Sequences) -> MemoryDataset:
        lags = getattr(model.emission, "_n_lags", 0)
        states, covariates = np.pad(self._states, (lags, 0)), None
        if like.covariates is not None:
            covariates = np.resize(like.covariates, (len(states), like.covariates.shape[1]))
        data = as_sequences(np.zeros(len(states)), covariates=covariates)
        data = data._with(covariate_names=like.covariate_names)
        if names := model.emission.covariates:
            covariates = data.covariate_table(tuple(names), len(names))
        values = arrays.as_array("the sample", model.emission.sample(states, covariates, self._rng))
        return MemoryDataset(model, data._with(values=values.reshape(-1, *like.values.shape[1:])))

    @staticmethod
    def _take(emission: Emission, dataset: MemoryDataset, rows: Integers) -> list[np.ndarray]:
        """Encoded rows, which have their lags; for a NumPy emission, the values and covariates."""
        if sources.is_compiled(emission):
            return [dataset.values[rows]]
        columns = dataset.data.values, dataset.data.covariates
        return [column[rows] for column in columns if column is not None]

    def _read(self, emission: Emission) -> tuple[Any, np.ndarray]:
        """The emission's source on the sample, and the sample as that reads it."""
        if sources.is_compiled(emission):
            return emission._compiled, self._columns[0]
        values, covariates = self._columns[0], next(iter(self._columns[1:]), None)
        bounds = np.array([0, len(values)])
        data = self._shell._with(values=values, covariates=covariates, bounds=bounds)
        return sources.source_of(emission, data, len(self.weights)), sources.encode(emission, data)

    def _sample_sums(self, emission: Emission, weights: Floats, rows: slice = _ALL) -> Floats:
        source, values = self._read(emission)
        table = np.diag(weights / self._each)[self._states[rows]]
        return source.apply(values[rows], table, learns=True)
