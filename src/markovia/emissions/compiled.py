"""What the built-in families share: their NumPy methods run their own tile kernels."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from markovia.checks import Floats, Integers, frozen
from markovia.components.parameter import NOTHING_HELD, Domain, Held, Parameter
from markovia.components.public import Statistics
from markovia.emissions.base import Emission
from markovia.emissions.component import EmissionComponent, log_densities
from markovia.emissions.m_step_kernel import MStepKernel, run_m_step
from markovia.engine import workspace
from markovia.engine.component_kernels import CompiledKernels
from markovia.engine.component_kernels import Kernel as Kernel
from markovia.engine.records import NO_TABLE
from markovia.sequences import Sequences, as_sequences

HANDFUL = 6  # fewer rows than this may be accidents
IDLE = 1e-3  # expected rows, below which a state adds nothing to the score


class CompiledEmission(EmissionComponent, Emission):
    """A family with tile kernels (see `markovia.engine.kernels.calls`)."""

    _domains: ClassVar[dict[str, Domain]] = {}  # of the `parameters`; optional if none has bounds
    _parts: tuple[Any, ...] = ()  # the emissions whose kernels its own call
    _pseudocount: float = 0.0  # see `_with_pseudocount`

    @abstractmethod
    def _encode(self, data: Sequences) -> np.ndarray: ...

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
        sums = self._compiled.checked(sums)
        sums = sums if step.pseudo_sums is None else sums + step.pseudo_sums
        run_m_step(step.address, table, sums, step.settings)
        return self._of_table(table)

    def _m_step_kernel(self, held: Held) -> MStepKernel | None:
        """The M-step as a kernel, which lets many iterations run without Python."""
        return None

    def _table_limits(self) -> Floats:
        """Each entry's lowest and highest value, (2, entries), unless any M-step restores them."""
        return NO_TABLE

    def _parameters_in(self, table: Floats) -> dict[str, Floats]:
        """The attributes that a table stands for."""
        raise NotImplementedError

    def _of_table(self, table: Floats) -> Self:
        copy = self._with(**self._parameters_in(frozen(table)))
        copy.__dict__["_memo"] = copy._compiled_with(table)
        return copy

    def _parameters(self) -> dict[str, Parameter]:
        return {
            name: Parameter(getattr(self, name), self._domains[name]) for name in self.parameters
        }

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        return self._with(**values)

    def _features(self, values: np.ndarray) -> Floats:
        """Numbers, (rows, any), in which encoded rows of one state tend to lie close together."""
        return values

    def _started(
        self, values: np.ndarray, weights: Floats, held: Held, rng: np.random.Generator
    ) -> Self:
        """A start for EM from encoded rows and a guess at their (rows, K) weights."""
        return self._m_step(self._compiled.sums(values, weights), held)

    def _clustering_features(self, values: np.ndarray, data: Sequences) -> Floats | None:
        return self._features(values)

    def _from_weights(
        self,
        values: np.ndarray,
        data: Sequences,
        weights: Floats,
        held: Held,
        rng: np.random.Generator,
    ) -> Self:
        return self._started(values, weights, held, rng)

    def _leaves(self, rows: Floats, values: np.ndarray, data: Sequences) -> Iterator["Leaf"]:
        yield Leaf(self, rows, values, np.arange(len(rows)))

    def _reordered(self, order: Integers) -> Self:
        return self.reordered(order)

    def _may_have_zeros(self) -> bool:
        if self._parts or "unit" in self._domains.values():
            return True
        return not all(getattr(self, name).all() for name in self._domains)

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

    def log_density(self, x: Any, covariates: Floats | None = None) -> Floats:
        return log_densities(self, as_sequences(x, covariates=covariates))

    def statistics(self, x: Any, covariates: Floats | None, weights: Floats) -> Statistics:
        values = self._encode(as_sequences(x, covariates=covariates))
        weights = np.asarray(weights, np.float64)
        if weights.shape != (expected := (len(values), self.n_states)):
            raise ValueError(f"weights has shape {weights.shape}; give it shape {expected}")
        return {"sums": self._compiled.sums(values, weights)}

    def updated(self, statistics: Statistics) -> Self:
        return self._m_step(statistics["sums"])

    def _kernels(self, data: Sequences) -> CompiledKernels:
        return self._compiled

    @property
    def _compiled(self) -> CompiledKernels:
        if self._memo is None:
            self.__dict__["_memo"] = self._compiled_with(frozen(self._table()))
        return self._memo

    def _compiled_with(self, table: Floats) -> CompiledKernels:
        densities, statistics, width = self._tile_kernels()
        plain, parts = densities if self._looks_up else None, [p._compiled for p in self._parts]
        return CompiledKernels(densities, statistics, table, self.n_states, width, plain, parts)

    def __init_subclass__(cls) -> None:
        methods = ("log_density", "statistics", "updated")
        cls._has_kernels = all(getattr(cls, m) is getattr(CompiledEmission, m) for m in methods)


class Leaf(NamedTuple):
    """A built-in emission that is no combination, as it stands within the whole."""

    emission: CompiledEmission
    rows: Floats  # the expected number in each of its states
    values: np.ndarray  # its share of the encoded rows
    owners: Integers  # for each of its states, one of the whole that emits through it
    columns: tuple[int, ...] | None = None  # the places of its columns, if it has only some

    def column(self, place: int) -> int:
        """Where one of its columns stands in the whole."""
        return place if self.columns is None else self.columns[place]

    def narrow(self) -> list[int]:
        """Those of its states that are narrow, and have rows."""
        states = self.emission._narrow(self.rows) if self.rows.any() else []
        return [state for state in states if self.rows[state] >= IDLE]
