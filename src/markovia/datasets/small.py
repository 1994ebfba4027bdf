"""The shortest way from a few rows to an answer."""

from typing import Literal

import numpy as np

from markovia.base_model import BaseModel
from markovia.datasets.memory import MemoryDataset, support_for
from markovia.engine.kernels.support import has_native_layout
from markovia.engine.planner import FEW_SEQUENCES
from markovia.engine.prepared import PreparedCall
from markovia.engine.records import Job
from markovia.engine.request import Request
from markovia.sequences import Data, Sequences, as_sequences
from markovia.sequences.arrays import NUMERIC

_MOST_ENTRIES = 2**17  # beyond these, the long way costs nothing to speak of
_MOST_CALLS = 256  # that a model remembers


def answer(model: BaseModel, data: Data, job: Job) -> tuple[float, np.ndarray] | None:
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
    key = job, values.shape, values.dtype, bounds
    call: PreparedCall | Literal[False] | None = None  # False if there can be none
    if model._memo:
        call = model._memo.prepared_calls.pop(key, None)  # so no other thread has it meanwhile
    if call is None:
        call = _prepare(model, data._with(values=values) if bounds else values, job) or False
    found = call.on_rows(values) if call else None
    if model._memo:
        calls = model._memo.prepared_calls
        if len(calls) >= _MOST_CALLS:
            calls.clear()
        calls[key] = call
    return found


def _is_bare(model: BaseModel, data: Sequences) -> bool:
    """Whether the values and the bounds are all that the model has to mind."""
    is_matched = not model.columns or not data.columns or model.columns == data.columns
    is_plain = (
        data.positions is None
        and data.known is None
        and data.weights is None
        and not data.is_stored
        and not data._may_have_ties
    )
    return is_matched and is_plain and data.device == "cpu" and len(data.bounds) <= FEW_SEQUENCES


def _prepare(model: BaseModel, data: Data, job: Job) -> PreparedCall | None:
    data = as_sequences(data)
    if model._initial._varies or not support_for(model, data):
        return None
    dataset = MemoryDataset(model, data, is_matched=True)
    return dataset.runner.prepared(Request(job), dataset.operands(model))
