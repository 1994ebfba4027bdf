"""Counts."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers
from markovia.components.parameter import Held
from markovia.components.priors import Gamma, Priors
from markovia.emissions.standard.base import Unbounded, typical
from markovia.emissions.standard.formulas import Flags, Formulas, Values
from markovia.emissions.standard.functions import (
    SMALL,
    deviance,
    factorial_excess,
    small_log_factorial,
)
from markovia.engine.primitives.compiler import inline
from markovia.engine.primitives.functions import log
from markovia.engine.primitives.lanes import Lanes, any_lane, splat, where
from markovia.engine.primitives.tuples import Address, put, take


@inline
def _tabulate(entry: Address) -> None:
    (rate,) = take(entry, 1)
    put(entry, (rate, math.log(rate)))


@inline
def _prepare(x: Lanes, entry: Address) -> Values:
    """The part of the log mass that all states share and, for large counts, their logarithm."""
    shared, log_x = small_log_factorial(x), x
    if any_lane(x > SMALL):
        log_x = log(x)
        shared = where(x > SMALL, factorial_excess(x, log_x), shared)
    return x, shared, log_x


@inline
def _log_mass(values: Values, entry: Address) -> Lanes:
    x, shared, log_x = values
    rate, log_rate = take(entry, 2)
    own = where(x > 0.0, x * log_rate, 0.0) - rate
    if any_lane(x > SMALL):
        own = where(x > SMALL, -deviance(x, log_x, splat(rate), splat(log_rate)), own)
    return own - shared


@inline
def _estimate(entry: Address, averages: Address, floor: float, held: Flags) -> tuple[float]:
    return take(averages, 1)


class Poisson(Unbounded):
    """Each state emits counts.

    Parameters
    ----------
    rates : array, (K,) or (K, D)
        The mean counts, λ. Columns are independent given the state. A rate may be zero.
    """

    parameters = ("rates",)
    rates: Floats
    _domains: ClassVar = {"rates": "nonnegative"}
    _conjugates: ClassVar = {"rates": Gamma}
    _formulas = Formulas(
        tabulate=_tabulate,
        entry_size=2,
        prepare=_prepare,
        log_density=_log_mass,
        estimate=_estimate,
        terms_are_plain=True,
    )

    def __init__(self, rates: ArrayLike) -> None:
        self._set_parameters(rates)

    def mean(self, covariates: Floats | None = None) -> Floats:
        return self.rates

    @classmethod
    def _default_parameters(cls, x: Floats) -> tuple[Floats | float, ...]:
        return (typical(x),)

    def _draw(self, rng: np.random.Generator, states: Integers) -> np.ndarray:
        return rng.poisson(self.rates[states])

    def _cdf(self, x: Floats) -> Floats:
        from scipy.special import gammaincc

        return gammaincc(x + 1, self.rates)

    def _pseudo_sums(self) -> Floats:
        return np.multiply.outer(np.sign(self.rates), (1 / self._prior_count, 1))

    @property
    def _prior_scale(self) -> float:
        return self._prior_count

    def _with_priors(self, statistics: Floats, priors: Priors, held: Held) -> Floats:
        """A gamma prior is shape - 1 events, in as many rows as its rate."""
        prior = priors["rates"]
        added = np.stack([prior.rates, prior.shapes - 1], -1) * prior.covered[..., None]
        return statistics + added.reshape(statistics.shape)

    def _log_prior(self) -> float:
        if not self._pseudocount:
            return 0.0
        shares = self.rates[self.rates > 0] / self._prior_count
        return self._pseudocount * float((np.log(shares) - shares).sum())

    def _loosened(self, template: Self, share: float) -> Self:
        return self._with(rates=np.maximum(self.rates, share * np.minimum(template.rates, 1)))
