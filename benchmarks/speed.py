"""Every workload beside the fastest peer: ``python -m benchmarks.speed [workload ...]``."""

import math
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.peers import PEERS
from benchmarks.timing import best_time, print_table
from benchmarks.workloads import ITERATIONS, WORKLOADS, Workload

HEADER = ["workload", "call", "markovia, ms", "fastest peer", "its ms", "ratio", "difference"]


def distance(found, expected) -> float:
    return np.abs(found - expected).max() / max(1, np.abs(expected).max())


class Attempt(NamedTuple):
    seconds: float
    result: Any = None
    failure: str = ""


def attempt(set_up: Callable[[], dict], call: str, budget: float) -> Attempt:
    """Time one of a peer's calls. A peer that is not installed stops the benchmark."""
    try:
        seconds, result = best_time(set_up()[call], budget)
    except ImportError:
        raise
    except Exception as error:
        return Attempt(math.inf, failure=" ".join(repr(error).split())[:100])
    if not np.isfinite(result).all():
        return Attempt(math.inf, failure="NaN" if np.isnan(result).any() else "infinity")
    return Attempt(seconds, result)


class Contest:
    """Workloads beside some peers. One that raises an error or gives NaN drops out of that call.

    Attributes
    ----------
    ratios : dict
        For each call, how many times faster markovia was on each workload that a peer finished.
    failures : list
        The workload, the call, the peer, and what went wrong.
    """

    def __init__(self, peers: dict, budget: float) -> None:
        self._peers, self._budget = peers, budget
        self.ratios: dict[str, list[float]] = {}
        self.failures: list[list[str]] = []

    def rows(self, work: Workload) -> Iterator[list]:
        """One for each call."""
        heat = work.scaled(0.1) if work.x.size > 20_000 and len(self._peers) > 1 else None
        trials, finals = (
            {name: cache(partial(peer, own)) for name, peer in self._peers.items()}
            for own in (heat, work)
        )
        for call, ours in work.calls().items():
            times = {name: attempt(trials[name], call, 0.1).seconds for name in trials if heat}
            results = self._finished(work, call, finals, times)
            seconds, found = best_time(ours, self._budget)
            if not np.isfinite(found).all():
                raise AssertionError(f"{work.name}, {call}: markovia's result is not finite")
            unit = 1e3 / (ITERATIONS if call == "Baum-Welch" else 1)
            if not results:
                yield [work.name, call, seconds * unit, "none finished", "", "", ""]
                continue
            winner = min(results, key=lambda name: results[name].seconds)
            theirs, expected, _ = results[winner]
            if call == "Viterbi" and np.ndim(expected):
                expected = work.model.path_log_probability(expected, work.data())
            difference = distance(found, expected)
            if not difference < 1e-6 and winner == "dynamax" and "hmmlearn" in finals:
                # dynamax floors probabilities, so hmmlearn decides.
                judge = results.get("hmmlearn") or attempt(finals["hmmlearn"], call, 0)
                if judge.failure:
                    self.failures.append([work.name, call, winner, f"{difference:.0e} away"])
                    yield [work.name, call, seconds * unit, "none agreed", "", "", ""]
                    continue
                difference = distance(found, judge.result)
            if not difference < 1e-6:
                raise AssertionError(f"{work.name}, {call}: {difference:.1e} away from {winner}")
            self.ratios.setdefault(call, []).append(theirs / seconds)
            figures = seconds * unit, winner, theirs * unit, theirs / seconds
            yield [work.name, call, *figures, f"{difference:.0e}"]

    def _finished(self, work: Workload, call: str, finals: dict, times: dict) -> dict[str, Attempt]:
        """A peer that is far behind on a tenth of the rows runs only if those ahead of it fail."""
        results: dict[str, Attempt] = {}
        for name in sorted(finals, key=lambda name: times.get(name, 0)):
            if times and any(2 * times[other] <= times[name] < math.inf for other in results):
                continue
            if (done := attempt(finals[name], call, self._budget)).failure:
                self.failures.append([work.name, call, name, done.failure])
            else:
                results[name] = done
        return results


def compare(title: str, workloads: list[Workload], peers: dict = PEERS, budget: float = 1) -> None:
    """Print each contest, the ratios summed up for each call, and where any peer failed."""
    contest = Contest(peers, budget)
    print_table(title, HEADER, chain.from_iterable(map(contest.rows, workloads)))
    rows = ([call, geometric_mean(values), min(values)] for call, values in contest.ratios.items())
    print_table("Times faster than the fastest peer", ["call", "geometric mean", "least"], rows)
    if contest.failures:
        print_table("Where a peer failed", ["workload", "call", "peer", "how"], contest.failures)


def main(names: tuple[str, ...] = ()) -> None:
    compare("The workloads", [work for work in WORKLOADS if not names or work.name in names])


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
