"""Rows that arrived on a GPU, and need not leave it."""

from markovia.base_model import BaseModel
from markovia.datasets.memory import MemoryDataset
from markovia.sequences import Sequences
from markovia.sequences.digest import abridged


def on_device(model: BaseModel, data: Sequences, sample: Sequences | None) -> MemoryDataset:
    """The card's own rows or, if the model must recode them, a copy in memory."""
    rows = data.resident
    is_plain = (
        all(a is None for a in (data.covariates, data.known, data.weights))
        and not model._transition._varies
    )
    if data.device == "cuda" and is_plain and model._emission._reads((*rows.shape, 1)[1]):
        extremes = MemoryDataset(model, abridged(data, rows.extreme_rows.tolist()))  # checks all
        return _DeviceDataset(model, data, MemoryDataset(model, sample) if sample else extremes)
    return MemoryDataset(model, data)


class _DeviceDataset(MemoryDataset):
    def __init__(self, model: BaseModel, data: Sequences, sample: MemoryDataset) -> None:
        self.data, self._model, self._sample = data, model, sample
        self._values = self._table = data.resident
        self._known = self._transition = -1
        self._support = None

    @property
    def sample(self) -> MemoryDataset:
        return self._sample

    def count_rows(self, model: BaseModel, rows: slice = slice(None)) -> int:
        return int(self.data.resident.present)
