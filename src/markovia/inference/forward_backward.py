"""The forward algorithm and forward-backward."""

import numpy as np
from numpy.typing import ArrayLike

from markovia.base_model import BaseModel
from markovia.checks import Floats, as_numbers, check_choice, check_memory
from markovia.datasets import prepare, small
from markovia.datasets.expansion import in_memory
from markovia.datasets.out import Out
from markovia.engine.records import Job
from markovia.engine.request import Request
from markovia.sequences import Data


def log_likelihood(model: BaseModel, data: Data) -> float:
    found = small.answer(model, data, Job.SCORE)
    return found[0] if found else prepare(model, data).score(model)


def log_likelihoods(model: BaseModel, data: Data) -> Floats:
    if type(data) is np.ndarray and (found := small.answer(model, data, Job.SCORE)):
        return np.array(found[:1])
    return prepare(model, data).run(model, Request(Job.SCORE)).scores


def beliefs(model: BaseModel, data: Data, job: Job, out: Out | None = None) -> Floats:
    """The (rows, K) result of `FILTER` or `SMOOTH`."""
    if out is None and (found := small.answer(model, data, job)):
        return found[1]
    return prepare(model, data, has_out=out is not None).run(model, Request(job), out).rows


def logarithms(model: BaseModel, data: Data, job: Job) -> Floats:
    """The (rows, K) result of `LOG_ALPHA` or `LOG_BETA`."""
    dataset = in_memory(model, data)
    check_memory("the result", (len(dataset.values), model.n_states))
    return dataset.data.restore(dataset.rows(model, job))


def pairwise(model: BaseModel, data: Data) -> Floats:
    dataset, states = in_memory(model, data), model.n_states
    positions, bounds = dataset.data.positions, dataset.data.bounds
    shape = (len(dataset.values) - len(dataset.data), states, states)
    check_memory("pairwise", shape, "use expected_transitions for its sum, or fewer rows")
    xi = dataset.rows(model, Job.PAIRWISE).reshape(shape)
    if positions is None:
        return xi
    opened = np.searchsorted(bounds, positions, "right")
    return xi[(positions - opened)[positions != bounds[opened - 1]]]


def expected_transitions(model: BaseModel, data: Data) -> Floats:
    return prepare(model, data).expect(model, False, False).transition_counts


def estimate(model: BaseModel, data: Data, method: str, values: ArrayLike | None) -> np.ndarray:
    check_choice("method", method, ("map", "mmse"))
    values = np.arange(model.n_states) if values is None else np.asarray(values)
    if values.ndim == 0 or len(values) != model.n_states:
        remedy = f"give one value for each of the {model.n_states} states"
        raise ValueError(f"values has shape {values.shape}; {remedy}")
    if method == "map":
        return values[beliefs(model, data, Job.FILTER).argmax(1)]
    return np.tensordot(beliefs(model, data, Job.FILTER), as_numbers("values", values), 1)
