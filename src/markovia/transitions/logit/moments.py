"""What the sums of `kernels.moments` say about the log-likelihood of the moves."""

from functools import cache

import numpy as np

from markovia.checks import Floats, Integers


def sums_width(states: int, side: int) -> int:
    """The sums for each move, where `side` counts the intercept and the covariates."""
    return 1 + side + states // 2 * (side * (side + 1) // 2)


class Moments:
    """Views of the sums. Derivatives are by the score at the covariates' centre and the slopes.

    Attributes
    ----------
    counts : ndarray, (K, K)
    gradient : ndarray, (K, K, side)
    """

    def __init__(self, sums: Floats, states: int, side: int) -> None:
        self.sums, by_move = sums, sums[:-1].reshape(states, states, -1)
        self.counts, self.gradient = by_move[..., 0], by_move[..., 1 : 1 + side]
        shape = states, states, states // 2, side * (side + 1) // 2
        self._triangles = by_move[..., 1 + side :].reshape(shape)

    def information(self) -> Floats:
        """Minus the Hessian for each origin and two of its moves, (K, K, K, side, side)."""
        states, _, side = self.gradient.shape
        own, others = np.arange(states), _partners(states)
        pairs = np.zeros((states, states, states, side, side))
        pairs[:, own[:, None], others] = -self._triangles[..., _unpacking(side)]
        pairs += pairs.swapaxes(1, 2)
        pairs[:, own, own] = -pairs.sum(2)
        return pairs

    def add_at_centre(self, counts: Floats, matrix: Floats) -> None:
        """Count in these (K, K) moves, made where the transition matrix is `matrix`."""
        states, predicted = len(matrix), counts.sum(1, keepdims=True) * matrix
        self.counts += counts
        self.gradient[..., 0] += counts - predicted
        shares = np.where(2 * np.arange(1, states // 2 + 1) == states, 0.5, 1)  # met from both ends
        self._triangles[..., 0] += predicted[..., None] * matrix[:, _partners(states)] * shares


@cache
def _partners(states: int) -> Integers:
    return (np.arange(states)[:, None] + np.arange(1, states // 2 + 1)) % states


@cache
def _unpacking(side: int) -> Integers:
    """For each entry of a symmetric matrix, its place in the triangle."""
    places = np.zeros((side, side), np.int64)
    places[np.triu_indices(side)] = np.arange(side * (side + 1) // 2)
    return np.maximum(places, places.T)
