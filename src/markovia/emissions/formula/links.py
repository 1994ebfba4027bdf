"""Links, which take a parameter's domain to the whole line."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.components.parameter import Domain


class Link(NamedTuple):
    """`forward` gives the linear predictor, which is kept within the `limits`."""

    name: str
    domain: Domain
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    limits: tuple[float, float] = (-np.inf, np.inf)

    def within(self, lowest: float, highest: float) -> "Link":
        """The link for a parameter that learning keeps between these values."""
        low, high = self.forward(np.array([lowest, highest])).tolist()
        return self._replace(limits=(low, high))


def _wrapped(angles: Floats) -> Floats:
    return angles - 2 * np.pi * np.rint(angles / (2 * np.pi))


def _logit(p: Floats) -> Floats:
    return np.log(p) - np.log1p(-p)


def _logistic(eta: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -eta))


def _log_odds(p: Floats) -> Floats:
    return np.log(p[..., 1:] / p[..., :1])


def _softmax(eta: Floats) -> Floats:
    scores = np.concatenate([np.zeros((*eta.shape[:-1], 1)), eta], -1)
    odds = np.exp(scores - scores.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


IDENTITY = Link("identity", "real", np.asarray, np.asarray)
ANGLE = Link("identity", "angle", np.asarray, _wrapped)
LOG = Link("log", "positive", np.log, np.exp, (-500.0, 500.0))
LOGIT = Link("logit", "unit", _logit, _logistic)
SOFTMAX = Link("logit", "simplex", _log_odds, _softmax)  # against the first outcome
