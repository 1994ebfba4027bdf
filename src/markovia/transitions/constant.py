"""The same transition matrix for every row."""

from collections.abc import Iterator
from typing import Self

from markovia import simplex
from markovia.checks import Floats, Integers
from markovia.components.probabilities import Probabilities
from markovia.sequences import Sequences
from markovia.transitions.component import TransitionComponent


class ConstantTransition(Probabilities, TransitionComponent):
    """A, with shape (K, K). Its statistics are the expected transitions."""

    _varies = False

    def _log_matrices(self, data: Sequences, rows: Integers) -> Iterator[tuple[Integers, Floats]]:
        yield rows, simplex.log(self._weights)[None]

    def _from_matrix(self, matrix: Floats, weights: Floats, data: Sequences) -> Self:
        return type(self)(matrix)

    def _sums_at_rest(self, departures: Floats, data: Sequences) -> Floats:
        return departures[:, None] * self.values
