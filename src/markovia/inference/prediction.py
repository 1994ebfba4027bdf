"""What the earlier rows of its sequence say of each row."""

from markovia.base_model import BaseModel
from markovia.checks import Floats, frozen
from markovia.datasets import MemoryDataset, prepare
from markovia.engine.records import Job
from markovia.engine.request import Request
from markovia.inference.forecast import Forecast
from markovia.inference.times import predicted
from markovia.sequences import Data


def row_log_likelihoods(model: BaseModel, data: Data) -> Floats:
    data = model._matched(data, lazily=True).to("cpu")  # a GPU's portions would each lack a row
    return prepare(model, data).run(model, Request(Job.ROW_SCORE)).rows[:, 0]


def predict(model: BaseModel, data: Data) -> Forecast:
    if model._transition._has_densities:
        rows = MemoryDataset(model, data)
        return Forecast(frozen(rows.data.restore(predicted(model, rows))), model, rows.data, None)
    dataset = prepare(model, data)
    weights = dataset.run(model, Request(Job.PREDICT)).rows
    return Forecast(frozen(weights), model, dataset.data, None)
