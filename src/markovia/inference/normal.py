"""The standard normal's upper tail and its inverse on lanes, to about 14 digits however far out."""

import math
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from markovia.checks import Floats
from markovia.engine.primitives.functions import exp, log
from markovia.engine.primitives.lanes import Lanes, maximum, minimum, splat, where
from markovia.engine.primitives.uncounted import inline

Series = tuple[Floats, Floats]  # see `series`

LEAST = 1e-300  # the smallest tail that `score` tells from zero
_FARTHEST = 38.0  # the tail beyond it underflows
_PIVOT = 4.0  # (z - _PIVOT) / (z + _PIVOT) brings all scores within (-1, 1)
_ROOT = math.sqrt(2 * math.pi)


@cache
def series() -> Series:
    """Polynomials for `_ratio`, and for a first guess at `score`, with the highest power first."""
    from scipy.special import erfcx, ndtri_exp

    def ratio(t: Floats) -> Floats:
        z = _PIVOT * (1 + t) / (1 - t)
        return erfcx(z / math.sqrt(2)) / 2 * (z + _PIVOT)

    def guess(u: Floats) -> Floats:
        return -ndtri_exp(-np.exp(u))

    fits = (
        Chebyshev.interpolate(ratio, 18, [-1, (_FARTHEST - _PIVOT) / (_FARTHEST + _PIVOT)]),
        Chebyshev.interpolate(guess, 8, np.log(-np.log([0.5, LEAST]))),
    )
    first, second = (np.array(fit.convert(kind=Polynomial).coef[::-1], np.float64) for fit in fits)
    return first, second


@inline
def tail(z: Lanes, series: Series) -> Lanes:
    """P(Z > |z|)."""
    z = minimum(_FARTHEST, maximum(z, -z))
    return where(z == 0.0, 0.5, exp(-0.5 * z * z) * _ratio(z, series))


@inline
def score(tail: Lanes, series: Series) -> Lanes:
    """The z whose `tail` is this, for one up to a half. Halley's step triples a guess's digits."""
    wanted = log(maximum(LEAST, tail))
    z = _polynomial(log(-wanted), series[1])
    ratio = _ratio(z, series)
    mills = _ROOT * ratio
    step = (log(ratio) - 0.5 * z * z - wanted) * mills
    return z + step * mills / (mills + 0.5 * step * (1.0 - z * mills))


@inline
def _ratio(z: Lanes, series: Series) -> Lanes:
    """P(Z > z) · exp(z² / 2), which varies slowly."""
    inverse = 1.0 / (z + _PIVOT)
    return _polynomial((z - _PIVOT) * inverse, series[0]) * inverse


@inline
def _polynomial(x: Lanes, coefficients: Floats) -> Lanes:
    """Of an even degree. Odd and even powers are summed apart, so neither waits for the other."""
    square, even, odd = x * x, splat(coefficients[0]), splat(0.0)
    for i in range(1, len(coefficients), 2):
        odd = odd * square + coefficients[i]
        even = even * square + coefficients[i + 1]
    return even + x * odd
