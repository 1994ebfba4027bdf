"""A `Problem` whose rows arrived on a GPU, and need not leave it."""

from typing import TYPE_CHECKING

from markovia.emissions.sources import is_compiled
from markovia.problems.problem import Problem
from markovia.sequences import Sequences
from markovia.sequences.digest import abridged

if TYPE_CHECKING:
    from markovia.model import HMM


def where_they_lie(model: "HMM", data: Sequences, sample: Sequences | None) -> Problem:
    """The problem on the card's own rows or, if the model must recode them, on a copy."""
    emission, rows = model.emission, data.resident
    is_plain, columns = data.covariates is None and data.known is None, (*rows.shape, 1)[1]
    if data.device == "cuda" and is_plain and is_compiled(emission) and emission._reads(columns):
        telling = Problem(model, abridged(data, rows.telling.tolist()))  # checks every value
        return _ResidentProblem(data, Problem(model, sample) if sample else telling)
    return Problem(model, data)


class _ResidentProblem(Problem):
    def __init__(self, data: Sequences, sample: Problem) -> None:
        self.data, self._sample, self._layout = data, sample, sample._layout
        self._values = self._table = data.resident

    @property
    def sample(self) -> Problem:
        return self._sample

    def count_rows(self, model: "HMM", rows: slice = slice(None)) -> int:
        return int(self.data.resident.present)
