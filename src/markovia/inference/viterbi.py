"""The most probable path."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from markovia.base_model import BaseModel
from markovia.checks import Integers
from markovia.datasets import prepare, small
from markovia.datasets.out import Out
from markovia.emissions.alphabet import as_labels
from markovia.engine.records import Job
from markovia.engine.request import Request
from markovia.sequences import Data


@dataclass(frozen=True, eq=False)
class Path:
    """A state for each row.

    Attributes
    ----------
    states : ndarray of int, (rows,)
    log_probability : float
        log P(path, data), summed over the sequences.
    """

    states: Integers
    log_probability: float
    _names: tuple[Hashable, ...] = field(repr=False)
    _groups: tuple[Hashable, ...] | None = field(default=None, repr=False)

    @cached_property
    def labels(self) -> np.ndarray:
        """The states by name, with shape (rows,)."""
        return as_labels(self._names)[self.states]

    @cached_property
    def groups(self) -> np.ndarray:
        """The group of each row's state, with shape (rows,), for a model that has `groups`."""
        if self._groups is None:
            raise ValueError("the model has no groups; give it groups=, a name for each state")
        return as_labels(self._groups)[self.states]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.states, dtype, copy=copy)


def viterbi(model: BaseModel, data: Data, out: Out | None) -> Path:
    if out is None and (found := small.answer(model, data, Job.DECODE)):
        return Path(found[1], found[0], model.states, model.groups)
    answer = prepare(model, data, has_out=out is not None).run(model, Request(Job.DECODE), out)
    return Path(answer.rows, answer.total, model.states, model.groups)
