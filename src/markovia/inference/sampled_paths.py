"""Paths drawn from the posterior: filter forwards, then sample backwards."""

from markovia.base_model import BaseModel
from markovia.checks import Integers, Seed, as_count, as_generator
from markovia.datasets import MemoryDataset
from markovia.datasets.expansion import expansion_of
from markovia.sequences import Data


def sample_paths(model: BaseModel, data: Data, n: int, rng: Seed) -> Integers:
    n, data, rng = as_count("n", n, 1), model._matched(data).to("cpu"), as_generator(rng)
    if expansion := expansion_of(model):
        return expansion.states[sample_paths(expansion.chain(model), expansion.data(data), n, rng)]
    return data.restore(MemoryDataset(model, data).draw_paths(model, n, rng).T).T
