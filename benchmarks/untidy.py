"""Problems that are untidy as real data are, and how fits to them do on new rows.

The yardstick is EM from the true model on the same rows, with the true initial distribution put
back. A fit is *as good* if, over 20 new sequences, neither its log-likelihood nor the share of
states that its best path gets right falls short of the yardstick's by more than sampling noise.

That noise is twice a standard deviation with two parts: that of the paired difference between the
new sequences, and that of the yardstick itself over other training rows from the same model.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from hmmlearn import hmm
from scipy.optimize import linear_sum_assignment

import markovia as mk

KINDS = (
    "rounded",
    "on/off",
    "heavy-tailed",
    "with gaps",
    "with an outlier",
    "short",
    "rare events",
)
HEADER = ["problems", "fits", "as good", "by the first part of the noise alone", "infinite scores"]
HEADER += ["hmmlearn: as good", "by the first part alone", "infinite scores or failures"]
PER_KIND, NEW_SEQUENCES, NEW_ROWS, REFITS = 30, 20, 200, 8

Draw = Callable[[int, bool], tuple[np.ndarray, np.ndarray]]  # rows and states, for training or not


class Problem(NamedTuple):
    truth: mk.HMM
    family: type
    rows: int
    draw: Draw


def pose(kind: str, seed: int) -> Problem:
    """Two to four states that stay put 85 to 98% of the time, 2 to 5 standard deviations apart."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    count = 2 + seed % 3
    stay = rng.uniform(0.85, 0.98, (count, 1))
    moves = stay * np.eye(count) + (1 - stay) * (rng.dirichlet(np.ones(count), count) + 0.2) / (
        1 + 0.2 * count
    )
    means, scales = np.cumsum(rng.uniform(2, 5, count)), rng.uniform(0.7, 1.3, count)
    family, rows = mk.Gaussian, count * (25 if kind == "short" else 300)
    if kind == "rounded":
        unit = rng.uniform(0.5, 4)
        means, scales = means * max(unit / 2, 1) / unit, scales / unit
    if kind == "on/off":  # off is exactly zero, and gets the variance of rounding to 0.001
        means, scales = np.append(0, 3 + means[1:]), np.append(1e-3 / 12**0.5, scales[1:])
    emission = mk.Gaussian(means, scales**2)
    if kind == "heavy-tailed":
        family, nu = mk.StudentT, rng.uniform(2, 6, count)
        emission = mk.StudentT(means, scales, nu)
        if seed % 2:
            matrices = scales[:, None, None] ** 2 * np.array([[1, 0.6], [0.6, 1]])
            emission = mk.MultivariateT(np.c_[means, rng.normal(size=count)], matrices, nu)
    if kind == "rare events":
        rates = np.column_stack([(means / 2) ** 2, 10 ** rng.uniform(-3.5, -1.5, (count, 2))])
        family, emission = mk.Poisson, mk.Poisson(rates)
    source = truth = mk.HMM(
        mk.HMM(np.ones(count) / count, moves, emission).stationary(), moves, emission
    )
    if kind == "rounded":  # the true model of the rounded values has the rounding's variance too
        truth = mk.HMM(truth.initial, moves, mk.Gaussian(means, scales**2 + 1 / 12))
    outlier = rng.choice([-1, 1]) * 10 ** rng.uniform(1, 4)

    def draw(size: int, trains: bool) -> tuple[np.ndarray, np.ndarray]:
        x, states = source.sample(size, rng=rng)
        while trains and np.bincount(states, None, count).min() < 8:  # or no fit could find it
            x, states = source.sample(size, rng=rng)
        if kind == "rounded":
            x = x.round()
        if kind == "on/off":
            x = x.round(3) * (states > 0)
        if kind == "with gaps":
            x[(rng.random(size) < 0.15) | (rng.random(size // 20) < 0.2).repeat(20)] = np.nan
        if kind == "with an outlier" and trains:
            x[rng.integers(size)] += outlier
        return x, states

    return Problem(truth, family, rows, draw)


def yardstick(truth: mk.HMM, x: np.ndarray) -> mk.HMM:
    found = mk.baum_welch(truth, x).model
    return mk.HMM(truth.initial, found.transition, found.emission)


def one_start(problem: Problem, x: np.ndarray, seed: int) -> mk.HMM | None:
    """hmmlearn has no t and takes no gaps, so it gets a Gaussian and the rows that are present."""
    x, count = np.c_[x], problem.truth.n_states
    x, options = x[~np.isnan(x).any(1)], {"random_state": seed, "n_iter": 1000, "tol": 1e-4}
    try:
        if problem.family is mk.Poisson:
            peer = hmm.PoissonHMM(count, **options).fit(x)
            return mk.HMM(peer.startprob_, peer.transmat_, mk.Poisson(peer.lambdas_))
        peer = hmm.GaussianHMM(count, "full", **options).fit(x)
        emission = mk.Gaussian(peer.means_, covariances=peer.covars_)
        return mk.HMM(peer.startprob_, peer.transmat_, emission)
    except ValueError:
        return None


def judge(model: mk.HMM | None, new: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Each new sequence's log-likelihood and share of right states, (2, sequences)."""
    found = np.zeros((2, len(new)))
    found[0] = (
        -np.inf if model is None else model.log_likelihoods(mk.Sequences([x for x, _ in new]))
    )
    possible = np.flatnonzero(np.isfinite(found[0]))
    if len(possible):
        paths = np.array([model.viterbi(new[i][0]).states for i in possible])
        states, together = np.array([new[i][1] for i in possible]), np.zeros((model.n_states,) * 2)
        np.add.at(together, (paths, states), 1)
        found[1, possible] = (linear_sum_assignment(-together)[1][paths] == states).mean(1)
    return found


def verdict(found: np.ndarray, bar: np.ndarray, spread: np.ndarray) -> list[bool]:
    """As good; so by the paired noise alone; infinite. The yardstick's failures do not count."""
    if not np.isfinite(found).all():
        return [False, False, True]
    gaps = (found - bar)[:, np.isfinite(bar[0])]
    if gaps.shape[1] < 2:
        return [True, True, False]
    paired, lead = gaps.std(1, ddof=1) / np.sqrt(gaps.shape[1]), gaps.mean(1)
    return [bool((lead >= -2 * noise).all()) for noise in (np.hypot(paired, spread), paired)] + [
        False
    ]


def contest(kind: str, seed: int) -> list[bool]:
    problem = truth, family, rows, draw = pose(kind, seed)
    x, new = draw(rows, True)[0], [draw(NEW_ROWS, False) for _ in range(NEW_SEQUENCES)]
    bar = judge(yardstick(truth, x), new)
    others = np.array([judge(yardstick(truth, draw(rows, True)[0]), new) for _ in range(REFITS)])
    possible = np.isfinite(others[:, 0]).all(0)
    means = others[..., possible].mean(2) if possible.any() else np.zeros((1, 2))
    spread = 1.48 * np.median(
        np.abs(means - np.median(means, 0)), 0
    )  # which one failure leaves alone
    models = mk.fit(x, family, truth.n_states).model, one_start(problem, x, seed)
    return [flag for model in models for flag in verdict(judge(model, new), bar, spread)]


def rows(seed: int) -> Iterator[list[Any]]:
    def summary(name: str, flags: np.ndarray) -> list[Any]:
        counts = flags.sum(0).tolist()
        cells = [n if i % 3 == 2 else f"{n / len(flags):.0%}" for i, n in enumerate(counts)]
        return [name, len(flags), *cells]

    everything = []
    for kind in KINDS:
        everything.append(np.array([contest(kind, seed + i) for i in range(PER_KIND)]))
        yield summary(kind, everything[-1])
    yield summary("all", np.concatenate(everything))
