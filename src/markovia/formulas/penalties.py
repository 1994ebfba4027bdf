"""Quadratic penalties, which make splines smooth and shrink random effects."""

from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, Integers


class Penalty(NamedTuple):
    """The matrix S of b'Sb, where b holds the coefficients of some `columns` of a design."""

    name: str
    columns: slice
    matrix: Floats
    rank: int


class PenalisedTerm(NamedTuple):
    """Coefficients b of a component, whose log prior is -smoothness · b'Sb / 2.

    For random effects S is the identity, and the smoothness is one over their variance.
    """

    parameter: str
    entries: Integers  # flat indices into that parameter's values
    matrix: Floats
    rank: int
    smoothness: float

    @property
    def root(self) -> Floats:
        """R, (coefficients, rank), for which R R' is the matrix times the smoothness."""
        sizes, axes = np.linalg.eigh(self.matrix)
        return axes[:, -self.rank :] * np.sqrt(self.smoothness * np.abs(sizes[-self.rank :]))

    def log_prior(self, values: Floats) -> float:
        """At these values of the whole parameter, up to a constant."""
        coefficients = values.flat[self.entries]
        return -self.smoothness * float(coefficients @ self.matrix @ coefficients) / 2
