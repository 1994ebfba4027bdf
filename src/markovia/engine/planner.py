"""Learn how fast a chain forgets its start, and keep a plan that suits."""

from functools import lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from markovia.engine import records as r
from markovia.engine.operands import Operands
from markovia.engine.passes import Pass
from markovia.engine.plan import Plan
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.request import Request

if TYPE_CHECKING:
    from markovia.engine.cuda.launch import Card

FEW_SEQUENCES, _FEW_ROWS = 2**10, 2**20  # for which plans are remembered
USUAL_MIXING_LENGTH = 96
_LEAST_MIXING_LENGTH = 16
_REVIEW = 16  # passes, after which a shorter mixing length is tried
_PROBE_ABOVE = 4  # batches of chunks; on fewer, a wrong guess at the mixing length costs less


class Tuning(NamedTuple):
    """What a planner has learnt."""

    mixing_length: int
    passes: int


class Planner:
    """The plan for one data set. A chain that never forgets has all rows as its mixing length."""

    def __init__(
        self,
        rows: r.Rows,
        states: int,
        density_cycles: int,
        extent: r.Extent | None,
        card: "Card | None",
        tuning: Tuning | None,
    ) -> None:
        self._rows, self._count = rows, int(rows.bounds[-1])
        self._sizes = rows.columns, states, rows.transition >= 0, density_cycles
        self._place = extent, card
        mixing_length, self._passes = tuning or (USUAL_MIXING_LENGTH, 0)
        self._replan(mixing_length)

    @property
    def tuning(self) -> Tuning:
        """What it has learnt so far."""
        return Tuning(self.plan.mixing_length, self._passes)

    @property
    def would_probe(self) -> bool:
        """Whether the data are large enough for `plan_for` to look at them.

        On a card a few boundaries take as long as all, so the first pass is the best probe.
        """
        return len(self.plan.inner_boundaries) > _PROBE_ABOVE * WIDTH and not self.plan.is_on_card

    def plan_for(self, semiring: ModuleType, operands: Operands) -> Plan:
        """The plan for the next pass. Before the first, it is fitted to the model."""
        if not self._passes and self.plan.guesses and not self.plan.is_sequential:
            if self.plan.needs_no_mixing and not operands.may_forget:
                self._replan(self._count)
            elif self.would_probe:
                self._replan(self._probe(semiring, operands))
        return self.plan

    def learn(self, done: Pass) -> None:
        """Plan the next pass in the light of this one."""
        self._passes += 1
        mixing_length, is_due = self.plan.mixing_length, self._passes % _REVIEW == 0
        if done.went_in_order:
            self._replan(self._count if self.plan.needs_no_mixing else mixing_length)
        elif done.disagreed:
            if done.rounds == 1 or 16 * done.disagreed > len(self.plan.inner_boundaries):
                # On a card no probe has run, and each round was one chunk more of warm-up.
                needed = self.plan.warmup + done.rounds * self.plan.boundaries.span
                is_far_off = self.plan.is_on_card and done.rounds > 1
                self._replan(max(2 * mixing_length, needed if is_far_off else 0))
        elif is_due and mixing_length >= self._count:
            self._passes = 0  # later models may forget
            self._replan(USUAL_MIXING_LENGTH)
        elif is_due and mixing_length > USUAL_MIXING_LENGTH:
            self._replan(mixing_length * 3 // 4)

    def _probe(self, semiring: ModuleType, operands: Operands) -> int:
        """The rows after which the chain has forgotten its start, judging by a few boundaries."""
        boundaries = self.plan.inner_boundaries
        boundaries = boundaries[np.arange(1, 2 * WIDTH, 2) * len(boundaries) // (2 * WIDTH)]
        probe = Pass(Request(r.Job.WARM_UP), semiring, self._rows, self.plan, operands)
        assumed, found = probe.messages
        warmup, longest = _LEAST_MIXING_LENGTH, min(self.plan.widest, self._count // (4 * WIDTH))
        probe.run_chunks(r.Job.WARM_UP, boundaries, warmup)
        while warmup < longest:
            found[r.FORWARD, boundaries] = assumed[r.FORWARD, boundaries]
            warmup = warmup * 3 // 2
            probe.run_chunks(r.Job.WARM_UP, boundaries, warmup)
            if not len(probe.disagreeing(r.FORWARD, boundaries)):
                return warmup * 5 // 4
        return self._count if self.plan.needs_no_mixing else warmup

    def _replan(self, mixing_length: int) -> None:
        bounds = self._rows.bounds
        mixing_length = min(mixing_length, max(self._count, USUAL_MIXING_LENGTH))
        extent, card = self._place
        if card and not extent:
            self.plan: Plan = card.plan(Plan, bounds, *self._sizes, mixing_length)
        elif len(bounds) > FEW_SEQUENCES or self._count > _FEW_ROWS or any(self._place):
            self.plan = Plan(bounds, *self._sizes, mixing_length, *self._place)
        else:
            self.plan = _remembered(bounds.tobytes(), *self._sizes, mixing_length)


@lru_cache(256)
def _remembered(bounds: bytes, *sizes: Any) -> Plan:
    """For small data, planning takes longer than the work."""
    return Plan(np.frombuffer(bounds, np.int64), *sizes)
