"""The EM loop, which `fit`, `baum_welch` and the estimators all run."""

import math
from collections.abc import Callable

import numpy as np

from markovia.checks import Floats
from markovia.engine.prepared import LEAST_WARMUP, WARMUP
from markovia.learning import fused_kernel as kernel
from markovia.learning.backtracking import uphill
from markovia.learning.fused_em import FusedEM
from markovia.learning.learner import EStep, Learner
from markovia.learning.squarem import FIRST_LONGEST, Squarem
from markovia.model import HMM

_ENDLESS = 2**62


class EMRun:
    """One run of EM from one start, which can be paused and taken up again.

    When `accelerated`, every second update is a SQUAREM step, if all components allow it. An
    `m_step` may stand in for the learner's. Wherever it can, the run stays in compiled code.

    Attributes
    ----------
    history : list of float
        The log-likelihood after each update.
    objective : float
        The value that the run has reached.
    gain : float
        In the objective, over the last cycle of one or two updates.
    pace : float
        The same, but slower to fall, since gains are uneven.
    """

    def __init__(
        self,
        learner: Learner,
        start: HMM,
        limit: int,
        *,
        accelerated: bool = False,
        m_step: Callable[[EStep], HMM] | None = None,
    ) -> None:
        self.learner, self.limit, self._m_step = learner, limit, m_step
        self.history: list[float] = []
        self.gain = self.pace = math.inf
        self.correction = 0.0  # for rounded data, as the search last found it
        self._squarem = Squarem() if accelerated and Squarem.suits(start) else None
        self._fused = None if m_step else FusedEM.of(learner)
        self._e_step: EStep | None = None
        self._point: Floats | None = None  # the same, while the run is in compiled code
        self._slow_cycles = 0  # in Python, since the last that were compiled
        if not (self._fused and self._enter_fused(self._fused, start)):
            self._accept(learner.expect(start))

    @property
    def e_step(self) -> EStep:
        """That of the latest model."""
        if self._e_step is None:
            assert self._fused
            assert self._point is not None
            self._e_step = self._fused.e_step(self._point.copy())
        return self._e_step

    @property
    def model(self) -> HMM:
        """The latest."""
        return self.e_step.model

    @property
    def is_fused(self) -> bool:
        """Whether the next cycle is to be tried in compiled code."""
        return self._point is not None

    @property
    def merit(self) -> float:
        """What runs are compared by."""
        return self.objective + self.correction

    @property
    def updates_left(self) -> int:
        """Before the limit is reached."""
        return self.limit + 1 - len(self.history)

    def advance(
        self,
        tol: float,
        *,
        updates: int = _ENDLESS,
        bar: float = -math.inf,
        horizon: float = 1.0,
        only_fused: bool = False,
    ) -> "EMRun":
        """Update until a cycle gains less than `tol`, or the limit or `updates` is reached.

        It also stops once `horizon` more cycles at its pace would leave it below the `bar`. With
        `only_fused` it stops where Python would take over, and any thread may call it.
        """
        stride = 2 if self._squarem else 1
        while len(self.history) <= min(updates, self.limit) and not (tol and self.gain < tol):
            if not self.objective + horizon * self.pace > bar:
                break
            if self._fused and self._point is not None:
                cycles = (updates - len(self.history)) // stride + 1
                if self._climb(self._fused, cycles, (float(tol), bar, float(horizon))):
                    continue
            if only_fused:
                break
            self.cycle()
            self._slow_cycles += 1
            if self._fused and self._slow_cycles.bit_count() == 1 and self.updates_left:
                self._enter_fused(self._fused, self.model)
        return self

    def until(self, stops: Callable[["EMRun"], bool]) -> "EMRun":
        """Update until the rule says to stop, or else until the limit."""
        while self.updates_left and not stops(self):
            self.cycle()
        return self

    def cycle(self) -> None:
        """One update, or two if accelerated, in Python."""
        learner, origin = self.learner, self.e_step
        model = (self._m_step or learner.maximise)(origin)
        is_last = self.updates_left == 1 and not self._squarem
        self._accept(learner.score(model, origin) if is_last else learner.expect(model))
        if self._squarem and self.updates_left:
            self._accept(self._squarem.step(learner, origin.model, self.e_step))
        self.gain = self.objective - origin.objective
        earlier = self.pace / kernel.PACE_DECAY if self.pace < math.inf else 0.0
        self.pace = max(self.gain, earlier)

    def _accept(self, e_step: EStep) -> None:
        e_step = uphill(self.learner, self.e_step, e_step) if self.history else e_step
        self._e_step, self._point, self.objective = e_step, None, e_step.objective
        self.history.append(e_step.found.log_likelihood)

    def _enter_fused(self, fused: FusedEM, model: HMM) -> bool:
        """Do the latest E-step, or the first, in compiled code. False if it is not routine."""
        point = fused.point(model)
        progress = np.array([math.nan, self.gain, self.pace, FIRST_LONGEST])
        self._warmups = warmups = fused.warmups.copy()
        if not (found := fused.climb(point, progress, warmups, (0, 0, False), (0.0, 0.0, 0.0))[0]):
            return False
        self._point, self._progress, self.history[-1:] = point, progress, found
        self.objective = float(progress[kernel.OBJECTIVE])
        fused.warmups[WARMUP] = max(warmups[WARMUP] * 9 // 10, LEAST_WARMUP)
        return True

    def _climb(self, fused: FusedEM, cycles: int, stops: tuple[float, float, float]) -> bool:
        """Make cycles in compiled code. False if the next must be made in Python."""
        assert self._point is not None
        limits = self.updates_left, cycles, bool(self._squarem)
        history, is_routine = fused.climb(self._point, self._progress, self._warmups, limits, stops)
        if history:
            self.history += history
            self.objective, self.gain, self.pace = self._progress[: kernel.LONGEST].tolist()
            self._e_step, self._slow_cycles = None, self._slow_cycles * (len(history) < 8)
        if not is_routine:
            self._e_step, self._point = self.e_step, None
        return is_routine
