"""Counts that vary more than a Poisson's."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers
from markovia.emissions.standard.base import Unbounded, moments, typical
from markovia.emissions.standard.formulas import Flags, Formulas, Values
from markovia.emissions.standard.functions import (
    HALF_LOG_2PI,
    LARGE,
    clipped,
    digamma_excess,
    digamma_series,
    factorial_excess,
    gamma_peak,
    one_shortfall,
    shortfall,
    stirling,
)
from markovia.engine.primitives.compiler import inline
from markovia.engine.primitives.functions import log
from markovia.engine.primitives.lanes import Lanes, any_lane, minimum, splat, where
from markovia.engine.primitives.tiles import DOUBLES, gather_four
from markovia.engine.primitives.tuples import Address, put, take

_LISTED = 64  # an entry ends with the log mass and the two terms of each count below this
_HEAD = 8  # the numbers in an entry before those
_LEAST, _MOST = 1e-8, 1e10  # the shapes that learning keeps to


@inline
def _tabulate(entry: Address) -> None:
    mean, r = take(entry, 2)
    excess, slope = digamma_excess(r)
    log_total, log_share = math.log(r + mean), -math.log1p(r / mean)
    put(entry, (mean, r, log_total, log_share, gamma_peak(r), 1 / (r + mean), excess, slope))
    log_mass, first, second = -r * math.log1p(mean / r), 0.0, 0.0
    for x in range(_LISTED):
        y, gap = r + x, (x - mean) / (r + mean)
        terms = first - one_shortfall(gap, y / (r + mean)), second + gap * gap / y
        put(entry + 8 * (_HEAD + 4 * x), (log_mass, *terms, 0.0))
        log_mass += math.log(mean / (r + mean) * y / (x + 1))
        first, second = first + one_shortfall(1 / y, 1 + 1 / y), second - 1 / (y * y * (y + 1))


@inline
def _look_up(x: Lanes, entry: Address) -> Values:
    return gather_four(entry, DOUBLES, 4.0 * minimum(x, _LISTED - 1), _HEAD)


@inline
def _prepare(x: Lanes, entry: Address) -> Values:
    if not any_lane(x >= _LISTED):
        return x, x, x
    log_x = log(x)
    return x, log_x, factorial_excess(x, log_x)


@inline
def _log_mass(values: Values, entry: Address) -> Lanes:
    """Small counts are looked up. Larger ones take Stirling's series and two deviances."""
    x, log_x, shared = values
    if not any_lane(x >= _LISTED):
        return _look_up(x, entry)[0]
    mean, r, log_total, log_share, peak, inverse = take(entry, 6)
    log_y = log(x + r)
    first, second = log_y - log_total, log_share + log_y - log_x
    fit = r * first + x * second
    if any_lane(x + r > LARGE):
        gap = (x - mean) * inverse
        fit = -r * shortfall(gap, first) - x * shortfall(-r * gap / x, second)
    found = peak + HALF_LOG_2PI - shared - 0.5 * log_y + stirling(1.0 / (x + r)) + fit
    return where(x < _LISTED, _look_up(x, entry)[0], found) if any_lane(x < _LISTED) else found


@inline
def _terms(values: Values, entry: Address) -> Values:
    """The count, its gap from the mean, and two derivatives of its log mass by the shape."""
    (x,) = values
    mean, r, log_total, _, _, inverse, excess, slope = take(entry, 8)
    first = second = splat(0.0)
    if any_lane(x < _LISTED):
        _, first, second, _ = _look_up(x, entry)
    if any_lane(x >= _LISTED):
        gap, rough, share = (x - mean) * inverse, log(x + r) - log_total, 1.0 / (x + r)
        value, value_slope = digamma_series(share)
        misfit = shortfall(gap, rough) if r > LARGE else gap - rough
        first = where(x < _LISTED, first, value - excess - misfit)
        second = where(x < _LISTED, second, value_slope - slope + gap * gap * share)
    return x, x - mean, first, second


