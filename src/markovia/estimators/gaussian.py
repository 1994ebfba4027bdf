"""`GaussianHMM`."""

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, as_numbers, check_choice
from markovia.emissions import Gaussian
from markovia.estimators import normals
from markovia.estimators.arguments import Seed, as_prior, as_shaped, is_constant
from markovia.estimators.base import Draw, Estimator, Update
from markovia.sequences import Sequences


class GaussianHMM(Estimator):
    """Each state emits normally distributed rows of D = `n_features` columns.

    `markovia.estimators.base.Estimator` describes the other arguments and the methods.

    Parameters
    ----------
    covariance_type : {"diag", "spherical", "full", "tied"}
    min_covar : float
        Added to the variances that `fit` starts from.
    means_prior, means_weight : float or array
        Each state's mean is pulled towards `means_prior`, as if by `means_weight` rows.
    covars_prior : float or array
        Added to each entry of a state's sum of squares.
    covars_weight : float
        Its excess over 1, or over D for "full" and "tied", is added to the number of rows.

    Attributes
    ----------
    means_ : ndarray, (K, D)
    covars_ : ndarray, (K, D, D)
        It can also be assigned as (K,) if "spherical", (K, D) if "diag" and (D, D) if "tied".
    """

    _attributes = Estimator._attributes | {"m": "means_", "c": "_covars_"}

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float = 1e-3,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0,
        means_weight: ArrayLike = 0,
        covars_prior: ArrayLike = 1e-2,
        covars_weight: ArrayLike = 1,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 10,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
        *,
        by: str | int | None = None,
    ) -> None:
        self._store(locals())

    @property
    def covars_(self) -> Floats:
        """A full matrix for each state, whatever the `covariance_type`."""
        columns = np.shape(self.means_)[-1] if hasattr(self, "means_") else None
        spreads = self._spreads(self._covars_, columns)
        return spreads[:, None] * np.eye(spreads.shape[1]) if spreads.ndim == 2 else spreads.copy()

    @covars_.setter
    def covars_(self, covars: ArrayLike) -> None:
        covars = as_numbers("covars_", covars)
        if covars.ndim == 3 and covars.size and self.covariance_type != "full":
            if self.covariance_type == "tied":
                covars = covars[0] if (covars == covars[0]).all() else covars
            elif np.count_nonzero(covars) == np.count_nonzero(covars.diagonal(0, 1, 2)):
                covars = covars.diagonal(0, 1, 2)
        spreads = self._spreads(covars, None)
        normals.as_gaussian(np.zeros(spreads.shape[:2]), spreads)
        self._covars_ = covars.copy()

    def _spreads(self, covars: Floats, columns: int | None) -> Floats:
        """(K, D) variances or (K, D, D) covariances."""
        kind = self.covariance_type
        check_choice("covariance_type", kind, normals.COVARIANCE_TYPES)
        count = self.n_components
        if kind == "spherical" and covars.shape in ((count,), (count, 1)):
            return covars.reshape(count, 1).repeat(columns or 1, 1)
        d = columns or (covars.shape[-1] if covars.ndim > 1 else -1)
        shape = {"full": (count, d, d), "tied": (d, d)}.get(kind, (count, d))
        covars = covars if covars.shape == shape else as_shaped(f"{kind} covars_", covars, shape)
        return covars[None].repeat(count, 0) if kind == "tied" else covars

    def _start(self, data: Sequences, letters: set[str]) -> None:
        rows, count = normals.complete_rows(data), self.n_components
        if "m" in letters:
            self.means_ = normals.clustered(rows, count, self.random_state)[0]
        if "c" in letters:
            broad = normals.broad_covariance(rows, self.min_covar)
            own = {"spherical": broad.mean(), "diag": broad.diagonal()}
            self.covars_ = [own.get(self.covariance_type, broad)] * count

    def _emission(self) -> Gaussian:
        means = as_shaped("means_", self.means_, (self.n_components, -1))
        self.n_features = means.shape[1]
        spreads = self._spreads(self._covars_, self.n_features)
        return normals.as_gaussian(means, spreads, spherical=self.covariance_type == "spherical")

    def _n_parameters(self) -> int:
        k, d = np.shape(self.means_)
        sizes = {"spherical": k, "diag": k * d, "tied": d * (d + 1) // 2}
        return k * k - 1 + k * d + sizes.get(self.covariance_type, k * sizes["tied"])

    def _prepare(self, emission: Gaussian, n_rows: int) -> tuple[Gaussian, Update]:
        kind = self.covariance_type
        count, columns = emission.means.shape
        centre = as_prior("means_prior", self.means_prior, (count, columns), signed=True)
        matrices = emission._spreads.ndim == 3
        strength = as_prior("means_weight", self.means_weight, (count, 1 if matrices else columns))
        strength = None if is_constant(strength, 0) else strength
        shapes = {"full": (count, columns, columns), "tied": (columns, columns)}
        shape = shapes.get(kind, (count, columns))
        prior = as_prior("covars_prior", self.covars_prior, shape, signed=True)
        if kind == "full" and not matrices and type(prior) is not float:
            prior = prior[:, 0]
        extra = as_prior("covars_weight", self.covars_weight, (), signed=True)
        extra = max(extra - (columns if kind in ("full", "tied") else 1), 0)

        def update(current: Gaussian, sums: Floats) -> Gaussian:
            moments = normals.Moments.of(current, sums)
            means = current._centres
            scatter, counts = moments.second, moments.counts
            if "m" in self.params:
                shifts = moments.shifts(None if strength is None else centre - means, strength)
                means = means + shifts
                scatter = scatter - moments.product(shifts, moments.first)
                if strength is not None:
                    scatter += moments.product(shifts * moments.weights - moments.first, shifts)
            if "c" not in self.params:
                return current._with(_centres=means)
            if strength is not None:
                scatter = scatter + moments.product(strength * (means - centre), means - centre)
            if kind == "tied":
                scatter, counts = scatter.sum(0), counts.sum(0)
            scatter, counts = scatter + prior, counts + extra if extra else counts
            if kind == "spherical":
                scatter, counts = scatter.mean(1, keepdims=True), counts.mean(1, keepdims=True)
            return normals.with_estimates(current, means, scatter, counts)

        return normals.floor_below_prior(emission, prior, n_rows), update

    def _keep(self, emission: Gaussian) -> None:
        kind = self.covariance_type
        self.means_ = emission.means.copy()
        spreads = emission.covariances if kind in ("full", "tied") else emission._spreads
        self._covars_ = (spreads[0] if kind == "tied" else spreads).copy()

    def _sampler(self, emission: Gaussian, random: np.random.RandomState) -> Draw:
        return normals.sampler(emission, random)
