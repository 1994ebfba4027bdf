"""Where chains start when the number of states is open."""

import math
from collections.abc import Callable

import numpy as np

from markovia.learning.bayes.labels import picked_states
from markovia.learning.bayes.updates import LEAST
from markovia.learning.result import Fit
from markovia.model import HMM

_PATIENCE = 2  # larger models that must fail to improve on the best


def plausible_fits(fit_with: Callable[[int], Fit], most: int) -> list[HMM]:
    """The fit with the best BIC, and then any with one state more.

    Gibbs sampling adds and removes states slowly. Chains that start from both and end up agreeing
    show that it has done so.
    """
    models, best, least = list[HMM](), 0, math.inf
    while len(models) < min(most, best + 1 + _PATIENCE):
        found = fit_with(len(models) + 1)
        if not found.collapsed and found.bic < least:
            best, least = len(models), found.bic
        models.append(found.model)
    return models[best : best + 2]


def widened(model: HMM, template: HMM) -> HMM:
    """The model in the form of a template with more states, which it all but never enters."""
    states, size = model.n_states, template.n_states
    copied, values = np.arange(size)[None] % states, {}
    for name, parameter in template._parameters().items():
        own = picked_states(name, model._parameters()[name].values[None], copied)[0]
        values[name] = np.broadcast_to(own, parameter.values.shape).copy()
    for name in ("initial", "transition"):
        values[name][..., states:] = LEAST
    return template._with_parameters(values)
