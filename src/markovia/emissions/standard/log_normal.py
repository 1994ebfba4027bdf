"""Positive amounts whose logarithms are normal."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers
from markovia.emissions.standard.base import typical
from markovia.emissions.standard.continuous import TINY, Positive
from markovia.emissions.standard.formulas import Flags, Formulas, Values
from markovia.emissions.standard.functions import HALF_LOG_2PI, with_log
from markovia.engine.primitives.compiler import inline
from markovia.engine.primitives.lanes import Lanes
from markovia.engine.primitives.tuples import Address, put, take


@inline
def _tabulate(entry: Address) -> None:
    location, scale = take(entry, 2)
    put(entry, (location, scale, 1 / scale, -math.log(scale) - HALF_LOG_2PI))


@inline
def _log_density(values: Values, entry: Address) -> Lanes:
    location, _, inverse, peak = take(entry, 4)
    z = (values[1] - location) * inverse
    return peak - values[1] - 0.5 * z * z


@inline
def _terms(values: Values, entry: Address) -> Values:
    gap = values[1] - take(entry, 1)[0]
    return gap, gap * gap


@inline
def _estimate(entry: Address, averages: Address, floor: float, held: Flags) -> tuple[float, float]:
    gap, square = take(averages, 2)
    # If the location moved far, the subtraction cancels and may leave only rounding error.
    variance = square if held[0] else max(square - gap * gap, 1e-15 * square)
    return take(entry, 1)[0] + gap, math.sqrt(max(variance, floor))


class LogNormal(Positive):
    """Each state emits positive numbers whose logarithms are normally distributed.

    Parameters
    ----------
    locations, scales : arrays, (K,) or (K, D)
        μ and σ, the mean and standard deviation of log(x). Columns are independent given the state.
    """

    parameters = ("locations", "scales")
    locations: Floats
    scales: Floats
    _domains: ClassVar = {"locations": "real", "scales": "positive"}
    _width = ("scales", 2)
    _formulas = Formulas(
        tabulate=_tabulate,
        entry_size=4,
        prepare=with_log,
        log_density=_log_density,
        terms=_terms,
        n_terms=2,
        estimate=_estimate,
    )

    def __init__(self, locations: ArrayLike, scales: ArrayLike) -> None:
        self._set_parameters(locations, scales)

    def mean(self, covariates: Floats | None = None) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(self.locations + self.scales**2 / 2)

    @classmethod
    def _default_parameters(cls, x: Floats) -> tuple[Floats | float, ...]:
        return np.log(typical(x)), 1.0

    def _draw(self, rng: np.random.Generator, states: Integers) -> np.ndarray:
        return np.maximum(rng.lognormal(self.locations[states], self.scales[states]), TINY)

    def _cdf(self, x: Floats) -> Floats:
        from scipy.special import ndtr

        return ndtr((np.log(x) - self.locations) / self.scales)

    def _sort_variances(self) -> Floats:
        with np.errstate(over="ignore"):
            return self.mean() ** 2 * np.expm1(self.scales**2)
