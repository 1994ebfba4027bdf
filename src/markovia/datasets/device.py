"""A `MemoryDataset` whose rows arrived on a GPU, and need not leave it."""

from typing import TYPE_CHECKING

from markovia.datasets.memory import MemoryDataset
from markovia.emissions.sources import is_compiled
from markovia.sequences import Sequences
from markovia.sequences.digest import abridged

if TYPE_CHECKING:
    from markovia.model import HMM


def where_they_lie(model: "HMM", data: Sequences, sample: Sequences | None) -> MemoryDataset:
    """The dataset on the card's own rows or, if the model must recode them, on a copy."""
    emission, rows = model.emission, data.resident
    is_plain, columns = data.covariates is None and data.known is None, (*rows.shape, 1)[1]
    if data.device == "cuda" and is_plain and is_compiled(emission) and emission._reads(columns):
        telling = MemoryDataset(model, abridged(data, rows.telling.tolist()))  # checks every value
        return _DeviceDataset(data, MemoryDataset(model, sample) if sample else telling)
    return MemoryDataset(model, data)


class _DeviceDataset(MemoryDataset):
    def __init__(self, data: Sequences, sample: MemoryDataset) -> None:
        self.data, self._sample, self._layout = data, sample, sample._layout
        self._values = self._table = data.resident

    @property
    def sample(self) -> MemoryDataset:
        return self._sample

    def count_rows(self, model: "HMM", rows: slice = slice(None)) -> int:
        return int(self.data.resident.present)
