"""Starting models for a semi-Markov chain.

Rows that are labelled one by one make runs far shorter than the true stays, and EM seldom joins
stays. So the labels of a start come from the best path of a plain chain with its emission.
"""

from collections.abc import Iterator

import numpy as np

from markovia.checks import Floats
from markovia.engine.records import Job
from markovia.learning.em import EMRun
from markovia.learning.learner import Learner
from markovia.learning.search.starts import Starts
from markovia.model import HMM
from markovia.transitions.constant import ConstantTransition

_UPDATES = 15  # of the plain chain
_HAZE = 1e-3  # a row's weight in the states that it is not given


class StayStarts(Starts):
    """For a template whose transition is a `SemiMarkov`."""

    def fresh(self) -> Iterator[HMM]:
        """In turn: a plain chain that is fitted, one whose stays are guessed, and none."""
        template, data = self.learner.template, self.learner.sample.data
        longest = max(data.lengths.max() / template.n_states, 4)
        plain = None
        for turn, model in enumerate(super().fresh()):
            if turn % 3 == 2:
                yield model
                continue
            stay = float(np.exp(self.rng.uniform(np.log(2), np.log(longest)))) if turn else 10.0
            model = model._with(_transition=ConstantTransition(self._sticky(stay)))
            if plain is None:
                fixed = self.learner.fixed
                own = {n: mask for n, mask in fixed.entries.items() if n.startswith("emission")}
                plain = Learner(model, data, fixed=dict.fromkeys(fixed.parts, True) | own)
            if turn % 3 == 0:
                model = EMRun(plain, model, _UPDATES).advance(0.01).model
            path = plain.sample.rows(model, Job.DECODE)
            yield self.from_weights(np.eye(model.n_states)[path] + _HAZE, model)

    def _sticky(self, stay: float) -> Floats:
        """A matrix with the template's moves, in which stays last so many rows."""
        allowed = self.learner.template._transition._allowed
        exits = allowed & ~np.eye(len(allowed), dtype=bool)
        moves = exits / np.maximum(exits.sum(1, keepdims=True), 1) / stay
        return moves + np.diag(1 - moves.sum(1))
