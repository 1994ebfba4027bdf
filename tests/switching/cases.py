"""The systems and data that the tests share."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_lyapunov

from markovia.switching import JumpLinearSystem

METHODS = ["gpb2", "imm"]

TRACKER = JumpLinearSystem(
    initial=[0.6, 0.4],
    transition=[[0.9, 0.1], [0.2, 0.8]],
    start_mean=[0, 1],
    start_covariance=np.eye(2),
    dynamics=[[[1, 1], [0, 1]], [[1, 1], [0, 0.5]]],
    process_noise=[np.diag([0.01, 0.01]), np.diag([0.1, 1])],
    observation=[[[1, 0]], [[1, 0]]],
    observation_noise=[[[0.25]], [[1]]],
)
TRACK = [0.2, 1.1, 2.3, 5.0, 5.4, 5.1]
GAPPED = [0.2, 1.1, np.nan, 5.0, 5.4, 5.1]

_LEVELS = np.loadtxt(Path(__file__).with_name("lam_gnp.csv"), delimiter=",", skiprows=3, usecols=1)
GNP_GROWTH = 100 * np.diff(np.log(_LEVELS[:152]))
LAM_ESTIMATES = {
    "transition": np.array([[0.442799, 0.557201], [0.049738, 0.950262]]),
    "cycle": [1.260842, -0.353435],
    "sigma": 0.801414,
    "growth": [-1.291663, 0.945767],
}


def lam(transition, cycle, sigma, growth):
    """Lam's model: GNP is a trend whose growth switches, plus an AR(2) cycle."""
    dynamics, noise = np.array([cycle, [1, 0]]), np.diag([sigma**2, 0])
    spread = solve_discrete_lyapunov(dynamics, noise)
    return JumpLinearSystem(
        "stationary", transition, [0, 0], spread, dynamics, noise, [[1, -1]], 0, offset=growth
    )


def random_system(seed, *, singular=False):
    """Up to three modes, states and sensors, with some forbidden moves."""
    rng = np.random.default_rng(seed)
    k, n, p = rng.integers([2, 1 + singular, 1], 4)

    def covariances(size, rank):
        roots = rng.normal(size=(k, size, rank))
        return roots @ roots.mT

    chain = rng.random((k + 1, k)) * (rng.random((k + 1, k)) < 0.8)
    chain[np.arange(k + 1), rng.integers(k, size=k + 1)] += 0.1
    chain /= chain.sum(1, keepdims=True)
    rank = 1 if singular else n + 1
    return JumpLinearSystem(
        initial=chain[0],
        transition=chain[1:],
        start_mean=rng.normal(size=n),
        start_covariance=covariances(n, rank - singular)[0],
        dynamics=rng.normal(size=(k, n, n)) / 2,
        process_noise=covariances(n, rank),
        observation=rng.normal(size=(k, p, n)),
        observation_noise=covariances(p, p + 2),
        drift=rng.normal(size=(k, n)),
        offset=rng.normal(size=(k, p)),
    )


def random_rows(system, rows, seed):
    """A sample with about a quarter of its entries missing."""
    y = system.sample(rows, rng=seed).observations
    y[np.random.default_rng(seed + 1).random(y.shape) < 0.25] = np.nan
    return y


def with_identical_modes(system):
    names = "dynamics", "process_noise", "observation", "observation_noise", "drift", "offset"
    return replace(system, **{name: getattr(system, name)[0] for name in names})


def assert_same(result, expected, rows=slice(None), tolerance=1e-10):
    for name in ("mode_probabilities", "means", "covariances"):
        actual, desired = getattr(result, name)[rows], getattr(expected, name)[rows]
        assert_allclose(actual, desired, rtol=tolerance, atol=tolerance, err_msg=name)
