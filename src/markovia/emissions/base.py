"""What an emission must provide, and what it may."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from markovia.checks import Floats, Integers
from markovia.display import show
from markovia.sequences import Sequences

Statistics = Mapping[str, Any]


class Emission(ABC):
    """The distribution of a row, given its state.

    Subclass it in plain NumPy, define the four abstract methods, and it works with every algorithm.
    They are called on blocks of rows in no particular order. `x` has the shape that the data had,
    (rows,) or (rows, columns). Rows that are wholly missing never appear in it; a missing entry is
    NaN. `covariates` has shape (rows, covariates), or is None.
    """

    parameters: ClassVar[tuple[str, ...]] = ()
    """The attributes that hold parameters, each with the state as first axis.

    If the constructor takes just these by name, listing them is all it takes to print, count,
    reorder, save and load the emission.
    """

    covariates: tuple[Hashable, ...] | None = None
    """The names of the covariates that it reads, so that they can be picked from a data frame."""

    _has_kernels: bool = False

    @abstractmethod
    def log_density(self, x: Any, covariates: Floats | None = None) -> Floats:
        """log P(row | state), with shape (rows, K)."""

    @abstractmethod
    def statistics(self, x: Any, covariates: Floats | None, weights: Floats) -> Statistics:
        """What `updated` needs, given (rows, K) weights, as arrays that add up across blocks."""

    @abstractmethod
    def updated(self, statistics: Statistics) -> "Emission":
        """A new emission that makes the weighted rows more likely: the M-step."""

    @abstractmethod
    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        """One row for each of the states."""

    @classmethod
    def start(cls, data: Sequences, n_states: int) -> Self:
        """Any valid emission for `data.values`. `fit` updates it from weights of its own making.

        Further keyword arguments become the options of `family`.
        """
        raise ValueError(
            f"{cls.__name__} has no start method; define one, "
            f"or give fit a {cls.__name__} with any valid parameters in place of the class"
        )

    @classmethod
    def family(cls, **options: Any) -> "Family":
        """The class with options, for `fit`."""
        known = list(inspect.signature(cls.start).parameters)[2:]
        if unknown := options.keys() - set(known):
            choices = f"choose from {', '.join(known)}" if known else "it takes none"
            raise ValueError(f"{cls.__name__} has no option {min(unknown)!r}; {choices}")
        return Family(cls, options)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, for AIC and BIC."""
        return sum(np.size(value) for value in self._listed("n_parameters").values())

    def mean(self, covariates: Floats | None = None) -> Floats:
        """Each state's expected row: (K,) or (K, D), with rows in front if covariates matter."""
        raise NotImplementedError(f"{type(self).__name__} has no mean")

    def cdf(self, x: Any, covariates: Floats | None = None) -> Floats:
        """P(value ≤ x | state), column by column: (rows, K) or (rows, K, D); NaN where x is."""
        raise NotImplementedError(f"{type(self).__name__} has no cdf")

    def cdf_below(self, x: Any, covariates: Floats | None = None) -> Floats:
        """P(value < x | state). Define it too where single values have a probability."""
        return self.cdf(x, covariates)

    def sort_keys(self) -> Floats:
        """A number, or a row of them, by which `fit` orders the states."""
        try:
            return self.mean()
        except NotImplementedError:
            return np.asarray(next(iter(self._listed("sort_keys").values())))

    def reordered(self, order: Integers) -> Self:
        """The emission whose state k is this one's state `order[k]`."""
        listed = self._listed("reordered")
        return type(self)(**{name: np.asarray(value)[order] for name, value in listed.items()})

    def to_dict(self) -> dict[str, Any]:
        """All that `from_dict` needs, as arrays and JSON's types."""
        return self._listed("to_dict")

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The emission that `to_dict` described. Its arrays arrive as lists."""
        return cls(**{k: np.array(v) if k in cls.parameters else v for k, v in fields.items()})

    def _with_pseudocount(self, amount: float) -> Self:
        """A copy whose M-step counts every allowed outcome so much more often than it was seen."""
        return self

    def _log_prior(self) -> float:
        """What pseudocounts add to the objective that EM climbs."""
        return 0.0

    def _sort_variances(self) -> Floats | None:
        """Each state's variance, or a stand-in, for the first `sort_keys`: (K,) or (K, any)."""
        return None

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


@dataclass(frozen=True)
class Family:
    """What to fit: a class of emission, and the options for its `start`."""

    kind: type[Emission]
    options: dict[str, Any] = field(default_factory=dict)
    columns: tuple[Hashable, ...] | None = None  # the names to pick from a data frame, if any
    covariates: tuple[Hashable, ...] = ()

    def start(self, data: Sequences, n_states: int) -> Emission:
        """Any valid emission of this family."""
        return self.kind.start(data, n_states, **self.options)
