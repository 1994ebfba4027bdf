"""The forward recursion a row at a time, on a semiring that cannot underflow.

It is one call that neither plans nor allocates, for rows that are too few to share out to lanes.
"""

import math
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from markovia.checks import Floats
from markovia.components.base import Component
from markovia.engine.component_kernels import CompiledKernels
from markovia.engine.kernels.calls import run_kernel
from markovia.engine.kernels.chain import (
    Chain,
    chain_at,
    chain_bytes,
    compiled_chain_bytes,
    lay_out,
    weight,
)
from markovia.engine.kernels.sweep import propagate
from markovia.engine.kernels.tile_layout import lay_out_tiles, tile_bytes
from markovia.engine.kernels.time_varying import fill_transitions
from markovia.engine.kernels.window import exponentiate
from markovia.engine.primitives.compiler import inline, variant
from markovia.engine.primitives.lanes import Lanes, splat
from markovia.engine.primitives.tiles import load, peek, store
from markovia.engine.records import (
    BREAK,
    FORWARD,
    NO_KERNELS,
    NO_TABLE,
    SHIFT,
    SPARE,
    KernelPair,
    Tiles,
)
from markovia.engine.semirings import extended as semiring
from markovia.model import HMM
from markovia.sequences import as_sequences

TIME_VARYING = False  # bound to true for a transition that a kernel fills in

# A stream's *state* is a (2, K + 1, part) array: two `BoundaryMessages` for the latest row.
PREDICTION, BELIEF = 0, 1
# Their last entries hold the rows so far, and the log-likelihood with its rounding error.
ROWS, TOTAL, LOST = (PREDICTION, -1, 0), (BELIEF, -1, 0), (BELIEF, -1, 1)

_SPAN = 1
_NO_DATA = as_sequences(np.full(1, np.nan))  # compiled kernels are the same for any


class Stepper:
    """The kernel for one model, and its working memory."""

    def __init__(self, semiring: ModuleType, model: HMM, columns: int) -> None:
        states, transition = model.n_states, model._transition
        tiles = tile_bytes(_SPAN + 1, states, columns, transition._varies, semiring.ROWS)
        self._memory = np.zeros(
            chain_bytes(states, semiring.ROWS, semiring.PANEL) + tiles + 64, np.uint8
        )
        address = self._memory.ctypes.data + -self._memory.ctypes.data % 64
        prepare, self.advance = _kernels(semiring, transition._varies)
        self.start = np.zeros((2, states + 1, 2))
        prepare(address, model._initial._weights, transition._weights, NO_TABLE, self.start)
        densities, weights = _pair(model._emission, states), _pair(transition, states**2)
        first_column = columns - (states**2 if transition._calls_python else transition._n_columns)
        tables = densities.values, densities.table, weights.values, weights.table
        self.constants = address, *tables, first_column


def _pair(component: Component, width: int) -> KernelPair:
    """A component's kernels; or, if it calls Python, those that copy what that has computed."""
    kernels = (
        CompiledKernels.copying(width) if component._calls_python else component._kernels(_NO_DATA)
    )
    return kernels.pair(needs_logs=True, with_statistics=False) if kernels else NO_KERNELS


@cache
def _kernels(semiring: ModuleType, time_varying: bool) -> tuple[Any, Any]:
    return variant(_prepare, semiring=semiring, TIME_VARYING=time_varying), variant(
        _advance, semiring=semiring, TIME_VARYING=time_varying
    )


def _prepare(
    memory: int, initial: Floats, transition: Floats, exponents: Floats, state: Floats
) -> None:
    lay_out(memory, initial, transition, exponents, FORWARD, semiring.PANEL)
    start = chain_at(memory, len(initial), (memory, memory)).start
    for k in range(len(initial)):
        for part in range(2):
            state[PREDICTION, k, part] = start[2 * k + part]


