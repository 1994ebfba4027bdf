"""Every workload beside the fastest peer: ``python -m benchmarks.speed [workload ...]``."""

import sys
from collections.abc import Iterator
from itertools import chain
from statistics import geometric_mean

import numpy as np

from benchmarks.peers import PEERS
from benchmarks.timing import best_time, print_table
from benchmarks.workloads import ITERATIONS, WORKLOADS, Workload

HEADER = ["workload", "call", "markovia, ms", "fastest peer", "its ms", "ratio", "difference"]


def distance(found, expected) -> float:
    return np.abs(found - expected).max() / max(1, np.abs(expected).max())


def contest(work: Workload, peers: dict, ratios: dict, budget: float) -> Iterator[list]:
    """On large workloads, a peer that is far behind on a tenth of the rows is not run in full."""
    heat = work.scaled(0.1) if work.x.size > 20_000 and len(peers) > 1 else None
    trials = {name: peer(heat) for name, peer in peers.items()} if heat else {}
    finals = {name: peer(work) for name, peer in peers.items()}
    for call, ours in work.calls().items():
        times = {name: best_time(calls[call], 0.1)[0] for name, calls in trials.items()}
        close = [name for name in peers if not times or times[name] < 2 * min(times.values())]
        results = {name: best_time(finals[name][call], budget) for name in close}
        winner = min(results, key=lambda name: results[name][0])
        (theirs, expected), (seconds, found) = results[winner], best_time(ours, budget)
        if call == "Viterbi" and np.ndim(expected):
            expected = work.model.path_log_probability(expected, work.data())
        difference = distance(found, expected)
        if not difference < 1e-6 and winner == "dynamax" and "hmmlearn" in peers:
            difference = distance(found, finals["hmmlearn"][call]())  # dynamax floors probabilities
        if not difference < 1e-6:
            raise AssertionError(f"{work.name}, {call}: {difference:.1e} away from {winner}")
        unit = 1e3 / (ITERATIONS if call == "Baum-Welch" else 1)
        ratios.setdefault(call, []).append(theirs / seconds)
        figures = seconds * unit, winner, theirs * unit, theirs / seconds
        yield [work.name, call, *figures, f"{difference:.0e}"]


def compare(title: str, workloads: list[Workload], peers: dict = PEERS, budget: float = 1) -> None:
    """Print each contest, and the ratios summed up for each call."""
    ratios: dict[str, list[float]] = {}
    contests = (contest(work, peers, ratios, budget) for work in workloads)
    print_table(title, HEADER, chain.from_iterable(contests))
    rows = ([call, geometric_mean(values), min(values)] for call, values in ratios.items())
    print_table("Times faster than the fastest peer", ["call", "geometric mean", "least"], rows)


def main(names: tuple[str, ...] = ()) -> None:
    compare("The workloads", [work for work in WORKLOADS if not names or work.name in names])


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
