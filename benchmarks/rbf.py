"""RBF networks: errors against orthogonal least squares, and memory against the samples."""

from functools import partial

import numpy as np

from benchmarks.timing import peak_memory, print_table
from markovia.rbf import fit
from tests.rbf.reference import mackey_glass, plant, train_and_test_errors

METHODS = ("ols", "hybrid", "continuous")


def errors():
    for name, (x, y) in {"Mackey-Glass": mackey_glass(), "plant": plant()}.items():
        for n_nodes in (5, 10, 20):
            networks = [fit(x[:500], y[:500], method=m, max_nodes=n_nodes) for m in METHODS]
            found = np.array([train_and_test_errors(network, x, y) for network in networks])
            wins = (found[1:] < found[0]).all(0)
            cells = [f"{train:#.3g} / {test:#.3g}" for train, test in found]
            yield name, n_nodes, *cells, " / ".join("yes" if win else "no" for win in wins)


def memory():
    rng = np.random.default_rng(0)
    for n_samples in (1_000, 3_000, 10_000, 100_000):
        x = rng.uniform(-2, 2, (n_samples, 3))
        y = np.sin(x).prod(axis=1)
        peaks = [peak_memory(partial(fit, x, y, method=m, max_nodes=10)) for m in METHODS[1:]]
        yield f"{n_samples:,}", peaks[0] / 1e6, peaks[1] / 1e6, peaks[1] / n_samples


def main():
    print_table(
        "RMSE, train / test (target: yes everywhere but the last test error)",
        ["problem", "nodes", *METHODS, "both beat ols"],
        errors(),
    )
    print_table(
        "Peak memory for 10 nodes in 3 dimensions (target: a level last column)",
        ["samples", "hybrid, MB", "continuous, MB", "continuous, bytes a sample"],
        memory(),
    )


if __name__ == "__main__":
    main()
