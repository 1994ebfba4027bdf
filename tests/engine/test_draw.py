"""Drawn paths, against a plain twin that has the same random numbers and against enumeration."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import markovia as mk
from markovia.datasets import MemoryDataset
from markovia.engine.kernels.draw import SEEDS
from tests.engine.geometry import geometry
from tests.functional.plain import add, all_paths, by_sequence, random_weights, recursion


def uniform(counter):
    bits = counter * 0x9E3779B97F4A7C15 % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return ((bits ^ bits >> 31) >> 11) / 2**53


def plain_path(weights, seed):
    path, counter = [], int(np.random.default_rng(seed).integers(SEEDS))
    for start, matrices, densities in by_sequence(*weights):
        alpha, own = recursion(start, matrices, densities).alpha, []
        for t in reversed(range(len(alpha))):
            logs = alpha[t] + (matrices[t + 1][:, own[-1]] if own else 0)
            shares = np.exp(logs - add(logs)).cumsum()
            own.append(shares.searchsorted(uniform(counter + len(path) + t), "right"))
        path += own[::-1]
    return path


def drawn(model, data, n):
    return MemoryDataset(model, data).draw_paths(model, n, np.random.default_rng(0))


def check_frequencies(counts, logs):
    means = counts.sum() * np.exp(logs - add(logs))
    assert not counts[means == 0].any()
    pooled = [np.append(v[means > 5], v[means <= 5].sum() + 1) for v in (counts, means)]
    assert stats.chisquare(*pooled).pvalue > 0.001


def test_the_random_numbers_are_those_of_splitmix():
    assert uniform(1) == (0xE220A8397B1DCDAF >> 11) / 2**53  # its first from a seed of zero


@pytest.mark.parametrize("varies", [False, True], ids=["constant", "time-varying"])
@pytest.mark.parametrize(("spread", "zeros"), [(0.5, 0), (2, 0.4), (400, 0.1)])
@pytest.mark.parametrize("states", [1, 3, 6])
def test_no_plan_or_semiring_changes_a_path(states, spread, zeros, varies):
    rng = np.random.default_rng(states)
    weights = random_weights(
        rng, states, [1, 900, 2, 17, 16, 1], varies=varies, spread=spread, zeros=zeros
    )
    expected = plain_path(weights, 5)
    for setting in [(None, 1, False), (2, 2, False), (40, 2, True)]:
        with geometry(*setting):
            assert_array_equal(mk.functional.sample_paths(*weights, rng=5)[0], expected)


@pytest.mark.parametrize("transition", [np.eye(3), np.roll(np.eye(3), 1, 1)], ids=["idle", "cycle"])
def test_paths_that_never_merge_are_stitched(transition):
    with np.errstate(divide="ignore"):
        weights = np.zeros(3), np.log(transition), np.zeros((1200, 3)), [1200]
    for seed, setting in enumerate([(None, 1, False), (2, 2, False), (40, 2, True)] * 2):
        with geometry(*setting):
            found = mk.functional.sample_paths(*weights, rng=seed)[0]
        assert_array_equal(found, plain_path(weights, seed))


def test_end_weights_and_zeros_against_enumeration():
    transition, final = np.array([[0.5, 0.5, 0], [0.2, 0.3, 0.5], [0, 0.6, 0.4]]), [0.1, 0, 0.9]
    model = mk.HMM([0.3, 0.7, 0], transition, mk.Poisson([1, 2, 4]), final=final)
    x = [1, 3, 2, 0, 2]
    with np.errstate(divide="ignore"):
        paths, logs = all_paths(
            np.log(model.initial), np.log([transition] * 5), model.emission.log_density(x)
        )
        logs += np.log(final)[paths[:, -1]]
    numbers = drawn(model, x, 60_000) @ 3 ** np.arange(5)[::-1]  # in several passes
    check_frequencies(np.bincount(numbers, minlength=3**5), logs)


def test_a_change_point_across_boundaries_against_enumeration():
    model = mk.HMM([1, 0], [[0.99, 0.01], [0, 1]], mk.Gaussian([0, 0.1], [1, 1]))
    x = np.random.default_rng(0).normal(size=300)
    candidates = [[0] * n + [1] * (300 - n) for n in range(1, 301)]
    logs = np.array([model.path_log_probability(path, x) for path in candidates])
    with geometry(2, 2):
        paths = drawn(model, x, 4000)
    assert (np.diff(paths) >= 0).all()
    check_frequencies(np.bincount((paths == 0).sum(1) - 1, minlength=300), logs)
