"""What the built-in families share: their NumPy methods run their own tile kernels."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from markovia.checks import Floats, frozen
from markovia.components.parameter import NOTHING_HELD, Domain, Held, Parameter
from markovia.emissions.base import Emission, Statistics
from markovia.engine import workspace
from markovia.engine.kernels.calls import address_of, apply_to_rows
from markovia.engine.kernels.support import Support
from markovia.engine.primitives.compiler import variant
from markovia.engine.records import Emitter, Layers
from markovia.immutable import Immutable
from markovia.sequences import Sequences, as_sequences

HANDFUL = 6  # fewer rows than this may be accidents

Kernel = Callable[..., None]

kernel: Any = None  # bound by `variant`


class MStep(NamedTuple):
    """`kernel(table, sums, settings)` is an `inner` function that updates a table in place."""

    kernel: Kernel
    settings: tuple[Any, ...]


def _update(table: Floats, sums: Floats, settings: tuple[Any, ...]) -> None:
    kernel(table, sums, settings)


class CompiledEmission(Immutable, Emission):
    """A family with tile kernels (see `markovia.engine.kernels.calls`)."""

    n_states: int
    _domains: ClassVar[dict[str, Domain]] = {}  # of the `parameters`; optional if none has bounds
    _looks_up: ClassVar[bool] = False  # whether the kernel only copies densities from `_table`
    _parts: tuple[Any, ...] = ()  # the emissions whose kernels its own call
    _n_lags: int = 0  # earlier rows of its sequence that `_encode` needs for each row
    _n_covariates: int = 0  # that `_encode` reads, named or not
    _pseudocount: float = 0.0  # see `_with_pseudocount`

    def _reads(self, columns: int) -> Support | None:
        """Values that `_encode` would pass on as they are, in rows of so many columns."""
        return None

    @abstractmethod
    def _encode(self, data: Sequences) -> np.ndarray:
        """The data, checked, as the (rows, columns) array that the kernels read."""

    @abstractmethod
    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        """Those for log densities and for statistics, and the width of the latter's sums."""

    @abstractmethod
    def _table(self) -> Floats:
        """The parameters, as the kernels read them."""

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        """The M-step. Define this, or else the next two."""
        step, table = self._m_step_kernel(held), workspace.zeros(self._compiled.table.shape)
        assert step
        table[:] = self._compiled.table
        variant(_update, kernel=step.kernel)(table, self._compiled.checked(sums), step.settings)
        return self._of_table(table)

    def _m_step_kernel(self, held: Held) -> "MStep | None":
        """The M-step as a kernel, which lets many iterations run without Python."""
        return None

    def _parameters_in(self, table: Floats) -> dict[str, Floats]:
        """The attributes that a table stands for."""
        raise NotImplementedError

    def _of_table(self, table: Floats) -> Self:
        copy = self._with(**self._parameters_in(frozen(table)))
        copy.__dict__["_memo"] = CompiledSource(copy, table)
        return copy

    def _parameters(self) -> dict[str, Parameter]:
        """The free parameters, under the names that `fixed` and standard errors use."""
        return {
            name: Parameter(getattr(self, name), self._domains[name]) for name in self.parameters
        }

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        """A copy with all of `_parameters` replaced, and any floor applied."""
        return self._with(**values)

    def _features(self, values: np.ndarray) -> Floats:
        """Numbers, (rows, any), in which encoded rows of one state tend to lie close together."""
        return values

    def _started(self, values: np.ndarray, weights: Floats, held: Held, rng: Any) -> Self:
        """A start for EM from encoded rows and a guess at their (rows, K) weights."""
        return self._m_step(self._compiled.apply(values, weights, learns=True), held)

    def _for_learning(self, values: np.ndarray) -> Self:
        """A copy that knows what the encoded data allow, such as a floor for variances."""
        return self

    def _loosened(self, template: Self, share: float) -> Self:
        """A blend with `template`, where that is needed for all it can emit to be possible."""
        return self

    def _with_pseudocount(self, amount: float) -> Self:
        return self._with(_pseudocount=amount)

    def _straightened(self, values: np.ndarray) -> Floats:
        """The encoded columns that hold amounts, on a scale where states are about equally wide."""
        return values[:, :0]

    def _narrow(self, rows: Floats) -> list[int]:
        """The states whose likelihood is unbounded, or nearly so, given their expected rows."""
        return []

    def _z_scores(self, values: np.ndarray, state: int) -> Floats:
        """How many standard deviations each encoded row lies from a state's centre, by column.

        Only a family with a density has them. Further columns may follow, for other directions.
        """
        raise NotImplementedError

    def _resolutions(self) -> Floats:
        """What each column with a density was rounded to, or zero, as `_for_learning` saw it."""
        return np.empty(0)

    def _constants(self) -> dict[int, float]:
        """The columns with a density in which `_for_learning` saw one value, and that value."""
        return {}

    def _remarks(self, names: list[str]) -> list[str]:
        """Other warnings about the columns, which have these names."""
        return []

    def _count_rows(self, values: np.ndarray) -> int | None:
        """How many encoded rows are not missing, or None if the data themselves show it."""
        return None

    @property
    def n_parameters(self) -> int:
        return sum(block.n_free for block in self._parameters().values())

    def log_density(self, x: Any, covariates: Floats | None = None) -> Floats:
        values = self._encode(as_sequences(x, covariates=covariates))
        return self._compiled.apply(values, np.empty((len(values), self.n_states)), learns=False)

    def statistics(self, x: Any, covariates: Floats | None, weights: Floats) -> Statistics:
        values, weights = (
            self._encode(as_sequences(x, covariates=covariates)),
            np.asarray(weights, np.float64),
        )
        if weights.shape != (expected := (len(values), self.n_states)):
            raise ValueError(f"weights has shape {weights.shape}; give it shape {expected}")
        return self._compiled.unpack(self._compiled.apply(values, weights, learns=True))

    def updated(self, statistics: Statistics) -> Self:
        return self._m_step(statistics["sums"])

    @property
    def _compiled(self) -> "CompiledSource":
        if self._memo is None:
            self.__dict__["_memo"] = CompiledSource(self, frozen(self._table()))
        return self._memo

    def __init_subclass__(cls) -> None:
        methods = ("log_density", "statistics", "updated")
        cls._has_kernels = all(getattr(cls, m) is getattr(CompiledEmission, m) for m in methods)


