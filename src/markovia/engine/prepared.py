"""Small jobs as one compiled call each, for when setting one up would take longer than doing it.

They handle only the routine case, in which the values are valid and possible, the guard holds and
the boundaries agree. Anything else is left to a `Pass`, which begins with the very same visit.
"""

import math
from typing import Any

import numpy as np

from markovia.engine import records as r
from markovia.engine import workspace
from markovia.engine.chunks import Visits
from markovia.engine.expectations import SufficientStatistics
from markovia.engine.kernels.agreement import review
from markovia.engine.kernels.arguments import ORDER_BYTES, place, recall, send, write
from markovia.engine.kernels.chain import lay_out_all
from markovia.engine.kernels.support import raw_bytes
from markovia.engine.operands import Model
from markovia.engine.primitives.tiles import pointer, stay_rolled
from markovia.engine.primitives.uncounted import compiled, inner
from markovia.engine.records import NO_PATH, NO_TABLE, Floats, Integers

Terms = tuple[int, int, Integers, float]  # a visitor, its written order, the boundaries, the zero

_BYTE = np.dtype(np.uint8)
_REST = 8  # calls that are not tried after one has failed, since its like may well follow


class _StandingOrder:
    """A pass that takes a single visit, kept to be run again by one thread at a time."""

    def __init__(self, visits: Visits) -> None:
        self.plan, self._resting, self._home = visits.plan, 0, workspace.allocate(0)
        visitor, self._order = visits.as_order(self._home)
        place(0, self._order)
        written = self._home.address - ORDER_BYTES
        self.terms = visitor, written, visits.plan.inner_boundaries, visits.semiring.ZERO

    def _try(self, function: Any, *arguments: Any) -> float | None:
        if self._resting:
            self._resting -= 1
            return None
        memory = workspace.borrow(self.plan.tile_bytes[1])
        total = function(self.terms, memory.address, *arguments)
        workspace.give_back(memory)
        if total > -math.inf:
            return total
        self._resting = _REST
        return None


class ForAnyRows(_StandingOrder):
    """One model's `SCORE`, `FILTER`, `SMOOTH` or `DECODE`, on rows of one shape and dtype."""

    def __init__(self, visits: Visits) -> None:
        self._job = visits.job
        self._shape = int(visits.rows.bounds[-1]), len(visits.model.initial)
        visits.rows = visits.rows._replace(raw=raw_bytes(NO_PATH))  # lets go of the caller's array
        super().__init__(visits)

    def run(self, values: np.ndarray) -> tuple[float, np.ndarray] | None:
        """The total, and the table or path."""
        table, path = NO_TABLE, NO_PATH
        if self._job == r.DECODE:
            path = np.empty(len(values), np.int64)
        elif self._job != r.SCORE:
            table = np.empty(self._shape)
        total = self._try(_on_rows, np.frombuffer(values, _BYTE), table, path)
        return None if total is None else (total, path if table is NO_TABLE else table)


class ForAnyModel(_StandingOrder):
    """`EXPECT` on one data set, for models with compiled kernels and a constant transition."""

    def __init__(self, visits: Visits) -> None:
        model = visits.model  # whose own layout of the transition must not be overwritten
        visits.model = Model(model.initial, model.transition, model.source)
        super().__init__(visits)

    def run(self, model: Model, learns: bool) -> SufficientStatistics | None:
        """What the pass adds up."""
        emitter = model.source.emitter(needs_logs=False, learns=learns)[:]
        tally, chain = blank_tally(model, learns), (model.initial, model.transition)
        total = self._try(on_model, r.EXPECT, *chain, emitter, tally.counts, tally.sums)
        return None if total is None else SufficientStatistics(total, *tally[1:])


def blank_tally(model: Model, learns: bool) -> SufficientStatistics:
    """Room for the sums of `on_model`."""
    states = len(model.initial)
    sums = np.empty(model.source.sums_shape if learns else (0, 0))
    return SufficientStatistics(0.0, np.empty((states + r.COUNT_ROWS, states)), sums, NO_TABLE)


@compiled
def _on_rows(terms: Terms, memory: int, raw: np.ndarray, table: Floats, path: Integers) -> float:
    job, chunks, warmup, given, failed, _, ends = recall(terms[1])
    rows, results = (raw, *given[0][1:]), (*given[4][:2], table, path, *given[4][4:])
    given = rows, given[1], given[2], given[3], results, given[5]
    write(memory - ORDER_BYTES, (job, chunks, warmup, given, failed, memory, ends))
    return _attempt(terms, memory - ORDER_BYTES)


@compiled
def on_model(
    terms: Terms,
    memory: int,
    job: int,
    initial: Floats,
    transition: Floats,
    emitter: tuple[Any, ...],
    counts: Floats,
    sums: Floats,
) -> float:
    """The total of `SCORE`, or of `EXPECT`, which also fills in the counts and sums."""
    _, chunks, warmup, given, failed, _, ends = recall(terms[1])
    lay_out_all(given[5][0], initial, transition, r.FORWARD, r.BACKWARD)
    if job == r.EXPECT:
        _clear(counts)
        _clear(sums)
    results = (*given[4][:4], counts, sums, *given[4][6:])
    records = given[0], given[1], emitter, given[3], results, given[5]
    write(memory - ORDER_BYTES, (job, chunks, warmup, records, failed, memory, ends))
    return _attempt(terms, memory - ORDER_BYTES)


@inner
def _attempt(terms: Terms, address: int) -> float:
    """Visit and review. The total is minus infinity unless the case is routine."""
    (visitor, _, boundaries, zero), order = terms, recall(address)
    rows, (assumed, found), results = order[3][0], order[3][3], order[3][4]
    _clear(assumed)
    _clear(found)
    if send(visitor, address):
        return -math.inf
    total, impossible_row, agrees = review(
        order[0], assumed, found, boundaries, zero, results[0], results[1]
    )
    return total if agrees and impossible_row == rows[4][-1] else -math.inf


@inner
def _clear(array: Floats) -> None:
    stay_rolled()
    entries = pointer(array.ctypes.data, np.float64)
    for i in range(array.size):
        entries[i] = 0.0
