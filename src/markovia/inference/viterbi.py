"""The best path, and the probability of any path."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.checks import Integers, as_states
from markovia.emissions.alphabet import as_labels
from markovia.engine.records import DECODE
from markovia.inference import direct
from markovia.inference.divided import pose
from markovia.inference.problem import Problem
from markovia.sequences import Data
from markovia.transitions import LogitTransition

if TYPE_CHECKING:
    from markovia.model import HMM

_BLOCK = 2**18  # densities computed at a time


@dataclass(frozen=True, eq=False)
class Path:
    """A state for each row.

    Attributes
    ----------
    states : ndarray of int, (rows,)
    log_probability : float
        log P(path, data), summed over the sequences.
    """

    states: Integers
    log_probability: float
    _names: tuple[Hashable, ...] = field(repr=False)

    @cached_property
    def labels(self) -> np.ndarray:
        """The states by name, with shape (rows,)."""
        return as_labels(self._names)[self.states]


def viterbi(model: "HMM", data: Data, out: Any) -> Path:
    if out is None and (found := direct.answer(model, data, DECODE)):
        return Path(found[1], found[0], model.states)
    return Path(*pose(model, data, out).decode(model, out), model.states)


def path_log_probability(model: "HMM", states: Any, data: Data | None) -> float:
    path = _numbered(model, states)
    rows, bounds, total = np.arange(len(path)), np.zeros(1, np.int64), 0.0
    if data is not None:
        problem = Problem(model, data)
        positions, bounds = problem.data.positions, problem.data.bounds
        if len(path) != (expected := len(problem.values if positions is None else positions)):
            raise ValueError(f"states has {len(path)} entries; give {expected}, one for each row")
        if positions is not None:
            rows, path = np.sort(positions), path[np.argsort(positions)]
        source, size = problem.bind(model).source, _BLOCK // model.n_states + 1
        for begin in range(0, len(rows), size):
            values = problem.values[rows[begin : begin + size]]
            table = source.apply(values, np.empty((len(values), model.n_states)), learns=False)
            total += table[np.arange(len(values)), path[begin : begin + size]].sum()

    # Across a gap in time, the states in between are summed out.
    strides = np.where(np.isin(rows, bounds), 0, np.diff(rows, prepend=0))
    with np.errstate(divide="ignore"):
        total += np.log(model.initial[path[strides == 0]]).sum()
        if isinstance(transition := model.transition, LogitTransition):
            if data is None:
                raise ValueError(
                    "the transition depends on covariates; give the data that hold them"
                )
            drivers, size = transition.read(problem.data), _BLOCK // model.n_states**2 + 1
            for into in np.split(moved := np.flatnonzero(strides), range(size, len(moved), size)):
                matrices = transition.log_matrices(drivers[into])
                total += matrices[np.arange(len(into)), path[into - 1], path[into]].sum()
            return float(total)
        for stride in np.unique(strides[strides > 0]):
            into = np.flatnonzero(strides == stride)
            moves = np.linalg.matrix_power(transition, stride)
            total += np.log(moves[path[into - 1], path[into]]).sum()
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
