"""What the earlier rows of its sequence say of each row."""

from markovia.base_model import BaseModel
from markovia.checks import Floats
from markovia.datasets import prepare
from markovia.engine.records import Job
from markovia.engine.request import Request
from markovia.sequences import Data


def row_log_likelihoods(model: BaseModel, data: Data) -> Floats:
    data = model._matched(data, lazily=True).to("cpu")  # a GPU's portions would each lack a row
    return prepare(model, data).run(model, Request(Job.ROW_SCORE)).rows[:, 0]


def predict(model, data):
    raise NotImplementedError
