"""What follows from one matrix of rates."""

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, as_numbers, frozen, require
from markovia.engine.component_kernels import CompiledKernels
from markovia.transitions.continuous import kernels
from markovia.transitions.continuous.workspace import LOG_RATE, table_of_moves

MOST_STATES = 64
_RARELY = 2.0**-70  # the chance that the alarm of `time_within` rings at all


def as_rates(rates: ArrayLike) -> Floats:
    """Checked, with zeros on the diagonal."""
    given = as_numbers("rates", rates)
    if given.ndim != 2 or not 0 < len(given) == given.shape[1]:
        raise ValueError(f"rates has shape {given.shape}; give (states, states)")
    if len(given) > MOST_STATES:
        raise ValueError(f"rates has {len(given):,} states; use at most {MOST_STATES}")
    is_stay = np.eye(len(given), dtype=bool)
    require("rates", given, is_stay | (given >= 0), "a rate cannot be negative")
    require("rates", given, given <= 1e100, "use a shorter unit of time")
    jumps = np.where(is_stay, 0, given)
    is_valid = (given == 0) | np.isclose(given, -jumps.sum(1, keepdims=True), 1e-3, 0)
    require("rates", given, ~is_stay | is_valid, "make it zero, or minus the rest of its row")
    return jumps


def with_diagonal(jumps: Floats) -> Floats:
    """The generator Q, whose rows sum to zero, from (..., K, K) rates with a diagonal of zeros."""
    return jumps - jumps.sum(-1, keepdims=True) * np.eye(jumps.shape[-1])


def closure(jumps: np.ndarray) -> np.ndarray:
    """Which states each can lead to, itself included, by these (K, K) jumps."""
    found = jumps | np.eye(len(jumps), dtype=bool)
    for _ in range(len(jumps).bit_length()):
        found = found @ found
    return found


def kernels_of(moves: Floats, scores: Floats) -> CompiledKernels:
    """From a `table_of_moves`, and each jump's central log rate and slopes."""
    table, side = moves.copy(), scores.shape[1]
    table[: len(scores), LOG_RATE:] = scores
    states, size = map(int, table[-1, :2])
    plain = kernels.matrices if size == states else None  # a density may be above one
    functions = kernels.log_matrices, kernels.moments
    return CompiledKernels(*functions, frozen(table), states**2, side * (side + 1), plain)


def exponential(jumps: Floats, interval: float) -> Floats:
    """exp(Q · interval), with shape (K, K)."""
    moves = table_of_moves(jumps > 0, np.zeros(len(jumps), bool), np.empty(0))
    found = kernels_of(moves, np.log(jumps[jumps > 0])[:, None])
    return np.exp(found.log_values(np.array([[interval, 0.0]]))).reshape(jumps.shape)


def time_within(jumps: Floats, horizon: float) -> Floats:
    """From each state, the expected time in each before the horizon, with shape (K, K).

    An alarm that rings very rarely, and then freezes the chain, catches it in each state in
    proportion to the time spent there. That makes the integral one more exponential.
    """
    states = len(jumps)
    if not horizon:
        return np.zeros(jumps.shape)
    alarmed = np.zeros((2 * states, 2 * states))
    alarmed[:states] = np.hstack([jumps * horizon, _RARELY * np.eye(states)])
    return exponential(alarmed, 1.0)[:states, states:] * (horizon / _RARELY)


def time_for_ever(jumps: Floats) -> Floats:
    """`time_within` without a horizon. It is infinite in a state that is never left for good."""
    leads = closure(jumps > 0)
    is_transient = (leads & ~leads.T).any(1)
    times, both = np.where(leads, np.inf, 0.0), np.ix_(is_transient, is_transient)
    times[both] = np.linalg.inv(-with_diagonal(jumps)[both]) * leads[both]
    return times
