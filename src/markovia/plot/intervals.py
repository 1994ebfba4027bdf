"""Intervals for several functions of a fit or a posterior, from one set of drawn models."""

from collections.abc import Callable, Sequence

import numpy as np

from markovia.checks import Floats
from markovia.learning import Fit
from markovia.learning.bayes.posterior import Posterior
from markovia.model import HMM

_DRAWS = 1024

Function = Callable[[HMM], Floats]


def ends_of(
    fit: Fit | Posterior, functions: Sequence[Function], level: float = 0.95
) -> list[Floats]:
    """For each function, the low and the high ends of its values, (2, *their shape)."""

    def in_a_row(model: HMM) -> Floats:
        return np.concatenate([function(model).ravel() for function in functions])

    draws = max(_DRAWS, min(int(8 / (1 - level)), 16 * _DRAWS))
    options = {"draws": draws} if isinstance(fit, Fit) else {}
    ends = np.array(fit.interval(in_a_row, level, **options))
    values = [function(fit.model) for function in functions]
    pieces = np.hsplit(ends, np.cumsum([own.size for own in values])[:-1])
    return [piece.reshape(2, *own.shape) for piece, own in zip(pieces, values, strict=True)]
