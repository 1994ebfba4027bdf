"""Counts of several outcomes that share a total."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia import simplex
from markovia.checks import Floats, Integers, as_distributions, as_numbers, as_states
from markovia.components.parameter import NOTHING_HELD, Held
from markovia.components.priors import Dirichlet, Priors
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.emissions.standard.base import WHOLE
from markovia.emissions.standard.binomial import as_trials, binomial_cdf
from markovia.emissions.standard.functions import (
    LARGE,
    SMALL,
    any_log,
    coefficient_term,
    deviance,
    factorial_excess,
    small_log_factorial,
)
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.functions import log
from markovia.engine.primitives.lanes import Lanes, Mask, any_lane, lane_sum, maximum, splat, where
from markovia.engine.primitives.tiles import Tile, has_gaps, load, store
from markovia.sequences import Data, Sequences, as_sequences
from markovia.sequences.checked import COUNTS


class Multinomial(CompiledEmission):
    """Each state shares a number of trials among M outcomes, and emits the row of their counts.

    Parameters
    ----------
    probabilities : array, (K, M)
        The chance of each outcome in one trial. Each row sums to one.
    trials : int, optional
        The total of every row; missing entries hold what the others leave of it. Without it, each
        row is scored given the total of the entries that it has, and nothing can be sampled.
    """

    parameters = ("probabilities",)
    probabilities: Floats
    trials: int | None
    _domains: ClassVar = {"probabilities": "simplex"}
    _conjugates: ClassVar = {"probabilities": Dirichlet}

    def __init__(self, probabilities: ArrayLike, trials: int | None = None) -> None:
        shape = as_numbers("probabilities", probabilities).shape
        if len(shape) != 2 or 0 in shape:
            raise ValueError(f"probabilities has shape {shape}; give it shape (states, outcomes)")
        self._set(
            probabilities=as_distributions("probabilities", probabilities, shape),
            trials=None if trials is None else as_trials(trials, ()),
            n_states=shape[0],
        )

    @classmethod
    def start(cls, data: Sequences, n_states: int, *, trials: int | str | None = "infer") -> Self:
        """By default `trials` is the total that all rows agree on, if there is one."""
        x = data.numbers()
        data.confine(x, COUNTS, WHOLE)
        if x.shape[1] < 2:
            remedy = "give a column of counts for each outcome, or use mk.Categorical for symbols"
            raise ValueError(f"the data have one column; {remedy}")
        if isinstance(trials, str) and trials == "infer":
            totals, whole = np.nansum(x, 1), (x == x).all(1)
            agree = whole.any() and totals[whole].min() == totals.max() > 0
            trials = int(totals.max()) if agree else None
        return cls(np.full((n_states, x.shape[1]), 1 / x.shape[1]), trials)  # type: ignore[arg-type]

    def mean(self, covariates: Floats | None = None) -> Floats:
        if self.trials is None:
            raise NotImplementedError("a Multinomial without trials has no mean; give it trials")
        return self.trials * self.probabilities

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        if self.trials is None:
            raise ValueError("sampling needs the total of a row; give Multinomial its trials")
        chances = self.probabilities[as_states(states, self.n_states)]
        return np.random.default_rng(rng).multinomial(self.trials, chances)

    def cdf(self, x: Data, covariates: Floats | None = None) -> Floats:
        return self._cdf_of_rows(self._encode(as_sequences(x))[:, None], 0)

    def cdf_below(self, x: Data, covariates: Floats | None = None) -> Floats:
        return self._cdf_of_rows(self._encode(as_sequences(x))[:, None], 1)

    def sort_keys(self) -> Floats:
        """The expected place of a trial's outcome among the columns."""
        return self.probabilities @ np.arange(self.probabilities.shape[1])

    def reordered(self, order: Integers) -> Self:
        return self._with(probabilities=self.probabilities[order], n_states=len(order))

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | ({"trials": self.trials} if self.trials else {})

    def _cdf_of_rows(self, x: Floats, less: int) -> Floats:
        """Each column on its own is binomial."""
        trials = self.trials or np.nansum(x, 2, keepdims=True)
        chances = self.probabilities
        if self.trials is None:
            chances = chances * (x == x)
            chances = chances / np.maximum(chances.sum(2, keepdims=True), 1e-300)
        shares = binomial_cdf(np.maximum(x - less, 0), trials, chances)
        return np.where(x < less, 0.0, shares)

    def _encode(self, data: Sequences) -> np.ndarray:
        x = data.numbers(self.probabilities.shape[-1])
        data.confine(x, COUNTS, WHOLE)
        if self.trials is not None:
            totals = x @ np.ones(x.shape[1])
            doubtful = np.flatnonzero(totals != self.trials)
            found = np.nansum(x[doubtful], 1)
            if (wrong := (found > self.trials) | ~np.isnan(totals[doubtful])).any():
                raise ValueError(
                    f"the counts at {data.place(doubtful[wrong][0])} sum to {found[wrong][0]:.0f}, "
                    f"but trials is {self.trials}; for totals that vary, use trials=None"
                )
        return x

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        return _log_masses, _totals, self.probabilities.shape[1]

    def _table(self) -> Floats:
        """A row holds a state's probabilities, their logarithms, and the trials or zero."""
        with np.errstate(divide="ignore"):
            logs = np.log(self.probabilities)
        return np.hstack((self.probabilities, logs, np.full((self.n_states, 1), self.trials or 0)))

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        if held.all("probabilities"):
            return self
        counts = sums + self._pseudocount * (self.probabilities > 0)
        return self._with(probabilities=simplex.normalised(counts, self.probabilities))

    def _with_priors(self, statistics: Floats, priors: Priors, held: Held) -> Floats:
        return statistics + priors["probabilities"].counts

    def _log_prior(self) -> float:
        return simplex.log_prior(self.probabilities, self._pseudocount)

    def _features(self, values: np.ndarray) -> Floats:
        return np.sqrt(values / np.maximum(self.trials or np.nansum(values, 1, keepdims=True), 1))

    def _loosened(self, template: Self, share: float) -> Self:
        blend = (1 - share) * self.probabilities + share * template.probabilities
        return self._with(probabilities=blend)


