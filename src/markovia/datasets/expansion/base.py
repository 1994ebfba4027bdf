"""What an expansion provides, and the sums that lead back from its chain."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, TypeVar

import numpy as np

from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, frozen
from markovia.engine.expectations import Expectations
from markovia.engine.records import Job
from markovia.sequences import Sequences

Model = TypeVar("Model", bound=BaseModel)


class Expansion(ABC):
    """From models with K states, of one family and size, to plain chains with N.

    A component that calls for one must refuse to give its kernels, so that a caller who passes the
    model straight to the engine gets an error and not a wrong answer.

    Attributes
    ----------
    states : ndarray, (N,)
        The model's state for each of the chain's, in increasing order.
    typical : ndarray, (K,)
        For each of the model's states, one of the chain's that emits as it usually does.
    """

    def __init__(self, states: Integers, typical: Integers) -> None:
        self.states, self.typical = states, typical
        self._firsts = states.searchsorted(np.arange(len(typical)))

    @abstractmethod
    def components(self, model: BaseModel) -> dict[str, Any]:
        """The chain's `_initial`, `_transition` and `_emission`."""

    @abstractmethod
    def names(self, model: BaseModel) -> tuple[Hashable, ...]:
        """What users may call the chain's states."""

    @abstractmethod
    def statistics(self, model: BaseModel, found: Expectations, data: Sequences) -> Expectations:
        """The E-step with what the model's M-steps take. So far only its counts are the model's."""

    def chain(self, model: Model) -> Model:
        """A model with the same likelihood, in which each row depends on its own state alone."""
        final, size = model.final, len(self.states)
        return model._with(
            **self.components(model),
            n_states=size,
            states=tuple(range(size)),
            groups=None,
            _end_weights=None if final is None else final[self.states],
            _structure={},
        )

    def data(self, data: Sequences) -> Sequences:
        """For the chain, to which each known state is a set of its own."""
        if data.known is None:
            return data
        given = () if data.known_sets is None else data.known_sets
        sets = np.vstack([np.eye(len(self.typical)), *given])[:, self.states]
        return data._with(known=data.known + len(self.states), known_sets=frozen(sets.copy()))

    def summed(self, values: Floats, *axes: int) -> Floats:
        """Added up along these axes, from the chain's states to the model's."""
        for axis in axes:
            values = np.add.reduceat(values, self._firsts, axis)
        return values

    def rows(self, job: Job, rows: np.ndarray) -> np.ndarray:
        """The chain's result for some rows, in the model's states."""
        if job in (Job.FILTER, Job.PREDICT, Job.SMOOTH):
            return self.summed(rows, 1)
        if job == Job.DECODE:
            return self.states[rows]
        if job == Job.LOG_ALPHA:
            return np.logaddexp.reduceat(rows, self._firsts, 1)
        if job == Job.PAIRWISE:
            pairs = self.summed(rows.reshape(-1, len(self.states), len(self.states)), 1, 2)
            return pairs.reshape(-1, len(self.typical) ** 2)
        if job in (Job.SCORE, Job.ROW_SCORE):
            return rows
        raise ValueError(
            "in this model what follows a row depends on more than its state; "
            "make this call on model.expanded()"
        )

    def expectations(self, model: BaseModel, found: Expectations, data: Sequences) -> Expectations:
        """The chain's E-step, as the model's."""
        found = found._replace(
            start_counts=self.summed(found.start_counts, 0),
            end_counts=self.summed(found.end_counts, 0),
            transition_counts=self.summed(found.transition_counts, 0, 1),
            state_counts=self.summed(found.state_counts, 0),
        )
        return self.statistics(model, found, data)
