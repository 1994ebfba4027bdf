"""The prior of a fit, and the counts that it adds to those of the data."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats, as_amount
from markovia.components.parameter import BOUNDED
from markovia.components.prior_parsing import PriorArgument, check_form
from markovia.learning.named_priors import NamedPriors
from markovia.model import HMM

# By default, the counts of each of a model's three parts add up to this. Taking probability from
# what was seen costs no more log-likelihood than the counts that are added.
WEAK = 0.02


class Pseudocounts(NamedTuple):
    """Those of the chain."""

    starts: Floats  # (K,)
    transitions: Floats  # (K, K)


class Prior(NamedTuple):
    """`fit`'s `pseudocount`, `stay` and `prior`."""

    pseudocount: float | None = 0.0
    stay: float | None = None
    named: Mapping[str, Any] = {}

    @classmethod
    def checked(
        cls, pseudocount: float | None, stay: float | None, named: PriorArgument = None
    ) -> "Prior":
        """From the caller's arguments."""
        if stay is not None and not 1 < as_amount("stay", stay) < math.inf:
            raise ValueError(f"stay is {stay!r}; give a number of rows above 1, or None")
        check_form(named)
        amount = None if pseudocount is None else as_amount("pseudocount", pseudocount)
        return cls(amount, stay, dict(named or {}))

    @property
    def is_weak(self) -> bool:
        """Whether it does no more than keep outcomes possible."""
        return self.pseudocount is None and self.stay is None and not self.named

    def for_chain(
        self, model: HMM, rows: int, named: NamedPriors | None = None
    ) -> Pseudocounts | None:
        """For what the model allows, and data of so many rows.

        A `stay` counts as much as the data do. A lighter prior would lose, in long data, to any
        slight dependence between neighbouring rows. The `named` priors replace the default counts.
        """
        if self.pseudocount == 0 and self.stay is None and not (named and named.counted):
            return None
        may_start, allowed = model._initial._weights > 0, model._transition._allowed
        starts, transitions = self._spread_over(may_start), self._spread_over(allowed)
        if named:
            starts = self._with_named(starts, "initial", named)
            transitions = self._with_named(transitions, "transition", named)
        if self.stay is not None:
            if not model._transition._takes_counts:
                kind = type(model.transition).__name__
                remedy = "leave it out or, in a class of your own, put that prior into its updated"
                raise ValueError(f"stay cannot reach into {kind}; {remedy}")
            staying = np.diag(allowed.diagonal())
            exits = allowed & ~staying & staying.any(1, keepdims=True)
            leaving = exits / np.maximum(exits.sum(1, keepdims=True), 1) / self.stay
            transitions += (staying * (1 - 1 / self.stay) + leaving) * (rows / model.n_states)
        return Pseudocounts(starts, transitions)

    def for_emission(self, model: HMM) -> float:
        """What is added to the count of each outcome."""
        if self.pseudocount is not None:
            return self.pseudocount
        parameters = model._emission._parameters().values()
        return self._each(sum(p.values.size for p in parameters if p.domain in BOUNDED))

    def _with_named(self, counts: Floats, part: str, named: NamedPriors) -> Floats:
        dirichlet = named.counted.get(part)
        if self.pseudocount is None:
            is_replaced = part in named.complete or (dirichlet.covered if dirichlet else False)
            counts = np.where(is_replaced, 0.0, counts)
        return counts + dirichlet.counts if dirichlet else counts

    def _spread_over(self, allowed: np.ndarray) -> Floats:
        return allowed * self._each(int(allowed.sum()))

    def _each(self, outcomes: int) -> float:
        return WEAK / max(outcomes, 2) if self.pseudocount is None else self.pseudocount
