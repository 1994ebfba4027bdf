"""Angles."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, require
from markovia.emissions.standard.continuous import Continuous
from markovia.emissions.standard.formulas import Flags, Formulas, Values
from markovia.engine.kernels.support import Support
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.lanes import Lanes, rint
from markovia.engine.primitives.tuples import Address, put, take

_LARGEST = 4 * math.pi  # admits every convention for radians, and catches degrees
_RADIANS = "give angles in radians, between -4π and 4π (np.radians converts degrees)"
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(11))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(11))


@inner
def _bessel(kappa: float) -> tuple[float, float]:
    """I₀(κ) exp(-κ), and the circular variance 1 - I₁(κ) / I₀(κ)."""
    zeroth = first = total = 1.0
    if kappa < 20:
        first, n = kappa / 2, 1
        while zeroth > 1e-17 * total:
            zeroth *= (kappa / (2 * n)) ** 2
            total, first, n = total + zeroth, first + zeroth * kappa / (2 * n + 2), n + 1
        return total * math.exp(-kappa), 1 - first / total
    difference = 0.0
    for n in range(1, 30):
        odd, factor = (2 * n - 1) ** 2, 1 / (8 * n * kappa)
        zeroth, first = zeroth * odd * factor, first * (odd - 4) * factor
        total, difference = total + zeroth, difference + (zeroth - first)
        if zeroth < 1e-17 * difference:
            break
    return total / math.sqrt(2 * math.pi * kappa), difference / total


@inline
def _tabulate(entry: Address) -> None:
    mean, kappa = take(entry, 2)
    peak = -math.log(2 * math.pi * _bessel(kappa)[0])
    put(entry, (mean, kappa, math.sin(mean / 2), math.cos(mean / 2), peak))


@inline
def _series(c: tuple[float, ...], q: Lanes) -> Lanes:
    tail = c[5] + q * (c[6] + q * (c[7] + q * (c[8] + q * (c[9] + q * c[10]))))
    return c[0] + q * (c[1] + q * (c[2] + q * (c[3] + q * (c[4] + q * tail))))


@inline
def half_angle(x: Lanes, entry: Address) -> Values:
    """The sine and cosine of half the angle. Unlike 1 - cos, they keep small differences."""
    half = 0.5 * x - math.pi * rint(x * (0.5 / math.pi))
    return half * _series(_SINE, half * half), _series(_COSINE, half * half)


@inline
def _terms(values: Values, entry: Address) -> Values:
    """Half of 1 - cos, and half the sine, of the angle from the mean."""
    _, _, sine, cosine = take(entry, 4)
    across = values[0] * cosine - values[1] * sine
    return across * across, across * (values[1] * cosine + values[0] * sine)


@inline
def _log_density(values: Values, entry: Address) -> Lanes:
    _, kappa, _, _, peak = take(entry, 5)
    return peak - 2 * kappa * _terms(values, entry)[0]


@inline
def _estimate(entry: Address, averages: Address, floor: float, held: Flags) -> tuple[float, float]:
    mean = take(entry, 1)[0]
    variance, sine = take(averages, 2)
    variance, sine = 2 * variance, 2 * sine
    if not held[0]:
        mean += math.atan2(sine, 1 - variance)
        mean -= 2 * math.pi * np.rint(mean / (2 * math.pi))
        lack = variance * (2 - variance) - sine * sine  # 1 - R², for a resultant of length R
        variance = max(lack / (1 + math.hypot(sine, 1 - variance)), 1e-15 * variance)
    if variance < 1e-6:
        return mean, min(1 / max(2 * variance, floor) + 0.25, 1 / floor)
    length = max(1 - variance, 0.0)
    kappa = length * (2 - length * length) / (1 - length * length)
    for _ in range(5 if length > 1e-4 else 0):
        found = _bessel(kappa)[1]
        kappa += (found - variance) / (found * (2 - found) - (1 - found) / kappa)
    return mean, min(kappa, 1 / floor)


class VonMises(Continuous):
    """Each state emits angles in radians, with density proportional to exp(κ cos(x - μ)).

    Samples and fitted means lie between -π and π, and `cdf` counts from -π.

    Parameters
    ----------
    means, concentrations : arrays, (K,) or (K, D)
        μ and κ. At κ = 0 all directions are alike. Columns are independent given the state.
    """

    parameters = ("means", "concentrations")
    means: Floats
    concentrations: Floats
    _domains: ClassVar = {"means": "angle", "concentrations": "nonnegative"}
    _support, _remedy = Support(-_LARGEST, _LARGEST), _RADIANS
    _width = ("concentrations", -1)
    _formulas = Formulas(
        tabulate=_tabulate,
        entry_size=5,
        prepare=half_angle,
        log_density=_log_density,
        terms=_terms,
        n_terms=2,
        estimate=_estimate,
    )

    def __init__(self, means: ArrayLike, concentrations: ArrayLike) -> None:
        self._set_parameters(means, concentrations)
        require("means", self.means, np.abs(self.means) <= _LARGEST, _RADIANS)

    def mean(self, covariates: Floats | None = None) -> Floats:
        """Each state's mean direction."""
        return self.means

    @classmethod
    def _default_parameters(cls, x: Floats) -> tuple[Floats | float, ...]:
        return 0.0, 0.5

    def _draw(self, rng: np.random.Generator, states: Integers) -> np.ndarray:
        return rng.vonmises(self.means[states], self.concentrations[states])

    def _cdf(self, x: Floats) -> Floats:
        from scipy.stats import vonmises

        kappa = np.maximum(self.concentrations, 1e-300)
        ends = self._straightened(np.nan_to_num(x)), -np.pi
        upper, lower = (vonmises.cdf(end - self.means, kappa) for end in ends)
        return np.clip(upper - lower, 0, 1)

    def _straightened(self, x: Floats) -> Floats:
        return x - 2 * np.pi * np.rint(x / (2 * np.pi))

    def _features(self, values: np.ndarray) -> Floats:
        return np.hstack([np.cos(values), np.sin(values)])

    def _widths(self) -> Floats:
        return np.minimum(super()._widths(), np.pi**2 / 3)  # that of a uniform angle
