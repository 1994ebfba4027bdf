"""Forecasts of an autoregression, whose rows depend on rows that are yet to come.

There are D columns, and M = p · D lagged values. Given a path of states, all are jointly normal.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.primitives.compiler import compiled
from markovia.inference.horizon import Horizon
from markovia.inference.marginal import first_where

_MOST_PATHS = 2**17  # that are listed in full; beyond them a quarter as many are drawn
_MOST_ENTRIES = 2**24  # of their lags' covariances


class Normals(NamedTuple):
    """For each origin, a mixture of normal distributions."""

    weights: Floats  # (origins, paths)
    means: Floats  # (origins, paths, D)
    covariances: Floats  # (origins, paths, D, D)

    def quantiles(self, levels: Floats) -> Floats:
        """(origins, levels, D). Each lies between the least and the greatest of the paths' own."""
        from scipy.special import ndtr, ndtri

        deviations = np.sqrt(self.covariances.diagonal(0, 2, 3))

        def at(level: float) -> Floats:
            def reached(x: Floats) -> np.ndarray:
                shares = ndtr((x[:, None] - self.means) / deviations)
                return np.einsum("op,opd->od", self.weights, shares) >= level

            own = self.means + deviations * ndtri(level)
            return first_where(reached, own.min(1), own.max(1))

        return np.stack([at(level) for level in levels], 1)

    def densities(self, x: Floats) -> Floats:
        """(origins, len(x)). Missing entries are left out, as for any emission."""
        found, are_seen = np.ones((len(self.weights), len(x))), x == x
        for seen in np.unique(are_seen[are_seen.any(1)], axis=0):
            roots = np.linalg.cholesky(self.covariances[..., seen, :][..., seen])
            heights = self.weights / (roots.diagonal(0, 2, 3) * np.sqrt(2 * np.pi)).prod(2)
            whitening = np.linalg.inv(roots)
            for row in np.flatnonzero((are_seen == seen).all(1)):
                scores = np.einsum("opab,opb->opa", whitening, (x[row] - self.means)[..., seen])
                with np.errstate(over="ignore"):
                    found[:, row] = (heights * np.exp(-0.5 * (scores**2).sum(2))).sum(1)
        return found


class _Terms(NamedTuple):
    levels: Floats  # (origins, steps, K, D): the mean apart from the lags
    slopes: Floats  # (K, D, M)
    noise: Floats  # (K, D, D)
    lags: Floats  # (origins, M), newest first

    @classmethod
    def of(cls, horizon: Horizon) -> "_Terms":
        emission: Any = horizon.model.emission
        states, width = emission.n_states, horizon.width
        lags = horizon.lags().reshape(len(horizon.places), -1).astype(np.float64)
        slopes, others = np.split(emission._slopes.reshape(states, width, -1), lags.shape[1:], 2)
        covariates = horizon.rows.covariate_table(emission.covariates, emission._n_covariates)
        levels = np.einsum("osc,kdc->oskd", covariates[horizon.places], others)
        levels += emission.intercepts.reshape(states, width)
        noise = (emission.covariances if width > 1 else emission.variances).reshape(
            -1, width, width
        )
        return cls(np.ascontiguousarray(levels), slopes.copy(), noise, lags)


def means(horizon: Horizon) -> Floats:
    """The expected rows, (origins, steps, D): exact, however far ahead."""
    terms, found = _Terms.of(horizon), np.zeros((*horizon.places.shape, horizon.width))
    first = horizon.weights[:, 0].copy()
    _recur(first, horizon.matrices(), terms.levels, terms.slopes, terms.lags, found)
    return found


