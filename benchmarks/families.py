"""Every family against a Gaussian of its size: ``python -m benchmarks.families [family ...]``.

The Gaussian is diagonal, and has as many states and columns. For a mixture it has a state for each
component, and for a regression a column for each regressor too.
"""

import sys
from collections.abc import Iterator
from functools import cache

import numpy as np

import markovia as mk
from benchmarks.timing import best_time, print_table

ITERATIONS, STATES = 10, 4
SIZES = [(5_000, 1), (1_000_000, 1), (100_000, 8)]  # rows, columns
HEADER = ["family", "rows", "columns", "ms", "Gaussian, ms", "times slower"]


def emissions(columns: int) -> Iterator[tuple[str, mk.Emission, int, int]]:
    """Each family, with the states and columns of the Gaussian that it is set against."""
    level = np.arange(1.0, STATES + 1)
    if columns > 1:
        level = np.stack([np.roll(level, d) for d in range(columns)], 1)
    ones, shares = np.ones_like(level), level / (STATES + 1)
    plain = {
        "Bernoulli": mk.Bernoulli(shares),
        "Binomial": mk.Binomial(shares, 20),
        "Binomial, large counts": mk.Binomial(0.4 + shares / 10, 5000),
        "Poisson": mk.Poisson(4 * level),
        "Poisson, large counts": mk.Poisson(1000 + 60 * level),
        "NegativeBinomial": mk.NegativeBinomial(level**2, 3 * ones),
        "NegativeBinomial, large counts": mk.NegativeBinomial(300 * level**2, 9 * ones),
        "Exponential": mk.Exponential(level**2),
        "Gamma": mk.Gamma(3 * level, level),
        "LogNormal": mk.LogNormal(level, ones / 2),
        "Weibull": mk.Weibull(2 * ones, level),
        "Beta": mk.Beta(10 * shares, 10 - 10 * shares),
        "StudentT": mk.StudentT(2 * level, ones, 5 * ones),
        "VonMises": mk.VonMises(1.5 * level - 3.5, 4 * ones),
    }
    if columns > 1:
        parts = [mk.Gamma(3 * level[:, 0], level[:, 0]), mk.VonMises(level[:, 1], 4 * ones[:, 0])]
        plain["Independent"] = mk.Independent(parts * (columns // 2))
        matrices = np.tile(0.5 + 0.5 * np.eye(columns), (STATES, 1, 1))
        plain["MultivariateT"] = mk.MultivariateT(2 * level, matrices, 5 * ones[:, 0])
        plain["Multinomial"] = mk.Multinomial(level / level.sum(1, keepdims=True), 20)
        plain["Multinomial, large counts"] = mk.Multinomial(plain["Multinomial"].probabilities, 900)
    else:
        plain["Categorical"] = mk.Categorical(0.6 * np.eye(STATES) + 0.4 / STATES)
        plain["ZeroInflated Gamma"] = mk.ZeroInflated(shares / 2, plain["Gamma"])
        plain["ZeroInflated Poisson"] = mk.ZeroInflated(shares / 2, plain["Poisson"])
        yield "Regression", mk.Regression(level, np.c_[shares, -shares], ones), STATES, 3
        yield "Autoregressive", mk.Autoregressive(level, np.c_[shares, -shares], ones), STATES, 3
    yield from ((name, emission, STATES, columns) for name, emission in plain.items())
    means = np.stack([4 * level, 4 * level + 2], 1)
    mixture = mk.Mixture.gaussian(np.full((STATES, 2), 0.5), means, np.ones_like(means))
    yield "Mixture of 2 Gaussians", mixture, 2 * STATES, columns


def iteration(emission: mk.Emission, rows: int, *, driven: bool = False) -> float:
    """The milliseconds that one Baum-Welch iteration takes on the emission's own samples."""
    states, rng = emission.n_states, np.random.default_rng(0)
    transition, slopes = 0.9 * np.eye(states) + 0.1 / states, 1 - np.eye(states)
    if driven:
        transition = mk.LogitTransition(-3.6 * slopes, np.stack([slopes, -slopes], 2) / 2)
    model = mk.HMM(np.ones(states) / states, transition, emission)
    has_covariates = driven or type(emission) is mk.Regression
    covariates = rng.standard_normal((rows, 2)) if has_covariates else None
    x = model.sample(rows, covariates=covariates, rng=rng)[0]
    data = mk.Sequences.from_lengths(x, [rows], covariates=covariates)
    seconds, fit = best_time(lambda: mk.baum_welch(model, data, max_iter=ITERATIONS, tol=0), 0.2)
    if not (np.diff(fit.history) > -1e-10 * rows).all() or fit.history[-1] <= fit.history[0]:
        raise AssertionError(f"{type(emission).__name__}: the likelihood went {fit.history}")
    return 1e3 * seconds / ITERATIONS


def gaussian(states: int, columns: int) -> mk.Gaussian:
    means = np.tile(2.0 * np.arange(states), (columns, 1)).T / np.sqrt(columns)
    return mk.Gaussian(means, np.ones((states, columns)))


@cache
def baseline(rows: int, states: int, columns: int) -> float:
    return iteration(gaussian(states, columns), rows)


def contests(names: tuple[str, ...]) -> Iterator[list]:
    for rows, columns in SIZES:
        for name, emission, *shape in emissions(columns):
            if not names or type(emission).__name__ in names:
                plain, ours = baseline(rows, *shape), iteration(emission, rows)
                yield [name, f"{rows:,}", columns, ours, plain, ours / plain]
        if not names or "LogitTransition" in names:
            plain = baseline(rows, STATES, columns)
            ours = iteration(gaussian(STATES, columns), rows, driven=True)
            yield ["LogitTransition, 2 covariates", f"{rows:,}", columns, ours, plain, ours / plain]


def main(names: tuple[str, ...] = ()) -> None:
    print_table(f"One Baum-Welch iteration with {STATES} states", HEADER, contests(names))


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