@inline
def _estimate(entry: Address, averages: Address, floor: float, held: Flags) -> tuple[float, float]:
    """The exact mean, and a Newton step for log r at that mean.

    The likelihood is a sum of terms like log(r + j), whose curvature in log r changes by at most
    a factor of e over a unit, so the step is damped to stay under a half.
    """
    mean, r = take(entry, 2)
    count, gap, first, second = take(averages, 4)
    if not held[0]:
        gap /= r + mean
        first += one_shortfall(gap, (r + count) / (r + mean))
        second -= gap * gap / (r + count)
    slope, curvature = r * first, -r * (first + r * second)
    step = slope / (max(curvature, 0.0) + 2 * abs(slope)) if slope else 0.0
    return count, clipped(r * math.exp(step), min(r, _LEAST), max(r, _MOST))


class NegativeBinomial(Unbounded):
    """Each state emits Poisson counts whose rate is itself gamma distributed.

    Parameters
    ----------
    means, shapes : arrays, (K,) or (K, D)
        μ and r, which R calls `mu` and `size`. The variance is μ + μ² / r, so a large shape gives a
        Poisson; learning keeps it from 1e-8 to 1e10. Columns are independent given the state.
    """

    parameters = ("means", "shapes")
    means: Floats
    shapes: Floats
    _domains: ClassVar = {"means": "nonnegative", "shapes": "positive"}
    _formulas = Formulas(
        tabulate=_tabulate,
        entry_size=_HEAD + 4 * _LISTED,
        prepare=_prepare,
        log_density=_log_mass,
        terms=_terms,
        n_terms=4,
        estimate=_estimate,
        terms_are_plain=True,
    )

    def __init__(self, means: ArrayLike, shapes: ArrayLike) -> None:
        self._set_parameters(means, shapes)

    def mean(self, covariates: Floats | None = None) -> Floats:
        return self.means

    @classmethod
    def _default_parameters(cls, x: Floats) -> tuple[Floats | float, ...]:
        return typical(x), 1.0

    def _guesses(self, x: Floats, weights: Floats) -> dict[str, Floats]:
        means, variances = moments(x, weights)
        means = np.where(means > 1e-100, means, np.nan)
        return {"means": means, "shapes": means / np.maximum(variances / means - 1, 0.1)}

    def _draw(self, rng: np.random.Generator, states: Integers) -> np.ndarray:
        shapes = self.shapes[states]
        return rng.poisson(rng.gamma(shapes, self.means[states] / shapes))

    def _cdf(self, x: Floats) -> Floats:
        from scipy.special import betainc, betaincc

        r, total = self.shapes, self.shapes + self.means
        few = betaincc(x + 1, r, self.means / total)  # the smaller share is the more accurate
        return np.where(self.means < r, few, betainc(r, x + 1, r / total))

    def _features(self, values: np.ndarray) -> Floats:
        return np.log1p(values)

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        limits = np.minimum(self.shapes, _LEAST), np.maximum(self.shapes, _MOST)
        return self._with(means=values["means"], shapes=np.clip(values["shapes"], *limits))

    def _sort_variances(self) -> Floats:
        return self.means + self.means**2 / self.shapes

    def _pseudo_sums(self) -> Floats:
        weights = (self.means > 0).reshape(1, -1) / self._prior_count
        return self._flattened()._compiled.sums(np.array([[self._prior_count]]), weights)

    def _log_prior(self) -> float:
        if not self._pseudocount:
            return 0.0
        logs = self._flattened().log_density(np.array([self._prior_count]))[0]
        return self._pseudocount * float(logs[self.means.ravel() > 0].sum()) / self._prior_count

    def _flattened(self) -> Self:
        """The emission of one column that has a state for each state and column of this one."""
        if len(self._shape) == 1:
            return self
        flat = {name: getattr(self, name).ravel() for name in self.parameters}
        size = self.means.size
        return self._with(**flat, n_states=size, _shape=(size,), _floors=self._floors[:1])

    def _loosened(self, template: Self, share: float) -> Self:
        return self._with(means=np.maximum(self.means, share * np.minimum(template.means, 1)))
