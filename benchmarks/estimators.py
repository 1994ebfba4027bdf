"""`fit` of markovia.estimators beside hmmlearn's, from the same start.

Run `python -m benchmarks.estimators [NAME ...] [--scale 0.1] [--budget SECONDS]`.
"""

import argparse
import logging
import statistics
from functools import partial

import numpy as np
from hmmlearn import hmm

from benchmarks.timing import best_time, print_table
from benchmarks.workloads import ITERATIONS, WORKLOADS, Workload
from markovia import estimators

AGREEMENT = 1e-6


def fit(module, workload: Workload, **options) -> np.ndarray:
    """Build an estimator and fit it with the default priors. Returns figures to compare."""
    model, x = workload.model, workload.x.reshape(len(workload.x), -1)
    options |= {"n_iter": ITERATIONS, "tol": -np.inf, "init_params": ""}
    if workload.family == "categorical":
        estimator = module.CategoricalHMM(workload.states, n_features=workload.width, **options)
        estimator.emissionprob_, learned = model.emission.probabilities, "emissionprob_"
    else:
        full = workload.family == "full"
        estimator = module.GaussianHMM(workload.states, "full" if full else "diag", **options)
        estimator.means_, learned = model.emission.means, "_covars_"
        estimator.covars_ = model.emission.covariances if full else model.emission.variances
    estimator.startprob_, estimator.transmat_ = model.initial, model.transition
    estimator.fit(x, workload.lengths)
    return np.append(estimator.transmat_, getattr(estimator, learned))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads; by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="of the number of rows")
    parser.add_argument("--budget", type=float, default=1.0, help="seconds for each timing")
    arguments, ratios = parser.parse_args(), []
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)

    def compare(workload: Workload) -> list:
        ours, found = best_time(partial(fit, estimators, workload), arguments.budget)
        peer = partial(fit, hmm, workload, implementation="scaling")
        theirs, expected = best_time(peer, arguments.budget)
        if not (gap := float(np.abs(found - expected).max())) < AGREEMENT:
            raise SystemExit(f"{workload.name}: the parameters differ by {gap:.3g}")
        ratios.append(theirs / ours)
        return [workload.name, 1e3 * ours, 1e3 * theirs, ratios[-1], gap]

    chosen = [w for w in WORKLOADS if w.name in arguments.names or not arguments.names]
    print_table(
        f'fit with {ITERATIONS} iterations, beside hmmlearn with implementation="scaling"',
        ["workload", "markovia (ms)", "hmmlearn (ms)", "times faster", "largest difference"],
        (compare(workload.scaled(arguments.scale)) for workload in chosen),
    )
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f} times faster")


if __name__ == "__main__":
    main()
