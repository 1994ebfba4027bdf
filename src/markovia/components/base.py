"""The one interface through which inference and learning see a part of a model."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from markovia.checks import Floats, Integers
from markovia.components.parameter import BOUNDED, NOTHING_HELD, Held, Parameter
from markovia.components.priors import ParameterPrior, Priors
from markovia.engine.component_kernels import Kernels
from markovia.immutable import Immutable
from markovia.sequences import Sequences


class Component(Immutable, ABC):
    """An initial distribution, a transition or an emission.

    Fixing, priors, SQUAREM, parameter counts, standard errors and summaries are written once, over
    `_parameters`. The members begin with an underscore because users handle the built-in components
    themselves. Plain arrays and users' own classes are wrapped in one.
    """

    covariates: tuple[Hashable, ...] | None = None  # the names of those that it reads
    _n_covariates: int = 0  # that it needs, named or not
    # Whether `_parameters` is all there is to it, with every constraint in the domains. Only then
    # may learning set values that no M-step gave.
    _declares_domains: ClassVar[bool] = True
    _calls_python: ClassVar[bool] = False  # whether its kernels do
    _holds_entries: ClassVar[bool] = True  # whether its M-step allows for `Held` entries
    # For some parameters, the kind of prior that `_with_priors` takes.
    _conjugates: ClassVar[Mapping[str, type[ParameterPrior]]] = {}

    @property
    def _public(self) -> Any:
        """What stands for it as an attribute of the model."""
        return self

    @abstractmethod
    def _parameters(self) -> dict[str, Parameter]:
        """Under the names that `fixed` and standard errors use."""

    @abstractmethod
    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        """A copy with all of `_parameters` replaced, and any floor applied."""

    @abstractmethod
    def _m_step(self, statistics: Any, held: Held = NOTHING_HELD) -> Self:
        """A better copy, from statistics that add up across blocks of rows."""

    @abstractmethod
    def _reordered(self, order: Integers) -> Self:
        """The component whose state k is this one's state `order[k]`."""

    def _is_conjugate(self, name: str, prior: ParameterPrior) -> bool:
        """Whether `_with_priors` takes this prior. Learning has a general step for any other."""
        return isinstance(prior, self._conjugates.get(name, ()))

    def _with_priors(self, statistics: Any, priors: Priors, held: Held) -> Any:
        """Statistics from which the M-step climbs the posterior under these conjugate priors."""
        raise NotImplementedError

    def _encode(self, data: Sequences) -> np.ndarray:
        """The data, checked, as the (rows, columns) array that its kernels read."""
        return np.empty((len(data.values), 0))

    def _kernels(self, data: Sequences) -> Kernels | None:
        """For rows encoded from these data. None if it is the same for every row."""
        return None

    def _for_states(self, names: tuple[Hashable, ...]) -> Self:
        """The component in a model whose states have these names."""
        return self

    def _attributes(self) -> dict[str, Floats]:
        """The `_parameters` as users see them, with a value for each state even if it is shared."""
        return {name: np.asarray(getattr(self, name), np.float64) for name in self._parameters()}

    def _loosened(self, template: Self, share: float) -> Self:
        """A blend with `template`, where that is needed for all its outcomes to be possible."""
        return self

    def _penalised_terms(self) -> dict[str, Any]:
        """A `formulas.PenalisedTerm` for each spline and random effect, as its M-step has them."""
        return {}

    def _with_smoothness(self, values: dict[str, float]) -> Self:
        """A copy with another smoothness for some of those terms."""
        return self

    def _may_have_zeros(self) -> bool:
        """Whether some entry may rule an outcome out."""
        return any(p.domain in BOUNDED and p.on_bound().any() for p in self._parameters().values())

    @property
    def _reads_all_covariates(self) -> bool:
        """Whether it takes whichever covariates the data have, as it names none."""
        return bool(self._n_covariates) and not self.covariates

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, for AIC and BIC."""
        return sum(parameter.n_free for parameter in self._parameters().values())
