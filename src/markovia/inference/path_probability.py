"""The probability of a given path, by itself or with the data."""

from typing import Any

import numpy as np

from markovia import simplex
from markovia.base_model import BaseModel
from markovia.checks import Integers, as_states
from markovia.datasets import MemoryDataset
from markovia.datasets.base import first_rows
from markovia.emissions import Poisson
from markovia.inference import beliefs
from markovia.inference.viterbi import Path
from markovia.sequences import Data, Sequences, as_sequences

_BLOCK = 2**16  # densities computed at a time
_MATRIX_ENTRIES = 2**22  # held at a time


def path_log_probability(model: BaseModel, states: Any, data: Data | None) -> float:
    path = _numbered(model, states)
    rows = np.arange(len(path))
    if data is None and model._transition._has_stays and not model._initial._varies:
        blank = model._with(_emission=Poisson(np.ones(model.n_states)), columns=None)
        return path_log_probability(blank, path, np.full(len(path), np.nan))
    if data is None:
        if model._transition._varies or model._initial._varies:
            raise ValueError("the chain depends on covariates; give the data that hold them")
        return _chain(model, as_sequences(path), rows, np.minimum(rows, 1), path)
    dataset = MemoryDataset(model, data)
    data, positions = dataset.data, dataset.data.positions
    if len(path) != (expected := len(dataset.values if positions is None else positions)):
        raise ValueError(f"states has {len(path)} entries; give {expected}, one for each row")
    if positions is not None:
        rows, path = np.sort(positions), path[np.argsort(positions)]
    if model._transition._has_stays:  # which is the likelihood with these states known
        known = np.full(len(dataset.values), np.nan)
        known[rows] = path
        return MemoryDataset(model, data._with(known=known, weights=None)).score(model)
    strides = np.diff(rows, prepend=0)
    strides[rows.searchsorted(data.bounds[:-1])] = 0
    return _chain(model, data, rows, strides, path) + _emissions(model, dataset, rows, path)


def _chain(
    model: BaseModel, data: Sequences, rows: Integers, strides: Integers, path: Integers
) -> float:
    """Each state lies a stride after the one before, or starts a sequence if that is zero."""
    firsts = np.flatnonzero(strides == 0)
    starts = model._initial._log_starts(first_rows(data))
    total = starts[np.arange(len(firsts)) % len(starts), path[firsts]].sum()
    if model.final is not None:
        total += simplex.log(model.final[path[firsts - 1]]).sum()  # the row before each start
    later = np.flatnonzero(strides)
    size = _MATRIX_ENTRIES // model.n_states**2 + 1 if model._transition._varies else len(path)
    for begin in range(0, len(later), size):
        into = later[begin : begin + size]
        matrices, which = beliefs.spanning(model, data, rows[into], strides[into], np.logaddexp)
        total += matrices[which, path[into - 1], path[into]].sum()
    return float(total)


def _emissions(model: BaseModel, dataset: MemoryDataset, rows: Integers, path: Integers) -> float:
    kernels, size, total = dataset.operands(model).emission, _BLOCK // model.n_states + 1, 0.0
    for begin in range(0, len(rows), size):
        table = kernels.log_values(dataset.values.take(rows[begin : begin + size], 0))
        total += table[np.arange(len(table)), path[begin : begin + size]].sum()
    return float(total)


def _numbered(model: BaseModel, states: Any) -> Integers:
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
