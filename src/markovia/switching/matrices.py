"""Linear algebra in place, for matrices so small that a call to BLAS would outweigh the work."""

import math

from markovia.checks import Floats
from markovia.engine.primitives.compiler import inline, inner

ROUNDING = 1e-14  # a sum this small beside its terms has lost all its digits
_SMALLEST_VARIANCE = 1e-290  # clear of the denormals, which have too few digits
_DONE, _NULL = -math.inf, math.inf  # marks for a whitened row, and for one without variance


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
def row_product(left: Floats, a: int, right: Floats, b: int) -> float:
    """``left[a] @ right[b]``."""
    total = 0.0
    for k in range(left.shape[1]):
        total += left[a, k] * right[b, k]
    return total


@inline
def abs_dot(matrix: Floats, row: int, scale: Floats) -> float:
    """``abs(matrix[row]) @ scale``: the size of the product if none of its terms cancelled."""
    total = 0.0
    for k in range(len(scale)):
        total += abs(matrix[row, k]) * scale[k]
    return total


@inline
def abs_dot_deviations(matrix: Floats, row: int, covariance: Floats) -> float:
    """`abs_dot`, with the standard deviations of `covariance` as the scale."""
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
            out[a, b] = out[b, a] = out[a, b] + row_product(half, a, outer, b)


@inner
def whiten(covariance: Floats, scale: Floats, whitener: Floats, left: Floats) -> float:
    """Find W with W V W' = I, so that W'W is the inverse of V; return log det W.

    `scale` bounds the square roots of the terms that were summed into each variance, which tells
    a small variance from rounding error in any units. If V is singular the result is infinite,
    some rows of W are zero and W'W is the Moore-Penrose inverse. `left` is room for the variances
    that the rows so far leave unexplained.
    """
    size = len(covariance)
    clear(whitener)
    for a in range(size):
        whitener[a, a], left[a] = 1.0, covariance[a, a]
        if not math.isfinite(left[a]):
            return math.nan
    log_determinant = 0.0
    for _ in range(size):
        a = _widest(left, scale)
        if left[a] <= max(ROUNDING * abs_dot(whitener, a, scale) ** 2, _SMALLEST_VARIANCE):
            left[a], log_determinant = _NULL, math.inf
            continue
        weight, left[a] = 1 / math.sqrt(left[a]), _DONE
        log_determinant += math.log(weight)
        for k in range(size):
            whitener[a, k] *= weight
        for b in range(size):
            if math.isfinite(left[b]):
                share = row_product(whitener, a, covariance, b)
                _subtract(whitener, b, share, a)
                left[b] -= share * share
    for a in range(size):
        if left[a] == _NULL:
            _project_out(whitener, a)
    return log_determinant


@inline
def _widest(left: Floats, scale: Floats) -> int:
    """The next pivot: the row with most variance left for its scale, which limits rounding."""
    widest, width = 0, -math.inf
    for a in range(len(left)):
        if math.isfinite(left[a]):
            own = left[a] / scale[a] / scale[a] if left[a] > 0 else 0.0
            if own > width:
                widest, width = a, own
    return widest


@inline
def _subtract(matrix: Floats, target: int, share: float, source: int) -> None:
    for k in range(matrix.shape[1]):
        matrix[target, k] -= share * matrix[source, k]


@inner
def _project_out(matrix: Floats, null: int) -> None:
    """Make the other rows orthogonal to this one, and then this one zero."""
    length = row_product(matrix, null, matrix, null)
    for b in range(len(matrix)):
        if b != null:
            _subtract(matrix, b, row_product(matrix, b, matrix, null) / length, null)
    _subtract(matrix, null, 1.0, null)
