"""Groups of states that are reported as one, and clusters, which are groups that are never left."""

import numpy as np
from numpy.typing import ArrayLike

from markovia.base_model import BaseModel
from markovia.checks import Floats, check_memory
from markovia.datasets import MemoryDataset
from markovia.engine.records import Job
from markovia.sequences import Data


def by_group(model: BaseModel, probabilities: ArrayLike) -> Floats:
    table = np.asarray(probabilities)
    if table.shape[-1:] != (model.n_states,):
        remedy = f"give one for each of the {model.n_states} states along the last axis"
        raise ValueError(f"probabilities has shape {table.shape}; {remedy}")
    return table @ _members(model).T


def cluster_probabilities(model: BaseModel, data: Data) -> Floats:
    if not model._has_clusters:
        raise ValueError(
            "the model has no clusters, which are groups of states that the chain never leaves; "
            "fit it with clusters=, or build it with mk.mix"
        )
    dataset = MemoryDataset(model, data)
    check_memory("the states' probabilities", (len(dataset.values), model.n_states))
    return dataset.rows(model, Job.SMOOTH)[dataset.data.bounds[:-1]] @ _members(model).T


def _members(model: BaseModel) -> Floats:
    if model.groups is None:
        raise ValueError("the model has no groups; give it groups=, a name for each state")
    return np.array([*model._group_members.values()])
