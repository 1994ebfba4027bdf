"""The probability of a given path, by itself or with the data."""

from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.checks import Integers, as_states
from markovia.datasets.memory import MemoryDataset
from markovia.inference import beliefs
from markovia.inference.viterbi import Path
from markovia.sequences import Data, Sequences
from markovia.transitions import LogitTransition

if TYPE_CHECKING:
    from markovia.model import HMM

_BLOCK = 2**16  # densities computed at a time


def path_log_probability(model: "HMM", states: Any, data: Data | None) -> float:
    path = _numbered(model, states)
    rows = np.arange(len(path))
    if data is None:
        if isinstance(model.transition, LogitTransition):
            raise ValueError("the transition depends on covariates; give the data that hold them")
        return _moves(model, path, np.minimum(rows, 1))
    dataset = MemoryDataset(model, data)
    data, positions = dataset.data, dataset.data.positions
    if len(path) != (expected := len(dataset.values if positions is None else positions)):
        raise ValueError(f"states has {len(path)} entries; give {expected}, one for each row")
    if positions is not None:
        rows, path = np.sort(positions), path[np.argsort(positions)]
    strides = np.diff(rows, prepend=0)
    strides[rows.searchsorted(data.bounds[:-1])] = 0
    return _moves(model, path, strides, data) + _emissions(model, dataset, rows, path)


def _moves(model: "HMM", path: Integers, strides: Integers, data: Sequences | None = None) -> float:
    """Each state lies a stride after the one before, or opens a sequence if that is zero.

    Across a gap in time, the states in between are summed out.
    """
    total = beliefs.log(model.initial[path[strides == 0]]).sum()
    if data is not None and isinstance(model.transition, LogitTransition):
        for into, matrices in beliefs.log_moves(model, data, np.flatnonzero(strides)):
            total += matrices[np.arange(len(into)), path[into - 1], path[into]].sum()
        return float(total)
    for stride in [1, *np.unique(strides[strides > 1])]:
        moves = beliefs.log(np.linalg.matrix_power(model.transition, stride))
        into = np.flatnonzero(strides == stride)
        total += moves[path[into - 1], path[into]].sum()
    return float(total)


def _emissions(model: "HMM", dataset: MemoryDataset, rows: Integers, path: Integers) -> float:
    source, size, total = dataset.bind(model).source, _BLOCK // model.n_states + 1, 0.0
    for begin in range(0, len(rows), size):
        values = dataset.values.take(rows[begin : begin + size], 0)
        table = source.apply(values, np.empty((len(values), model.n_states)), learns=False)
        total += table[np.arange(len(values)), path[begin : begin + size]].sum()
    return float(total)


def _numbered(model: "HMM", states: Any) -> Integers:
    """Integers are the states' numbers; anything else is their names."""
    if isinstance(states, Path):
        return states.states
    given = np.asarray(list(states) if isinstance(states, str) else states)
    if given.ndim != 1 or given.dtype.kind in "iuf":
        return as_states(given, model.n_states)
    numbers = {name: number for number, name in enumerate(model.states)}
    for place, name in enumerate(states):
        if name not in numbers:
            raise ValueError(f"states[{place}] is '{name}'; choose from {list(model.states)}")
    return np.array([numbers[name] for name in states], np.int64)
