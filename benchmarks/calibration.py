"""Simulation-based calibration of `sample_posterior`: ``python -m benchmarks.calibration [RUNS]``.

If the truth is drawn from the prior and the data from the truth, its rank among independent
posterior draws is uniform (Talts and others, 2018). States are sorted, so labels do not matter.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import markovia as mk
from benchmarks.timing import print_table

ROWS, DRAWS, BINS = 40, 19, 10
CHAIN = {"initial": stats.dirichlet([1, 1]), "transition": stats.dirichlet([1, 1])}


class Case(NamedTuple):
    """A family of two states, and priors on its parameters in the order of its constructor."""

    name: str
    kind: Callable[..., mk.Emission]
    family: Any
    prior: dict[str, Any]
    thin: int = 30
    is_stationary: bool = False
    share: float = 1.0  # of the runs, for one that is slow


CASES = [
    Case(
        "Gaussian",
        mk.Gaussian,
        mk.Gaussian,
        {"means": stats.norm(0, 3), "variances": stats.invgamma(3, scale=2)},
    ),
    Case("Poisson", mk.Poisson, mk.Poisson, {"rates": stats.gamma(2, scale=3)}),
    Case(
        "Categorical",
        mk.Categorical,
        mk.Categorical.family(symbols=range(3)),
        {"probabilities": stats.dirichlet([0.7] * 3)},
    ),
    Case(
        "Poisson, stationary start",
        mk.Poisson,
        mk.Poisson,
        {"rates": stats.gamma(2, scale=3)},
        is_stationary=True,
    ),
    Case(
        "Weibull, not conjugate",
        mk.Weibull,
        mk.Weibull,
        {"shapes": stats.lognorm(0.3, scale=2), "scales": stats.lognorm(1)},
        thin=8,
        share=0.3,
    ),
]


def ranks_in_one_run(case: Case, rng: np.random.Generator) -> np.ndarray:
    """Those of the log-likelihood, and of each parameter."""

    def both(prior: Any) -> np.ndarray:
        return prior.rvs(size=2, random_state=rng)

    emission = case.kind(*map(both, case.prior.values()))
    truth = mk.HMM(both(CHAIN["initial"])[0], both(CHAIN["transition"]), emission)
    prior = CHAIN | {f"emission.{name}": own for name, own in case.prior.items()}
    if case.is_stationary:
        truth = mk.HMM(truth.stationary(), truth.transition, emission)
        del prior["initial"]
    x = truth.sample(ROWS, rng=rng)[0]
    options = {"thin": case.thin, "warmup": 5 * case.thin, "restarts": 0}
    posterior = mk.sample_posterior(x, case.family, 2, prior, DRAWS, 1, rng, **options)

    def quantities(model: mk.HMM, log_likelihood: float) -> np.ndarray:
        order = np.argsort(model.emission.sort_keys())
        own = [getattr(model.emission, name)[order].ravel() for name in case.prior]
        chain = model.initial[order[0]], *model.transition.diagonal()[order]
        return np.concatenate([[log_likelihood], chain, *own])

    drawn = [*map(quantities, posterior, posterior.log_likelihoods[0])]
    return (drawn < quantities(truth, truth.log_likelihood(x))).sum(0)


def uniformity(case: Case, runs: int, seed: int = 0) -> np.ndarray:
    """For each quantity, the p-value of a chi-squared test of its ranks."""
    rng = np.random.default_rng(seed)
    bins = np.array([ranks_in_one_run(case, rng) for _ in range(runs)]) * BINS // (DRAWS + 1)
    return stats.chisquare(np.eye(BINS)[bins].sum(0), axis=1).pvalue


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    found = ((c, round(runs * c.share), uniformity(c, round(runs * c.share))) for c in CASES)
    print_table(
        f"Uniformity of the truth's rank among {DRAWS} draws, on {ROWS} rows",
        ["model", "runs", "quantities", "lowest p-value", "the same, times the quantities"],
        ([c.name, n, len(p), p.min(), min(p.min() * len(p), 1.0)] for c, n, p in found),
    )


if __name__ == "__main__":
    main()
