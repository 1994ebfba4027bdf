"""Models that the engine runs as a larger chain, while their users see only their own states."""

from typing import TypeVar

from markovia.base_model import BaseModel
from markovia.datasets.expansion.base import Expansion
from markovia.datasets.expansion.dataset import ExpandedDataset, ExpandedMemoryDataset
from markovia.datasets.expansion.histories import Histories
from markovia.datasets.memory import MemoryDataset
from markovia.emissions.regression.switching_mean import SwitchingMean
from markovia.sequences import Data

__all__ = ["ExpandedDataset", "Expansion", "expanded", "expansion_of", "in_memory"]

Model = TypeVar("Model", bound=BaseModel)


def expansion_of(model: BaseModel) -> Expansion | None:
    """The one that the model's components call for, if any."""
    emission = model._emission
    return Histories(emission._histories) if isinstance(emission, SwitchingMean) else None


def expanded(model: Model) -> Model:
    """The model that the engine runs: its chain, or else itself."""
    expansion = expansion_of(model)
    return expansion.chain(model) if expansion else model


def in_memory(model: BaseModel, data: Data) -> MemoryDataset:
    """A `MemoryDataset` that answers in the model's own states, whether or not it expands."""
    if not (expansion := expansion_of(model)):
        return MemoryDataset(model, data)
    data = model._matched(data)
    inner = MemoryDataset(expansion.chain(model), expansion.data(data))
    return ExpandedMemoryDataset(expansion, inner, data)
