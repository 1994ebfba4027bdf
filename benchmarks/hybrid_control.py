"""Hybrid control: against one SciPy programme, and from a thousand jobs to a million."""

from functools import partial

import numpy as np

from benchmarks.timing import best_time, print_table
from markovia.hybrid_control import QuadraticCosts, solve
from tests.hybrid_control.reference import (
    batches,
    one_programme,
    quadratic,
    scattered,
    violation,
)

BUILT_IN = QuadraticCosts(alpha=1, beta=1)
METHODS = ("forward", "improved")


def against_scipy(arrivals):
    own = quadratic(np.ones_like(arrivals), np.ones_like(arrivals), arrivals)
    baseline, (cost, departures) = best_time(partial(one_programme, arrivals, own))
    yield "SciPy SLSQP", "NumPy", 1, 1e3 * baseline, 1.0
    for name, costs in {"built in": BUILT_IN, "NumPy": own}.items():
        for method in METHODS:
            seconds, schedule = best_time(partial(solve, arrivals, costs, method=method))
            np.testing.assert_allclose(schedule.cost, cost, rtol=1e-8)
            np.testing.assert_allclose(schedule.departures, departures, atol=1e-5)
            yield method, name, schedule.n_subproblems, 1e3 * seconds, baseline / seconds


def growth():
    workloads = {
        "scattered": (scattered, METHODS),
        "batches of 20": (batches, METHODS),
        "all at once": (np.zeros, ["improved"]),
    }
    for name, (make, methods) in workloads.items():
        for method in methods:
            row = []
            for n_jobs in (10**3, 10**4, 10**5, 10**6):
                arrivals = make(n_jobs)
                seconds, schedule = best_time(partial(solve, arrivals, BUILT_IN, method=method))
                costs = quadratic(np.ones(n_jobs), np.ones(n_jobs), arrivals)
                assert violation(arrivals, costs, schedule) < 1e-8
                row.append(1e6 * seconds / n_jobs)
            yield name, method, *row


def main():
    print_table(
        "100 scattered jobs (target: 100 times faster with the built-in costs)",
        ["solver", "costs", "subproblems", "ms", "times faster"],
        against_scipy(scattered(100)),
    )
    print_table(
        "Microseconds a job (target: level along a row)",
        ["arrivals", "method", "1,000 jobs", "10,000", "100,000", "1,000,000"],
        growth(),
    )


if __name__ == "__main__":
    main()
