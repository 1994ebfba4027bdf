"""The two steps of EM: the rules of the M-step, and the E-step on one data set."""

import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from markovia.components.parameter import Parameter
from markovia.datasets import prepare
from markovia.engine.expectations import Expectations
from markovia.initial.component import InitialComponent
from markovia.learning.fixed import Fixed, FixedArgument, parse_fixed
from markovia.learning.prior import Prior, Pseudocounts
from markovia.learning.survey import Survey
from markovia.model import HMM
from markovia.sequences import Data, Sequences
from markovia.transitions.component import TransitionComponent
from markovia.transitions.constant import ConstantTransition
from markovia.transitions.stationary import any_stationary, improved
from markovia.transitions.stationary import stationary as long_run

_NO_PRIOR = Prior()


class EStep(NamedTuple):
    """A model, and what the E-step found under it."""

    model: HMM
    found: Expectations
    objective: float  # the log-likelihood, plus the log prior


class Updater:
    """The M-step, for models that have the family, the size and the zeros of `template`."""

    pseudocounts: Pseudocounts | None = None
    has_general_prior = False  # whether any prior is in force beyond the pseudocounts

    def __init__(
        self, template: HMM, *, fixed: FixedArgument | Fixed = (), stationary: bool = False
    ) -> None:
        self.template, self.stationary = template, stationary
        self.fixed = parse_fixed(fixed, template)
        self.held = self.fixed.in_emission
        self.learns_transition = "transition" not in self.fixed.parts
        self.learns_emission = "emission" not in self.fixed.parts
        obstacles = {
            "a transition that covariates drive": template._transition._varies_by_row,
            "an initial distribution that has a formula": template._initial._varies,
            "probabilities of ending": template._transition._end_probabilities is not None,
            "a fixed initial": "initial" in {*self.fixed.parts, *self.fixed.entries},
        }
        if cause := stationary and next(filter(obstacles.get, obstacles), None):
            raise ValueError(f"stationary does not go with {cause}; leave one of them out")

    def maximise(self, e_step: EStep) -> HMM:
        """The M-step. A state without weight keeps its parameters."""
        model, found = e_step.model, e_step.found
        emission = model._emission
        if self.learns_emission:
            emission = emission._m_step(found.emission, self.held)
        initial = model._initial if self.stationary else self.initial(model._initial, found.initial)
        transition = self._transition(model, found)
        return self.with_held(
            model._with(_initial=initial, _transition=transition, _emission=emission)
        )

    def initial(self, initial: InitialComponent, statistics: Any) -> InitialComponent:
        """The initial distribution's part of the M-step."""
        if "initial" in self.fixed.parts:
            return self.template._initial
        if self.pseudocounts:
            statistics = initial._with_counts(statistics, self.pseudocounts.starts)
        return initial._m_step(statistics)

    def with_held(self, model: HMM) -> HMM:
        """The model with the template's values in the fixed entries of `partly_fixed`."""
        if not self.partly_fixed:
            return model
        values = model._values_of(self.partly_fixed)
        for name, parameter in self.partly_fixed.items():
            values[name] = parameter.kept_in(values[name], self.fixed.entries[name])
        return model._with_parameters(values)

    @cached_property
    def partly_fixed(self) -> dict[str, Parameter]:
        """The template's parameters of which only some entries are fixed."""
        entries = self.fixed.entries
        return {n: self.template._parameters()[n] for n in entries if not entries.all(n)}

    def _transition(self, model: HMM, found: Expectations) -> TransitionComponent:
        transition, statistics = model._transition, found.transition
        if not self.learns_transition:
            return transition
        if self.pseudocounts:
            statistics = transition._with_counts(statistics, self.pseudocounts.transitions)
        if not self.stationary or transition._has_stays:
            return transition._m_step(statistics, self.fixed.within("transition"))
        held = self.fixed.entries.get("transition")
        return ConstantTransition(improved(model.transition, found.start_counts, statistics, held))


class Learner(Updater):
    """Both steps, on one data set.

    Attributes
    ----------
    dataset : Dataset
        The data, which are asked only for their sums under a model.
    sample : MemoryDataset
        Rows in memory: all, if the data are, or else their digest, which may be given.
    survey : Survey
        What those rows are like.
    """

    fused: Any = None  # where `FusedEM` keeps itself

    def __init__(
        self,
        template: HMM,
        data: Data,
        *,
        sample: Sequences | None = None,
        prior: Prior = _NO_PRIOR,
        fixed: FixedArgument | Fixed = (),
        stationary: bool = False,
    ) -> None:
        super().__init__(template, fixed=fixed, stationary=stationary)
        self.prior = prior
        self._take(data, sample)
        if stationary:
            long_run(template._transition._weights)  # refuses a chain that has several
        rows = self.sample.data
        emission = template._emission._for_learning(self.sample.values)
        if self.learns_emission and (amount := prior.for_emission(template)):
            emission = emission._with_pseudocount(amount)
        initial = template._initial
        self.template = template._with(
            _initial=initial._for_learning(self.dataset.firsts) if initial._varies else initial,
            _emission=emission,
            _transition=template._transition._for_learning(rows)._starting(stationary or None),
            columns=template.columns or rows.columns,
            layout=rows.layout or template.layout,
        )

    def on(self, data: Data) -> "Learner":
        """The same rules, floors included, on other data."""
        other = copy.copy(self)
        other._take(data, None)
        return other

    def expect(self, model: HMM) -> EStep:
        """The E-step."""
        model = self._constrained(model)
        found = self.dataset.expect(model, self.learns_transition, self.learns_emission)
        return EStep(model, found, found.log_likelihood + self._log_prior(model))

    def score(self, model: HMM, before: EStep) -> EStep:
        """A last step, which needs no expectations: it keeps those from `before`."""
        model = self._constrained(model)
        found = before.found._replace(log_likelihood=self.dataset.score(model))
        return EStep(model, found, found.log_likelihood + self._log_prior(model))

    def _take(self, data: Data, sample: Sequences | None) -> None:
        self.dataset = prepare(self.template, data, sample=sample)
        self.sample = self.dataset.sample
        self.survey = Survey(self.sample, self.template._emission)
        self.pseudocounts = self.prior.for_chain(self.template, len(self.dataset.data.values))

    def _constrained(self, model: HMM) -> HMM:
        """Starts and extrapolations do not come from the M-step, so the rules apply here too."""
        model = self.with_held(model)
        if not self.stationary:
            return model
        return model._starting_from(any_stationary(model._transition._weights))

    def _log_prior(self, model: HMM) -> float:
        prior, extra = model.emission._log_prior(), self.pseudocounts
        prior += model._transition._log_penalty()
        if extra:
            prior += model._transition._log_prior(extra.transitions)
        if (extra and not self.stationary) or model._initial._varies:
            prior += model._initial._log_prior(extra.starts if extra else np.zeros(model.n_states))
        return prior
