"""`VariationalCategoricalHMM`."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from markovia.checks import as_count, check_memory
from markovia.emissions import Categorical
from markovia.estimators.arguments import Seed
from markovia.estimators.categorical import CategoricalHMM, count_symbols
from markovia.estimators.variational.base import VariationalEstimator, random_counts
from markovia.estimators.variational.dirichlet import DirichletSymbols, mean_of
from markovia.sequences import Sequences


class VariationalCategoricalHMM(VariationalEstimator, CategoricalHMM):
    """A `CategoricalHMM` that learns a posterior for its parameters, by variational Bayes.

    `markovia.estimators.variational.base.VariationalEstimator` describes the other arguments.

    Parameters
    ----------
    emissionprob_prior : float or array, (K, n_features), optional
        Dirichlet concentrations; by default 1 / `n_features`.
    n_features : int, optional
        The number of symbols. By default, `fit` sets it from the largest in `X`.

    Attributes
    ----------
    emissionprob_prior_, emissionprob_posterior_ : ndarray, (K, n_features)
        Dirichlet concentrations.
    emissionprob_ : ndarray, (K, n_features)
        The posterior means.
    """

    _emission_letters = "e"
    _draws_on = False

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike | None = None,
        transmat_prior: ArrayLike | None = None,
        emissionprob_prior: ArrayLike | None = None,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 100,
        tol: float = 1e-6,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        *,
        by: str | int | None = None,
    ) -> None:
        self._store(locals())

    def _start_emission(self, data: Sequences) -> None:
        size = self._alphabet_size(data) if self.n_features is None else self.n_features
        shape = self.n_components, as_count("n_features", size, 1)
        check_memory("emissionprob_", shape, "number the symbols from 0 without gaps")
        self.n_features = size
        self._start_prior("e", "emissionprob_prior", 1 / size, shape)
        if self._needs("e", "emissionprob_posterior_"):
            random = check_random_state(self.random_state)
            prior = self._above("emissionprob_prior_", shape)
            self.emissionprob_posterior_ = random_counts(random, prior, len(data.values))

    def _alphabet_size(self, data: Sequences) -> int:
        for name in ("emissionprob_posterior_", "emissionprob_prior_"):
            if not self._needs("e", name):
                return np.atleast_2d(getattr(self, name)).shape[-1]
        if np.ndim(self.emissionprob_prior) and (size := np.shape(self.emissionprob_prior)[-1]) > 1:
            return size
        return count_symbols(data)

    def _factor(self, data: Sequences) -> DirichletSymbols:
        size = as_count("n_features", self.n_features, 1)
        prior, posterior = self._dirichlets("emissionprob", (self.n_components, size))
        codes = Categorical(mean_of(posterior))._encode(data).ravel()
        occurrences = np.bincount(codes.astype(np.intp, copy=False), minlength=size)[:size]
        return DirichletSymbols(prior, posterior, occurrences.astype(np.float64))

    def _keep_factor(self, factor: DirichletSymbols) -> None:
        self._keep_dirichlet("emissionprob", factor)
