"""Columns of angles, which are averaged around the circle."""

import numpy as np

from markovia.checks import Floats
from markovia.emissions.base import Emission
from markovia.emissions.combined.combination import Combination
from markovia.emissions.standard import VonMises


def resultants(emission: Emission) -> dict[int, np.ndarray]:
    """For each column of angles, each state's complex mean of exp(i · angle), with shape (K,)."""
    if isinstance(emission, VonMises):
        from scipy.special import i0e, i1e

        kappa = emission.concentrations
        means = i1e(kappa) / i0e(kappa) * np.exp(1j * emission.means)
        return dict(enumerate(means.reshape(emission.n_states, -1).T))
    if isinstance(emission, Combination):
        return emission._combined_resultants([*map(resultants, emission._parts)])
    return {}


def with_directions(emission: Combination, means: Floats) -> Floats:
    """The emission's averaged means, with the mean direction in any column of angles."""
    for column, resultant in resultants(emission).items():
        means[(..., column) if means.ndim > 1 else ...] = np.angle(resultant)
    return means


def around(angles: Floats, directions: Floats) -> Floats:
    """The same angles, written within half a turn of the directions."""
    return angles - 2 * np.pi * np.rint((angles - directions) / (2 * np.pi))
