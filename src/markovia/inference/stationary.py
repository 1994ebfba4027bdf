"""Where a chain spends its time in the long run."""

import numpy as np

from markovia.checks import Floats


def stationary(transition: Floats) -> Floats:
    """The distribution π with π A = π.

    States are eliminated one by one, after Grassmann, Taksar and Heyman. Nothing is subtracted, so
    even a chain that moves once in 1e200 steps keeps all its digits.
    """
    states = _recurrent(transition)
    moves = transition[np.ix_(states, states)]
    leaving = np.ones(len(states))
    for last in range(len(states) - 1, 0, -1):
        leaving[last] = max(moves[last, :last].sum(), 1e-308)
        moves[:last, :last] += np.outer(moves[:last, last], moves[last, :last] / leaving[last])
    shares = np.ones(len(states))
    for state in range(1, len(states)):
        shares[state] = shares[:state] @ moves[:state, state]
        shares[:state] *= leaving[state]
        shares[: state + 1] /= shares[: state + 1].sum()
    result = np.zeros(len(transition))
    result[states] = shares
    return result


def _recurrent(transition: Floats) -> np.ndarray:
    """The states of the one class that the chain never leaves."""
    allowed = transition > 0
    if allowed.all():
        return np.arange(len(transition))
    from scipy.sparse.csgraph import connected_components

    classes = connected_components(allowed, connection="strong")[1]
    leaks = (allowed & (classes[:, None] != classes)).any(1)
    closed = [np.flatnonzero(classes == c) for c in np.setdiff1d(classes, classes[leaks])]
    if len(closed) > 1:
        first, second = sorted(states.tolist() for states in closed)[:2]
        raise ValueError(
            f"transition has no unique stationary distribution, since the chain never leaves "
            f"states {first} nor {second}; allow a move between them"
        )
    return closed[0]
