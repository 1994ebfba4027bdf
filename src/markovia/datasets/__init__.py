"""Data that answer the engine's requests, wherever they lie: in memory, in blocks, or on a GPU."""

from markovia.base_model import BaseModel
from markovia.datasets.base import Dataset
from markovia.datasets.blocks import BlockDataset
from markovia.datasets.device import on_device
from markovia.datasets.expansion import ExpandedDataset, expansion_of
from markovia.datasets.memory import MemoryDataset
from markovia.sequences import Data, Sequences
from markovia.sequences import blocks as block_sizes

__all__ = ["Dataset", "MemoryDataset", "prepare"]


def prepare(
    model: BaseModel, data: Data, *, has_out: bool = False, sample: Sequences | None = None
) -> Dataset:
    """Data made ready for a model: in blocks if they, or a large result, are to stay on disk.

    A caller that has the `digest` of the data can pass it as `sample`.
    """
    data = model._matched(data, lazily=True)
    if expansion := expansion_of(model):
        chain, digest = expansion.chain(model), sample and expansion.data(sample)
        inner = prepare(chain, expansion.data(data), has_out=has_out, sample=digest)
        return ExpandedDataset.around(expansion, inner, data)
    if model._transition._has_stays:  # no message of fixed size could cross between blocks
        return MemoryDataset(model, data.read())
    fills_much = has_out and data.positions is None and len(data.values) > block_sizes.MARGIN
    if data.resident is not None or (data.device == "cuda" and not data.is_stored):
        return on_device(model, data, sample, fills_much=fills_much)
    if data.is_stored or fills_much:
        return BlockDataset(model, data, sample)
    return MemoryDataset(model, data, is_matched=True)
