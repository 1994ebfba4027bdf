"""What `fit` was asked for, and the best run of EM that answers it on some data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from markovia.base_model import PARTS
from markovia.errors import ImpossibleDataError
from markovia.learning import collapse, ordering, smoothing, structure, template
from markovia.learning.em import EMRun
from markovia.learning.fixed import FixedArgument, parse_fixed
from markovia.learning.learner import Learner
from markovia.learning.named_priors import best_labelled, tells_states_apart
from markovia.learning.posterior_mode import learner_for
from markovia.learning.prior import Prior
from markovia.learning.rules import Rules, Start
from markovia.learning.search import subsample_search
from markovia.model import HMM
from markovia.progress import Report
from markovia.sequences import Sequences
from markovia.sequences.digest import digest


class Answer(NamedTuple):
    """The winning run, and how it came about."""

    run: EMRun
    start: Start
    are_interchangeable: bool  # whether nothing but the data tells the states apart
    rival: HMM | None  # where the caller's start led, if another run has won
    is_smoothed: bool  # whether any smoothness has settled
    is_labelled_by_prior: bool  # whether the prior differs between the states


@dataclass(frozen=True)
class Request:
    """The arguments of `fit`, as far as they can be checked without a model."""

    kind: template.Specification
    start: HMM | None
    fixed: FixedArgument
    stationary: bool | None
    prior: Prior
    order_by: ordering.OrderBy
    restarts: int | None
    limit: int
    tol: float
    rng: np.random.Generator

    def answer(self, data: Sequences, report: Report) -> Answer:
        """Climb from the caller's start, search, or both."""
        learner, start, are_interchangeable = self._learner(data)
        is_labelled = bool(self.prior.named) and self._check_labels(learner.template)
        if not self.start:
            learner.template = smoothing.with_first_smoothness(learner.template)
        runs = []
        if self.start:
            runs.append(EMRun(learner, learner.template, self.limit, accelerated=True))
        if not self.start or self.restarts:
            fresh = None if self.restarts is None else self.restarts + (not self.start)
            runs += subsample_search.search(learner, fresh, self.limit, self.rng, report)
        if not runs:
            raise ImpossibleDataError("no start could explain the data; give one in start")
        if is_labelled and are_interchangeable and (not self.start or self.restarts):
            runs += self._relabelled(learner, runs, report)
        are_interchangeable &= not is_labelled
        best = _best([run.advance(self.tol) for run in runs], are_interchangeable)
        rival = runs[0].model if self.start and best is not runs[0] else None
        best, is_smoothed = smoothing.with_best_smoothness(best, start, self.tol)
        return Answer(best, start, are_interchangeable, rival, is_smoothed, is_labelled)

    def _check_labels(self, model: HMM) -> bool:
        """Whether the prior tells the states apart, in which case they must keep their order."""
        is_labelled = tells_states_apart(self.prior.named, model)
        if is_labelled and self.order_by is not None:
            raise ValueError(
                "order_by would move states whose priors differ; leave one of them out"
            )
        return is_labelled

    def _relabelled(self, learner: Learner, runs: list[EMRun], report: Report) -> list[EMRun]:
        """A start that gives states each other's priors may never recover, or may lose the race.

        So a search without the priors is made too, and each result's states are matched to them.
        """
        plain = Learner(
            learner.template,
            learner.dataset.data,
            sample=learner.sample.data,
            prior=self.prior._replace(named={}),
            fixed=learner.fixed,
            stationary=learner.stationary,
        )
        fresh = None if self.restarts is None else self.restarts + 1
        found = subsample_search.search(plain, fresh, self.limit, self.rng, report)
        starts = []
        for run in [*runs, *found]:
            model = best_labelled(self.prior.named, run.model)
            if model is not run.model or run in found:
                values = model._values_of(PARTS)
                starts.append(learner.template._with_parameters(values))
        return [EMRun(learner, model, self.limit, accelerated=True) for model in starts]

    def _learner(self, data: Sequences) -> tuple[Learner, Start, bool]:
        sample = (
            data.read() if len(data.values) <= 2 * subsample_search.SEARCHED_ROWS else digest(data)
        )
        if self.start is None:
            model = self.kind.build(sample, data)
        else:
            model = self.kind.check_start(self.start)
        fixed = parse_fixed(self.fixed, model)
        ordering.check_order_by(self.order_by, model, fixed)
        smoothing.check_size(Rules(data, model, fixed, "estimated", self.prior))
        model = structure.reopened(model, fixed)
        model = model._with(_transition=model._transition._for_learning(sample))

        are_interchangeable = model._is_open and not (
            self.kind.names or fixed.parts or fixed.entries
        )
        has_own_start = self.stationary is None and "initial" in self.prior.named
        stationary = False if has_own_start else self.stationary
        start = template.choose_start(model, len(data), fixed, stationary)
        if stationary is False:
            model = model._with(_transition=model._transition._starting(False))
        if start == "even":
            model = model._starting_from(np.full(model.n_states, 1 / model.n_states))
            fixed = fixed.with_part("initial")
        learner = learner_for(
            model,
            data,
            sample=sample,
            fixed=fixed,
            prior=self.prior,
            stationary=start == "stationary",
        )
        return learner, start, are_interchangeable


def _best(runs: list[EMRun], are_interchangeable: bool) -> EMRun:
    """One that has not collapsed, if there is any. Twin states lose to whatever scores higher."""

    def score(run: EMRun) -> float:
        value = run.history[-1] if run.learner.prior.is_weak else run.objective
        return value + collapse.rounding_correction(run.learner, run.e_step)

    if len(runs) == 1:
        return runs[0]
    best = max(runs, key=lambda r: (not collapse.collapsed_states(r.learner, r.e_step), score(r)))
    if are_interchangeable and collapse.twin_states(best.learner, best.e_step):
        return max(runs, key=lambda run: run.objective)
    return best
