"""Shorten an emission's Newton step if it went too far, so that EM never goes downhill."""

from markovia.components.parameter import moved, offsets_between
from markovia.learning.learner import EStep, Learner

_SHORTER = (2, 4, 16, 64, 256, 2**12, 2**16, 2**24)  # what the step is divided by, in turn
_ROUNDING = 1e-13  # relative to the objective


def uphill(learner: Learner, before: EStep, after: EStep) -> EStep:
    """`after`, or else the same with the emission so near that of `before` that it is no worse.

    The chain's update gains by itself, so the last resort is to keep the emission as it was.
    """
    lowest, emission = before.objective - _ROUNDING * abs(before.objective), before.model._emission
    if after.objective >= lowest or not emission._public._may_overshoot:
        return after
    origin = emission._parameters()
    step = offsets_between(origin, after.model._emission._parameters())[0]
    for divisor in _SHORTER:
        nearer = emission._with_parameters(moved(origin, step / divisor))
        if (tried := learner.expect(after.model._with(_emission=nearer))).objective >= lowest:
            return tried
    return learner.expect(after.model._with(_emission=emission))
