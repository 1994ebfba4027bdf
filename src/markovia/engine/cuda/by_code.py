"""The statistics of a large table of symbols, of which each thread cannot keep a copy.

The posteriors are written out instead, and added up in the order of the rows' codes.
"""

from typing import Any

import numpy as np
from numba import cuda

from markovia.checks import Floats
from markovia.engine.cuda.addresses import array_at
from markovia.engine.cuda.compiling import plain_kernel, spread_over
from markovia.engine.cuda.memory import Arena, Place
from markovia.engine.primitives.tiles import DOUBLES, WORDS

FEW_CODES = 64  # for which a thread's own sums are no larger than its tiles
_RUN = 256  # the most rows that one thread adds up


class RowsByCode:
    """The rows, sorted once and divided into runs of one code. NaN has the code `missing`."""

    def __init__(self, column: np.ndarray, missing: int) -> None:
        codes = np.fmin(column, np.int64(missing)).astype(np.min_scalar_type(missing))
        firsts = np.append(0, np.bincount(codes, minlength=missing + 1).cumsum())
        edges = np.union1d(firsts, np.arange(0, len(codes), _RUN))
        rows, runs = np.argsort(codes, kind="stable"), np.arange(len(edges) - 1)
        self._home = Arena()
        self._stages = [
            self._home.copies([rows, edges]),
            self._home.copies([runs, np.searchsorted(edges, firsts)]),
        ]

    def sums(self, table: Place, arena: Arena) -> Floats:
        """Of a table with a row for each row: first by run, and then by code."""
        for order, edges in self._stages:
            sums = arena.empty((len(edges) - 1, table.shape[1]))
            launch = plain_kernel(_add_groups)[spread_over(sums.nbytes // 8)]
            launch(table.words, order.words, edges.words, sums.words)
            table = sums
        return table.fetch()


def _add_groups(source: Any, rows: Any, bounds: Any, target: Any) -> None:
    """Group g has the rows that are listed from its bound to the next."""
    table, sums = array_at(*source, DOUBLES), array_at(*target, DOUBLES)
    order, edges = array_at(*rows, WORDS), array_at(*bounds, WORDS)
    group, k = cuda.grid(1) // sums.shape[1], cuda.grid(1) % sums.shape[1]
    if group < len(sums):
        total = 0.0
        for place in range(edges[group], edges[group + 1]):
            total += table[order[place], k]
        sums[group, k] = total
