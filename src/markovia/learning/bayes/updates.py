"""Draws of the parameters that have conjugate priors, given the statistics of a path.

All work in place on the vector of `flat`. An emission's draws also rewrite the table that its
kernels read, so that the next sweep needs no Python.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from markovia.checks import Floats
from markovia.emissions import Binomial, Exponential, Poisson
from markovia.emissions.gaussian import diagonal, matrices
from markovia.engine.kernels.lookup import padded
from markovia.engine.primitives import uncounted
from markovia.engine.primitives.compiler import inner

HAS_MATRICES = False  # bound to true for full covariances, which others need not wait to compile
LEAST = 1e-50  # of a drawn probability or rate, which must not rule anything out by underflowing

# The families that have such draws.
DIAGONAL, FULL, POISSON, EXPONENTIAL, BINOMIAL, SYMBOLS, LOG_SYMBOLS = range(7)

_complete_poisson, _complete_binomial = Poisson._formulas.complete, Binomial._formulas.complete
_complete_exponential, _padded = Exponential._formulas.complete, inner(padded)


class Hyperparameters(NamedTuple):
    """Two for each entry of the vector, in the order of its prior's fields.

    Dirichlet entries have only the first. An inverse Wishart has its degrees of freedom in the
    first and its scale in the second.
    """

    is_drawn: np.ndarray
    first: Floats
    second: Floats
    extras: Floats  # see `Block`


class Block(NamedTuple):
    """An emission, or one part of it. All but the sizes are places in flat arrays."""

    family: int
    states: int
    columns: int  # or symbols
    values: int  # of its first parameter
    table: int
    table_end: int
    sums: int
    spreads: int = 0  # of a Gaussian's second parameter
    pool: int = -1  # the axis along which a Gaussian shares its spread
    extras: int = 0  # a Gaussian's floors and then, if it is full, its means' prior precisions


@uncounted.inner
def draw_dirichlet(
    rng: Generator, values: Floats, concentrations: Floats, is_drawn: np.ndarray, counts: Floats
) -> None:
    """One row, whose drawn entries keep their total. Small shapes need the logarithms."""
    room, top, total, in_logs = 1.0, -math.inf, 0.0, False
    for i in range(len(values)):
        in_logs |= is_drawn[i] and concentrations[i] + counts[i] < 1
    for i in range(len(values)):
        if is_drawn[i]:
            shape = concentrations[i] + counts[i]
            values[i] = _log_gamma(rng, shape) if in_logs else rng.standard_gamma(shape)
            top = max(top, values[i])
        else:
            room -= values[i]
    for i in range(len(values)):
        if is_drawn[i]:
            values[i] = max(math.exp(values[i] - top) if in_logs else values[i], LEAST)
            total += values[i]
    for i in range(len(values)):
        if is_drawn[i]:
            values[i] *= max(room, LEAST) / total


@inner
def draw_beta(rng: Generator, alpha: float, beta: float) -> float:
    """A probability that is neither zero nor one."""
    odds = math.exp(_log_gamma(rng, beta) - _log_gamma(rng, alpha))
    return min(max(1 / (1 + odds), LEAST), 1 - 2.0**-53)


@inner
def _log_gamma(rng: Generator, shape: float) -> float:
    """The logarithm of a gamma variable."""
    if shape >= 1:
        return math.log(rng.standard_gamma(shape))
    return math.log(rng.standard_gamma(shape + 1)) + math.log1p(-rng.random()) / shape


@uncounted.inner
def draw_emission(
    rng: Generator, b: Block, values: Floats, prior: Hyperparameters, table: Floats, sums: Floats
) -> None:
    """One block, given its own table, and the sums from where its own begin; both are flat."""
    if b.family == DIAGONAL:
        _draw_diagonal(rng, b, values, prior, table, sums)
    elif HAS_MATRICES and b.family == FULL:
        _draw_covariances(rng, b, values, prior, sums)
        _draw_mean_vectors(rng, b, values, prior, table, sums)
    elif b.family >= SYMBOLS:
        _draw_symbols(rng, b, values, prior, table, sums)
    else:
        _draw_rates(rng, b, values, prior, table, sums)


@inner
def _draw_rates(
    rng: Generator, b: Block, values: Floats, prior: Hyperparameters, table: Floats, sums: Floats
) -> None:
    """Rates and chances. Each entry's sums begin with its rows, and then the total of these."""
    entries = table.reshape(b.states * b.columns, -1)
    for n in range(len(entries)):
        at = b.values + n
        if not prior.is_drawn[at]:
            continue
        first, second = prior.first[at], prior.second[at]
        if b.family == BINOMIAL:
            values[at] = draw_beta(rng, first + sums[3 * n + 1], second + sums[3 * n + 2])
        else:
            rows, total = sums[2 * n], sums[2 * n + 1]
            events, exposure = (total, rows) if b.family == POISSON else (rows, total)
            values[at] = max(rng.standard_gamma(first + events), LEAST) / (second + exposure)
        entries[n, 0] = values[at]
    if b.family == BINOMIAL:
        _complete_binomial(entries)
    elif b.family == POISSON:
        _complete_poisson(entries)
    else:
        _complete_exponential(entries)


@inner
def _draw_symbols(
    rng: Generator, b: Block, values: Floats, prior: Hyperparameters, table: Floats, sums: Floats
) -> None:
    counts = np.empty(b.columns)
    for k in range(b.states):
        row = slice(b.values + k * b.columns, b.values + (k + 1) * b.columns)
        for m in range(b.columns):
            counts[m] = sums[m * _padded(b.states) + k]
        draw_dirichlet(rng, values[row], prior.first[row], prior.is_drawn[row], counts)
        for m, share in enumerate(values[row]):
            table[m * b.states + k] = share if b.family == SYMBOLS else math.log(share)


