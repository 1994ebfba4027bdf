"""The part of a pass that one launch needs, renumbered from zero so that it can travel alone."""

import numpy as np

from markovia.engine import records as r
from markovia.engine.records import Integers

_READ_AHEAD = 8  # rows


class Portion:
    """Views of the caller's records around some chunks, which are in increasing order.

    Attributes
    ----------
    first_row, rows : int
        The rows that lanes may read, warm-up included.
    written : slice
        The rows of `results.table` or `results.path` that the chunks span.
    """

    def __init__(
        self,
        job: int,
        chunks: Integers,
        warmup: int,
        bounds: Integers,
        boundaries: r.Boundaries,
        messages: r.BoundaryMessages,
        results: r.Results,
    ) -> None:
        low, high = int(chunks[0]), int(chunks[-1]) + 1
        own, self._count = boundaries.rows[[low, high]], bounds[-1]
        reach = warmup + _READ_AHEAD
        first, end = np.clip(own + np.array([-reach, reach]), 0, self._count).tolist()
        opened, closed = np.searchsorted(bounds, first, "right") - 1, np.searchsorted(bounds, end)

        self.first_row, self.rows, self.low = first, end - first, low
        self.bounds = bounds[opened : closed + 1].clip(first, end) - first
        self.chunks = chunks - low
        self.boundaries = r.Boundaries(
            boundaries.rows[low : high + 1] - first,
            boundaries.inside[low : high + 1],
            boundaries.span,
        )
        self.messages = r.BoundaryMessages(*(vectors[:, low : high + 1] for vectors in messages))
        self._impossible_rows = results.impossible_rows[low:high]

        span, own = np.array([first, end]), own - first
        if job == r.PAIRWISE:  # a row for each move, and none leaves the last row of a sequence
            span -= np.searchsorted(bounds, span, "right") - 1
            own = own + first - (np.searchsorted(bounds, own + first, "right") - 1) - span[0]
        self.written = slice(*own.tolist())
        self.results = results._replace(
            scores=results.scores[opened:closed],
            impossible_rows=np.full(high - low, -1),
            table=results.table[span[0] : span[1]],
            path=results.path[first:end],
        )

    def restore_impossible_rows(self) -> None:
        """Put those that the launch wrote into the caller's numbering."""
        found = self.results.impossible_rows
        rows = np.where(found == self.rows, self._count, found + self.first_row)
        np.copyto(self._impossible_rows, rows, where=found >= 0)
