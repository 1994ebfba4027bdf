"""How the engine calls an emission or a time-varying transition."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats, frozen
from markovia.engine.kernels import lookup
from markovia.engine.kernels.calls import address_of, apply_to_rows
from markovia.engine.records import NO_TABLE, KernelPair

Kernel = Callable[..., None]  # see `kernels.calls`


class Layer(NamedTuple):
    """For a GPU: the kernels at one depth of calls, and the most states that any of them has."""

    kernels: tuple[Kernel, ...]
    states: int


class Kernels(ABC):
    """A component with given parameters, as two kernels on encoded rows.

    Attributes
    ----------
    width : int
        The values for each row: K densities, or K · K transition weights.
    errors : list or None
        Where kernels that call Python leave an exception; None if they are compiled.
    """

    width: int
    errors: list[BaseException] | None = None

    @property
    @abstractmethod
    def sums_shape(self) -> tuple[int, int]:
        """That of the array which the kernel for statistics adds to."""

    @abstractmethod
    def pair(self, *, needs_logs: bool, with_statistics: bool) -> KernelPair:
        """Their addresses. The values may be logarithms even if these are not needed."""

    @abstractmethod
    def log_values(self, rows: np.ndarray) -> Floats:
        """The first kernel's result, (rows, width)."""

    @abstractmethod
    def sums(self, rows: np.ndarray, weights: Floats) -> Floats:
        """The second kernel's result, given what it finds in its tile, with a row for each row."""

    @abstractmethod
    def compiled(self) -> "CompiledKernels":
        """These kernels, for a GPU, which cannot call Python."""

    def statistics(self, sums: Floats) -> Any:
        """The sums in the form that the component's M-step takes."""
        return sums


class CompiledKernels(Kernels):
    """Kernels that are `inner` functions, and the table of parameters that they read.

    `plain_values`, if given, spares the scaled semiring the logarithms. If it is `log_values` too,
    it copies from a table of probabilities, or from their logarithms. `parts` are those that the
    kernels call.
    """

    def __init__(
        self,
        log_values: Kernel,
        statistics: Kernel,
        table: Floats,
        width: int,
        sums_width: int,
        plain_values: Kernel | None = None,
        parts: Sequence["CompiledKernels"] = (),
    ) -> None:
        self._log_values, self._plain_values = log_values, plain_values
        self._statistics, self._sums_width = statistics, sums_width
        self.table, self.width, self._parts = table, width, parts

    @classmethod
    def looking_up(cls, entries: Floats, *, are_logs: bool) -> "CompiledKernels":
        """For rows whose first column is a code, which picks a row of the entries."""
        width = entries.shape[1]
        table = frozen(np.vstack([entries, np.full((lookup.SPARE_ROWS, width), 1.0 - are_logs)]))
        plain = None if are_logs else lookup.look_up
        return cls(lookup.look_up, lookup.count_codes, table, width, lookup.padded(width), plain)

    @classmethod
    def copying(cls, width: int, first_column: int = 0) -> "CompiledKernels":
        """For rows that hold the logarithms themselves. There are no statistics."""
        table = frozen(np.array([[first_column, width]], np.float64))
        return cls(lookup.copy_columns, lookup.copy_columns, table, width, 0)

    @property
    def looks_up_probabilities(self) -> bool:
        """Whether the table has a row of them for each code."""
        return self._plain_values is lookup.look_up

    @property
    def sums_shape(self) -> tuple[int, int]:
        return len(self.table), self._sums_width

    def pair(self, *, needs_logs: bool, with_statistics: bool) -> KernelPair:
        statistics = address_of(self._statistics) if with_statistics else 0
        if self._plain_values and not needs_logs:
            return KernelPair(address_of(self._plain_values), statistics, self.table, False)
        table = self._log_table if self._plain_values is self._log_values else self.table
        return KernelPair(address_of(self._log_values), statistics, table, True)

    def log_values(self, rows: np.ndarray) -> Floats:
        pair = self.pair(needs_logs=True, with_statistics=False)
        values = np.empty((len(rows), self.width))
        apply_to_rows(pair.values, rows, pair.table, values, NO_TABLE)
        return values

    def sums(self, rows: np.ndarray, weights: Floats) -> Floats:
        sums = np.zeros(self.sums_shape)
        apply_to_rows(address_of(self._statistics), rows, self.table, weights, sums)
        return sums

    def compiled(self) -> "CompiledKernels":
        return self

    def checked(self, sums: Floats) -> Floats:
        """Sums that may be a caller's, in the form that kernels can read."""
        if np.size(sums) != len(self.table) * self._sums_width:
            raise ValueError(f"statistics has shape {np.shape(sums)}; use this emission's own")
        return np.require(sums, np.float64, ["C", "W"]).reshape(self.sums_shape)

    @cached_property
    def _log_table(self) -> Floats:
        with np.errstate(divide="ignore"):
            return frozen(np.log(self.table))


def layers_of(*outermost: Kernels) -> tuple[Layer, ...]:
    """All the kernels that these run, by depth."""
    layers = []
    level = [kernels.compiled() for kernels in outermost]
    while level:
        functions = (f for k in level for f in (k._log_values, k._plain_values, k._statistics) if f)
        layers.append(Layer(tuple(dict.fromkeys(functions)), max(k.width for k in level)))
        level = [part for each in level for part in each._parts]
    return tuple(layers)
