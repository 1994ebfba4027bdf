"""The part of a pass that one launch needs, renumbered from zero so that it can travel alone."""

import numpy as np

from markovia.engine import records as r
from markovia.engine.records import Integers

_READ_AHEAD = 8  # rows


class Portion:
    """Views of the caller's records around some stretches, which are in increasing order.

    Attributes
    ----------
    first_row, rows : int
        The rows that lanes may read, warm-up included.
    written : slice
        The rows of `results.table` or `results.path` that the stretches span.
    """

    def __init__(
        self,
        job: int,
        stretches: Integers,
        overlap: int,
        bounds: Integers,
        cuts: r.Cuts,
        seams: r.Seams,
        results: r.Results,
    ) -> None:
        low, high = int(stretches[0]), int(stretches[-1]) + 1
        own, self._count = cuts.rows[[low, high]], bounds[-1]
        reach = overlap + _READ_AHEAD
        first, end = np.clip(own + np.array([-reach, reach]), 0, self._count).tolist()
        opened, closed = np.searchsorted(bounds, first, "right") - 1, np.searchsorted(bounds, end)

        self.first_row, self.rows, self.low = first, end - first, low
        self.bounds = bounds[opened : closed + 1].clip(first, end) - first
        self.stretches = stretches - low
        self.cuts = r.Cuts(
            cuts.rows[low : high + 1] - first, cuts.inside[low : high + 1], cuts.span
        )
        self.seams = r.Seams(*(vectors[:, low : high + 1] for vectors in seams))
        self._dead_rows = results.dead_rows[low:high]

        span, own = np.array([first, end]), own - first
        if job == r.PAIRWISE:  # a row for each move, and none leaves the last row of a sequence
            span -= np.searchsorted(bounds, span, "right") - 1
            own = own + first - (np.searchsorted(bounds, own + first, "right") - 1) - span[0]
        self.written = slice(*own.tolist())
        self.results = results._replace(
            scores=results.scores[opened:closed],
            dead_rows=np.full(high - low, -1),
            table=results.table[span[0] : span[1]],
            path=results.path[first:end],
        )

    def restore_dead_rows(self) -> None:
        """Put those that the launch wrote into the caller's numbering."""
        found = self.results.dead_rows
        rows = np.where(found == self.rows, self._count, found + self.first_row)
        np.copyto(self._dead_rows, rows, where=found >= 0)
