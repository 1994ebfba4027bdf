"""What a transition must provide, and what it may."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from markovia.checks import Floats, Integers
from markovia.components.public import PublicComponent, Statistics


class Transition(PublicComponent, ABC):
    """The probabilities of the move into each row, given that row's covariates.

    Subclass it in plain NumPy, set `n_states`, define the three abstract methods, and it works with
    every algorithm. They are called on blocks of rows in no particular order. `covariates` has
    shape (rows, covariates), with no columns if the data have none.

    In the listed `parameters`, an entry that is exactly 0 or -inf counts as structure, and not as
    an estimate. `reordered` takes up to two leading axes of length K to be the states'.
    """

    n_states: int

    @abstractmethod
    def log_matrices(self, covariates: Floats) -> Floats:
        """log P(state at the row | state before), with shape (rows, K, K); -inf where impossible.

        A sequence's first row has no move into it, but its matrix too must hold no NaN.
        """

    @abstractmethod
    def statistics(self, covariates: Floats, weights: Floats) -> Statistics:
        """What `updated` needs, given ξ as (rows, K, K), as arrays that add up across blocks.

        ξ is zero on a sequence's first row.
        """

    @abstractmethod
    def updated(self, statistics: Statistics) -> "Transition":
        """A new transition that makes the weighted moves more likely: the M-step."""

    def matrices(self, covariates: Floats) -> Floats:
        """The transition matrices, (rows, K, K), for covariates of shape (rows, covariates)."""
        return np.exp(self.log_matrices(covariates))

    def reordered(self, order: Integers) -> Self:
        """The transition whose state k is this one's state `order[k]`."""
        moved = {}
        for name, value in self._listed("reordered").items():
            values = np.asarray(value)
            axes = 2 if values.shape[:2] == (len(order),) * 2 else values.shape[:1] == order.shape
            moved[name] = values[np.ix_(*[order] * axes)]
        return type(self).from_dict(self.to_dict() | moved)

    @staticmethod
    def _estimated(values: np.ndarray) -> np.ndarray:
        return (values != 0) & (values != -np.inf)
