"""How small a variance may become. Without a floor, a state that sits on one value scores +∞."""

import math
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.emissions.gaussian.matrices import RELATIVE_FLOOR, are_definite, whiteners
from markovia.engine.primitives.compiler import compiled

_SAMPLE = 256  # rows that suffice to judge a varied column
_LARGER_SAMPLE = 2**13
_CONSTANT = 1 / (2 * math.pi)  # at this variance a constant column adds nothing to the score
_LOWEST = 1e-250


class Floor(NamedTuple):
    """The variance floor, and the facts about the data's precision that set it."""

    variances: Floats  # (D,) the floor for each column
    resolutions: Floats  # (D,) what the column was rounded to, or zero if its values do not repeat
    constant: np.ndarray  # (D,) whether the column has a single value
    first: Floats  # (D,) a value of each column, or NaN if it has none
    redundant: Floats  # (R, D) directions in which the other columns do not vary, in their units

    @classmethod
    def unknown(cls, columns: int) -> "Floor":
        """Before any data have been seen."""
        zeros = np.zeros(columns)
        return cls(zeros + _LOWEST, zeros, zeros > 0, zeros, np.empty((0, columns)))

    @classmethod
    def of(cls, values: Floats, *, joint: bool) -> "Floor":
        """The floor for these rows. With `joint`, also find linearly dependent columns."""
        sample = values[:: len(values) // _SAMPLE + 1]
        ordered = np.sort(sample, 0)
        floors, resolutions, variety = _column_floors(ordered)
        if variety < 32 and len(sample) < len(values):  # the sample may have missed rare values
            ordered = np.sort(values, 0)
            floors, resolutions, _ = _column_floors(ordered)
        elif resolutions.any() and len(sample) < len(values):  # or the closest of those that repeat
            larger = np.sort(values[:: len(values) // _LARGER_SAMPLE + 1], 0)
            floors, resolutions, _ = _column_floors(larger)
        redundant = np.empty((0, len(floors)))
        if joint and len(_redundant(sample, floors > 0)):
            redundant = _redundant(values, floors > 0)
        constant = floors == 0
        floors[constant] = _CONSTANT
        return cls(floors, resolutions, constant, ordered[0].copy(), redundant)

    def constants(self) -> dict[int, float]:
        """The value of each constant column."""
        return {d: float(self.first[d]) for d in self.constant.nonzero()[0].tolist()}

    def under(self, start: Floats) -> "Floor":
        """The floor, lowered to the (K, D) starting variances so that the first update gains."""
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
        diagonals += self.variances + RELATIVE_FLOOR * covariances.diagonal(0, 1, 2)
        return floors


def _shares(floors: Floats, covariances: Floats) -> tuple[Floats, Floats, Floats]:
    """Along each axis, the floor's share of floor plus covariance: over a half where it binds."""
    whitener = whiteners(floors + covariances)
    shares, vectors = np.linalg.eigh(whitener @ floors @ whitener.mT)
    return shares, vectors, whitener


@compiled
def _column_floors(ordered: Floats) -> tuple[Floats, Floats, int]:
    """The floors and resolutions of sorted columns, and the fewest distinct values of any.

    Where values repeat, the floor is the variance of rounding to their resolution. Where they do
    not, it is about 1e-12 of their variance, or less if some lie closer together than that. A
    constant column gets zero.
    """
    floors, resolutions = np.zeros(ordered.shape[1]), np.zeros(ordered.shape[1])
    variety = len(ordered)
    for d in range(len(floors)):
        column, count = ordered[:, d], len(ordered)
        exact = coarse = 1  # the distinct values, and those that differ by more than rounding
        while count > 1 and column[count - 1] != column[count - 1]:
            count -= 1
        extent = column[count - 1] - column[0]
        trimmed = (count + 10) // 20
        span = column[count - 1 - trimmed] - column[trimmed]  # which outliers do not stretch
        span = span if span > 1e-10 * abs(column[count // 2]) else extent
        nearest = resolution = extent
        for i in range(1, count):
            gap = column[i] - column[i - 1]
            if gap > 0:
                exact, nearest = exact + 1, min(nearest, gap)
            if gap > 1e-10 * span:  # a smaller one is the rounding of a subtraction
                coarse, resolution = coarse + 1, min(resolution, gap)
        repeats = exact <= 0.9 * count
        variety = min(variety, coarse if repeats else exact)
        if not extent > 0:
            continue
        if repeats:
            # Two values, such as on and off, are no sign of rounding to their distance.
            resolutions[d] = resolution if coarse > 2 else resolution / 10
            floors[d] = resolutions[d] ** 2 / 12
        else:
            floors[d] = max(min(nearest**2, RELATIVE_FLOOR * span**2) / 12, (1e-13 * span) ** 2)
        floors[d] = max(floors[d], _LOWEST)
    return floors, resolutions, variety


def _redundant(values: Floats, varies: np.ndarray) -> Floats:
    rows = values[:, varies]
    rows = rows[~np.isnan(rows).any(1)]
    if len(rows) < 2 or (len(rows) <= rows.shape[1] and len(rows) < len(values)):
        return np.empty((0, len(varies)))
    found = _flat_directions(rows - rows.mean(0))
    if len(found):  # one extreme outlier can make all columns seem dependent
        found = _flat_directions(_clipped_deviations(rows))
    directions = np.zeros((len(found), len(varies)))
    directions[:, varies] = found
    return directions


def _flat_directions(gaps: Floats) -> Floats:
    scales = np.maximum(np.sqrt(np.square(gaps).mean(0)), 1e-125)
    gaps = gaps / scales
    sizes, vectors = np.linalg.eigh(gaps.T @ gaps / len(gaps))
    return vectors.T[sizes < RELATIVE_FLOOR] * scales


def _clipped_deviations(rows: Floats) -> Floats:
    """Deviations from a central row, the largest scaled down, which keeps linear dependence."""
    sizes = np.abs(rows - np.median(rows, 0))
    usual = np.quantile(sizes, 0.9, 0)
    usual = np.where(usual > 0, usual, sizes.max(0) + 1e-300)
    gaps = rows - rows[np.argmin((sizes / usual).max(1))]
    return gaps / np.maximum((np.abs(gaps) / usual).max(1, keepdims=True) / 100, 1)
