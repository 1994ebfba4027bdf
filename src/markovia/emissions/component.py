"""An emission as a component: what learning may ask of it, beyond what every component answers."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from markovia.checks import Floats, Integers
from markovia.components.base import Component
from markovia.components.in_numpy import NumpyComponent
from markovia.components.parameter import Held
from markovia.emissions.base import Emission
from markovia.engine.component_kernels import Kernels
from markovia.engine.kernels.support import Support
from markovia.sequences import Sequences
from markovia.sequences.arrays import NUMERIC, is_missing

if TYPE_CHECKING:
    from markovia.emissions.compiled import Leaf


class EmissionComponent(Component):
    """In the methods here, `values` are rows that `_encode` has made of the `data`."""

    n_states: int
    _n_lags: int = 0  # earlier rows of its sequence that `_encode` needs for each row
    _looks_up: ClassVar[bool] = False  # whether its densities are entries of a table

    @property
    def _density_cycles(self) -> int:
        """What the engine's `Runner` takes under that name, to judge if threads are worthwhile."""
        return 0

    @abstractmethod
    def _kernels(self, data: Sequences) -> Kernels: ...

    @abstractmethod
    def _leaves(self, rows: Floats, values: np.ndarray, data: Sequences) -> Iterator["Leaf"]:
        """The built-in families that it is made of, given the expected rows in each state."""

    @abstractmethod
    def _clustering_features(self, values: np.ndarray, data: Sequences) -> Floats | None:
        """Numbers, (rows, any), in which a state's rows lie close together; None for symbols."""

    @abstractmethod
    def _from_weights(
        self,
        values: np.ndarray,
        data: Sequences,
        weights: Floats,
        held: Held,
        rng: np.random.Generator,
    ) -> Self:
        """A start for EM, from a guess at the (rows, K) posteriors."""

    def _reads(self, columns: int) -> Support | None:
        """Values that `_encode` would pass on as they are, in rows of so many columns."""
        return None

    def _for_learning(self, values: np.ndarray) -> Self:
        """A copy that knows what the data allow, such as a floor for variances."""
        return self

    @abstractmethod
    def _with_pseudocount(self, amount: float) -> Self:
        """A copy whose M-step counts every allowed outcome so much more often than it was seen."""

    def _constants(self) -> dict[int, float]:
        """The columns with a density in which `_for_learning` saw one value, and that value."""
        return {}

    def _remarks(self, names: list[str]) -> list[str]:
        """Other warnings about the columns, which have these names."""
        return []

    def _count_rows(self, values: np.ndarray) -> int | None:
        """How many rows are not missing, or None if the data themselves show it."""
        return None

    def _keep_rows(self, values: np.ndarray, data: Sequences, rows: Integers) -> list[np.ndarray]:
        """Some rows, as arrays that can be joined with those kept from other data."""
        return [values[rows]]

    def _kept_rows(self, kept: list[np.ndarray], like: Sequences) -> tuple[np.ndarray, Sequences]:
        """The values and the data for what `_keep_rows` gave."""
        return kept[0], like


class NumpyEmission(NumpyComponent, EmissionComponent):
    """A user's emission, or a combination that has one as a part."""

    _base, _method, _axes = Emission, "log_density", 1

    def _arguments(self, data: Sequences, rows: Integers) -> tuple[np.ndarray, Floats | None]:
        x = data.values[rows]
        if x.dtype.kind in "fiu":
            x = x.astype(np.float64 if x.dtype.kind == "f" else np.int64, copy=False)
        return x, None if data.covariates is None else data.covariates[rows]

    def _encode(self, data: Sequences) -> np.ndarray:
        if data.values.dtype.kind == "f":
            data.numbers()  # refuses infinities
        return np.where(_blank(data)[:, None], np.nan, super()._encode(data))

    def _leaves(self, rows: Floats, values: np.ndarray, data: Sequences) -> Iterator["Leaf"]:
        if len(values) < len(data.values):
            numbers = np.nan_to_num(values[:, 0], nan=int(_blank(data).argmax())).astype(np.int64)
            data = self._kept_rows(self._keep_rows(values, data, numbers), data)[1]
        return self._wrapped._leaves_in(rows, data)

    def _clustering_features(self, values: np.ndarray, data: Sequences) -> Floats | None:
        return data.numbers() if data.values.dtype.kind in NUMERIC else None

    def _from_weights(
        self,
        values: np.ndarray,
        data: Sequences,
        weights: Floats,
        held: Held,
        rng: np.random.Generator,
    ) -> Self:
        kernels = self._kernels(data)
        return self._m_step(kernels.statistics(kernels.sums(values, weights)))

    def _with_pseudocount(self, amount: float) -> Self:
        return self._with(_wrapped=self._wrapped._with_pseudocount(amount))

    def _keep_rows(self, values: np.ndarray, data: Sequences, rows: Integers) -> list[np.ndarray]:
        return [column[rows] for column in (data.values, data.covariates) if column is not None]

    def _kept_rows(self, kept: list[np.ndarray], like: Sequences) -> tuple[np.ndarray, Sequences]:
        covariates, bounds = next(iter(kept[1:]), None), np.array([0, len(kept[0])])
        data = like._with(values=kept[0], covariates=covariates, bounds=bounds, positions=None)
        return self._encode(data), data


def emission_component(emission: Emission, n_states: int) -> EmissionComponent:
    """A built-in emission itself, unless a subclass has changed what its kernels stand for."""
    if isinstance(emission, EmissionComponent) and emission._has_kernels:
        return emission
    return NumpyEmission(emission, n_states)


def log_densities(emission: EmissionComponent, data: Sequences) -> Floats:
    """log P(row | state), (rows, K); zero for a missing row."""
    return emission._kernels(data).log_values(emission._encode(data))


def _blank(data: Sequences) -> np.ndarray:
    return np.logical_and.reduce(is_missing(data.values).reshape(len(data.values), -1), 1)
