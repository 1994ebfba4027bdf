"""The two steps of EM: the rules of the M-step, and the E-step on one data set."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from markovia import simplex
from markovia.checks import Floats, as_amount
from markovia.emissions.base import Emission, Statistics
from markovia.emissions.sources import is_compiled
from markovia.engine.expectations import Expectations
from markovia.model import HMM
from markovia.problems.divided import pose
from markovia.sequences import Data, Sequences
from markovia.transitions import LogitTransition
from markovia.transitions.stationary import improved, stationary


class Point(NamedTuple):
    """A model, and what the E-step found under it."""

    model: HMM
    found: Expectations
    statistics: Statistics | None  # the emission's, unless it is fixed
    objective: float  # the log-likelihood, plus the log prior that pseudocounts stand for


class Updater:
    """The M-step, for models that have the family, the size and the zeros of `template`."""

    def __init__(
        self,
        template: HMM,
        *,
        fixed: Iterable[str] = (),
        pseudocount: float = 0,
        stationary: bool = False,
    ) -> None:
        self.template = template
        self.fixed, self.held = _parse_fixed(fixed, template.emission)
        self.pseudocount = as_amount("pseudocount", pseudocount)
        self.learns_emission = "emission" not in self.fixed
        self.stationary, self.driven = stationary, isinstance(template.transition, LogitTransition)
        if stationary and (self.driven or "initial" in self.fixed):
            cause = "a transition that covariates drive" if self.driven else "a fixed initial"
            raise ValueError(f"stationary does not go with {cause}; leave one of them out")

    def maximise(self, point: Point) -> HMM:
        """The M-step. A state without weight keeps its parameters."""
        model, found = point.model, point.found
        emission = model.emission
        if point.statistics is not None:
            emission = self.updated(emission, point.statistics)
        moves = (
            self._smoothed(found.moves, self.template._allowed) if self.pseudocount else found.moves
        )
        if "transition" in self.fixed:
            transition = model.transition
        elif self.driven:
            transition = model.transition._maximised(found.drive_sums)
        elif self.stationary:
            transition = improved(model.transition, model.initial, found.starts, moves)
        else:
            transition = simplex.normalised(moves, model.transition)
        return model._with(
            initial=self.initial(found.starts), transition=transition, emission=emission
        )

    def updated(self, emission: Emission, statistics: Statistics) -> Emission:
        """The emission's part of the M-step."""
        if is_compiled(emission):
            return emission._maximised(statistics["sums"], self.held)
        better = emission.updated(statistics)
        if not isinstance(better, Emission):
            method = f"{type(emission).__name__}.updated"
            raise ValueError(f"{method} gave {better!r:.40}; make it return a new emission")
        return better

    def initial(self, starts: Floats) -> Floats:
        """The initial distribution's part of the M-step."""
        given = self.template.initial
        if "initial" in self.fixed:
            return given
        return simplex.normalised(
            self._smoothed(starts, given > 0) if self.pseudocount else starts, given
        )

    def count_parameters(self) -> int | None:
        """Those that are neither fixed nor structural zeros; None if the emission cannot say."""
        model, emission = self.template, self.template.emission
        count = 0
        if "initial" not in self.fixed and not self.stationary:
            count += int(np.count_nonzero(model.initial)) - 1
        if "transition" not in self.fixed:
            each = 1 + model.transition.coefficients.shape[2] if self.driven else 1
            count += each * (int(np.count_nonzero(model._allowed)) - model.n_states)
        if self.learns_emission:
            try:
                count += emission.n_parameters
            except NotImplementedError:
                return None
            if is_compiled(emission):
                count -= sum(emission._blocks()[name].n_free for name in self.held)
        return int(count)

    def _smoothed(self, counts: Floats, allowed: np.ndarray) -> Floats:
        return counts + self.pseudocount * allowed


class Learner(Updater):
    """Both steps, on one data set. The `rules` are the options of `Updater`.

    Attributes
    ----------
    whole : Problem or DividedProblem
        The data, which are asked only for their sums under a model.
    problem : Problem
        Rows in memory: all, if the data are, or else their digest, which may be given as `sample`.
    """

    def __init__(
        self, template: HMM, data: Data, *, sample: Sequences | None = None, **rules: Any
    ) -> None:
        super().__init__(template, **rules)
        self._take(data, sample)
        emission, transition = template.emission, template.transition
        if is_compiled(emission):
            emission = emission._for_learning(self.problem.values)
        if self.driven:
            transition = transition._for_learning(self.problem.data)
        columns = template.columns or self.problem.data.columns
        self.template = template._with(emission=emission, transition=transition, columns=columns)

    def on(self, data: Data) -> "Learner":
        """The same rules, floors included, on other data."""
        other = copy.copy(self)
        other._take(data, None)
        return other

    def expect(self, model: HMM) -> Point:
        """The E-step."""
        model = self._tied(model)
        found, statistics = self.whole.expect(model, learns=self.learns_emission)
        return Point(model, found, statistics, found.log_likelihood + self._log_prior(model))

    def score(self, model: HMM, before: Point) -> Point:
        """A last step, which needs no expectations: it keeps those from `before`."""
        log_likelihood = self.whole.score(model := self._tied(model))
        found = before.found._replace(log_likelihood=log_likelihood)
        return Point(model, found, None, log_likelihood + self._log_prior(model))

    def _take(self, data: Data, sample: Sequences | None) -> None:
        self.whole = pose(self.template, data, sample=sample)
        self.problem = self.whole.sample

    def _tied(self, model: HMM) -> HMM:
        return model._with(initial=stationary(model.transition)) if self.stationary else model

    def _log_prior(self, model: HMM) -> float:
        prior = model.emission._log_prior() if is_compiled(model.emission) else 0.0
        if self.pseudocount and not self.stationary:
            prior += simplex.log_prior(model.initial, self.pseudocount)
        if self.pseudocount and not self.driven:
            prior += simplex.log_prior(model.transition, self.pseudocount)
        return prior


def _parse_fixed(fixed: Iterable[str], emission: Emission) -> tuple[set[str], set[str]]:
    """The fixed parts of the model, and the fixed parameters of its emission."""
    names = {fixed} if isinstance(fixed, str) else set(fixed or ())
    if not names:
        return names, set()
    blocks = emission._blocks() if is_compiled(emission) else {}
    own = {f"emission.{name}": name for name in blocks}
    for name, alias in (("variances", "covariances"), ("covariances", "variances")):
        if name in blocks:
            own.setdefault(f"emission.{alias}", name)
    choices = ["initial", "transition", "emission", *own]
    if unknown := names - set(choices):
        raise ValueError(
            f"fixed has {unknown.pop()!r}; choose from {', '.join(map(repr, choices))}"
        )
    return names, {own[name] for name in names & own.keys()}
