"""The estimates one by one, with their names: their covariance, and a table of them."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from markovia.checks import Floats
from markovia.learning import summary
from markovia.learning.rules import Rules
from markovia.learning.uncertainty.errors import Errors
from markovia.learning.uncertainty.information import Information, flat
from markovia.learning.uncertainty.intervals import as_level, normal_quantile

if TYPE_CHECKING:
    import polars as pl


class Covariance(np.ndarray):
    """A covariance matrix: an array whose rows and columns have `names`.

    Whatever is computed from it has none.
    """

    names: tuple[str, ...] = ()

    def __new__(cls, values: Floats, names: Sequence[str]) -> Self:
        matrix = np.asarray(values).view(cls)
        matrix.names = tuple(names)
        return matrix

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (np.asarray(self), self.names)


class Estimate(NamedTuple):
    """One entry of a parameter."""

    parameter: str
    entry: str
    place: int  # among all the model's `_attributes` in a row
    scale: str  # "plain", "log" or "logit": where a normal approximation keeps it in its range
    is_signed: bool  # whether zero is a value like any other
    is_free: bool  # as against following from the others


def covariance(information: Information, errors: Errors) -> Covariance:
    free = [estimate for estimate in _estimates(information.rules) if estimate.is_free]
    places = [estimate.place for estimate in free]
    found = information.linearised(lambda model: flat(model._attributes().values()))
    is_unknown = np.isnan(_in_a_row(errors)[places])
    loadings = found.loadings[places]
    matrix = np.where(is_unknown | is_unknown[:, None], np.nan, loadings @ loadings.T)
    return Covariance(matrix, [f"{each.parameter}[{each.entry}]" for each in free])


def coefficients(rules: Rules, errors: Errors, level: float) -> "pl.DataFrame":
    import polars as pl
    from scipy.special import expit, logit, ndtr

    estimates, reach = list(_estimates(rules)), normal_quantile(as_level(level))
    places = [estimate.place for estimate in estimates]
    values, sizes = flat(rules.model._attributes().values())[places], _in_a_row(errors)[places]
    scales, steps = (
        np.array([each.scale for each in estimates], str),
        np.outer([-reach, reach], sizes),
    )
    with np.errstate(all="ignore"):  # each scale is computed for all, and used for its own
        by_log = values * np.exp(steps / values)
        by_logit = expit(logit(values) + steps / (values * (1 - values)))
        low, high = np.select(
            [scales == "log", scales == "logit"], [by_log, by_logit], values + steps
        )
        p_values = 2 * ndtr(-np.abs(values / sizes))
    p_values = np.where([estimate.is_signed for estimate in estimates], p_values, np.nan)
    numbers = {
        "estimate": values,
        "std_error": sizes,
        "low": low,
        "high": high,
        "p_value": p_values,
    }
    names = {
        "parameter": pl.Series([estimate.parameter for estimate in estimates], dtype=pl.String),
        "entry": pl.Series([estimate.entry for estimate in estimates], dtype=pl.String),
    }
    return pl.DataFrame({**names, **numbers}).fill_nan(None)


def _estimates(rules: Rules) -> Iterator[Estimate]:
    """Each once, even if the states share it or it stands on both sides of a diagonal."""
    model, masks, first = rules.model, rules.estimated(), 0
    parameters, axes = model._parameters(), summary._axes(model)
    for name, values in model._attributes().items():
        parameter, mask = parameters[name], masks[name]
        domain, is_shared = parameter.domain, parameter.values.size < values.size
        is_free = np.full(values.shape, name != "initial" or rules.start != "stationary")
        if domain == "simplex":
            np.put_along_axis(is_free, (values * mask).argmax(-1, keepdims=True), False, -1)
        shown = np.tril(mask) if domain == "covariance" else mask
        for place in np.flatnonzero(shown.ravel()[: parameter.values.size]).tolist():
            index = tuple(map(int, np.unravel_index(place, values.shape)))
            has_state = not is_shared or len(index) > len(axes[name]) + 1
            entry = summary._entry(model, name, index if has_state else index[1:], axes[name])
            is_plain = domain in ("real", "angle") or (
                domain == "covariance" and index[-1] != index[-2]
            )
            scale = "plain" if is_plain else "logit" if domain in ("unit", "simplex") else "log"
            is_signed = is_plain and domain != "angle"
            yield Estimate(name, entry or "shared", first + place, scale, is_signed, is_free[index])
        first += values.size


def _in_a_row(errors: Errors) -> Floats:
    return np.concatenate([*map(np.ravel, errors.sizes.values())])
