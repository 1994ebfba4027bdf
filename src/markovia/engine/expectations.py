"""From the sums of one or more passes to the result of an E-step."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from markovia.engine import records as r
from markovia.engine.graph import reachable
from markovia.engine.operands import Model
from markovia.engine.records import Floats

FAINT = 1e10  # times the bound on what underflow took: a lesser weight is found again exactly
_LIFTED_POWER = -600  # far from underflow, yet nothing beside any weight that was not lifted


class Expectations(NamedTuple):
    """The result of an E-step.

    A state too faint for a double has its row of `moves` and its share of `sums` scaled up.
    """

    log_likelihood: float
    starts: Floats  # (K,)
    moves: Floats  # (K, K)
    weights: Floats  # (K,) the expected number of rows in each state
    sums: Floats  # the emission's statistics
    drive_sums: Floats  # those of a transition that covariates drive


class SufficientStatistics(NamedTuple):
    """What a pass of `EXPECT` adds up, laid out as in `Results`."""

    log_likelihood: float
    counts: Floats
    sums: Floats
    drive_sums: Floats


def add_up(
    log_likelihood: float, parts: Sequence[r.Results | SufficientStatistics]
) -> SufficientStatistics:
    """Add the sums of all parts, in order, to those of the first."""
    counts, sums, drive_sums = parts[0].counts, parts[0].sums, parts[0].drive_sums
    for more in parts[1:]:
        peaks = np.maximum(counts[r.PEAKS], more.counts[r.PEAKS])
        counts += more.counts
        sums += more.sums
        drive_sums += more.drive_sums
        counts[r.PEAKS] = peaks
    return SufficientStatistics(log_likelihood, counts, sums, drive_sums)


def expectations(
    tally: Callable[[bool, bool, Floats | None], SufficientStatistics], model: Model, learns: bool
) -> Expectations:
    """The E-step. `tally(exact, learns, log2_scale)` makes a pass, on the extended semiring if `exact`."""
    found = tally(False, learns, None)
    weights, starts = found.counts[r.WEIGHTS], found.counts[r.STARTS]
    underflow_bound = FAINT * found.counts[r.UNDERFLOW_BOUND, 0]
    if learns and min(weights.tolist()) < underflow_bound:
        faint = (weights < underflow_bound) & reachable(model.initial, model.transition)
        if faint.any():
            peaks = tally(True, False, None).counts[r.PEAKS]
            log2_scale = np.where(peaks > -math.inf, np.maximum(_LIFTED_POWER - peaks, 0), 0)
            found = tally(True, learns, log2_scale)
            starts = found.counts[r.STARTS] * np.exp2(-log2_scale)
    moves = found.counts[: len(weights)]
    return Expectations(found.log_likelihood, starts, moves, weights, found.sums, found.drive_sums)
