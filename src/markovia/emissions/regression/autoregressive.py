"""A regression on the rows before."""

from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np

from markovia.checks import (
    Floats,
    Integers,
    as_count,
    as_list,
    as_states,
    check_choice,
    check_memory,
)
from markovia.components.public import Family
from markovia.emissions.regression import kernels
from markovia.emissions.regression.family import Names, Regression
from markovia.emissions.regression.lags import has_lags
from markovia.emissions.regression.vector import VectorRegression
from markovia.sequences import Sequences


class Autoregressive(Regression):
    """Each state emits intercept + coefficients · the last p rows + normal noise.

    The shapes here are for one column. Intercepts or data with several give a
    `VectorAutoregressive`.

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

    @classmethod
    def _for_several_columns(cls) -> Any:
        return VectorAutoregressive if cls is Autoregressive else cls

    def _name_regressors(self, count: int, names: list[Hashable] | None) -> None:
        order, rest = divmod(count - len(names or ()), self._n_columns)
        if order < 1 or rest:
            each = "one" if self._n_columns == 1 else self._n_columns
            raise ValueError(
                f"coefficients has {count} columns; give {each} for each lag and one for each "
                "covariate"
            )
        super()._name_regressors(len(names or ()), names)
        self._set(_n_lags=order)

    @property
    def order(self) -> int:
        """The number of lags, p."""
        return self._n_lags

    @property
    def lag_coefficients(self) -> Floats:
        """Those of the lags, with shape (K, D, p, D), where D may be 1.

        Entry [k, i, n, j] is the effect in state k on column i of column j, n + 1 rows before.
        """
        columns = self._n_columns
        slopes = self._slopes[..., : self.order * columns]
        return slopes.reshape(self.n_states, columns, self.order, columns)

    @classmethod
    def family(cls, **options: Any) -> Family:
        """The options are `order`, `covariates`, and either `shared` or `switching`.

        `switching` lists what differs between the states, from "intercept" or "mean",
        "coefficients" and "variance". With "mean", the family is Hamilton's `SwitchingMean`.
        """
        from markovia.emissions.regression.switching_mean import SwitchingMean

        if (switching := as_list(options.pop("switching", None))) is None:
            return super().family(**options)
        if "shared" in options:
            raise ValueError("what is not switching is shared; give only one of the two options")
        shareable = ("intercept", "coefficients", "variance")
        for name in switching:
            check_choice("switching", name, ("mean", *shareable))
        shared = [name for name in shareable if name not in switching]
        if "mean" not in switching:
            return super().family(shared=shared, **options)
        if "intercept" in switching:
            raise ValueError("switching has both 'mean' and 'intercept'; choose one of them")
        shared.remove("intercept")
        return SwitchingMean.family(shared=shared, **options)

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
        names, lags = as_list(covariates), order * data.values[:1].size
        check_memory("the lags' products", (n_states, lags, lags), "use fewer lags")
        return cls._pooled_start(data, n_states, lags + len(names or ()), names, shared)

    def mean(self, covariates: Floats | None = None) -> Floats:
        raise NotImplementedError("Autoregressive has no mean apart from the rows before")

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        """One sequence. Lags before it are the first state's stationary mean, or else 0."""
        states = as_states(states, self.n_states)
        fresh = super().sample(states, covariates, rng)
        rows = np.zeros((self.order + len(states), self._n_columns))
        rows[self.order :] = fresh.reshape(-1, self._n_columns)
        if len(states):
            first = self._covariate_table(covariates)[:1] if self._n_covariates else None
            rows[: self.order] = self._long_run_mean(states[0], self._levels(states[:1], first))
        kernels.recursion(rows, np.array(states), self.lag_coefficients.copy())
        return rows[self.order :].reshape(fresh.shape)

    def _draw_next(
        self, states: Integers, lags: Floats, covariates: Floats | None, rng: np.random.Generator
    ) -> Floats:
        """One new row for each of n paths, with shape (n, D), where D may be 1.

        `lags` holds each path's latest rows, (n, p, D), the newest first. `covariates` are those of
        the new row, for each path or once for all.
        """
        if covariates is not None and self._n_covariates:
            covariates = np.broadcast_to(covariates, (len(states), self._n_covariates))
        rows = super().sample(states, covariates, rng).reshape(len(states), self._n_columns)
        for k, coefficients in enumerate(self.lag_coefficients):
            rows[states == k] += np.tensordot(lags[states == k], coefficients, ((1, 2), (1, 2)))
        return rows

    def _long_run_mean(self, state: int, level: Floats) -> Floats:
        """Where the rows settle if the chain stays in a state; zero if they do not."""
        columns, coefficients = self._n_columns, self.lag_coefficients[state]
        companion = np.eye(self.order * columns, k=-columns)
        companion[:columns] = coefficients.reshape(columns, -1)
        if np.abs(np.linalg.eigvals(companion)).max() >= 1 - 1e-9:
            return np.zeros(columns)
        return np.linalg.solve(np.eye(columns) - coefficients.sum(1), level.ravel())

    def _encode(self, data: Sequences) -> np.ndarray:
        order, columns = self.order, self._n_columns
        responses, covariates = np.hsplit(super()._encode(data), [columns])
        check_memory("the lags", (len(responses), order, columns), "use fewer lags")
        rows = np.zeros((len(responses), (1 + order) * columns + self._n_covariates))
        rows[:, (1 + order) * columns :] = covariates
        filled = np.nan_to_num(responses)
        for lag in range(1, min(order + 1, len(rows))):
            rows[lag:, lag * columns : (lag + 1) * columns] = filled[:-lag]
        usable = has_lags(np.isnan(responses).any(1), data.bounds, order)
        rows[:, :columns] = np.where(usable[:, None], responses, np.nan)
        return rows

    def _count_rows(self, values: np.ndarray) -> int | None:
        return int(np.count_nonzero(self._is_seen(values)))


class VectorAutoregressive(Autoregressive, VectorRegression):
    """Each state emits intercepts + coefficients · the last p rows + correlated normal noise.

    `Autoregressive` gives one for D columns. A row that is partly missing is scored on the rest,
    and counts as a gap for the p rows after it.

    Parameters
    ----------
    intercepts : array, (K, D)
    coefficients : array, (K, D, p · D + C)
        Along the last axis come the D columns of the previous row, then those of each earlier one,
        and then any covariates. `lag_coefficients` gives those of the lags as (K, D, p, D).
    covariances : array, (K, D, D), or (D, D) for one matrix that the states share
    covariates : list of C names, optional
    shared : list of "intercept", "coefficients" and "variance"
        What learning keeps equal across the states. The last stands for the whole covariance.
    """
