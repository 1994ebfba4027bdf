"""One pass over the data: run every chunk, check the boundaries, and stitch those that disagree."""

from functools import partial

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.chunks import ChunkedJob
from markovia.engine.kernels.agreement import disagreeing, summarise
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.records import BACKWARD, FORWARD, NO_TABLE, PATH_JOBS, Job
from markovia.engine.request import Answer, add_up
from markovia.engine.stitch import Stitched, stitch

_PASSES = 4  # worth of stitching side by side; half as many if a sequential pass can take over
_TRACED_ROUNDS = 4  # of stitching, after which all boundaries are settled before a path is traced


class Pass(ChunkedJob):
    """One request, carried through until all its boundaries agree.

    Attributes
    ----------
    disagreed, rounds, went_in_order
        How many boundaries disagreed at first, and what it took to settle them.
    """

    disagreed, rounds, went_in_order = 0, 0, False

    def run(self) -> Answer:
        """Do the job. One that needs both directions stops early if the data are impossible."""
        job = self.job
        self._run_all()
        if self._summarise():
            return self._answer()
        if job < Job.SMOOTH or job >= Job.LOG_BETA:
            self._stitch(FORWARD if job < Job.SMOOTH else BACKWARD, job)
        else:
            redone = self._stitch(FORWARD, job if job in PATH_JOBS else Job.SCORE)
            self._summarise()
            if self._total == -np.inf:
                return self._answer()
            if job in PATH_JOBS:
                self._stitch_path(redone)
            else:
                self._repeat(redone + self._stitch(BACKWARD, Job.LOOK_BACK))
        self._summarise()
        return self._answer()

    @property
    def inside(self) -> np.ndarray:
        return self.plan.boundaries.inside

    @property
    def owners(self) -> Integers:
        return self.plan.owners

    def disagreeing(self, direction: int, boundaries: Integers) -> Integers:
        return disagreeing(self.messages, self.semiring.ZERO, direction, boundaries)

    def redo(self, direction: int, boundaries: Integers, round_: int) -> None:
        self._assume(direction, boundaries, as_found=True)
        job = self._stitching if round_ < _TRACED_ROUNDS else self._untraced(direction)
        self.run_chunks(job, boundaries - direction, 0)

    def _assume(self, direction: int, boundaries: Integers, *, as_found: bool) -> None:
        """Take the messages that arrived at these boundaries, or else zeros."""
        assumed, found = self.messages
        assumed[direction, boundaries] = found[direction, boundaries] if as_found else 0

    def _summarise(self) -> bool:
        """Total the scores, find the first impossible row, and tell if all boundaries agree."""
        self._total, self._impossible_row, agrees = summarise(
            int(self.job),
            *self.messages,
            self.plan.inner_boundaries,
            self.semiring.ZERO,
            self.results.scores,
            self.results.impossible_rows,
        )
        return agrees

    def _stitch(self, direction: int, job: Job) -> list[Integers]:
        """Make all boundaries agree in one direction, and return the chunks that were redone."""
        self._stitching = job
        done = self._settle(direction)
        if job == Job.DRAW and direction == BACKWARD:  # guesses that no warm-up would improve
            return done.redone
        self.disagreed = max(self.disagreed, done.disagreed)
        self.rounds = max(self.rounds, len(done.redone))
        self.went_in_order |= done.went_in_order
        return done.redone

    def _settle(self, direction: int) -> Stitched:
        plan, sequential_pass, passes = self.plan, None, _PASSES
        untraced = self._untraced(direction)
        if plan.allows_sequential and not plan.is_sequential and untraced not in PATH_JOBS:
            sequential_pass, passes = partial(self._run_sequentially, [untraced]), _PASSES // 2
        batches = passes * -(-len(plan.inner_boundaries) // WIDTH)
        return stitch(self, direction, WIDTH, batches, sequential_pass)

    def _untraced(self, direction: int) -> Job:
        """The job that is stitched with, but without tracing a path if that can wait."""
        job = self._stitching
        return Job.SCORE if job in PATH_JOBS and direction == FORWARD else job

    def _stitch_path(self, redone: list[Integers]) -> None:
        """Make the path agree at all boundaries, given the rounds that stitched the way forward."""
        if self.went_in_order or len(redone) > _TRACED_ROUNDS:  # so guess the paths' ends afresh
            ends = np.unique(np.concatenate(redone)) + 1
            self._assume(BACKWARD, ends[ends < len(self.plan.chunks)], as_found=False)
            self._repeat(redone)
        self._stitch(BACKWARD, self.job)

    def _repeat(self, redone: list[Integers]) -> None:
        """Do the job again on chunks that were stitched. Sums must be rebuilt a group at a time."""
        if not redone:
            return
        chunks = np.unique(np.concatenate(redone))
        if self.job != Job.EXPECT:
            self.run_chunks(self.job, chunks, 0)
            return
        spoiled = np.unique(np.searchsorted([group[-1] for group in self.groups], chunks))
        sums = [self.sums[group] for group in spoiled]
        for each in sums:
            each.counts[:] = each.emission[:] = each.transition[:] = 0
        self._run_groups(self.job, [self.groups[group] for group in spoiled], sums, 0)

    @property
    def _is_possible(self) -> bool:
        return bool(self._impossible_row == self.rows.bounds[-1]) or self.job == Job.LOG_BETA

    def _answer(self) -> Answer:
        job, results, plan = self.job, self.results, self.plan
        total, scores = self._total, self._scores()
        if len(self.rows.weights) and job in (Job.SCORE, Job.EXPECT) and total > -np.inf:
            total = self._weighted_total(scores)
        if job in (Job.LOG_ALPHA, Job.LOG_BETA):
            self._complete_logarithms(FORWARD if job == Job.LOG_ALPHA else BACKWARD)
        return Answer(
            total,
            scores,
            results.path if job in PATH_JOBS else results.table,
            add_up(self.sums) if job == Job.EXPECT else self.sums[0],
            None if self._is_possible else self._impossible_row,
            np.array([side[:, [0, -1]] for side in self.messages]) if plan.extent else NO_TABLE,
            self._first_posteriors() if self.request.posteriors else NO_TABLE,
        )

    def _scores(self) -> Floats:
        """Those of the sequences, with what their earlier chunks gained."""
        scores, plan = self.results.scores, self.plan
        if not len(inner := plan.inner_boundaries):
            return scores
        return scores + np.bincount(plan.owners[inner], self._gains(FORWARD), len(scores))

    def _weighted_total(self, scores: Floats) -> float:
        return float(self.rows.weights @ scores)

    def _first_posteriors(self) -> Floats:
        return self.results.table[self.rows.bounds[:-1]]

    def _gains(self, direction: int) -> Floats:
        """For each inner boundary, the log scale gained since the last boundary or restart."""
        return self.messages.found[direction, self.plan.inner_boundaries, -1, 0]

    def _complete_logarithms(self, direction: int) -> None:
        """Each chunk's log α or log β lacks what the chunks before it gained."""
        table, bounds, plan = self.results.table, self.rows.bounds, self.plan
        stride = 1 if direction == FORWARD else -1
        boundaries, gains = plan.inner_boundaries[::stride], self._gains(direction)[::stride]
        level, previous = 0.0, -1
        for boundary, gain in zip(boundaries.tolist(), gains.tolist(), strict=True):
            owner = plan.owners[boundary]
            level, previous = gain + (level if owner == previous else 0.0), owner
            first, end = plan.boundaries.rows[boundary - direction :][:2]
            table[max(first, bounds[owner]) : min(end, bounds[owner + 1])] += level
        if direction == BACKWARD and self.operands.log_ends.size:  # they joined the densities
            table[bounds[1:] - 1] += self.operands.log_ends
