"""A user's class as a component: its kernels call back into NumPy, on rows given by number."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from markovia.checks import Floats, Integers, frozen
from markovia.components.base import Component
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.components.public import Statistics
from markovia.engine.component_kernels import Kernels
from markovia.engine.kernels.calls import PythonKernel
from markovia.engine.records import KernelPair
from markovia.sequences import Sequences

_NO_TABLE = frozen(np.empty((1, 0)))


class NumpyComponent(Component):
    """Wraps an `Emission` or a `Transition` that has no compiled kernels."""

    _declares_domains = _holds_entries = False
    _calls_python = True
    _base: ClassVar[type]  # the class that users extend
    _method: ClassVar[str]  # theirs that gives the logarithms
    _axes: ClassVar[int]  # of states, in what it gives for a row
    _wrapped: Any
    n_states: int

    def __init__(self, wrapped: Any, n_states: int) -> None:
        names = tuple(wrapped.covariates) if wrapped.covariates else None
        needed = len(names or ()) or getattr(wrapped, "_n_covariates", 0)
        self._set(_wrapped=wrapped, n_states=n_states, covariates=names, _n_covariates=needed)

    @abstractmethod
    def _arguments(self, data: Sequences, rows: Integers) -> tuple[np.ndarray | None, ...]:
        """What the user's methods are given for these rows, before any weights."""

    def _logarithms(self, data: Sequences, rows: Integers) -> Floats:
        """The result of the user's `_method`, checked."""
        found = getattr(self._wrapped, self._method)(*self._arguments(data, rows))
        found, name = np.asarray(found, np.float64), f"{self._name}.{self._method}"
        if found.shape != (expected := (len(rows), *[self.n_states] * self._axes)):
            shape = f"(rows{', K' * self._axes}) = {expected}"
            raise ValueError(f"{name} gave shape {found.shape}; make it {shape}")
        if not (valid := found < np.inf).all():
            row, *states = place = np.argwhere(~valid)[0].tolist()
            raise ValueError(
                f"{name} gave {found[*place]} for state {' to '.join(map(str, states))} at "
                f"{data.place(rows[row])}; make it finite, or -inf for what is impossible"
                + "; covariates that are text reach it as NaN"
                * bool(data.covariate_levels)
            )
        return found

    @property
    def _name(self) -> str:
        return type(self._wrapped).__name__

    @property
    def _public(self) -> Any:
        return self._wrapped

    def _parameters(self) -> dict[str, Parameter]:
        return self._wrapped._parameters()

    def _attributes(self) -> dict[str, Floats]:
        return self._wrapped._attributes()

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        return self._with(_wrapped=self._wrapped._with_parameters(values))

    def _m_step(self, statistics: Statistics, held: Held = NOTHING_HELD) -> Self:
        better = self._wrapped.updated(statistics)
        if not isinstance(better, self._base):
            remedy = f"make it return a new {self._base.__name__.lower()}"
            raise ValueError(f"{self._name}.updated gave {better!r:.40}; {remedy}")
        return self._with(_wrapped=better)

    def _reordered(self, order: Integers) -> Self:
        return self._with(_wrapped=self._wrapped.reordered(order))

    def _encode(self, data: Sequences) -> np.ndarray:
        return np.arange(len(data.values), dtype=np.float64)[:, None]

    def _kernels(self, data: Sequences) -> "NumpyKernels":
        names = self.covariates
        if names and (names != data.covariate_names or data.covariate_levels):
            table = data.covariate_table(names, len(names))
            data = data._with(covariates=table, covariate_levels={})
        elif data.covariate_levels:
            data = data._with(covariates=data.numeric_covariates)
        return NumpyKernels(self, data)

    @property
    def _reads_all_covariates(self) -> bool:
        return not self.covariates

    @property
    def n_parameters(self) -> int:
        return self._wrapped.n_parameters


class NumpyKernels(Kernels):
    """The encoded rows hold the numbers of the rows in `data`, or NaN for one that is missing."""

    def __init__(self, component: NumpyComponent, data: Sequences) -> None:
        self._component, self._data = component, data
        self._shape = (component.n_states,) * component._axes
        self.width, self.errors = math.prod(self._shape), []
        self._kernels = [PythonKernel(f, self.errors) for f in (self._fill, self._accumulate)]

    @property
    def sums_shape(self) -> tuple[int, int]:
        return 1, sum(map(math.prod, self._shapes.values()))

    def pair(self, *, needs_logs: bool, with_statistics: bool) -> KernelPair:
        values, statistics = (kernel.address for kernel in self._kernels)
        return KernelPair(values, statistics if with_statistics else 0, _NO_TABLE, True)

    def log_values(self, rows: np.ndarray) -> Floats:
        values = np.empty((len(rows), self.width))
        self._fill(rows[..., None], values[..., None], _NO_TABLE)
        return values

    def sums(self, rows: np.ndarray, weights: Floats) -> Floats:
        sums = np.zeros(self.sums_shape)
        self._accumulate(rows[..., None], weights[..., None], sums)
        return sums

    def statistics(self, sums: Floats) -> Statistics:
        shapes = self._shapes
        parts = np.split(sums[0], np.cumsum([*map(math.prod, shapes.values())]))
        return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=False)}

    def compiled(self) -> NoReturn:
        name = self._component._name
        raise ValueError(f"{name} runs in NumPy, not on a GPU; leave the data on the CPU")

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """Those of the statistics, as two rows show them."""
        encoded = self._component._encode(self._data)
        rows = np.flatnonzero(~np.isnan(encoded))[-2:]
        possible = 1.0 * np.isfinite(self.log_values(encoded[rows]))
        return {name: np.shape(value) for name, value in self._statistics(rows, possible).items()}

    def _statistics(self, rows: Integers, weights: Floats) -> Statistics:
        arguments = self._component._arguments(self._data, rows)
        return self._component._wrapped.statistics(*arguments, weights.reshape(-1, *self._shape))

    def _fill(self, x: Floats, tile: Floats, sums: Floats) -> None:
        present = ~np.isnan(x[:, 0])
        values = tile[:, : self.width].transpose(0, 2, 1)
        values[~present] = 0
        if len(rows := x[:, 0][present].astype(np.int64)):
            values[present] = self._component._logarithms(self._data, rows).reshape(len(rows), -1)

    def _accumulate(self, x: Floats, tile: Floats, sums: Floats) -> None:
        weights = tile[:, : self.width].transpose(0, 2, 1)
        counted = ~np.isnan(x[:, 0]) & weights.any(2)
        if not counted.any():
            return
        found = self._statistics(x[:, 0][counted].astype(np.int64), weights[counted])
        if (shapes := {name: np.shape(value) for name, value in found.items()}) != self._shapes:
            raise ValueError(
                f"{self._component._name}.statistics gave shapes {self._shapes} and then "
                f"{shapes}; make them sums over the rows, so that blocks add up"
            )
        sums[0] += np.concatenate([np.empty(0), *(np.ravel(found[n]) for n in self._shapes)])
