"""Learn how fast a chain forgets its start, and keep a plan that suits."""

from functools import lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from markovia.engine import records as r
from markovia.engine.model import Model
from markovia.engine.passes import Pass
from markovia.engine.plan import Plan
from markovia.engine.primitives.lanes import WIDTH

if TYPE_CHECKING:
    from markovia.engine.cuda.launch import Card

FEW_SEQUENCES, _FEW_ROWS = 2**10, 2**20  # for which plans are remembered
USUAL_PATIENCE = 96
_LEAST_PATIENCE = 16
_REVIEW = 16  # passes, after which less patience is tried
_PROBE_ABOVE = 4  # blocks of stretches; on fewer, a wrong guess at the patience costs less


class Tuning(NamedTuple):
    """What a planner has learnt."""

    patience: int
    passes: int


class Planner:
    """The plan for one data set. A patience of all its rows means that the chain never forgets."""

    def __init__(
        self,
        rows: r.Rows,
        states: int,
        driven: bool,
        extent: r.Extent | None,
        card: "Card | None",
        tuning: Tuning | None,
    ) -> None:
        self._rows, self._count = rows, int(rows.bounds[-1])
        self._sizes, self._place = (rows.columns, states, driven), (extent, card)
        patience, self._passes = tuning or (USUAL_PATIENCE, 0)
        self._replan(patience)

    @property
    def tuning(self) -> Tuning:
        """What it has learnt so far."""
        return Tuning(self.plan.patience, self._passes)

    @property
    def would_probe(self) -> bool:
        """Whether the data are large enough for `size_up` to look at them."""
        return len(self.plan.inner_cuts) > _PROBE_ABOVE * WIDTH

    def size_up(self, ring: ModuleType, model: Model) -> Plan:
        """The plan for the next pass. Before the first, it is fitted to the model."""
        if not self._passes and self.plan.guesses and not self.plan.in_order:
            if self.plan.can_wait and not model.may_forget:
                self._replan(self._count)
            elif self.would_probe:
                self._replan(self._probe(ring, model))
        return self.plan

    def learn(self, done: Pass) -> None:
        """Plan the next pass in the light of this one."""
        self._passes += 1
        patience, is_due = self.plan.patience, self._passes % _REVIEW == 0
        if done.ran_in_order:
            self._replan(self._count if self.plan.can_wait else patience)
        elif done.mended:
            if done.rounds == 1 or 16 * done.mended > len(self.plan.inner_cuts):
                self._replan(2 * patience)
        elif is_due and patience >= self._count:
            self._passes = 0  # later models may forget
            self._replan(USUAL_PATIENCE)
        elif is_due and patience > USUAL_PATIENCE:
            self._replan(patience * 3 // 4)

    def _probe(self, ring: ModuleType, model: Model) -> int:
        """The rows after which the chain has forgotten its start, judging by a few cuts."""
        cuts = self.plan.inner_cuts
        cuts = cuts[np.arange(1, 2 * WIDTH, 2) * len(cuts) // (2 * WIDTH)]
        probe = Pass(r.WARM_UP, ring, self._rows, self.plan, model)
        assumed, found = probe.seams
        overlap, longest = _LEAST_PATIENCE, min(self.plan.widest, self._count // (4 * WIDTH))
        probe.visit(r.WARM_UP, cuts, overlap)
        while overlap < longest:
            found[r.FORWARD, cuts] = assumed[r.FORWARD, cuts]
            overlap = overlap * 3 // 2
            probe.visit(r.WARM_UP, cuts, overlap)
            if not len(probe.disagreeing(r.FORWARD, cuts)):
                return overlap * 5 // 4
        return self._count if self.plan.can_wait else overlap

    def _replan(self, patience: int) -> None:
        bounds, patience = self._rows.bounds, min(patience, max(self._count, USUAL_PATIENCE))
        if len(bounds) > FEW_SEQUENCES or self._count > _FEW_ROWS or any(self._place):
            self.plan = Plan(bounds, *self._sizes, patience, *self._place)
        else:
            self.plan = _remembered(bounds.tobytes(), *self._sizes, patience)


@lru_cache(256)
def _remembered(bounds: bytes, columns: int, states: int, driven: bool, patience: int) -> Plan:
    """For small data, planning takes longer than the work."""
    return Plan(np.frombuffer(bounds, np.int64), columns, states, driven, patience)
