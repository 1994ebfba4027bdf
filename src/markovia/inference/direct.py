"""The shortest way from a small array to an answer."""

from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.engine.standing import StandingOrder
from markovia.engine.support import DTYPES
from markovia.inference.problem import Problem
from markovia.sequences import Data, as_sequences
from markovia.sequences.arrays import NUMERIC

if TYPE_CHECKING:
    from markovia.model import HMM

_MOST_ENTRIES = 2**17  # beyond these, the long way costs nothing to speak of
_MOST_ORDERS = 256  # for each model


def answer(model: "HMM", data: Data, job: int) -> tuple[float, np.ndarray] | None:
    """The total, and the table or path, of `SCORE`, `FILTER`, `SMOOTH` or `DECODE`.

    None means that the data must go the long way, which gives the same answers and all the errors.
    """
    if type(data) is not np.ndarray or not 0 < data.size <= _MOST_ENTRIES:
        return None
    flags = data.flags
    if not (data.dtype in DTYPES and flags.c_contiguous and flags.aligned):
        if data.dtype.kind not in NUMERIC:
            return None
        data = np.array(data, np.float64, order="C")
    key, order = (job, data.shape, data.dtype), None
    if model._memo:
        order = model._memo.orders.pop(key, None)  # so no other thread has it meanwhile
    if order is None:
        order = _prepare(model, data, job)
    found = order and order.run(data)
    if model._memo:
        model._memo.orders[key] = order
    return found or None


def _prepare(model: "HMM", data: np.ndarray, job: int) -> Any:
    """A standing order, or False if there can be none for such data."""
    problem = Problem.of_matched(model, as_sequences(data, model.columns, model.covariates))
    if not problem.is_unchecked:
        return False
    bound = problem.bind(model)
    if len(bound.orders) >= _MOST_ORDERS:
        bound.orders.clear()
    fresh = problem.runner.single_visit(job, bound)
    return StandingOrder(fresh) if fresh else False
