"""Rows of probabilities: estimating them, moving between them and drawing from them."""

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
