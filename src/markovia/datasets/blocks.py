"""Rows that are not in memory, checked and encoded a block at a time, wherever the blocks lie."""

from functools import cached_property, partial

import numpy as np

from markovia.base_model import BaseModel
from markovia.datasets.base import Dataset, impossible, needs_a_path
from markovia.datasets.blockwise import BlockwisePass, EncodedBlock, encode_block
from markovia.datasets.memory import MemoryDataset
from markovia.datasets.out import Out, check_room
from markovia.engine.planner import Tuning
from markovia.engine.records import Job
from markovia.engine.request import Answer, Request
from markovia.sequences import Sequences, blocks
from markovia.sequences.digest import digest


def blocks_for(model: BaseModel, data: Sequences) -> blocks.Blocks:
    """Blocks that leave room for a model's lags and for a result in each state."""
    if (lags := model._emission._n_lags) >= blocks.MARGIN:
        remedy = f"use fewer than {blocks.MARGIN:,}, or load the data into memory"
        raise ValueError(f"the model has {lags:,} lags, too many to work in blocks; {remedy}")
    return data.blocks(model.n_states + lags)


class BlockDataset(Dataset):
    """Answers every job but `LOG_ALPHA`, `LOG_BETA` and `PAIRWISE`."""

    def __init__(self, model: BaseModel, data: Sequences, sample: Sequences | None) -> None:
        self.data, self._model, self._sample = data, model, sample
        self._blocks = blocks_for(model, data).prepared(partial(encode_block, model))
        self._tuning: Tuning | None = None

    @cached_property
    def sample(self) -> MemoryDataset:
        return MemoryDataset(self._model, self._sample or digest(self.data))

    def run(self, model: BaseModel, request: Request, out: Out | None = None) -> Answer:
        if request.job not in (Job.SCORE, Job.EXPECT):
            shape = check_room(out, request.job, len(self.data.values), model.n_states)
            if out is None:
                out = np.empty(shape, np.int64 if request.job == Job.DECODE else np.float64)
        done = BlockwisePass(self._blocks, self.data.bounds, model, request, self._tuning, out)
        answer = done.run()
        self._tuning = done.tuning
        if done.impossible_place and needs_a_path(request.job):
            raise impossible(done.impossible_place)
        return answer

    def count_rows(self, model: BaseModel) -> float:
        return sum(self._blocks.each(_count_rows, model))


def _count_rows(block: EncodedBlock, model: BaseModel) -> float:
    return block.dataset.count_rows(model, slice(*block.extent))
