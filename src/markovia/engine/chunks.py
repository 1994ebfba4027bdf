"""Share out the chunks of a job among threads, and fall back where the guard fails."""

from collections.abc import Iterator
from types import ModuleType

import numpy as np

from markovia.checks import Integers
from markovia.engine import records as r
from markovia.engine import workspace
from markovia.engine.component_kernels import Kernels
from markovia.engine.kernels.arguments import as_tuples, store_and_run
from markovia.engine.kernels.run_chunks import compiled_for
from markovia.engine.kernels.support import OutOfSupportError
from markovia.engine.operands import Operands
from markovia.engine.plan import Plan
from markovia.engine.records import BACKWARD, FORWARD, NO_INTEGERS, NO_TABLE, Job
from markovia.engine.request import Request
from markovia.engine.semirings import extended
from markovia.engine.threads import spread


class ChunkedJob:
    """The arrays that one request fills, and the calls of `run_chunks` that fill them.

    Attributes
    ----------
    groups : list of ndarray
        The chunks, in shares that one thread takes at a time.
    sums : list of SufficientStatistics
        Those of each group, so that the order of addition does not depend on the threads.
    """

    def __init__(
        self, request: Request, semiring: ModuleType, rows: r.Rows, plan: Plan, operands: Operands
    ) -> None:
        self.request, self.job, self.semiring = request, request.job, semiring
        self.rows, self.plan, self.operands = rows, plan, operands
        states, chunks = len(operands.initial), len(plan.chunks)
        self.messages = self._new_messages((2, chunks + 1, states + 1, 2))
        self.results = r.Results(
            np.zeros(len(rows.bounds) - 1),
            np.empty(chunks, np.int64),
            *empty_results(request, rows.bounds, states),
            plan.no_scale if request.log2_scale is None else request.log2_scale,
            request.seed,
        )
        if self.job != Job.EXPECT:
            self.groups = plan.all_groups(0)
            self.sums = [r.NO_STATISTICS] * len(self.groups)
            return
        first = zero_statistics(request, operands)
        self.groups = plan.all_groups(states**2 + first.emission.size + first.transition.size)
        self.sums = [first, *(zero_statistics(request, operands) for _ in self.groups[1:])]

    def _new_messages(self, shape: tuple[int, ...]) -> r.BoundaryMessages:
        return r.BoundaryMessages(np.zeros(shape), np.zeros(shape))

    def run_chunks(self, job: Job, chunks: Integers, warmup: int) -> None:
        """Do a job that adds to no sum."""
        groups = self.plan.groups(chunks)
        self._run_groups(job, groups, self.sums[:1] * len(groups), warmup)

    @property
    def takes_one_call(self) -> bool:
        """Whether one call of the kernel can run all the chunks."""
        plan = self.plan
        if self.job == Job.DRAW and plan.guesses:  # between batches, a path often needs stitching
            return plan.fits_the_lanes
        if not plan.is_sequential:
            return plan.is_brief and len(self.groups) == 1
        return plan.fits_the_lanes if self._needs_both_ways else plan.is_brief

    def arguments(
        self, semiring: ModuleType, work: r.Work, sums: r.SufficientStatistics
    ) -> r.KernelArguments:
        """Those for one call."""
        plan, request = self.plan, self.request
        guesses = plan.guesses and self.job != Job.LOG_BETA
        is_sequential = plan.is_sequential or work.warmup == r.SEQUENTIAL
        chain = self.operands.chain_tables(semiring, self.job, guesses, is_sequential, plan.team)
        pairs = self.operands.kernel_pairs(
            semiring, request.emission_statistics, request.transition_statistics
        )
        return r.KernelArguments(
            work, self.rows, plan.boundaries, self.messages, chain, *pairs, self.results, sums
        )

    @property
    def _needs_both_ways(self) -> bool:
        """Then a sequential run has no results until both directions are through all chunks."""
        return Job.SMOOTH <= self.job < Job.DECODE

    def _run_all(self) -> None:
        job, plan = self.job, self.plan
        if not plan.is_sequential:
            self._run_groups(job, self.groups, self.sums, plan.warmup)
            return
        if plan.is_open:
            self.run_chunks(Job.WARM_UP, plan.chunks[:1], plan.warmup)
        if plan.is_open and job >= Job.SMOOTH:
            self.run_chunks(Job.LOOK_BACK, plan.chunks[-1:], plan.warmup)
        if plan.fits_the_lanes or not self._needs_both_ways:
            self._run_sequentially([job], plan.chunks)
        else:
            self._run_sequentially([Job.SCORE, Job.LOOK_BACK], plan.chunks)
            self._run_groups(job, self.groups, self.sums, 0)

    def _run_sequentially(self, jobs: list[Job], chunks: Integers) -> None:
        """Do each job on consecutive chunks in order, on a thread of its own."""

        def task(job: Job) -> Iterator[None]:
            for call in self.plan.calls(chunks)[:: -1 if job >= Job.LOG_BETA else 1]:
                self._run_safely(job, call, r.SEQUENTIAL, self.sums[0])
                yield

        self._reset_peaks(jobs[0], self.sums)
        spread(task, jobs, calls_python=self.operands.calls_python)
        self._take_incoming()

    def _run_groups(
        self, job: Job, groups: list[Integers], sums: list[r.SufficientStatistics], warmup: int
    ) -> None:
        def task(number: int) -> Iterator[None]:
            for call in self.plan.calls(groups[number]):
                self._run_safely(job, call, warmup, sums[number])
                yield

        self._reset_peaks(job, sums)
        calls_python = self.operands.calls_python
        if self.plan.is_brief and len(groups) == 1 and not calls_python:
            self._run_safely(job, groups[0], warmup, sums[0])
        else:
            spread(task, range(len(groups)), calls_python=calls_python)
        self._take_incoming()

    def _reset_peaks(self, job: Job, sums: list[r.SufficientStatistics]) -> None:
        if self.semiring is extended and job == Job.EXPECT:
            for each in sums:
                each.counts[r.PEAKS] = -np.inf

    def _take_incoming(self) -> None:
        """Stand in for the neighbours outside, so that the outer boundaries are checked too."""
        if not self.plan.is_open:
            return
        assumed, found = self.messages
        for direction, entry, exit_ in ((FORWARD, 0, -1), (BACKWARD, -1, 0)):
            incoming = self.request.incoming[direction]
            message = assumed[direction, entry] if incoming is None else incoming
            found[direction, entry, :-1] = message[:-1]
            assumed[direction, exit_] = found[direction, exit_]

    def _run_safely(
        self, job: Job, chunks: Integers, warmup: int, sums: r.SufficientStatistics
    ) -> None:
        """What fails the guard is done again on the extended semiring."""
        if len(failed := self._run_on(self.semiring, job, chunks, warmup, sums)):
            self._run_on(extended, job, np.sort(failed), warmup, sums)

    def _run_on(
        self,
        semiring: ModuleType,
        job: Job,
        chunks: Integers,
        warmup: int,
        sums: r.SufficientStatistics,
    ) -> Integers:
        """Returns the chunks that failed the guard."""
        plan, operands = self.plan, self.operands
        memory = workspace.borrow(0 if plan.card else plan.tile_bytes[semiring.ROWS])
        failed = np.empty(len(chunks), np.int64)
        work = r.Work(int(job), chunks, warmup, failed, memory.address, memory.ends)
        arguments = self.arguments(semiring, work, sums)
        if plan.card:
            failures = plan.card.run_chunks(semiring, operands.layers, arguments)
        else:
            kernel = compiled_for(semiring, bool(operands.time_varying), self.job == Job.DRAW)
            failures = store_and_run(kernel, memory.arguments, as_tuples(arguments))
        workspace.give_back(memory)
        for kernels in operands.kernels:
            if kernels.errors:
                raise kernels.errors[0]
        if failures == r.OUT_OF_SUPPORT:
            raise OutOfSupportError
        return failed[:failures]


def empty_results(request: Request, bounds: Integers, states: int) -> tuple[np.ndarray, np.ndarray]:
    """The table and the path that a request fills."""
    job, rows = request.job, bounds[-1]
    if job in r.PATH_JOBS:
        return NO_TABLE, np.empty(rows, np.int64)
    if job == Job.PAIRWISE:
        return np.zeros((rows - len(bounds) + 1, states**2)), NO_INTEGERS
    if job == Job.ROW_SCORE:
        return np.empty((rows, 1)), NO_INTEGERS
    has_table = job > Job.SCORE and (request.posteriors or job != Job.EXPECT)
    return np.empty((rows, states)) if has_table else NO_TABLE, NO_INTEGERS


def zero_statistics(request: Request, operands: Operands) -> r.SufficientStatistics:
    """Room for the sums that a request wants."""
    states = len(operands.initial)
    return r.SufficientStatistics(
        np.zeros((states + r.COUNT_ROWS, states)),
        _zeros(operands.emission, request.emission_statistics),
        _zeros(operands.time_varying, request.transition_statistics),
    )


def _zeros(kernels: Kernels | None, are_wanted: bool) -> np.ndarray:
    return workspace.zeros(kernels.sums_shape) if kernels and are_wanted else NO_TABLE
