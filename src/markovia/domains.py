"""The ranges that parameters live in, and flat coordinates in which any step stays inside them."""

from typing import Literal, NamedTuple

import numpy as np

from markovia import simplex
from markovia.checks import Floats

Domain = Literal["real", "angle", "positive", "nonnegative", "unit", "simplex", "covariance"]


class Block(NamedTuple):
    """One parameter. A value that the states share appears once.

    "unit" is a probability. "simplex" holds rows of probabilities along the last axis, and
    "covariance" holds matrices along the last two.
    """

    values: Floats
    domain: Domain
    scale: Floats | float = 1.0  # a typical step, in the units of a "real" parameter

    @property
    def n_free(self) -> int:
        """The number of free values."""
        size, side = self.values.size, self.values.shape[-1] if self.values.ndim else 1
        tied = {"simplex": size // side, "covariance": size // side * (side - 1) // 2}
        return size - tied.get(self.domain, 0)

    def offset_to(self, other: Floats) -> Floats:
        """Where other values lie, in coordinates centred here that no change of units alters."""
        values, domain = self.values, self.domain
        if domain == "positive":
            offset = np.log(other / values)
        elif domain in ("nonnegative", "simplex"):
            return simplex.offset_between(values, other)
        elif domain == "unit":
            offset = 2 * (np.arcsin(np.sqrt(other)) - np.arcsin(np.sqrt(values)))
        elif domain == "covariance":
            offset = (np.linalg.cholesky(other) - np.linalg.cholesky(values)) / self._deviations()
        elif domain == "angle":
            offset = _wrapped(other - values)
        else:
            offset = (other - values) / self.scale
        return np.ravel(offset)

    def moved(self, offset: Floats) -> Floats:
        """The inverse of `offset_to`. An offset of zero changes no bit."""
        values, domain = self.values, self.domain
        if not np.count_nonzero(offset):
            return values
        offset = offset.reshape(values.shape)
        if domain == "positive":
            return values * np.exp(np.minimum(np.maximum(offset, -20), 20))
        if domain == "nonnegative":
            return (np.sqrt(values) + offset / 2) ** 2
        if domain == "simplex":
            return simplex.moved(values, offset)
        if domain == "unit":
            return np.sin(np.arcsin(np.sqrt(values)) + offset / 2) ** 2
        if domain == "covariance":
            factors = np.linalg.cholesky(values) + offset * self._deviations()
            return factors @ factors.mT
        return _wrapped(values + offset) if domain == "angle" else values + offset * self.scale

    def _deviations(self) -> Floats:
        return np.sqrt(self.values.diagonal(0, -2, -1))[..., None]


def offset_between(origin: dict[str, Block], other: dict[str, Block]) -> Floats:
    """`Block.offset_to` for a whole set of parameters."""
    return np.concatenate([block.offset_to(other[name].values) for name, block in origin.items()])


def moved(origin: dict[str, Block], offset: Floats) -> dict[str, Floats]:
    """The inverse of `offset_between`."""
    values, done = {}, 0
    for name, block in origin.items():
        values[name] = block.moved(offset[done : done + block.values.size])
        done += block.values.size
    return values


def _wrapped(angles: Floats) -> Floats:
    return (angles + np.pi) % (2 * np.pi) - np.pi
