"""A time-varying transition on a chain whose every move repeats one of the model's.

The table is a combination's (see `emissions.combined.nesting`), whose one part is the model's
transition. Its own entries are K and N, and then two numbers for each of the N · K moves: its place
in the chain's matrix, and in the model's.
"""

import math
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from markovia.checks import Floats, Integers, frozen
from markovia.emissions.combined.nesting import (
    BATCH,
    DENSITIES,
    RECORD,
    STATISTICS,
    batch_tiles,
    call_part,
    pack,
)
from markovia.engine.component_kernels import CompiledKernels
from markovia.engine.primitives.compiler import inner
from markovia.engine.primitives.lanes import splat
from markovia.engine.primitives.tiles import Tile, from_step, load, store
from markovia.sequences import Sequences
from markovia.transitions.component import TransitionComponent
from markovia.transitions.time_varying import TimeVaryingTransition

_MOVES = RECORD + 2  # where they begin in the table


class RepeatedTransition(TimeVaryingTransition):
    """The chain's move from i to `successors[i, k]` is the model's from `states[i]` to k.

    Its statistics are those of the model's transition, in one row. Only that can be fitted.
    """

    _own: TransitionComponent
    _allowed_moves: Floats
    _entries: Integers

    def __init__(
        self, own: TransitionComponent, states: Integers, successors: Integers, weights: Floats
    ) -> None:
        size, count = successors.shape
        in_chain = np.arange(size)[:, None] * size + successors
        in_model = states[:, None] * count + np.arange(count)
        self._set(_own=own, _allowed_moves=weights, n_states=size)
        self._set(covariates=own.covariates, _n_covariates=own._n_covariates)
        self._set(_entries=np.append([count, size], np.stack([in_chain, in_model], 2)))

    @property
    def _weights(self) -> Floats:
        return self._allowed_moves

    def _encode(self, data: Sequences) -> np.ndarray:
        return self._own._encode(data)

    def _kernels(self, data: Sequences) -> CompiledKernels:
        kernels = self._own._kernels(data)
        assert kernels
        part: Any = SimpleNamespace(_compiled=kernels.compiled())
        table = frozen(pack([(part, 0)], self._entries.astype(np.float64), 0))
        sizes = self.n_states**2, math.prod(kernels.sums_shape)
        return CompiledKernels(_log_matrices, _statistics, table, *sizes, None, [part._compiled])

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError("this transition is that of an expanded model; use the model itself")

    _parameters = _with_parameters = _m_step = _reordered = _from_matrix = _refuse

    def __repr__(self) -> str:
        return f"<{self._own._public!r}, repeated for {self.n_states} states>"


@inner
def _log_matrices(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    count, size = int(table[0, RECORD]), int(table[0, RECORD + 1])
    memory, own, _ = batch_tiles(count * count, 0)
    for begin in range(0, steps, BATCH):
        length = min(BATCH, steps - begin)
        call_part(DENSITIES, 0, from_step(x, begin), length, table, own, sums)
        for t in range(length):
            for move in range(size * size):
                store(tile, begin + t, move, splat(-math.inf))
            for at in range(_MOVES, _MOVES + 2 * size * count, 2):
                store(tile, begin + t, int(table[0, at]), load(own, t, int(table[0, at + 1])))
    memory[0] = 0  # keeps the memory alive until here


@inner
def _statistics(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """Each tile holds ξ in its first half, and the matrices in its second."""
    count, size = int(table[0, RECORD]), int(table[0, RECORD + 1])
    half, own_half = tile[1] >> 1, count * count + 1
    memory, own, _ = batch_tiles(2 * own_half, 0)
    for begin in range(0, steps, BATCH):
        length = min(BATCH, steps - begin)
        for t in range(length):
            for move in range(own_half):
                store(own, t, move, splat(0.0))
            for at in range(_MOVES, _MOVES + 2 * size * count, 2):
                move, repeated = int(table[0, at]), int(table[0, at + 1])
                store(own, t, repeated, load(own, t, repeated) + load(tile, begin + t, move))
                store(own, t, own_half + repeated, load(tile, begin + t, half + move))
        call_part(STATISTICS, 0, from_step(x, begin), length, table, own, sums)
    memory[0] = 0  # keeps the memory alive until here
