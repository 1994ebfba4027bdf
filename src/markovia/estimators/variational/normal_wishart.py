"""The factor of a Gaussian emission."""

import math
from typing import NamedTuple, Self

import numpy as np

from markovia.checks import Floats
from markovia.components.parameter import NOTHING_HELD, Held
from markovia.emissions import Gaussian
from markovia.emissions.compiled import Kernel
from markovia.emissions.gaussian import diagonal, full, matrices
from markovia.engine.primitives.compiler import compiled, inner
from markovia.engine.primitives.lanes import where
from markovia.engine.primitives.tiles import Tile, load, store
from markovia.estimators.normals import Moments
from markovia.estimators.variational.dirichlet import digamma


class NormalWishart(NamedTuple):
    """For each state, precision Λ ~ Wishart(dof, scale⁻¹) and mean ~ Normal(means, (beta Λ)⁻¹)."""

    means: Floats  # (K, D)
    beta: Floats  # (K,)
    dof: Floats  # (K,)
    scale: Floats  # (K, D, D), or (K, D) for diagonals

    @property
    def covariances(self) -> Floats:
        """The inverses of the expected precisions, shaped like `scale`."""
        return (self.scale.T / self.dof).T.copy()


class NormalWishartRows(Gaussian):
    """Its weights are normal densities with the expected precisions, times a factor for each state.

    A row with nothing in it has weight one. An entry that is missing from any other row counts as
    one more unknown, which needs a `scale` of matrices, whatever the `kind`.

    Parameters
    ----------
    kind : {"full", "tied", "diag", "spherical"}
    letters : str
        What the M-step updates: "m" for means and beta, "c" for dof and scale.
    """

    prior: NormalWishart
    posterior: NormalWishart
    divergence: float
    _kind: str
    _letters: str
    _prior_log_determinants: Floats
    _weight_table: Floats

    def __init__(
        self, prior: NormalWishart, posterior: NormalWishart, kind: str, letters: str
    ) -> None:
        if prior.scale.ndim == 2:
            super().__init__(posterior.means, variances=posterior.covariances)
            logs = np.log(prior.scale).sum(1)
        else:
            super().__init__(posterior.means, covariances=posterior.covariances)
            logs = np.linalg.slogdet(prior.scale)[1]
        self._set(prior=prior, _kind=kind, _letters=letters, _prior_log_determinants=logs)
        self._believe(posterior)

    def _believe(self, posterior: NormalWishart) -> None:
        means, spreads = posterior.means, posterior.covariances
        if spreads.ndim == 2:
            table = diagonal.table(means, spreads)
            terms = _diagonal_terms(table, self.prior.means, self.prior.scale)
        else:
            table = np.hstack([_matrix_table(means, spreads), np.zeros((len(means), 1))])
            terms = _matrix_terms(table, self.prior.means, self.prior.scale)
        # The diagonal kernels add a row's peaks up, so the first column's can hold the log factor.
        log_factors = table[:, 2 if spreads.ndim == 2 else -1]
        prior = self.prior.beta, self.prior.dof, self._prior_log_determinants
        sizes = means.shape[1], 1 if self._kind == "tied" else len(means)
        divergence = _divergence(terms, posterior.beta, posterior.dof, prior, sizes, log_factors)
        self.__dict__.update(posterior=posterior, divergence=divergence, _weight_table=table)

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        densities, moments, width = super()._tile_kernels()
        return densities if self._spreads.ndim == 2 else _matrix_log_weights, moments, width

    def _table(self) -> Floats:
        self._weight_table.setflags(write=False)
        return self._weight_table

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        prior, (means, beta, dof, scale) = self.prior, self.posterior
        moments = Moments.of(self, sums)
        rows, scatter = moments.weights[:, :1], moments.second
        strength = prior.beta[:, None]
        if "m" in self._letters:
            beta = prior.beta + rows[:, 0]
            shifts = (moments.first + strength * (prior.means - means)) / beta[:, None]
            means = means + shifts
            scatter = scatter - moments.product(shifts, moments.first)
            scatter += moments.product(shifts * rows - moments.first, shifts)
        if "c" in self._letters:
            distances = means - prior.means
            scatter = scatter + moments.product(strength * distances, distances)
            dof = prior.dof + (rows.sum() if self._kind == "tied" else rows[:, 0])
            scale = prior.scale + self._constrained(scatter)
        copy = self._with()
        copy._believe(NormalWishart(means, beta, dof, scale))
        return copy

    def _constrained(self, scatter: Floats) -> Floats:
        """The sums of squares, pooled as the kind requires, and rid of rounding's faults."""
        is_diagonal = scatter.ndim == 2
        scatter = np.maximum(scatter, 0) if is_diagonal else (scatter + scatter.mT) / 2
        if self._kind in ("full", "tied"):
            return scatter.sum(0) if self._kind == "tied" else scatter
        squares = scatter if is_diagonal else scatter.diagonal(0, 1, 2)
        squares = squares.mean(1, keepdims=True) if self._kind == "spherical" else squares
        return squares if is_diagonal else squares[:, None] * np.eye(scatter.shape[1])


