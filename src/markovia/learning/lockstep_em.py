"""Many runs of EM on short series, with a whole run, and its own parameters, in each lane.

The engine gives its lanes parts of one series, which gains little on a few hundred rows. Here
nothing guards against underflow, so a result is only a candidate until the engine has scored it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from markovia.checks import Floats, Integers
from markovia.engine.kernels.calls import run_kernel
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.functions import exp, log
from markovia.engine.primitives.lanes import WIDTH, maximum, splat, where
from markovia.engine.primitives.tiles import Tile, load, peek, poke, store
from markovia.simplex import normalise
from markovia.transitions.stationary import _eliminate, _shorten, _start_gradient

update: Any = None  # bound to the family's M-step
_DOUBT = 0.002  # the weight that a start spreads over all states, whatever a row's label


class Series(NamedTuple):
    """Several series, and the rules of their fits."""

    x: Floats  # (steps, columns, WIDTH): each series starts a step, and its rows fill the lanes
    firsts: Integers  # each one's first step
    lengths: Integers  # in rows
    densities: int  # the addresses of the family's kernels
    statistics: int
    prior_sums: Floats  # (series, ...): what the emission's pseudocounts add to its sums
    settings: tuple[np.ndarray, ...]  # of the M-step, each with the series as its first axis
    start_counts: Floats  # (K,) pseudocounts
    move_counts: Floats  # (K, K)
    is_stationary: bool


class Runs(NamedTuple):
    """Where each run stands. The first axis is the run."""

    series: Integers
    initial: Floats
    transition: Floats
    table: Floats  # of the emission
    history: Floats  # log-likelihoods, from that of the start
    updates: Integers
    objective: Floats  # without the emission's prior; NaN for a run that has failed
    gain: Floats


def start(series: Series, runs: Runs, labels: Integers) -> None:
    """Set each run's parameters from a guess at the state of each of its rows."""
    states = runs.initial.shape[1]
    memory = np.empty((labels.shape[1] // WIDTH + 1, states, WIDTH))
    weights, sums = _tile(memory, 0), np.empty(series.prior_sums.shape[1:])
    moves = np.empty((states, states))
    for run in range(len(runs.series)):
        own = runs.series[run]
        length = series.lengths[own]
        memory.fill(_DOUBT / states)
        moves.fill(1 + 0.02 * length / states**2)
        for row in range(length):
            poke(weights, row // WIDTH, labels[run, row], row % WIDTH, 1.0)
            if row:
                moves[labels[run, row - 1], labels[run, row]] += 1
        _find_sums(series, own, weights, runs.table[run], sums)
        update(runs.table[run], sums, _each_at(series.settings, own))
        normalise(moves, moves, runs.transition[run])
        if series.is_stationary:
            _eliminate(runs.transition[run].copy(), runs.initial[run])


def climb(series: Series, runs: Runs, limit: int, tol: float) -> None:
    """Update each run until it gains less than `tol`, or has made `limit` updates in all."""
    states, steps = runs.initial.shape[1], (series.lengths.max() + WIDTH - 1) // WIDTH
    # Each lane has a tile whose lanes hold rows, for its kernels: densities, and then posteriors.
    by_rows = np.zeros((WIDTH, steps, states, WIDTH))
    by_runs = np.zeros((2, steps * WIDTH, states, WIDTH))
    chains = np.zeros((2, states + 2, states, WIDTH))
    density, alpha = _tile(by_runs[0], 0), _tile(by_runs[1], 0)
    chain, counts = _tile(chains[0], 0), _tile(chains[1], 0)
    sums, work = np.empty(series.prior_sums.shape[1:]), np.empty((3, states, states))
    starts, vectors = np.empty(states), np.empty((2, states))
    occupants, waiting = np.full(WIDTH, -1), 0
    while True:
        longest = 0
        for lane in range(WIDTH):
            if occupants[lane] < 0 and waiting < len(runs.series):
                occupants[lane], waiting = waiting, waiting + 1
                runs.objective[occupants[lane]] = -math.inf
            if occupants[lane] >= 0:
                longest = max(longest, _enter(series, runs, occupants[lane], by_rows, chain, lane))
        if not longest:
            return
        _transpose(by_rows, by_runs[0], longest, True)
        chains[1].fill(0.0)
        _forward(density, alpha, chain, longest)
        _backward(density, alpha, chain, counts, longest)
        _transpose(by_rows, by_runs[1], longest, False)
        for lane in range(WIDTH):
            run = occupants[lane]
            if run < 0:
                continue
            _record(series, runs, run, peek(chain, states + 1, 0, lane))
            if runs.updates[run] >= limit or not runs.gain[run] >= tol:
                occupants[lane] = -1
                continue
            runs.updates[run] += 1
            own, table = runs.series[run], runs.table[run]
            _find_sums(series, own, _tile(by_rows[lane], 0), table, sums)
            update(table, sums, _each_at(series.settings, own))
            for i in range(states):
                starts[i] = peek(alpha, 0, i, lane)
                for j in range(states):
                    moves = peek(counts, i, j, lane) * runs.transition[run, i, j]
                    work[0, i, j] = moves + series.move_counts[i, j]
            _update_chain(series, starts, work, vectors, runs.initial[run], runs.transition[run])


@inline
def _tile(array: Floats, step: int) -> Tile:
    """A (steps, rows, WIDTH) array as a tile, from a step on."""
    return int(np.int64(array.ctypes.data)) + step * array.strides[0], array.shape[1]


@inner
def _enter(series: Series, runs: Runs, run: int, by_rows: Floats, chain: Tile, lane: int) -> int:
    """Find a run's log densities, and return its length.

    Steps 0 to K - 1 of `chain` get its transition, step K its initial, and step K + 1 its length.
    """
    own, states, table = runs.series[run], chain[1], runs.table[run]
    length = series.lengths[own]
    steps, x = (length + WIDTH - 1) // WIDTH, _tile(series.x, series.firsts[own])
    run_kernel(series.densities, x, steps, table, _tile(by_rows[lane], 0), table)
    by_rows[lane, steps:].fill(0.0)
    for i in range(states):
        poke(chain, states, i, lane, runs.initial[run, i])
        for j in range(states):
            poke(chain, i, j, lane, runs.transition[run, i, j])
    poke(chain, states + 1, 0, lane, float(length))
    return length


@inner
def _transpose(by_rows: Floats, by_runs: Floats, rows: int, to_runs: bool) -> None:
    """Copy between a tile for each run and one whose lanes are the runs."""
    for step in range((rows + WIDTH - 1) // WIDTH):
        for k in range(by_runs.shape[1]):
            for run in range(WIDTH):
                for lane in range(WIDTH):
                    if to_runs:
                        by_runs[step * WIDTH + lane, k, run] = by_rows[run, step, k, lane]
                    else:
                        by_rows[run, step, k, lane] = by_runs[step * WIDTH + lane, k, run]


@inner
def _forward(density: Tile, alpha: Tile, chain: Tile, rows: int) -> None:
    """Rabiner's scaled recursion. Log densities become densities over each row's evidence.

    The log-likelihood is left in row 0 of step K + 1 of `chain`, and the length in row 1.
    """
    states, level = chain[1], splat(0.0)
    for t in range(rows):
        top = splat(-1e308)
        for k in range(states):
            top = maximum(load(density, t, k), top)
        for k in range(states):
            store(density, t, k, exp(load(density, t, k) - top))
        level += top
    product = splat(1.0)
    for t in range(rows):
        total = splat(0.0)
        for j in range(states):
            joint = splat(0.0) if t else load(chain, states, j)
            for i in range(states if t else 0):
                joint += load(alpha, t - 1, i) * load(chain, i, j)
            joint *= load(density, t, j)
            store(alpha, t, j, joint)
            total += joint
        inverse, product = 1.0 / total, product * total
        for k in range(states):
            store(alpha, t, k, load(alpha, t, k) * inverse)
            store(density, t, k, load(density, t, k) * inverse)
        if t % 4 == 0:
            level, product = level + log(product), splat(1.0)
    store(chain, states + 1, 1, load(chain, states + 1, 0))
    store(chain, states + 1, 0, level + log(product))


@inner
def _backward(density: Tile, alpha: Tile, chain: Tile, counts: Tile, rows: int) -> None:
    """Turn α into γ, and add up ξ over the transition. Step K of `counts` holds β."""
    states = chain[1]
    length = load(chain, states + 1, 1)
    for k in range(states):
        store(counts, states, k, splat(1.0))
    for t in range(rows - 1, -1, -1):
        for k in range(states):
            beta = load(counts, states, k)
            store(alpha, t, k, load(alpha, t, k) * beta)
            store(density, t, k, load(density, t, k) * beta)
        for i in range(states if t else 0):
            beta, before = splat(0.0), where(length > t, load(alpha, t - 1, i), 0.0)
            for j in range(states):
                beta += load(chain, i, j) * load(density, t, j)
                store(counts, i, j, load(counts, i, j) + before * load(density, t, j))
            store(counts, states, i, beta)


@inner
def _record(series: Series, runs: Runs, run: int, log_likelihood: float) -> None:
    objective = log_likelihood
    for i in range(len(series.start_counts)):
        if not series.is_stationary:
            objective += series.start_counts[i] * math.log(runs.initial[run, i] + 5e-324)
        for j in range(len(series.start_counts)):
            objective += series.move_counts[i, j] * math.log(runs.transition[run, i, j] + 5e-324)
    objective = objective if objective > -1e300 else math.nan
    runs.history[run, runs.updates[run]] = log_likelihood
    runs.gain[run], runs.objective[run] = objective - runs.objective[run], objective


@inner
def _find_sums(series: Series, own: int, weights: Tile, table: Floats, sums: Floats) -> None:
    steps, x = (series.lengths[own] + WIDTH - 1) // WIDTH, _tile(series.x, series.firsts[own])
    _copy(series.prior_sums[own], sums)
    run_kernel(series.statistics, x, steps, table, weights, sums)


@inner
def _update_chain(
    series: Series, starts: Floats, work: Floats, vectors: Floats, initial: Floats, moves: Floats
) -> None:
    """From the expected starts, and the expected moves in `work[0]`; see `stationary.improved`."""
    counts, target, spare = work[0], work[1], work[2]
    if not series.is_stationary:
        for k in range(len(starts)):
            starts[k] += series.start_counts[k]
        normalise(starts, initial, initial)
        normalise(counts, moves, moves)
        return
    _copy(moves, target)
    _copy(starts, vectors[0])
    _start_gradient(target, vectors[0], vectors[1])
    for i in range(moves.size):
        target.flat[i] = counts.flat[i] + target.flat[i] * moves.flat[i]
    normalise(target, moves, target)
    _shorten(target, moves, starts, counts, spare, vectors[1])
    _copy(target, moves)
    _eliminate(target, initial)


@inline
def _copy(source: Floats, target: Floats) -> None:
    for i in range(source.size):
        target.flat[i] = source.flat[i]


def _each_at(arrays: tuple[np.ndarray, ...], index: int) -> tuple[Any, ...]:
    return tuple(array[index] for array in arrays)


@overload(_each_at)
def _compiled_each_at(arrays, index):  # type: ignore[no-untyped-def]
    if not len(arrays):
        return lambda arrays, index: ()
    return lambda arrays, index: (arrays[0][index],) + _each_at(arrays[1:], index)  # noqa: RUF005
