"""An initial distribution as a component: what inference and learning may ask of it."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from markovia.checks import Floats
from markovia.components.base import Component
from markovia.components.reparameterisation import ExactScores
from markovia.sequences import Sequences


class InitialComponent(Component):
    """It reads each sequence's first row alone, and `firsts` are data that have just those rows."""

    _varies: ClassVar[bool]  # whether it may differ from sequence to sequence

    @property
    @abstractmethod
    def _weights(self) -> Floats:
        """For the engine: the distribution or, if it varies, ones for the states that it allows."""

    @abstractmethod
    def _log_starts(self, firsts: Sequences) -> Floats:
        """log P(first state), with shape (sequences, K), or (1, K) for all."""

    @abstractmethod
    def _statistics(self, posteriors: Floats, firsts: Sequences) -> Any:
        """What the M-step takes, from γ at the first rows, (sequences, K)."""

    @abstractmethod
    def _with_counts(self, statistics: Any, counts: Floats) -> Any:
        """The statistics, as if these (K,) starts had been seen too."""

    @abstractmethod
    def _log_prior(self, counts: Floats) -> float:
        """What those counts, and any penalty, add to the objective that EM climbs."""

    @abstractmethod
    def _exact_scores(self, free: dict[str, np.ndarray], values: np.ndarray) -> ExactScores:
        """Its own derivative."""

    def _remarks(self, statistics: Any) -> Iterator[str]:
        """What is doubtful about it as a fit to these statistics."""
        return iter(())

    def _for_learning(self, firsts: Sequences) -> Self:
        """A copy that knows what the data are like."""
        return self
