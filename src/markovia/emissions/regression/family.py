"""The regression family."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from itertools import starmap
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import (
    Floats,
    Integers,
    as_list,
    as_names,
    as_numbers,
    as_states,
    frozen,
    require,
)
from markovia.components.parameter import Held, Parameter
from markovia.components.public import Family
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.emissions.m_step_kernel import MStepKernel
from markovia.emissions.regression import kernels
from markovia.emissions.regression.design import Design
from markovia.emissions.regression.least_squares import HELD, OWN, SHARED, update
from markovia.sequences import Data, Sequences, as_sequences

Names = Hashable | Iterable[Hashable]  # one name, several, or None
_SHAREABLE = {"intercept": "intercepts", "coefficients": "coefficients", "variance": "variances"}


class Regression(CompiledEmission):
    """Each state emits intercept + coefficients · covariates + normal noise.

    The shapes here are for one column. Intercepts or data with several give a `VectorRegression`.

    Parameters
    ----------
    intercepts : array, (K,)
    coefficients : array, (K, C), or (K,) for one covariate
    variances : array, (K,), or one number that the states share
    covariates : list of C names, optional
        Without them, the data's covariates are taken as they stand.
    shared : list of "intercept", "coefficients" and "variance"
        What learning keeps equal across the states.
    """

    parameters = ("intercepts", "coefficients", "variances")
    intercepts: Floats
    coefficients: Floats
    variances: Floats
    shared: tuple[str, ...]
    _design: Design
    _n_columns: int = 1

    def __new__(cls, intercepts: ArrayLike | None = None, *_: Any, **__: Any) -> Self:
        has_columns = intercepts is not None and as_numbers("intercepts", intercepts).ndim == 2
        return super().__new__(cls._for_several_columns() if has_columns else cls)

    @classmethod
    def _for_several_columns(cls) -> Any:
        """The class that takes them. A subclass stands for itself."""
        from markovia.emissions.regression.vector import VectorRegression

        return VectorRegression if cls is Regression else cls

    def __init__(
        self,
        intercepts: ArrayLike,
        coefficients: ArrayLike,
        variances: ArrayLike,
        *,
        covariates: Names = None,
        shared: Iterable[str] = (),
    ) -> None:
        intercepts = as_numbers("intercepts", intercepts)
        if intercepts.ndim != 1 or not (states := len(intercepts)):
            raise ValueError(f"intercepts has shape {intercepts.shape}; give one for each state")
        coefficients = as_numbers("coefficients", coefficients)
        if coefficients.shape[:1] != (states,) or coefficients.ndim > 2:
            raise ValueError(
                f"coefficients has shape {coefficients.shape}; give the {states} states a row each"
            )
        variances = as_numbers("variances", variances)
        shared = as_shared(shared)
        require("variances", variances, variances >= 1e-300, "a variance must be positive")
        if not variances.ndim:
            variances = np.full(states, variances)
            shared = as_shared([*shared, "variance"])
        if variances.shape != (states,):
            raise ValueError(f"variances has shape {variances.shape}; give it shape {(states,)}")
        self._set(intercepts=intercepts, coefficients=coefficients, variances=variances)
        self._finish(covariates, shared)

    def _finish(self, covariates: Names, shared: tuple[str, ...]) -> None:
        """The part of construction that follows once the parameters are set."""
        for option, name in zip(_SHAREABLE, self.parameters, strict=True):
            if option in shared:
                value, remedy = getattr(self, name), "it is shared, so give every state the same"
                require(name, value, value == value[0], remedy)
        self._set(shared=shared, n_states=len(self.intercepts))
        count = self._slopes.shape[-1]
        self._set(_design=Design.unknown(count, self._n_columns))
        self._name_regressors(count, as_list(covariates))

    def _name_regressors(self, count: int, names: list[Hashable] | None) -> None:
        covariates = None if names is None else as_names("covariates", names, count)
        self._set(covariates=covariates or None, _n_covariates=count)

    @classmethod
    def family(cls, **options: Any) -> Family:
        as_shared(options.get("shared", ()))
        names = tuple(as_list(options.get("covariates")) or ())
        return Family(cls, super().family(**options).options, None, names)

    @classmethod
    def start(
        cls, data: Sequences, n_states: int, *, covariates: Names = None, shared: Iterable[str] = ()
    ) -> Self:
        """Without `covariates`, they are all those that the data have."""
        names = as_list(data.covariate_names if covariates is None else covariates)
        table = data.covariates
        if names is None and table is None:
            remedy = "pass them as mk.Sequences(..., covariates=...), or name a frame's columns"
            raise ValueError(
                f"a Regression needs covariates; {remedy} in Regression.family(covariates=[...])"
            )
        count = table.shape[1] if names is None and table is not None else len(names or ())
        return cls._pooled_start(data, n_states, count, names, shared)

    @classmethod
    def _pooled_start(
        cls, data: Sequences, states: int, count: int, names: Names, shared: Iterable[str]
    ) -> Self:
        """Every state with the mean and the variance of the data."""
        columns = data.values[:1].size
        kind = cls._for_several_columns() if columns > 1 else cls
        blank = kind._blank(states, columns, count, covariates=names, shared=shared)
        rows = blank._complete(blank._encode(data))
        design, responses = Design.of(rows, columns), np.ma.masked_invalid(rows[:, :columns])
        floor, means = design.floor, responses.mean(0).filled(0)
        means = np.where(floor.constant, np.nan_to_num(floor.first), means)
        variances = np.maximum(responses.var(0).filled(0), floor.variances)
        return blank._with_moments(means, variances)._with(_design=design)

    @classmethod
    def _blank(cls, states: int, columns: int, count: int, **options: Any) -> Self:
        """One with `count` regressors, none of which has an effect."""
        return cls(np.zeros(states), np.zeros((states, count)), np.ones(states), **options)

    def _with_moments(self, means: Floats, variances: Floats) -> Self:
        """A copy in which every state has these intercepts and variances, one for each column."""
        states = self.n_states
        return self._with(intercepts=means.repeat(states), variances=variances.repeat(states))

    @property
    def n_parameters(self) -> int:
        """A covariate that the others determine does not count."""
        copies = 1 if "coefficients" in self.shared else self.n_states
        columns = int(np.count_nonzero(~self._design.floor.constant))
        return super().n_parameters - copies * columns * len(self._design.redundant)

    def mean(self, covariates: Floats | None = None) -> Floats:
        """Each state's expected value at these covariates: (rows, K) or (rows, K, D).

        If it takes no covariates, the first axis is left out.
        """
        if not self._n_covariates:
            return self.intercepts
        return self._means(self._covariate_table(covariates))

    def cdf(self, x: Data, covariates: Floats | None = None) -> Floats:
        from scipy.special import ndtr

        rows = self._encode(as_sequences(x, covariates=covariates))
        responses, regressors = np.hsplit(rows, [self._n_columns])
        responses = responses.reshape(len(rows), 1, *self.intercepts.shape[1:])
        return ndtr((responses - self._means(regressors)) / np.sqrt(self.variances))

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        states = as_states(states, self.n_states)
        return self._levels(states, covariates) + self._noise(states, np.random.default_rng(rng))

    def _levels(self, states: Integers, covariates: Floats | None) -> Floats:
        """Each row's mean in its state, apart from any lags."""
        levels = self.intercepts[states]
        if self._n_covariates:
            table = self._covariate_table(covariates, len(states))
            for k, slopes in enumerate(self._slopes[..., -self._n_covariates :]):
                levels[states == k] += table[states == k] @ slopes.T
        return levels

    def _noise(self, states: Integers, rng: np.random.Generator) -> Floats:
        return rng.standard_normal(len(states)) * np.sqrt(self.variances)[states]

    def sort_keys(self) -> Floats:
        """The mean at the data's average covariates, then the variance and the coefficients."""
        typical = self._means(self._design.centre[None])[0]
        return np.column_stack([typical, self.variances, self._slopes.reshape(self.n_states, -1)])

    def reordered(self, order: Integers) -> Self:
        listed = {name: getattr(self, name)[order] for name in self.parameters}
        return self._with(**listed, n_states=len(order))

    def to_dict(self) -> dict[str, Any]:
        named = {"covariates": list(self.covariates)} if self.covariates else {}
        return super().to_dict() | named | {"shared": list(self.shared)}

    @property
    def _slopes(self) -> Floats:
        return self.coefficients.reshape(self.n_states, -1)

    def _means(self, regressors: Floats) -> Floats:
        return self.intercepts + np.inner(regressors, self._slopes)

    def _covariate_table(self, covariates: Floats | None, rows: int | None = None) -> Floats:
        if covariates is None:
            wanted = list(self.covariates) if self.covariates else self._n_covariates
            raise ValueError(f"the model needs its covariates ({wanted}); pass them in covariates=")
        data = as_sequences(np.zeros(rows or len(covariates)), covariates=covariates)
        return data.covariate_table(self.covariates, self._n_covariates)

    def _encode(self, data: Sequences) -> np.ndarray:
        if data.values[:1].size != (columns := self._n_columns):
            wanted = "one column" if columns == 1 else f"{columns} columns"
            raise ValueError(
                f"the data have shape {data.values.shape}, but this {type(self).__name__} takes "
                f"{wanted}; name any covariates, or give a dict of column to family"
            )
        covariates = data.covariate_table(self.covariates, self._n_covariates)
        return np.hstack([data.numbers(columns), covariates])

    def _is_seen(self, values: np.ndarray) -> np.ndarray:
        """Whether each encoded row has some response."""
        return ~np.isnan(values[:, : self._n_columns]).all(1)

    def _complete(self, values: np.ndarray) -> Floats:
        rows = values[self._is_seen(values)]
        if not len(rows):
            lags = f" with all {self._n_lags} rows before it" if self._n_lags else ""
            raise ValueError(f"the data have no value{lags}; give at least one to fit")
        return rows

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        return kernels.log_densities, kernels.moments, (self._slopes.shape[1] + 2) ** 2

    def _table(self) -> Floats:
        return kernels.table(self.intercepts, self._slopes, self.variances, self._design.centre)

    def _m_step_kernel(self, held: Held) -> MStepKernel | None:
        states, count = self._slopes.shape
        roles = _roles(self.shared, states, count)
        if held:
            sizes = {name: (states, getattr(self, name)[0].size) for name in self.parameters}
            roles = np.where(np.hstack([*starmap(held.table, sizes.items())]), HELD, roles)
        settings = np.full((states, count + 3), self._design.floor.variances[0])
        settings[:, :-1] = roles
        domains = (None,) * 3 + ("real",) * count + (None,) * count + ("real", "positive")
        return MStepKernel(update, kernels.complete, settings, domains)

    def _parameters_in(self, table: Floats) -> dict[str, Floats]:
        slopes = table[:, 3 : 3 + self._slopes.shape[1]].copy()
        return {
            "intercepts": table[:, -2].copy(),
            "coefficients": slopes.reshape(self.coefficients.shape),
            "variances": table[:, -1].copy(),
        }

    def _parameters(self) -> dict[str, Parameter]:
        design, noise = self._design, np.sqrt(self.variances)
        level, slope, spread = (1 if option in self.shared else None for option in _SHAREABLE)
        scale = noise[:level] * design.intercept_scale
        constant = design.floor.constant
        parameters = {"intercepts": Parameter(self.intercepts[:level], "real", scale, constant)}
        if (slopes := self.coefficients[:slope]).size:
            steps = (noise[:slope, ..., None] / design.spread).reshape(slopes.shape)
            by_column = constant[:, None] if self._n_columns > 1 else constant
            parameters["coefficients"] = Parameter(slopes, "real", steps, by_column)
        return parameters | {self.parameters[-1]: self._spread_parameter(slice(spread))}

    def _spread_parameter(self, states: slice) -> Parameter:
        return Parameter(self.variances[states], "positive", 1.0, self._design.floor.constant)

    def _floored(self, spreads: Floats) -> Floats:
        return np.maximum(spreads, self._design.floor.variances)

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        spread = self.parameters[-1]
        values = values | {spread: self._floored(values[spread])}
        return self._with(**{k: v.repeat(self.n_states // len(v), 0) for k, v in values.items()})

    def _features(self, values: np.ndarray) -> Floats:
        """The residuals from one line for all rows, the responses, and the slopes' gradients."""
        responses, regressors = np.hsplit(values, [self._n_columns])
        regressors = (regressors - self._design.centre) / self._design.spread
        responses = responses - np.ma.masked_invalid(responses).mean(0).filled(0)
        seen = self._is_seen(values)
        slopes = np.linalg.lstsq(regressors[seen], np.nan_to_num(responses[seen]), 1e-6)[0]
        left = responses - regressors @ slopes
        # Of many columns, each regressor gets the gradient for just one, and they take turns.
        partners = np.arange(regressors.shape[1]) % self._n_columns
        return np.column_stack([left, responses, left[:, partners] * regressors])

    def _for_learning(self, values: np.ndarray) -> Self:
        if not self._is_seen(values).any() and not self._n_lags:
            return self
        design = Design.of(self._complete(values), self._n_columns)
        floor = design.floor.under(self.variances.reshape(self.n_states, -1))
        return self._with(_design=design._replace(floor=floor))

    def _sort_variances(self) -> Floats:
        return self.variances

    def _straightened(self, values: np.ndarray) -> Floats:
        return values[:, : self._n_columns]

    def _narrow(self, rows: Floats) -> list[int]:
        """The collapsed states: those at the floor, or fitting a few rows almost exactly."""
        narrow = self.variances < 1e-3 * (rows @ self.variances) / rows.sum()
        few = rows < 6 + 2 * self._slopes.shape[1]
        resting = self._design.floor.touches(self.variances[:, None])
        return np.flatnonzero(resting | (narrow & few)).tolist()

    def _z_scores(self, values: np.ndarray, state: int) -> Floats:
        responses, regressors = np.hsplit(values, [self._n_columns])
        slopes = self._slopes[state].reshape(self._n_columns, -1)
        means = self.intercepts[state] + regressors @ slopes.T
        return (responses - means) / np.sqrt(self.variances[state])

    def _resolutions(self) -> Floats:
        return self._design.floor.resolutions

    def _constants(self) -> dict[int, float]:
        return self._design.floor.constants()

    def _lag_names(self, columns: Iterable[Hashable] | None) -> list[str]:
        """What the first regressors are called, given any names of the columns."""
        lags = [f"lag {lag + 1}" for lag in range(self._n_lags)]
        if self._n_columns == 1:
            return lags
        names = list(columns or (f"column {d}" for d in range(self._n_columns)))
        return [f"{lag} of {name}" for lag in lags for name in names]

    def _remarks(self, names: list[str]) -> list[str]:
        labels = self._lag_names(names)
        labels += [f"covariate {c!r}" for c in self.covariates or range(self._n_covariates)]
        return [
            f"{labels[c]} is constant or follows from those before it, so the data do not "
            "determine its coefficients; leave it out"
            for c in self._design.redundant
        ]


@lru_cache(64)
def _roles(shared: tuple[str, ...], states: int, count: int) -> Integers:
    """The `roles` that `estimates` takes when no parameter is held."""
    kinds = [SHARED if option in shared else OWN for option in _SHAREABLE]
    return frozen(np.tile(np.repeat(kinds, [1, count, 1]), (states, 1)))


def as_shared(shared: Iterable[str]) -> tuple[str, ...]:
    given = as_list(shared) or []
    given = ["variance" if name in ("covariance", "covariances") else name for name in given]
    if unknown := [name for name in given if name not in (*_SHAREABLE, *_SHAREABLE.values())]:
        choices = ", ".join(map(repr, _SHAREABLE))
        raise ValueError(f"shared has {unknown[0]!r}; choose from {choices}")
    return tuple(option for option, name in _SHAREABLE.items() if option in given or name in given)
