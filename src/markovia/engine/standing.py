"""A small job as one compiled call, for when planning it would take longer than doing it."""

import math

import numpy as np

from markovia.engine import records as r
from markovia.engine import workspace
from markovia.engine.compiler import compiled, inner
from markovia.engine.orders import ORDER_BYTES, Order, keep, recall, send
from markovia.engine.passes import Pass
from markovia.engine.records import NO_PATH, NO_TABLE, Floats, Integers
from markovia.engine.review import review
from markovia.engine.support import raw_bytes
from markovia.engine.tiles import pointer
from markovia.engine.visit import visitor

_REST = 8  # calls that are not tried after one has failed, since its like may well follow


class StandingOrder:
    """A pass that takes a single visit, kept to be run on any rows of the same shape and type.

    It handles only the usual case, in which the values are valid and possible, the guard holds and
    the cuts agree. It belongs to one thread at a time.
    """

    def __init__(self, fresh: Pass) -> None:
        plan, self.job, self._resting = fresh.plan, fresh.job, 0
        rows, *records = fresh.records(fresh.ring, fresh.results[0])
        records = ((raw_bytes(NO_PATH), *rows[1:]), *records)
        overlap, failed = r.IN_ORDER if plan.in_order else plan.overlap, plan.stretches.copy()
        order = self.job, plan.stretches, overlap, records, failed, 0, workspace.lane_ends()
        self._packed, self._kept = np.empty(ORDER_BYTES, np.uint8), order
        _pack(self._packed, order)
        self.terms = visitor(fresh.ring, fresh.model.driven), self._packed, plan.inner_cuts
        self.terms += (fresh.ring.ZERO,)
        self.tile_bytes = plan.tile_bytes[fresh.ring.ROWS]
        self._shape = int(rows[4][-1]), len(fresh.model.initial)

    def run(self, values: np.ndarray) -> tuple[float, np.ndarray] | None:
        """The total and the table or path, or None if this is not the usual case."""
        if self._resting:
            self._resting -= 1
            return None
        table, path = NO_TABLE, NO_PATH
        if self.job == r.DECODE:
            path = np.empty(len(values), np.int64)
        elif self.job != r.SCORE:
            table = np.empty(self._shape)
        memory = workspace.borrow(self.tile_bytes)
        total = carry_out(*self.terms, memory.address, raw_bytes(values), table, path)
        workspace.give_back(memory)
        if total > -math.inf:
            return total, path if table is NO_TABLE else table
        self._resting = _REST
        return None


@compiled
def _pack(packed: np.ndarray, order: Order) -> None:
    keep(packed.ctypes.data, order)


@compiled
def carry_out(
    address: int,
    packed: np.ndarray,
    cuts: Integers,
    zero: float,
    memory: int,
    raw: np.ndarray,
    table: Floats,
    path: Integers,
) -> float:
    """Visit and review. The total is minus infinity unless it is the usual case."""
    job, stretches, overlap, records, failed, _, ends = recall(packed.ctypes.data)
    rows, (assumed, found), results = records[0], records[3], records[4]
    clear(assumed)
    clear(found)
    rows, results = (raw, *rows[1:]), (results[0], results[1], table, path, *results[4:])
    records = rows, records[1], records[2], records[3], results, records[5]
    if send(address, (job, stretches, overlap, records, failed, memory, ends)):
        return -math.inf
    total, dead_row, agrees = review(job, assumed, found, cuts, zero, results[0], results[1])
    return total if agrees and dead_row == rows[4][-1] else -math.inf


@inner
def clear(array: Floats) -> None:
    """Fill a C-ordered array with zeros."""
    entries = pointer(array.ctypes.data, np.float64)
    for i in range(array.size):
        entries[i] = 0.0
