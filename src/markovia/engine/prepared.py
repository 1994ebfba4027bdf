"""Small jobs as one compiled call each, for when setting one up would take longer than doing it.

Only the routine case is handled: the values are valid and possible, the guard holds and the
boundaries agree. Anything else is left to a `Pass`, which begins with the very same call.
"""

import math
from collections.abc import Callable

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine import records as r
from markovia.engine import workspace
from markovia.engine.chunks import ChunkedJob, zero_statistics
from markovia.engine.kernels.agreement import summarise
from markovia.engine.kernels.arguments import as_tuples, assign, read, run_at, store_and_run
from markovia.engine.kernels.chain import lay_out_all
from markovia.engine.kernels.run_chunks import compiled_for
from markovia.engine.kernels.support import raw_bytes
from markovia.engine.operands import Operands
from markovia.engine.primitives.tiles import pointer, stay_rolled
from markovia.engine.primitives.uncounted import compiled, inner
from markovia.engine.records import NO_INTEGERS, NO_TABLE, Job
from markovia.engine.request import Answer, Request

# The addresses of the kernel and of its stored arguments, the inner boundaries, and zero.
Handle = tuple[int, int, Integers, float]

_BYTE, _EXPECT = np.dtype(np.uint8), int(Job.EXPECT)
# The entries of `warmups`: the present one, the passes for which it has sufficed, the longest that
# is worth trying, and what is tried after that, which is `SEQUENTIAL` or else zero.
WARMUP, _AGREED, _LONGEST, _LAST_RESORT = range(4)
LEAST_WARMUP, _FIRST_WARMUP = 12, 32
_REVIEW = 8  # passes whose boundaries agree, after which a shorter warm-up is tried
_SKIPPED = 8  # calls that are not tried after one has failed, since its like may well follow


class PreparedCall:
    """A job's `KernelArguments`, stored so that it can run again with other rows or another model.

    It belongs to one thread at a time.
    """

    def __init__(self, job: ChunkedJob) -> None:
        self.plan = plan = job.plan
        self._has_path, self._shape = job.job == Job.DECODE, job.results.table.shape
        self._skips = 0
        self._memory = memory = workspace.allocate(0)
        warmup = r.SEQUENTIAL if plan.is_sequential else plan.warmup
        work = r.Work(int(job.job), plan.chunks, warmup, plan.chunks.copy(), 0, memory.ends)
        arguments = job.arguments(job.semiring, work, r.NO_STATISTICS)
        if job.job in (Job.EXPECT, Job.DRAW):  # `on_model` fills the layout
            layout = np.empty((4, arguments.chain.layout.shape[1]))
            arguments = arguments._replace(chain=arguments.chain._replace(layout=layout))
        else:  # keep neither the caller's array nor a result
            arguments = arguments._replace(
                rows=job.rows._replace(raw=raw_bytes(NO_INTEGERS)),
                results=job.results._replace(table=NO_TABLE, path=NO_INTEGERS),
            )
        self._arguments = arguments  # the stored copy does not keep their arrays alive
        store_and_run(0, memory.arguments, as_tuples(arguments))
        kernel = compiled_for(job.semiring, False, job.job == Job.DRAW)
        self.handle = kernel, memory.arguments, plan.inner_boundaries, job.semiring.ZERO

    def first_warmups(self) -> Integers:
        """For `with_least_warmup`."""
        plan = self.plan
        if not (plan.allows_sequential and plan.fits_the_lanes):
            longest = min(4 * plan.warmup, max(plan.break_even, plan.warmup))
            return np.array([min(_FIRST_WARMUP, longest), 0, longest, 0], np.int64)
        never_forgets = plan.is_sequential and plan.mixing_length >= plan.boundaries.rows[-1]
        longest = 0 if never_forgets else plan.break_even
        return np.array([_FIRST_WARMUP, 0, longest, r.SEQUENTIAL], np.int64)

    def on_rows(self, values: np.ndarray) -> tuple[float, np.ndarray] | None:
        """The total, and the table or path, for other rows of the same shape and dtype."""
        table, path = NO_TABLE, NO_INTEGERS
        if self._has_path:
            path = np.empty(len(values), np.int64)
        elif self._shape[0]:
            table = np.empty(self._shape)
        total = self._try(_on_rows, np.frombuffer(values, _BYTE), table, path)
        return None if total is None else (total, path if self._has_path else table)

    def on_model(self, request: Request, operands: Operands) -> Answer | None:
        """The E-step under another model of the same kind."""
        emission = operands.emission.pair(
            needs_logs=False, with_statistics=request.emission_statistics
        )
        sums = zero_statistics(request, operands)
        chain = operands.initial, operands.transition
        total = self._try(on_model, _EXPECT, *chain, emission[:], sums.counts, sums.emission)
        return None if total is None else Answer(total, statistics=sums)

    def _try(self, function: Callable[..., float], *arguments: object) -> float | None:
        if self._skips:
            self._skips -= 1
            return None
        memory = workspace.borrow(self.plan.tile_bytes[1])
        total = function(self.handle, memory.address, *arguments)
        workspace.give_back(memory)
        if total > -math.inf:
            return total
        self._skips = _SKIPPED
        return None


