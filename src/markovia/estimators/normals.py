"""What `GaussianHMM` and `GMMHMM` share. Both hold N normal distributions in one `Gaussian`.

A *spread* is (N, D) variances or (N, D, D) covariances, as that emission keeps them. With a single
column it always keeps variances.
"""

from typing import NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from markovia.checks import Floats, as_amount
from markovia.emissions import Gaussian
from markovia.estimators.arguments import Prior, Seed
from markovia.estimators.base import Draw
from markovia.sequences import Sequences
from markovia.simplex import FAINTEST

COVARIANCE_TYPES = ("spherical", "diag", "full", "tied")

_CLUSTERED_ROWS = 20_000  # k-means on more would take longer than the whole fit
_LEAST_WEIGHT = 1e-5  # expected rows; on fewer, a prior alone would blow a variance up


class Moments(NamedTuple):
    """Weighted sums of the rows' deviations from the current means."""

    weights: Floats  # (N, D), or (N, 1) beside covariances
    first: Floats  # (N, D)
    second: Floats  # a spread

    @classmethod
    def of(cls, emission: Gaussian, sums: Floats) -> "Moments":
        """Unpack the kernels' sums."""
        if emission._spreads.ndim == 2:
            return cls(sums[:, 0::3], sums[:, 1::3], sums[:, 2::3])
        count, columns = emission.means.shape
        products = sums.reshape(count, columns + 1, columns + 4)
        lower = np.tril(products[:, 1:, 1:-3])
        return cls(products[:, 0, :1], products[:, 1:, 0], lower + np.tril(lower, -1).mT)

    def shifts(self, pull: Floats | None, strength: Prior | None) -> Floats:
        """How far the means move, under a prior worth `strength` rows at a deviation of `pull`."""
        weights, first = self.weights, self.first
        if strength is not None and pull is not None:
            weights, first = weights + strength, first + strength * pull
        return np.divide(first, weights, out=np.zeros(first.shape), where=weights > FAINTEST)

    def product(self, a: Floats, b: Floats) -> Floats:
        """The product of two (N, D) arrays, as a spread."""
        return a * b if self.second.ndim == 2 else a[:, :, None] * b[:, None, :]

    @property
    def counts(self) -> Floats:
        """The weights, shaped to divide a spread."""
        return self.weights if self.second.ndim == 2 else self.weights[:, None]


def as_gaussian(means: Floats, spreads: Floats, *, spherical: bool = False) -> Gaussian:
    """The emission, or an error that names `covars_`."""
    try:
        if spreads.ndim == 3:
            return Gaussian(means, covariances=spreads)
        if spherical and (spreads == spreads[:, :1]).all():
            spreads = spreads[:, 0]
        return Gaussian(means, variances=spreads)
    except ValueError as error:
        raise ValueError(f"covars_ is not valid: {error}") from None


def with_estimates(emission: Gaussian, means: Floats, scatter: Floats, counts: Floats) -> Gaussian:
    """With spreads `scatter / counts` where there is weight enough, and above the floor."""
    spreads = np.divide(scatter, counts, out=emission._spreads.copy(), where=counts > _LEAST_WEIGHT)
    if spreads.ndim == 2:
        spreads = np.maximum(spreads, emission._floor.variances)
    else:
        spreads = emission._floor.raise_covariances((spreads + spreads.mT) / 2)
    return emission._with(_centres=means, _spreads=spreads)


def floor_below_prior(emission: Gaussian, prior: Prior, n_rows: int) -> Gaussian:
    """Lower the variance floor so that it never binds if a positive prior bounds the variances."""
    if isinstance(prior, np.ndarray):
        prior = (prior.diagonal(0, -2, -1) if emission._spreads.ndim == 3 else prior).min()
    if prior <= 0:
        return emission
    lowest = np.minimum(emission._floor.variances, 1e-6 * prior / n_rows)
    return emission._with(_floor=emission._floor._replace(variances=lowest))


def complete_rows(data: Sequences) -> Floats:
    """The data for choosing a start, with a missing entry as its column's mean."""
    rows = data.numbers()
    if not (missing := np.isnan(rows)).any():
        return rows
    means = np.nansum(rows, 0) / np.maximum((~missing).sum(0), 1)
    return np.where(missing, means, rows)[~missing.all(1)]


def broad_covariance(rows: Floats, min_covar: float) -> Floats:
    """The (D, D) covariance of all rows, with `min_covar` added to its diagonal."""
    covariance = np.atleast_2d(np.cov(rows.T, ddof=int(len(rows) > 1)))
    return covariance + as_amount("min_covar", min_covar) * np.eye(rows.shape[1])


def clustered(rows: Floats, count: int, random_state: Seed) -> tuple[Floats, list[Floats]]:
    """The centres that k-means finds, and the rows of each."""
    from sklearn.cluster import KMeans

    if len(rows) < count:
        raise ValueError(f"X has {len(rows)} rows for {count} states; lower n_components")
    if len(rows) > (most := max(_CLUSTERED_ROWS, 50 * count)):
        rows = rows[check_random_state(random_state).randint(len(rows), size=most)]
    found = KMeans(count, n_init=10, random_state=random_state).fit(rows)
    return found.cluster_centers_, [rows[found.labels_ == k] for k in range(count)]


def sampler(emission: Gaussian, random: np.random.RandomState) -> Draw:
    """Draws as `random.multivariate_normal` does, without factorising for every row."""
    _, sizes, axes = np.linalg.svd(emission.covariances)
    factors, means = list(np.sqrt(sizes)[:, :, None] * axes), list(emission.means)
    return lambda k: random.standard_normal(len(means[k])) @ factors[k] + means[k]
