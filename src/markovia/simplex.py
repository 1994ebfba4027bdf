"""Rows of probabilities: estimating them, moving between them and drawing from them."""

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.compiler import compiled

FAINTEST = 1e-250  # a state with less weight than this keeps its parameters


def normalised(counts: Floats, fallback: Floats) -> Floats:
    """Each row divided by its total. A row without counts is taken from `fallback`."""
    rows = np.empty(counts.shape)
    _normalise(np.ascontiguousarray(counts), fallback, rows)
    return rows


@compiled
def _normalise(counts: Floats, fallback: Floats, rows: Floats) -> None:
    width = counts.shape[-1]
    for first in range(0, counts.size, width):
        total = 0.0
        for i in range(first, first + width):
            total += counts.flat[i]
        for i in range(first, first + width):
            rows.flat[i] = counts.flat[i] / total if total > FAINTEST else fallback.flat[i]


def offset_between(origin: Floats, other: Floats) -> Floats:
    """The difference of square roots, in which a probability reaches zero smoothly."""
    return 2 * (np.sqrt(other) - np.sqrt(origin)).ravel()


def moved(origin: Floats, offset: Floats) -> Floats:
    """The inverse of `offset_between`. Zeros stay zeros."""
    if not offset.any():
        return origin
    return normalised((np.sqrt(origin) + offset.reshape(origin.shape) / 2) ** 2, origin)


def log_prior(probabilities: Floats, pseudocount: float) -> float:
    """The log of the Dirichlet prior that a pseudocount stands for, up to a constant."""
    return (
        pseudocount * float(np.log(probabilities[probabilities > 0]).sum()) if pseudocount else 0.0
    )


def draw(rows: Floats, choices: Integers | None, uniforms: Floats) -> Integers:
    """One draw from each chosen row. Without `choices`, each draw chooses the next one's row.

    The first draw of such a chain is from the last row.
    """
    chosen = np.empty(0, np.int64) if choices is None else np.array(choices, np.int64)
    return _draw(np.cumsum(rows, 1), chosen, uniforms)


@compiled
def _draw(cumulative: Floats, choices: Integers, uniforms: Floats) -> Integers:
    drawn, row = np.empty(len(uniforms), np.int64), len(cumulative) - 1
    for t in range(len(uniforms)):
        row = choices[t] if len(choices) else row
        low, high, target = -1, cumulative.shape[1] - 1, uniforms[t] * cumulative[row, -1]
        while high - low > 1:
            middle = (low + high) >> 1
            if cumulative[row, middle] > target:
                high = middle
            else:
                low = middle
        drawn[t] = row = high
    return drawn
