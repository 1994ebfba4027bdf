"""`GMMHMM`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from markovia.checks import Floats, as_count, check_choice
from markovia.emissions import Mixture
from markovia.estimators import arguments, normals
from markovia.estimators.arguments import Seed, as_prior, as_probabilities, as_shaped
from markovia.estimators.base import Draw, Estimator, Update, chooser
from markovia.sequences import Sequences


class GMMHMM(Estimator):
    """Each state emits rows of D = `n_features` columns from a mixture of normal distributions.

    `markovia.estimators.base.Estimator` describes the other arguments and the methods.

    Parameters
    ----------
    n_mix : int
        The number of components in each state, M.
    covariance_type : {"diag", "spherical", "full", "tied"}
        With "tied", the components of one state share a matrix.
    min_covar : float
        Added to the variances that `fit` starts from.
    weights_prior : float or array, (K, M)
        Dirichlet concentrations; 1 is no prior.
    means_prior, means_weight : float or array, (K, M, D) and (K, M)
        Each component's mean is pulled towards `means_prior`, as if by `means_weight` rows.
    covars_prior, covars_weight : float or array, optional
        The scale matrix and degrees of freedom of an inverse Wishart prior for "full" and "tied";
        the shape and scale of an inverse gamma prior otherwise.

    Attributes
    ----------
    weights_ : ndarray, (K, M)
    means_ : ndarray, (K, M, D)
    covars_ : ndarray
        (K, M) if "spherical", (K, M, D) if "diag", (K, M, D, D) if "full" and (K, D, D) if "tied".
    """

    _attributes = Estimator._attributes | {"m": "means_", "c": "covars_", "w": "weights_"}

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float = 1e-3,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        weights_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0.0,
        means_weight: ArrayLike = 0.0,
        covars_prior: ArrayLike | None = None,
        covars_weight: ArrayLike | None = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: Seed = None,
        n_iter: int = 10,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "log",
        *,
        by: str | int | None = None,
    ) -> None:
        self._store(locals())

    def _covars_shape(self, d: int) -> tuple[int, ...]:
        check_choice("covariance_type", self.covariance_type, normals.COVARIANCE_TYPES)
        k, m = self.n_components, as_count("n_mix", self.n_mix, 1)
        shapes = {"spherical": (k, m), "diag": (k, m, d), "full": (k, m, d, d), "tied": (k, d, d)}
        return shapes[self.covariance_type]

    def _per_component(self, array: ArrayLike, d: int) -> Floats:
        """From the shape of `covars_` to (K × M, D), or (K × M, D, D) for matrices with D > 1."""
        array = np.broadcast_to(array, self._covars_shape(d))
        kind = self.covariance_type
        if kind in ("spherical", "tied"):
            array = array.repeat(d, 1) if kind == "spherical" else array.repeat(self.n_mix, 0)
        return array.reshape((-1, d, d) if kind in ("full", "tied") and d > 1 else (-1, d))

    def _start(self, data: Sequences, letters: set[str]) -> None:
        rows, size = normals.complete_rows(data), self.n_mix
        shape = self._covars_shape(rows.shape[1])
        broad = normals.broad_covariance(rows, self.min_covar)
        if "w" in letters:
            self.weights_ = np.full((self.n_components, size), 1 / size)
        if "m" in letters:
            centres, groups = normals.clustered(rows, self.n_components, self.random_state)
            scattered = check_random_state(self.random_state).multivariate_normal

            def means_of(group: Floats) -> Floats:
                if len(group) < size:
                    return scattered(centres.mean(0), broad, size)
                return normals.clustered(group, size, self.random_state)[0]

            self.means_ = np.array([means_of(group) for group in groups])
        if "c" in letters:
            own = {"spherical": broad.mean(), "diag": broad.diagonal()}
            self.covars_ = np.full(shape, own.get(self.covariance_type, broad))

    def _emission(self) -> Mixture:
        shape = self.n_components, self.n_mix
        means = as_shaped("means_", self.means_, (*shape, -1))
        self.n_features = d = means.shape[2]
        spreads = self._per_component(as_shaped("covars_", self.covars_, self._covars_shape(d)), d)
        spherical = self.covariance_type == "spherical"
        components = normals.as_gaussian(means.reshape(-1, d), spreads, spherical=spherical)
        return Mixture(as_probabilities("weights_", self.weights_, shape), components)

    def _n_parameters(self) -> int:
        k, m, d = np.shape(self.means_)
        sizes = {"spherical": m, "diag": m * d, "tied": d * (d + 1) // 2}
        return k * k - 1 + k * (m - 1 + m * d + sizes.get(self.covariance_type, m * sizes["tied"]))

    def _covariance_prior(self, d: int) -> tuple[Floats, Floats]:
        """What the prior adds to each component's scatter and count, once these are pooled."""
        kind, size, shape = self.covariance_type, self.n_mix, self._covars_shape(d)

        def given(name: str, default: float, shape: tuple[int, ...]) -> Any:
            value = getattr(self, name)
            return as_prior(name, default if value is None else value, shape, signed=True)

        if kind in ("full", "tied"):
            offset = d + 1 + (size if kind == "tied" else 1)
            scatter = given("covars_prior", 0, shape)
            count = given("covars_weight", -offset, shape[:-2]) + offset
            count = np.asarray(count)[..., None, None]
        else:
            columns = d if kind == "spherical" else 1
            default = -1 - (size if kind == "spherical" else 1) / 2
            scatter = 2 * given("covars_weight", 0, shape)
            count = 2 * given("covars_prior", default, shape) + 2 + columns
        return self._per_component(scatter, d), self._per_component(count, d)

    def _pooled(self, array: Floats) -> Floats:
        """Summed over the entries that share a variance."""
        if self.covariance_type == "tied":
            grouped = array.reshape(self.n_components, self.n_mix, *array.shape[1:])
            return grouped.sum(1).repeat(self.n_mix, 0)
        return array.sum(1, keepdims=True) if self.covariance_type == "spherical" else array

    def _prepare(self, emission: Mixture, n_rows: int) -> tuple[Mixture, Update]:
        shape = emission.weights.shape
        count, d = emission.components.means.shape
        dirichlet = arguments.as_dirichlet(
            "weights_prior", self.weights_prior, np.ones(shape, bool)
        )
        centre = as_prior("means_prior", self.means_prior, (*shape, d), signed=True)
        centre = np.full((*shape, d), centre).reshape(count, d)
        strength = np.full(shape, as_prior("means_weight", self.means_weight, shape)).reshape(-1, 1)
        prior, extra = self._covariance_prior(d)

        def update(current: Mixture, sums: Floats) -> Mixture:
            weights, part = current.weights, current.components
            moments = normals.Moments.of(part, sums[0, count:].reshape(count, -1))
            if "w" in self.params:
                counts = arguments.with_dirichlet(current, "weights", dirichlet, sums)[0, :count]
                weights = current._own_m_step(counts)["weights"]
            means = part.means
            if "m" in self.params:
                means = means + moments.shifts(centre - means, strength)
            if "c" not in self.params:
                return current._with(weights=weights, _parts=(part._with(_centres=means),))
            # The scatter stays about the old means, as in hmmlearn. Such a step still gains.
            scatter = moments.second + moments.product(strength * (means - centre), means - centre)
            scatter, counts = self._pooled(scatter) + prior, self._pooled(moments.counts) + extra
            part = normals.with_estimates(part, means, scatter, counts)
            return current._with(weights=weights, _parts=(part,))

        components = normals.floor_below_prior(emission.components, prior, n_rows)
        return emission._with(_parts=(components,)), update

    def _keep(self, emission: Mixture) -> None:
        kind, spreads = self.covariance_type, emission.components._spreads
        self.weights_, self.means_ = emission.weights.copy(), emission.means.copy()
        spreads = {"spherical": spreads[:, 0], "tied": spreads[:: self.n_mix]}.get(kind, spreads)
        self.covars_ = spreads.reshape(self._covars_shape(self.n_features)).copy()

    def _sampler(self, emission: Mixture, random: np.random.RandomState) -> Draw:
        choose = chooser(emission.weights, random)
        draw = normals.sampler(emission.components, random)
        return lambda state: draw(state * self.n_mix + choose(state))
