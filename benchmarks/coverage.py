"""How often 95% intervals hold the truth: ``python -m benchmarks.coverage [FITS]``."""

import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import markovia as mk
from benchmarks.timing import print_table

MOVES = [[0.9, 0.1], [0.2, 0.8]]
LONG_RUN = [2 / 3, 1 / 3]
ROWS = 1000


class Case(NamedTuple):
    """A true model, and the values that get intervals."""

    name: str
    truth: mk.HMM
    function: Callable[[mk.HMM], Any]
    has_covariate: bool = False


def with_chain(model: mk.HMM, *values: Any) -> np.ndarray:
    """Some values, then the first state's long-run share and each state's mean stay."""
    stays = 1 / (1 - model.transition.diagonal())
    return np.concatenate([*map(np.ravel, values), model.stationary()[:1], stays])


CASES = [
    Case(
        "Gaussian",
        mk.HMM(LONG_RUN, MOVES, mk.Gaussian([0, 2.5], [1, 2])),
        lambda m: with_chain(m, m.emission.means, m.emission.variances),
    ),
    Case(
        "Poisson",
        mk.HMM(LONG_RUN, MOVES, mk.Poisson([2, 7])),
        lambda m: with_chain(m, m.emission.rates, m.emission.rates[1] / m.emission.rates[0]),
    ),
    Case(
        "Vector autoregression",
        mk.HMM(
            LONG_RUN,
            MOVES,
            mk.Autoregressive(
                [[0, 0], [2, -1]],
                [[[0.5, 0.1], [0, 0.3]], [[0.1, 0], [0.2, 0.4]]],
                [[[1, 0.5], [0.5, 1]], [[2, -0.3], [-0.3, 0.5]]],
            ),
        ),
        lambda m: with_chain(m, m.emission.coefficients, m.emission.covariances[:, 1]),
    ),
    Case(
        "Logit transition",
        mk.HMM(
            [0.5, 0.5],
            mk.LogitTransition([[0, -2], [-1.5, 0]], [[[0], [1]], [[-0.5], [0]]]),
            mk.Poisson([2, 7]),
        ),
        lambda m: np.exp(m.transition.log_matrices([[-1], [0], [1]])[:, [0, 1], [1, 0]]).ravel(),
        has_covariate=True,
    ),
]


def coverage(case: Case, fits: int, draws: int = 256) -> np.ndarray:
    """For each value, the share of the fits whose interval holds it. NaN counts as a miss."""
    truth, hits = case.function(case.truth), []
    for seed in range(fits):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=(ROWS, 1)) if case.has_covariate else None
        x = case.truth.sample(ROWS, covariates=z, rng=rng)[0]
        data = mk.Sequences([x], covariates=None if z is None else [z])
        fit = mk.fit(data, start=case.truth)
        low, high = fit.interval(case.function, draws=draws, rng=rng)
        hits.append((low <= truth) & (truth <= high))
    return np.mean(hits, 0)


def main() -> None:
    warnings.simplefilter("ignore", mk.FitWarning)
    fits = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    shares = ((case.name, 100 * coverage(case, fits)) for case in CASES)
    print_table(
        f"Coverage of 95% intervals, over {fits} fits to {ROWS:,} rows",
        ["model", "values", "mean, %", "lowest, %", "highest, %"],
        ([name, len(own), own.mean(), own.min(), own.max()] for name, own in shares),
    )


if __name__ == "__main__":
    main()
