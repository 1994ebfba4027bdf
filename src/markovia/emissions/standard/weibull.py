"""Lifetimes, and wind speeds."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers
from markovia.emissions.standard.base import moments, typical
from markovia.emissions.standard.continuous import TINY, Positive
from markovia.emissions.standard.formulas import Flags, Formulas, Values
from markovia.emissions.standard.functions import SMALL, clipped, log1p, with_log
from markovia.engine.primitives.compiler import inline
from markovia.engine.primitives.functions import exp
from markovia.engine.primitives.lanes import Lanes, maximum, minimum, where
from markovia.engine.primitives.tuples import Address, put, take

_MAX_STEP = 1 / 4  # the share by which one update may change a shape; `_terms` relies on it
_MAX_EXPONENT = 500.0  # a larger exponent would overflow the sums
_LINEAR_FROM = 680.0  # beyond this exponent exp would soon overflow, so it goes on linearly


@inline
def _tabulate(entry: Address) -> None:
    shape, scale = take(entry, 2)
    put(entry, (shape, scale, 1 / scale, math.log(scale), math.log(shape)))


@inline
def _exponent(values: Values, entry: Address) -> Lanes:
    """v = k log(x / λ)."""
    shape, scale, inverse, log_scale = take(entry, 4)
    rough = values[1] - log_scale
    return shape * (log1p((values[0] - scale) * inverse, rough) if shape > SMALL else rough)


@inline
def _log_density(values: Values, entry: Address) -> Lanes:
    v = _exponent(values, entry)
    power = exp(minimum(v, _LINEAR_FROM)) * maximum(v - (_LINEAR_FROM - 1), 1.0)
    return take(entry, 5)[4] - values[1] + v - power


@inline
def _terms(values: Values, entry: Address) -> Values:
    """The last four bound exp((1 + δ) v) by a parabola in δ, for each sign of δ up to _MAX_STEP."""
    v = minimum(_exponent(values, entry), _MAX_EXPONENT)
    root = exp(v / 4)  # its powers are exp(v) and exp((1 ± _MAX_STEP) v)
    square = root * root
    power, furthest = square * square, root * where(v > 0.0, square * square, square)
    mild = 0.5 * power * v * v
    steep = 16.0 * furthest - power * (16.0 + 4.0 * maximum(v, -v))
    return v, power, power * v, where(v > 0.0, steep, mild), where(v > 0.0, mild, steep)


@inline
def _estimate(entry: Address, averages: Address, floor: float, held: Flags) -> tuple[float, float]:
    """A Newton step for the shape, shortened until a lower bound on the likelihood gains."""
    shape, scale = take(entry, 2)
    v, power, slope, upward, downward = take(averages, 5)
    if power < 1e-250:  # every row lies so far below the scale that their powers underflow
        shrunk = shape * (1 - _MAX_STEP)
        return (shrunk, scale) if held[1] else (shape, scale * math.exp(-_MAX_EXPONENT / shape))
    gradient = 1 + v - (slope if held[1] else slope / power)
    slope = slope / power
    curvature = max(upward if gradient > 0 else downward, 0.0) / power
    second = 2 * power * curvature if held[1] else max(2 * curvature - slope * slope, 0.0)
    highest = clipped(floor**-0.5 / shape - 1, 0, _MAX_STEP)
    step = 0.0 if held[0] else clipped(gradient / (1 + second), -_MAX_STEP, highest)
    for _ in range(60):
        rise = step * (slope + step * curvature)
        if math.log1p(step) + step * v >= (power * rise if held[1] else math.log1p(rise)):
            shape *= 1 + step
            return shape, scale * math.exp((math.log(power) + math.log1p(rise)) / shape)
        step /= 2
    return shape, scale * power ** (1 / shape)


class Weibull(Positive):
    """Each state emits positive numbers that exceed x with probability exp(-(x / λ)^k).

    Parameters
    ----------
    shapes, scales : arrays, (K,) or (K, D)
        k and λ. Columns are independent given the state.
    """

    parameters = ("shapes", "scales")
    shapes: Floats
    scales: Floats
    _domains: ClassVar = {"shapes": "positive", "scales": "positive"}
    _width = ("shapes", -2)
    _formulas = Formulas(
        tabulate=_tabulate,
        entry_size=5,
        prepare=with_log,
        log_density=_log_density,
        terms=_terms,
        n_terms=5,
        estimate=_estimate,
    )

    def __init__(self, shapes: ArrayLike, scales: ArrayLike) -> None:
        self._set_parameters(shapes, scales)

    def mean(self, covariates: Floats | None = None) -> Floats:
        from scipy.special import gamma

        with np.errstate(over="ignore"):
            return self.scales * gamma(1 + 1 / self.shapes)

    @classmethod
    def _default_parameters(cls, x: Floats) -> tuple[Floats | float, ...]:
        return 1.0, typical(x)

    def _guesses(self, x: Floats, weights: Floats) -> dict[str, Floats]:
        means, variances = moments(np.log(x), weights)
        shapes = np.pi / np.sqrt(6 * variances)
        return {"shapes": shapes, "scales": np.exp(means + np.euler_gamma / shapes)}

    def _draw(self, rng: np.random.Generator, states: Integers) -> np.ndarray:
        return np.maximum(rng.weibull(self.shapes[states]) * self.scales[states], TINY)

    def _cdf(self, x: Floats) -> Floats:
        return -np.expm1(-((x / self.scales) ** self.shapes))

    def _sort_variances(self) -> Floats:
        from scipy.special import gammaln

        excess = gammaln(1 + 2 / self.shapes) - 2 * gammaln(1 + 1 / self.shapes)
        with np.errstate(over="ignore"):
            return self.mean() ** 2 * np.expm1(excess)
