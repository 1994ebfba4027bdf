"""How good a model `fit` finds: ``python -m benchmarks.optimum [seed]``.

On clean problems it is asked for the maximum of the likelihood. The best known is the highest of EM
from the true parameters, `fit` under two seeds, and hmmlearn. hmmlearn gets one start of its own,
with the tolerance and limit of `fit`. The time is that of the default `fit`.

On untidy problems the default `fit` is judged on new rows, as `benchmarks.untidy` describes.
"""

import logging
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from hmmlearn import hmm

import markovia as mk
from benchmarks import untidy
from benchmarks.problems import FAMILIES, simulate
from benchmarks.timing import print_table

TOLERANCE, LIMIT, NEAR = 1e-6, 5000, 0.1
HEADER = ["problems", "fits", "near the best", "worst miss", "hmmlearn near the best"]
HEADER += ["seconds", "hmmlearn, seconds", "ratio, geometric mean", "no slower"]


class Outcome(NamedTuple):
    miss: float  # how far below the best known log-likelihood
    peer_miss: float
    seconds: float
    peer_seconds: float


def one_start(family: str, states: int, x: np.ndarray, seed: int) -> float:
    options = {"covariance_type": "full"} if family == "Gaussian" else {}
    options |= {"tol": TOLERANCE, "n_iter": LIMIT, "implementation": "scaling"}
    peer, x = getattr(hmm, f"{family}HMM")(states, random_state=seed, **options), np.c_[x]
    try:
        return peer.fit(x).score(x)
    except ValueError:  # it underflowed, or left a state without weight
        return -np.inf


def contest(family: str, states: int, sticky: bool, seed: int) -> Outcome:
    truth, x = simulate(family, states, sticky, seed)
    ours, rival = (
        mk.fit(
            x, getattr(mk, family), states, stationary=False, pseudocount=0, rng=rng
        ).log_likelihood
        for rng in (0, 1)
    )
    mk.fit(x, getattr(mk, family), states, max_iter=2, restarts=0)  # which does the compiling
    start = time.perf_counter()
    mk.fit(x, getattr(mk, family), states)
    middle = time.perf_counter()
    theirs = one_start(family, states, x, seed)
    end = time.perf_counter()
    informed = mk.baum_welch(truth, x, max_iter=LIMIT, tol=TOLERANCE)
    best = np.nanmax([ours, theirs, rival, informed.log_likelihood])
    return Outcome(best - ours, best - theirs, middle - start, end - middle)


def summary(name: str, outcomes: list[Outcome]) -> list:
    miss, peer_miss, seconds, peer_seconds = np.transpose(outcomes)
    ratios = peer_seconds / seconds
    quality = f"{np.mean(miss < NEAR):.0%}", f"{miss.max():.2f}", f"{np.mean(peer_miss < NEAR):.0%}"
    speed = seconds.sum(), peer_seconds.sum(), geometric_mean(ratios), f"{np.mean(ratios >= 1):.0%}"
    return [name, len(outcomes), *quality, *speed]


def rows(seed: int, sizes: Sequence[int]) -> Iterator[list]:
    everything = []
    for family in FAMILIES:
        for kind, sticky in {"sticky": True, "restless": False}.items():
            # Odd and even seeds give Gaussians of two columns and of one.
            outcomes = [contest(family, states, sticky, seed + states) for states in sizes]
            everything += outcomes
            yield summary(f"{family}, {kind}", outcomes)
    yield summary("all", everything)


def main(seed: int = 0, sizes: Sequence[int] = range(2, 11)) -> None:
    warnings.simplefilter("ignore", mk.FitWarning)
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    title = (
        f"Clean problems of {sizes[0]} to {sizes[-1]} states, seed {seed}; near is within {NEAR}"
    )
    print_table(title, HEADER, rows(seed, sizes))
    print_table(f"Untidy problems, seed {seed}", untidy.HEADER, untidy.rows(seed))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
