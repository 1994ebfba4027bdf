"""The log-likelihood's exact gradient in the chain's parameters, from an E-step's counts."""

import numpy as np

from markovia.checks import Floats
from markovia.components.parameter import Parameter
from markovia.engine.expectations import Expectations
from markovia.learning.rules import Rules
from markovia.learning.uncertainty.reparameterisation import Reparameterisation
from markovia.model import HMM
from markovia.transitions import LogitTransition
from markovia.transitions.stationary import start_counts, stationary


class ChainScores:
    """Coordinates for what is free in `initial` and `transition`, and the gradient in them."""

    def __init__(self, rules: Rules) -> None:
        self._model = model = rules.model
        self._is_stationary = rules.start == "stationary"
        self._extra = rules.prior.for_chain(model, len(rules.data.values))
        parts = {} if self._is_stationary else {"initial": model.initial}
        self._basis = np.empty((0, 0))
        if not isinstance(logit := model.transition, LogitTransition):
            parts["transition"] = model.transition
        elif "transition" not in rules.fixed.parts:
            self._basis = _whitening(logit.read(rules.data) - logit._centre)
        free = {
            name: Parameter(v, "simplex")
            for name, v in parts.items()
            if name not in rules.fixed.parts
        }
        self._chart = Reparameterisation(free, rules.free_entries())
        self.size = self._chart.size + (len(self._basis) and len(self._basis) * logit.free.sum())

    def moved(self, offset: Floats) -> HMM:
        """The model at an offset."""
        model = self._model._with(**self._chart.moved(offset))
        if len(self._basis):
            logit = model.transition
            steps = offset[self._chart.size :].reshape(-1, len(self._basis)) @ self._basis.T
            slopes = steps[:, 1:]
            values = {
                "intercepts": logit.intercepts[logit.free] + (steps[:, 0] - slopes @ logit._centre),
                "coefficients": logit.coefficients[logit.free] + slopes,
            }
            model = model._with(transition=logit._with_parameters(values))
        if self._is_stationary:
            model = model._with(initial=stationary(model.transition))
        return model

    def gradient(self, model: HMM, found: Expectations) -> Floats:
        """At a model near by, from its E-step. Pseudocounts count as data."""
        slopes, extra = {}, self._extra
        for name in self._chart.blocks:
            shares = getattr(model, name)
            counts = (found.starts if name == "initial" else found.moves).copy()
            if extra:
                counts += extra.starts if name == "initial" else extra.moves
            if self._is_stationary:
                counts += start_counts(shares, found.starts)
            is_open = self._chart.open[name]
            room = (shares * is_open).sum(-1, keepdims=True) + 1e-300
            slopes[name] = counts - shares * (counts * is_open).sum(-1, keepdims=True) / room
        if not (side := len(self._basis)):
            return self._chart.picked(slopes)
        sums = found.drive_sums + (model.transition._sums_of(extra.moves) if extra else 0)
        moments = sums.reshape(model.n_states, model.n_states, side + 1, side)
        surplus = (moments[:, :, -1] - moments[:, :, :-1, 0])[model.transition.free]
        return np.append(self._chart.picked(slopes), surplus @ self._basis)


def _whitening(centred: Floats) -> Floats:
    """Columns of an intercept and slopes, each of which changes the log odds by about one."""
    scales = np.sqrt(np.square(centred).mean(0))
    scales[scales == 0] = 1
    sizes, axes = np.linalg.eigh((centred / scales).T @ (centred / scales) / len(centred))
    basis = np.eye(len(scales) + 1)
    basis[1:, 1:] = axes / np.sqrt(np.where(sizes > 1e-12, sizes, 1)) / scales[:, None]
    return basis
