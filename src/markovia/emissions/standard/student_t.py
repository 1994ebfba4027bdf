"""Numbers with heavy tails, such as returns."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers
from markovia.emissions.standard.base import moments, typical
from markovia.emissions.standard.continuous import Continuous
from markovia.emissions.standard.formulas import Flags, Formulas, Values
from markovia.emissions.standard.functions import (
    HALF_LOG_2PI,
    clipped,
    digamma_excess,
    log1p_positive,
    t_peak,
)
from markovia.emissions.standard.multivariate_t import (
    FEWEST_DEGREES,
    MOST_DEGREES,
    MultivariateT,
    limited,
)
from markovia.engine.primitives.compiler import inline
from markovia.engine.primitives.functions import log
from markovia.engine.primitives.lanes import Lanes, any_lane, maximum, minimum, where
from markovia.engine.primitives.tuples import Address, put, take
from markovia.sequences import Sequences

_FAR = 1e150  # beyond it, a square overflows


@inline
def _tabulate(entry: Address) -> None:
    location, scale, nu = take(entry, 3)
    inverse = 1 / (scale * math.sqrt(nu))
    peak = t_peak(nu, 1) - math.log(scale) - HALF_LOG_2PI
    put(entry, (location, scale, nu, inverse, peak))


@inline
def _distance(values: Values, entry: Address) -> tuple[Lanes, Lanes]:
    """t = (x - μ) / (σ √ν), cut off where its square would overflow, and log(1 + t²)."""
    location, _, _, inverse = take(entry, 4)
    gap = values[0] - location
    t = gap * inverse
    if any_lane(t * t > _FAR**2):
        far = t * t > _FAR**2
        t = minimum(maximum(t, -_FAR), _FAR)
        log_square = 2.0 * (log(maximum(gap, -gap)) + math.log(inverse))
        return t, where(far, log_square, log1p_positive(t * t))
    return t, log1p_positive(t * t)


@inline
def _log_density(values: Values, entry: Address) -> Lanes:
    _, _, nu, _, peak = take(entry, 5)
    return peak - (nu + 1) / 2 * _distance(values, entry)[1]


@inline
def _terms(values: Values, entry: Address) -> Values:
    """log(1 + t²), powers of p = t² / (1 + t²), and the terms of the location's gradient."""
    t, log_total = _distance(values, entry)
    pull = t / (1.0 + t * t)
    p = t * pull
    return log_total, p, p * p, p * p * p, pull, pull * p


@inline
def _estimate(entry: Address, averages: Address, floor: float, held: Flags) -> tuple[float, ...]:
    """Fisher scoring steps `d_scale` in log σ and `d_nu` in log ν, then a weighted mean for μ.

    EM's usual update is slow once ν is large. This one is shortened until a lower bound on the
    likelihood gains: multiplying t² by 1 + δ adds log(1 + δp) to log(1 + t²), and that lies below
    both its first and its third Taylor polynomials.
    """
    location, scale, nu, inverse = take(entry, 4)
    log_total, p1, p2, p3, pull, far_pull = take(averages, 6)
    by_scale = (nu + 1) * p1 - 1
    peak = t_peak(nu, 1)
    digammas = digamma_excess((nu + 1) / 2)[0] - digamma_excess(nu / 2)[0] + math.log1p(1 / nu)
    by_nu = (nu * (digammas - log_total) + by_scale) / 2
    d_scale = by_scale * (nu + 3) / (2 * nu)
    lowest = math.log(math.sqrt(floor) / scale)
    information = 1.5 / (nu + 1.2) ** 2  # about that on log ν, once σ is allowed for
    if held[1] or d_scale < lowest:
        d_nu = by_nu / (information + 2 * nu / ((nu + 1) ** 2 * (nu + 3)))
    else:
        d_nu = (by_nu + by_scale / (nu + 1)) / information
    down = clipped(math.log(FEWEST_DEGREES / nu), -1, 0)
    up = clipped(math.log(MOST_DEGREES / nu), 0, 1)
    d_nu = 0.0 if held[2] else clipped(d_nu, down, up)
    d_scale = 0.0 if held[1] else clipped(d_scale + d_nu / (nu + 1), clipped(lowest, -1, 0), 1)
    for attempt in range(40):
        delta = math.expm1(-2 * d_scale - d_nu)
        new_nu = nu * math.exp(d_nu)
        rise = delta * p1 + min(delta**2 * (delta * p3 / 3 - p2 / 2), 0.0)
        loss = ((new_nu + 1) * rise + (new_nu - nu) * log_total) / 2
        if t_peak(new_nu, 1) - peak - d_scale >= loss - 1e-15:
            break
        shorter = 0.5 if attempt < 30 else 0.0
        d_scale, d_nu = d_scale * shorter, d_nu * shorter
    # The averages were taken at the old σ and ν, so bound what they would be at the new.
    pull -= delta * far_pull
    error_bound = delta**2 * p2 / (2 * min(1 + delta, 1.0))
    weight = max(1 - p1 - delta / (1 + delta) * (p1 - p2), 0.0) + 1e-12
    shift = (pull - clipped(pull, -error_bound, error_bound)) / weight
    return location + shift / inverse, scale * math.exp(d_scale), new_nu


