"""Weighted least squares for several states that may share some unknowns.

Elimination judges each pivot against its own column, so units do not matter, and it passes over a
column that the earlier ones explain.
"""

import numpy as np

from markovia.checks import Floats, Integers
from markovia.emissions.gaussian.matrices import whiteners
from markovia.emissions.regression.kernels import complete, count_regressors
from markovia.engine.primitives.compiler import compiled, inner
from markovia.simplex import FAINTEST

OWN, SHARED, HELD = range(3)

_DEPENDENT = 1e-12  # the share of a column's square below which the rest is rounding


@inner
def update(table: Floats, sums: Floats, settings: Floats) -> bool:
    """New coefficients at the present variances, then new variances. Each raises the likelihood.

    The settings have a row for each state. It tells whether the intercept, each coefficient and the
    variance are the state's own, shared or held, and ends with the floor under the variance.
    """
    states, count = len(table), count_regressors(table)
    centre, shift = table[0, 3 + count :], np.zeros(count + 2)
    centred = True  # whether the intercepts can follow whatever the slopes do
    for k in range(states):
        for c in range(count):
            centred &= settings[k, 0] <= settings[k, 1 + c]
    for c in range(count):
        shift[1 + c] = 0.0 if centred else centre[c]
    steps, squares = _solve(sums, settings[:, :-2], table[:, -1], shift)
    all_squares = all_weight = 0.0
    for k in range(states):
        all_squares += squares[k]
        all_weight += sums[k, 0]
    for k in range(states):
        table[k, -2] += steps[k, 0]
        for c in range(count):
            table[k, 3 + c] += steps[k, 1 + c]
            table[k, -2] -= steps[k, 1 + c] * (centre[c] - shift[1 + c])
        role = settings[k, -2]
        square, weight = (squares[k], sums[k, 0]) if role == OWN else (all_squares, all_weight)
        if role != HELD and weight > FAINTEST:
            table[k, -1] = max(square / weight, settings[k, -1])
    return complete(table)


def joint_steps(products: Floats, covariances: Floats, roles: Integers) -> Floats:
    """Generalised least squares for D correlated responses: the steps, (K, D, 1 + C).

    `products` are those of (1, regressors, residuals) with itself. `roles` has the steps' shape.
    """
    states, columns, size = roles.shape
    squares, crossed = products[:, :size, :size], products[:, size:, :size]
    if (roles == roles[:, :1]).all() and SHARED not in roles:
        # Where all responses have the same regressors, their correlation does not matter.
        squares, crossed = squares.repeat(columns, 0), crossed.reshape(-1, size)
    else:
        whitener = whiteners(covariances)
        precisions = whitener.mT @ whitener
        squares = np.array([*map(np.kron, precisions, squares)])
        crossed = (precisions @ crossed).reshape(states, -1)
    equations = np.zeros((len(crossed), *(crossed.shape[1] + 1,) * 2))
    equations[:, :-1, :-1], equations[:, -1, :-1] = squares, crossed
    flat = equations.reshape(len(equations), -1)
    return _plain_steps(flat, roles.reshape(crossed.shape)).reshape(roles.shape)


@compiled
def _plain_steps(sums: Floats, roles: Integers) -> Floats:
    return _solve(sums, roles, np.ones(len(sums)), np.zeros(roles.shape[1] + 1))[0]


@inner
def _solve(
    sums: Floats, roles: np.ndarray, variances: Floats, shift: Floats
) -> tuple[Floats, Floats]:
    """The steps, (K, 1 + C), that most reduce the squares over the variances; and those squares.

    `sums` comes from `kernels.moments`. The intercept's step applies where the regressors are
    `shift` below the centre.
    """
    states, last = len(sums), roles.shape[1]
    side = last + 1
    products = np.empty((states + 1, side, side))  # the last is for what the states share
    sizes, solved = np.zeros((states + 1, side)), np.zeros((states + 1, side))
    for i in range(side * side):
        products[states, i // side, i % side] = 0.0
    for k in range(states):
        for i in range(side):
            for j in range(i + 1):
                entry = sums[k, i * side + j] + shift[j] * sums[k, i * side]
                entry += shift[i] * (sums[k, j * side] + shift[j] * sums[k, 0])
                products[k, i, j] = products[k, j, i] = entry
            sizes[k, i] = products[k, i, i]
            sizes[states, i] += sizes[k, i] * (variances[0] / variances[k])
        _eliminate(products[k], sizes[k], roles[k], OWN, solved[k])
        for i in range(side):
            for j in range(side):
                products[states, i, j] += products[k, i, j] * (variances[0] / variances[k])
    _eliminate(products[states], sizes[states], roles[0], SHARED, solved[states])

    steps, squares = np.zeros((states, last)), np.empty(states)
    for k in range(states):
        squares[k] = products[k, last, last]
        for i in range(last):
            steps[k, i] += products[k, i, last] if solved[k, i] else 0.0
        for j in range(last):
            if solved[states, j]:
                step = steps[k, j] = products[states, j, last]
                squares[k] -= 2 * step * products[k, j, last]
                for i in range(last):
                    if solved[k, i]:
                        steps[k, i] -= products[k, i, j] * step
                    elif solved[states, i]:
                        squares[k] += products[states, i, last] * products[k, i, j] * step
        # If the mean moved far, the subtraction cancels and may leave only rounding error.
        squares[k] = max(squares[k], 1e-15 * sizes[k, last])
    return steps, squares


@inner
def _eliminate(matrix: Floats, sizes: Floats, roles: Integers, role: int, solved: Floats) -> None:
    """Gauss-Jordan elimination of the unknowns that have this role."""
    for p in range(len(roles)):
        pivot = matrix[p, p]
        if roles[p] == role and pivot > max(_DEPENDENT * sizes[p], FAINTEST):
            solved[p] = 1.0
            for j in range(len(matrix)):
                matrix[p, j] /= pivot
            for i in range(len(matrix)):
                factor = matrix[i, p] if i != p else 0.0
                for j in range(len(matrix)):
                    matrix[i, j] -= factor * matrix[p, j]
