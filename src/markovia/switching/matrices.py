"""Linear algebra in place, for matrices so small that a call to BLAS would outweigh the work."""

import math

from markovia.checks import Floats
from markovia.engine.compiler import inline, inner

ROUNDING = 1e-14  # a sum this small beside its terms has lost all its digits
_SMALLEST_VARIANCE = 1e-290  # clear of the denormals, which have too few digits


@inline
def copy_vector(source: Floats, target: Floats) -> None:
    for a in range(len(source)):
        target[a] = source[a]


@inline
def copy_matrix(source: Floats, target: Floats) -> None:
    for a in range(source.shape[0]):
        for b in range(source.shape[1]):
            target[a, b] = source[a, b]


@inline
def clear(matrix: Floats) -> None:
    for a in range(matrix.shape[0]):
        for b in range(matrix.shape[1]):
            matrix[a, b] = 0.0


@inline
def dot(matrix: Floats, row: int, vector: Floats) -> float:
    """``matrix[row] @ vector``."""
    total = 0.0
    for k in range(len(vector)):
        total += matrix[row, k] * vector[k]
    return total


@inline
def reach(matrix: Floats, row: int, scale: Floats) -> float:
    """``abs(matrix[row]) @ scale``: the size of the product if none of its terms cancelled."""
    total = 0.0
    for k in range(len(scale)):
        total += abs(matrix[row, k]) * scale[k]
    return total


@inline
def deviation_reach(matrix: Floats, row: int, covariance: Floats) -> float:
    """`reach`, with the standard deviations of `covariance` as the scale."""
    total = 0.0
    for k in range(len(covariance)):
        total += abs(matrix[row, k]) * math.sqrt(abs(covariance[k, k]))
    return total


@inline
def multiply(left: Floats, right: Floats, out: Floats) -> None:
    """``out = left @ right``."""
    for a in range(out.shape[0]):
        for b in range(out.shape[1]):
            total = 0.0
            for k in range(len(right)):
                total += left[a, k] * right[k, b]
            out[a, b] = total


@inner
def add_sandwich(outer: Floats, middle: Floats, half: Floats, out: Floats) -> None:
    """``out += outer @ middle @ outer.T``, kept symmetric, through ``half = outer @ middle``."""
    multiply(outer, middle, half)
    for a in range(len(out)):
        for b in range(a + 1):
            total = out[a, b]
            for k in range(len(middle)):
                total += half[a, k] * outer[b, k]
            out[a, b] = out[b, a] = total


@inner
def whiten(covariance: Floats, scale: Floats, whitener: Floats) -> float:
    """Find W with W V W' = I, so that W'W is the inverse of V; return log det W.

    `scale` bounds the square roots of the terms that were summed into each variance, which tells
    a small variance from rounding error in any units. If V is singular the result is infinite,
    some rows of W are zero and W'W is the Moore-Penrose inverse.
    """
    size = len(covariance)
    log_determinant = 0.0
    for a in range(size):
        for k in range(size):
            whitener[a, k] = 1.0 if k == a else 0.0
        variance = covariance[a, a]
        for b in range(a):
            if whitener[b, b] > 0:
                factor = 0.0  # the Cholesky factor's entry (a, b)
                for k in range(b + 1):
                    factor += whitener[b, k] * covariance[a, k]
                for k in range(b + 1):
                    whitener[a, k] -= factor * whitener[b, k]
                variance -= factor * factor
        if not math.isfinite(variance):
            return math.nan
        if variance > max(ROUNDING * reach(whitener, a, scale) ** 2, _SMALLEST_VARIANCE):
            weight = 1 / math.sqrt(variance)
            log_determinant += math.log(weight)
        else:
            weight = -1.0  # the row is a null vector of V, marked by its negative diagonal
            log_determinant = math.inf
        for k in range(a + 1):
            whitener[a, k] *= weight
    if log_determinant == math.inf:
        _project_out_null_rows(whitener)
    return log_determinant


@inner
def _project_out_null_rows(whitener: Floats) -> None:
    size = len(whitener)
    # A row changes no later row's diagonal, so the marks last until they are read.
    for a in range(size):
        if whitener[a, a] < 0:
            length = dot(whitener, a, whitener[a])
            for b in range(size):
                if b != a:
                    share = dot(whitener, b, whitener[a]) / length
                    for k in range(size):
                        whitener[b, k] -= share * whitener[a, k]
            for k in range(size):
                whitener[a, k] = 0.0
