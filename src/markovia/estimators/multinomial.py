"""`MultinomialHMM`."""

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import as_count
from markovia.emissions import Multinomial
from markovia.estimators.arguments import Seed, as_prior, as_probabilities
from markovia.estimators.base import Draw, Estimator, Update
from markovia.estimators.categorical import random_rows
from markovia.sequences import Sequences


class MultinomialHMM(Estimator):
    """Each state emits the counts of `n_features` outcomes. A row is scored given its total.

    `markovia.estimators.base.Estimator` describes the other arguments and the methods.

    Parameters
    ----------
    n_trials : int or array, (n_samples,), optional
        The rows' totals, which `fit` checks. `sample` needs one total, from here or from the fit.

    Attributes
    ----------
    emissionprob_ : ndarray, (K, n_features)
    """

    _attributes = Estimator._attributes | {"e": "emissionprob_"}
    _draws_on = True
    _totals: tuple[float, ...] = ()  # the least and the greatest that `fit` saw

    def __init__(
        self,
        n_components: int = 1,
        n_trials: ArrayLike | None = None,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 10,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        *,
        by: str | int | None = None,
    ) -> None:
        self._store(locals())

    def _split(self, table: np.ndarray, lengths: ArrayLike | None) -> Sequences:
        if table.shape[1] == 1:
            raise ValueError(
                "X has one column, but MultinomialHMM takes a column of counts for each outcome; "
                "for symbols use CategoricalHMM"
            )
        return super()._split(table, lengths)

    def _initialise(self, data: Sequences) -> None:
        counts = data.numbers()
        totals = counts @ np.ones(counts.shape[1])
        if self.n_trials is not None:
            trials = as_prior("n_trials", self.n_trials, totals.shape)
            if data.positions is not None and np.ndim(trials):
                trials = trials[np.argsort(data.positions)]
            wrong = np.abs(totals - trials) > 0
            if wrong.any():
                row = int(wrong.argmax())
                raise ValueError(
                    f"the counts at {data.place(row)} sum to {totals[row]:g}, unlike n_trials; "
                    "for totals that vary, use n_trials=None"
                )
        self._totals = np.fmin.reduce(totals), np.fmax.reduce(totals)
        super()._initialise(data)

    def _start(self, data: Sequences, letters: set[str]) -> None:
        self.emissionprob_ = random_rows(self, data.values.shape[1])

    def _emission(self) -> Multinomial:
        rows = np.atleast_2d(self.emissionprob_)
        self.n_features = rows.shape[1]
        return Multinomial(as_probabilities("emissionprob_", rows, (self.n_components, -1)))

    def _prepare(self, emission: Multinomial, n_rows: int) -> tuple[Multinomial, Update]:
        return emission, lambda current, sums: current._m_step(sums)

    def _keep(self, emission: Multinomial) -> None:
        self.emissionprob_ = emission.probabilities.copy()

    def _sampler(self, emission: Multinomial, random: np.random.RandomState) -> Draw:
        totals = np.unique(self._totals if self.n_trials is None else self.n_trials)
        if len(totals) != 1 or not totals[0] % 1 == 0:
            raise ValueError(
                "sampling needs one total for all rows; set n_trials to a whole number"
            )
        trials = as_count("n_trials", int(totals[0]), 0)
        return lambda state: random.multinomial(trials, emission.probabilities[state])
