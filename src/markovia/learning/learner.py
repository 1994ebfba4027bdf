"""The two steps of EM: the rules of the M-step, and the E-step on one data set."""

import copy
from functools import cached_property
from typing import Any, NamedTuple

from markovia import simplex
from markovia.checks import Floats
from markovia.components.parameter import Parameter
from markovia.datasets.blocks import prepare
from markovia.emissions.base import Emission, Statistics
from markovia.emissions.sources import is_compiled
from markovia.engine.expectations import Expectations
from markovia.learning.fixed import Fixed, FixedArgument, parse_fixed
from markovia.learning.prior import Prior, Pseudocounts
from markovia.learning.survey import Survey
from markovia.model import HMM
from markovia.sequences import Data, Sequences
from markovia.transitions import LogitTransition
from markovia.transitions.stationary import any_stationary, improved, stationary

_NO_PRIOR = Prior()


class EStep(NamedTuple):
    """A model, and what the E-step found under it."""

    model: HMM
    found: Expectations
    statistics: Statistics | None  # the emission's, unless it is fixed
    objective: float  # the log-likelihood, plus the log prior that pseudocounts stand for


class Updater:
    """The M-step, for models that have the family, the size and the zeros of `template`."""

    pseudocounts: Pseudocounts | None = None

    def __init__(
        self, template: HMM, *, fixed: FixedArgument | Fixed = (), stationary: bool = False
    ) -> None:
        self.template, self.fixed = template, parse_fixed(fixed, template)
        self.held = self.fixed.in_emission
        self.learns_emission = "emission" not in self.fixed.parts
        self.stationary, self.time_varying = stationary, isinstance(template.transition, LogitTransition)
        if stationary and (self.time_varying or "initial" in {*self.fixed.parts, *self.fixed.entries}):
            cause = "a transition that covariates drive" if self.time_varying else "a fixed initial"
            raise ValueError(f"stationary does not go with {cause}; leave one of them out")

    def maximise(self, e_step: EStep) -> HMM:
        """The M-step. A state without weight keeps its parameters."""
        model, found = e_step.model, e_step.found
        emission = model.emission
        if e_step.statistics is not None:
            emission = self.updated(emission, e_step.statistics)
        initial = model.initial if self.stationary else self.initial(found.starts)
        transition = self._transition(model, found)
        return self.with_held(
            model._with(initial=initial, transition=transition, emission=emission)
        )

    def updated(self, emission: Emission, statistics: Statistics) -> Emission:
        """The emission's part of the M-step."""
        if is_compiled(emission):
            return emission._m_step(statistics["sums"], self.held)
        better = emission.updated(statistics)
        if not isinstance(better, Emission):
            method = f"{type(emission).__name__}.updated"
            raise ValueError(f"{method} gave {better!r:.40}; make it return a new emission")
        return better

    def initial(self, starts: Floats) -> Floats:
        """The initial distribution's part of the M-step."""
        if "initial" in self.fixed.parts:
            return self.template.initial
        counts = starts + self.pseudocounts.starts if self.pseudocounts else starts
        return simplex.normalised(counts, self.template.initial)

    def with_held(self, model: HMM) -> HMM:
        """The model with the template's values in the fixed entries of `partly_fixed`."""
        if not self.partly_fixed:
            return model
        values = {name: block.values for name, block in model._parameters().items()}
        for name, block in self.partly_fixed.items():
            values[name] = block.kept_in(values[name], self.fixed.entries[name])
        return model._with_parameters(values)

    @cached_property
    def partly_fixed(self) -> dict[str, Parameter]:
        """The template's parameters of which only some entries are fixed."""
        entries = self.fixed.entries
        return {
            name: self.template._parameters()[name] for name in entries if not entries.all(name)
        }

    def _transition(self, model: HMM, found: Expectations) -> Any:
        transition, extra = model.transition, self.pseudocounts
        if "transition" in self.fixed.parts:
            return transition
        if self.time_varying:
            sums = found.drive_sums
            return transition._m_step(sums + transition._sums_of(extra.moves) if extra else sums)
        moves = found.moves + extra.moves if extra else found.moves
        if self.stationary:
            held = self.fixed.entries.get("transition")
            return improved(transition, found.starts, moves, held)
        return simplex.normalised(moves, transition)


class Learner(Updater):
    """Both steps, on one data set. The `rules` are the options of `Updater`.

    Attributes
    ----------
    whole : MemoryDataset or BlockDataset
        The data, which are asked only for their sums under a model.
    dataset : MemoryDataset
        Rows in memory: all, if the data are, or else their digest, which may be given as `sample`.
    survey : Survey
        What those rows are like.
    """

    def __init__(
        self,
        template: HMM,
        data: Data,
        *,
        sample: Sequences | None = None,
        prior: Prior = _NO_PRIOR,
        **rules: Any,
    ) -> None:
        super().__init__(template, **rules)
        self.prior = prior
        self._take(data, sample)
        emission, transition = template.emission, template.transition
        if self.stationary:
            stationary(transition)  # refuses a chain that has several
        if is_compiled(emission):
            emission = emission._for_learning(self.dataset.values)
        if self.learns_emission and (amount := prior.for_emission(template)):
            emission = emission._with_pseudocount(amount)
        if self.time_varying:
            transition = transition._for_learning(self.dataset.data)
        self.template = template._with(
            emission=emission,
            transition=transition,
            columns=template.columns or self.dataset.data.columns,
            layout=self.dataset.data.layout or template.layout,
        )

    def on(self, data: Data) -> "Learner":
        """The same rules, floors included, on other data."""
        other = copy.copy(self)
        other._take(data, None)
        return other

    def expect(self, model: HMM) -> EStep:
        """The E-step."""
        model = self._constrained(model)
        found, statistics = self.whole.expect(model, learns=self.learns_emission)
        return EStep(model, found, statistics, found.log_likelihood + self._log_prior(model))

    def score(self, model: HMM, before: EStep) -> EStep:
        """A last step, which needs no expectations: it keeps those from `before`."""
        log_likelihood = self.whole.score(model := self._constrained(model))
        found = before.found._replace(log_likelihood=log_likelihood)
        return EStep(model, found, None, log_likelihood + self._log_prior(model))

    def _take(self, data: Data, sample: Sequences | None) -> None:
        self.whole = prepare(self.template, data, sample=sample)
        self.dataset = self.whole.sample
        self.survey = Survey(self.dataset, self.template.emission)
        self.pseudocounts = self.prior.for_chain(self.template, len(self.whole.data.values))

    def _constrained(self, model: HMM) -> HMM:
        """Starts and leaps do not come from the M-step, so the rules are applied here too."""
        model = self.with_held(model)
        return model._with(initial=any_stationary(model.transition)) if self.stationary else model

    def _log_prior(self, model: HMM) -> float:
        prior = model.emission._log_prior()
        if self.pseudocounts:
            moves = model.transition
            logs = moves._central_logs() if self.time_varying else simplex.logarithms(moves)
            prior += self.pseudocounts.log_prior(None if self.stationary else model.initial, logs)
        return prior
