"""Forecasts of an autoregression, whose rows depend on rows that are yet to come.

In each function `rows` holds the last p rows of the data and then the blank ones, and `first` is
the distribution of the state at the first of those.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from markovia.base_model import BaseModel
from markovia.checks import Floats
from markovia.engine.primitives.compiler import compiled
from markovia.inference.marginal import first_where
from markovia.sequences import Sequences

_MOST_PATHS = 2**17
_MOST_ENTRIES = 2**24  # of their lags' covariances


class Normals(NamedTuple):
    """A mixture of normal distributions."""

    weights: Floats
    means: Floats
    deviations: Floats

    def quantiles(self, levels: Floats) -> Floats:
        """Each lies between the least and the greatest of the components' own."""
        from scipy.special import ndtr, ndtri

        def reached(x: Floats) -> np.ndarray:
            return np.array([self.weights @ ndtr(self._scores(value)) for value in x]) >= levels

        own = (self.means + self.deviations * score for score in ndtri(levels))
        return first_where(reached, *np.transpose([(q.min(), q.max()) for q in own]).copy())

    def densities(self, x: Floats) -> Floats:
        """One for a missing value, as for any emission."""
        heights = self.weights / self.deviations / np.sqrt(2 * np.pi)
        with np.errstate(over="ignore"):
            found = [heights @ np.exp(-0.5 * self._scores(value) ** 2) for value in x]
        return np.where(x == x, found, 1)

    def _scores(self, value: float) -> Floats:
        return (value - self.means) / self.deviations


def means(model: BaseModel, rows: Sequences, first: Floats) -> Floats:
    """The expected value at each step, exactly, however far ahead."""
    levels, slopes, lags = _terms(model.emission, rows)
    moments, found = first[:, None] * np.append(1, lags), np.empty(len(levels))
    for block, matrices in model._transition._log_matrices(
        rows, np.arange(len(lags), len(rows.values))
    ):
        _recur(np.exp(matrices), levels, slopes, block[0] - len(lags), len(block), moments, found)
    return found


def mixtures(model: BaseModel, rows: Sequences, first: Floats) -> Iterator[Normals]:
    """Each step's distribution, with a component for every path of states that leads there."""
    emission: Any = model.emission
    levels, slopes, lags = _terms(emission, rows)
    order, matrices = len(lags), first[None]
    weights, last = np.ones(1), np.zeros(1, np.int64)
    centres, spreads = lags[None], np.zeros((1, order, order))
    for step, level in enumerate(levels):
        if step:
            matrices = np.exp(
                next(model._transition._log_matrices(rows, np.array([order + step])))[1][0]
            )
        chances = weights[:, None] * matrices[last]
        parents, last = np.nonzero(chances)
        if len(last) > min(_MOST_PATHS, _MOST_ENTRIES // order**2) and step:
            raise ValueError(
                f"steps is {len(levels)}, but at step {step + 1} an autoregression's forecast is a "
                f"mixture over {len(last):,} paths; for its distribution ask for at most {step} "
                "steps, or use the mean, which has no limit"
            )
        weights, centres, spreads = chances[parents, last], centres[parents], spreads[parents]
        across = np.einsum("nab,nb->na", spreads, slopes[last])
        mean = level[last] + (slopes[last] * centres).sum(1)
        variance = emission.variances[last] + (slopes[last] * across).sum(1)
        yield Normals(weights / weights.sum(), mean, np.sqrt(variance))
        centres, spreads = np.column_stack([mean, centres[:, :-1]]), np.roll(spreads, 1, (1, 2))
        spreads[:, 0] = spreads[:, :, 0] = np.column_stack([variance, across[:, :-1]])


def _terms(emission: Any, rows: Sequences) -> tuple[Floats, Floats, Floats]:
    """Each step's and state's mean apart from the lags, the lags' coefficients, and the lags."""
    order, slopes = emission.order, emission._slopes
    covariates = rows.covariate_table(emission.covariates, emission._n_covariates)[order:]
    levels = emission.intercepts + covariates @ slopes[:, order:].T
    return levels, slopes[:, :order].copy(), rows.values.ravel()[:order][::-1]


@compiled
def _recur(
    matrices: Floats,
    levels: Floats,
    slopes: Floats,
    begin: int,
    count: int,
    moments: Floats,
    found: Floats,
) -> None:
    """Row k of `moments` is the expectation of (1, the lags) times the indicator of state k."""
    states, order = slopes.shape
    arrived = np.empty(moments.shape)
    for t in range(begin, begin + count):
        matrix, found[t] = matrices[min(t - begin, len(matrices) - 1)], 0.0
        for j in range(states):
            for a in range(order + 1):
                total = 0.0
                for i in range(states):
                    total += moments[i, a] * matrix[i, j]
                arrived[j, a] = total if t else moments[j, a]
        for j in range(states):
            value = levels[t, j] * arrived[j, 0]
            for a in range(1, order + 1):
                value += slopes[j, a - 1] * arrived[j, a]
                moments[j, a] = arrived[j, a - 1]
            moments[j, 0], moments[j, 1] = arrived[j, 0], value
            found[t] += value
