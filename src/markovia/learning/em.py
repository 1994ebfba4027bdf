"""The EM loop, which `fit`, `baum_welch` and the estimators all run."""

import math
from collections.abc import Callable

from markovia.learning.backtracking import uphill
from markovia.learning.fused_em import FusedSteps, fused_em
from markovia.learning.learner import EStep, Learner
from markovia.learning.squarem import Squarem
from markovia.model import HMM


class EMRun:
    """One run of EM from one start, which can be paused and taken up again.

    When `accelerated`, every second update is a SQUAREM step, if all components allow it. An
    `m_step` may stand in for the learner's.

    Attributes
    ----------
    e_step : EStep
        That of the latest model.
    history : list of float
        The log-likelihood after each update.
    gain : float
        In the objective, over the last cycle of one or two updates.
    """

    def __init__(
        self,
        learner: Learner,
        start: HMM | FusedSteps,
        limit: int,
        *,
        accelerated: bool = False,
        m_step: Callable[[EStep], HMM] | None = None,
    ) -> None:
        self.learner, self.limit, self._m_step = learner, limit, m_step
        self.history: list[float] = []
        self.gain = math.inf
        self.correction = 0.0  # for rounded data, as the search last found it
        if isinstance(start, FusedSteps):
            self._take_over(start)
        else:
            self._accept(learner.expect(start))
        self._squarem = Squarem() if accelerated and Squarem.suits(self.model) else None

    @classmethod
    def plain(cls, learner: Learner, limit: int, tol: float) -> "EMRun":
        """A whole run from the learner's template, in compiled code wherever that gets anywhere."""
        steps = fused_em(learner, learner.template, limit, tol)
        run = cls(learner, steps or learner.template, limit)
        while not run.has_settled(tol):
            is_worth_a_try = (steps and len(steps.history) > 4) or len(run.history).bit_count() == 1
            steps = fused_em(learner, run.model, run.updates_left, tol) if is_worth_a_try else None
            if steps:
                run._take_over(steps)
            else:
                run.cycle()
        return run

    @property
    def model(self) -> HMM:
        """The latest."""
        return self.e_step.model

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

    def has_settled(self, tol: float) -> bool:
        """Whether the last cycle gained less than `tol`, or else the limit is reached."""
        return self.updates_left <= 0 or bool(tol and self.gain < tol)

    def until(self, stops: Callable[["EMRun"], bool]) -> "EMRun":
        """Update until the rule says to stop, or else until the limit."""
        while self.updates_left and not stops(self):
            self.cycle()
        return self

    def cycle(self) -> None:
        """One update, or two if accelerated."""
        learner, origin = self.learner, self.e_step
        model = (self._m_step or learner.maximise)(origin)
        is_last = self.updates_left == 1 and not self._squarem
        self._accept(learner.score(model, origin) if is_last else learner.expect(model))
        if self._squarem and self.updates_left:
            self._accept(self._squarem.step(learner, origin.model, self.e_step))
        self.gain = self.objective - origin.objective

    def _take_over(self, steps: FusedSteps) -> None:
        self.e_step, self.history[-1:] = steps.e_step, steps.history
        if len(steps.history) > 1:
            self.gain = steps.history[-1] - steps.history[-2]

    def _accept(self, e_step: EStep) -> None:
        self.e_step = e_step = uphill(self.learner, self.e_step, e_step) if self.history else e_step
        self.history.append(e_step.found.log_likelihood)
