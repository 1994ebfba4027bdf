"""The online algorithms: the cost of a row, memory over a long stream, and what is learnt.

Run `python -m benchmarks.streaming [--scale 0.1] [--budget SECONDS]`.
"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
import psutil

import markovia as mk
from benchmarks.timing import best_time, print_table

STICKY = np.array([[0.9, 0.07, 0.03], [0.1, 0.8, 0.1], [0.05, 0.05, 0.9]])
THIRDS = np.full(3, 1 / 3)
SYMBOLS = [[0.7, 0.1, 0.1, 0.1], [0.1, 0.7, 0.1, 0.1], [0.05, 0.05, 0.2, 0.7]]
MODELS = {
    "Gaussian": mk.HMM(THIRDS, STICKY, mk.Gaussian([-2, 0, 3], [1, 0.5, 2])),
    "categorical": mk.HMM(THIRDS, STICKY, mk.Categorical(SYMBOLS)),
}
STARTS = {
    "Gaussian": mk.Gaussian([-4, 1, 5], [4, 4, 4]),
    "categorical": mk.Categorical((np.array(SYMBOLS) + 0.25) / 2),
}


def numpy_filter(model: mk.HMM, rows: list) -> np.ndarray:
    """The step that a user would write, without checks or protection against underflow."""
    emission, transition, prediction = model.emission, model.transition, model.initial
    if isinstance(emission, mk.Categorical):
        density: Callable = emission.probabilities.T.copy().__getitem__
    else:
        means, curvatures = emission.means, -0.5 / emission.variances
        peaks = emission.variances**-0.5

        def density(x: float) -> np.ndarray:
            return peaks * np.exp(curvatures * (x - means) ** 2)

    for row in rows:
        belief = prediction * density(row)
        belief /= belief.sum()
        prediction = belief @ transition
    return belief


def one_by_one(stream, rows: list):
    for row in rows:
        answer = stream.update(row)
    return answer


def updates(name: str, count: int, budget: float) -> list:
    model = MODELS[name]
    rows = model.sample(count, rng=0)[0].tolist()
    ours, found = best_time(lambda: one_by_one(mk.OnlineFilter(model), rows), budget)
    plain, expected = best_time(lambda: numpy_filter(model, rows), budget)
    np.testing.assert_allclose(found, expected, atol=1e-12)
    lagged = best_time(lambda: one_by_one(mk.OnlineFilter(model, lag=10), rows), budget)[0]
    decoder = best_time(lambda: one_by_one(mk.OnlineViterbi(model), rows), budget)[0]
    return [name, *(1e6 * seconds / count for seconds in (ours, plain, lagged, decoder))]


def extends(name: str, count: int, budget: float) -> list:
    model = MODELS[name]
    x = model.sample(count, rng=0)[0]

    def decode() -> np.ndarray:
        decoder = mk.OnlineViterbi(model)
        return np.append(decoder.extend(x), decoder.finish())

    calls = (
        lambda: mk.OnlineFilter(model).extend(x),
        lambda: model.filter(x),
        decode,
        lambda: model.viterbi(x).states,
    )
    times, answers = zip(*(best_time(call, budget) for call in calls), strict=True)
    np.testing.assert_allclose(answers[0], answers[1], atol=1e-10)
    np.testing.assert_array_equal(answers[2], answers[3])
    return [name, *(1e9 * seconds / count for seconds in times)]


def memory(count: int) -> Iterator[list]:
    model = MODELS["Gaussian"]
    x = model.sample(count // 100, rng=0)[0]
    streams = mk.OnlineFilter(model), mk.OnlineViterbi(model), mk.OnlineLearner(model)
    for turn in range(1, 101):
        for stream in streams:
            stream.extend(x)
        if turn in (2, 10, 50, 100):
            yield [f"{streams[0].n_rows:,}", psutil.Process().memory_info().rss / 1e6]


def settles(name: str, count: int, budget: float) -> list:
    x = MODELS[name].sample(count, rng=0)[0]
    start = mk.HMM(THIRDS, (np.eye(3) + 1 / 3) / 2, STARTS[name])

    def learn() -> mk.HMM:
        learner = mk.OnlineLearner(start)
        learner.extend(x)
        return learner.model

    (seconds, model), best = best_time(learn, budget), mk.baum_welch(start, x, tol=1e-3)
    gaps = ((best.log_likelihood - m.log_likelihood(x)) / count for m in (start, model))
    largest = float(np.abs(model.transition - best.model.transition).max())
    return [name, *gaps, largest, 1e9 * seconds / count]


def tracks() -> Iterator[list]:
    before = MODELS["Gaussian"]
    after = mk.HMM(THIRDS, STICKY, mk.Gaussian([-2, 0, 5], [1, 0.5, 2]))
    learners = mk.OnlineLearner(before, step=1e-3), mk.OnlineLearner(before)
    for learner in learners:
        learner.extend(before.sample(100_000, rng=0)[0])
    x, seen = after.sample(10_000, rng=1)[0], 0
    for rows in (0, 1000, 3000, 10_000):
        for learner in learners:
            learner.extend(x[seen:rows])
        seen = rows
        yield [f"{rows:,}", *(float(learner.model.emission.means[2]) for learner in learners)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of the number of rows")
    parser.add_argument("--budget", type=float, default=0.5, help="seconds for each timing")
    arguments = parser.parse_args()
    million, budget = int(1e6 * arguments.scale), arguments.budget
    print_table(
        "update, in microseconds a row, with 3 states",
        ["family", "OnlineFilter", "a NumPy step", "with lag=10", "OnlineViterbi"],
        (updates(name, million // 20, budget) for name in MODELS),
    )
    print_table(
        f"extend on {million:,} rows, in nanoseconds a row",
        ["family", "OnlineFilter", "filter", "OnlineViterbi", "viterbi"],
        (extends(name, million, budget) for name in MODELS),
    )
    print_table(
        "One process with a filter, a decoder and a learner",
        ["rows", "resident memory (MB)"],
        memory(100 * million),
    )
    print_table(
        f"OnlineLearner after one pass over {million:,} rows, short of converged Baum-Welch",
        ["family", "at the start (nats a row)", "at the end", "in a transition", "ns a row"],
        (settles(name, million, budget) for name in MODELS),
    )
    print_table(
        "OnlineLearner's estimate of a mean that moves from 3 to 5 after 100,000 rows",
        ["rows since", "step=0.001", "decaying step"],
        tracks(),
    )


if __name__ == "__main__":
    main()
