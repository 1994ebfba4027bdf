"""Data made ready for the engine."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from markovia.checks import Floats, Integers, check_memory
from markovia.emissions import sources
from markovia.emissions.base import Emission, Statistics
from markovia.engine.expectations import Expectations
from markovia.engine.kernels.support import ANYTHING, OutOfSupportError, Support, has_native_layout
from markovia.engine.operands import Model
from markovia.engine.planner import Tuning
from markovia.engine.records import Extent
from markovia.engine.runner import ImpossibleRowError, Runner
from markovia.errors import ImpossibleDataError
from markovia.sequences import Data, Sequences, arrays
from markovia.transitions import LogitTransition

if TYPE_CHECKING:
    from markovia.model import HMM

Answer = TypeVar("Answer")

_REMEMBERED_STATES = 1024
_USE_OUT = "give out=, an array mapped to a file"


class MemoryDataset:
    """Data checked and encoded once, for `model` and any other of its family and size."""

    _runner: Runner | None = None
    _unchecked: tuple[Emission, Support] | None = None

    def __init__(self, model: "HMM", data: Data) -> None:
        self._take(model, model._matched(data))
        self._check()

    @classmethod
    def of_matched(cls, model: "HMM", data: Sequences) -> "MemoryDataset":
        """For data in memory that `as_sequences` has already matched to the model.

        Values that need no encoding are left for the engine to check as it reads them.
        """
        dataset = cls.__new__(cls)
        dataset._take(model, data)
        return dataset

    def _take(self, model: "HMM", data: Sequences) -> None:
        self.data, emission = data, model.emission
        known, time_varying = -1, isinstance(model.transition, LogitTransition)
        if support := support_for(model, data):
            self._unchecked, self._values = (emission, support), data.values
        else:
            self._values = sources.encode(emission, data)
        table = self._values
        if data.known is not None:
            known, table = table.shape[1], np.column_stack([table, data.known])
        if time_varying:
            table = np.column_stack([table, model.transition.read(data)])
        self._table, self._layout = table, (model.n_states, time_varying, known, data.device)

    def _check(self) -> None:
        if self._unchecked:
            self._values = self._table = sources.encode(self._unchecked[0], self.data)
            self._unchecked = self._runner = None

    @property
    def values(self) -> np.ndarray:
        """The rows as the emission's kernels read them."""
        self._check()
        return self._values

    @property
    def table(self) -> np.ndarray:
        """`values`, then the known states and the transition's covariates."""
        self._check()
        return self._table

    @property
    def sample(self) -> "MemoryDataset":
        """Rows in memory that show what the data are like: here, all of them."""
        return self

    @property
    def runner(self) -> Runner:
        """The engine, on these data."""
        if self._runner is None:
            support = self._unchecked[1] if self._unchecked else ANYTHING
            self._runner = Runner(self._table, self.data.bounds, *self._layout, support=support)
        return self._runner

    def runner_on(self, extent: Extent | None, tuning: Tuning | None = None) -> Runner:
        """The engine, on a range of the rows."""
        return Runner(self.table, self.data.bounds, *self._layout, extent=extent, tuning=tuning)

    def bind(self, model: "HMM") -> Model:
        """The model as the engine sees it, which a model of ordinary size remembers."""
        if model._memo:
            return model._memo
        source = sources.source_of(model.emission, self.data, model.n_states)
        if isinstance(model.transition, LogitTransition):
            allowed, drive = model.transition._tables()
            bound = Model(model.initial, allowed, source, drive)
        else:
            bound = Model(model.initial, model.transition, source)
        if source.errors is None and model.n_states <= _REMEMBERED_STATES:
            model.__dict__["_memo"] = bound
        return bound

    def solve(self, method: Callable[..., Answer], *arguments: Any, **options: Any) -> Answer:
        """Call a method of `Runner`, and report a dead end in the caller's terms."""
        try:
            return method(self.runner, *arguments, **options)
        except ImpossibleRowError as error:
            raise impossible(self.data.place(error.row)) from None
        except OutOfSupportError:
            pass  # the full checks name the value, or else they recode it
        self._check()
        return self.solve(method, *arguments, **options)

    def score(self, model: "HMM") -> float:
        """The log-likelihood of all the data."""
        return self.solve(Runner.score, self.bind(model))

    def scores(self, model: "HMM") -> Floats:
        """The log-likelihood of each sequence."""
        return self.solve(Runner.scores, self.bind(model))

    def beliefs(self, job: int, model: "HMM", out: Any = None) -> Floats:
        """The rows of `FILTER` or `SMOOTH`, in the caller's order."""
        check_memory("the result", (len(self.data.values), model.n_states), _USE_OUT)
        table = self.data.restore(self.solve(Runner.table, job, self.bind(model)))
        return table if out is None else _copied(table, out)

    def decode(self, model: "HMM", out: Any = None) -> tuple[Integers, float]:
        """The most probable path, in the caller's order, and its log probability."""
        path, log_probability = self.solve(Runner.decode, self.bind(model))
        path = self.data.restore(path)
        return path if out is None else _copied(path, out, model.n_states), log_probability

    def expect(self, model: "HMM", *, learns: bool) -> tuple[Expectations, Statistics | None]:
        """The expected counts and, if it `learns`, the emission's statistics."""
        bound = self.bind(model)
        found = self.solve(Runner.expect, bound, learns=learns)
        return found, bound.source.unpack(found.sums) if learns else None

    def count_rows(self, model: "HMM", rows: slice = slice(None)) -> int:
        """How many of these rows count towards the likelihood."""
        emission = model.emission
        count = emission._count_rows(self.values[rows]) if sources.is_compiled(emission) else None
        return arrays.count_present(self.data.values[rows]) if count is None else count


def support_for(model: "HMM", data: Sequences) -> Support | None:
    """What the values must be for the engine to read them where they lie, if it can."""
    values, emission = data.values, model.emission
    if data.known is not None or data.device != "cpu" or not sources.is_compiled(emission):
        return None
    if not has_native_layout(values) or isinstance(model.transition, LogitTransition):
        return None
    return emission._reads((*values.shape, 1)[1])


def room_for(out: Any, shape: tuple[int, ...], states: int = 0) -> Any:
    """An array for probabilities, or for the numbers of `states`: the caller's, once checked."""
    if out is None:
        check_memory("the result", shape, _USE_OUT)
        return np.empty(shape, np.int64 if states else np.float64)
    if (found := getattr(out, "shape", None)) != shape:
        given = f"is a {type(out).__name__}" if found is None else f"has shape {found}"
        raise ValueError(f"out {given}; give an array of shape {shape}")
    if states and (out.dtype.kind not in "iu" or np.iinfo(out.dtype).max < states - 1):
        raise ValueError(f"out has dtype {out.dtype}; give integers that reach {states - 1}")
    if not states and out.dtype.kind != "f":
        raise ValueError(f"out has dtype {out.dtype}; give floats, to hold probabilities")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out is read-only; open its file with mode 'r+' or 'w+'")
    return out


def _copied(result: np.ndarray, out: Any, states: int = 0) -> Any:
    room_for(out, result.shape, states)[:] = result
    return out


def impossible(place: str) -> ImpossibleDataError:
    """The error for a row that no path explains."""
    return ImpossibleDataError(
        f"the model gives probability zero to {place}: no state that it can reach there emits "
        "that value; check the row and the zeros that you gave the model, or fit it by "
        "mk.fit with a pseudocount that is not 0"
    )
