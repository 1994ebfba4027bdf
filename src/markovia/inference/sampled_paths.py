"""Paths drawn from the posterior: filter forwards, then sample backwards."""

import math
from collections.abc import Callable, Iterator
from functools import partial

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


def sample_paths(model: BaseModel, data: Data, n: int, rng: Seed) -> Integers:
    if expansion := expansion_of(model):
        chain, data = expansion.chain(model), expansion.data(model._matched(data))
        return expansion.states[sample_paths(chain, data, n, rng)]
    n, dataset, rng = as_count("n", n, 1), MemoryDataset(model, data), as_generator(rng)
    if model._transition._has_stays:
        return dataset.data.restore(dataset.stays.sample_paths(model, n, rng).T).T
    logs = beliefs.in_logarithms(model, dataset, beliefs.filtered(model, dataset))
    if model.final is not None:
        logs[dataset.data.bounds[1:] - 1] += simplex.log(model.final)
        if logs.max(1).min() == -np.inf:
            dataset.rows(model, Job.DECODE)  # raises the error that names the row
    log_matrices = partial(model._transition._log_matrices, dataset.data)
    return dataset.data.restore(draw_back(logs, log_matrices, dataset.data.bounds, n, rng)).T


def draw_back(
    logs: Floats,
    log_matrices: Callable[[Integers], Iterator[tuple[Integers, Floats]]],
    bounds: Integers,
    n: int,
    rng: np.random.Generator,
) -> Integers:
    """(rows, n) states, from the log filter, each row of which may lack a constant."""
    count = len(logs)
    check_memory("the paths and their random numbers", (2 * n, count), "ask for fewer paths")
    continues = np.ones(count, bool)
    continues[bounds[1:] - 1] = False
    paths = np.empty((count, n), np.int64)
    for following, matrices in log_matrices(np.arange(count, 0, -1) % count):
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
