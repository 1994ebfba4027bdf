"""Rows in memory."""

from functools import cached_property

import numpy as np

from markovia import simplex
from markovia.base_model import BaseModel
from markovia.datasets import multi_symbol
from markovia.datasets.base import Dataset, impossible, needs_a_path
from markovia.datasets.multi_symbol import MultiSymbol
from markovia.datasets.out import Out, check_room
from markovia.datasets.stays import StayRunner
from markovia.engine.kernels.support import ANYTHING, OutOfSupportError, Support, has_native_layout
from markovia.engine.operands import Operands
from markovia.engine.planner import Tuning
from markovia.engine.records import NO_NUMBERS, Extent, Job
from markovia.engine.request import Answer, Request
from markovia.engine.runner import Runner
from markovia.sequences import Data, Sequences, arrays

_REMEMBERED_STATES = 1024
_FOR_EACH_ROW = (Job.FILTER, Job.PREDICT, Job.ROW_SCORE, Job.SMOOTH, Job.DECODE)


class MemoryDataset(Dataset):
    """The engine's table holds the emission's columns, any known states, then the transition's.

    If the data are already `is_matched` to the model, values that need no encoding are left for the
    engine to check as it reads them.
    """

    _runner: Runner | None = None
    _words: Runner | MultiSymbol | None = None

    def __init__(self, model: BaseModel, data: Data, *, is_matched: bool = False) -> None:
        self.data, self._model = data if is_matched else model._matched(data), model
        self._support = support_for(model, self.data) if is_matched else None
        self._encode()

    def _encode(self) -> None:
        data, model = self.data, self._model
        self._values = self._table = data.values if self._support else model._emission._encode(data)
        self._known = self._transition = -1
        if data.known is not None:
            self._known = self._table.shape[1]
            self._table = np.column_stack([self._table, data.known])
        if model._transition._varies:
            self._transition = self._table.shape[1]
            self._table = np.column_stack([self._table, model._transition._encode(data)])

    def _check(self) -> None:
        if self._support:
            self._support = self._runner = self._words = None
            self._encode()

    @property
    def values(self) -> np.ndarray:
        """The rows as the emission's kernels read them."""
        self._check()
        return self._values

    @property
    def table(self) -> np.ndarray:
        """All the columns that the engine reads."""
        self._check()
        return self._table

    @property
    def sample(self) -> "MemoryDataset":
        return self

    @property
    def runner(self) -> Runner:
        """The engine, on these data."""
        if self._runner is None:
            self._runner = self.runner_on(None)
        return self._runner

    @cached_property
    def stays(self) -> StayRunner:
        """What stands in for the engine under a semi-Markov model."""
        return StayRunner(self.data, self.values)

    def runner_on(self, extent: Extent | None, tuning: Tuning | None = None) -> Runner:
        """The engine, on a range of the rows."""
        return Runner(
            self._table,
            self.data.bounds,
            self._model.n_states,
            known=self._known,
            known_sets=self.data.known_sets,
            transition=self._transition,
            device=self.data.device,
            weights=NO_NUMBERS if self.data.weights is None else self.data.weights,
            support=self._support or ANYTHING,
            extent=extent,
            tuning=tuning,
            density_cycles=self._model._emission._density_cycles,
        )

    def operands(self, model: BaseModel) -> Operands:
        """The model as the engine sees it, which a compiled model of ordinary size remembers."""
        if model._memo:
            return model._memo
        initial, transition, data = model._initial, model._transition, self.data
        kernels = model._emission._kernels(data), transition._kernels(data)
        operands = Operands(initial._weights, transition._weights, *kernels)
        if (final := model.final) is not None:
            operands.log_ends = simplex.log(final)[None]
        if initial._varies:
            operands.log_starts = initial._log_starts(self.firsts)
        elif not operands.calls_python and model.n_states <= _REMEMBERED_STATES:
            model.__dict__["_memo"] = operands
        return operands

    def typical_log_densities(self, model: BaseModel, values: np.ndarray) -> np.ndarray:
        """log P(row | state) for encoded rows, (rows, K); see `Expansion.typical`."""
        return model._emission._kernels(self.data).log_values(values)

    def answer(self, model: BaseModel, request: Request) -> Answer:
        """Like `run`, with the results for rows in the order of `values`."""
        try:
            if model._transition._has_stays:
                answer = self.stays.run(model, request)
            else:
                operands = self.operands(model)
                answer = self._runner_for(request, operands).run(request, operands)
        except OutOfSupportError:
            answer = None  # the full checks name the value, or else they recode it
        if answer is None:
            self._check()
            return self.answer(model, request)
        if answer.impossible_row is not None and needs_a_path(request.job):
            raise impossible(self.data.place(answer.impossible_row))
        return answer

    def _runner_for(self, request: Request, operands: Operands) -> Runner | MultiSymbol:
        data, states = self.data, len(operands.initial)
        symbols = multi_symbol.suits(request, operands, data.bounds)
        if not symbols or data.device != "cpu" or self._table.size > len(self._table):
            return self.runner
        weights = NO_NUMBERS if data.weights is None else data.weights
        for base in (symbols, symbols + 1):  # the second has room for missing values
            if not self._words and multi_symbol.word_length(states, base):
                codes = self._table if base == symbols else self.table
                words = MultiSymbol(codes, data.bounds, weights, states, base)
                self._words = words if words.is_complete else None
        self._words = self._words or self.runner
        return self._words

    def rows(self, model: BaseModel, job: Job) -> np.ndarray:
        """A job's result for each row of `values`."""
        return self.answer(model, Request(job)).rows

    def draw_paths(self, model: BaseModel, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draws from the posterior, with shape (n, rows), in the order of `values`."""
        if model._transition._has_stays:
            return self.stays.sample_paths(model, n, rng)
        self._check()
        answer = self.runner.draw_paths(self.operands(model), n, rng)
        if answer.impossible_row is not None:
            raise impossible(self.data.place(answer.impossible_row))
        return answer.rows

    def run(self, model: BaseModel, request: Request, out: Out | None = None) -> Answer:
        if request.job not in _FOR_EACH_ROW:
            return self.answer(model, request)
        data = self.data
        check_room(None, request.job, len(data.values), model.n_states)
        answer = self.answer(model, request)
        rows = data.restore(answer.rows)
        if out is not None:
            check_room(out, request.job, len(rows), model.n_states)
            out[:] = rows
        return answer._replace(rows=rows if out is None else out)

    def count_rows(self, model: BaseModel, rows: slice = slice(None)) -> float:
        data = self.data
        if data.weights is None:
            return self._count(model, rows)
        weights = data.weights.repeat(data.lengths)
        numbers = np.arange(len(weights))[rows]
        if self._count(model, rows) == len(numbers):
            return float(weights[rows].sum())
        runs = np.split(numbers, np.flatnonzero(np.diff(weights[rows])) + 1)
        return sum(weights[run[0]] * self._count(model, slice(run[0], run[-1] + 1)) for run in runs)

    def _count(self, model: BaseModel, rows: slice) -> int:
        count = model._emission._count_rows(self.values[rows])
        return arrays.count_present(self.data.values[rows]) if count is None else count


def support_for(model: BaseModel, data: Sequences) -> Support | None:
    """What the values must be for the engine to read them where they lie, if it can."""
    values = data.values
    if data.known is not None or data.device != "cpu" or model._transition._varies:
        return None
    return model._emission._reads((*values.shape, 1)[1]) if has_native_layout(values) else None
