"""The forward algorithm and forward-backward."""

from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.checks import Floats, as_numbers, check_choice, check_memory
from markovia.engine.records import FILTER, LOG_ALPHA, LOG_BETA, PAIRWISE
from markovia.engine.runner import Runner
from markovia.inference.problem import Problem
from markovia.sequences import Data

if TYPE_CHECKING:
    from markovia.model import HMM


def log_likelihood(model: "HMM", data: Data) -> float:
    problem = Problem(model, data)
    return problem.runner.score(problem.bind(model))


def log_likelihoods(model: "HMM", data: Data) -> Floats:
    problem = Problem(model, data)
    return problem.runner.scores(problem.bind(model))


def per_row(model: "HMM", data: Data, job: int) -> Floats:
    """The (rows, K) result of `FILTER`, `SMOOTH`, `LOG_ALPHA` or `LOG_BETA`."""
    problem = Problem(model, data)
    check_memory("the result", (len(problem.values), model.n_states))
    method = Runner.logarithms if job in (LOG_ALPHA, LOG_BETA) else Runner.table
    return problem.data.restore(problem.solve(method, job, problem.bind(model)))


def pairwise(model: "HMM", data: Data) -> Floats:
    problem, states = Problem(model, data), model.n_states
    positions, bounds = problem.data.positions, problem.data.bounds
    shape = (len(problem.values) - len(problem.data), states, states)
    check_memory("pairwise", shape, "use expected_transitions for its sum, or fewer rows")
    moves = problem.solve(Runner.table, PAIRWISE, problem.bind(model)).reshape(shape)
    if positions is None:
        return moves
    opened = np.searchsorted(bounds, positions, "right")
    return moves[(positions - opened)[positions != bounds[opened - 1]]]


def expected_transitions(model: "HMM", data: Data) -> Floats:
    problem = Problem(model, data)
    return problem.solve(Runner.expect, problem.bind(model), learns=False).moves


def estimate(model: "HMM", data: Data, method: str, values: Any) -> np.ndarray:
    check_choice("method", method, ("map", "mmse"))
    values = np.arange(model.n_states) if values is None else np.asarray(values)
    if values.ndim == 0 or len(values) != model.n_states:
        remedy = f"give one value for each of the {model.n_states} states"
        raise ValueError(f"values has shape {values.shape}; {remedy}")
    if method == "map":
        return values[per_row(model, data, FILTER).argmax(1)]
    return np.tensordot(per_row(model, data, FILTER), as_numbers("values", values), 1)
