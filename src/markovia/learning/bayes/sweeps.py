"""Gibbs sweeps in compiled code: draw a path, keep the draw, and update what is conjugate."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from markovia.checks import Floats, Integers
from markovia.engine.kernels.path_statistics import add_emitted, count_moves
from markovia.engine.prepared import Handle, clear, draw_into, with_least_warmup
from markovia.engine.primitives import compiler
from markovia.engine.primitives.compiler import variant
from markovia.engine.primitives.uncounted import inner, uncounted
from markovia.engine.records import START_COUNTS, Job
from markovia.learning.bayes.sticky import draw_weights
from markovia.learning.bayes.updates import (
    FULL,
    Block,
    Hyperparameters,
    draw_dirichlet,
    draw_emission,
)
from markovia.transitions.stationary import eliminate

IS_STICKY = False  # bound to true for the prior of `sticky`
NO_HANDLE: Handle = (0, 0, np.empty(0, np.int64), 0.0)

_DRAW = int(Job.DRAW)
_DISPERSION = 0.25  # the first sweep trusts the data so little, which doubles the deviations
_PROPOSALS = 2  # of a transition whose chain starts from its long run


class Conjugacy(NamedTuple):
    """What all chains share: the rows, and how to update from them."""

    bounds: Integers
    x: Floats  # the emission's columns, from `as_tile`
    blocks: Integers  # a `Block` in each row
    initial: int  # where its probabilities lie in the vector, or -1 if they are not drawn
    transition: int  # likewise
    is_stationary: bool  # if so, `initial` follows from `transition`
    kernels: tuple[int, int, bool]  # the emission's `KernelPair`, without its table


class State(NamedTuple):
    """One chain, at the current sweep."""

    values: Floats
    table: Floats
    path: Integers
    counts: Floats
    sums: Floats
    sticky_weights: Floats  # see `sticky.first_weights`
    seed: int  # of the first path; each one takes up the stream where the last left off


class Trace(NamedTuple):
    """What one chain keeps."""

    skipped: int  # sweeps
    thin: int
    pivot: Integers  # a path that gives the states their meaning
    values: Floats  # (draws, size)
    log_likelihoods: Floats
    overlaps: Floats  # (draws, K, K) the rows in each state, by their state in the pivot


def compiled_sweeps(conjugacy: Conjugacy, is_sticky: bool) -> Callable[..., int]:
    """`run_sweeps`, with no more in it than a model needs."""
    has_matrices = any(Block(*row).family == FULL for row in conjugacy.blocks)
    return variant(run_sweeps, HAS_MATRICES=has_matrices, IS_STICKY=is_sticky)


@uncounted
def run_sweeps(
    rng: Generator,
    conjugacy: Conjugacy,
    prior: Hyperparameters,
    state: State,
    trace: Trace,
    sweeps: tuple[int, int],
    engine: tuple[Integers, Handle, int],
    log_likelihood: float,
) -> int:
    """Do a range of sweeps, and return the first that is not done.

    With the handle of a prepared call and its memory, paths are drawn here for as long as the case
    is routine. With `NO_HANDLE`, the path is in place and has this `log_likelihood`.
    """
    warmups, handle, memory = engine
    values, counts, sums = state.values, state.counts, state.sums
    states, kernels = counts.shape[1], conjugacy.kernels
    for sweep in range(sweeps[0], sweeps[1]):
        if handle[0]:
            initial = values[:states]
            transition = values[states : states * (states + 1)].reshape(states, states)
            emission = kernels[0], kernels[1], state.table, kernels[2]
            draw_into(handle, state.path, state.seed + sweep * len(state.path))
            log_likelihood = with_least_warmup(
                warmups, handle, memory, _DRAW, initial, transition, emission, counts, sums
            )
            if not log_likelihood > -math.inf:
                return sweep
        draw, left = divmod(sweep - trace.skipped, trace.thin)
        if draw >= 0 and left == trace.thin - 1:
            _keep(state, trace, draw, log_likelihood)
        _count(conjugacy, state, _DISPERSION if sweep == 0 else 1.0)
        _update(rng, conjugacy, prior, state)
    return sweeps[1]


@inner
def _keep(state: State, trace: Trace, draw: int, log_likelihood: float) -> None:
    trace.log_likelihoods[draw] = log_likelihood
    for i, value in enumerate(state.values):
        trace.values[draw, i] = value
    path, overlap = state.path, trace.overlaps[draw]
    for row, meaning in enumerate(trace.pivot):
        overlap[np.uint64(path[row]), np.uint64(meaning)] += 1.0


@inner
def _count(conjugacy: Conjugacy, state: State, weight: float) -> None:
    counts, sums = state.counts, state.sums
    clear(counts)
    clear(sums)
    count_moves(state.path, conjugacy.bounds, counts)
    if len(conjugacy.blocks):
        kernel = conjugacy.kernels[1]
        add_emitted(state.path, counts.shape[1], conjugacy.x, kernel, state.table, sums)
    if weight != 1:
        _scale(counts[: counts.shape[1]], weight)
        _scale(sums, weight)


@inner
def _scale(entries: Floats, factor: float) -> None:
    for i in range(len(entries)):
        for j in range(entries.shape[1]):
            entries[i, j] *= factor


@inner
def _update(rng: Generator, conjugacy: Conjugacy, prior: Hyperparameters, state: State) -> None:
    values, counts = state.values, state.counts
    states = counts.shape[1]
    if IS_STICKY:
        draw_weights(rng, counts, state.sticky_weights, prior.first)
    if conjugacy.is_stationary:
        _draw_stationary(rng, values, prior, counts)
    else:
        if conjugacy.initial >= 0:
            _draw_rows(rng, values, conjugacy.initial, prior, counts[START_COUNTS:][:1])
        if conjugacy.transition >= 0:
            _draw_rows(rng, values, conjugacy.transition, prior, counts[:states])
    table, sums = state.table.reshape(-1), state.sums.reshape(-1)
    for b in conjugacy.blocks:
        block = Block(b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7], b[8], b[9])
        own = table[block.table : block.table_end]
        draw_emission(rng, block, values, prior, own, sums[block.sums :])


@inner
def _draw_rows(
    rng: Generator, values: Floats, at: int, prior: Hyperparameters, counts: Floats
) -> None:
    for i in range(len(counts)):
        row = slice(at + i * counts.shape[1], at + (i + 1) * counts.shape[1])
        draw_dirichlet(rng, values[row], prior.first[row], prior.is_drawn[row], counts[i])


@compiler.inner
def _draw_stationary(
    rng: Generator, values: Floats, prior: Hyperparameters, counts: Floats
) -> None:
    """Propose transitions as if the start said nothing, and accept by its long-run probability."""
    states = counts.shape[1]
    proposal = values[: states * (states + 1)].copy()
    for _ in range(_PROPOSALS):
        _draw_rows(rng, proposal, states, prior, counts[:states])
        eliminate(proposal[states:].copy().reshape(states, states), proposal[:states])
        ratio = 1.0
        for k in range(states):
            if counts[START_COUNTS, k]:
                ratio *= (proposal[k] / values[k]) ** counts[START_COUNTS, k]
        for i in range(len(proposal) if rng.random() < ratio else 0):
            values[i] = proposal[i]
