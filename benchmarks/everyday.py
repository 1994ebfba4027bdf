"""Scores and predictions against smoothing, and `fit_each` against a loop over hmmlearn.

Run `python -m benchmarks.everyday [--scale 0.1] [--budget SECONDS]`.
"""

import argparse
import logging
import time
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from hmmlearn.hmm import GaussianHMM
from threadpoolctl import threadpool_limits

import markovia as mk
from benchmarks.timing import best_time, print_table

ROWS = 500  # of each series
COMPARED = 100  # series, on which the loops are timed and the optima compared


def random_model(states: int, seed: int) -> mk.HMM:
    rng = np.random.default_rng(seed)
    transition = 0.9 * np.eye(states) + 0.1 * rng.dirichlet(np.ones(states), states)
    emission = mk.Gaussian(rng.normal(0, 2, states), np.exp(rng.normal(0, 1, states)))
    return mk.HMM(np.full(states, 1 / states), transition, emission)


def for_each_row(rows: int, budget: float) -> Iterator[list]:
    for states, length in [(2, rows), (4, rows), (16, rows), (4, 50)]:
        model = random_model(states, 0)
        x = model.sample(rows // length * length, rng=0)[0]
        data = mk.Sequences.from_lengths(x, [length] * (rows // length))
        calls = model.smooth, model.row_log_likelihoods, model.predict
        smooth, scores, predict = (best_time(partial(call, data), budget)[0] for call in calls)
        yield [states, f"{len(data):,}", 1e3 * smooth, scores / smooth, predict / smooth]


def many_series(count: int, budget: float) -> Iterator[list]:
    for states in (2, 3):
        series = [random_model(states, n).sample(ROWS, rng=n)[0] for n in range(count)]
        data, few = mk.Sequences(series), series[:COMPARED]
        # As in hmmlearn, the first state has a distribution of its own.
        options = {"family": mk.Gaussian, "n_states": states, "stationary": False}
        seconds, fits = best_time(partial(mk.fit_each, data, **options), budget)
        ours = np.array([fits[n].log_likelihood for n in range(len(few))])
        loops = {
            "hmmlearn, tol=1e-6": partial(hmmlearn_optimum, states, 1e-6),
            "hmmlearn, tol=0.01": partial(hmmlearn_optimum, states, 0.01),
            "mk.fit": lambda x, options=options: mk.fit(x, **options).log_likelihood,
        }
        for name, optimum in loops.items():
            optimum(few[0])
            start = time.perf_counter()
            gains = ours - [optimum(x) for x in few]
            loop = (time.perf_counter() - start) / len(few) * count
            shares = f"{(gains > 0.1).mean():.0%}", f"{(gains < -0.1).mean():.0%}"
            yield [states, name, seconds, loop, loop / seconds, *shares, float(gains.mean())]


def hmmlearn_optimum(states: int, tol: float, x: np.ndarray) -> float:
    peer = GaussianHMM(states, n_iter=5000, tol=tol, random_state=0).fit(x[:, None])
    return peer.monitor_.history[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--budget", type=float, default=0.5)
    given = parser.parse_args()
    warnings.simplefilter("ignore", mk.FitWarning)
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    threadpool_limits(1)  # on so few rows, threads only slow hmmlearn's k-means
    rows, count = int(1e6 * given.scale), int(1000 * given.scale)
    print_table(
        f"{rows:,} Gaussian rows; the last two columns are in smoothings",
        ["states", "sequences", "smooth, ms", "row_log_likelihoods", "predict"],
        for_each_row(rows, given.budget),
    )
    print_table(
        f"{count:,} series of {ROWS} rows; each loop is run on the first {min(COMPARED, count)}",
        ["states", "loop", "fit_each, s", "loop, s", "ratio", "better", "worse", "mean gain"],
        many_series(count, given.budget),
    )


if __name__ == "__main__":
    main()
