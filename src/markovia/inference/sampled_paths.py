"""Paths drawn from the posterior: filter forwards, then sample backwards."""

import math

import numpy as np

from markovia import simplex
from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, Seed, as_count, as_generator, check_memory
from markovia.datasets import MemoryDataset
from markovia.datasets.expansion import expansion_of
from markovia.engine.primitives.compiler import compiled
from markovia.engine.records import Job
from markovia.inference import beliefs
from markovia.sequences import Data

_MANY = 8  # paths and states, from which it is quicker to filter only once


def sample_paths(model: BaseModel, data: Data, n: int, rng: Seed) -> Integers:
    n, data, rng = as_count("n", n, 1), model._matched(data).to("cpu"), as_generator(rng)
    if expansion := expansion_of(model):
        return expansion.states[sample_paths(expansion.chain(model), expansion.data(data), n, rng)]
    dataset = MemoryDataset(model, data)
    if min(n, model.n_states) < _MANY or model._transition._has_stays:
        return data.restore(dataset.draw_paths(model, n, rng).T).T
    return data.restore(_from_one_filter(model, dataset, n, rng)).T


def _from_one_filter(
    model: BaseModel, dataset: MemoryDataset, n: int, rng: np.random.Generator
) -> Integers:
    """(rows, n) states. A row costs K steps for each path, where the engine's pass takes K²."""
    data, count = dataset.data, len(dataset.data.values)
    check_memory("the paths and their random numbers", (2 * n, count), "ask for fewer paths")
    logs = beliefs.in_logarithms(model, dataset, beliefs.filtered(model, dataset))
    if model.final is not None:
        logs[data.bounds[1:] - 1] += simplex.log(model.final)
        if logs.max(1).min() == -np.inf:
            dataset.rows(model, Job.DECODE)  # raises the error that names the row
    continues = np.ones(count, bool)
    continues[data.bounds[1:] - 1] = False
    paths, backwards = np.empty((count, n), np.int64), np.arange(count, 0, -1) % count
    for following, matrices in model._transition._log_matrices(data, backwards):
        uniforms = rng.random((len(following), n))
        _draw_back(logs, matrices, continues, (following[0] - 1) % count, uniforms, paths)
    return paths


@compiled
def _draw_back(
    logs: Floats,
    matrices: Floats,
    continues: np.ndarray,
    last: int,
    uniforms: Floats,
    paths: Integers,
) -> None:
    """Fill rows from `last` down. Paths that go on to the same state share one distribution."""
    states = logs.shape[1]
    cumulative, made_at = np.empty((states, states)), np.full(states, -1)
    for step in range(len(uniforms)):
        t, matrix = last - step, matrices[min(step, len(matrices) - 1)]
        for draw in range(paths.shape[1]):
            j = paths[t + 1, draw] if continues[t] else 0
            if made_at[j] != t:
                made_at[j], top, total = t, -math.inf, 0.0
                for i in range(states):
                    cumulative[j, i] = logs[t, i] + (matrix[i, j] if continues[t] else 0.0)
                    top = max(top, cumulative[j, i])
                for i in range(states):
                    total += math.exp(cumulative[j, i] - top)
                    cumulative[j, i] = total
            target, chosen = uniforms[step, draw] * cumulative[j, states - 1], 0
            for i in range(states - 1):
                chosen += cumulative[j, i] <= target
            paths[t, draw] = chosen
