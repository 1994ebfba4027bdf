"""A constant transition from which the chain may also end."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from markovia.checks import Floats, Integers, frozen
from markovia.engine.expectations import Expectations
from markovia.sequences import Sequences
from markovia.transitions.constant import ConstantTransition


class EndingTransition(ConstantTransition):
    """Its values have shape (K, K + 1): the last column is the probability of ending."""

    @cached_property
    def _weights(self) -> Floats:
        return frozen(np.ascontiguousarray(self.values[:, :-1]))

    @property
    def _public(self) -> Floats:
        return self._weights

    @property
    def _end_probabilities(self) -> Floats:
        return self.values[:, -1]

    def _statistics(self, found: Expectations) -> Any:
        return np.column_stack([found.transition_counts, found.end_counts])

    def _reordered(self, order: Integers) -> Self:
        return type(self)(self.values[np.ix_(order, np.append(order, len(order)))])

    def _from_matrix(self, matrix: Floats, weights: Floats, data: Sequences) -> Self:
        ends = (weights[data.bounds[1:] - 1].sum(0) + 0.5) / (weights.sum(0) + 1)
        ends = np.where(matrix.any(1), ends * (self._end_probabilities > 0), 1.0)
        return type(self)(np.column_stack([matrix * (1 - ends[:, None]), ends]))

    def _with_counts(self, statistics: Floats, counts: Floats) -> Floats:
        return statistics + self._with_ends(counts)

    def _log_prior(self, counts: Floats) -> float:
        return super()._log_prior(self._with_ends(counts))

    def _with_ends(self, counts: Floats) -> Floats:
        """An allowed end counts as the rarest move does."""
        least = counts[counts > 0].min() if counts.any() else 0.0
        return np.column_stack([counts, least * (self._end_probabilities > 0)])
