"""The filter in logarithms, and the moves that carry it from one row to the next."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from markovia.checks import Floats, Integers, check_memory
from markovia.datasets.memory import MemoryDataset
from markovia.engine.records import FILTER, LOG_ALPHA
from markovia.engine.runner import Runner
from markovia.sequences import Sequences
from markovia.transitions import LogitTransition

if TYPE_CHECKING:
    from markovia.model import HMM

_BLOCK = 2**20  # entries of transition matrices held at a time
_FAINT = 1e-280  # a smaller probability may have lost digits to underflow


def filtered(model: "HMM", dataset: MemoryDataset) -> Floats:
    """P(state at t | rows up to t), in the order of `dataset.values`."""
    check_memory("the filter", (len(dataset.values), model.n_states))
    return dataset.solve(Runner.table, FILTER, dataset.bind(model))


def in_logarithms(model: "HMM", dataset: MemoryDataset, beliefs: Floats) -> Floats:
    """The logarithms of `filtered`, however small.

    log α keeps what the filter rounds to zero, but loses digits as it grows, so each does its part.
    """
    logs = log(beliefs)
    if (faint := beliefs < _FAINT).any():
        alpha = dataset.solve(Runner.logarithms, LOG_ALPHA, dataset.bind(model))
        alpha -= alpha.max(1, keepdims=True)
        alpha += logs.max(1, keepdims=True)
        np.copyto(logs, np.minimum(alpha, np.log(_FAINT)), where=faint)
    return logs


def log_moves(model: "HMM", data: Sequences, rows: Integers) -> Iterator[tuple[Integers, Floats]]:
    """Blocks of `rows`, each with the log matrices of the moves into them, or with one for all."""
    transition = model.transition
    if not isinstance(transition, LogitTransition):
        yield rows, log(transition)[None]
        return
    drivers, size = transition.read(data), _BLOCK // model.n_states**2 + 1
    for begin in range(0, len(rows), size):
        block = rows[begin : begin + size]
        yield block, transition.log_matrices(drivers[block])


def log(probabilities: Floats) -> Floats:
    """Quietly -inf at zero."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
