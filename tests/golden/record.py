"""Results that a change to the code's structure must leave as they are.

Other tests check that such results are right. After a deliberate change, record them again with
``python -m tests.golden.record``.
"""

import json
import warnings
from pathlib import Path

import numpy as np

import markovia as mk
from markovia.estimators import GaussianHMM
from tests.emissions.test_own_emission import Counts

RECORD = Path(__file__).with_name("results.json")
INITIAL, TRANSITION = [0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]]
LENGTHS = [900, 1, 299]

_random = np.random.RandomState(0)  # whose stream NumPy never changes
DRIVERS = _random.normal(size=(1200, 2))
STATES = np.cumsum(_random.rand(1200) < 0.12 * np.exp(DRIVERS[:, 0] / 2)) % 2
REALS = np.where(_random.rand(1200) < 0.05, np.nan, _random.normal(3 * STATES, 1 + STATES))
COUNTS = _random.poisson(2 + 7 * STATES)
SYMBOLS = _random.binomial(3, 0.2 + 0.6 * STATES)
PAIRS = np.column_stack([REALS, COUNTS])

GAUSSIAN = mk.Gaussian([0.5, 2], [1, 3])
LOGIT = mk.LogitTransition([[0, -2], [-1, 0]], [[[0, 0], [0.5, 0]], [[0.2, -0.1], [0, 0]]])
CASES = {
    "gaussian": (TRANSITION, GAUSSIAN, REALS),
    "full": (TRANSITION, mk.Gaussian([[0, 2], [3, 8]], covariances=[np.eye(2) * 4] * 2), PAIRS),
    "symbols": (TRANSITION, mk.Categorical([[0.4, 0.3, 0.2, 0.1], [0.1, 0.2, 0.3, 0.4]]), SYMBOLS),
    "left-right": ([[0.99, 0.01], [0, 1]], mk.Poisson([3, 7]), COUNTS),
    "logit": (LOGIT, GAUSSIAN, REALS),
    "numpy": (TRANSITION, Counts([3, 7]), COUNTS),
    "combined": (TRANSITION, mk.Independent({0: GAUSSIAN, 1: mk.Poisson([3, 7])}), PAIRS),
    "partly numpy": (TRANSITION, mk.Independent({0: GAUSSIAN, 1: Counts([3, 7])}), PAIRS),
}


def results(name):
    """A few numbers from each call, under its name."""
    transition, emission, x = CASES[name]
    model = mk.HMM(INITIAL, transition, emission)
    drivers = DRIVERS if transition is LOGIT else None
    data = mk.Sequences.from_lengths(x, LENGTHS, covariates=drivers)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mk.FitWarning)
        fit = mk.fit(data, start=model, tol=1e-10)
        learner = mk.OnlineLearner(model)
        learner.extend(x, covariates=drivers)
        found = {
            "scores": model.log_likelihoods(data),
            "filter": model.filter(data)[::400],
            "smooth": model.smooth(data)[::400],
            "backward": model.backward(data)[::400],
            "pairwise": model.pairwise(data)[::400],
            "viterbi": model.viterbi(data).log_probability,
            "second best": model.best_paths(data[0], 2)[1].log_probability,
            "sampled": model.sample_paths(data, 2, rng=0).sum(1),
            "lagged": mk.OnlineFilter(model, 3).extend(x, covariates=drivers)[::400],
            "baum_welch": mk.baum_welch(model, data, max_iter=4, tol=0).history,
            "fit": [fit.log_likelihood, fit.bic],
            "errors": np.concatenate([*map(np.ravel, fit.standard_errors().values())]),
            "online": learner.model.log_likelihood(data),
        }
    if name == "gaussian":
        found["search"] = mk.fit(x, mk.Gaussian, 2).log_likelihood
        estimator = GaussianHMM(2, random_state=0).fit(PAIRS[:, 1:], LENGTHS)
        found["estimator"] = [*estimator.monitor_.history, *estimator.transmat_[0]]
    return {call: np.ravel(value).tolist() for call, value in found.items()}


if __name__ == "__main__":
    lines = [f'"{name}": {json.dumps(results(name))}' for name in CASES]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
