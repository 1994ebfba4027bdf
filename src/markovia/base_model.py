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
from markovia.initial.component import InitialComponent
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
    groups: tuple[Hashable, ...] | None = None
    _end_weights: Floats | None = None  # fixed ones, which are no part of the transition
    _initial: InitialComponent
    _transition: TransitionComponent
    _emission: EmissionComponent
    _structure: Mapping[str, np.ndarray] = MappingProxyType({})  # see `learning.structure`
    _constants: Mapping[int, float] = MappingProxyType({})  # columns that had one value in the fit

    @property
    def initial(self) -> Any:
        """The distribution of the first state: a (K,) array or a `LogitInitial`."""
        return self._initial._public

    @property
    def final(self) -> Floats | None:
        """The weight of ending in each state, with shape (K,), if the model has one."""
        own = self._end_weights
        return self._transition._end_probabilities if own is None else own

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
        parts = self._initial.covariates, self._transition.covariates, self._emission.covariates
        return (
            tuple(dict.fromkeys(name for own in parts for name in own or ())) if any(parts) else ()
        )

    @property
    def group_names(self) -> tuple[Hashable, ...]:
        """The distinct `groups`, in order of first appearance."""
        return tuple(dict.fromkeys(self.groups or ()))

    @property
    def _group_members(self) -> dict[Hashable, Floats]:
        """For each group, ones for its states."""
        members = {name: np.zeros(self.n_states) for name in self.group_names}
        for state, name in enumerate(self.groups or ()):
            members[name][state] = 1
        return members

    @property
    def _group_numbers(self) -> Integers:
        """For each state, its place in `group_names`."""
        return np.argmax([*self._group_members.values()], 0)

    @property
    def _has_clusters(self) -> bool:
        """Whether there are groups, and no move leads from one to another."""
        if self.groups is None:
            return False
        numbers = self._group_numbers
        return not (self._transition._allowed & (numbers[:, None] != numbers)).any()

    @property
    def _components(self) -> dict[str, Component]:
        return {
            "initial": self._initial,
            "transition": self._transition,
            "emission": self._emission,
        }

    @property
    def _is_open(self) -> bool:
        """Whether every start, move and end is allowed, and no fixed end weight favours a state."""
        final, weights = self.final, self._end_weights
        if final is not None and not (final.all() if weights is None else np.ptp(weights) == 0):
            return False
        return bool(self._initial._weights.all() and self._transition._allowed.all())

    @property
    def _n_lags(self) -> int:
        """The earlier rows of its sequence that a row's encoding needs."""
        return max(self._emission._n_lags, self._transition._n_lags)

    def _matched(self, data: Data, *, lazily: bool = False) -> Sequences:
        """The data as sequences, with the columns, covariates and layout of this model."""
        names, ties = (self.columns, self.covariates), self._transition._reads_time
        return as_sequences(data, *names, lazily=lazily, layout=self.layout, ties=ties)

    def _starting_from(self, initial: Floats) -> Self:
        """A copy with another initial distribution."""
        return self._with(_initial=ConstantInitial(initial))

    def _reordered(self, order: Integers) -> Self:
        """The model whose state k is this one's state `order[k]`, under the name and group at k."""
        changes = {f"_{part}": c._reordered(order) for part, c in self._components.items()}
        return self._with(
            _end_weights=None if self._end_weights is None else self._end_weights[order],
            **changes,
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
