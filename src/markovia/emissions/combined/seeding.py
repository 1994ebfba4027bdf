"""First guesses at a mixture's components. Components that start alike would stay alike."""

from typing import Any

import numpy as np

from markovia.checks import Floats, check_memory
from markovia.emissions.base import Emission
from markovia.emissions.combined.combination import statistics_of
from markovia.sequences import Sequences
from markovia.sequences.arrays import NUMERIC

_ROWS_PER_CLUSTER = 100
_LEAK = 0.002  # of each row to the other components, so that none starts empty or collapsed


def divided(features: Floats, weights: Floats, size: int, rng: Any) -> Floats:
    """Turn (rows, K) weights into (rows, K × M), by k-means on each state's rows."""
    from scipy.cluster.vq import kmeans, vq

    check_memory("the components' weights", (2, *weights.shape, size), "use fewer components")
    seen = features == features
    points = np.where(seen, features - np.fmax.reduce(features), 0)
    points = np.where(seen, points - points.sum(0) / np.maximum(seen.sum(0), 1), 0)
    points /= points.std(0) + 1e-300
    shares = np.full((*weights.shape, size), _LEAK / size)
    for k, totals in enumerate(np.cumsum(weights.T, 1)):
        drawn = points[np.searchsorted(totals, rng.random(_ROWS_PER_CLUSTER * size) * totals[-1])]
        guesses = (drawn[i * size :][:size] for i in range(3))
        centres = min((kmeans(drawn, guess, thresh=1e-3) for guess in guesses), key=lambda r: r[1])
        labels = vq(points, centres[0])[0]
        for empty in range(len(centres[0]), size):
            crowd = np.flatnonzero(labels == np.bincount(labels, weights[:, k]).argmax())
            labels[crowd[rng.random(len(crowd)) < 0.5]] = empty
        shares[np.arange(len(labels)), k, labels] += 1 - _LEAK
    return (shares * weights[..., None]).reshape(len(weights), -1)


def leaning(part: Emission, data: Sequences, n_states: int, size: int) -> Emission:
    """Components that each lean towards their own range of the first column."""
    column = data.values.reshape(len(data.values), -1)[:, 0]
    keys = column if column.dtype.kind in NUMERIC else column.astype(str)
    ranks = np.argsort(np.argsort(keys, kind="stable"))
    weights = np.tile(0.3 / size + 0.7 * np.eye(size)[ranks * size // len(ranks)], n_states)
    return part.updated(statistics_of(part, data, weights))
