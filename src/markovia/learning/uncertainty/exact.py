"""The log-likelihood's gradient in the chain's components that know their own derivative."""

import numpy as np

from markovia.checks import Floats
from markovia.components.reparameterisation import ExactScores
from markovia.datasets import MemoryDataset
from markovia.learning.rules import Rules
from markovia.model import HMM
from markovia.transitions.stationary import start_counts, stationary


class ChainScores:
    """Coordinates for what is free in such an initial distribution and transition."""

    def __init__(self, rules: Rules, dataset: MemoryDataset) -> None:
        model = self._model = rules.model
        self._dataset, self._is_stationary = dataset, rules.start == "stationary"
        self._extra = rules.prior.for_chain(model, len(rules.data.values), rules.named_priors())
        self.parts: dict[str, ExactScores] = {}
        for part, component in (("initial", model._initial), ("transition", model._transition)):
            if part in rules.fixed.parts or (part == "initial" and self._is_stationary):
                continue
            is_of_firsts = part == "initial" and model._initial._varies
            values = component._encode(dataset.firsts if is_of_firsts else dataset.data)
            if scores := component._exact_scores(rules.free_in(part), values):
                self.parts[part] = scores
        self.size = sum(scores.size for scores in self.parts.values())

    def moved(self, offset: Floats) -> HMM:
        """The model at an offset."""
        changes = {}
        for part, scores in self.parts.items():
            changes[f"_{part}"], offset = scores.moved(offset[: scores.size]), offset[scores.size :]
        model = self._model._with(**changes)
        if not self._is_stationary:
            return model
        return model._starting_from(stationary(model._transition._weights))

    def gradient(self, model: HMM) -> Floats:
        """At a model near by, from its E-step. Pseudocounts count as data."""
        found, extra = self._dataset.expect(model, "transition" in self.parts, False), self._extra
        statistics = {"initial": found.initial, "transition": found.transition}
        if extra:
            statistics["initial"] = model._initial._with_counts(found.initial, extra.starts)
            statistics["transition"] = model._transition._with_counts(
                found.transition, extra.transitions
            )
        if self._is_stationary and not model._transition._has_stays:  # which allows for it itself
            implied = start_counts(model.transition, found.start_counts)
            statistics["transition"] = statistics["transition"] + implied
        components = model._components
        return np.concatenate(
            [s.gradient(components[p], statistics[p]) for p, s in self.parts.items()]
        )
