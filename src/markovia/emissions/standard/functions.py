"""Special functions, in forms that keep their accuracy where the textbook's terms cancel."""

import math

import numpy as np

from markovia.emissions.standard.formulas import Values
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.functions import LOG_2, atanh_excess, log
from markovia.engine.primitives.lanes import Lanes, any_lane, exponent, minimum, power_of_two, where
from markovia.engine.primitives.tiles import DOUBLES, gather
from markovia.engine.primitives.tuples import Address

HALF_LOG_2PI = math.log(2 * math.pi) / 2
SMALL = 256  # textbook formulas keep twelve decimals for counts and shapes below this
LARGE = 20_000  # and ten below this, beyond which only the slower deviances do
_NEAR = 0.17**2  # the largest argument of `atanh_excess`, squared
_SERIES = 16  # from here on the asymptotic series are exact to rounding

_LOG_FACTORIALS = np.array([math.lgamma(n + 1) for n in range(SMALL + 1)])
_EXCESSES = np.array([math.lgamma(n + 1) - n * math.log(n or 1) + n for n in range(_SERIES + 1)])


@inline
def any_log(x: Lanes) -> Lanes:
    """log(x), for subnormal numbers too."""
    tiny = x < 1e-300
    return log(where(tiny, x * 2.0**64, x)) - where(tiny, 64 * LOG_2, 0.0)


@inline
def with_log(x: Lanes, entry: Address) -> Values:
    """Prepares x and log(x)."""
    return x, any_log(x)


@inline
def log1p(gap: Lanes, rough: Lanes) -> Lanes:
    """log(1 + gap), given a `rough` value that is good unless the gap is small."""
    s = gap / (gap + 2.0)
    return where(s * s < _NEAR, 2.0 * (s + atanh_excess(s)), rough)


@inline
def log1p_positive(q: Lanes) -> Lanes:
    """log(1 + q), for q from zero up."""
    n = exponent((1.0 + q) * math.sqrt(2))
    unit = power_of_two(n)
    s = (q - (unit - 1.0)) / (q + (unit + 1.0))
    return n * LOG_2 + 2.0 * (s + atanh_excess(s))


@inline
def shortfall(gap: Lanes, rough: Lanes) -> Lanes:
    """gap - log(1 + gap), given a `rough` value of the logarithm."""
    s = gap / (gap + 2.0)
    return where(s * s < _NEAR, gap * s - 2.0 * atanh_excess(s), gap - rough)


@inline
def one_shortfall(gap: float, ratio: float) -> float:
    """`shortfall` for one number, given also 1 + gap."""
    if abs(gap) > 0.01:
        return gap - log_of(ratio, gap)
    s = gap / (gap + 2)
    return gap * s - 2 * s**3 * (1 / 3 + s * s * (1 / 5 + s * s / 7))


@inline
def deviance(count: Lanes, log_count: Lanes, mean: Lanes, log_mean: Lanes) -> Lanes:
    """count · log(count / mean) + mean - count."""
    return where(count > 0.0, count * shortfall((mean - count) / count, log_mean - log_count), mean)


@inline
def small_log_factorial(count: Lanes) -> Lanes:
    """log(count!), for counts up to `SMALL`."""
    return gather(_LOG_FACTORIALS.ctypes.data, DOUBLES, minimum(count, SMALL), 0)


@inline
def factorial_excess(count: Lanes, log_count: Lanes) -> Lanes:
    """log(count!) - count · log(count) + count."""
    excess = 0.5 * log_count + HALF_LOG_2PI + stirling(1.0 / count)
    if any_lane(count < _SERIES):
        listed = gather(_EXCESSES.ctypes.data, DOUBLES, minimum(count, _SERIES), 0)
        return where(count < _SERIES, listed, excess)
    return excess


@inline
def coefficient_term(count: Lanes, total: Lanes, log_total: Lanes) -> Lanes:
    """One count's term in the log of a multinomial coefficient, for a total up to `LARGE`.

    The coefficient is the total's `factorial_excess` less these.
    """
    log_share = log(count * (1.0 / total))
    term = factorial_excess(count, log_share + log_total) + count * log_share
    return where(count > 0.0, term, 0.0)


@inline
def stirling(inverse: Lanes) -> Lanes:
    """log Γ(a) less Stirling's formula, from 1 / a. For large a, in lanes or not."""
    q = inverse * inverse
    return inverse * (1 / 12 - q * (1 / 360 - q * (1 / 1260 - q * (1 / 1680 - q * (1 / 1188)))))


@inline
def digamma_series(inverse: Lanes) -> tuple[Lanes, Lanes]:
    """`digamma_excess` from 1 / a. For large a, in lanes or not."""
    q = inverse * inverse
    value = q * (1 / 12 - q * (1 / 120 - q * (1 / 252 - q * (1 / 240 - q * (1 / 132)))))
    slope = q * (1 / 6 - q * (1 / 30 - q * (1 / 42 - q * (1 / 30 - q * (5 / 66)))))
    return -0.5 * inverse - value, 0.5 * q + inverse * slope


@inner
def digamma_excess(a: float) -> tuple[float, float]:
    """ψ(a) - log(a) and its derivative."""
    shifted, first, second = a, 0.0, 0.0
    while shifted < _SERIES:
        inverse = 1 / shifted
        shifted += 1
        first, second = first + inverse, second + inverse * inverse
    value, slope = digamma_series(1 / shifted)
    return value + math.log(shifted / a) - first, slope + (1 / shifted - 1 / a) + second


@inner
def gamma_peak(a: float) -> float:
    """a · log(a) - a - log Γ(a), whose derivative is -`digamma_excess`."""
    if a < _SERIES:
        return a * math.log(a) - a - math.lgamma(a)
    return 0.5 * math.log(a) - HALF_LOG_2PI - stirling(1 / a)


@inner
def t_peak(nu: float, columns: int) -> float:
    """The log density at the centre of a t distribution, less that of a normal of its scale."""
    peaks = gamma_peak(nu / 2) - gamma_peak((nu + columns) / 2)
    return peaks + ((nu + columns) * math.log1p(columns / nu) - columns) / 2


@inline
def log_of(ratio: float, gap: float) -> float:
    """log(ratio), given also ratio - 1."""
    return math.log1p(gap) if abs(gap) < 0.5 else math.log(ratio)


@inline
def clipped(value: float, lowest: float, highest: float) -> float:
    """The nearest value within the bounds."""
    return lowest if value < lowest else highest if value > highest else value
