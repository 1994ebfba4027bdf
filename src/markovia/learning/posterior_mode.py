"""EM that climbs to the mode of the posterior, under priors given by name."""

import numpy as np

from markovia.components.parameter import Held
from markovia.components.priors import ParameterPrior
from markovia.learning.fixed import Fixed, FixedArgument
from markovia.learning.learner import EStep, Learner, Updater
from markovia.learning.named_priors import NamedPriors
from markovia.learning.prior import Prior
from markovia.learning.scoring_step import ScoringStep, objective_of
from markovia.model import HMM
from markovia.sequences import Data, Sequences

_FAR = 1.0  # an update that gains this much is far from the mode, and needs no exact step


def learner_for(
    template: HMM,
    data: Data,
    *,
    prior: Prior,
    fixed: FixedArgument | Fixed,
    stationary: bool,
    sample: Sequences | None = None,
) -> Learner:
    """The kind of learner that the prior calls for."""
    kind = ModeLearner if prior.named else Learner
    return kind(template, data, sample=sample, prior=prior, fixed=fixed, stationary=stationary)


class ModeLearner(Learner):
    """Conjugate priors join the statistics. The other parameters with a prior take a `ScoringStep`.

    Each of the two raises the objective with the other's parameters held, as in ECME.
    """

    _named: NamedPriors | None = None

    def __init__(
        self,
        template: HMM,
        data: Data,
        *,
        sample: Sequences | None,
        prior: Prior,
        fixed: FixedArgument | Fixed,
        stationary: bool,
    ) -> None:
        if stationary and "initial" in prior.named:
            raise ValueError(
                "stationary does not go with a prior on initial; leave one of them out"
            )
        super().__init__(
            template, data, sample=sample, prior=prior, fixed=fixed, stationary=stationary
        )
        self._named = named = NamedPriors(prior.named, self.template, self.fixed)
        self.has_general_prior = bool(named.uncounted)
        self._count()
        if prior.pseudocount is None and "emission" in named.complete:
            emission = self.template._emission._with_pseudocount(0.0)
            self.template = self.template._with(_emission=emission)
        self._scoring = ScoringStep(named.general, self.template, self.fixed)

    def maximise(self, e_step: EStep) -> HMM:
        assert self._named
        model, e_step = e_step.model, self._with_conjugate_priors(e_step)
        better = super().maximise(e_step)
        if not self._named.general or objective_of(self, better) > e_step.objective + _FAR:
            return better
        better = self._holding().maximise(e_step)
        kept = {f"_{part}": model._components[part] for part in self._scoring.whole_parts}
        return self._scoring.uphill(self, self._constrained(better._with(**kept)))

    def _with_conjugate_priors(self, e_step: EStep) -> EStep:
        assert self._named
        found = e_step.found
        for part, component in e_step.model._components.items():
            if own := _within(part, self._named.conjugate):
                statistics = getattr(found, part)
                statistics = component._with_priors(statistics, own, self.fixed.within(part))
                found = found._replace(**{part: statistics})
        return e_step._replace(found=found)

    def _holding(self) -> Updater:
        """The M-step for what the scoring step leaves."""
        assert self._named
        parts = self.fixed.parts | self._scoring.whole_parts
        masks = {n: np.ones(prior.covered.shape, bool) for n, prior in self._named.general.items()}
        held = {
            n: m for n, m in (self.fixed.entries | masks).items() if n.split(".")[0] not in parts
        }
        updater = Updater(self.template, fixed=Fixed(parts, Held(held)), stationary=self.stationary)
        updater.pseudocounts = self.pseudocounts
        return updater

    def _count(self) -> None:
        rows = len(self.dataset.data.values)
        self.pseudocounts = self.prior.for_chain(self.template, rows, self._named)

    def _take(self, data: Data, sample: Sequences | None) -> None:
        super()._take(data, sample)
        self._count()

    def _constrained(self, model: HMM) -> HMM:
        assert self._named
        return super()._constrained(
            self._named.within_supports(model) if self._named.general else model
        )

    def _log_prior(self, model: HMM) -> float:
        assert self._named
        return super()._log_prior(model) + self._named.log_density(model)


def _within(part: str, priors: dict[str, ParameterPrior]) -> dict[str, ParameterPrior]:
    """Those of one part, under its own names."""
    paths = {name: name.partition(".") for name in priors}
    return {own: priors[name] for name, (first, _, own) in paths.items() if first == part}