@inner
def _draw_diagonal(
    rng: Generator, b: Block, values: Floats, prior: Hyperparameters, table: Floats, sums: Floats
) -> None:
    """Variances given the means, about which the sums were taken, and then means given those.

    A variance below its floor is refused, which cuts off the prior there.
    """
    size = b.states * b.columns
    pooled = np.zeros((size, 3))  # for each variance: its rows, their squares and its floor
    for n in range(size):
        own = _variance_of(b, n)
        pooled[own, 0] += sums[3 * n]
        pooled[own, 1] += sums[3 * n + 2]
        pooled[own, 2] = prior.extras[b.extras + n % b.columns]
    for own in range(_variance_of(b, size - 1) + 1):
        at = b.spreads + own
        if prior.is_drawn[at]:
            gamma = max(rng.standard_gamma(prior.first[at] + pooled[own, 0] / 2), LEAST)
            variance = (prior.second[at] + pooled[own, 1] / 2) / gamma
            if pooled[own, 2] <= variance < math.inf:
                values[at] = variance
    entries = table.reshape(size, -1)
    for n in range(size):
        at, variance = b.values + n, values[b.spreads + _variance_of(b, n)]
        if prior.is_drawn[at]:
            spread = 1 / (1 / prior.second[at] + sums[3 * n] / variance)
            pull = (prior.first[at] - values[at]) / prior.second[at] + sums[3 * n + 1] / variance
            values[at] += spread * pull + math.sqrt(spread) * rng.standard_normal()
        entries[n, 0], entries[n, 3] = values[at], variance
    diagonal.complete(entries)


@inner
def _variance_of(b: Block, mean: int) -> int:
    """The number of the variance that goes with a mean."""
    return mean % b.columns if b.pool == 0 else mean // b.columns if b.pool == 1 else mean


@inner
def _draw_covariances(
    rng: Generator, b: Block, values: Floats, prior: Hyperparameters, sums: Floats
) -> None:
    """Given the means, by Bartlett's decomposition. One that is below the floor is refused."""
    d = b.columns
    moments = sums[: b.states * (d + 1) * (d + 4)].reshape(b.states, d + 1, d + 4)
    for own in range(1 if b.pool == 0 else b.states):
        at = b.spreads + own * d * d
        if not prior.is_drawn[at]:
            continue
        degrees, scatter = prior.first[at], _matrix(prior.second, at, d)
        for k in range(own, b.states if b.pool == 0 else own + 1):
            degrees += moments[k, 0, 0]
            for i in range(d):
                for j in range(d):
                    scatter[i, j] += moments[k, 1 + max(i, j), 1 + min(i, j)]
        bartlett = np.zeros((d, d))
        for i in range(d):
            bartlett[i, i] = math.sqrt(2 * rng.standard_gamma((degrees - i) / 2))
            for j in range(i):
                bartlett[i, j] = rng.standard_normal()
        is_valid = _whiten(scatter)
        root = _product(bartlett, scatter)
        precision = _product(root, root)
        is_valid &= _whiten(precision)
        covariance = _product(precision, precision)
        above = covariance.copy()
        for i in range(d):
            above[i, i] -= prior.extras[b.extras + i] + matrices.RELATIVE_FLOOR * covariance[i, i]
        for n in range(d * d if is_valid and _whiten(above) else 0):
            values[at + n] = covariance[n // d, n % d]


@inner
def _draw_mean_vectors(
    rng: Generator, b: Block, values: Floats, prior: Hyperparameters, table: Floats, sums: Floats
) -> None:
    """Given the covariances. This also writes the table."""
    d, rows = b.columns, table.reshape(b.states, -1)
    moments = sums[: b.states * (d + 1) * (d + 4)].reshape(b.states, d + 1, d + 4)
    for k in range(b.states):
        at, spread = b.values + k * d, b.spreads + (0 if b.pool == 0 else k * d * d)
        if prior.is_drawn[at]:
            whitener = _matrix(values, spread, d)
            _whiten(whitener)
            precision, pull = _product(whitener, whitener), np.zeros(d)
            joint = _matrix(prior.extras, b.extras + d + k * d * d, d)
            for i in range(d):
                for j in range(d):
                    pull[i] += joint[i, j] * (prior.first[at + j] - values[at + j])
                    pull[i] += precision[i, j] * moments[k, 1 + j, 0]
                    joint[i, j] += moments[k, 0, 0] * precision[i, j]
            for i in range(d if _whiten(joint) else 0):
                white = rng.standard_normal()
                for j in range(d):
                    white += joint[i, j] * pull[j]
                for j in range(d):
                    values[at + j] += joint[i, j] * white
        for i in range(d):
            rows[k, i] = values[at + i]
        for n in range(d * d):
            rows[k, n - d * d] = values[spread + n]
    matrices.complete(rows)


@inner
def _matrix(flat: Floats, at: int, side: int) -> Floats:
    """A copy of the matrix at a place."""
    return flat[at : at + side * side].copy().reshape(side, side)


@inner
def _whiten(matrix: Floats) -> bool:
    """Replace M by W such that W'W is its inverse. False unless it is positive definite."""
    return matrices._whiten_all(matrix.reshape(1, len(matrix), len(matrix)))


@inner
def _product(left: Floats, right: Floats) -> Floats:
    """left' · right, for square matrices."""
    result = np.zeros(left.shape)
    for p in range(len(left)):
        for i in range(len(left)):
            for j in range(len(left)):
                result[i, j] += left[p, i] * right[p, j]
    return result
