"""The algebra of full covariances, compiled, since NumPy takes longer to call than to do it."""

import math

import numpy as np

from markovia.checks import Floats
from markovia.emissions.gaussian.full import count_columns
from markovia.engine.primitives.compiler import compiled, inner
from markovia.simplex import FAINTEST

RELATIVE_FLOOR = 1e-12  # of a variance, below which rounding decides


def whiteners(covariances: Floats) -> Floats:
    """Lower triangular W with W Σ W' = I, for a stack of positive definite Σ."""
    found = np.array(covariances, order="C")
    if not _whiten_all(found):
        raise np.linalg.LinAlgError("a covariance is not positive definite")
    return found


def table(means: Floats, covariances: Floats) -> Floats:
    """The kernels' table for (K, D) means and (K, D, D) covariances."""
    states, columns = means.shape
    rows = np.empty((states, columns + 1 + 2 * columns**2))
    rows[:, :columns], rows[:, -(columns**2) :] = means, covariances.reshape(states, -1)
    if not complete(rows):
        raise np.linalg.LinAlgError("a covariance is not positive definite")
    return rows


@compiled
def complete(table: Floats) -> bool:
    """Derive a table's peaks and whiteners from its covariances, if these are definite."""
    columns, factors = count_columns(table), _covariances_in(table)
    if not _whiten_all(factors):
        return False
    for k in range(len(table)):
        table[k, columns] = -columns * math.log(2 * math.pi) / 2
        for i in range(columns):
            table[k, columns] += math.log(factors[k, i, i])
            for j in range(columns):
                table[k, columns + 1 + i * columns + j] = factors[k, i, j]
    return True


@inner
def update(table: Floats, sums: Floats, settings: Floats) -> bool:
    """The M-step where no floor binds. The settings: each column's floor, then whether tied."""
    states, columns = len(table), count_columns(table)
    moments, rows = sums.reshape((states, columns + 1, columns + 4)), np.empty(states)
    for k in range(states):
        rows[k] = sums[k, 0]
    shifts = mean_shifts(moments)
    found = covariances_about(moments, shifts, rows, _covariances_in(table), settings[0, -1] > 0)
    for k in range(states):
        for i in range(columns):
            table[k, i] += shifts[k, i]
            for j in range(columns):
                table[k, (i - columns) * columns + j] = found[k, i, j]
            found[k, i, i] -= settings[0, i] + RELATIVE_FLOOR * found[k, i, i]
    return _factor_all(found) and complete(table)


@inner
def _covariances_in(table: Floats) -> Floats:
    columns = count_columns(table)
    covariances = np.empty((len(table), columns, columns))
    for k in range(len(table)):
        for i in range(columns):
            for j in range(columns):
                covariances[k, i, j] = table[k, (i - columns) * columns + j]
    return covariances


def are_definite(matrices: Floats) -> bool:
    """Whether all of a stack are positive definite."""
    return _factor_all(np.array(matrices, order="C"))


@compiled
def _factor_all(matrices: Floats) -> bool:
    is_definite = True
    for k in range(len(matrices)):
        is_definite &= _factor(matrices[k])
    return is_definite


@compiled
def _whiten_all(matrices: Floats) -> bool:
    row = np.empty(matrices.shape[1])
    for k in range(len(matrices)):
        matrix = matrices[k]
        if not _factor(matrix):
            return False
        for i in range(len(row)):  # forward substitution, a row of the inverse at a time
            for j in range(len(row)):
                row[j] = i == j
            for p in range(i):
                share, earlier = matrix[i, p], matrix[p]
                for j in range(p + 1):
                    row[j] -= share * earlier[j]
            pivot = matrix[i, i]
            for j in range(len(row)):
                matrix[i, j] = row[j] / pivot
    return True


@inner
def _factor(matrix: Floats) -> bool:
    """Put the Cholesky factor in the lower triangle, or return False.

    Its transpose is worked out in the upper one, where the loops run along rows.
    """
    size = len(matrix)
    for i in range(size):
        row = matrix[i, i:]
        for p in range(i):
            share, earlier = matrix[p, i], matrix[p, i:]
            for j in range(size - i):
                row[j] -= share * earlier[j]
        if not 0 < row[0] < math.inf:
            return False
        pivot = math.sqrt(row[0])
        for j in range(size - i):
            matrix[i + j, i] = row[j] = row[j] / pivot
    return True


@compiled
def mean_shifts(sums: Floats) -> Floats:
    """The best change of each mean, (K, D), from (K, D + 1, D + 4) moments about it."""
    shifts = np.zeros((len(sums), sums.shape[1] - 1))
    for k in range(len(sums)):
        for i in range(shifts.shape[1] if sums[k, 0, 0] > FAINTEST else 0):
            shifts[k, i] = sums[k, 1 + i, 0] / sums[k, 0, 0]
    return shifts


def hold_means(shifts: Floats, covariances: Floats, held: np.ndarray) -> None:
    """Zero the shifts of the `held` means, and correct the others by regression on them."""
    for k in np.flatnonzero(held.any(1)):
        own = held[k]
        slopes = np.linalg.solve(covariances[k][np.ix_(own, own)], covariances[k][own])
        shifts[k] = np.where(own, 0, shifts[k] - shifts[k, own] @ slopes)


@compiled
def covariances_about(
    sums: Floats, shifts: Floats, rows: Floats, covariances: Floats, tied: bool
) -> Floats:
    """Covariances about the shifted means, before any floor. Unchanged where `rows` is zero."""
    states, columns = shifts.shape
    squares, weights = np.zeros(covariances.shape), np.zeros(states)
    for k in range(states):
        shared = 0 if tied else k
        weights[shared] += rows[k]
        for i in range(columns):
            left = sums[k, 1 + i, 0] - sums[k, 0, 0] * shifts[k, i]  # zero if the shift is free
            for j in range(i + 1):
                moved = shifts[k, i] * sums[k, 1 + j, 0] + left * shifts[k, j]
                squares[shared, i, j] += sums[k, 1 + i, 1 + j] - moved
            # If the mean moved far, the subtraction cancels and may leave only rounding error.
            squares[shared, i, i] += 2e-15 * columns * sums[k, 1 + i, 1 + i]
    for k in range(states - 1, -1, -1):  # the first goes last, since it may hold the sum of all
        shared = 0 if tied else k
        for i in range(columns):
            for j in range(i + 1):
                found = squares[shared, i, j] / weights[shared]
                found = found if weights[shared] > FAINTEST else covariances[k, i, j]
                squares[k, i, j] = squares[k, j, i] = found
    return squares
