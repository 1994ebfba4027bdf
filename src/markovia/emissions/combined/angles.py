"""Columns of angles, which are averaged around the circle."""

from typing import Any

import numpy as np

from markovia.checks import Floats
from markovia.emissions.base import Emission
from markovia.emissions.combined.combination import Combination
from markovia.emissions.covariates import for_part
from markovia.emissions.formula import GLM
from markovia.emissions.standard import VonMises


def resultants(emission: Emission, covariates: Any = None) -> dict[int, np.ndarray]:
    """For each column of angles, each state's complex mean of exp(i · angle), with shape (K,).

    Where it follows a formula, it is (rows, K) at the covariates, or else that at their average.
    """
    if isinstance(emission, GLM) and isinstance(emission._plain, VonMises):
        if covariates is None:
            return resultants(emission._central())
        values = emission.parameters_at(covariates)
        flat = {name: own.reshape(len(own) * emission.n_states, -1) for name, own in values.items()}
        found = resultants(emission._member(flat))
        return {column: own.reshape(-1, emission.n_states) for column, own in found.items()}
    if isinstance(emission, VonMises):
        from scipy.special import i0e, i1e

        kappa = emission.concentrations
        means = i1e(kappa) / i0e(kappa) * np.exp(1j * emission.means)
        return dict(enumerate(means.reshape(emission.n_states, -1).T))
    if isinstance(emission, Combination):
        names = emission.covariates
        parts = [resultants(p, for_part(covariates, names, p.covariates)) for p in emission._parts]
        return emission._combined_resultants(parts)
    return {}


def with_directions(emission: Combination, means: Floats, covariates: Any = None) -> Floats:
    """The emission's averaged means, with the mean direction in any column of angles."""
    for column, resultant in resultants(emission, covariates).items():
        means[(..., column) if means.ndim > resultant.ndim else ...] = np.angle(resultant)
    return means


def around(angles: Floats, directions: Floats) -> Floats:
    """The same angles, written within half a turn of the directions."""
    return angles - 2 * np.pi * np.rint((angles - directions) / (2 * np.pi))
