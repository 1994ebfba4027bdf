"""One pass over the data: visit every chunk, check the boundaries, and mend those that disagree."""

from functools import partial

import numpy as np

from markovia.engine import records as r
from markovia.engine.chunks import Visits
from markovia.engine.kernels.agreement import disagreeing, review
from markovia.engine.records import BACKWARD, FORWARD, Floats, Integers
from markovia.engine.stitch import mend

_TRACED_ROUNDS = 4  # of mending, after which Viterbi settles every boundary before it traces back


class Pass(Visits):
    """One job, carried through until all its boundaries agree.

    Attributes
    ----------
    total : float
        The log-likelihood, or that of the best path.
    impossible_row : int
        The first row that no path explains, or else the number of rows.
    mended, rounds, ran_in_order
        How many boundaries disagreed at first, and what it took to settle them.
    """

    mended, rounds, ran_in_order = 0, 0, False

    def run(self) -> "Pass":
        """Do the job. One that needs both directions stops early if the data are impossible."""
        job = self.job
        self._visit_first()
        if self._review():
            return self
        if job < r.SMOOTH or job >= r.LOG_BETA:
            self._mend(FORWARD if job < r.SMOOTH else BACKWARD, job)
        else:
            changed = self._mend(FORWARD, job if job == r.DECODE else r.SCORE)
            self._review()
            if self.total == -np.inf:
                return self
            if job == r.DECODE:
                self._mend_path(changed)
            else:
                self._redo(changed + self._mend(BACKWARD, r.LOOK_BACK))
        self._review()
        return self

    def gains(self, direction: int) -> Floats:
        """For each boundary, the log scale gained on the way to it from the last boundary or restart."""
        return self.messages.found[direction, :, -1, 0]

    def by_sequence(self) -> Floats:
        """The log-likelihood of each sequence."""
        scores, boundaries = self.scores.copy(), self.plan.inner_boundaries
        if len(boundaries):
            np.add.at(scores, self.plan.owners[boundaries], self.gains(FORWARD)[boundaries])
        return scores

    def ends(self) -> Floats:
        """The `messages` at the first and the last boundary alone, as one array."""
        return np.array([vectors[:, [0, -1]] for vectors in self.messages])

    def disagreeing(self, direction: int, boundaries: Integers) -> Integers:
        """Those of the boundaries whose two sides do not agree."""
        return disagreeing(self.messages, self.semiring.ZERO, direction, boundaries)

    def _review(self) -> bool:
        """Total the scores, find the first impossible row, and tell whether all boundaries agree."""
        self.total, self.impossible_row, agrees = review(
            self.job,
            *self.messages,
            self.plan.inner_boundaries,
            self.semiring.ZERO,
            self.scores,
            self.impossible_rows,
        )
        return agrees

    def _mend(self, direction: int, job: int) -> list[Integers]:
        """Make all boundaries agree in one direction, and return the chunks that were redone."""
        (assumed, found), plan = self.messages, self.plan
        untraced = r.SCORE if job == r.DECODE and direction == FORWARD else job

        def carry_on(boundaries: Integers, rounds: int) -> Integers:
            assumed[direction, boundaries] = found[direction, boundaries]
            self.visit(job if rounds < _TRACED_ROUNDS else untraced, boundaries - direction, 0)
            return boundaries - direction

        leads = plan.may_lead and not plan.in_order and untraced != r.DECODE
        lead = partial(self._lead, [untraced]) if leads else None
        done = mend(plan, direction, partial(self.disagreeing, direction), carry_on, lead)
        self.mended, self.rounds = max(self.mended, done.wrong), max(self.rounds, len(done.changed))
        self.ran_in_order |= done.in_order
        return done.changed

    def _mend_path(self, changed: list[Integers]) -> None:
        """Make the path agree at all boundaries, given the rounds that mended the way forward."""
        if self.ran_in_order or len(changed) > _TRACED_ROUNDS:  # so guess the paths' ends afresh
            ends = np.concatenate(changed) + 1
            self.messages.assumed[BACKWARD, ends[ends < len(self.plan.chunks)]] = 0
            self._redo(changed)
        self._mend(BACKWARD, r.DECODE)

    def _redo(self, changed: list[Integers]) -> None:
        """Repeat the job where boundaries were mended. Sums must be rebuilt a group at a time."""
        if not changed:
            return
        chunks = np.unique(np.concatenate(changed))
        if self.job != r.EXPECT:
            self.visit(self.job, chunks, 0)
            return
        spoiled = np.unique(np.searchsorted([group[-1] for group in self.groups], chunks))
        results = [self.results[group] for group in spoiled]
        for each in results:
            each.counts[:] = each.sums[:] = each.drive_sums[:] = 0
        self._visit_all(self.job, [self.groups[group] for group in spoiled], results, 0)
