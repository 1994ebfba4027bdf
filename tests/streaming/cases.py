"""Models and data for the streams, and ways to split rows."""

from itertools import pairwise

import numpy as np

import markovia as mk

STICKY = np.array([[0.9, 0.07, 0.03], [0.1, 0.8, 0.1], [0.05, 0.05, 0.9]])
LEFT_RIGHT = np.array([[0.999, 0.001, 0], [0, 0.999, 0.001], [0, 0, 1]])
SYMBOLS = [[0.6, 0.3, 0.1, 0], [0.2, 0.5, 0.3, 0], [0.1, 0.2, 0.7, 0]]
THIRDS = np.full(3, 1 / 3)


class Laplace(mk.Emission):
    parameters = ("centres",)

    def __init__(self, centres):
        self.centres = np.asarray(centres, float)

    def log_density(self, x, covariates=None):
        return -np.abs(x[:, None] - self.centres) - np.log(2)

    def statistics(self, x, covariates, weights):
        return {"weights": weights.sum(0), "sums": x @ weights}

    def updated(self, statistics):
        return Laplace(statistics["sums"] / statistics["weights"])

    def sample(self, states, covariates, rng):
        return rng.laplace(self.centres[states])


def _logit():
    slopes = np.array([[0, 1, -1], [0.5, 0, 1], [-1, 1, 0]])[..., None]
    return mk.LogitTransition(np.log(STICKY / STICKY.diagonal()[:, None]), slopes)


def _gaussian():
    return mk.Gaussian([-2, 0, 3], [1, 0.5, 2])


MODELS = {
    "gaussian": lambda: mk.HMM(THIRDS, STICKY, _gaussian()),
    "symbols": lambda: mk.HMM(THIRDS, STICKY, mk.Categorical(SYMBOLS)),
    "columns": lambda: mk.HMM(THIRDS, STICKY, mk.Gaussian(np.eye(3)[:, :2], np.ones((3, 2)))),
    "left-right": lambda: mk.HMM([1, 0, 0], LEFT_RIGHT, _gaussian()),
    "unforgetting": lambda: mk.HMM(THIRDS, np.eye(3), mk.Categorical(SYMBOLS)),
    "driven": lambda: mk.HMM(THIRDS, _logit(), _gaussian()),
    "numpy": lambda: mk.HMM(THIRDS, STICKY, Laplace([-2, 0, 3])),
}


def simulate(name, rows):
    """A model, its rows with some values missing, and their covariates or None."""
    model, rng = MODELS[name](), np.random.default_rng(5)
    covariates = rng.normal(size=(rows, 1)) if name == "driven" else None
    x = model.sample(rows, covariates=covariates, rng=rng)[0].astype(float)
    x[rng.random(x.shape) < 0.05] = np.nan
    return model, x, covariates


def whole(x, covariates):
    return mk.Sequences.from_lengths(x, [len(x)], covariates=covariates)


def feed(stream, x, covariates, edges):
    """The answers to the rows between each two edges: by `update` where there is just one."""
    answers = []
    for first, last in pairwise(edges):
        extra = None if covariates is None else covariates[first:last]
        if last - first == 1:
            answer = stream.update(x[first], covariates=None if extra is None else extra[0])
            answers.append(answer[None] if answer.dtype.kind == "f" else answer)
        else:
            answers.append(stream.extend(x[first:last], covariates=extra))
    return np.concatenate(answers)


def uneven(rows):
    """Single rows, short runs, no rows at all, and runs that are long enough for the lanes."""
    edges = [*range(40), 45, 45, 900, *range(901, 930), rows // 2, rows - 1, rows]
    return sorted(min(edge, rows) for edge in edges)
