"""`VariationalGaussianHMM`."""

import math

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, check_choice
from markovia.emissions.gaussian.matrices import are_definite
from markovia.estimators import normals
from markovia.estimators.arguments import Seed, as_shaped
from markovia.estimators.gaussian import GaussianHMM
from markovia.estimators.variational.base import VariationalEstimator
from markovia.estimators.variational.normal_wishart import NormalWishart, NormalWishartRows
from markovia.sequences import Sequences

_SCALE = 1e-3  # hmmlearn's default on the diagonal of `scale_prior`, and its addition to the start


class VariationalGaussianHMM(VariationalEstimator, GaussianHMM):
    """A `GaussianHMM` that learns a posterior for its parameters, by variational Bayes.

    A state's precision matrix Λ is Wishart(dof, scale⁻¹), and given that, its mean is normal about
    `means` with precision beta · Λ. `markovia.estimators.variational.base.VariationalEstimator`
    describes the other arguments.

    Parameters
    ----------
    covariance_type : {"full", "tied", "diag", "spherical"}
    means_prior : float or array, (K, D), optional
        By default the mean of `X`.
    beta_prior : float or array, (K,), optional
        The number of rows that `means_prior` is worth; by default 1.
    dof_prior : float or array, (K,), optional
        Above D - 1, and by default D. One number if "tied".
    scale_prior : float or array, optional
        (K, D, D) if "full", (D, D) if "tied", (K, D) if "diag" and (K,) if "spherical". One number
        stands for a diagonal, by default 0.001.

    Attributes
    ----------
    means_prior_, beta_prior_, dof_prior_, scale_prior_ : ndarray
    means_posterior_, beta_posterior_, dof_posterior_, scale_posterior_ : ndarray
        Shaped like the arguments.
    means_ : ndarray, (K, D)
        The same as `means_posterior_`.
    covars_ : ndarray, (K, D, D)
        The inverses of the expected precisions.
    """

    _emission_letters = "mc"

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "full",
        startprob_prior: ArrayLike | None = None,
        transmat_prior: ArrayLike | None = None,
        means_prior: ArrayLike | None = None,
        beta_prior: ArrayLike | None = None,
        dof_prior: ArrayLike | None = None,
        scale_prior: ArrayLike | None = None,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 100,
        tol: float = 1e-6,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
        *,
        by: str | int | None = None,
    ) -> None:
        self._store(locals())

    @property
    def means_(self) -> Floats:
        """The posterior means."""
        return self.means_posterior_

    @means_.setter
    def means_(self, means: Floats) -> None:
        self.means_posterior_ = means

    def _shapes(self, columns: int) -> dict[str, tuple[int, ...]]:
        """Those of the attributes, under the names of `NormalWishart`."""
        count, kind = self.n_components, self.covariance_type
        check_choice("covariance_type", kind, normals.COVARIANCE_TYPES)
        each = () if kind == "tied" else (count,)
        scale = {"spherical": (), "diag": (columns,)}.get(kind, (columns, columns))
        return {"means": (count, columns), "beta": (count,), "dof": each, "scale": (*each, *scale)}

    def _start_emission(self, data: Sequences) -> None:
        rows, count, kind = normals.complete_rows(data), self.n_components, self.covariance_type
        shapes = self._shapes(columns := rows.shape[1])
        centre = rows.mean(0) if self._needs("m", "means_prior_") else 0.0
        self._start_prior("m", "means_prior", centre, shapes["means"])
        self._start_prior("m", "beta_prior", 1.0, shapes["beta"])
        self._start_prior("c", "dof_prior", float(columns), shapes["dof"])
        is_diagonal = self._needs("c", "scale_prior_") and not np.ndim(self.scale_prior)
        self._start_prior("c", "scale_prior", _SCALE, shapes["scale"])
        if is_diagonal and kind in ("full", "tied"):
            self.scale_prior_: Floats = self.scale_prior_ * np.eye(columns)

        letters = {"means": "m", "beta": "m", "dof": "c", "scale": "c"}
        needed = [name for name, own in letters.items() if self._needs(own, f"{name}_posterior_")]
        if not needed:
            return
        centres, clusters = normals.clustered(rows, count, self.random_state)
        sizes = np.array([len(cluster) for cluster in clusters], np.float64)
        sizes *= len(rows) / sizes.sum()
        dof = np.maximum(sizes.sum() if kind == "tied" else sizes, columns)
        dof = dof if "dof" in needed else self._above("dof_posterior_", shapes["dof"])
        broad = normals.broad_covariance(rows, _SCALE)
        spread = {"spherical": broad.mean(), "diag": broad.diagonal()}.get(kind, broad)
        start = NormalWishart(centres, np.maximum(sizes, 1), dof, np.multiply.outer(dof, spread))
        for name in needed:
            setattr(self, f"{name}_posterior_", getattr(start, name))

    def _factor(self, data: Sequences) -> NormalWishartRows:
        missing, kind = np.isnan(data.numbers()), self.covariance_type
        columns = missing.shape[1]
        has_gaps = missing.any() and (missing.any(1) != missing.all(1)).any()
        as_matrices = bool(columns > 1 and (has_gaps or kind in ("full", "tied")))
        prior, posterior = (self._read(own, columns, as_matrices) for own in ("prior", "posterior"))
        return NormalWishartRows(prior, posterior, kind, "".join(self.params))

    def _read(self, which: str, columns: int, as_matrices: bool) -> NormalWishart:
        """The prior or the posterior, checked, with a dof and a scale for each state."""
        count, shapes = self.n_components, self._shapes(columns)
        means = as_shaped(name := f"means_{which}_", getattr(self, name), shapes["means"]).copy()
        beta = self._above(f"beta_{which}_", shapes["beta"])
        dof = self._above(f"dof_{which}_", shapes["dof"], columns - 1) * np.ones(count)
        name = f"scale_{which}_"
        if self.covariance_type in ("diag", "spherical"):
            scale = self._above(name, shapes["scale"]).reshape(count, -1) * np.ones(columns)
            scale = scale[:, None] * np.eye(columns) if as_matrices else scale
            return NormalWishart(means, beta, dof, scale)
        scale = as_shaped(name, getattr(self, name), shapes["scale"]) * np.ones((count, 1, 1))
        if not (np.allclose(scale, scale.mT, atol=1e-8 * abs(scale).max()) and are_definite(scale)):
            raise ValueError(f"{name} is not valid; give symmetric, positive definite matrices")
        return NormalWishart(means, beta, dof, scale if as_matrices else scale[:, 0])

    def _keep_factor(self, factor: NormalWishartRows) -> None:
        kind = self.covariance_type
        for which, own in ("prior", factor.prior), ("posterior", factor.posterior):
            dof = float(own.dof[0]) if kind == "tied" else own.dof.copy()
            values = own.means.copy(), own.beta.copy(), dof, _as_attribute(own.scale, kind)
            for name, value in zip(own._fields, values, strict=True):
                setattr(self, f"{name}_{which}_", value)
        self._covars_ = _as_attribute(factor.posterior.covariances, kind)

    def _omitted_constant(self, data: Sequences) -> float:
        return -np.count_nonzero(~np.isnan(data.numbers())) * math.log(2 * math.pi) / 2


def _as_attribute(spreads: Floats, kind: str) -> Floats:
    """(K, D) diagonals or (K, D, D) matrices, in the shape of `scale_posterior_`."""
    if kind in ("full", "tied"):
        stack = spreads if spreads.ndim == 3 else spreads[:, None]
        return (stack[0] if kind == "tied" else stack).copy()
    diagonals = spreads if spreads.ndim == 2 else spreads.diagonal(0, 1, 2)
    return (diagonals[:, 0] if kind == "spherical" else diagonals).copy()
