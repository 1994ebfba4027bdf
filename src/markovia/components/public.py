"""What the classes that users extend, `Emission` and `Transition`, have in common."""

import inspect
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from markovia.checks import Floats
from markovia.components.parameter import Parameter
from markovia.display import show
from markovia.sequences import Sequences

Statistics = Mapping[str, Any]


class PublicComponent:
    """The members that follow from a list of parameters."""

    parameters: ClassVar[tuple[str, ...]] = ()
    """The attributes that hold parameters. In an emission, each has the state as its first axis.

    If the constructor takes just these by name, listing them is all it takes to print, count,
    reorder, save and load it, and to get standard errors.
    """

    covariates: tuple[Hashable, ...] | None = None
    """The names of the covariates that it reads, so that they can be picked from a data frame."""

    _has_kernels: bool = False  # whether compiled kernels do just what its NumPy methods do

    @classmethod
    def start(cls, data: Sequences, n_states: int) -> Self:
        """Any valid one for these data. `fit` updates it from weights of its own making.

        Further keyword arguments become the options of `family`.
        """
        raise ValueError(
            f"{cls.__name__} has no start method; define one, "
            f"or give fit a {cls.__name__} with any valid parameters in place of the class"
        )

    @classmethod
    def family(cls, **options: Any) -> "Family[Self]":
        """The class with options, for `fit`."""
        known = list(inspect.signature(cls.start).parameters)[2:] if options else []
        if unknown := options.keys() - set(known):
            choices = f"choose from {', '.join(known)}" if known else "it takes none"
            raise ValueError(f"{cls.__name__} has no option {min(unknown)!r}; {choices}")
        return Family(cls, options)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, for AIC and BIC."""
        listed = self._listed("n_parameters").values()
        return sum(int(np.count_nonzero(self._estimated(np.asarray(value)))) for value in listed)

    def to_dict(self) -> dict[str, Any]:
        """All that `from_dict` needs, as arrays and JSON's types."""
        return self._listed("to_dict")

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """What `to_dict` described. Its arrays arrive as lists, with None for -inf."""
        return cls(**{k: _as_array(v) if k in cls.parameters else v for k, v in fields.items()})

    @staticmethod
    def _estimated(values: np.ndarray) -> np.ndarray:
        """Which entries of a listed parameter are free."""
        return np.ones(values.shape, bool)

    def _attributes(self) -> dict[str, Floats]:
        found = {}
        for name in self.parameters:
            with suppress(TypeError, ValueError):  # it holds no numbers
                found[name] = np.asarray(getattr(self, name), np.float64)
        return found

    def _parameters(self) -> dict[str, Parameter]:
        """The listed ones, as plain numbers. Whatever else constrains them is unknown."""
        found = {}
        for name, given in self._attributes().items():
            free = self._estimated(given)
            values = np.where(free, given, 0)
            if (values[free] > 0).all():
                found[name] = Parameter(values, "positive", constant=~free)
            else:
                found[name] = Parameter(values, "real", np.abs(values).max() or 1.0, ~free)
        return found

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        own = self._attributes()
        changed = {n: np.where(self._estimated(own[n]), v, own[n]) for n, v in values.items()}
        return type(self).from_dict(self.to_dict() | changed) if values else self

    def _listed(self, member: str) -> dict[str, Any]:
        if not self.parameters:
            raise NotImplementedError(
                f"{type(self).__name__} has no {member}; define it, or list the class's parameters"
            )
        return {name: getattr(self, name) for name in self.parameters}

    def __repr__(self) -> str:
        try:
            fields = self.to_dict()
        except NotImplementedError:
            return super().__repr__()
        shown = ", ".join(f"{name}={show(value)}" for name, value in fields.items())
        return f"{type(self).__name__}({shown})"


def _as_array(value: Any) -> np.ndarray:
    array = np.array(value)
    if array.dtype != object or not array.ndim:
        return array
    return np.array(np.where(np.equal(array, np.array(None)), -np.inf, array).tolist())


Kind = TypeVar("Kind", bound=PublicComponent, covariant=True)


@dataclass(frozen=True)
class Family(Generic[Kind]):
    """What to fit: a class of emission or transition, and the options for its `start`."""

    kind: type[Kind]
    options: dict[str, Any] = field(default_factory=dict)
    columns: tuple[Hashable, ...] | None = None  # the names to pick from a data frame, if any
    covariates: tuple[Hashable, ...] = ()

    def start(self, data: Sequences, n_states: int) -> Kind:
        """Any valid member of this family."""
        return self.kind.start(data, n_states, **self.options)
