"""Connect any emission to the engine: by its kernels if it has them, else through NumPy."""

from functools import cached_property
from typing import Any, TypeGuard

import numpy as np

from markovia.checks import Floats, frozen
from markovia.emissions.base import Emission, Statistics
from markovia.emissions.compiled import CompiledEmission, CompiledSource
from markovia.engine.kernels.calls import PythonKernel
from markovia.engine.records import Emitter, Layers
from markovia.sequences import Sequences
from markovia.sequences.arrays import is_missing

_NO_PARAMETERS = frozen(np.empty((1, 0)))


def is_compiled(emission: Emission) -> TypeGuard[CompiledEmission]:
    """False for a subclass of a built-in family too, if it changes what the kernels stand for."""
    return emission._has_kernels


def encode(emission: Emission, data: Sequences) -> np.ndarray:
    """The array that the engine reads. For a NumPy emission it holds the numbers of the rows."""
    if is_compiled(emission):
        return emission._encode(data)
    if data.values.dtype.kind == "f":
        data.numbers()
    blank = is_missing(data.values).reshape(len(data.values), -1).all(1)
    return np.where(blank, np.nan, np.arange(len(data.values)))[:, None]


def source_of(
    emission: Emission, data: Sequences, n_states: int
) -> "CompiledSource | PythonSource":
    """What the engine calls for densities and statistics."""
    return emission._compiled if is_compiled(emission) else PythonSource(emission, data, n_states)


class PythonSource:
    """Fills and reads the engine's tiles with an emission's NumPy methods."""

    def __init__(self, emission: Emission, data: Sequences, n_states: int) -> None:
        if (names := emission.covariates) and names != data.covariate_names:
            data = data._with(covariates=data.covariate_table(tuple(names), len(names)))
        self._emission, self._data, self._states = emission, data, n_states
        self.errors: list[BaseException] | None = []
        self._kernels = [PythonKernel(f, self.errors) for f in (self._fill, self._accumulate)]

    def emitter(self, *, needs_logs: bool, learns: bool) -> Emitter:
        densities, statistics = (kernel.address for kernel in self._kernels)
        return Emitter(densities, statistics if learns else 0, _NO_PARAMETERS, True)

    @property
    def layers(self) -> Layers:
        name = type(self._emission).__name__
        raise ValueError(f"{name} runs in NumPy, not on a GPU; leave the data on the CPU")

    @property
    def sums_shape(self) -> tuple[int, int]:
        return 1, sum(int(np.prod(shape)) for shape in self._shapes.values())

    def unpack(self, sums: Floats) -> Statistics:
        """The statistics that the engine's sums stand for."""
        parts = np.split(sums[0], np.cumsum([int(np.prod(s)) for s in self._shapes.values()]))
        return {
            name: part.reshape(self._shapes[name])
            for name, part in zip(self._shapes, parts, strict=False)
        }

    def apply(self, values: np.ndarray, table: Floats, *, learns: bool) -> Floats:
        """The log densities of encoded rows or, if it `learns`, their sums under these weights."""
        sums = np.zeros(self.sums_shape if learns else (0, 0))
        (self._accumulate if learns else self._fill)(values[..., None], table[..., None], sums)
        return sums if learns else table

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        rows = np.flatnonzero(~np.isnan(encode(self._emission, self._data)))[:2]
        found = self._emission.statistics(*self._take(rows), np.ones((len(rows), self._states)))
        return {name: np.shape(value) for name, value in found.items()}

    def _take(self, rows: np.ndarray) -> tuple[np.ndarray, Floats | None]:
        x, covariates = self._data.values[rows], self._data.covariates
        wide: Any = {"f": np.float64, "i": np.int64, "u": np.int64}.get(x.dtype.kind, x.dtype)
        return x.astype(wide, copy=False), None if covariates is None else covariates[rows]

    def _fill(self, numbers: Floats, tile: Floats, sums: Floats) -> None:
        present = ~np.isnan(numbers[:, 0])
        rows = numbers[:, 0][present].astype(np.int64)
        table = tile[:, : self._states].transpose(0, 2, 1)
        table[~present] = 0
        if not len(rows):
            return
        found = np.asarray(self._emission.log_density(*self._take(rows)), np.float64)
        method = f"{type(self._emission).__name__}.log_density"
        if found.shape != (expected := (len(rows), self._states)):
            raise ValueError(f"{method} gave shape {found.shape}; make it (rows, K) = {expected}")
        if not (valid := found < np.inf).all():
            row, state = np.argwhere(~valid)[0]
            raise ValueError(
                f"{method} gave {found[row, state]} for state {state} at "
                f"{self._data.place(rows[row])}; make it finite, or -inf for an impossible value"
            )
        table[present] = found

    def _accumulate(self, numbers: Floats, tile: Floats, sums: Floats) -> None:
        table = tile[:, : self._states].transpose(0, 2, 1)
        counted = ~np.isnan(numbers[:, 0]) & table.any(2)
        if not counted.any():
            return
        rows = numbers[:, 0][counted].astype(np.int64)
        found = self._emission.statistics(*self._take(rows), table[counted])
        if (shapes := {name: np.shape(value) for name, value in found.items()}) != self._shapes:
            raise ValueError(
                f"{type(self._emission).__name__}.statistics gave shapes {self._shapes} and then "
                f"{shapes}; make them sums over the rows, so that blocks add up"
            )
        sums[0] += np.concatenate([np.empty(0), *(np.ravel(found[n]) for n in self._shapes)])
