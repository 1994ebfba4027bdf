"""How small a variance may become. Without a floor, a state that sits on one value scores +∞."""

import math
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.emissions.gaussian.matrices import are_definite, whiteners
from markovia.engine.primitives.compiler import compiled

_SAMPLE = 256  # rows that suffice to judge a varied column
_CONSTANT = 1 / (2 * math.pi)  # at this variance a constant column adds nothing to the score
_RELATIVE = 1e-12
_LOWEST = 1e-250


class Floor(NamedTuple):
    """What the data say about their own precision."""

    variances: Floats  # (D,) the floor for each column
    constant: np.ndarray  # (D,) whether the column has a single value
    redundant: Floats  # (R, D) directions in which the other columns do not vary, in their units

    @classmethod
    def unknown(cls, columns: int) -> "Floor":
        """Before any data have been seen."""
        return cls(np.full(columns, _LOWEST), np.zeros(columns, bool), np.empty((0, columns)))

    @classmethod
    def of(cls, values: Floats, *, joint: bool) -> "Floor":
        """Only a `joint` distribution has to mind columns that determine each other."""
        sample = values[:: len(values) // _SAMPLE + 1]
        floors, variety = _column_floors(np.sort(sample, 0))
        if variety < 32 and len(sample) < len(values):  # the sample may have missed rare values
            floors = _column_floors(np.sort(values, 0))[0]
        redundant = np.empty((0, len(floors)))
        if joint and len(_redundant(sample, floors > 0)):
            redundant = _redundant(values, floors > 0)
        constant = floors == 0
        floors[constant] = _CONSTANT
        return cls(floors, constant, redundant)

    def under(self, start: Floats) -> "Floor":
        """No higher than these (K, D) variances, or the first update would lower the likelihood."""
        return self._replace(variances=np.minimum(self.variances, start.min(0)))

    def raise_covariances(self, covariances: Floats) -> Floats:
        """The likeliest covariances that are at least the floor in every direction."""
        floors = self._matrices(covariances)
        if are_definite(covariances - floors):
            return covariances
        shares, vectors, whitener = _shares(floors, covariances)
        axes = np.linalg.inv(whitener) @ vectors
        lack = (axes * np.maximum(2 * shares - 1, 0)[:, None, :]) @ axes.mT
        return covariances + (lack + lack.mT) / 2

    def touches(self, spreads: Floats) -> np.ndarray:
        """For each state, whether it rests on the floor in a direction in which the data vary."""
        if spreads.ndim == 2:
            return ((spreads <= self.variances * (1 + 1e-9)) & ~self.constant).any(1)
        floors = self._matrices(spreads)
        if are_definite(spreads - 2 * floors):
            return np.zeros(len(spreads), bool)
        resting = (_shares(floors, spreads)[0] > 0.499).sum(1)
        return resting > self.constant.sum() + len(self.redundant)

    def _matrices(self, covariances: Floats) -> Floats:
        # Rounding would swamp a floor of 1e-12 along a slanted direction, so it gets a higher one.
        floors, step = np.zeros(covariances.shape), len(self.variances) + 1
        if len(self.redundant):
            floors += 1e-4 * self.redundant.T @ self.redundant
        diagonals = floors.reshape(len(floors), -1)[:, ::step]
        diagonals += self.variances + _RELATIVE * covariances.diagonal(0, 1, 2)
        return floors


def _shares(floors: Floats, covariances: Floats) -> tuple[Floats, Floats, Floats]:
    """Along each axis, the floor's share of floor plus covariance: over a half where it binds."""
    whitener = whiteners(floors + covariances)
    shares, vectors = np.linalg.eigh(whitener @ floors @ whitener.mT)
    return shares, vectors, whitener


@compiled
def _column_floors(ordered: Floats) -> tuple[Floats, int]:
    """For sorted columns, their floors (zero if constant) and the fewest distinct values of any.

    Where values repeat, the floor is the variance of rounding to their resolution. Where they do
    not, it is 1e-12 of their variance, or less if some lie closer together than that.
    """
    floors, variety = np.empty(ordered.shape[1]), len(ordered)
    for d in range(len(floors)):
        column, count, exact, coarse = ordered[:, d], len(ordered), 1, 1
        while count > 1 and column[count - 1] != column[count - 1]:
            count -= 1
        middle, extent = column[count // 2], column[count - 1] - column[0]
        nearest, resolution, spread = extent, extent, 0.0
        for i in range(1, count):
            gap = column[i] - column[i - 1]
            spread += (column[i] - middle) ** 2 / count
            if gap > 0:
                exact, nearest = exact + 1, min(nearest, gap)
            if gap > 1e-10 * extent:  # a smaller one is the rounding of a subtraction
                coarse, resolution = coarse + 1, min(resolution, gap)
        floor = resolution**2 / 12
        if exact > 0.9 * count:
            floor = max(min(nearest**2 / 12, _RELATIVE * spread), (1e-13 * extent) ** 2)
        floors[d] = max(floor, _LOWEST) if extent > 0 else 0.0
        variety = min(variety, exact if exact > 0.9 * count else coarse)
    return floors, variety


def _redundant(values: Floats, varies: np.ndarray) -> Floats:
    rows = values[:, varies]
    rows = rows[~np.isnan(rows).any(1)]
    if len(rows) < 2 or (len(rows) <= rows.shape[1] and len(rows) < len(values)):
        return np.empty((0, len(varies)))
    rows = rows - rows.mean(0)
    scales = np.maximum(rows.std(0), 1e-125)
    rows /= scales
    sizes, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
    directions = np.zeros((np.count_nonzero(sizes < _RELATIVE), len(varies)))
    directions[:, varies] = vectors.T[: len(directions)] * scales
    return directions