def of_each_step(horizon: Horizon, measure: Callable[[Normals], Floats]) -> Floats:
    """What `measure` makes of each step's distribution, with shape (origins, steps, ...)."""
    origins, steps, states = horizon.weights.shape
    entries = (horizon.model._emission._n_lags * horizon.width) ** 2
    most = min(_MOST_PATHS, _MOST_ENTRIES // entries)
    size = _MOST_ENTRIES // (8 * entries * min(states ** min(steps, 17), max(most, states))) + 1
    blocks = (horizon.of(slice(first, first + size)) for first in range(0, origins, size))
    return np.concatenate([np.stack([*map(measure, _mixtures(b, most))], 1) for b in blocks])


def _mixtures(horizon: Horizon, most: int) -> Iterator[Normals]:
    """A component for every path of states or, once there are too many, for a sample of them."""
    levels, slopes, noise, lags = _Terms.of(horizon)
    (origins, steps, states), width = horizon.weights.shape, horizon.width
    matrices, each = horizon.matrices(), np.arange(origins)[:, None]
    rng, drawn = np.random.default_rng(0), max(most // 4 // states, 64)
    centres, spreads = lags[:, None], np.zeros((origins, 1, lags.shape[1], lags.shape[1]))
    chances, parents = horizon.weights[:, :1], np.zeros((origins, 1), np.int64)
    for step in range(steps):
        chances = chances.reshape(origins, -1)
        places, last = np.divmod(possible := np.flatnonzero(chances.any(0)), states)
        weights, parents = chances[:, possible], parents[:, places]
        weights /= weights.sum(1, keepdims=True)
        centres, spreads = centres[each, parents], spreads[each, parents]
        across = np.einsum("pdm,opmn->opdn", slopes[last], spreads)
        mean = levels[:, step, last] + np.einsum("pdm,opm->opd", slopes[last], centres)
        covariance = noise[last] + np.einsum("opdm,pem->opde", across, slopes[last])
        yield Normals(weights, mean, covariance)
        if step == steps - 1:
            return

        centres = np.concatenate([mean, centres[..., :-width]], 2)
        spreads = np.roll(spreads, width, (2, 3))
        spreads[..., :width, :] = np.concatenate([covariance, across[..., :-width]], 3)
        spreads[..., :width] = spreads[..., :width, :].swapaxes(2, 3)
        moves = matrices[:, step]
        parents = np.broadcast_to(np.arange(len(last)), weights.shape)
        if np.count_nonzero(moves.any(0), 1)[last].sum() > most:
            order = np.lexsort((mean[..., 0], last[parents]))
            parents = order[each, _stratified(weights[each, order], drawn, rng)]
            weights, most = np.ones(parents.shape), drawn * states
        chances = weights[..., None] * moves[each, last[parents]]


def _stratified(weights: Floats, count: int, rng: np.random.Generator) -> Integers:
    """For each row of probabilities, one draw from each of `count` equal parts of the whole."""
    points = (np.arange(count) + rng.random(count)) / count
    return np.array([np.searchsorted(row, points * row[-1]) for row in weights.cumsum(1)])


@compiled
def _recur(
    first: Floats, matrices: Floats, levels: Floats, slopes: Floats, lags: Floats, found: Floats
) -> None:
    """Row k of `moments` is the expectation of (1, the lags) times the indicator of state k."""
    states, width, size = slopes.shape
    moments, arrived = np.empty((states, size + 1)), np.empty((states, size + 1))
    for origin in range(len(first)):
        for j in range(states):
            for a in range(size + 1):
                arrived[j, a] = first[origin, j] * (lags[origin, a - 1] if a else 1.0)
        for t in range(levels.shape[1]):
            total = 0.0
            for j in range(states):
                for a in range(size + 1 if t else 0):
                    arrived[j, a] = 0.0
                    for i in range(states):
                        arrived[j, a] += moments[i, a] * matrices[origin, t - 1, i, j]
                total += arrived[j, 0]
            for j in range(states):
                moments[j, 0] = arrived[j, 0] / total
                for a in range(1 + width, size + 1):
                    moments[j, a] = arrived[j, a - width] / total
                for d in range(width):
                    value = levels[origin, t, j, d] * arrived[j, 0]
                    for a in range(size):
                        value += slopes[j, d, a] * arrived[j, a + 1]
                    moments[j, 1 + d] = value / total
                    found[origin, t, d] += value / total
