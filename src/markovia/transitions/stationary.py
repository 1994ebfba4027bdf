"""Where a chain spends its time in the long run, and fitting a chain that starts there."""

import math

import numpy as np

from markovia import simplex
from markovia.checks import Floats
from markovia.engine.primitives.compiler import compiled


def stationary(transition: Floats) -> Floats:
    """The distribution π with π A = π."""
    shares = np.zeros(len(transition))
    if np.count_nonzero(transition) == transition.size:
        _eliminate(transition.copy(), shares)
        return shares
    states = _recurrent(transition > 0)
    _eliminate(transition[np.ix_(states, states)].copy(), part := np.zeros(len(states)))
    shares[states] = part
    return shares


def start_gradient(transition: Floats, initial: Floats, starts: Floats) -> Floats:
    """The gradient of Σ starts · log π in the matrix whose stationary law π is `initial`.

    A row keeps its sum, so its gradient is shifted until the least entry is zero.
    """
    fundamental = (1 + 1e-13) * np.eye(len(initial)) - transition + initial
    potential = np.linalg.solve(fundamental, starts / np.maximum(initial, 1e-300))
    return np.outer(initial, potential - potential.min())


def improved(transition: Floats, initial: Floats, starts: Floats, moves: Floats) -> Floats:
    """A matrix under which these counts are more likely, if `initial` is its stationary law.

    There is no closed form. The starts' gradient is turned into extra counts, and the step that
    these suggest is halved until it gains.
    """
    gradient = start_gradient(transition, initial, starts)
    target = simplex.normalised(moves + transition * gradient, transition)
    before = _score(starts, moves, initial, transition.copy())
    for _ in range(30):
        if _score(starts, moves, stationary(target), target) >= before:
            return target
        target = (target + transition) / 2
    return transition


@compiled
def _score(starts: Floats, moves: Floats, initial: Floats, transition: Floats) -> float:
    total = 0.0
    for i in range(len(starts)):
        total += starts[i] * math.log(initial[i]) if starts[i] > 1e-300 else 0.0
        for j in range(len(starts)):
            total += moves[i, j] * math.log(transition[i, j]) if moves[i, j] > 1e-300 else 0.0
    return total


@compiled
def _eliminate(moves: Floats, shares: Floats) -> None:
    """Remove the states one by one, after Grassmann, Taksar and Heyman.

    Nothing is subtracted, so even a chain that moves once in 1e200 steps keeps all its digits.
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


def _recurrent(allowed: np.ndarray) -> np.ndarray:
    """The states of the one class that the chain never leaves."""
    from scipy.sparse.csgraph import connected_components

    classes = connected_components(allowed, connection="strong")[1]
    leaks = (allowed & (classes[:, None] != classes)).any(1)
    closed = [np.flatnonzero(classes == c) for c in np.setdiff1d(classes, classes[leaks])]
    if len(closed) > 1:
        first, second = sorted(states.tolist() for states in closed)[:2]
        raise ValueError(
            "transition has no unique stationary distribution, since the chain never leaves "
            f"states {first} nor {second}; allow a move between them"
        )
    return closed[0]
