"""One pass over the data: visit every stretch, fall back where the guard fails, mend the cuts."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from markovia.engine import records as r
from markovia.engine import workspace
from markovia.engine.backtrack import arrival_table
from markovia.engine.chain import lay_out_both
from markovia.engine.compiler import variant
from markovia.engine.plan import Plan
from markovia.engine.records import BACKWARD, FORWARD, Floats, Integers
from markovia.engine.review import mark_disagreements, review
from markovia.engine.rings import scaled, tropical, wide
from markovia.engine.threads import spread
from markovia.engine.visit import visit

_NO_TABLE, _NO_PATH = np.empty((0, 0)), np.empty(0, np.int64)
_NO_DRIVE = np.empty((0, 0))
_NO_DRIVE.setflags(write=False)


class Source(Protocol):
    """An emission, as the engine sees it."""

    errors: list[BaseException] | None  # where Python kernels leave theirs; None if compiled

    @property
    def sums_shape(self) -> tuple[int, int]:
        """That of the array which the kernel for statistics adds to."""

    @property
    def layers(self) -> r.Layers:
        """Its kernels and those that they call, for a GPU."""

    def unpack(self, sums: Floats) -> Mapping[str, Any]:
        """The statistics that the sums stand for."""

    def apply(self, values: np.ndarray, table: Floats, *, learns: bool) -> Floats:
        """The log densities of encoded rows or, if it `learns`, their sums under these weights."""

    def emitter(self, *, needs_logs: bool, learns: bool) -> r.Emitter:
        """The kernels, with the one for statistics only if it `learns`."""


class Model(NamedTuple):
    """A model as the engine sees it. The arrays are C-ordered and read-only."""

    initial: Floats
    transition: Floats  # if driven, only its zeros matter
    source: Source
    drive: Floats = _NO_DRIVE  # see `markovia.engine.drive`


class Pass:
    """One job for one model, on planned data.

    Where the plan starts or ends within a sequence, `given` may hold for each direction the vector
    that arrives from outside, in the form of `Seams`. Otherwise the warm-up's guess stands.
    """

    def __init__(
        self,
        job: int,
        ring: ModuleType,
        rows: r.Rows,
        plan: Plan,
        model: Model,
        *,
        table: Floats = _NO_TABLE,
        path: Integers = _NO_PATH,
        learns: bool = False,
        lifts: Floats | None = None,
        given: Sequence[Floats | None] = (None, None),
    ) -> None:
        states, stretches = len(model.initial), len(plan.stretches)
        self.job, self.ring, self.rows, self.plan, self.model = job, ring, rows, plan, model
        self.learns, self.given = learns, given
        self._laid_out: dict[ModuleType, tuple[Floats, Floats, Floats]] = {}
        self.rounds, self.mended, self.ran_in_order = 0, 0, False
        vectors = np.zeros((2, 2, stretches + 1, states + 1, 2))
        self.seams = r.Seams(vectors[0], vectors[1])
        self.scores, self.dead_rows = np.zeros(len(rows.bounds) - 1), np.empty(stretches, np.int64)

        height, width = model.source.sums_shape if learns else (0, 0)
        side = model.drive.shape[1]
        counted = states + r.COUNT_ROWS if job == r.EXPECT else 0
        self.groups = plan.groups(plan.stretches, counted * states + height * width)
        self.results = [
            r.Results(
                self.scores,
                self.dead_rows,
                table,
                path,
                np.zeros((counted, states)),
                np.zeros((height, width)),
                np.zeros((states**2, side * (side + 1))) if side else _NO_TABLE,
                plan.no_lifts if lifts is None else lifts,
            )
            for _ in self.groups
        ]

    def run(self) -> "Pass":
        """Do the job. One that needs both directions stops early if the data are impossible."""
        job = self.job
        self._visit_all(job, [*zip(self.groups, self.results, strict=True)], self.plan.overlap)
        if self._review():
            return self
        if job < r.SMOOTH or job >= r.LOG_BETA:
            self._mend(FORWARD if job < r.SMOOTH else BACKWARD, job)
        else:
            decodes = job == r.DECODE
            changed = self._mend(FORWARD, job if decodes else r.SCORE)
            self._review()
            if self.total == -np.inf:
                return self
            changed += self._mend(BACKWARD, job if decodes else r.LOOK_BACK)
            if changed and not decodes:
                self._redo(np.concatenate(changed))
        self._review()
        return self

    def _review(self) -> bool:
        """Total the scores, find the first impossible row, and tell whether all cuts agree."""
        self.total, self.dead_row, agrees = review(
            self.job, *self.seams, self.plan.inner_cuts, self.ring.ZERO, self.scores, self.dead_rows
        )
        return agrees

    def gains(self, direction: int) -> Floats:
        """For each cut, the log scale gained on the way to it from the last cut or restart."""
        return self.seams.found[direction, :, -1, 0]

    def by_sequence(self) -> Floats:
        """The log-likelihood of each sequence."""
        scores, cuts = self.scores.copy(), self.plan.inner_cuts
        if len(cuts):
            np.add.at(scores, self.plan.owners[cuts], self.gains(FORWARD)[cuts])
        return scores

    def ends(self) -> Floats:
        """The `seams` at the first and the last cut alone, as one array."""
        return np.array([vectors[:, [0, -1]] for vectors in self.seams])

    def disagreeing(self, direction: int, cuts: Integers) -> Integers:
        """Those of the cuts whose two sides do not agree."""
        wrong = np.empty(len(cuts), bool)
        mark_disagreements(*self.seams, direction, cuts, self.ring.ZERO, wrong)
        return cuts[wrong]

    def visit(self, job: int, stretches: Integers, overlap: int) -> None:
        """Do a job that adds to no sum."""
        results = self.results[0]
        self._visit_all(job, [(group, results) for group in self.plan.groups(stretches)], overlap)

    def _mend(self, direction: int, job: int) -> list[Integers]:
        """Redo stretches from their neighbours' vectors until all cuts agree; return those.

        Redoing all at once gives each a stretch more of overlap. Where that does not settle them,
        the chain is not forgetting, and each sequence is taken in order.
        """
        wrong = np.zeros_like(self.plan.cuts.inside)
        wrong[self.disagreeing(direction, self.plan.inner_cuts)] = True
        self.mended = max(self.mended, int(wrong[1:-1].sum()))
        inside, stride = self.plan.cuts.inside, 1 if direction == FORWARD else -1
        changed, allowance = [], 4 * len(self.plan.inner_cuts)
        while len(cuts := wrong.nonzero()[0]):
            allowance -= len(cuts)
            if allowance < 0:
                self.ran_in_order, cuts = True, cuts[::stride]
                cuts = cuts[np.unique(self.plan.owners[cuts], return_index=True)[1]]
            self.seams.assumed[direction, cuts] = self.seams.found[direction, cuts]
            changed.append(cuts - direction)
            self.visit(job, changed[-1], 0)
            onward = cuts + stride
            wrong[cuts] = wrong[onward] = False
            wrong[self.disagreeing(direction, onward[inside[onward]])] = True
        self.rounds = max(self.rounds, len(changed))
        return changed

    def _redo(self, changed: Integers) -> None:
        """Repeat the job, now that every cut is right. Sums must be rebuilt a group at a time."""
        if self.job != r.EXPECT:
            return self.visit(self.job, np.unique(changed), 0)
        spoiled = np.unique(np.searchsorted([group[-1] for group in self.groups], changed))
        for group in spoiled:
            results = self.results[group]
            results.counts[:] = results.sums[:] = results.drive_sums[:] = 0
        return self._visit_all(self.job, [(self.groups[i], self.results[i]) for i in spoiled], 0)

    def _visit_all(self, job: int, shares: list[tuple[Integers, r.Results]], overlap: int) -> None:
        def task(share: tuple[Integers, r.Results]) -> Iterator[None]:
            group, results = share
            if job == r.EXPECT and self.ring is wide:
                results.counts[r.PEAKS] = -np.inf
            failed = np.empty(len(group), np.int64)
            for batch in self.plan.batches(group):
                if count := self._visit_on(self.ring, job, batch, overlap, results, failed):
                    self._visit_on(wide, job, failed[:count].copy(), overlap, results, failed)
                yield

        spread(task, shares, calls_python=self.model.source.errors is not None)
        if self.plan.is_open:
            self._close_ends()

    def _close_ends(self) -> None:
        """Stand in for the neighbours outside, so that the outer cuts are checked like any."""
        assumed, found = self.seams
        for direction, entry, exit_ in ((FORWARD, 0, -1), (BACKWARD, -1, 0)):
            given = self.given[direction]
            found[direction, entry, :-1] = (assumed[direction, entry] if given is None else given)[
                :-1
            ]
            assumed[direction, exit_] = found[direction, exit_]

    def _visit_on(
        self,
        ring: ModuleType,
        job: int,
        stretches: Integers,
        overlap: int,
        results: r.Results,
        failed: Integers,
    ) -> int:
        source, drive, cuts = self.model.source, self.model.drive, self.plan.cuts
        emitter = source.emitter(needs_logs=ring is not scaled, learns=self.learns)
        records = self.rows[:], cuts[:], emitter[:], self.seams[:], results[:], self._moves(ring)
        driven = drive.size > 0
        if card := self.plan.card:
            return card.visit(ring, source.layers, job, stretches, overlap, records, failed)
        memory = workspace.borrow(
            cuts.span, len(results.lifts), self.rows.columns, driven, ring.ROWS
        )
        failures = _visitor(ring, driven)(job, stretches, overlap, records, failed, *memory[1:])
        workspace.give_back(memory)
        if source.errors:
            raise source.errors[0]
        return failures

    def _moves(self, ring: ModuleType) -> tuple[Floats, Floats, Floats]:
        """The transition as visits read it: its chains, Viterbi's arrivals, and the drive."""
        if ring not in self._laid_out:
            initial, transition, _, drive = self.model
            lay_out = _chain_maker(ring, drive.size > 0)
            layout = lay_out(initial, transition, *r.directions(self.job))
            arrivals = arrival_table(transition) if ring is tropical else _NO_TABLE
            self._laid_out[ring] = layout, arrivals, drive
        return self._laid_out[ring]


@cache
def _chain_maker(ring: ModuleType, driven: bool) -> Any:
    return variant(lay_out_both, ring=ring, DRIVEN=driven)


@cache
def _visitor(ring: ModuleType, driven: bool) -> Any:
    return variant(visit, ring=ring, DECODES=ring is tropical, DRIVEN=driven)
