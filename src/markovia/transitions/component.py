"""A transition as a component: what inference and learning may ask of it."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from markovia.checks import Floats, Integers
from markovia.components.base import Component
from markovia.components.parameter import Held
from markovia.components.reparameterisation import ExactScores
from markovia.engine.expectations import Expectations
from markovia.sequences import Sequences


class TransitionComponent(Component):
    """In the methods here, `values` are rows that `_encode` has made of the `data`.

    `sums` are what the E-step adds up for it: the expected transitions, or its kernel's sums.
    """

    _varies: ClassVar[bool]  # whether its matrix may differ from row to row
    _has_stays: ClassVar[bool] = False  # whether its moves depend on how long a stay has lasted
    _takes_counts: ClassVar[bool] = True  # whether `_with_counts` does anything
    _reads_time: ClassVar[bool] = False  # whether it goes by the rows' times, and not their count
    _n_lags: int = 0  # earlier rows of its sequence that `_encode` needs for each row

    @property
    @abstractmethod
    def _weights(self) -> Floats:
        """For the engine: the matrix or, if it varies, zeros for the moves that no row allows."""

    @abstractmethod
    def _log_matrices(self, data: Sequences, rows: Integers) -> Iterator[tuple[Integers, Floats]]:
        """Blocks of `rows`, each with the log matrices of the moves into them, or one for all."""

    @abstractmethod
    def _from_matrix(self, matrix: Floats, weights: Floats, data: Sequences) -> Self:
        """A start for EM, from a guess at the usual matrix and at the (rows, K) posteriors."""

    @abstractmethod
    def _sums_at_rest(self, departures: Floats, data: Sequences) -> Floats:
        """Sums that the M-step would not move from, worth so many rows like these in each state."""

    @property
    def _allowed(self) -> np.ndarray:
        """Which moves are possible."""
        return self._weights > 0

    @property
    def _varies_by_row(self) -> bool:
        """Whether it varies with a row's covariates or time, so that it has no one long run."""
        return self._varies and not self._has_stays

    @property
    def _end_probabilities(self) -> Floats | None:
        """Each state's, if the chain may end where it would otherwise move."""
        return None

    @property
    def _has_densities(self) -> bool:
        """Whether some of its weights are densities of a move at the very time of a row."""
        return False

    def _as_probabilities(self) -> Self:
        """For rows that are imagined and not recorded: a copy without any densities."""
        return self

    def _per_unit_of_time(self, data: Sequences) -> Floats:
        """The expected moves from each state to each other at the first row, (K, K)."""
        return np.exp(next(self._log_matrices(data, np.arange(1)))[1][0])

    def _statistics(self, found: Expectations) -> Any:
        """What its M-step takes of an E-step."""
        return found.transition

    @property
    def _n_columns(self) -> int:
        """The columns that `_encode` makes for its compiled kernels."""
        return self._n_covariates

    def _for_learning(self, data: Sequences) -> Self:
        """A copy that knows what the data are like."""
        return self

    def _starting(self, stationary: bool | None) -> Self:
        """A copy for a fit that is stationary, or is not, or for None leaves that as it stands."""
        return self

    def _for_more_data(self, data: Sequences) -> Self:
        """For online EM: a copy that allows for these rows too."""
        return self

    def _after_m_step(self, sums: Floats) -> Floats:
        """For online EM: what is left of the sums once an M-step has used them."""
        return sums

    def _with_counts(self, statistics: Any, counts: Floats) -> Any:
        """The statistics, as if these (K, K) moves had been seen too."""
        return statistics

    def _log_prior(self, counts: Floats) -> float:
        """What those counts add to the objective that EM climbs."""
        return 0.0

    def _log_penalty(self) -> float:
        """What its `_penalised_terms` add to that objective."""
        return 0.0

    def _remarks(self, sums: Any, held: Held) -> Iterator[str]:
        """What is doubtful about it as an estimate, given its sums."""
        yield from ()

    def _exact_scores(self, free: dict[str, np.ndarray], values: np.ndarray) -> ExactScores | None:
        """Its own derivative. Without one, standard errors take differences of its kernels."""
        return None
