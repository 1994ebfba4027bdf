"""The logarithms of both tails of the continuous families that a stay may follow."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.emissions import Emission, Exponential, Gamma, LogNormal, Weibull

_FAINT = 1e-280  # a smaller tail may have lost digits to underflow
_TERMS = 40  # of a continued fraction, which so far out converges in a few


class Tails(NamedTuple):
    """Logarithms, each with shape (K, points)."""

    below: Floats  # P(X < x)
    above: Floats  # P(X ≥ x)
    of_mean: Floats  # the share of the mean that the values above the last point make up, (K, 1)


def tails_of(family: Emission) -> Callable[[Floats], Tails] | None:
    """The function from points to their tails, or None for any other family."""
    if isinstance(family, Gamma):
        return lambda x: _gamma(family.shapes[:, None], x / family.scales[:, None])
    if isinstance(family, Weibull):
        return lambda x: _weibull(family.shapes[:, None], x / family.scales[:, None])
    if isinstance(family, Exponential):
        return lambda x: _weibull(np.ones((family.n_states, 1)), x * family.rates[:, None])
    if isinstance(family, LogNormal):
        return lambda x: _log_normal(family.scales[:, None], np.log(x) - family.locations[:, None])
    return None


def _gamma(shapes: Floats, x: Floats) -> Tails:
    return Tails(_lower(shapes, x), _upper(shapes, x), _upper(shapes + 1, x[:, -1:]))


def _weibull(shapes: Floats, x: Floats) -> Tails:
    powers = x**shapes
    below = np.where(powers < _FAINT, shapes * np.log(x), np.log(-np.expm1(-powers)))
    return Tails(below, -powers, _upper(1 + 1 / shapes, powers[:, -1:]))


def _log_normal(scales: Floats, logs: Floats) -> Tails:
    from scipy.special import log_ndtr

    scores = logs / scales
    return Tails(log_ndtr(scores), log_ndtr(-scores), log_ndtr(scales - scores[:, -1:]))


def _lower(shapes: Floats, x: Floats) -> Floats:
    """The logarithm of the regularised lower incomplete gamma function."""
    from scipy.special import gammainc, gammaln, hyp1f1

    shares = gammainc(shapes, x)
    logs, faint = np.log(shares), (shares < _FAINT) & (x > 0)
    if faint.any():
        a, z = np.broadcast_to(shapes, x.shape)[faint], x[faint]
        logs[faint] = a * np.log(z) - z - gammaln(a + 1) + np.log(hyp1f1(1, a + 1, z))
    return logs


def _upper(shapes: Floats, x: Floats) -> Floats:
    """Likewise for the upper one, by Legendre's continued fraction where it underflows."""
    from scipy.special import gammaincc, gammaln

    shares = gammaincc(shapes, x)
    logs, faint = np.log(shares), (shares < _FAINT) & np.isfinite(x)
    if faint.any():
        a, z = np.broadcast_to(shapes, x.shape)[faint], x[faint]
        fraction = z + 2 * _TERMS + 1 - a
        for n in range(_TERMS, 0, -1):
            fraction = z + 2 * n - 1 - a - n * (n - a) / fraction
        logs[faint] = a * np.log(z) - z - gammaln(a) - np.log(fraction)
    return logs
