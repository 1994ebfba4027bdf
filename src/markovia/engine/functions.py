"""The exponential and the logarithm on lanes, good to about two units in the last place."""

import math

from markovia.engine.compiler import inline
from markovia.engine.lanes import Lanes, exponent, maximum, minimum, power_of_two, rint, where

LOG_2 = math.log(2)
_LOG_2_LOW = 2.3190468138462996e-17  # what the double above leaves out
_LOG_2_HEAD = 0.6931471803691238  # ends in zero bits, so that its small multiples are exact
_LOG_2_TAIL = (LOG_2 - _LOG_2_HEAD) + _LOG_2_LOW


@inline
def exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """(m, n) such that exp(x) = m · 2**n, with m near one and n whole, for any finite x."""
    n = rint(x * (1 / LOG_2))
    return _exp_near_zero(minimum(maximum(_remainder(x, n), -1.0), 1.0)), n


@inline
def exp(x: Lanes) -> Lanes:
    """exp(x) for x up to 700. Below -700 it is zero, which keeps slow denormals out."""
    n = rint(x * (1 / LOG_2))
    return where(x < -700.0, 0.0, _exp_near_zero(_remainder(x, n)) * power_of_two(n))


@inline
def log(x: Lanes) -> Lanes:
    """log(x) for x that is zero or a positive, normal double below 1e307."""
    n = exponent(x * math.sqrt(2))
    m = x * power_of_two(-n)
    s = (m - 1.0) / (m + 1.0)
    return where(x > 0.0, n * LOG_2 + 2.0 * (s + atanh_excess(s)), -math.inf)


@inline
def atanh_excess(s: Lanes) -> Lanes:
    """atanh(s) - s, without cancellation, for |s| up to 0.172."""
    q = s * s
    tail = 1 / 13 + q * (1 / 15 + q * (1 / 17 + q * (1 / 19 + q * (1 / 21))))
    return s * q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11 + q * tail)))))


@inline
def _remainder(x: Lanes, n: Lanes) -> Lanes:
    return (x - n * _LOG_2_HEAD) - n * _LOG_2_TAIL


@inline
def _exp_near_zero(r: Lanes) -> Lanes:
    """Taylor's series, shortened by Chebyshev economisation for |r| up to log(2) / 2.

    Odd and even powers are summed apart, which halves the chain of dependent operations.
    """
    q = r * r
    odd = 0.000198412698901562 + q * (2.7557240802111588e-06 + q * 2.5110080609180438e-08)
    odd = 1.0 + q * (0.1666666666666668 + q * (0.00833333333331956 + q * odd))
    even = 0.0013888888932586684 + q * (2.4801504223004426e-05 + q * 2.7626408708679167e-07)
    even = 0.5000000000000006 + q * (0.04166666666657286 + q * even)
    return 1.0 + (r * odd + q * even)
