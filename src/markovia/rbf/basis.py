"""Ridge regression that grows by one column at a time."""

import math
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from markovia.checks import Floats

DEGENERATE = 1e-12  # a squared length below which a column has vanished or adds nothing new


class Basis:
    """A QR factorisation of the accepted columns, with the residual of the targets.

    Each column has an extra row of its own that holds √ρ, where the targets hold 0. That turns
    the ridge regression into plain least squares.

    Attributes
    ----------
    vectors : (k, N + k) ndarray
        U', the orthonormal basis of the k extended columns.
    residual : (N + k,) ndarray
        r, the part of the extended targets that the columns do not explain.
    """

    def __init__(self, targets: Floats) -> None:
        self.n_samples = len(targets)
        self.vectors = np.empty((0, self.n_samples))
        self.residual = targets
        self._triangle = np.empty((0, 0))
        self._explained: list[float] = []

    @property
    def error(self) -> float:
        """E, the sum of squared errors plus the ridge term."""
        return float(self.residual @ self.residual)

    def contribution(self, column: Floats, ridge: float) -> tuple[float, Floats]:
        """D, the fall in E if a column (N,) were added and all weights refitted, and dD/dφ."""
        orthogonal, _ = self._split(column)
        size, novelty = column @ column, orthogonal @ orthogonal + ridge
        if not is_usable(size, novelty):
            return 0.0, np.zeros(self.n_samples)
        weight = self.residual @ orthogonal / novelty
        gradient = 2 * weight * (self.residual - weight * orthogonal)
        return float(weight * weight * novelty), gradient[: self.n_samples]

    def add(self, column: Floats, ridge: float) -> None:
        """Accept a column (N,) whose weight is penalised by `ridge`."""
        orthogonal, known = self._split(column)
        orthogonal = np.append(orthogonal, math.sqrt(ridge))
        length = np.linalg.norm(orthogonal)
        self.vectors = np.pad(self.vectors, (0, 1))
        self.vectors[-1] = vector = orthogonal / length
        self._triangle = np.pad(self._triangle, (0, 1))
        self._triangle[:, -1] = np.append(known, length)
        residual = np.append(self.residual, 0.0)
        self._explained.append(vector @ residual)
        self.residual = residual - self._explained[-1] * vector

    def weights(self) -> Floats:
        """The best weights for the accepted columns: (k,)."""
        return solve_triangular(self._triangle, self._explained) if self._explained else np.empty(0)

    def _split(self, column: Floats) -> tuple[Floats, Floats]:
        """v, the part of a column outside the basis, and the coordinates of the part inside."""
        orthogonal = np.zeros(len(self.residual))
        orthogonal[: self.n_samples] = column
        known = np.zeros(len(self.vectors))
        for _ in range(2):  # one pass leaves a nearly dependent column far from orthogonal
            overlap = self.vectors @ orthogonal
            orthogonal -= overlap @ self.vectors
            known += overlap
        return orthogonal, known


def is_usable(size: Any, novelty: Any) -> Any:
    """Whether columns of squared length `size`, of which `novelty` is new, may be added."""
    return (size >= DEGENERATE) & (novelty > DEGENERATE * size)
