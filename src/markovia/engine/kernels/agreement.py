"""The agreement check at the boundaries, and the totals of a pass.

A chunk that starts within a sequence assumes a prediction for its first row, and its neighbour
finds the true one. A step never increases the ratio between two vectors' entries, so if they agree
entry by entry the error is at most the sum of the disagreements over the boundaries.
"""

import math

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.primitives.uncounted import compiled, inner
from markovia.engine.records import FORWARD, BoundaryMessages, compiled_directions

TOLERANCE = 1e-13


@compiled
def summarise(
    job: int,
    assumed: Floats,
    found: Floats,
    boundaries: Integers,
    zero: float,
    scores: Floats,
    impossible_rows: Integers,
) -> tuple[float, int, bool]:
    """The total of scores and gains, the first impossible row, and whether the boundaries agree."""
    total, lost, impossible_row, agrees = 0.0, 0.0, impossible_rows[0], True
    for i in range(len(scores) + len(boundaries)):
        term = scores[i] if i < len(scores) else found[FORWARD, boundaries[i - len(scores)], -1, 0]
        lost += term - ((total + term) - total)
        total += term
    for row in impossible_rows:
        impossible_row = row if row < impossible_row else impossible_row
    first, last = compiled_directions(job)
    for direction in range(first, last + 1):
        for boundary in boundaries:
            agrees &= _agree(assumed[direction, boundary], found[direction, boundary], zero)
    return total + lost if total > -math.inf else total, impossible_row, agrees


def disagreeing(
    messages: BoundaryMessages, zero: float, direction: int, boundaries: Integers
) -> Integers:
    """Those of the boundaries whose two sides do not agree, on a semiring with this `zero`."""
    wrong = np.empty(len(boundaries), bool)
    _mark_disagreements(*messages, direction, boundaries, zero, wrong)
    return boundaries[wrong]


@compiled
def _mark_disagreements(
    assumed: Floats,
    found: Floats,
    direction: int,
    boundaries: Integers,
    zero: float,
    wrong: np.ndarray,
) -> None:
    """Fill `wrong` with a verdict for each of the boundaries."""
    for i in range(len(boundaries)):
        wrong[i] = not _agree(
            assumed[direction, boundaries[i]], found[direction, boundaries[i]], zero
        )


@inner
def _agree(assumed: Floats, found: Floats, zero: float) -> bool:
    """Zeros must match and NaN disagrees. The max-plus semiring, whose zero is -inf, must be exact.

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
