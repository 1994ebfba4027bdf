"""A regression on the rows before."""

from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np

from markovia.checks import Floats, Integers, as_count, as_list, as_states, check_memory
from markovia.emissions.regression import kernels
from markovia.emissions.regression.family import Names, Regression
from markovia.sequences import Sequences


class Autoregressive(Regression):
    """Each state emits intercept + coefficients · the last p rows + normal noise, in one column.

    Lags never reach into another sequence. A row that lacks one of its lags counts as missing, so
    the likelihood is conditional on the first p rows of each sequence and the p after each gap.

    Parameters
    ----------
    intercepts : array, (K,)
    coefficients : array, (K, p + C), or (K,) for one lag
        Those of the previous row come first, and those of any covariates last.
    variances : array, (K,), or one number that the states share
    covariates : list of C names, optional
    shared : list of "intercept", "coefficients" and "variance"
        What learning keeps equal across the states.
    """

    def _name_regressors(self, count: int, names: list[Hashable] | None) -> None:
        if (order := count - len(names or ())) < 1:
            raise ValueError(
                f"coefficients has {count} columns; give one for each lag and each covariate"
            )
        super()._name_regressors(count - order, names)
        self._set(_n_lags=order)

    @property
    def order(self) -> int:
        """The number of lags, p."""
        return self._n_lags

    @classmethod
    def start(
        cls,
        data: Sequences,
        n_states: int,
        *,
        order: int = 1,
        covariates: Names = None,
        shared: Iterable[str] = (),
    ) -> Self:
        longest = int(data.lengths.max())
        if as_count("order", order, 1) >= longest:
            raise ValueError(
                f"order is {order}, but the longest sequence has {longest} rows; use fewer lags"
            )
        names = as_list(covariates)
        check_memory("the lags' products", (n_states, order, order), "use fewer lags")
        return cls._pooled_start(data, n_states, order + len(names or ()), names, shared)

    def mean(self, covariates: Floats | None = None) -> Floats:
        raise NotImplementedError("Autoregressive has no mean apart from the rows before")

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        """One sequence. Lags before it are the first state's stationary mean, or else 0."""
        states = as_states(states, self.n_states)
        lags = self._slopes[:, : self.order].copy()
        rows = np.append(np.zeros(self.order), super().sample(states, covariates, rng))
        for first in states[:1]:
            if (np.abs(np.roots([1, *-lags[first]])) < 1 - 1e-9).all():
                drift = self.intercepts[first]
                if self._n_covariates:
                    slopes = self._slopes[first, self.order :]
                    drift += self._covariate_table(covariates)[0] @ slopes
                rows[: self.order] = drift / (1 - lags[first].sum())
        kernels.recursion(rows, np.array(states), lags)
        return rows[self.order :]

    def _encode(self, data: Sequences) -> np.ndarray:
        plain, order = super()._encode(data), self.order
        check_memory("the lags", (len(plain), order), "use fewer lags")
        rows = np.zeros((len(plain), order + plain.shape[1]))
        rows[:, order + 1 :] = plain[:, 1:]
        response = np.nan_to_num(plain[:, 0])
        for lag in range(1, min(order + 1, len(rows))):
            rows[lag:, lag] = response[:-lag]
        # For each row, where its run of values began: after a gap, or with its sequence.
        places = np.arange(len(rows))
        began = np.where(np.isnan(plain[:, 0]), places + 1, 0)
        began[data.bounds[:-1]] = np.maximum(began[data.bounds[:-1]], data.bounds[:-1])
        rows[:, 0] = np.where(places - np.maximum.accumulate(began) >= order, response, np.nan)
        return rows

    def _count_rows(self, values: np.ndarray) -> int | None:
        return int(np.count_nonzero(values[:, 0] == values[:, 0]))
