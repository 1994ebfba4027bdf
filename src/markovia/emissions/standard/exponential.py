"""Waiting times without memory."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers
from markovia.components.parameter import Held
from markovia.components.priors import Gamma, Priors
from markovia.emissions.standard.base import typical
from markovia.emissions.standard.continuous import Continuous
from markovia.emissions.standard.formulas import Flags, Formulas, Values
from markovia.engine.kernels.support import Support
from markovia.engine.primitives.compiler import inline
from markovia.engine.primitives.lanes import Lanes
from markovia.engine.primitives.tuples import Address, put, take
from markovia.sequences.checked import LARGEST


@inline
def _tabulate(entry: Address) -> None:
    (rate,) = take(entry, 1)
    put(entry, (rate, math.log(rate)))


@inline
def _log_density(values: Values, entry: Address) -> Lanes:
    rate, log_rate = take(entry, 2)
    return log_rate - rate * values[0]


@inline
def _estimate(entry: Address, averages: Address, floor: float, held: Flags) -> tuple[float]:
    return (1 / max(take(averages, 1)[0], math.sqrt(floor)),)


class Exponential(Continuous):
    """Each state emits numbers from zero up, with density λ exp(-λx).

    Parameters
    ----------
    rates : array, (K,) or (K, D)
        λ, the inverse of the mean. Columns are independent given the state.
    """

    parameters = ("rates",)
    rates: Floats
    _domains: ClassVar = {"rates": "positive"}
    _conjugates: ClassVar = {"rates": Gamma}
    _support, _remedy = Support(0.0, LARGEST), "an Exponential value is 0 or more"
    _width = ("rates", -2)
    _formulas = Formulas(
        tabulate=_tabulate, entry_size=2, log_density=_log_density, estimate=_estimate
    )

    def __init__(self, rates: ArrayLike) -> None:
        self._set_parameters(rates)

    def mean(self, covariates: Floats | None = None) -> Floats:
        return 1 / self.rates

    @classmethod
    def _default_parameters(cls, x: Floats) -> tuple[Floats | float, ...]:
        return (1 / typical(x),)

    def _draw(self, rng: np.random.Generator, states: Integers) -> np.ndarray:
        return rng.exponential(1 / self.rates[states])

    def _cdf(self, x: Floats) -> Floats:
        return -np.expm1(-self.rates * x)

    def _with_priors(self, statistics: Floats, priors: Priors, held: Held) -> Floats:
        """A gamma prior is shape - 1 rows, whose values add up to its rate."""
        prior = priors["rates"]
        added = np.stack([prior.shapes - 1, prior.rates], -1) * prior.covered[..., None]
        return statistics + added.reshape(statistics.shape)

    def _features(self, values: np.ndarray) -> Floats:
        return np.log(np.maximum(values, np.fmin.reduce(np.where(values > 0, values, 1e300))))

    def _for_learning(self, values: np.ndarray) -> "Exponential":
        """Only zeros make the likelihood unbounded, so a column without them needs no floor."""
        bounded = super()._for_learning(values)
        floors = np.where((values == 0).any(0), bounded._floors, self._floors)
        return bounded._with(_floors=floors)
