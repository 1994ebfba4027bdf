"""Where a chain spends its time in the long run, and fitting a chain that starts there."""

import math

import numpy as np

from markovia import simplex
from markovia.checks import Floats
from markovia.components.parameter import Parameter
from markovia.engine.primitives.uncounted import compiled, inner
from markovia.simplex import normalise


def stationary(transition: Floats) -> Floats:
    """The distribution π with π A = π."""
    if np.count_nonzero(transition) == transition.size:
        return any_stationary(transition)
    shares, states = np.zeros(len(transition)), _recurrent(transition > 0)
    shares[states] = any_stationary(transition[np.ix_(states, states)])
    return shares


def any_stationary(transition: Floats) -> Floats:
    """A distribution π with π A = π, without the check that it is the only one."""
    eliminate(transition.copy(), shares := np.zeros(len(transition)))
    return shares


def is_irreducible(allowed: np.ndarray) -> bool:
    """Whether the allowed moves lead from every state to every other."""
    return bool(allowed.all() or not _classes(allowed).any())


def start_counts(transition: Floats, starts: Floats) -> Floats:
    """What the starts add to the counts of moves, if they come from the stationary law π.

    That is the transition times the gradient of Σ starts · log π in it. A row keeps its sum, so its
    gradient is shifted until the least entry is zero.
    """
    gradient = transition.copy()
    _start_gradient(gradient, starts.copy(), np.empty(len(starts)))
    return gradient * transition


def improved(transition: Floats, starts: Floats, moves: Floats, held: np.ndarray | None) -> Floats:
    """A matrix under which these counts are more likely, if the chain starts from its long run.

    There is no closed form. The `start_counts` join the moves, and the step that these suggest is
    halved until it gains. The `held` entries keep their values.
    """
    target = simplex.normalised(moves + start_counts(transition, starts), transition)
    if held is not None:
        target = Parameter(transition, "simplex").kept_in(target, held)
    _shorten(target, transition, starts, moves, np.empty(moves.shape), np.empty(len(starts)))
    return target


@inner
def improve(transition: Floats, starts: Floats, moves: Floats, work: Floats) -> None:
    """`improved`, in place and with no entry held. `work` has shape (2 K + 2, K)."""
    states = len(starts)
    target, values, shares = work[:states], work[-2], work[-1]
    for i in range(states):
        values[i] = starts[i]
        for j in range(states):
            target[i, j] = transition[i, j]
    _start_gradient(target, values, shares)
    for i in range(states):
        for j in range(states):
            target[i, j] = moves[i, j] + target[i, j] * transition[i, j]
    normalise(target, transition, target)
    _shorten(target, transition, starts, moves, work[states:-2], shares)
    normalise(target, transition, transition)


@compiled
def _start_gradient(reduced: Floats, values: Floats, shares: Floats) -> None:
    """Turn a transition into the gradient, π v', where (I - A) v = starts / π - Σ starts.

    `values` comes with the starts. The equation is solved in the order of `eliminate`.
    """
    states, total = len(values), 0.0
    eliminate(reduced, shares)
    for i in range(states):
        total += values[i]
    for i in range(states):
        values[i] = values[i] / max(shares[i], 1e-250) - total
    for last in range(states - 1, 0, -1):
        values[last] /= reduced[last, last] + 1e-13
        for i in range(last):
            values[i] += reduced[i, last] * values[last]
    values[0] = least = 0.0
    for state in range(1, states):
        for j in range(state):
            values[state] += reduced[state, j] / reduced[state, state] * values[j]
        least = min(least, values[state])
    for i in range(states):
        for j in range(states):
            reduced[i, j] = shares[i] * (values[j] - least)


@compiled
def _shorten(
    target: Floats, origin: Floats, starts: Floats, moves: Floats, work: Floats, shares: Floats
) -> None:
    """Move `target` towards `origin` until it scores at least as much."""
    states, bar = len(starts), 0.0
    for attempt in range(32):  # the first scores the origin
        for i in range(states):
            for j in range(states):
                work[i, j] = target[i, j] if attempt else origin[i, j]
        score = 0.0
        for i in range(states):
            for j in range(states):
                score += moves[i, j] * math.log(work[i, j]) if moves[i, j] > 1e-300 else 0.0
        eliminate(work, shares)
        for i in range(states):
            score += starts[i] * math.log(shares[i]) if starts[i] > 1e-300 else 0.0
        if not attempt:
            bar = score
            continue
        if score >= bar:
            return
        for i in range(states):
            for j in range(states):
                target[i, j] = (target[i, j] + origin[i, j]) / 2 if attempt < 31 else origin[i, j]


@compiled
def eliminate(moves: Floats, shares: Floats) -> None:
    """Remove the states one by one, after Grassmann, Taksar and Heyman.

    Nothing is subtracted, so even a chain that moves once in 1e200 steps keeps all its digits. Each
    row is left with the moves of its state when that was removed, and their total on the diagonal.
    """
    for last in range(len(moves) - 1, 0, -1):
        leaving = 1e-308
        for j in range(last):
            leaving += moves[last, j]
        moves[last, last] = leaving
        for i in range(last):
            for j in range(last):
                moves[i, j] += moves[i, last] * (moves[last, j] / leaving)
    shares[0] = 1.0
    for state in range(1, len(moves)):
        arriving, leaving = 0.0, moves[state, state]
        for i in range(state):
            arriving += shares[i] * moves[i, state]
        for i in range(state):
            shares[i] *= leaving / (arriving + leaving)
        shares[state] = arriving / (arriving + leaving)


def _classes(allowed: np.ndarray) -> np.ndarray:
    """For each state, the number of its class of states that can reach each other."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(allowed, connection="strong")[1]


def _recurrent(allowed: np.ndarray) -> np.ndarray:
    """The states of the one class that the chain never leaves."""
    classes = _classes(allowed)
    leaks = (allowed & (classes[:, None] != classes)).any(1)
    closed = [np.flatnonzero(classes == c) for c in np.setdiff1d(classes, classes[leaks])]
    if len(closed) > 1:
        first, second = sorted(states.tolist() for states in closed)[:2]
        raise ValueError(
            "transition has no unique stationary distribution, since the chain never leaves "
            f"states {first} nor {second}; allow a move between them"
        )
    return closed[0]
