"""Data for a GPU. Rows that are on the card need not leave it, and nor need the results."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.base_model import BaseModel
from markovia.datasets.blocks import BlockDataset
from markovia.datasets.memory import MemoryDataset
from markovia.datasets.out import Out
from markovia.engine import cuda
from markovia.engine.request import Answer, Request
from markovia.sequences import Sequences
from markovia.sequences.digest import abridged

if TYPE_CHECKING:
    from markovia.engine.cuda.residence import Resident


def on_device(
    model: BaseModel, data: Sequences, sample: Sequences | None, *, fills_much: bool
) -> MemoryDataset:
    """The card's own rows or, if the model must recode or refuse them, those in memory.

    A result that `fills_much` of an `out` on the host is made in blocks.
    """
    rows = data.resident if data.is_stored else cuda.uploaded(data.values)
    if data.device != "cuda":
        return MemoryDataset(model, data)
    dataset: _CardDataset
    if rows is None or not _reads_as_they_are(model, data, rows):
        dataset = _CardDataset(model, data)
    elif data.is_stored:
        dataset = _ArrivedDataset(model, data, rows, sample)
    else:
        dataset = _UploadedDataset(model, data, rows)
    dataset.fills_much = fills_much and not data.is_stored
    return dataset


def _reads_as_they_are(model: BaseModel, data: Sequences, rows: "Resident") -> bool:
    if data.covariates is not None or data.known is not None or model._transition._varies:
        return False
    if data.is_stored and data.weights is not None:  # the rows that count are counted on the host
        return False
    support = model._emission._reads((*rows.shape, 1)[1])
    return bool(support and support.has(rows.extremes).all())


class _CardDataset(MemoryDataset):
    """Its `out` may be on the card."""

    fills_much = False

    def run(self, model: BaseModel, request: Request, out: Out | None = None) -> Answer:
        if not cuda.is_on_card(out):
            if self.fills_much:
                return BlockDataset(model, self.data, None).run(model, request, out)
            return super().run(model, request, out)
        data = self.data
        rows = len(data.values if data.positions is None else data.positions)
        place = cuda.place_of(out, request.job, rows, model.n_states)
        if data.positions is None:
            return self.answer(model, request._replace(out=place))._replace(rows=out)
        answer = super().run(model, request)
        cuda.fill(place, answer.rows)
        return answer._replace(rows=out)


class _UploadedDataset(_CardDataset):
    """The host has the same rows, and encodes them only if it needs them itself."""

    _table: Any  # a `Resident`

    def __init__(self, model: BaseModel, data: Sequences, rows: Any) -> None:
        self.data, self._model, self._table = data, model, rows
        self._known = self._transition = -1
        self._support = None

    @cached_property
    def values(self) -> np.ndarray:
        """The card has checked them, so only a change of dtype needs a pass over them."""
        values, encode = self.data.values, self._model._emission._encode
        like = encode(Sequences([self._table.extremes]))
        return values.reshape(len(values), -1) if like.dtype == values.dtype else encode(self.data)

    @property
    def table(self) -> np.ndarray:
        return self.values

    def count_rows(self, model: BaseModel, rows: slice = slice(None)) -> float:
        if self.data.weights is None and rows == slice(None):
            return int(self._table.present)
        return super().count_rows(model, rows)


class _ArrivedDataset(_UploadedDataset):
    """Only the card has the rows."""

    def __init__(
        self, model: BaseModel, data: Sequences, rows: Any, sample: Sequences | None
    ) -> None:
        super().__init__(model, data, rows)
        self._digest = sample

    @property
    def values(self) -> np.ndarray:
        return self._table

    @cached_property
    def sample(self) -> MemoryDataset:
        rows = self._digest or abridged(self.data, self._table.extreme_rows.tolist())
        return MemoryDataset(self._model, rows)
