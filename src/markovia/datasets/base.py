"""What every kind of data set provides."""

from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from markovia.base_model import BaseModel
from markovia.datasets.out import Out
from markovia.engine.expectations import Expectations, for_m_step
from markovia.engine.records import Job
from markovia.engine.request import Answer, Request
from markovia.errors import ImpossibleDataError
from markovia.sequences import Sequences

if TYPE_CHECKING:
    from markovia.datasets.memory import MemoryDataset

_SCORE = Request(Job.SCORE)


class Dataset(ABC):
    """Data checked and encoded for one model, and so for any other of its family and size."""

    data: Sequences

    @abstractmethod
    def run(self, model: BaseModel, request: Request, out: Out | None = None) -> Answer:
        """Do a job. Results for rows come in the caller's order, in `out` if that is given.

        A job that asks for the states of impossible data raises `ImpossibleDataError`.
        """

    @property
    @abstractmethod
    def sample(self) -> "MemoryDataset":
        """Rows in memory that show what the data are like: all of them, or their digest."""

    @abstractmethod
    def count_rows(self, model: BaseModel) -> float:
        """The rows that count towards the likelihood, each as often as its sequence's weight."""

    @cached_property
    def firsts(self) -> Sequences:
        """The first row of each sequence, in memory."""
        return first_rows(self.data)

    def score(self, model: BaseModel) -> float:
        """The log-likelihood of all the data."""
        return self.run(model, _SCORE).total

    def expect(self, model: BaseModel, transition: bool, emission: bool) -> Expectations:
        """The E-step, with the statistics of these components in the form that they take.

        With those of the emission, it is `for_m_step`; without, every count is a true gradient.
        """
        initial, operands = model._initial, self.sample.operands(model)
        request = Request(Job.EXPECT, emission, transition, initial._varies, initial._varies)
        if emission:
            found = for_m_step(partial(self.run, model), request, operands)
        else:
            found = Expectations.of(self.run(model, request))
        if initial._varies:
            found = found._replace(initial=initial._statistics(found.initial, self.firsts))
        if model._transition._end_probabilities is not None:
            found = found._replace(transition=model._transition._statistics(found))
        if not operands.calls_python:
            return found
        if emission:
            found = found._replace(emission=operands.emission.statistics(found.emission))
        if transition and operands.time_varying:
            found = found._replace(transition=operands.time_varying.statistics(found.transition))
        return found


def first_rows(data: Sequences) -> Sequences:
    """Each sequence, cut short after its first row."""
    rows, part = data.bounds[:-1], data._shell()
    part._set(
        bounds=np.arange(len(rows) + 1), _keys=data._keys, weights=data.weights, _origins=None
    )
    return data._read(rows, part)


def needs_a_path(job: Job) -> bool:
    """Whether impossible data leave the job without an answer."""
    return job not in (Job.SCORE, Job.ROW_SCORE, Job.LOG_ALPHA, Job.LOG_BETA)


def impossible(place: str) -> ImpossibleDataError:
    """The error for a row that no path explains."""
    return ImpossibleDataError(
        f"the model gives probability zero to {place}: no state that it can reach there emits "
        "that value (or is the known one, or may end there); check the row and the zeros that you "
        "gave the model, or fit it by mk.fit with a pseudocount that is not 0"
    )
