"""Proportions."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers
from markovia.emissions.standard.continuous import TINY, Continuous
from markovia.emissions.standard.formulas import Flags, Formulas, Values
from markovia.emissions.standard.functions import (
    SMALL,
    any_log,
    digamma_excess,
    gamma_peak,
    log1p,
    log_of,
)
from markovia.engine.kernels.support import Support
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.functions import log
from markovia.engine.primitives.lanes import Lanes
from markovia.engine.primitives.tuples import Address, put, take

Summary = tuple[float, float, float, float]  # the means of x and 1 - x; log mean - mean log of each


@inline
def _tabulate(entry: Address) -> None:
    a, b = take(entry, 2)
    peak = gamma_peak(a) + gamma_peak(b) - gamma_peak(a + b)
    logs = -math.log1p(b / a), -math.log1p(a / b)
    put(entry, (a, b, a / (a + b), b / (a + b), *logs, peak))


@inline
def _prepare(x: Lanes, entry: Address) -> Values:
    rest = 1.0 - x
    return x, any_log(x), log(rest) + ((1.0 - rest) - x)  # restores what rounding took from 1 - x


@inline
def _terms(values: Values, entry: Address) -> Values:
    """x, 1 - x, the gap from the mean, and the logs of x and 1 - x as multiples of their means."""
    x, log_x, log_rest = values
    a, b, mean, other, log_mean, log_other = take(entry, 6)
    gap = x - mean if a < b else other - (1.0 - x)
    first, second = log_x - log_mean, log_rest - log_other
    if a + b > SMALL:
        first, second = log1p(gap * (1 / mean), first), log1p(gap * (-1 / other), second)
    return x, 1.0 - x, gap, first, second


@inline
def _log_density(values: Values, entry: Address) -> Lanes:
    a, b, _, _, _, _, peak = take(entry, 7)
    _, _, _, first, second = _terms(values, entry)
    return peak - values[1] - values[2] + (a * first + b * second)


@inline
def _log_ratios(a: float, b: float, rows: Summary) -> tuple[float, float]:
    """The logs of the rows' means as multiples of the distribution's."""
    x, rest, _, _ = rows
    gap = (x * b - rest * a) / (a + b)
    mean, other = a / (a + b), b / (a + b)
    return log_of(x / mean, gap / mean), log_of(rest / other, -gap / other)


@inner
def _score(a: float, b: float, rows: Summary) -> float:
    """The mean log density, but for a constant."""
    first, second = _log_ratios(a, b, rows)
    peak = gamma_peak(a) + gamma_peak(b) - gamma_peak(a + b)
    return peak + a * (first - rows[2]) + b * (second - rows[3])


@inner
def _newton(a: float, b: float, rows: Summary, held: Flags) -> tuple[float, float]:
    """The step in each parameter. The 1/a in each ψ'(a) is left out where those terms cancel."""
    (ea, sa), (eb, sb), (en, sn) = digamma_excess(a), digamma_excess(b), digamma_excess(a + b)
    first, second = _log_ratios(a, b, rows)
    ga, gb = en - ea + first - rows[2], en - eb + second - rows[3]
    ha, hb = b / (a + b) / a + sa - sn, a / (a + b) / b + sb - sn
    if held[0] or held[1]:
        return (0.0 if held[0] else ga / ha), (0.0 if held[1] else gb / hb)
    cross = 1 / (a + b) + sn
    det = sa * sb + (sa * a / b + sb * b / a) / (a + b) - sn * (1 / a + sa + 1 / b + sb)
    return (hb * ga + cross * gb) / det, (ha * gb + cross * ga) / det


@inline
def _estimate(entry: Address, averages: Address, floor: float, held: Flags) -> tuple[float, float]:
    a, b, mean, other = take(entry, 4)
    x, rest, gap, first, second = take(averages, 5)
    # If the mean moved far, the subtraction cancels and may leave only rounding error.
    first = max(log_of(x / mean, gap / mean) - first, 1e-15 * abs(first))
    second = max(log_of(rest / other, -gap / other) - second, 1e-15 * abs(second))
    rows = (x, rest, first, second)
    most = 1 / floor
    best = _score(a, b, rows)
    if not (held[0] or held[1]):
        total = min(0.5 / (x * first + rest * second), most)  # right for narrow distributions
        score = _score(x * total, rest * total, rows)
        if score > best:
            a, b, best = x * total, rest * total, score
    da, db = _newton(a, b, rows, held)
    for _ in range(200):
        if abs(da) / a + abs(db) / b < 1e-9:
            break
        allowed = a + da > 0 and b + db > 0 and a + da + b + db <= most
        score = _score(a + da, b + db, rows) if allowed else -math.inf
        if score > best:
            a, b, best = a + da, b + db, score
            da, db = _newton(a, b, rows, held)
        else:
            da, db = da / 2, db / 2
    return a, b


class Beta(Continuous):
    """Each state emits numbers between 0 and 1, with density proportional to x^(α-1) (1-x)^(β-1).

    Parameters
    ----------
    alphas, betas : arrays, (K,) or (K, D)
        α and β. The mean is α / (α + β). Columns are independent given the state.
    """

    parameters = ("alphas", "betas")
    alphas: Floats
    betas: Floats
    _domains: ClassVar = {"alphas": "positive", "betas": "positive"}
    _support = Support(math.nextafter(0, 1), math.nextafter(1, 0))
    _remedy = "a Beta value lies inside (0, 1); rescale it, or for zeros use mk.ZeroInflated"
    _formulas = Formulas(
        tabulate=_tabulate,
        entry_size=7,
        prepare=_prepare,
        log_density=_log_density,
        terms=_terms,
        n_terms=5,
        estimate=_estimate,
    )

    def __init__(self, alphas: ArrayLike, betas: ArrayLike) -> None:
        self._set_parameters(alphas, betas)

    def mean(self, covariates: Floats | None = None) -> Floats:
        return self.alphas / (self.alphas + self.betas)

    @classmethod
    def _default_parameters(cls, x: Floats) -> tuple[Floats | float, ...]:
        return 1.0, 1.0

    def _draw(self, rng: np.random.Generator, states: Integers) -> np.ndarray:
        return np.clip(rng.beta(self.alphas[states], self.betas[states]), TINY, 1 - 2.0**-53)

    def _cdf(self, x: Floats) -> Floats:
        from scipy.special import betainc

        return betainc(self.alphas, self.betas, x)

    def _straightened(self, x: Floats) -> Floats:
        return 2 * np.arcsin(np.sqrt(x))

    def _features(self, values: np.ndarray) -> Floats:
        return np.log(values) - np.log1p(-values)

    def _sort_variances(self) -> Floats:
        return self.mean() * (1 - self.mean()) / (self.alphas + self.betas + 1)

    def _widths(self) -> Floats:
        return 1 / (self.alphas + self.betas).reshape(self.n_states, -1)

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        excess = np.maximum((values["alphas"] + values["betas"]) * self._floors / (1 + 1e-12), 1)
        return self._with(**{name: value / excess for name, value in values.items()})
