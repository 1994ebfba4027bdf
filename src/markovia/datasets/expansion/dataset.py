"""Data that run a model's chain, and answer in the model's states."""

from functools import cached_property
from typing import Any

import numpy as np

from markovia.base_model import BaseModel
from markovia.checks import Floats
from markovia.datasets.base import Dataset
from markovia.datasets.expansion.base import Expansion
from markovia.datasets.memory import MemoryDataset
from markovia.datasets.out import Out, check_room
from markovia.engine.expectations import Expectations
from markovia.engine.operands import Operands
from markovia.engine.records import Job
from markovia.engine.request import Answer, Request
from markovia.engine.runner import Runner
from markovia.sequences import Sequences


class ExpandedDataset(Dataset):
    """Wraps the chain's data set, wherever that lies."""

    def __init__(self, expansion: Expansion, inner: Dataset, data: Sequences) -> None:
        self.expansion, self.inner, self.data = expansion, inner, data

    @staticmethod
    def around(expansion: Expansion, inner: Dataset, data: Sequences) -> "ExpandedDataset":
        """One that is in memory if the chain's is."""
        kind = ExpandedMemoryDataset if isinstance(inner, MemoryDataset) else ExpandedDataset
        return kind(expansion, inner, data)

    @cached_property
    def sample(self) -> MemoryDataset:
        inner = self.inner.sample
        return ExpandedMemoryDataset(self.expansion, inner, inner.data)

    def run(self, model: BaseModel, request: Request, out: Out | None = None) -> Answer:
        chain, job = self.expansion.chain(model), request.job
        if out is None:
            answer = self.inner.run(chain, request)
            return answer._replace(rows=self.expansion.rows(job, answer.rows))
        check_room(out, job, len(self.data.values), model.n_states)
        answer = self.inner.run(chain, request, _ChainOut(self.expansion, job, out))
        return answer._replace(rows=out)

    def expect(self, model: BaseModel, transition: bool, emission: bool) -> Expectations:
        found = self.inner.expect(self.expansion.chain(model), transition, emission)
        return self.expansion.expectations(model, found, self.sample.data)

    def count_rows(self, model: BaseModel) -> float:
        return self.inner.count_rows(self.expansion.chain(model))


class ExpandedMemoryDataset(ExpandedDataset, MemoryDataset):  # type: ignore[misc]
    """With what learning asks of rows in memory. Its runner and operands are the chain's."""

    inner: MemoryDataset

    @property
    def sample(self) -> MemoryDataset:
        return self

    @property
    def values(self) -> np.ndarray:
        return self.inner.values

    @property
    def runner(self) -> Runner:
        return self.inner.runner

    def operands(self, model: BaseModel) -> Operands:
        return self.inner.operands(self.expansion.chain(model))

    def answer(self, model: BaseModel, request: Request) -> Answer:
        answer = self.inner.answer(self.expansion.chain(model), request)
        return answer._replace(rows=self.expansion.rows(request.job, answer.rows))

    def typical_log_densities(self, model: BaseModel, values: np.ndarray) -> Floats:
        table = self.inner.typical_log_densities(self.expansion.chain(model), values)
        return table[:, self.expansion.typical]


class _ChainOut:
    """Takes the chain's results for blocks of rows, and writes the model's to `out`."""

    def __init__(self, expansion: Expansion, job: Job, out: Out) -> None:
        self._expansion, self._job, self._out = expansion, job, out
        is_table = job not in (Job.DECODE, Job.ROW_SCORE)
        self.shape = (out.shape[0], len(expansion.states)) if is_table else out.shape
        self.dtype = np.dtype(np.int64 if job == Job.DECODE else np.float64)

    def __setitem__(self, rows: Any, values: np.ndarray, /) -> None:
        self._out[rows] = self._expansion.rows(self._job, values)
