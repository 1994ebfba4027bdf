"""Data that several tests of fitting share."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import markovia as mk
from markovia.learning.search.starts import matching

EXAMPLES = Path(__file__).parents[2] / "examples"


@cache
def returns():
    """Daily, in percent, of four currencies against the euro."""
    rates = pd.read_csv(EXAMPLES / "euro_fx.csv", index_col="date", parse_dates=True)
    return 100 * np.log(rates).diff().dropna()


def chain(emission, stay=0.97):
    count = emission.n_states
    moves = np.where(np.eye(count), stay, (1 - stay) / max(count - 1, 1))
    return mk.HMM(np.full(count, 1 / count), moves / moves.sum(1, keepdims=True), emission)


def levels(means, deviations, seed, stay=0.97, rows=1000):
    """Normal noise, which may be none, around levels; and the states."""
    rng = np.random.default_rng(seed)
    states = chain(mk.Poisson(np.ones(len(means))), stay).sample(rows, rng=rng)[1]
    noise = np.broadcast_to(deviations, len(means))[states] * rng.normal(size=rows)
    return np.array(means)[states] + noise, states


def accuracy(model, x, states):
    """Of the best path, under the best naming of its states."""
    path = model.viterbi(x).states
    return np.mean(matching(path, states, model.n_states)[path] == states)
