"""Standard errors, from the observed information."""

from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, frozen
from markovia.learning.rules import Rules
from markovia.learning.uncertainty.information import Information, flat

MOST_PARAMETERS = 2000

_QUICK_ROWS = 200_000  # with more, the search sees an excerpt, and the errors outlast the fit
_EDGE = 0.01  # a probability or a rate that is this near its limit, and has no error, rests on it


class Errors(NamedTuple):
    """Arrays shaped like the parameters, under their names."""

    sizes: dict[str, Floats]  # zero for what was not estimated, and NaN where there is no answer
    on_boundary: dict[str, np.ndarray]  # a reason for NaN; the other is that the data do not say


def obstacle(rules: Rules, n_parameters: int | None) -> str | None:
    """Why there can be no standard errors, and what to do about it."""
    for part, component in rules.model._components.items():
        if part not in rules.fixed.parts and not component._declares_domains:
            listed = sum(parameter.n_free for parameter in component._parameters().values())
            if n_parameters is None or listed < component.n_parameters:
                return (
                    f"they need each free value of {type(component._public).__name__} as an "
                    f"unconstrained number; list them in the class's parameters, or fix the {part}"
                )
    if n_parameters and n_parameters > MOST_PARAMETERS:
        return (
            f"the model has {n_parameters:,} free parameters and the limit is "
            f"{MOST_PARAMETERS:,}; fix some, or use a smaller model"
        )
    return None


def is_slow(rules: Rules, n_parameters: int) -> bool:
    """Whether the work, a pass for each parameter and each pair of one state's, is much."""
    states, values = rules.model.n_states, rules.data.values
    passes = 8 * n_parameters + (n_parameters / states) ** 2
    work = passes * states * (values.size + len(values) * states / 4)
    return n_parameters > 300 or len(values) > _QUICK_ROWS or work > 3e9


def standard_errors(information: Information) -> Errors:
    """Carry the information over to the parameters, as users see them."""
    found = information.linearised(lambda model: flat(model._attributes().values()))
    sizes = np.where(found.is_determined, found.deviations, np.nan)
    return _by_parameter(information.rules, sizes, found.is_stopped)


def _by_parameter(rules: Rules, sizes: Floats, stopped: np.ndarray) -> Errors:
    """From flat errors, and flags on the values that a floor or a limit has `stopped`."""
    model = rules.model
    errors, masks, parameters, done = Errors({}, {}), rules.estimated(), model._parameters(), 0
    for name, values in model._attributes().items():
        span = slice(done, done := done + values.size)
        own, held = sizes[span].reshape(values.shape), stopped[span].reshape(values.shape)
        own = np.where(masks[name], np.where(held, np.nan, own), 0)
        margin = np.minimum(values, 1 - values)
        gap = {"simplex": margin, "unit": margin, "nonnegative": values}.get(
            parameters[name].domain, np.inf
        )
        errors.sizes[name] = frozen(own)
        errors.on_boundary[name] = np.isnan(own) & (held | (gap < _EDGE))
    return errors
