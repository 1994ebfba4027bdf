"""`CategoricalHMM`."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, as_count, check_memory
from markovia.emissions import Categorical
from markovia.estimators import arguments
from markovia.estimators.base import Draw, Estimator, Update, chooser
from markovia.sequences import Sequences


class CategoricalHMM(Estimator):
    """Each state emits one of the integers 0 to `n_features` - 1. `X` has shape (n_samples, 1).

    `markovia.estimators.base.Estimator` describes the other arguments and the methods.

    Parameters
    ----------
    emissionprob_prior : float or array, (K, n_features)
        Dirichlet concentrations; 1 is no prior.
    n_features : int, optional
        The number of symbols. By default, `fit` sets it from the largest in `X`.

    Attributes
    ----------
    emissionprob_ : ndarray, (K, n_features)
    """

    _attributes = Estimator._attributes | {"e": "emissionprob_"}
    _draws_on = True
    n_features: int | None

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        *,
        emissionprob_prior: ArrayLike = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: arguments.Seed = None,
        n_iter: int = 10,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        by: str | int | None = None,
    ) -> None:
        self._store(locals())

    def _split(self, table: np.ndarray, lengths: ArrayLike | None) -> Sequences:
        if (width := table.shape[1]) > 1:
            message = f"X has shape {table.shape} and is read row after row; give it one column"
            warnings.warn(message, DeprecationWarning, stacklevel=4)
            table = table.reshape(-1, 1)
            lengths = None if lengths is None else np.multiply(lengths, width)
        return super()._split(table, lengths)

    def _start(self, data: Sequences, letters: set[str]) -> None:
        size = count_symbols(data) if self.n_features is None else self.n_features
        self.emissionprob_ = random_rows(self, as_count("n_features", size, 1))

    def _emission(self) -> Categorical:
        shape = self.n_components, -1 if self.n_features is None else self.n_features
        rows = np.atleast_2d(self.emissionprob_)
        return Categorical(arguments.as_probabilities("emissionprob_", rows, shape))

    def _prepare(self, emission: Categorical, n_rows: int) -> tuple[Categorical, Update]:
        everywhere = np.ones(emission.probabilities.shape, bool)
        prior = arguments.as_dirichlet("emissionprob_prior", self.emissionprob_prior, everywhere)

        def update(current: Categorical, sums: Floats) -> Categorical:
            return current._m_step(arguments.with_dirichlet(current, "probabilities", prior, sums))

        return emission, update

    def _keep(self, emission: Categorical) -> None:
        self.emissionprob_ = emission.probabilities.copy()
        self.n_features = self.emissionprob_.shape[1]

    def _sampler(self, emission: Categorical, random: np.random.RandomState) -> Draw:
        return chooser(emission.probabilities, random)


def count_symbols(data: Sequences) -> int:
    """One more than the largest."""
    symbols = data.values if data.values.dtype.kind in "iu" else data.numbers()
    data.require(~(symbols < 0), "a symbol is a whole number, 0 or more")
    return int(np.nan_to_num(np.fmax.reduce(symbols, None))) + 1


def random_rows(estimator: Estimator, size: int) -> Floats:
    """A start for `emissionprob_`."""
    shape = estimator.n_components, size
    check_memory("emissionprob_", shape, "number the symbols from 0 without gaps")
    rows = estimator._own_random().random_sample(shape)
    return rows / rows.sum(1, keepdims=True)
