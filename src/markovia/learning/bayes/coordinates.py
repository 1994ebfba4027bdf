"""Unbounded coordinates for the entries that a prior covers, and their Jacobians."""

import math
from abc import ABC, abstractmethod

import numpy as np

from markovia.checks import Floats
from markovia.components.parameter import Parameter
from markovia.components.priors import ParameterPrior

_MARGIN = 1e-3  # by which a start is moved inside its bounds, as a share of their distance
_RANGES = {"positive": (0, math.inf), "nonnegative": (0, math.inf), "unit": (0, 1)}


class Coordinates(ABC):
    """Those of one parameter.

    Attributes
    ----------
    start : ndarray
        Those of the parameter's own values, or of some near by that the prior allows.
    steps : ndarray
        For each, a step that changes the model markedly.
    """

    start: Floats
    steps: Floats

    @abstractmethod
    def values(self, point: Floats) -> tuple[Floats, float]:
        """The parameter at a point, and the log of the Jacobian's determinant up to a constant."""


def coordinates_for(parameter: Parameter, prior: ParameterPrior) -> Coordinates:
    """Those that suit its domain and the prior's support."""
    if parameter.domain == "simplex":
        return _LogRatios(parameter.values, prior.covered)
    if parameter.domain == "covariance":
        return _LogCholesky(parameter.values, prior.covered)
    return _Entrywise(parameter, prior)


class _Entrywise(Coordinates):
    """The logit between two bounds, the logarithm beyond one, and the value itself without any."""

    def __init__(self, parameter: Parameter, prior: ParameterPrior) -> None:
        self._origin, self._free = parameter.values, prior.covered
        given = parameter.values[self._free]
        least, most = _RANGES.get(parameter.domain, (-math.inf, math.inf))
        low, high, scales = (
            np.broadcast_to(each, self._free.shape)[self._free]
            for each in (*prior.support, parameter.scale)
        )
        low, high = np.maximum(low, least), np.minimum(high, most)
        self._wraps = parameter.domain == "angle"
        if self._wraps:  # cut the circle opposite the start
            is_circle = high - low > 2 * math.pi - 1e-9
            low = np.where(is_circle, given - math.pi, low)
            high = np.where(is_circle, given + math.pi, high)
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        self._bounds, self._both = has_low | has_high, has_low & has_high
        self._anchor = np.where(has_low, low, np.where(has_high, high, 0))
        self._reach = np.where(self._both, high - low, np.where(has_low, 1.0, -1.0))

        shares = (given - self._anchor) / self._reach
        shares = np.where(shares > 0, shares, _MARGIN * np.maximum(np.abs(given), scales))
        inside = shares.clip(_MARGIN, 1 - _MARGIN)
        logs = np.log(np.where(self._both, inside / (1 - inside), shares))
        self.start = np.where(self._bounds, logs, given)
        self.steps = np.where(self._bounds, 1.0, scales)

    def values(self, point: Floats) -> tuple[Floats, float]:
        found, log_jacobian = point, 0.0
        if self._bounds.any():
            softened = np.logaddexp(0, point) * self._both
            bounded = self._anchor + self._reach * np.exp(point - softened)
            found = np.where(self._bounds, bounded, point)
            log_jacobian = float((point - 2 * softened) @ self._bounds)
        values = self._origin.copy()
        values[self._free] = (found + math.pi) % (2 * math.pi) - math.pi if self._wraps else found
        return values, log_jacobian


class _LogRatios(Coordinates):
    """Of each free entry to the largest in its row."""

    def __init__(self, origin: Floats, free: np.ndarray) -> None:
        self._origin, self._free, shares = origin, free, origin * free
        self._room = shares.sum(-1, keepdims=True)
        self._moves = free & (np.arange(free.shape[-1]) != shares.argmax(-1)[..., None])
        largest = np.broadcast_to(shares.max(-1, keepdims=True), free.shape)
        self.start = np.log(np.maximum(origin[self._moves] / largest[self._moves], _MARGIN**2))
        self.steps = np.ones(len(self.start))

    def values(self, point: Floats) -> tuple[Floats, float]:
        weights = self._free * 1.0
        weights[self._moves] = np.exp(point)
        shares = weights / weights.sum(-1, keepdims=True)
        values = np.where(self._free, shares * self._room, self._origin)
        return values, float(np.log(shares[self._free]).sum())


class _LogCholesky(Coordinates):
    """The Cholesky factor of each matrix relative to that of the start, with a log diagonal."""

    def __init__(self, origin: Floats, free: np.ndarray) -> None:
        self._origin, self._free, self._moves = origin, free, np.tril(free)
        self._factors = np.linalg.cholesky(origin)
        is_free = free.diagonal(0, -2, -1)
        later = is_free[..., ::-1].cumsum(-1)[..., ::-1]  # the free columns from each one on
        self._powers = (later + 1) * is_free
        self.start = np.zeros(self._moves.sum())
        self.steps = np.ones(len(self.start))

    def values(self, point: Floats) -> tuple[Floats, float]:
        change, each = np.zeros(self._origin.shape), np.arange(self._origin.shape[-1])
        change[self._moves] = point
        logs = change[..., each, each]
        change[..., each, each] = np.exp(logs)
        factors = self._factors @ change
        values = np.where(self._free, factors @ factors.mT, self._origin)
        return values, float((self._powers * logs).sum())
