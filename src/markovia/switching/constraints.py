"""Starting values that carry a constraint, each with a map from unconstrained numbers onto it."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from markovia.checks import Floats, as_distributions, as_numbers, require
from markovia.switching.inputs import as_covariances


class Free:
    """Numbers of any shape and any value.

    Attributes
    ----------
    coordinates
        The starting value as the flat, unconstrained vector that `decode` takes.
    """

    def __init__(self, start: ArrayLike) -> None:
        self._start = as_numbers(f"the {type(self).__name__} start", start)
        self.coordinates = np.ravel(self._encode(self._start))

    def decode(self, coordinates: Floats) -> Floats:
        """The value, in the shape of the start, that any vector of coordinates stands for."""
        return coordinates.reshape(self._start.shape)

    def _encode(self, start: Floats) -> Floats:
        return start


class Positive(Free):
    """Numbers above zero, such as variances; fitted as their logarithms."""

    def decode(self, coordinates: Floats) -> Floats:
        return np.exp(super().decode(coordinates))

    def _encode(self, start: Floats) -> Floats:
        require("the Positive start", start, start > 0, "start above zero")
        return np.log(start)


class Probabilities(Free):
    """A distribution, or a matrix with one in each row; fitted by softmax. Zeros stay zero."""

    def decode(self, coordinates: Floats) -> Floats:
        logits = np.where(self._start > 0, 0.0, -np.inf)
        logits[self._moving] = coordinates
        return softmax(logits, axis=-1)

    def _encode(self, start: Floats) -> Floats:
        if start.ndim == 0 or start.size == 0:
            raise ValueError("the Probabilities start needs a whole distribution, as in [0.9, 0.1]")
        as_distributions("the Probabilities start", start, start.shape)
        reference = np.arange(start.shape[-1]) == start.argmax(-1, keepdims=True)
        self._moving = (start > 0) & ~reference
        return np.log((start / start.max(-1, keepdims=True))[self._moving])


class Covariance(Free):
    """A positive definite matrix, or one for each mode; fitted by log-Cholesky factors."""

    def decode(self, coordinates: Floats) -> Floats:
        rows, columns = np.tril_indices(self._start.shape[-1])
        entries = coordinates.reshape(*self._start.shape[:-2], -1).copy()
        entries[..., rows == columns] = np.exp(entries[..., rows == columns])
        factor = np.zeros_like(self._start)
        factor[..., rows, columns] = entries
        return factor @ factor.mT

    def _encode(self, start: Floats) -> Floats:
        name = "the Covariance start"
        if start.ndim not in (2, 3) or start.shape[-1] != start.shape[-2] or start.size == 0:
            raise ValueError(f"{name} has shape {start.shape}; give (n, n) or (K, n, n)")
        try:
            factor = np.linalg.cholesky(as_covariances(name, start))
        except np.linalg.LinAlgError:
            raise ValueError(f"{name} is singular; add a little to its diagonal") from None
        rows, columns = np.tril_indices(start.shape[-1])
        entries = factor[..., rows, columns].astype(np.float64)
        entries[..., rows == columns] = np.log(entries[..., rows == columns])
        return entries


class Stationary(Free):
    """The coefficients of a stationary autoregression, lag 1 first, or a row of them for each mode.

    They are fitted as the inverse tanh of their partial autocorrelations, which the
    Durbin-Levinson recursion turns into coefficients.
    """

    def decode(self, coordinates: Floats) -> Floats:
        values = np.atleast_1d(np.tanh(super().decode(coordinates)))
        for lag in range(1, values.shape[-1]):
            values[..., :lag] -= values[..., [lag]] * values[..., lag - 1 :: -1]
        return values.reshape(self._start.shape)

    def _encode(self, start: Floats) -> Floats:
        values = np.array(start, ndmin=1)
        for lag in reversed(range(values.shape[-1])):
            partial, earlier = values[..., [lag]], values[..., :lag]
            if (abs(partial) >= 1).any():
                raise ValueError(
                    f"the Stationary start {start.tolist()} is not stationary; start nearer zero"
                )
            earlier[...] = (earlier + partial * earlier[..., ::-1]) / (1 - partial**2)
        return np.arctanh(values)
