"""The EM loop, plain or accelerated."""

import math

import numpy as np

from markovia.components import parameter
from markovia.emissions.sources import is_compiled
from markovia.errors import ImpossibleDataError
from markovia.learning.fused_em import Leg, sprint
from markovia.learning.learner import EStep, Learner
from markovia.model import HMM


class EMRun:
    """One run of EM from one start, which can be paused and taken up again.

    When `accelerated`, every second update extrapolates along the last two (SQUAREM, after Varadhan
    and Roland) and is kept only if it gains, so the likelihood still never falls.
    """

    def __init__(
        self, learner: Learner, start: HMM | Leg, limit: int, *, accelerated: bool
    ) -> None:
        self.learner, self.limit = learner, limit
        self.history: list[float] = []
        self.gain = math.inf  # in the objective, over the last cycle of one or two updates
        self.correction = 0.0  # for rounded data, as the search last found it
        self._reach = 4.0  # the longest extrapolation allowed, which adapts
        if isinstance(start, Leg):
            self._take_over(start)
        else:
            self._accept(learner.expect(start))
        self.accelerated = accelerated and is_compiled(self.e_step.model.emission)

    @classmethod
    def plain(cls, learner: Learner, limit: int, tol: float) -> "EMRun":
        """A whole run from the learner's template, in sprints for as long as they get anywhere."""
        leg = sprint(learner, learner.template, limit, tol)
        run = cls(learner, leg or learner.template, limit, accelerated=False)
        while run._goes_on(tol):
            is_worth_a_try = (leg and len(leg.history) > 4) or len(run.history).bit_count() == 1
            leg = (
                sprint(learner, run.e_step.model, run.updates_left, tol) if is_worth_a_try else None
            )
            if leg:
                run._take_over(leg)
            else:
                run.cycle()
        return run

    @property
    def objective(self) -> float:
        """The value that the run has reached."""
        return self.e_step.objective

    @property
    def merit(self) -> float:
        """What runs are compared by."""
        return self.e_step.objective + self.correction

    @property
    def updates_left(self) -> int:
        """Before the limit is reached."""
        return self.limit + 1 - len(self.history)

    def climb(self, tol: float) -> "EMRun":
        """Update until a cycle gains less than `tol`, or else until the limit."""
        while self._goes_on(tol):
            self.cycle()
        return self

    def cycle(self) -> None:
        """One update, or two if accelerated."""
        learner, origin = self.learner, self.e_step
        model = learner.maximise(origin)
        is_last = self.updates_left == 1 and not self.accelerated
        self._accept(learner.score(model, origin) if is_last else learner.expect(model))
        if self.accelerated and self.updates_left:
            self._accept(self._leap(origin.model))
        self.gain = self.objective - origin.objective

    def _goes_on(self, tol: float) -> bool:
        return self.updates_left > 0 and not (tol and self.gain < tol)

    def _take_over(self, leg: Leg) -> None:
        self.e_step, self.history[-1:] = leg.e_step, leg.history
        if len(leg.history) > 1:
            self.gain = leg.history[-1] - leg.history[-2]

    def _accept(self, e_step: EStep) -> None:
        self.e_step = e_step
        self.history.append(e_step.found.log_likelihood)

    def _leap(self, origin: HMM) -> EStep:
        learner = self.learner
        plain, blocks = learner.maximise(self.e_step), origin._parameters()
        if learner.stationary:
            del blocks["initial"]  # which follows from the transition
        step, second = parameter.offsets_between(
            blocks, self.e_step.model._parameters(), plain._parameters()
        )
        bend = second - 2 * step
        ratio = step @ step / (bend @ bend + 1e-300)
        length = min(math.sqrt(ratio), self._reach)
        if length > 1.2:
            try:
                values = parameter.moved(blocks, length * (2 * step + length * bend))
                landed = learner.expect(origin._with_parameters(values))
                settled = learner.expect(learner.maximise(landed))
                if settled.objective >= self.objective:
                    self._reach = max(self._reach, 4 * length)
                    return settled
            except (ImpossibleDataError, np.linalg.LinAlgError):
                pass  # the leap left the space of usable models
            self._reach = max(length / 4, 2.0)
        return learner.expect(plain)
