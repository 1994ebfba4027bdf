"""The part of a pass that one launch needs, renumbered from zero so that it can travel alone."""

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine import records as r

_READ_AHEAD = 8  # rows


class Portion:
    """Views of the caller's arguments around some chunks, which are in increasing order.

    Attributes
    ----------
    first_row, rows : int
        The rows that lanes may read, warm-up included.
    written : slice
        The rows of the table or the path that the chunks span.
    """

    def __init__(self, whole: r.KernelArguments, chunks: Integers) -> None:
        bounds, boundaries, results = whole.rows.bounds, whole.boundaries, whole.results
        low, high = int(chunks[0]), int(chunks[-1]) + 1
        own = boundaries.rows[[low, high]]
        reach = whole.work.warmup + _READ_AHEAD
        first, end = np.clip(own + np.array([-reach, reach]), 0, bounds[-1]).tolist()
        opened, closed = np.searchsorted(bounds, first, "right") - 1, np.searchsorted(bounds, end)
        self.first_row, self.rows, self.low = first, end - first, low
        self._count, self._impossible_rows = bounds[-1], results.impossible_rows[low:high]

        span, own = np.array([first, end]), own - first
        if whole.work.job == r.Job.PAIRWISE:  # a row for each move; none leaves a sequence's last
            span -= np.searchsorted(bounds, span, "right") - 1
            own = own + first - (np.searchsorted(bounds, own + first, "right") - 1) - span[0]
        self.written = slice(*own.tolist())

        def by_sequence(array: Floats) -> Floats:
            return array[opened:closed] if len(array) > 1 else array

        chain, around = whole.chain, slice(low, high + 1)
        self.arguments = whole._replace(
            work=whole.work._replace(chunks=chunks - low, failed=chunks.copy()),
            rows=whole.rows._replace(
                bounds=bounds[opened : closed + 1].clip(first, end) - first,
                weights=by_sequence(whole.rows.weights),
            ),
            boundaries=r.Boundaries(
                boundaries.rows[around] - first, boundaries.inside[around], boundaries.span
            ),
            messages=r.BoundaryMessages(*(side[:, around] for side in whole.messages)),
            chain=chain._replace(
                log_starts=by_sequence(chain.log_starts), log_ends=by_sequence(chain.log_ends)
            ),
            results=results._replace(
                scores=results.scores[opened:closed],
                impossible_rows=np.full(high - low, -1),
                table=results.table[span[0] : span[1]],
                path=results.path[first:end],
            ),
        )

    def restore_impossible_rows(self) -> None:
        """Put those that the launch wrote into the caller's numbering."""
        found = self.arguments.results.impossible_rows
        rows = np.where(found == self.rows, self._count, found + self.first_row)
        np.copyto(self._impossible_rows, rows, where=found >= 0)
