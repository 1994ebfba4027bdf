"""Random shapes beside the peers: ``python -m benchmarks.survey [--shapes N] [--seed N]``."""

import argparse
from collections.abc import Iterator
from itertools import islice

import numpy as np

from benchmarks.peers import dynamax, hmmlearn
from benchmarks.speed import compare
from benchmarks.workloads import Workload

_BUDGET = 1e8  # operations in one pass


def shapes(rng: np.random.Generator) -> Iterator[Workload]:
    """Sizes are even on a log scale. Gaussians get enough rows for every peer to fit them."""

    def between(low: float, high: float) -> int:
        return int(np.exp(rng.uniform(np.log(low), np.log(max(high, low + 1)))))

    while True:
        family = str(rng.choice(["categorical", "diagonal", "full"], p=[0.4, 0.4, 0.2]))
        if family == "categorical":
            states, width, cost, least = between(2, 600), between(2, 5000), 1, 200
        else:
            states, width = between(2, 100), between(1 if family == "diagonal" else 2, 100)
            cost = 4 * width if family == "diagonal" else width**2
            least = 20 * states * (2 if family == "diagonal" else width)
        cost = states * (states + cost)
        rows = between(least, min(3e5, _BUDGET / cost))
        count = 1 if rng.random() < 0.5 else between(2, min(rows / 5, 2000))
        stay = float(rng.choice([0, 0.5, 0.9, 0.99]))
        if rows * cost <= 10 * _BUDGET:
            name = f"{family}, K={states}, {width} wide, {count} × {rows // count}, stay {stay}"
            yield Workload(name, family, states, width, count, rows // count, stay)


def main(count: int = 30, seed: int = 2027) -> None:
    workloads = list(islice(shapes(np.random.default_rng(seed)), count))
    compare(
        f"{count} random shapes, seed {seed}",
        workloads,
        {"hmmlearn": hmmlearn, "dynamax": dynamax},
        budget=0.05,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Shapes drawn at random, beside the peers.")
    parser.add_argument("--shapes", dest="count", type=int, default=30, help="how many to draw")
    parser.add_argument("--seed", type=int, default=2027)
    main(**vars(parser.parse_args()))
