"""Extrapolate along the last two updates of EM (SQUAREM, after Varadhan and Roland)."""

import math
from contextlib import suppress

import numpy as np

from markovia.components.parameter import moved, offsets_between
from markovia.errors import ImpossibleDataError
from markovia.learning.learner import EStep, Learner
from markovia.model import HMM

LEAST_LENGTH = 1.2  # of a step that is worth trying
FIRST_LONGEST = 4.0


def next_longest(longest: float, length: float, has_gained: bool) -> float:
    """The step length that is allowed after one of this `length`."""
    return max(longest, 4 * length) if has_gained else max(length / 4, 2.0)


class Squarem:
    """An extrapolation is kept only if it gains, so the objective still never falls."""

    def __init__(self) -> None:
        self._longest = FIRST_LONGEST

    @staticmethod
    def suits(model: HMM) -> bool:
        """Whether any values within the parameters' domains make a valid model."""
        return model._transition._declares_domains and model._emission._declares_domains

    def step(self, learner: Learner, origin: HMM, latest: EStep) -> EStep:
        """The next E-step, given that `latest` followed from `origin` by one update."""
        plain, parameters = learner.maximise(latest), origin._parameters()
        if learner.stationary:
            del parameters["initial"]  # which follows from the transition
        first, second = offsets_between(parameters, latest.model._parameters(), plain._parameters())
        bend = second - 2 * first
        length = min(math.sqrt(first @ first / (bend @ bend + 1e-300)), self._longest)
        if length > LEAST_LENGTH:
            with suppress(ImpossibleDataError, np.linalg.LinAlgError):  # it is no usable model
                values = moved(parameters, length * (2 * first + length * bend))
                extrapolated = learner.expect(origin._with_parameters(values))
                settled = learner.expect(learner.maximise(extrapolated))
                if settled.objective >= latest.objective:
                    self._longest = next_longest(self._longest, length, True)
                    return settled
            self._longest = next_longest(self._longest, length, False)
        return learner.expect(plain)
