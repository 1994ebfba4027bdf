"""Counts."""

import math
from collections.abc import Collection
from typing import Any, ClassVar, Self

import numpy as np

from markovia.checks import Floats, Integers, as_per_state, as_states, require
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.engine.compiler import inline, inner
from markovia.engine.functions import atanh_excess, log
from markovia.engine.lanes import Lanes, any_lane, lane_sum, minimum, splat, where
from markovia.engine.tiles import Tile, gather, load, store
from markovia.sequences import Sequences
from markovia.simplex import FAINTEST

_SMALL = 256  # the textbook formula keeps twelve decimals for counts below this
_LOG_FACTORIALS = np.array([math.lgamma(n + 1) for n in range(_SMALL + 1)])


class Poisson(CompiledEmission):
    """Each state emits counts.

    Parameters
    ----------
    rates : array, (K,) or (K, D)
        The mean counts, λ. Columns are independent given the state. A rate may be zero.
    """

    parameters = ("rates",)
    rates: Floats
    _domains: ClassVar = {"rates": "nonnegative"}

    def __init__(self, rates: Any) -> None:
        rates = as_per_state("rates", rates)
        require("rates", rates, rates >= 0, "a rate cannot be negative")
        self._set(rates=rates, n_states=len(rates))

    @classmethod
    def start(cls, data: Sequences, n_states: int) -> Self:
        return cls(np.ones((n_states, *data.values.shape[1:])))

    def mean(self, covariates: Floats | None = None) -> Floats:
        """Each state's expected row."""
        return self.rates

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        return np.random.default_rng(rng).poisson(self.rates[as_states(states, self.n_states)])

    def _encode(self, data: Sequences) -> np.ndarray:
        counts = data.numbers(self.rates[0].size)
        data.require(
            ~((counts < 0) | (counts > np.floor(counts))), "a count is a whole number, 0 or more"
        )
        return counts

    def _kernels(self) -> tuple[Kernel, Kernel, int]:
        return _log_masses, _totals, 2 * self.rates[0].size

    def _table(self) -> Floats:
        rates = self.rates.reshape(self.n_states, -1)
        logs = np.log(rates, out=np.full(rates.shape, -np.inf), where=rates > 0)
        return np.concatenate((rates, logs), 1)

    def _maximised(self, sums: Floats, fixed: Collection[str]) -> Self:
        weights, totals = (sums[:, i::2].reshape(self.rates.shape) for i in (0, 1))
        rates = np.divide(totals, weights, out=self.rates.copy(), where=weights > FAINTEST)
        return self if fixed else self._with(rates=rates)

    def _features(self, values: np.ndarray) -> Floats:
        return np.sqrt(values + 3 / 8)  # evens out the variance

    def _loosened(self, template: Self, share: float) -> Self:
        return self._with(rates=np.maximum(self.rates, share * np.minimum(template.rates, 1)))


@inner
def _log_masses(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """A row of the table holds a state's rates, then their logarithms."""
    states, columns = len(table), table.shape[1] // 2
    for t in range(steps):
        for d in range(columns):
            count = load(x, t, d)
            large = count >= _SMALL
            any_large = any_lane(large)
            factorial = gather(_LOG_FACTORIALS.ctypes.data, np.float64, minimum(count, _SMALL), 0)
            for k in range(states):
                rate, log_rate = table[k, d], table[k, columns + d]
                mass = where(count > 0.0, count * log_rate, 0.0) - rate - factorial
                if any_large:
                    mass = where(large, _saddle_point(count, rate, log_rate), mass)
                before = load(tile, t, k) if d else splat(0.0)
                store(tile, t, k, before + where(count == count, mass, 0.0))


@inline
def _saddle_point(count: Lanes, rate: float, log_rate: float) -> Lanes:
    """Stirling's series and a deviance, arranged so that no large terms cancel."""
    gap, log_count, inverse = count - rate, log(count), 1.0 / count
    ratio = gap / (count + rate)
    near = gap * ratio + 2.0 * count * atanh_excess(ratio)
    deviance = where(ratio * ratio < 0.17**2, near, count * (log_count - log_rate) - gap)
    stirling = inverse * (1 / 12 - inverse * inverse * (1 / 360))
    return -deviance - stirling - 0.5 * (log_count + math.log(2 * math.pi))


@inner
def _totals(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    """For each column, the weight of its counts and their weighted total."""
    for k in range(len(table)):
        for d in range(table.shape[1] // 2):
            seen = total = splat(0.0)
            for t in range(steps):
                count, weight = load(x, t, d), load(weights, t, k)
                seen += where(count == count, weight, 0.0)
                total += where(count == count, weight * count, 0.0)
            sums[k, 2 * d] += lane_sum(seen)
            sums[k, 2 * d + 1] += lane_sum(total)
