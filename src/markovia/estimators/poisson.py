"""`PoissonHMM`."""

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats
from markovia.emissions import Poisson
from markovia.estimators.arguments import Seed, as_prior, as_shaped
from markovia.estimators.base import Draw, Estimator, Update
from markovia.sequences import Sequences


class PoissonHMM(Estimator):
    """Each state emits independent counts.

    `markovia.estimators.base.Estimator` describes the other arguments and the methods.

    Parameters
    ----------
    lambdas_prior, lambdas_weight : float or array, (K, n_features)
        With n rows in all, a state's mean count m becomes (prior + n m) / (weight + n).

    Attributes
    ----------
    lambdas_ : ndarray, (K, n_features)
    """

    _attributes = Estimator._attributes | {"l": "lambdas_"}
    _draws_on = True

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        lambdas_prior: ArrayLike = 0.0,
        lambdas_weight: ArrayLike = 0.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 10,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
        implementation: str = "log",
        *,
        by: str | int | None = None,
    ) -> None:
        self._store(locals())

    def _start(self, data: Sequences, letters: set[str]) -> None:
        counts = Poisson.start(data, 1)._encode(data)
        shape = (self.n_components, counts.shape[1])
        seen = counts[counts == counts]
        mean = seen.mean() or 1.0
        variance = seen.var() or mean
        random = self._own_random()
        # Overdispersed counts give a gamma so skewed that a draw may underflow to zero.
        self.lambdas_ = np.maximum(random.gamma(mean**2 / variance, variance / mean, shape), 1e-300)

    def _emission(self) -> Poisson:
        return Poisson(as_shaped("lambdas_", np.atleast_2d(self.lambdas_), (self.n_components, -1)))

    def _prepare(self, emission: Poisson, n_rows: int) -> tuple[Poisson, Update]:
        prior = as_prior("lambdas_prior", self.lambdas_prior, emission.rates.shape)
        weight = as_prior("lambdas_weight", self.lambdas_weight, emission.rates.shape)
        offset, factor = prior / (weight + n_rows), n_rows / (weight + n_rows)

        def update(current: Poisson, sums: Floats) -> Poisson:
            return current._with(rates=offset + factor * current._m_step(sums).rates)

        return emission, update

    def _keep(self, emission: Poisson) -> None:
        self.lambdas_, self.n_features = emission.rates.copy(), emission.rates.shape[1]

    def _sampler(self, emission: Poisson, random: np.random.RandomState) -> Draw:
        return lambda state: random.poisson(emission.rates[state])
