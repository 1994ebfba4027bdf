"""A chain whose state is the model's last few states."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from markovia.base_model import BaseModel
from markovia.checks import Integers
from markovia.datasets.expansion.base import Expansion
from markovia.datasets.expansion.repeated import RepeatedTransition
from markovia.emissions.regression.switching_mean import SwitchingMean
from markovia.engine.expectations import Expectations
from markovia.initial import ConstantInitial
from markovia.sequences import Sequences
from markovia.transitions.constant import ConstantTransition


class Histories(Expansion):
    """A sequence starts as if its first state had always held, so paths match one to one.

    `histories` lists every run of states, the latest first, in the order of a dictionary.
    """

    def __init__(self, histories: Integers) -> None:
        steady = np.flatnonzero((histories == histories[:, :1]).all(1))
        super().__init__(histories[:, 0], steady)
        self._histories, size, count = histories, len(histories), len(steady)
        # A move puts the new state in front of the history, and drops the oldest.
        self._successors = np.arange(size)[:, None] // count + np.arange(count) * (size // count)

    def components(self, model: BaseModel) -> dict[str, Any]:
        emission, transition = model._emission, model._transition
        assert isinstance(emission, SwitchingMean)
        if model._initial._varies or transition._calls_python:
            raise ValueError(
                "a SwitchingMean goes neither with covariates on the first state nor with a "
                "Transition of your own; use an Autoregressive, whose intercept switches"
            )
        size = len(self.states)
        initial, weights = np.zeros(size), np.zeros((size, size))
        initial[self.typical] = model._initial._weights
        np.put_along_axis(weights, self._successors, transition._weights[self.states], 1)
        return {
            "_initial": ConstantInitial(initial),
            "_transition": RepeatedTransition(transition, self.states, self._successors, weights)
            if transition._varies
            else ConstantTransition(weights),
            "_emission": emission._on_histories(),
        }

    def names(self, model: BaseModel) -> tuple[Hashable, ...]:
        return tuple(tuple(model.states[k] for k in history) for history in self._histories)

    def statistics(self, model: BaseModel, found: Expectations, data: Sequences) -> Expectations:
        """The emission's M-step takes the sums of each history as they are."""
        kernels, sums = model._transition._kernels(data), found.transition
        has_sums = kernels and sums.shape == (1, math.prod(kernels.sums_shape))
        own = sums.reshape(kernels.sums_shape) if kernels and has_sums else found.transition_counts
        found = found._replace(initial=found.start_counts, transition=own)
        return found._replace(transition=model._transition._statistics(found))
