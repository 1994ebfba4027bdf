"""The agreement check at the cuts, and the totals of a pass.

A stretch that starts within a sequence assumes a prediction for its first row, and its neighbour
finds the true one. A step never increases the ratio between two vectors' entries, so if they agree
entry by entry the error is at most the sum of the disagreements over the cuts.
"""

import math

import numpy as np

from markovia.engine.primitives.uncounted import compiled, inner
from markovia.engine.records import FORWARD, Floats, Integers, Seams, compiled_directions

TOLERANCE = 1e-13


@compiled
def review(
    job: int,
    assumed: Floats,
    found: Floats,
    cuts: Integers,
    zero: float,
    scores: Floats,
    dead_rows: Integers,
) -> tuple[float, int, bool]:
    """The total of the scores and gains, the first impossible row, and whether all cuts agree."""
    total, lost, dead_row, agrees = 0.0, 0.0, dead_rows[0], True
    for i in range(len(scores) + len(cuts)):
        term = scores[i] if i < len(scores) else found[FORWARD, cuts[i - len(scores)], -1, 0]
        lost += term - ((total + term) - total)
        total += term
    for row in dead_rows:
        dead_row = row if row < dead_row else dead_row
    first, last = compiled_directions(job)
    for direction in range(first, last + 1):
        for cut in cuts:
            agrees &= _agree(assumed[direction, cut], found[direction, cut], zero)
    return total + lost if total > -math.inf else total, dead_row, agrees


def disagreeing(seams: Seams, zero: float, direction: int, cuts: Integers) -> Integers:
    """Those of the cuts whose two sides do not agree, on a ring with this `zero`."""
    wrong = np.empty(len(cuts), bool)
    _mark_disagreements(*seams, direction, cuts, zero, wrong)
    return cuts[wrong]


@compiled
def _mark_disagreements(
    assumed: Floats, found: Floats, direction: int, cuts: Integers, zero: float, wrong: np.ndarray
) -> None:
    """Fill `wrong` with a verdict for each of the cuts."""
    for i in range(len(cuts)):
        wrong[i] = not _agree(assumed[direction, cuts[i]], found[direction, cuts[i]], zero)


@inner
def _agree(assumed: Floats, found: Floats, zero: float) -> bool:
    """Zeros must match and NaN disagrees. The tropical ring, whose zero is -inf, must be exact.

    Nothing after a vector of all zeros matters, since its sequence is impossible.
    """
    agrees, possible, tolerance = True, False, TOLERANCE if zero == 0 else 0.0
    for k in range(len(found) - 1):
        ours, theirs = assumed[k, 0], found[k, 0]
        possible |= theirs != zero
        if ours == zero or theirs == zero:
            agrees &= ours == theirs
        else:
            if assumed[k, 1] != found[k, 1]:
                ours *= 2.0 ** (assumed[k, 1] - found[k, 1])
            agrees &= abs(ours - theirs) <= tolerance * abs(theirs)
    return agrees or not possible