class StudentT(Continuous):
    """Each state emits numbers from a shifted and scaled t distribution.

    Parameters
    ----------
    locations, scales, degrees_of_freedom : arrays, (K,) or (K, D)
        μ, σ and ν. The smaller ν, the heavier the tails; learning keeps it from 0.05 to a million.
        Columns are independent given the state. For several columns `fit` gives a `MultivariateT`,
        which counts as an instance of this class.
    """

    parameters = ("locations", "scales", "degrees_of_freedom")
    locations: Floats
    scales: Floats
    degrees_of_freedom: Floats
    _domains: ClassVar = dict(zip(parameters, ("real", "positive", "positive"), strict=True))
    _width = ("scales", 2)
    _formulas = Formulas(
        tabulate=_tabulate,
        entry_size=5,
        log_density=_log_density,
        terms=_terms,
        n_terms=6,
        estimate=_estimate,
    )

    def __init__(
        self, locations: ArrayLike, scales: ArrayLike, degrees_of_freedom: ArrayLike
    ) -> None:
        self._set_parameters(locations, scales, degrees_of_freedom)

    @classmethod
    def start(cls, data: Sequences, n_states: int, *, joint: bool = True) -> Any:
        """Several columns are `joint`, or else independent given the state."""
        if joint and cls is StudentT and data.values[:1].size > 1:
            return MultivariateT.start(data, n_states)
        return super().start(data, n_states)

    def mean(self, covariates: Floats | None = None) -> Floats:
        """The locations, but NaN where ν ≤ 1 leaves no mean."""
        return np.where(self.degrees_of_freedom > 1, self.locations, np.nan)

    def sort_keys(self) -> Floats:
        return self.locations

    @classmethod
    def _default_parameters(cls, x: Floats) -> tuple[Floats | float, ...]:
        means = np.nan_to_num(moments(x, np.ones((len(x), 1)))[0][0])
        return means, typical(x - means), 5.0

    def _guesses(self, x: Floats, weights: Floats) -> dict[str, Floats]:
        """Quartiles, since a few outliers would decide the moments."""
        quartiles = np.empty((3, self.n_states, x.shape[1]))
        for d, column in enumerate(x.T):
            order = np.argsort(column)[: max(np.count_nonzero(column == column), 1)]
            totals = np.cumsum(weights[order], 0)
            for i, share in enumerate((0.25, 0.5, 0.75)):
                quartiles[i, :, d] = column[order[np.argmax(totals >= share * totals[-1], 0)]]
        lower, median, upper = quartiles
        spans = np.where(upper > lower, upper - lower, np.nan)
        nu = np.full(spans.shape, 5.0)
        return {"locations": median, "scales": spans / 1.45, "degrees_of_freedom": nu}

    def _draw(self, rng: np.random.Generator, states: Integers) -> np.ndarray:
        t = rng.standard_t(self.degrees_of_freedom[states])
        return self.locations[states] + self.scales[states] * t

    def _cdf(self, x: Floats) -> Floats:
        from scipy.special import stdtr

        return stdtr(self.degrees_of_freedom, (x - self.locations) / self.scales)

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        nu = limited(values["degrees_of_freedom"], self.degrees_of_freedom)
        return super()._with_parameters(values | {"degrees_of_freedom": nu})


StudentT.register(MultivariateT)
