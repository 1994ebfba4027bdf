"""What the encoded columns of the designs are like."""

from typing import NamedTuple

import numpy as np

from markovia.checks import Floats

_EVENLY_SPACED = 32  # landmarks
_FLAT = 1e-7  # a column that is so nearly a combination of others adds nothing to them


class Regressors(NamedTuple):
    """Their means and standard deviations in the rows that the formulas were learnt from."""

    means: Floats
    spreads: Floats

    @classmethod
    def of(cls, columns: Floats) -> "Regressors":
        """From (rows, columns). A constant column has a spread of one."""
        varies = np.ptp(columns, 0) > 0
        means = np.where(varies, columns.mean(0), columns[0])
        return cls(means, np.where(varies, columns.std(0), 1.0))

    @property
    def centres(self) -> Floats:
        """What the kernels subtract. Zeros stay zeros where that costs no precision."""
        return np.where(np.abs(self.means) > 2 * self.spreads, self.means, 0.0)


def landmarks(columns: Floats) -> Floats:
    """A few rows that stand for all: evenly spaced ones, and the extremes of each column."""
    count = _EVENLY_SPACED + 2 * columns.shape[1]
    even = np.linspace(0, len(columns) - 1, count).astype(np.int64)
    return columns[np.unique(np.r_[even, columns.argmin(0), columns.argmax(0)])]


def redundant(matrix: Floats) -> np.ndarray:
    """Which columns of a (rows, P) matrix follow from those before them."""
    if len(matrix) > matrix.shape[1]:
        matrix = np.asarray(np.linalg.qr(matrix, "r"))
    basis, flags = matrix[:, :0], []
    for column in matrix.T:
        left = column - basis @ (column @ basis)
        left -= basis @ (left @ basis)
        flags.append(np.linalg.norm(left) <= _FLAT * np.linalg.norm(column))
        if not flags[-1]:
            basis = np.column_stack([basis, left / np.linalg.norm(left)])
    return np.array(flags, bool)


def unit_directions(matrix: Floats) -> Floats:
    """Coefficients, (P, rank), that change matrix · coefficients by one, and independently."""
    scales = np.sqrt(np.square(matrix).mean(0))
    scales[scales == 0] = 1
    _, sizes, axes = np.linalg.svd(matrix / scales / np.sqrt(len(matrix)), full_matrices=False)
    return axes[sizes > _FLAT].T / sizes[sizes > _FLAT] / scales[:, None]