def _matrix_table(means: Floats, covariances: Floats) -> Floats:
    try:
        return matrices.table(means, covariances)
    except np.linalg.LinAlgError:
        raise ValueError(
            "scale_posterior_ became singular, as some columns of X determine another and "
            "scale_prior is nothing beside their variance; standardise X, or raise scale_prior"
        ) from None


@inner
def _matrix_log_weights(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """The log densities, plus the table's last column wherever a row has something in it."""
    full.log_densities(x, steps, table, tile, sums)
    for t in range(steps):
        is_seen = full.count_seen(x, t, full.count_columns(table)) > 0.0
        for k in range(len(table)):
            store(tile, t, k, load(tile, t, k) + where(is_seen, table[k, table.shape[1] - 1], 0.0))


@compiled
def _diagonal_terms(table: Floats, prior_means: Floats, prior_scale: Floats) -> Floats:
    """For each state log det Σ, the squared distance to the prior's mean, and tr(scale Σ⁻¹)."""
    terms = np.zeros((len(table), 3))
    for k in range(len(table)):
        for d in range(prior_means.shape[1]):
            variance = table[k, 4 * d + 3]
            terms[k, 0] += math.log(variance)
            terms[k, 1] += (table[k, 4 * d] - prior_means[k, d]) ** 2 / variance
            terms[k, 2] += prior_scale[k, d] / variance
    return terms


@compiled
def _matrix_terms(table: Floats, prior_means: Floats, prior_scale: Floats) -> Floats:
    """The same for full covariances, from each row of the W that has W'W = Σ⁻¹."""
    terms, columns = np.zeros((len(table), 3)), prior_means.shape[1]
    for k in range(len(table)):
        for i in range(columns):
            row, whitened = (i + 1) * columns + 1, 0.0
            for a in range(i + 1):
                whitened += table[k, row + a] * (table[k, a] - prior_means[k, a])
                for b in range(i + 1):
                    terms[k, 2] += table[k, row + a] * prior_scale[k, a, b] * table[k, row + b]
            terms[k, 0] -= 2 * math.log(table[k, row + i])
            terms[k, 1] += whitened * whitened
    return terms


@compiled
def _divergence(
    terms: Floats,
    beta: Floats,
    dof: Floats,
    prior: tuple[Floats, Floats, Floats],
    sizes: tuple[int, int],
    log_factors: Floats,
) -> float:
    """Also adds each state's log factor. `sizes` are D and the number of distinct precisions."""
    prior_beta, prior_dof, prior_log_determinants = prior
    columns, n_precisions = sizes
    divergence = 0.0
    for k in range(len(terms)):
        log_determinant, distance, trace = terms[k, 0], terms[k, 1], terms[k, 2]
        digammas = log_gammas = 0.0
        for i in range(columns):
            digammas += digamma((dof[k] - i) / 2)
            log_gammas += math.lgamma((prior_dof[k] - i) / 2) - math.lgamma((dof[k] - i) / 2)
        log_factors[k] += (digammas + columns * (math.log(2 / dof[k]) - 1 / beta[k])) / 2
        ratio = prior_beta[k] / beta[k]
        divergence += (columns * (ratio - 1 - math.log(ratio)) + prior_beta[k] * distance) / 2
        if k < n_precisions:
            growth = log_determinant + columns * math.log(dof[k]) - prior_log_determinants[k]
            divergence += ((dof[k] - prior_dof[k]) * digammas + prior_dof[k] * growth) / 2
            divergence += (trace - columns * dof[k]) / 2 + log_gammas
    return divergence
