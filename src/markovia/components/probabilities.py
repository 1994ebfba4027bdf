"""A plain array of probabilities, as a component."""

from typing import ClassVar, Self

import numpy as np

from markovia import simplex
from markovia.checks import Floats, Integers
from markovia.components.base import Component
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.components.priors import Dirichlet, Priors
from markovia.components.reparameterisation import ExactScores, Reparameterisation


class Probabilities(Component):
    """Rows that sum to one, with a state on every axis. Their statistics are expected counts."""

    values: Floats
    _conjugates: ClassVar = {"": Dirichlet}

    def __init__(self, values: Floats) -> None:
        values.setflags(write=False)
        self.__dict__["values"] = values

    @property
    def _public(self) -> Floats:
        return self.values

    @property
    def _weights(self) -> Floats:
        return self.values

    def _with_counts(self, statistics: Floats, counts: Floats) -> Floats:
        return statistics + counts

    def _with_priors(self, statistics: Floats, priors: Priors, held: Held) -> Floats:
        return statistics + priors[""].counts

    def _log_prior(self, counts: Floats) -> float:
        return float(np.vdot(counts, simplex.logarithms(self.values)))

    def _parameters(self) -> dict[str, Parameter]:
        return {"": Parameter(self.values, "simplex")}

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        return type(self)(values[""])

    def _attributes(self) -> dict[str, Floats]:
        return {"": self.values}

    def _m_step(self, statistics: Floats, held: Held = NOTHING_HELD) -> Self:
        return type(self)(simplex.normalised(statistics, self.values))

    def _reordered(self, order: Integers) -> Self:
        return type(self)(np.ascontiguousarray(self.values[np.ix_(*[order] * self.values.ndim)]))

    def _loosened(self, template: Self, share: float) -> Self:
        return type(self)((1 - share) * self.values + share * template.values)

    def _may_have_zeros(self) -> bool:
        return bool(np.count_nonzero(self.values) < self.values.size)

    def _exact_scores(self, free: dict[str, np.ndarray], values: np.ndarray) -> ExactScores:
        """The gradient in the logarithms of the `free` entries."""
        coordinates = Reparameterisation(self._parameters(), free)
        is_open = coordinates.open[""]

        def gradient(near: Probabilities, counts: Floats) -> Floats:
            room = (near.values * is_open).sum(-1, keepdims=True) + 1e-300
            expected = near.values * (counts * is_open).sum(-1, keepdims=True) / room
            return coordinates.picked({"": counts - expected})

        return ExactScores(
            coordinates.size,
            lambda offset: self._with_parameters(coordinates.moved(offset)),
            gradient,
        )
