"""Positive amounts, such as lengths and waiting times."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers
from markovia.emissions.standard.base import typical
from markovia.emissions.standard.continuous import TINY, Positive
from markovia.emissions.standard.formulas import Flags, Formulas, Values
from markovia.emissions.standard.functions import (
    SMALL,
    clipped,
    digamma_excess,
    gamma_peak,
    log1p,
    log_of,
    with_log,
)
from markovia.engine.primitives.compiler import inline
from markovia.engine.primitives.lanes import Lanes
from markovia.engine.primitives.tuples import Address, put, take


@inline
def _tabulate(entry: Address) -> None:
    shape, scale = take(entry, 2)
    mean = shape * scale
    put(entry, (shape, scale, mean, 1 / mean, math.log(mean), gamma_peak(shape)))


@inline
def _terms(values: Values, entry: Address) -> Values:
    """x as a multiple of the mean, that less one, and its logarithm."""
    x, log_x = values
    shape, _, mean, inverse, log_mean = take(entry, 5)
    gap, rough = (x - mean) * inverse, log_x - log_mean
    return x * inverse, gap, log1p(gap, rough) if shape > SMALL else rough


@inline
def _log_density(values: Values, entry: Address) -> Lanes:
    shape, _, _, _, _, peak = take(entry, 6)
    _, gap, log_ratio = _terms(values, entry)
    return peak - values[1] - shape * (gap - log_ratio)


@inline
def _estimate(entry: Address, averages: Address, floor: float, held: Flags) -> tuple[float, float]:
    shape, _, mean = take(entry, 3)
    ratio, gap, log_ratio = take(averages, 3)
    found = shape
    if held[1]:
        found *= math.exp(clipped(log_ratio, -200, 200))
        for _ in range(100):  # Newton's method on log(shape), in which ψ is concave
            excess, slope = digamma_excess(found)
            step = (log_ratio - math.log(found / shape) - excess) / (1 + found * slope)
            found *= math.exp(step)
            if abs(step) < 1e-9:
                break
    elif not held[0]:
        # If the mean moved far, the subtraction cancels and may leave only rounding error.
        spread = max(log_of(ratio, gap) - log_ratio, 1e-15 * abs(log_ratio), floor / 4)
        found = (1 + math.sqrt(1 + 4 * spread / 3)) / (4 * spread)
        for _ in range(8 if spread > 1e-6 else 0):  # Newton's method on 1 / shape
            excess, slope = digamma_excess(found)
            found /= 1 + (excess + spread) / (found * slope)
    found = shape if held[0] else min(found, 1 / floor)
    return found, mean * ratio / found


class Gamma(Positive):
    """Each state emits positive numbers with density proportional to x^(α - 1) exp(-x / θ).

    Parameters
    ----------
    shapes, scales : arrays, (K,) or (K, D)
        α and θ. The mean is αθ and the variance αθ². Columns are independent given the state.
    """

    parameters = ("shapes", "scales")
    shapes: Floats
    scales: Floats
    _domains: ClassVar = {"shapes": "positive", "scales": "positive"}
    _width = ("shapes", -1)
    _formulas = Formulas(
        tabulate=_tabulate,
        entry_size=6,
        prepare=with_log,
        log_density=_log_density,
        terms=_terms,
        n_terms=3,
        estimate=_estimate,
    )

    def __init__(self, shapes: ArrayLike, scales: ArrayLike) -> None:
        self._set_parameters(shapes, scales)

    def mean(self, covariates: Floats | None = None) -> Floats:
        return self.shapes * self.scales

    @classmethod
    def _default_parameters(cls, x: Floats) -> tuple[Floats | float, ...]:
        return 1.0, typical(x)

    def _draw(self, rng: np.random.Generator, states: Integers) -> np.ndarray:
        return np.maximum(rng.gamma(self.shapes[states], self.scales[states]), TINY)

    def _cdf(self, x: Floats) -> Floats:
        from scipy.special import gammainc

        return gammainc(self.shapes, x / self.scales)

    def _sort_variances(self) -> Floats:
        return self.shapes * self.scales**2
