"""The filter in logarithms, and the transitions from one given row to the next."""

from functools import reduce

import numpy as np

from markovia import simplex
from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, check_memory
from markovia.datasets import MemoryDataset
from markovia.engine.records import Job
from markovia.sequences import Sequences

_FAINT = 1e-280  # a smaller probability may have lost digits to underflow


def filtered(model: BaseModel, dataset: MemoryDataset) -> Floats:
    """P(state at t | rows up to t), in the order of `dataset.values`."""
    check_memory("the filter", (len(dataset.values), model.n_states))
    return dataset.rows(model, Job.FILTER)


def in_logarithms(model: BaseModel, dataset: MemoryDataset, beliefs: Floats) -> Floats:
    """The logarithms of `filtered`, however small.

    log α keeps what the filter rounds to zero, but loses digits as it grows, so each does its part.
    """
    logs = simplex.log(beliefs)
    if (faint := beliefs < _FAINT).any():
        alpha = dataset.rows(model, Job.LOG_ALPHA)
        alpha -= alpha.max(1, keepdims=True)
        alpha += logs.max(1, keepdims=True)
        np.copyto(logs, np.minimum(alpha, np.log(_FAINT)), where=faint)
    return logs


def spanning(
    model: BaseModel, data: Sequences, rows: Integers, strides: Integers, add: np.ufunc
) -> tuple[Floats, Integers]:
    """Log matrices, and which of them leads into each of the rows from a stride before it.

    Across a gap in time, `add` sums out the states in between, or takes the best way through them.
    """

    def product(left: Floats, right: Floats) -> Floats:
        return np.array([add.reduce(row[:, None] + right, 0) for row in left])

    def power(matrix: Floats, steps: int) -> Floats:
        if steps == 1:
            return matrix
        half = power(matrix, steps // 2)
        return product(product(half, half), matrix) if steps % 2 else product(half, half)

    transition = model._transition
    if not transition._varies:
        distinct = np.union1d(1, strides[strides > 1])
        which = distinct.searchsorted(strides) if len(distinct) > 1 else np.zeros_like(strides)
        matrix = simplex.log(transition._weights)
        return np.array([power(matrix, stride) for stride in distinct.tolist()]), which
    ends = strides.cumsum()
    check_memory("the transition matrices", (int(ends[-1]), model.n_states, model.n_states))
    crossed = np.arange(1, ends[-1] + 1) + (rows - ends).repeat(strides)
    matrices = np.concatenate([logs for _, logs in transition._log_matrices(data, crossed)])
    for gap in np.flatnonzero(strides > 1):
        matrices[ends[gap] - 1] = reduce(product, matrices[ends[gap] - strides[gap] : ends[gap]])
    return matrices, ends - 1
