"""Special functions of a parameter that differs from lane to lane, and a store for scores."""

import math

from markovia.emissions.standard.functions import (
    HALF_LOG_2PI,
    digamma_series,
    log1p_positive,
    stirling,
)
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.functions import exp, log
from markovia.engine.primitives.lanes import Lanes, any_lane, maximum, minimum, splat, where
from markovia.engine.primitives.tiles import Tile, store

_SHIFT = 12  # from here on the asymptotic series are exact to rounding

Scores = tuple[Lanes, Lanes, Lanes, Lanes, Lanes]  # two derivatives, and their information


@inline
def put_scores(out: Tile, scores: tuple[Lanes, ...]) -> None:
    """Store them as the kernel for statistics reads them."""
    for i in range(len(scores)):
        store(out, 0, i, scores[i])


@inline
def chained(scores: Scores, first: tuple[Lanes, Lanes], second: tuple[Lanes, Lanes]) -> Scores:
    """The scores of two new predictors, given how the old two change with each of them."""
    g, h, gg, gh, hh = scores
    a, b = first
    c, d = second
    u, v = a * gg + b * gh, a * gh + b * hh
    return (
        a * g + b * h,
        c * g + d * h,
        a * u + b * v,
        c * u + d * v,
        c * c * gg + d * (2.0 * c * gh + d * hh),
    )


@inline
def softplus(eta: Lanes) -> Lanes:
    """log(1 + exp(eta))."""
    return maximum(eta, 0.0) + log1p_positive(exp(minimum(eta, -eta)))


@inline
def chances(eta: Lanes) -> tuple[Lanes, Lanes]:
    """The probability with these log odds, and that of the opposite."""
    odds = exp(minimum(eta, -eta))
    larger = 1.0 / (1.0 + odds)
    return where(eta > 0.0, larger, odds * larger), where(eta > 0.0, odds * larger, larger)


@inner
def gamma_peak(a: Lanes) -> Lanes:
    """a · log(a) - a - log Γ(a)."""
    small, log_a = minimum(a, _SHIFT), log(a)
    shifted = where(a < _SHIFT, a + _SHIFT, a)
    product = small
    for i in range(1, _SHIFT):
        product *= small + i
    log_shifted = log(shifted)
    correction = a * log_a - shifted * log_shifted + _SHIFT + log(product)
    series = 0.5 * log_shifted - HALF_LOG_2PI - stirling(1.0 / shifted)
    return series + where(a < _SHIFT, correction, 0.0)


@inner
def digamma_excess(a: Lanes) -> tuple[Lanes, Lanes]:
    """ψ(a) - log(a) and its derivative."""
    shifted = where(a < _SHIFT, a + _SHIFT, a)
    value, slope = digamma_series(1.0 / shifted)
    if any_lane(a < _SHIFT):
        first, second = log(shifted / a), 1.0 / shifted - 1.0 / a
        for i in range(_SHIFT):
            inverse = 1.0 / (a + i)
            first, second = first - inverse, second + inverse * inverse
        value, slope = value + where(a < _SHIFT, first, 0.0), slope + where(a < _SHIFT, second, 0.0)
    return value, slope


@inner
def bessel(kappa: Lanes) -> tuple[Lanes, Lanes]:
    """log(2π I₀(κ)) - κ, and the circular variance 1 - I₁(κ) / I₀(κ)."""
    half, n = where(kappa < 20.0, 0.5 * kappa, 0.0), 1
    term, total, first = splat(1.0), splat(1.0), half
    while any_lane(term > 1e-17 * total):
        term *= half * half * (1 / (n * n))
        total, first, n = total + term, first + term * half * (1 / (n + 1)), n + 1
    logs, variance = log(2 * math.pi * total) - kappa, 1.0 - first / total
    if any_lane(kappa >= 20.0):
        term, first, total, difference = splat(1.0), splat(1.0), splat(1.0), splat(0.0)
        inverse = 0.125 / maximum(kappa, 20.0)
        for n in range(1, 30):
            odd = (2 * n - 1) ** 2
            term, first = term * inverse * (odd / n), first * inverse * ((odd - 4) / n)
            total, difference = total + term, difference + (term - first)
        logs = where(kappa < 20.0, logs, log(total) + HALF_LOG_2PI - 0.5 * log(kappa))
        variance = where(kappa < 20.0, variance, difference / total)
    return logs, variance