class CompiledSource:
    """A built-in emission, as the engine sees it."""

    errors: list[BaseException] | None = None

    def __init__(self, emission: CompiledEmission, table: Floats) -> None:
        self._densities, self._statistics, width = emission._tile_kernels()
        self.table, self._looks_up = table, emission._looks_up
        self.sums_shape = (len(table), width)
        self._states, self._parts = emission.n_states, emission._parts

    @cached_property
    def layers(self) -> Layers:
        layers, level = [], [self]
        while level:
            kernels = (f for each in level for f in (each._densities, each._statistics))
            layers.append((tuple(dict.fromkeys(kernels)), max(each._states for each in level)))
            level = [part._compiled for each in level for part in each._parts]
        return tuple(layers)

    def emitter(self, *, needs_logs: bool, learns: bool) -> Emitter:
        table = self._log_table if needs_logs and self._looks_up else self.table
        statistics = address_of(self._statistics) if learns else 0
        is_log = needs_logs or not self._looks_up
        return Emitter(address_of(self._densities), statistics, table, is_log)

    @cached_property
    def _log_table(self) -> Floats:
        with np.errstate(divide="ignore"):
            return frozen(np.log(self.table))

    def checked(self, sums: Floats) -> Floats:
        """Sums that may be a caller's, in the form that kernels can read."""
        if np.size(sums) != self.sums_shape[0] * self.sums_shape[1]:
            raise ValueError(f"statistics has shape {np.shape(sums)}; use this emission's own")
        return frozen(np.ascontiguousarray(sums, np.float64).reshape(self.sums_shape))

    def unpack(self, sums: Floats) -> Statistics:
        """The statistics that the engine's sums stand for."""
        return {"sums": sums}

    def sums(self, values: np.ndarray, weights: Floats) -> Floats:
        return self.apply(values, weights, learns=True)

    def apply(self, values: np.ndarray, table: Floats, *, learns: bool) -> Floats:
        """The log densities of encoded rows or, if it `learns`, their sums under these weights."""
        emitter = self.emitter(needs_logs=not learns, learns=learns)
        sums = np.zeros(self.sums_shape if learns else (0, 0))
        address = emitter.statistics if learns else emitter.densities
        apply_to_rows(address, values, emitter.parameters, table, sums)
        return sums if learns else table
