"""A model without its algorithms: three components, and the names that go with them."""

from collections.abc import Hashable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from markovia.checks import Floats, Integers
from markovia.components.base import Component
from markovia.components.parameter import Parameter
from markovia.emissions import Emission
from markovia.emissions.component import EmissionComponent
from markovia.immutable import Immutable
from markovia.initial import ConstantInitial
from markovia.sequences import Data, Sequences, as_sequences
from markovia.sequences.layout import Layout
from markovia.transitions.component import TransitionComponent

PARTS = ("initial", "transition", "emission")


class BaseModel(Immutable):
    """What the algorithms take. `HMM` adds the checks, and a method for each of them."""

    n_states: int
    states: tuple[Hashable, ...]
    columns: tuple[Hashable, ...] | None
    layout: Layout | None = None
    _initial: ConstantInitial
    _transition: TransitionComponent
    _emission: EmissionComponent
    _structure: Mapping[str, np.ndarray] = MappingProxyType({})  # see `learning.structure`
    _constants: Mapping[int, float] = MappingProxyType({})  # columns that had one value in the fit

    @property
    def initial(self) -> Floats:
        """The distribution of the first state, with shape (K,)."""
        return self._initial.values

    @property
    def transition(self) -> Any:
        """A (K, K) array or a `Transition`."""
        return self._transition._public

    @property
    def emission(self) -> Emission:
        """The distribution of a row in each state."""
        return self._emission._public

    @property
    def covariates(self) -> tuple[Hashable, ...]:
        """The names of the covariates that the model reads."""
        first, second = self._transition.covariates or (), self._emission.covariates or ()
        return tuple(dict.fromkeys((*first, *second))) if first or second else ()

    @property
    def _components(self) -> dict[str, Component]:
        return {
            "initial": self._initial,
            "transition": self._transition,
            "emission": self._emission,
        }

    @property
    def _is_open(self) -> bool:
        """Whether every start and every move is allowed."""
        return bool(self.initial.all() and self._transition._allowed.all())

    def _matched(self, data: Data, *, lazily: bool = False) -> Sequences:
        """The data as sequences, with the columns, covariates and layout of this model."""
        return as_sequences(data, self.columns, self.covariates, lazily=lazily, layout=self.layout)

    def _starting_from(self, initial: Floats) -> Self:
        """A copy with another initial distribution."""
        return self._with(_initial=ConstantInitial(initial))

    def _reordered(self, order: Integers) -> Self:
        """The model whose state k is this one's state `order[k]`, under the name it had at k."""
        return self._with(
            **{f"_{part}": c._reordered(order) for part, c in self._components.items()}
        )

    def _parameters(self) -> dict[str, Parameter]:
        """Those of all components, under names such as "initial" and "emission.means"."""
        return {
            full_name(part, name): parameter
            for part, component in self._components.items()
            for name, parameter in component._parameters().items()
        }

    def _attributes(self) -> dict[str, Floats]:
        """The same parameters, each with the shape that users see."""
        return {
            full_name(part, name): values
            for part, component in self._components.items()
            for name, values in component._attributes().items()
        }

    def _values_of(self, names: Iterable[str]) -> dict[str, Floats]:
        """Those of all parameters of the components that have one of these names."""
        parts = {name.partition(".")[0] for name in names}
        return {n: p.values for n, p in self._parameters().items() if n.partition(".")[0] in parts}

    def _with_parameters(self, values: Mapping[str, Floats]) -> Self:
        """A copy with other values for all the `_parameters` of some components."""
        by_part: dict[str, dict[str, Floats]] = {}
        for path, value in values.items():
            part, _, name = path.partition(".")
            by_part.setdefault(f"_{part}", {})[name] = value
        return self._with(**{a: getattr(self, a)._with_parameters(v) for a, v in by_part.items()})


def full_name(part: str, name: str) -> str:
    """What a component's parameter is called in the model. A plain array has no name of its own."""
    return f"{part}.{name}" if name else part
