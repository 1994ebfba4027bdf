"""What can be asked of data under a model, and what comes back."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.engine.records import NO_STATISTICS, NO_TABLE, PEAKS, Job, SufficientStatistics
from markovia.engine.semirings import extended, max_plus, scaled


class Request(NamedTuple):
    """A job and its options. Those before `out` are for `Job.EXPECT`."""

    job: Job
    emission_statistics: bool = False
    transition_statistics: bool = False
    posteriors: bool = False  # whether the answer is to have γ as its rows
    only_first: bool = False  # whether it may leave those out, and keep `first_posteriors`
    exact: bool = False  # whether to use the extended semiring throughout
    log2_scale: Floats | None = None  # see `Results`
    out: Any = None  # for any job: a `Place` on a GPU that is to get the result for each row
    # For rows that start or end within a sequence: the forward and the backward message from
    # outside. Without one, that of the warm-up stands.
    incoming: tuple[Floats | None, Floats | None] = (None, None)
    seed: int = 0  # for `Job.DRAW`; see `kernels.draw`

    @property
    def semiring(self) -> ModuleType:
        """The arithmetic to start with."""
        if self.job == Job.DECODE:
            return max_plus
        return extended if self.exact or self.job in (Job.LOG_ALPHA, Job.LOG_BETA) else scaled


class Answer(NamedTuple):
    """What a request found. If some row is impossible, only the scores mean anything."""

    total: float  # the log-likelihood, or the log probability of the best path
    scores: Floats = NO_TABLE  # each sequence's share of the total, before any weights
    rows: Any = NO_TABLE  # the result for each row, if the job has one: an array, or `out`
    statistics: SufficientStatistics = NO_STATISTICS
    impossible_row: int | None = None  # the first that no path explains
    # For an extent, the `BoundaryMessages` at its two ends, as one array.
    messages: Floats = NO_TABLE
    first_posteriors: Floats = NO_TABLE  # γ at each sequence's first row, with `Request.posteriors`


def add_up(parts: Sequence[SufficientStatistics]) -> SufficientStatistics:
    """Add the statistics of all parts, in order, to those of the first."""
    total = parts[0]
    for part in parts[1:]:
        peaks = np.maximum(total.counts[PEAKS], part.counts[PEAKS])
        for sums, more in zip(total, part, strict=True):
            sums += more
        total.counts[PEAKS] = peaks
    return total