def _advance(
    x: Floats,
    state: Floats,
    predicted: bool,
    beliefs: Floats,
    links: Floats,
    memory: int,
    densities: int,
    emission_table: Floats,
    weights: int,
    transition_table: Floats,
    first_column: int,
) -> int:
    """Take in the rows of `x`. Returns the first impossible one, leaving `state` alone, or -1.

    The first row starts from the state's belief, or from its prediction if that is for this row.
    `densities` and `weights` are the addresses of the two components' kernels. Each row's belief
    goes into the flat array `beliefs`. Unless `links` is empty, entry (t, j, i) gets the share of
    state i at the row before in the prediction of state j at row t.
    """
    states = state.shape[1] - 1
    tiles = lay_out_tiles(
        memory + compiled_chain_bytes(states, semiring.ROWS, semiring.PANEL),
        _SPAN,
        x.shape[1],
        states,
        semiring.ROWS,
        True,
    )
    chain, source = chain_at(memory, states, tiles.transitions), PREDICTION if predicted else BELIEF
    total, lost = state[BELIEF, states, 0], state[BELIEF, states, 1]
    for k in range(states):
        value = semiring.join(splat(state[source, k, 0]), splat(state[source, k, 1]))
        semiring.put(tiles.predicted if predicted else tiles.joint, 0, k, value)

    for t in range(len(x)):
        for column in range(x.shape[1]):
            store(tiles.x, 0, column, splat(x[t, column]))
        run_kernel(densities, tiles.x, 1, emission_table, tiles.density, x)
        exponentiate(tiles, states, 1)
        if TIME_VARYING:
            store(tiles.scales, BREAK, 0, splat(t + state[PREDICTION, states, 0] == 0))
            kernels = KernelPair(weights, 0, transition_table, True)
            fill_transitions(tiles, kernels, first_column, states, 0)
        if t or not predicted:
            propagate(chain, tiles.joint, 0, 0, tiles.predicted, 0)
            if len(links):
                _link(tiles, chain, links, t)

        evidence = semiring.constant(semiring.ZERO, 0.0)
        for k in range(states):
            value = semiring.multiply(
                semiring.get(tiles.predicted, 0, k), semiring.get(tiles.density, 0, k)
            )
            semiring.put(tiles.joint, 0, k, value)
            evidence = semiring.add(evidence, value)
        gain = _one(tiles, semiring.to_log(evidence) + load(tiles.scales, SHIFT, 0))
        if not gain > -math.inf:
            return t
        total, lost = total + gain, lost + (gain - ((total + gain) - total))
        inverse = semiring.invert(evidence)
        for k in range(states):
            value = semiring.multiply(semiring.get(tiles.joint, 0, k), inverse)
            semiring.put(tiles.joint, 0, k, value)
            beliefs[t * states + k] = _one(tiles, semiring.to_plain(value))

    for side in range(2):
        for k in range(states):
            first, second = semiring.split(
                semiring.get(tiles.joint if side else tiles.predicted, 0, k)
            )
            state[side, k, 0], state[side, k, 1] = _one(tiles, first), _one(tiles, second)
    state[PREDICTION, states, 0] += len(x)
    state[BELIEF, states, 0], state[BELIEF, states, 1] = total, lost
    return -1


@inline
def _link(tiles: Tiles, chain: Chain, links: Floats, t: int) -> None:
    for j in range(chain.states):
        inverse = semiring.invert(semiring.get(tiles.predicted, 0, j))
        for i in range(chain.states):
            links[t, j, i] = semiring.ZERO
        for entry in range(
            chain.offsets[j // semiring.PANEL], chain.offsets[j // semiring.PANEL + 1]
        ):
            i = chain.sources[entry]
            move = semiring.multiply(
                semiring.get(tiles.joint, 0, i), weight(chain, entry, j % semiring.PANEL, 0)
            )
            links[t, j, i] = _one(tiles, semiring.to_plain(semiring.multiply(move, inverse)))


@inline
def _one(tiles: Tiles, value: Lanes) -> float:
    """What all lanes hold."""
    store(tiles.scales, SPARE, 0, value)
    return peek(tiles.scales, SPARE, 0, 0)
