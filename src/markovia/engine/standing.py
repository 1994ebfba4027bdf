"""A small job as one compiled call, for when planning it would take longer than doing it."""

import math

import numpy as np

from markovia.engine import records as r
from markovia.engine import workspace
from markovia.engine.compiler import compiled, inner
from markovia.engine.orders import Order, place, recall, send
from markovia.engine.passes import Pass
from markovia.engine.records import NO_PATH, NO_TABLE, Floats, Integers
from markovia.engine.review import review
from markovia.engine.support import raw_bytes
from markovia.engine.tiles import pointer

_REST = 8  # calls that are not tried after one has failed, since its like may well follow


class StandingOrder:
    """A pass that takes a single visit, kept to be run on any rows of the same shape and type.

    It handles only the usual case, in which the values are valid and possible, the guard holds and
    the cuts agree. It belongs to one thread at a time.
    """

    def __init__(self, fresh: Pass) -> None:
        self._job, self._resting, self._bytes = fresh.job, 0, fresh.plan.tile_bytes[1]
        self._shape = int(fresh.rows.bounds[-1]), len(fresh.model.initial)
        fresh.rows = fresh.rows._replace(raw=raw_bytes(NO_PATH))  # lets go of the caller's array
        self._home = workspace.allocate(0)
        visitor, self._order = fresh.as_order(self._home)
        place(0, self._order)
        written = self._home.address - workspace.ORDER_BYTES
        self._terms = visitor, written, fresh.plan.inner_cuts, fresh.ring.ZERO

    def run(self, values: np.ndarray) -> tuple[float, np.ndarray] | None:
        """The total and the table or path, or None if this is not the usual case."""
        if self._resting:
            self._resting -= 1
            return None
        table, path = NO_TABLE, NO_PATH
        if self._job == r.DECODE:
            path = np.empty(len(values), np.int64)
        elif self._job != r.SCORE:
            table = np.empty(self._shape)
        memory = workspace.borrow(self._bytes)
        total = _carry_out(*self._terms, memory.address, raw_bytes(values), table, path)
        workspace.give_back(memory)
        if total > -math.inf:
            return total, path if table is NO_TABLE else table
        self._resting = _REST
        return None


@compiled
def _carry_out(
    visitor: int,
    written: int,
    cuts: Integers,
    zero: float,
    memory: int,
    raw: np.ndarray,
    table: Floats,
    path: Integers,
) -> float:
    job, stretches, overlap, given, failed, _, ends = recall(written)
    rows, results = (raw, *given[0][1:]), (*given[4][:2], table, path, *given[4][4:])
    given = rows, given[1], given[2], given[3], results, given[5]
    return attempt(visitor, (job, stretches, overlap, given, failed, memory, ends), cuts, zero)


@inner
def attempt(visitor: int, order: Order, cuts: Integers, zero: float) -> float:
    """Visit and review, as a `Pass` would. The total is minus infinity unless that is all."""
    rows, (assumed, found), results = order[3][0], order[3][3], order[3][4]
    clear(assumed)
    clear(found)
    if send(visitor, order):
        return -math.inf
    total, dead_row, agrees = review(order[0], assumed, found, cuts, zero, results[0], results[1])
    return total if agrees and dead_row == rows[4][-1] else -math.inf


@inner
def clear(array: Floats) -> None:
    """Fill a C-ordered array with zeros."""
    entries = pointer(array.ctypes.data, np.float64)
    for i in range(array.size):
        entries[i] = 0.0
