"""An iteration of the variational estimators beside hmmlearn's, from the same start.

Run `python -m benchmarks.variational [NAME ...] [--scale 0.1] [--budget SECONDS]`.
"""

import argparse
import logging
import statistics
import time
from copy import deepcopy

import numpy as np
from hmmlearn import vhmm

from benchmarks.timing import print_table
from benchmarks.workloads import Workload
from markovia import estimators

AGREEMENT = 1e-9  # relative, in the bounds
ITERATIONS = 8
WORKLOADS = [
    Workload("short series", "diagonal", 2, 1, 1, 300),
    Workload("long series", "diagonal", 3, 1, 1, 100_000),
    Workload("panel", "diagonal", 4, 3, 500, 40),
    Workload("wide", "diagonal", 8, 13, 50, 400),
    Workload("full covariances", "full", 5, 4, 1, 20_000),
    Workload("short text", "categorical", 2, 4, 1, 300),
    Workload("long text", "categorical", 4, 4, 1, 200_000),
    Workload("sentences", "categorical", 10, 50, 2000, 25),
]


def started(module, workload: Workload, **options):
    """An estimator whose posteriors are those of ten rows a state from the true model."""
    model, k, d = workload.model, workload.states, workload.width
    options |= {"n_iter": ITERATIONS, "tol": -np.inf, "init_params": ""}
    priors = {"startprob": np.ones(k), "transmat": np.ones((k, k))}
    gains = {"startprob": model.initial, "transmat": 10 * model.transition}
    if workload.family == "categorical":
        estimator = module.VariationalCategoricalHMM(k, n_features=d, **options)
        priors["emissionprob"] = np.ones((k, d))
        gains["emissionprob"] = 10 * model.emission.probabilities
    else:
        is_full, emission = workload.family == "full", model.emission
        estimator = module.VariationalGaussianHMM(k, "full" if is_full else "diag", **options)
        scale = np.tile(np.eye(d), (k, 1, 1)) if is_full else np.ones((k, d))
        priors |= {
            "means": np.zeros((k, d)),
            "beta": np.ones(k),
            "dof": np.full(k, d),
            "scale": scale,
        }
        spreads = emission.covariances if is_full else emission.variances
        gains |= {"means": emission.means, "beta": 10, "dof": 10, "scale": 10 * spreads}
    for name, prior in priors.items():
        setattr(estimator, f"{name}_prior_", prior)
        setattr(estimator, f"{name}_posterior_", prior + gains[name])
    return estimator


def iteration_time(estimator, workload: Workload, budget: float) -> tuple[float, np.ndarray]:
    """The seconds between two reports to the monitor, in the fastest fit, and the bounds.

    This leaves out what comes before the first, where hmmlearn runs k-means whatever the start.
    """
    x, times, spent = workload.x.reshape(len(workload.x), -1), [], []

    class Clock(type(estimator.monitor_)):
        def report(self, log_prob: float) -> None:
            times.append(time.perf_counter())
            super().report(log_prob)

    while len(spent) < 2 or sum(spent[1:]) < budget:
        fitted = deepcopy(estimator)
        fitted.monitor_ = Clock(-np.inf, ITERATIONS, False)
        start = time.perf_counter()
        fitted.fit(x, workload.lengths)
        spent.append(time.perf_counter() - start)
    each = np.diff(np.reshape(times, (-1, ITERATIONS))).mean(1)
    return float(each.min()), np.array(fitted.monitor_.history)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads; by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="of the number of rows")
    parser.add_argument("--budget", type=float, default=1.0, help="seconds for each timing")
    arguments, ratios = parser.parse_args(), []
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)

    def compare(workload: Workload) -> list:
        ours, found = iteration_time(started(estimators, workload), workload, arguments.budget)
        peer = started(vhmm, workload, implementation="scaling")
        theirs, expected = iteration_time(peer, workload, arguments.budget)
        if not (gap := float(np.abs(found / expected - 1).max())) < AGREEMENT:
            raise SystemExit(f"{workload.name}: the bounds differ by {gap:.3g}")
        ratios.append(theirs / ours)
        return [workload.name, len(workload.x), 1e3 * ours, 1e3 * theirs, ratios[-1]]

    chosen = [w for w in WORKLOADS if w.name in arguments.names or not arguments.names]
    print_table(
        'A variational iteration, beside hmmlearn with implementation="scaling"',
        ["workload", "rows", "markovia (ms)", "hmmlearn (ms)", "times faster"],
        (compare(workload.scaled(arguments.scale)) for workload in chosen),
    )
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f} times faster")


if __name__ == "__main__":
    main()
