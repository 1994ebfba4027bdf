"""The exponential and the logarithm on lanes, about as accurate as their arguments."""

import math

from markovia.engine.primitives.lanes import (
    SIXTEENTHS,
    WIDTH,
    Lanes,
    exponent,
    maximum,
    power_of_two,
    rint,
    sixteenths_power,
    where,
)
from markovia.engine.primitives.uncounted import inline

LOG_2 = math.log(2)


@inline
def exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """(m, n) such that exp(x) = m · 2**n, with m near one and n whole, for any finite x."""
    power = x * (1 / LOG_2)
    whole = rint(power)
    return _fractional_power(power - whole), whole


@inline
def exp(x: Lanes) -> Lanes:
    """exp(x) for x up to 709. It may be zero below -709, and it is for NaN."""
    if WIDTH == 16:  # a table leaves a smaller fraction, whose series is shorter
        x = maximum(x, -800.0)
        biased = x * (1 / LOG_2) + SIXTEENTHS
        r = x * (1 / LOG_2) - (biased - SIXTEENTHS)
        series = 0.009618129106919537 + r * (0.0013333781576784268 + r * 0.00015403723980749256)
        series = 0.6931471805599457 + r * (
            0.24022650695910075 + r * (0.0555041086566393 + r * series)
        )
        return sixteenths_power(r * series, biased, biased - SIXTEENTHS)
    mantissa, power = exp_parts(maximum(x, -1023 * LOG_2))
    return mantissa * power_of_two(power)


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
def _fractional_power(r: Lanes) -> Lanes:
    """2**r for |r| up to a half, as (1 + t) / (1 - t) with t = tanh(r log 2 / 2).

    t is a ratio of short polynomials, which meets it at Chebyshev's nodes. The division runs beside
    the multiplications, of which a series would need twice as many.
    """
    q = r * r
    odd = r * (1513.9067362498347 + q * (20.202065112551868 + q * 0.023093349188131034))
    even = 4368.211481512065 + q * (233.18420261756 + q)
    return (even + odd) / (even - odd)
