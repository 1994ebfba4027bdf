"""Paths drawn from the posterior: filter forwards, then sample backwards."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.checks import Floats, Integers, as_count, as_generator, check_memory
from markovia.datasets.memory import MemoryDataset
from markovia.engine.primitives.compiler import compiled
from markovia.inference import beliefs
from markovia.sequences import Data

if TYPE_CHECKING:
    from markovia.model import HMM


def sample_paths(model: "HMM", data: Data, n: int, rng: Any) -> Integers:
    n, dataset, rng = as_count("n", n, 1), MemoryDataset(model, data), as_generator(rng)
    count = len(dataset.values)
    check_memory("the paths and their random numbers", (2 * n, count), "ask for fewer paths")
    logs = beliefs.in_logarithms(model, dataset, beliefs.filtered(model, dataset))
    continues = np.ones(count, bool)
    continues[dataset.data.bounds[1:] - 1] = False
    paths = np.empty((count, n), np.int64)
    for following, moves in beliefs.log_moves(model, dataset.data, np.arange(count, 0, -1) % count):
        uniforms = rng.random((len(following), n))
        _draw_back(logs, moves, continues, (following[0] - 1) % count, uniforms, paths)
    return dataset.data.restore(paths).T


@compiled
def _draw_back(
    logs: Floats, moves: Floats, continues: np.ndarray, last: int, uniforms: Floats, paths: Integers
) -> None:
    """Fill rows from `last` down. Paths that go on to the same state share one distribution."""
    states = logs.shape[1]
    cumulative, made_at = np.empty((states, states)), np.full(states, -1)
    for step in range(len(uniforms)):
        t, matrix = last - step, moves[min(step, len(moves) - 1)]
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
