"""Priors, as counts that are added to those of the data."""

import math
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, as_amount
from markovia.components.parameter import BOUNDED
from markovia.learning.parameters import blocks_of
from markovia.model import HMM
from markovia.simplex import logarithms

# By default, the counts of each of a model's three parts add up to this. Taking probability from
# what was seen costs no more log-likelihood than the counts that are added.
WEAK = 0.02


class Pseudocounts(NamedTuple):
    """Those of the chain."""

    starts: Floats  # (K,)
    moves: Floats  # (K, K)

    def log_prior(self, initial: Floats | None, log_moves: Floats) -> float:
        """Up to a constant. `initial` is None if it is no parameter."""
        total = float(np.vdot(self.moves, log_moves))
        return (
            total if initial is None else total + float(np.vdot(self.starts, logarithms(initial)))
        )


class Prior(NamedTuple):
    """`fit`'s `pseudocount` and `stay`."""

    pseudocount: float | None = 0.0
    stay: float | None = None

    @classmethod
    def checked(cls, pseudocount: float | None, stay: float | None) -> "Prior":
        """From the caller's arguments."""
        if stay is not None and not 1 < as_amount("stay", stay) < math.inf:
            raise ValueError(f"stay is {stay!r}; give a number of rows above 1, or None")
        return cls(None if pseudocount is None else as_amount("pseudocount", pseudocount), stay)

    @property
    def is_weak(self) -> bool:
        """Whether it does no more than keep outcomes possible."""
        return self.pseudocount is None and self.stay is None

    def for_chain(self, model: HMM, rows: int) -> Pseudocounts | None:
        """For what the model allows, and data of so many rows.

        A `stay` counts as much as the data do. A lighter prior would lose, in long data, to any
        slight dependence between neighbouring rows.
        """
        if self.pseudocount == 0 and self.stay is None:
            return None
        starts, moves = (self._spread_over(mask) for mask in (model.initial > 0, model._allowed))
        if self.stay is not None:
            staying = np.diag(model._allowed.diagonal())
            exits = model._allowed & ~staying & staying.any(1, keepdims=True)
            leaving = exits / np.maximum(exits.sum(1, keepdims=True), 1) / self.stay
            moves = moves + (staying * (1 - 1 / self.stay) + leaving) * (rows / model.n_states)
        return Pseudocounts(starts, moves)

    def for_emission(self, model: HMM) -> float:
        """What is added to the count of each outcome."""
        if self.pseudocount is not None:
            return self.pseudocount
        blocks = blocks_of(model.emission, built_in_only=True).values()
        return self._each(sum(block.values.size for block in blocks if block.domain in BOUNDED))

    def _spread_over(self, allowed: np.ndarray) -> Floats:
        return allowed * self._each(int(allowed.sum()))

    def _each(self, outcomes: int) -> float:
        return WEAK / max(outcomes, 2) if self.pseudocount is None else self.pseudocount
