"""Intervals for functions of a model, as quantiles of their values over many models."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Seed, as_amount, as_count, as_generator, check_memory
from markovia.learning import structure
from markovia.learning.uncertainty.information import NEGLIGIBLE, Information, NoErrorsError
from markovia.model import HMM

Function = Callable[[HMM], ArrayLike]
Interval = tuple[Floats, Floats] | tuple[float, float]

_ROUNDING = 1e-12  # the share of a value by which two ways of computing it may differ


def normal_interval(
    information: Information, function: Function, level: float, draws: int, rng: Seed
) -> Interval:
    """Over models drawn from the normal approximation; NaN where that has nothing to say."""
    rules, evaluate = information.rules, checked(function)
    level, draws = as_level(level), as_count("draws", draws, 2)
    if draws * (1 - level) < 2:
        raise ValueError(f"draws is {draws}, which is too few for level {level}; raise it")
    centre = evaluate(rules.model)
    check_memory("the function's values", (draws, centre.size), "ask for fewer values or draws")
    values = [*map(evaluate, _drawn_models(information, draws, as_generator(rng)))]
    if len(values) < draws / 2:
        raise NoErrorsError("most models near the estimate are not valid; use fit.bootstrap()")
    low, high = _quantiles(values, level)

    with np.errstate(invalid="ignore"):  # the function may be infinite
        drift = np.zeros(centre.shape)
        for slope in information.slopes(evaluate, information.flat_axes.T):
            drift = np.hypot(drift, slope)
        noise = _ROUNDING * np.abs(centre)
        deviation = (high - low) / (2 * normal_quantile(level))
        is_unknown = drift > NEGLIGIBLE * deviation + 1e5 * noise
        for model in information.off_the_floors():
            is_unknown |= np.abs(evaluate(model) - centre) > noise
        if rules.model._structure:  # it has estimates of exactly zero, which no draw moves
            opened = evaluate(structure.reopened(rules.model, rules.fixed))
            is_unknown |= np.abs(opened - centre) > NEGLIGIBLE * deviation + noise
    return _pair(np.where(is_unknown, np.nan, low), np.where(is_unknown, np.nan, high))


def percentile_interval(models: Sequence[HMM], function: Function, level: float) -> Interval:
    """Over these models."""
    level = as_level(level)
    return _pair(*_quantiles([*map(checked(function), models)], level))


def checked(function: Function) -> Callable[[HMM], Floats]:
    """The function, giving arrays of floats or else a clear error."""
    if not callable(function):
        example = "such as lambda model: model.stationary()"
        raise ValueError(f"function is {function!r:.40}; give a function of a model, {example}")

    def evaluate(model: HMM) -> Floats:
        value = function(model)
        if (array := np.asarray(value)).dtype.kind not in "biuf":
            raise ValueError(f"function gave {value!r:.40}; make it give a number or an array")
        return array.astype(np.float64)

    return evaluate


def as_level(level: float) -> float:
    """A level of confidence, checked."""
    if not 0 < as_amount("level", level) < 1:
        raise ValueError(f"level is {level!r}; give a number between 0 and 1, such as 0.95")
    return float(level)


def normal_quantile(level: float) -> float:
    """How many standard deviations an interval of this level reaches to either side."""
    from scipy.special import ndtri

    return float(ndtri((1 + level) / 2))


def _drawn_models(information: Information, draws: int, rng: np.random.Generator) -> Iterator[HMM]:
    """From Sobol's points, which fill the distribution more evenly than random ones."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    axes = information.axes
    sobol = qmc.Sobol(max(axes.shape[1], 1), seed=rng)
    uniforms = sobol.random_base2((draws - 1).bit_length())[:draws, : axes.shape[1]]
    for offset in ndtri(np.maximum(uniforms, 1e-10)) @ axes.T:
        with suppress(ValueError):  # a user's component may refuse values, as its range is unknown
            yield information.at(offset)


def _quantiles(values: list[Floats], level: float) -> Floats:
    """Each is one of the values, and so within the function's range even if that has gaps."""
    return np.quantile(values, [(1 - level) / 2, (1 + level) / 2], 0, method="inverted_cdf")


def _pair(low: Floats, high: Floats) -> Interval:
    return (low, high) if np.ndim(low) else (float(low), float(high))
