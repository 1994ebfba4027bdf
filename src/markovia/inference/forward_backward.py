"""The forward algorithm and forward-backward."""

from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.checks import Floats, as_numbers, check_choice, check_memory
from markovia.datasets import small
from markovia.datasets.blocks import prepare
from markovia.datasets.memory import MemoryDataset
from markovia.engine.records import FILTER, PAIRWISE, SCORE
from markovia.engine.runner import Runner
from markovia.sequences import Data

if TYPE_CHECKING:
    from markovia.model import HMM


def log_likelihood(model: "HMM", data: Data) -> float:
    found = small.answer(model, data, SCORE)
    return found[0] if found else prepare(model, data).score(model)


def log_likelihoods(model: "HMM", data: Data) -> Floats:
    return prepare(model, data).scores(model)


def beliefs(model: "HMM", data: Data, job: int, out: Any = None) -> Floats:
    """The (rows, K) result of `FILTER` or `SMOOTH`."""
    found = out is None and small.answer(model, data, job)
    return found[1] if found else prepare(model, data, out).beliefs(job, model, out)


def logarithms(model: "HMM", data: Data, job: int) -> Floats:
    """The (rows, K) result of `LOG_ALPHA` or `LOG_BETA`."""
    dataset = MemoryDataset(model, data)
    check_memory("the result", (len(dataset.values), model.n_states))
    return dataset.data.restore(dataset.solve(Runner.logarithms, job, dataset.bind(model)))


def pairwise(model: "HMM", data: Data) -> Floats:
    dataset, states = MemoryDataset(model, data), model.n_states
    positions, bounds = dataset.data.positions, dataset.data.bounds
    shape = (len(dataset.values) - len(dataset.data), states, states)
    check_memory("pairwise", shape, "use expected_transitions for its sum, or fewer rows")
    moves = dataset.solve(Runner.table, PAIRWISE, dataset.bind(model)).reshape(shape)
    if positions is None:
        return moves
    opened = np.searchsorted(bounds, positions, "right")
    return moves[(positions - opened)[positions != bounds[opened - 1]]]


def expected_transitions(model: "HMM", data: Data) -> Floats:
    return prepare(model, data).expect(model, learns=False)[0].moves


def estimate(model: "HMM", data: Data, method: str, values: Any) -> np.ndarray:
    check_choice("method", method, ("map", "mmse"))
    values = np.arange(model.n_states) if values is None else np.asarray(values)
    if values.ndim == 0 or len(values) != model.n_states:
        remedy = f"give one value for each of the {model.n_states} states"
        raise ValueError(f"values has shape {values.shape}; {remedy}")
    if method == "map":
        return values[beliefs(model, data, FILTER).argmax(1)]
    return np.tensordot(beliefs(model, data, FILTER), as_numbers("values", values), 1)
