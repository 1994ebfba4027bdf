"""Conjugate priors on a Gaussian's means and spreads, as changes to its sums.

The means go to their mode under the present spreads, and the spreads to theirs about the new means.
The sums that come back are those from which the plain M-step finds just these.
"""

import numpy as np

from markovia.checks import Floats
from markovia.components import priors
from markovia.components.priors import ParameterPrior
from markovia.simplex import FAINTEST


def diagonal_sums(
    sums: Floats,
    means: Floats,
    variances: Floats,
    held: np.ndarray,
    of_means: ParameterPrior | None,
    of_variances: ParameterPrior | None,
) -> Floats:
    """`means`, `variances` and the mask of `held` means have shape (K, D)."""
    weights, first, second = sums[:, 0::3], sums[:, 1::3], sums[:, 2::3]
    rows, pull = weights, first
    if isinstance(of_means, priors.Normal):
        worth = variances * (of_means.covered / of_means.variances).reshape(means.shape)  # in rows
        rows, pull = rows + worth, pull + worth * (of_means.means.reshape(means.shape) - means)
    shifts = np.divide(pull, rows, out=np.zeros(means.shape), where=(rows > FAINTEST) & ~held)
    scatter = second - shifts * (2 * first - weights * shifts)
    if isinstance(of_variances, priors.InverseGamma):
        covered = of_variances.covered
        share = 2 * covered.size / means.size * covered  # of a variance that several entries share
        weights = weights + (share * (of_variances.shapes + 1)).reshape(len(covered), -1)
        scatter = scatter + (share * of_variances.scales).reshape(len(covered), -1)
    changed = weights, weights * shifts, scatter + weights * shifts**2
    return np.stack(changed, 2).reshape(sums.shape)


def full_sums(
    sums: Floats,
    means: Floats,
    covariances: Floats,
    held: np.ndarray,
    of_means: ParameterPrior | None,
    of_covariances: ParameterPrior | None,
) -> Floats:
    """`means` and the mask of `held` ones have shape (K, D), and `covariances` (K, D, D)."""
    states, columns = means.shape
    changed = sums.reshape(states, columns + 1, -1).copy()
    weights, first = changed[:, 0, 0], changed[:, 1:, 0]
    second = changed[:, 1:, 1 : columns + 1]  # of which only the lower triangle counts
    precisions = np.linalg.inv(covariances)
    information, pull = weights[:, None, None] * precisions, precisions @ first[..., None]
    if isinstance(of_means, priors.Normal | priors.MultivariateNormal):
        own = _precisions(of_means)
        information, pull = information + own, pull + own @ (of_means.means - means)[..., None]
    is_free = (~held & (weights > FAINTEST)[:, None])[..., None]
    information = np.where(is_free & is_free.mT, information, np.eye(columns))
    shifts = np.linalg.solve(information, pull * is_free)
    squares, crossed = shifts @ shifts.mT, shifts * first[:, None, :]
    second += 2 * weights[:, None, None] * squares - crossed - crossed.mT
    if isinstance(of_covariances, priors.InverseWishart):
        share = of_covariances.covered.any((1, 2)) * len(of_covariances.covered) / states
        rows = share * (of_covariances.degrees + columns + 1)
        second += share[:, None, None] * of_covariances.scales + rows[:, None, None] * squares
        weights += rows
    first[:] = weights[:, None] * shifts[..., 0]
    return changed.reshape(sums.shape)


def _precisions(prior: priors.Normal | priors.MultivariateNormal) -> Floats:
    """(K, D, D), with zeros for what it does not cover."""
    if isinstance(prior, priors.Normal):
        return (prior.covered / prior.variances)[..., None] * np.eye(prior.covered.shape[1])
    return prior.precisions * prior.covered_cells[:, None, None]
