"""The shortest way from a few rows to an answer."""

from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.datasets.memory import MemoryDataset, support_for
from markovia.engine.kernels.support import has_native_layout
from markovia.engine.planner import FEW_SEQUENCES
from markovia.engine.prepared import ForAnyRows
from markovia.sequences import Data, Sequences, as_sequences
from markovia.sequences.arrays import NUMERIC

if TYPE_CHECKING:
    from markovia.model import HMM

_MOST_ENTRIES = 2**17  # beyond these, the long way costs nothing to speak of
_MOST_ORDERS = 256  # for each model


def answer(model: "HMM", data: Data, job: int) -> tuple[float, np.ndarray] | None:
    """The total, and the table or path, of `SCORE`, `FILTER`, `SMOOTH` or `DECODE`.

    None means that the data must go the long way, which gives the same answers and all the errors.
    """
    values, bounds = data, None
    if type(data) is Sequences and _is_bare(model, data):
        values, bounds = data.values, data.bounds.tobytes()
    if type(values) is not np.ndarray or not 0 < values.size <= _MOST_ENTRIES:
        return None
    if not has_native_layout(values):
        if values.dtype.kind not in NUMERIC:
            return None
        values = np.array(values, np.float64, order="C")
    key, order = (job, values.shape, values.dtype, bounds), None
    if model._memo:
        order = model._memo.orders.pop(key, None)  # so no other thread has it meanwhile
    if order is None:
        order = _prepare(model, data._with(values=values) if bounds else values, job)
    found = order and order.run(values)
    if model._memo:
        orders = model._memo.orders
        if len(orders) >= _MOST_ORDERS:
            orders.clear()
        orders[key] = order
    return found or None


def _is_bare(model: "HMM", data: Sequences) -> bool:
    """Whether the values and the bounds are all that the model has to mind."""
    is_matched = not model.columns or not data.columns or model.columns == data.columns
    is_plain = data.positions is None and data.known is None and not data.is_stored
    return is_matched and is_plain and data.device == "cpu" and len(data.bounds) <= FEW_SEQUENCES


def _prepare(model: "HMM", data: Data, job: int) -> Any:
    """A standing order, or False if there can be none for such data."""
    data = as_sequences(data)
    if not support_for(model, data):
        return False
    dataset = MemoryDataset.of_matched(model, data)
    visits = dataset.runner.single_visit(job, dataset.bind(model))
    return ForAnyRows(visits) if visits else False