@inline
def _totals_of(x: Tile, t: int, table: Floats) -> tuple[Lanes, Lanes]:
    """A row's trials, and those known to lie in its missing entries. A blank row has neither."""
    total = splat(0.0)
    present = splat(0.0) > 0.0
    trials = table[0, table.shape[1] - 1]
    for j in range(table.shape[1] // 2):
        count = load(x, t, j)
        total = total + maximum(count, 0.0)
        present = present | (count == count)
    hidden = where(present, maximum(trials - total, 0.0), 0.0)
    return total + hidden, hidden


@inline
def _chance_of(x: Tile, t: int, table: Floats, k: int) -> Lanes:
    """The total probability of the missing entries if trials is known, else of the others."""
    seen = unseen = splat(0.0)
    for j in range(table.shape[1] // 2):
        present: Mask = load(x, t, j) == load(x, t, j)
        seen = seen + where(present, table[k, j], 0.0)
        unseen = unseen + where(present, 0.0, table[k, j])
    return unseen if table[k, table.shape[1] - 1] else where(unseen > 0.0, seen, 1.0)


@inner
def _log_masses(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    outcomes = table.shape[1] // 2
    for t in range(steps):
        total, hidden = _totals_of(x, t, table)
        if any_lane(total > LARGE):
            _by_deviances(x, t, table, tile, total, hidden)
            continue
        shared = _log_coefficient(x, t, outcomes, total, hidden)
        gaps = has_gaps(x, t, t + 1, outcomes)
        power = hidden if table[0, 2 * outcomes] else -total  # of `_chance_of`
        for k in range(len(table)):
            mass = shared
            for j in range(outcomes):
                count = load(x, t, j)
                mass = where(count > 0.0, mass + count * table[k, outcomes + j], mass)
            if gaps:
                term = power * any_log(_chance_of(x, t, table, k))
                mass = where((power != 0.0) & (mass > -np.inf), mass + term, mass)
            store(tile, t, k, mass)


@inline
def _log_coefficient(x: Tile, t: int, outcomes: int, total: Lanes, hidden: Lanes) -> Lanes:
    if any_lane(total > SMALL):
        log_total = log(total)
        found = factorial_excess(total, log_total) - coefficient_term(hidden, total, log_total)
        for j in range(outcomes):
            found -= coefficient_term(load(x, t, j), total, log_total)
        return found
    found = small_log_factorial(total) - small_log_factorial(hidden)
    for j in range(outcomes):
        found -= small_log_factorial(maximum(load(x, t, j), 0.0))
    return found


@inline
def _by_deviances(x: Tile, t: int, table: Floats, tile: Tile, total: Lanes, hidden: Lanes) -> None:
    """The form in which no large terms cancel. Missing entries make one outcome, or none."""
    outcomes = table.shape[1] // 2
    is_known = table[0, table.shape[1] - 1] > 0
    log_total, log_hidden = log(total), log(hidden)
    shared = factorial_excess(total, log_total) - factorial_excess(hidden, log_hidden)
    for k in range(len(table)):
        mass, chance = shared, _chance_of(x, t, table, k)
        scale, log_scale = total, log_total
        if is_known:
            mass -= deviance(hidden, log_hidden, total * chance, log_total + any_log(chance))
        else:
            chance = maximum(chance, 1e-200)
            scale, log_scale = total / chance, log_total - log(chance)
        for j in range(outcomes):
            count = load(x, t, j)
            log_count, log_mean = log(count), log_scale + table[k, outcomes + j]
            misfit = deviance(count, log_count, scale * table[k, j], log_mean)
            mass = where(count == count, mass - misfit - factorial_excess(count, log_count), mass)
        store(tile, t, k, mass)


@inner
def _totals(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    """The weighted counts of each outcome, with what a missing entry is expected to hold."""
    outcomes = table.shape[1] // 2
    for k in range(len(table)):
        for j in range(outcomes):
            found = splat(0.0)
            for t in range(steps):
                found += load(weights, t, k) * maximum(load(x, t, j), 0.0)
            sums[k, j] += lane_sum(found)
    for t in range(steps):
        if has_gaps(x, t, t + 1, outcomes):
            total, hidden = _totals_of(x, t, table)
            count = hidden if table[0, 2 * outcomes] else total
            for k in range(len(table)):
                chance = _chance_of(x, t, table, k)
                rate = where(chance > 1e-200, load(weights, t, k) * count / chance, 0.0)
                for j in range(outcomes):
                    missing = load(x, t, j) != load(x, t, j)
                    sums[k, j] += table[k, j] * lane_sum(where(missing, rate, 0.0))
