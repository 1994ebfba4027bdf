"""Numbers with heavy tails, such as returns."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from markovia.checks import Floats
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
from markovia.engine.primitives.lanes import (
    Lanes,
    any_lane,
    maximum,
    minimum,
    where,
)
from markovia.engine.primitives.tuples import Address, put, take
from markovia.sequences import Sequences

_FAR = 1e150  # beyond it, a square overflows


@inline
def _tabulate(entry: Address) -> None:
    location, scale, nu = take(entry, 3)
    put(
        entry,
        (
            location,
            scale,
            nu,
            1 / (scale * math.sqrt(nu)),
            t_peak(nu, 1) - math.log(scale) - HALF_LOG_2PI,
        ),
    )


@inline
def _distance(values: Values, entry: Address) -> tuple[Lanes, Lanes]:
    """t = (x - μ) / (σ √ν), cut off where its square would overflow, and log(1 + t²)."""
    location, _, _, inverse = take(entry, 4)
    gap = values[0] - location
    t = gap * inverse
    if any_lane(t * t > _FAR**2):
        far, t = t * t > _FAR**2, minimum(maximum(t, -_FAR), _FAR)
        return t, where(
            far, 2.0 * (log(maximum(gap, -gap)) + math.log(inverse)), log1p_positive(t * t)
        )
    return t, log1p_positive(t * t)


@inline
def _log_density(values: Values, entry: Address) -> Lanes:
    _, _, nu, _, peak = take(entry, 5)
    return peak - (nu + 1) / 2 * _distance(values, entry)[1]


@inline
def _terms(values: Values, entry: Address) -> Values:
    """log(1 + t²), powers of p = t² / (1 + t²), and what pulls on the location."""
    t, log_total = _distance(values, entry)
    pull = t / (1.0 + t * t)
    p = t * pull
    return log_total, p, p * p, p * p * p, pull, pull * p


@inline
def _estimate(entry: Address, averages: Address, floor: float, held: Flags) -> tuple[float, ...]:
    """Fisher scoring for log σ and log ν, then a weighted mean for μ.

    EM's usual update crawls once ν is large. This one is shortened until a lower bound on the
    likelihood gains: multiplying t² by 1 + δ adds log(1 + δp) to log(1 + t²), and that lies below
    both its first and its third Taylor polynomials.
    """
    location, scale, nu, inverse = take(entry, 4)
    log_total, p1, p2, p3, pull, far_pull = take(averages, 6)
    by_scale, peak = (nu + 1) * p1 - 1, t_peak(nu, 1)
    digammas = digamma_excess((nu + 1) / 2)[0] - digamma_excess(nu / 2)[0] + math.log1p(1 / nu)
    by_nu = (nu * (digammas - log_total) + by_scale) / 2
    widen, lowest = by_scale * (nu + 3) / (2 * nu), math.log(math.sqrt(floor) / scale)
    information = 1.5 / (nu + 1.2) ** 2  # about that on log ν, once σ is allowed for
    if held[1] or widen < lowest:
        lighten = by_nu / (information + 2 * nu / ((nu + 1) ** 2 * (nu + 3)))
    else:
        lighten = (by_nu + by_scale / (nu + 1)) / information
    limits = (
        clipped(math.log(FEWEST_DEGREES / nu), -1, 0),
        clipped(math.log(MOST_DEGREES / nu), 0, 1),
    )
    lighten = 0.0 if held[2] else clipped(lighten, *limits)
    widen = 0.0 if held[1] else clipped(widen + lighten / (nu + 1), clipped(lowest, -1, 0), 1)
    for attempt in range(40):
        delta, more = math.expm1(-2 * widen - lighten), nu * math.exp(lighten)
        rise = delta * p1 + min(delta**2 * (delta * p3 / 3 - p2 / 2), 0.0)
        if (
            t_peak(more, 1) - peak - widen
            >= ((more + 1) * rise + (more - nu) * log_total) / 2 - 1e-15
        ):
            break
        shorter = 0.5 if attempt < 30 else 0.0
        widen, lighten = widen * shorter, lighten * shorter
    # The averages were taken at the old σ and ν, so bound what they would be at the new.
    pull -= delta * far_pull
    doubt = delta**2 * p2 / (2 * min(1 + delta, 1.0))
    weight = max(1 - p1 - delta / (1 + delta) * (p1 - p2), 0.0) + 1e-12
    shift = (pull - clipped(pull, -doubt, doubt)) / weight
    return location + shift / inverse, scale * math.exp(widen), more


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
    _domains: ClassVar = {
        "locations": "real",
        "scales": "positive",
        "degrees_of_freedom": "positive",
    }
    _width = ("scales", 2)
    _formulas = Formulas(
        tabulate=_tabulate,
        entry_size=5,
        log_density=_log_density,
        terms=_terms,
        n_terms=6,
        estimate=_estimate,
    )

    def __init__(self, locations: Any, scales: Any, degrees_of_freedom: Any) -> None:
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
    def _broad(cls, x: Floats) -> tuple[Floats | float, ...]:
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
        spans = np.where(quartiles[2] > quartiles[0], quartiles[2] - quartiles[0], np.nan)
        nu = np.full(spans.shape, 5.0)
        return {"locations": quartiles[1], "scales": spans / 1.45, "degrees_of_freedom": nu}

    def _draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        return parameters[0] + parameters[1] * rng.standard_t(parameters[2])

    def _cdf(self, x: Floats) -> Floats:
        from scipy.special import stdtr

        return stdtr(self.degrees_of_freedom, (x - self.locations) / self.scales)

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        nu = limited(values["degrees_of_freedom"], self.degrees_of_freedom)
        return super()._with_parameters(values | {"degrees_of_freedom": nu})


StudentT.register(MultivariateT)
