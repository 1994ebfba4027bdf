"""A parameter, its domain, and flat coordinates in which any step stays inside that."""

from typing import Literal, NamedTuple

import numpy as np

from markovia import simplex
from markovia.checks import Floats

Domain = Literal["real", "angle", "positive", "nonnegative", "unit", "simplex", "covariance"]

BOUNDED = ("nonnegative", "unit", "simplex")  # those with a bound that a value can reach


class Parameter(NamedTuple):
    """One parameter. A value that the states share appears once.

    "unit" is a probability. "simplex" holds rows of probabilities along the last axis, and
    "covariance" holds matrices along the last two.
    """

    values: Floats
    domain: Domain
    scale: Floats | float = 1.0  # a typical step, in the units of a "real" parameter
    constant: np.ndarray | bool = (
        False  # entries that are never estimated, as for a constant column
    )

    @property
    def n_free(self) -> int:
        """The number of free values, if no entry is held."""
        return self.count(np.ones(self.values.shape, bool) & np.logical_not(self.constant))

    def count(self, free: np.ndarray) -> int:
        """The number of free values, if only these entries may change."""
        if self.domain == "simplex":
            return int(np.maximum(free.sum(-1) - 1, 0).sum())
        return int(np.count_nonzero(np.tril(free) if self.domain == "covariance" else free))

    def on_bound(self) -> np.ndarray:
        """The entries that rule an outcome out: zeros, and the ones of a "unit" parameter."""
        if self.domain not in BOUNDED:
            return np.zeros(self.values.shape, bool)
        zeros = self.values == 0
        return zeros | (self.values == 1) if self.domain == "unit" else zeros

    def kept_in(self, other: Floats, held: np.ndarray) -> Floats:
        """The other values, with the `held` entries put back to these."""
        if self.domain != "simplex":
            return np.where(held, self.values, other)
        room = (self.values * ~held).sum(-1, keepdims=True)
        asked = (other * ~held).sum(-1, keepdims=True)
        is_kept = held | (asked <= simplex.FAINTEST)
        return np.where(is_kept, self.values, other * (room / np.maximum(asked, simplex.FAINTEST)))

    def offsets_to(self, others: Floats) -> Floats:
        """Where a stack of other values lies, (others, size), in coordinates centred here.

        No change of units alters them.
        """
        values, domain = self.values, self.domain
        if domain == "positive":
            offsets = np.log(others / values)
        elif domain in ("nonnegative", "simplex"):  # as roots, these reach zero smoothly
            offsets = 2 * (np.sqrt(others) - np.sqrt(values))
        elif domain == "unit":
            offsets = 2 * (np.arcsin(np.sqrt(others)) - np.arcsin(np.sqrt(values)))
        elif domain == "covariance":
            offsets = (np.linalg.cholesky(others) - np.linalg.cholesky(values)) / self._deviations()
        elif domain == "angle":
            offsets = _wrapped(others - values)
        else:
            offsets = (others - values) / self.scale
        return offsets.reshape(len(others), -1)

    def moved(self, offset: Floats) -> Floats:
        """The inverse of `offsets_to`. An offset of zero changes no bit."""
        values, domain = self.values, self.domain
        if not np.count_nonzero(offset):
            return values
        offset = offset.reshape(values.shape)
        if domain == "positive":
            return values * np.exp(np.minimum(np.maximum(offset, -20), 20))
        if domain in ("nonnegative", "simplex"):
            squares = np.square(np.sqrt(values) + offset / 2)
            return simplex.normalised(squares, values) if domain == "simplex" else squares
        if domain == "unit":
            return np.sin(np.arcsin(np.sqrt(values)) + offset / 2) ** 2
        if domain == "covariance":
            factors = np.linalg.cholesky(values) + offset * self._deviations()
            return factors @ factors.mT
        return _wrapped(values + offset) if domain == "angle" else values + offset * self.scale

    def _deviations(self) -> Floats:
        return np.sqrt(self.values.diagonal(0, -2, -1))[..., None]


class Held(dict[str, np.ndarray]):
    """For each parameter that learning must leave as it is, wholly or in part, a mask of entries.

    An M-step needs the masks only where the best value of one entry depends on another's, as a
    variance depends on its mean. The learner puts back the held entries that it changes.
    """

    def all(self, name: str) -> bool:
        """Whether the whole parameter is held."""
        return name in self and bool(self[name].all())

    def table(self, name: str, shape: tuple[int, int]) -> np.ndarray:
        """The mask as (states, columns), also for a parameter that they share."""
        table = np.zeros(shape, bool)
        return table | self[name].reshape(len(self[name]), -1) if name in self else table


NOTHING_HELD = Held()


def offsets_between(origin: dict[str, Parameter], *others: dict[str, Parameter]) -> Floats:
    """`Parameter.offsets_to` for whole sets of parameters."""
    stacks = {name: np.array([other[name].values for other in others]) for name in origin}
    return np.concatenate([origin[name].offsets_to(stacks[name]) for name in origin], 1)


def moved(origin: dict[str, Parameter], offset: Floats) -> dict[str, Floats]:
    """The inverse of `offsets_between`."""
    values, done = {}, 0
    for name, parameter in origin.items():
        values[name] = parameter.moved(offset[done : done + parameter.values.size])
        done += parameter.values.size
    return values


def _wrapped(angles: Floats) -> Floats:
    return (angles + np.pi) % (2 * np.pi) - np.pi
