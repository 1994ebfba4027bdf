"""From the sums of one or more passes to the result of an E-step."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from markovia.engine import records as r
from markovia.engine.graph import reachable
from markovia.engine.model import Model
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


class Tally(NamedTuple):
    """What a pass of `EXPECT` adds up, laid out as in `Results`."""

    log_likelihood: float
    counts: Floats
    sums: Floats
    drive_sums: Floats


def add_up(log_likelihood: float, parts: Sequence[r.Results | Tally]) -> Tally:
    """Add the sums of all parts, in order, to those of the first."""
    counts, sums, drive_sums = parts[0].counts, parts[0].sums, parts[0].drive_sums
    for more in parts[1:]:
        peaks = np.maximum(counts[r.PEAKS], more.counts[r.PEAKS])
        counts += more.counts
        sums += more.sums
        drive_sums += more.drive_sums
        counts[r.PEAKS] = peaks
    return Tally(log_likelihood, counts, sums, drive_sums)


def expectations(
    tally: Callable[[bool, bool, Floats | None], Tally], model: Model, learns: bool
) -> Expectations:
    """The E-step. `tally(exact, learns, lifts)` makes a pass, on the wide ring if `exact`."""
    found = tally(False, learns, None)
    weights, starts = found.counts[r.WEIGHTS], found.counts[r.STARTS]
    blur = FAINT * found.counts[r.BLUR, 0]
    if learns and min(weights.tolist()) < blur:
        faint = (weights < blur) & reachable(model.initial, model.transition)
        if faint.any():
            peaks = tally(True, False, None).counts[r.PEAKS]
            lifts = np.where(peaks > -math.inf, np.maximum(_LIFTED_POWER - peaks, 0), 0)
            found = tally(True, learns, lifts)
            starts = found.counts[r.STARTS] * np.exp2(-lifts)
    moves = found.counts[: len(weights)]
    return Expectations(found.log_likelihood, starts, moves, weights, found.sums, found.drive_sums)