@compiled
def _on_rows(handle: Handle, memory: int, raw: np.ndarray, table: Floats, path: Integers) -> float:
    stored = handle[1]
    assign(stored, "rows.raw", raw)
    assign(stored, "results.table", table)
    assign(stored, "results.path", path)
    return _attempt(handle, memory)


@compiled
def on_model(
    handle: Handle,
    memory: int,
    job: int,
    initial: Floats,
    transition: Floats,
    emission: tuple[int, int, Floats, bool],
    counts: Floats,
    sums: Floats,
) -> float:
    """The total of a job. `Job.EXPECT` also adds to the counts and sums."""
    stored = handle[1]
    layout = read(stored).chain.layout[: 4 if read(stored).work.warmup == r.SEQUENTIAL else 2]
    lay_out_all(layout, initial, transition, counts[:0], r.FORWARD, r.BACKWARD, 1)
    assign(stored, "work.job", job)
    kernels = r.KernelPair(*emission)
    assign(stored, "emission.values", kernels.values)
    assign(stored, "emission.statistics", kernels.statistics)
    assign(stored, "emission.table", kernels.table)
    assign(stored, "emission.is_log", kernels.is_log)
    assign(stored, "sums.counts", counts)
    assign(stored, "sums.emission", sums)
    return _attempt(handle, memory)


@inner
def with_least_warmup(
    warmups: Integers,
    handle: Handle,
    memory: int,
    job: int,
    initial: Floats,
    transition: Floats,
    emission: tuple[int, int, Floats, bool],
    counts: Floats,
    sums: Floats,
) -> float:
    """`on_model` for one of many like passes. It doubles the warm-up until the boundaries agree."""
    while True:
        if job == _EXPECT:
            clear(counts)
            clear(sums)
        is_too_long = warmups[WARMUP] > warmups[_LONGEST]
        if is_too_long and not warmups[_LAST_RESORT]:
            warmups[WARMUP] = warmups[_LONGEST]
            return -math.inf
        assign(handle[1], "work.warmup", warmups[_LAST_RESORT if is_too_long else WARMUP])
        total = on_model(handle, memory, job, initial, transition, emission, counts, sums)
        if is_too_long or total > -math.inf:
            break
        # Where the guard has failed, only a pass that guesses nothing may fare better.
        longer = warmups[_LONGEST] + 1 if math.isnan(total) else 2 * warmups[WARMUP]
        warmups[WARMUP], warmups[_AGREED] = longer, 0
    warmups[_AGREED] += 1
    if warmups[_AGREED] % _REVIEW == 0 and warmups[WARMUP] > LEAST_WARMUP:
        warmups[WARMUP] = warmups[WARMUP] * 3 // 4
    return total


@inner
def draw_into(handle: Handle, path: Integers, seed: int) -> None:
    """Say where `on_model` is to put the path of `Job.DRAW`, and from which seed."""
    assign(handle[1], "results.path", path)
    assign(handle[1], "results.seed", seed)


@inner
def _attempt(handle: Handle, memory: int) -> float:
    """Run and check. The total is NaN if the guard fails, and -inf if otherwise not routine."""
    kernel, stored, inner_boundaries, zero = handle
    assign(stored, "work.memory", memory)
    arguments = read(stored)
    (assumed, found), results = arguments.messages, arguments.results
    clear(assumed)
    clear(found)
    if run_at(kernel, stored):
        return math.nan
    job, scores = arguments.work.job, results.scores
    total, impossible_row, agrees = summarise(
        job, assumed, found, inner_boundaries, zero, scores, results.impossible_rows
    )
    return total if agrees and impossible_row == arguments.rows.bounds[-1] else -math.inf


@inner
def clear(array: Floats) -> None:
    """Fill with zeros."""
    stay_rolled()
    entries = pointer(array.ctypes.data, np.float64)
    for i in range(array.size):
        entries[i] = 0.0
