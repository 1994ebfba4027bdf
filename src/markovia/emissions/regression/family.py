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
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.components.public import Family
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.emissions.regression import kernels
from markovia.emissions.regression.design import Design
from markovia.emissions.regression.least_squares import HELD, OWN, SHARED, estimates
from markovia.sequences import Data, Sequences, as_sequences

Names = Hashable | Iterable[Hashable]  # one name, several, or None
_SHAREABLE = {"intercept": "intercepts", "coefficients": "coefficients", "variance": "variances"}


class Regression(CompiledEmission):
    """Each state emits intercept + coefficients · covariates + normal noise, in one column.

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
        shared = _as_shared(shared)
        require("variances", variances, variances >= 1e-300, "a variance must be positive")
        if not variances.ndim:
            variances = np.full(states, variances)
            shared = _as_shared([*shared, "variance"])
        if variances.shape != (states,):
            raise ValueError(f"variances has shape {variances.shape}; give it shape {(states,)}")
        self._set(intercepts=intercepts, coefficients=coefficients, variances=variances)
        for name in map(_SHAREABLE.__getitem__, shared):
            value = getattr(self, name)
            require(name, value, value == value[0], "it is shared, so give every state the same")
        self._set(shared=shared, n_states=states, _design=Design.unknown(coefficients[0].size))
        self._name_regressors(coefficients[0].size, as_list(covariates))

    def _name_regressors(self, count: int, names: list[Hashable] | None) -> None:
        covariates = None if names is None else as_names("covariates", names, count)
        self._set(covariates=covariates or None, _n_covariates=count)

    @classmethod
    def family(cls, **options: Any) -> Family:
        _as_shared(options.get("shared", ()))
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
        zeros, ones = np.zeros(states), np.ones(states)
        blank = cls(zeros, np.zeros((states, count)), ones, covariates=names, shared=shared)
        rows = blank._complete(blank._encode(data))
        design = Design.of(rows)
        variance = max(rows[:, 0].var(), design.floor.variances[0])
        levels = ones * rows[:, 0].mean()
        return blank._with(intercepts=levels, variances=ones * variance, _design=design)

    @property
    def n_parameters(self) -> int:
        """A covariate that the others determine does not count."""
        copies = 1 if "coefficients" in self.shared else self.n_states
        return super().n_parameters - copies * len(self._design.redundant)

    def mean(self, covariates: Floats | None = None) -> Floats:
        """Each state's expected value at these covariates, (rows, K); (K,) if it takes none."""
        if not self._n_covariates:
            return self.intercepts
        return self._means(self._covariate_table(covariates))

    def cdf(self, x: Data, covariates: Floats | None = None) -> Floats:
        from scipy.special import ndtr

        rows = self._encode(as_sequences(x, covariates=covariates))
        return ndtr((rows[:, :1] - self._means(rows[:, 1:])) / np.sqrt(self.variances))

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        states = as_states(states, self.n_states)
        deviations = np.sqrt(self.variances)[states]
        rows = np.random.default_rng(rng).normal(self.intercepts[states], deviations)
        if self._n_covariates:
            slopes = self._slopes[states, self._n_lags :]
            rows += np.einsum("tc,tc->t", slopes, self._covariate_table(covariates, len(states)))
        return rows

    def sort_keys(self) -> Floats:
        """The mean at the data's average covariates, then the variance and the coefficients."""
        typical = self._means(self._design.centre[None])[0]
        return np.column_stack([typical, self.variances, self._slopes])

    def reordered(self, order: Integers) -> Self:
        return self._with(**{name: getattr(self, name)[order] for name in self.parameters})

    def to_dict(self) -> dict[str, Any]:
        named = {"covariates": list(self.covariates)} if self.covariates else {}
        return super().to_dict() | named | {"shared": list(self.shared)}

    @property
    def _slopes(self) -> Floats:
        return self.coefficients.reshape(self.n_states, -1)

    def _means(self, regressors: Floats) -> Floats:
        return self.intercepts + regressors @ self._slopes.T

    def _covariate_table(self, covariates: Floats | None, rows: int | None = None) -> Floats:
        if covariates is None:
            wanted = list(self.covariates) if self.covariates else self._n_covariates
            raise ValueError(f"the model needs its covariates ({wanted}); pass them in covariates=")
        data = as_sequences(np.zeros(rows or len(covariates)), covariates=covariates)
        return data.covariate_table(self.covariates, self._n_covariates)

    def _encode(self, data: Sequences) -> np.ndarray:
        if data.values[:1].size != 1:
            raise ValueError(
                f"the data have shape {data.values.shape}, but {type(self).__name__} takes one "
                "column; name any covariates, or give a dict of column to family"
            )
        covariates = data.covariate_table(self.covariates, self._n_covariates)
        return np.hstack([data.numbers(1), covariates])

    def _complete(self, values: np.ndarray) -> Floats:
        rows = values[~np.isnan(values[:, 0])]
        if not len(rows):
            lags = f" with all {self._n_lags} rows before it" if self._n_lags else ""
            raise ValueError(f"the data have no value{lags}; give at least one to fit")
        return rows

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        return kernels.log_densities, kernels.moments, (self._slopes.shape[1] + 2) ** 2

    def _table(self) -> Floats:
        return kernels.table(self.intercepts, self._slopes, self.variances, self._design.centre)

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        roles = _roles(self.shared, *self._slopes.shape)
        if held:
            sizes = {name: (self.n_states, getattr(self, name)[0].size) for name in self.parameters}
            roles = frozen(np.where(np.hstack([*starmap(held.table, sizes.items())]), HELD, roles))
        current = self.intercepts, self._slopes, self.variances
        sums = frozen(np.ascontiguousarray(sums).view())
        floor = self._design.floor.variances[0]
        intercepts, slopes, variances = estimates(sums, *current, self._design.centre, floor, roles)
        coefficients = slopes.reshape(self.coefficients.shape)
        return self._with(intercepts=intercepts, coefficients=coefficients, variances=variances)

    def _parameters(self) -> dict[str, Parameter]:
        design, noise = self._design, np.sqrt(self.variances)
        level, slope, spread = (1 if option in self.shared else None for option in _SHAREABLE)
        scale = noise[:level] * design.intercept_scale
        constant = design.floor.constant
        parameters = {"intercepts": Parameter(self.intercepts[:level], "real", scale, constant)}
        if (slopes := self.coefficients[:slope]).size:
            steps = (noise[:slope, None] / design.spread).reshape(slopes.shape)
            parameters["coefficients"] = Parameter(slopes, "real", steps, constant)
        parameters["variances"] = Parameter(self.variances[:spread], "positive", 1.0, constant)
        return parameters

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        floored = np.maximum(values["variances"], self._design.floor.variances)
        values = values | {"variances": floored}
        return self._with(**{k: v.repeat(self.n_states // len(v), 0) for k, v in values.items()})

    def _features(self, values: np.ndarray) -> Floats:
        """The residual from one line for all rows, the response, and each slope's gradient."""
        rows, design = self._complete(values), self._design
        regressors = (values[:, 1:] - design.centre) / design.spread
        response, seen = values[:, 0] - rows[:, 0].mean(), ~np.isnan(values[:, 0])
        left = response - regressors @ np.linalg.lstsq(regressors[seen], response[seen], 1e-6)[0]
        return np.column_stack([left, response, left[:, None] * regressors])

    def _for_learning(self, values: np.ndarray) -> Self:
        if np.isnan(values[:, 0]).all() and not self._n_lags:
            return self
        design = Design.of(self._complete(values))
        floor = design.floor.under(self.variances[:, None])
        return self._with(_design=design._replace(floor=floor))

    def _sort_variances(self) -> Floats:
        return self.variances

    def _straightened(self, values: np.ndarray) -> Floats:
        return values[:, :1]

    def _narrow(self, rows: Floats) -> list[int]:
        """The collapsed states: those at the floor, or fitting a few rows almost exactly."""
        narrow = self.variances < 1e-3 * (rows @ self.variances) / rows.sum()
        few = rows < 6 + 2 * self._slopes.shape[1]
        resting = self._design.floor.touches(self.variances[:, None])
        return np.flatnonzero(resting | (narrow & few)).tolist()

    def _z_scores(self, values: np.ndarray, state: int) -> Floats:
        means = self.intercepts[state] + values[:, 1:] @ self._slopes[state]
        return (values[:, :1] - means[:, None]) / np.sqrt(self.variances[state])

    def _resolutions(self) -> Floats:
        return self._design.floor.resolutions

    def _constants(self) -> dict[int, float]:
        return self._design.floor.constants()

    def _remarks(self, names: list[str]) -> list[str]:
        lags = [f"lag {lag + 1}" for lag in range(self._n_lags)]
        labels = lags + [f"covariate {c!r}" for c in self.covariates or range(self._n_covariates)]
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


def _as_shared(shared: Iterable[str]) -> tuple[str, ...]:
    given = as_list(shared) or []
    if unknown := [name for name in given if name not in (*_SHAREABLE, *_SHAREABLE.values())]:
        choices = ", ".join(map(repr, _SHAREABLE))
        raise ValueError(f"shared has {unknown[0]!r}; choose from {choices}")
    return tuple(option for option, name in _SHAREABLE.items() if option in given or name in given)
