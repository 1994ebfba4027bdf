"""Rows of probabilities: estimating them, their priors, and drawing from them."""

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.primitives.compiler import compiled

FAINTEST = 1e-250  # a state with less weight than this keeps its parameters


def normalised(counts: Floats, fallback: Floats) -> Floats:
    """Each row divided by its total. A row without counts is taken from `fallback`."""
    rows = np.empty(counts.shape)
    normalise(np.ascontiguousarray(counts), fallback, rows)
    return rows


@compiled
def normalise(counts: Floats, fallback: Floats, rows: Floats) -> None:
    """`normalised`, into `rows`, which may be `fallback` itself."""
    width = counts.shape[-1]
    for first in range(0, counts.size, width):
        total = 0.0
        for i in range(first, first + width):
            total += counts.flat[i]
        for i in range(first, first + width):
            rows.flat[i] = counts.flat[i] / total if total > FAINTEST else fallback.flat[i]


def log(probabilities: Floats) -> Floats:
    """Quietly -inf at zero."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def logarithms(probabilities: Floats) -> Floats:
    """Finite even for a zero, which a count of zero then cancels."""
    return np.log(probabilities + 5e-324)


def log_prior(probabilities: Floats, pseudocount: float) -> float:
    """The log of the Dirichlet prior that a pseudocount stands for, up to a constant."""
    if not pseudocount:
        return 0.0
    return pseudocount * float(np.vdot(np.sign(probabilities), logarithms(probabilities)))


def log_prior_of_chances(chances: Floats, pseudocount: float) -> float:
    """`log_prior` for outcomes that happen with these chances, or else do not."""
    return log_prior(chances * (1 - chances), pseudocount) if pseudocount else 0.0


def draw(rows: Floats, choices: Integers, uniforms: Floats) -> Integers:
    """One draw from each chosen row."""
    return _draw(np.cumsum(rows, 1)[None], np.array(choices, np.int64), uniforms, False)


def walk(matrices: Floats, state: int, uniforms: Floats) -> Integers:
    """The states that follow `state`, under a matrix for each step or one for all."""
    return _draw(np.cumsum(matrices, 2), np.array([state], np.int64), uniforms, True)


@compiled
def _draw(cumulative: Floats, choices: Integers, uniforms: Floats, chained: bool) -> Integers:
    drawn = np.empty(len(uniforms), np.int64)
    for t in range(len(uniforms)):
        row = cumulative[
            t if len(cumulative) > 1 else 0, drawn[t - 1] if chained and t else choices[t]
        ]
        low, high, target = -1, len(row) - 1, uniforms[t] * row[-1]
        while high - low > 1:
            middle = (low + high) >> 1
            if row[middle] > target:
                high = middle
            else:
                low = middle
        drawn[t] = high
    return drawn
