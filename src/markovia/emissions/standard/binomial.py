"""Successes in one trial, or in several."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia import simplex
from markovia.checks import Floats, Integers, as_numbers, frozen, require
from markovia.components.parameter import Held
from markovia.components.priors import Beta, Priors
from markovia.emissions.standard.base import Discrete
from markovia.emissions.standard.formulas import Flags, Formulas, Values
from markovia.emissions.standard.functions import (
    LARGE,
    SMALL,
    coefficient_term,
    deviance,
    factorial_excess,
    small_log_factorial,
)
from markovia.engine.kernels.support import Support
from markovia.engine.primitives.compiler import inline
from markovia.engine.primitives.functions import log
from markovia.engine.primitives.lanes import Lanes, splat, where
from markovia.engine.primitives.tuples import Address, put, take
from markovia.sequences import Sequences

MOST_TRIALS = 2**53  # beyond it, doubles skip whole numbers


@inline
def _tabulate(entry: Address) -> None:
    p, trials = take(entry, 2)
    logs = math.log(p), math.log1p(-p), math.log(trials), math.lgamma(trials + 1)
    put(entry, (p, trials, *logs))


@inline
def _prepare(x: Lanes, entry: Address) -> Values:
    """The part of the log mass that all states share and, for many trials, two logarithms."""
    _, trials, _, _, log_trials, log_factorial = take(entry, 6)
    if trials == 1:
        return x, splat(0.0), x, x
    if trials <= SMALL:
        return x, log_factorial - small_log_factorial(x) - small_log_factorial(trials - x), x, x
    total, log_total, rest = splat(trials), splat(log_trials), trials - x
    shared = factorial_excess(total, log_total)
    if trials <= LARGE:
        shared -= coefficient_term(x, total, log_total) + coefficient_term(rest, total, log_total)
        return x, shared, x, x
    log_x, log_rest = log(x), log(rest)
    shared = shared - factorial_excess(x, log_x) - factorial_excess(rest, log_rest)
    return x, shared, log_x, log_rest


@inline
def _log_mass(values: Values, entry: Address) -> Lanes:
    x, shared, log_x, log_rest = values
    p, trials, log_p, log_q, log_trials = take(entry, 5)
    rest = trials - x
    if trials <= LARGE:
        return shared + where(x > 0.0, x * log_p, 0.0) + where(rest > 0.0, rest * log_q, 0.0)
    shared -= deviance(x, log_x, splat(trials * p), splat(log_trials + log_p))
    return shared - deviance(rest, log_rest, splat(trials * (1 - p)), splat(log_trials + log_q))


@inline
def _terms(values: Values, entry: Address) -> Values:
    _, trials = take(entry, 2)
    return values[0], trials - values[0]


@inline
def _estimate(entry: Address, averages: Address, floor: float, held: Flags) -> tuple[float]:
    successes, failures = take(averages, 2)
    highest = 1 - 2.0**-53 if failures else 1.0  # rounding must not rule a failure out
    return (min(successes / (successes + failures), highest),)


class _Trials(Discrete):
    """What `Bernoulli` and `Binomial` share."""

    parameters = ("probabilities",)
    probabilities: Floats
    trials: int | Integers
    _domains: ClassVar = {"probabilities": "unit"}
    _conjugates: ClassVar = {"probabilities": Beta}
    _formulas = Formulas(
        tabulate=_tabulate,
        entry_size=6,
        prepare=_prepare,
        log_density=_log_mass,
        terms=_terms,
        n_terms=2,
        estimate=_estimate,
        terms_are_plain=True,
    )

    def mean(self, covariates: Floats | None = None) -> Floats:
        return self.probabilities * self.trials

    @classmethod
    def _default_parameters(cls, x: Floats) -> tuple[Floats | float, ...]:
        return (0.5,)

    def _draw(self, rng: np.random.Generator, states: Integers) -> np.ndarray:
        return rng.binomial(self.trials, self.probabilities[states])

    def _cdf(self, x: Floats) -> Floats:
        return binomial_cdf(x, self.trials, self.probabilities)

    def _stacked_parameters(self) -> Floats:
        flat = np.empty((2, *self._shape))
        flat[0], flat[1] = self.probabilities, self.trials
        return flat.reshape(2, -1)

    def _features(self, values: np.ndarray) -> Floats:
        return np.arcsin(np.sqrt((values + 3 / 8) / (self.trials + 3 / 4)))

    def _sort_variances(self) -> Floats:
        return self.mean() * (1 - self.probabilities)

    def _pseudo_sums(self) -> Floats:
        """One success and one failure. The first sum, the weight, cancels in the M-step."""
        return (self.probabilities % 1 > 0)[..., None] * np.ones(3)

    @property
    def _prior_scale(self) -> float:
        return 1.0

    def _with_priors(self, statistics: Floats, priors: Priors, held: Held) -> Floats:
        counts = priors["probabilities"].counts
        added = np.concatenate([counts.sum(-1, keepdims=True), counts], -1)
        return statistics + added.reshape(statistics.shape)

    def _log_prior(self) -> float:
        return simplex.log_prior_of_chances(self.probabilities, self._pseudocount)

    def _loosened(self, template: Self, share: float) -> Self:
        margin = share / self.trials
        lowest, highest = margin * template.probabilities, 1 - margin * (1 - template.probabilities)
        return self._with(probabilities=np.clip(self.probabilities, lowest, highest))


class Bernoulli(_Trials):
    """Each state emits 1 or 0, which may be given as True or False.

    Parameters
    ----------
    probabilities : array, (K,) or (K, D)
        The chance of a 1. Columns are independent given the state.
    """

    trials = 1
    _support = Support(0.0, 1.0, whole=True)
    _remedy = "a Bernoulli value is 0 or 1, so for other symbols use mk.Categorical"

    def __init__(self, probabilities: ArrayLike) -> None:
        self._set_parameters(probabilities)


class Binomial(_Trials):
    """Each state emits the number of successes in a known number of trials.

    Parameters
    ----------
    probabilities : array, (K,) or (K, D)
        The chance of success in one trial. Columns are independent given the state.
    trials : int, or array (D,)
        The same for all states and rows. For totals that vary, use `Multinomial`.
    """

    def __init__(self, probabilities: ArrayLike, trials: ArrayLike) -> None:
        self._set_parameters(probabilities)
        self._set(trials=as_trials(trials, self._shape[1:]))

    @classmethod
    def start(cls, data: Sequences, n_states: int, *, trials: ArrayLike | None = None) -> Self:
        """`trials` is required: the largest count may fall short of it."""
        if trials is None:
            raise ValueError("Binomial needs its trials; fit mk.Binomial.family(trials=...)")
        return cls(np.full((n_states, *data.values.shape[1:]), 0.5), trials)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"trials": self.trials}

    def _reads(self, columns: int) -> Support | None:
        return super()._reads(columns) and Support(0.0, float(np.min(self.trials)), whole=True)

    def _encode(self, data: Sequences) -> np.ndarray:
        x = super()._encode(data)
        data.require(~(x > self.trials), f"a count cannot exceed trials, which is {self.trials}")
        return x


def as_trials(trials: ArrayLike, columns: tuple[int, ...]) -> int | Integers:
    """One number of trials, or an array of them with the shape of the columns."""
    array = as_numbers("trials", trials)
    if array.shape not in ((), columns):
        each = ", or one for each column" * bool(columns)
        raise ValueError(f"trials has shape {array.shape}; give one number{each}")
    valid = (array >= 1) & (array <= MOST_TRIALS) & (array == np.floor(array))
    require("trials", array, valid, "give a whole number from 1 to 2**53")
    return frozen(array.astype(np.int64)) if array.ndim else int(array)


def binomial_cdf(x: Floats, trials: int | np.ndarray, probabilities: Floats) -> Floats:
    """P(successes ≤ x), for x from zero up."""
    from scipy.special import betaincc

    return np.where(x >= trials, 1.0, betaincc(x + 1, np.maximum(trials - x, 1), probabilities))
