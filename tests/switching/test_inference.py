"""The filters and the smoother against enumeration and a plain twin, in easy and hard cases."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.stats import norm

from markovia.switching import JumpLinearSystem, OnlineFilter
from markovia.switching.merged_smoothing import smooth_merged
from tests.switching.cases import (
    LAM_ESTIMATES,
    METHODS,
    TRACK,
    TRACKER,
    assert_same,
    lam,
    random_rows,
    random_system,
    with_identical_modes,
)
from tests.switching.reference import exact, exact_filter, plain

EXACT_CASES = {
    "identical modes": with_identical_modes,
    "no switching": lambda system: replace(system, transition=np.eye(system.n_modes)),
    "no memory": lambda system: replace(system, dynamics=0 * system.dynamics),
}


@pytest.mark.parametrize("singular", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_random_systems_match_the_plain_recursions(seed, singular):
    system = random_system(seed, singular=singular)
    y = random_rows(system, 8, seed)
    for method in METHODS:
        filtered, smoothed = plain(system, y, method)
        assert_same(system.filter(y, method=method), filtered)
        result = system.smooth(y, method=method)
        if singular and result.method == "merged":
            variances = [np.einsum("taa->ta", each.covariances) for each in (smoothed, filtered)]
            assert (variances[0] > 10 * variances[1]).any()
        else:
            assert_same(result, smoothed, tolerance=1e-7 if singular else 1e-10)
        assert system.log_likelihood(y, method=method) == pytest.approx(filtered.log_likelihood)


@pytest.mark.parametrize(("method", "rows"), [("gpb2", 2), ("imm", 1)])
@pytest.mark.parametrize("seed", range(10))
def test_the_first_rows_are_exact(seed, method, rows):
    system = random_system(seed)
    y = random_rows(system, rows, seed)
    result, truth = system.filter(y, method=method), exact_filter(system, y)
    assert_same(result, truth)
    assert result.log_likelihood == pytest.approx(truth.log_likelihood, abs=1e-10)


@pytest.mark.parametrize("case", EXACT_CASES)
@pytest.mark.parametrize("seed", range(10))
def test_systems_that_merging_cannot_harm_are_exact(seed, case):
    system = EXACT_CASES[case](random_system(seed, singular=seed % 2))
    y = random_rows(system, 4, seed)
    filtered, smoothed = exact_filter(system, y), exact(system, y)
    for method in METHODS:
        result = system.smooth(y, method=method)
        assert result.log_likelihood == pytest.approx(smoothed.log_likelihood, abs=1e-10)
        assert_same(result, smoothed)
        assert_same(system.filter(y, method=method), filtered)


@pytest.mark.parametrize("method", METHODS)
def test_a_mode_far_below_underflow_comes_back(method):
    system = JumpLinearSystem([0.5, 0.5], np.eye(2), 0, 1, 0.5, 1, 1, 1, offset=[0, 40])
    y = [0.0] * 12 + [40.0] * 14
    assert system.filter(y, method=method).mode_probabilities[11, 1] == 0
    alone = replace(system, initial=[0, 1]).smooth(y)
    result = system.smooth(y, method=method)
    assert_same(result, alone)
    assert result.log_likelihood == pytest.approx(alone.log_likelihood + np.log(0.5))


@pytest.mark.parametrize("method", METHODS)
def test_an_unreachable_mode_may_be_degenerate(method):
    system = JumpLinearSystem([1, 0], [[1, 0], [0.5, 0.5]], 0, 1, [1, 1e200], 1, [1, 0], [1, 0])
    result = system.smooth(TRACK, method=method)
    alone = JumpLinearSystem([1], [[1]], 0, 1, 1, 1, 1, 1).smooth(TRACK)
    assert not result.mode_probabilities[:, 1].any()
    assert_allclose(result.means, alone.means)


@pytest.mark.parametrize("outlier", [1e4, 1e20, 1e100])
def test_wild_outliers_leave_probabilities_that_sum_to_one(outlier):
    result = TRACKER.smooth([*TRACK, outlier, *TRACK])
    assert_allclose(result.mode_probabilities.sum(1), 1)
    assert result.modes[6] == 1


@pytest.mark.parametrize("units", [(1e-30, 1e30), (1e12, 1e-12)])
def test_units_change_nothing(units):
    scale = np.diag(units)
    scaled = replace(
        TRACKER,
        start_mean=scale @ TRACKER.start_mean,
        start_covariance=scale @ TRACKER.start_covariance @ scale,
        dynamics=scale @ TRACKER.dynamics @ np.linalg.inv(scale),
        process_noise=scale @ TRACKER.process_noise @ scale,
        observation_noise=TRACKER.observation_noise * units[0] ** 2,
    )
    result, expected = scaled.smooth(np.multiply(TRACK, units[0])), TRACKER.smooth(TRACK)
    assert_allclose(result.means / units, expected.means, rtol=1e-10)
    assert_allclose(result.covariances / np.outer(units, units), expected.covariances, rtol=1e-10)


def test_a_distant_origin_changes_nothing():
    result = replace(TRACKER, start_mean=[1e9, 1]).smooth(np.add(TRACK, 1e9))
    assert_same(
        replace(result, means=result.means - [1e9, 0]), TRACKER.smooth(TRACK), tolerance=1e-5
    )


def test_a_vague_start_approaches_its_limit():
    vague, vaguer = (
        replace(with_identical_modes(TRACKER), start_covariance=size * np.eye(2)).smooth(TRACK)
        for size in (1e6, 1e10)
    )
    assert_same(vaguer, vague, tolerance=1e-4)


@pytest.mark.parametrize("theta", [0.3, -0.7])
@pytest.mark.parametrize("form", ["lags", "innovations"])
def test_smoothing_is_stable_when_the_filter_becomes_certain(form, theta):
    """An ARMA(1, 1) is observed without noise, so its filtered variance dies away."""
    if form == "lags":
        dynamics, shock, sensor = [[0.6, 0], [1, 0]], [1, 0], [[1, theta]]
    else:
        dynamics, shock, sensor = [[0.6, 1], [0, 0]], [1, theta], [[1, 0]]
    parts = [0, 0], np.eye(2), dynamics, np.outer(shock, shock), sensor, 0
    single = JumpLinearSystem([1], [[1]], *parts)
    double = JumpLinearSystem([0.3, 0.7], TRACKER.transition, *parts)
    y = single.sample(2000, rng=0).observations
    truth, result = exact(single, y[:120]), double.smooth(y)
    assert_allclose(result.means[:60], truth.means[:60], atol=1e-6)
    assert_allclose(result.covariances[:60], truth.covariances[:60], atol=1e-6)


def random_single(seed, shocks):
    """One mode with up to six states, a noiseless sensor and process noise of rank `shocks`."""
    rng, n = np.random.default_rng(seed), 1 + seed % 6
    dynamics, root = rng.normal(size=(n, n)), rng.normal(size=(n, shocks))
    dynamics *= 0.9 / abs(np.linalg.eigvals(dynamics)).max()
    parts = dynamics, root @ root.T, rng.normal(size=(1, n)), 0
    return JumpLinearSystem([1], [[1]], np.zeros(n), np.eye(n), *parts)


def test_a_state_known_exactly_gives_the_next_row_no_density():
    for seed in range(240):
        system = random_single(seed, shocks=0)
        n = len(system.start_mean)
        y = system.sample(n + 1, rng=seed).observations
        with pytest.raises(ValueError, match=r"predicts row \d of y with a singular") as refusal:
            system.filter(y)
        # With more states, the last of them can already be lost in rounding.
        assert n > 3 or f"row {n}" in str(refusal.value)


@pytest.mark.parametrize("method", METHODS)
def test_a_noiseless_sensor_has_a_density_if_noise_reaches_it_a_row_later(method):
    parts = [0, 0], np.eye(2), [[1, 1], [0, 1]], np.diag([0, 4]), [[1, 0]], 0
    system = JumpLinearSystem([0.3, 0.7], TRACKER.transition, *parts)
    y = system.sample(3000, rng=0).observations[:, 0]
    expected = norm.logpdf(np.diff(y, 2), scale=2)
    assert_allclose(system.filter(y, method=method).log_densities[2:], expected, atol=1e-8)
    online = OnlineFilter(system, method=method)
    found = [online.extend(block).log_densities for block in np.split(y, 30)]
    assert_allclose(np.concatenate(found)[2:], expected, atol=1e-8)


def test_smoothing_is_right_when_several_variances_die_at_different_rates():
    for seed in (*range(30), 47, 113, 118, 262, 290, 410):  # the last six are the hardest
        system = random_single(seed, shocks=1)
        y = system.sample(50, rng=seed).observations
        assert_same(system.smooth(y), exact(system, y), tolerance=1e-5)


def test_a_wide_mode_that_later_rows_rule_out_does_not_excuse_a_divergence():
    system = random_system(285, singular=True)
    y, states, _ = system.sample(150, rng=285)
    y[np.random.default_rng(285).random(y.shape) < 0.1] = np.nan
    errors = [np.mean((call(y).means - states) ** 2) for call in (system.smooth, system.filter)]
    assert errors[0] < errors[1]


def turning_target():
    """A target that goes straight or turns at a steady rate, with almost no other disturbance."""
    turns = [
        expm([[0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, -w], [0, 0, w, 0]]) for w in (0, 0.1, -0.1)
    ]
    noise = 1e-4 * np.kron([[0.25, 0.5], [0.5, 1]], np.eye(2))
    chain = 0.94 * np.eye(3) + 0.02
    return JumpLinearSystem(
        "stationary", chain, [0, 0, 10, 0], np.eye(4), turns, noise, np.eye(2, 4), 25 * np.eye(2)
    )


@pytest.mark.parametrize(
    ("system", "rows"), [(turning_target(), 200), (lam(**LAM_ESTIMATES), 1500)]
)
def test_smoothing_beats_filtering_where_kims_recursion_diverges(system, rows):
    y, states, _ = system.sample(rows, rng=0)
    filtered, kim = plain(system, y, "gpb2")
    result = system.smooth(y)
    errors = [np.mean((each.means - states) ** 2) for each in (result, filtered, kim)]
    assert errors == sorted(errors)
    assert result.method == "merged"
    assert_allclose(result.mode_probabilities, kim.mode_probabilities, atol=1e-8)
    assert np.linalg.eigvalsh(result.covariances).min() > -1e-10


@pytest.mark.parametrize("case", ["identical modes", "no memory"])
@pytest.mark.parametrize("seed", range(6))
def test_the_merged_smoother_is_exact_where_modes_carry_nothing_back(seed, case):
    system = EXACT_CASES[case](random_system(seed, singular=seed % 2))
    system = replace(system, transition=[system.initial] * system.n_modes)
    y = random_rows(system, 4, seed)
    truth, (means, covariances) = exact(system, y), smooth_merged(system._parameters, y, "gpb2")
    assert_allclose(means, truth.means, atol=1e-10)
    assert_allclose(covariances, truth.covariances, atol=1e-10)


def test_missing_rows_follow_the_chain():
    result = TRACKER.smooth([None] * 3)
    chain = [TRACKER.initial @ np.linalg.matrix_power(TRACKER.transition, t) for t in range(3)]
    assert_allclose(result.mode_probabilities, chain)
    assert result.log_likelihood == pytest.approx(0, abs=1e-15)


def test_no_rows():
    result = TRACKER.smooth([])
    assert (result.log_likelihood, result.covariances.shape) == (0, (0, 2, 2))


def test_ties_go_to_the_lowest_mode():
    system = JumpLinearSystem([0.5, 0.5], np.full((2, 2), 0.5), 0, 1, 1, 1, 1, 1)
    assert not system.filter(TRACK).modes.any()


def test_imm_refuses_the_noiseless_systems_that_gpb2_does():
    outcomes = set()
    for seed in (*range(40), 108, 423, 1118):  # the last three scored -1e4 and less
        rng, n, modes = np.random.default_rng(seed), 1 + seed % 4, 2 + seed // 4 % 2
        dynamics = rng.normal(size=(modes, n, n))
        dynamics *= 0.9 / abs(np.linalg.eigvals(dynamics)).max(1)[:, None, None]
        chain = np.ones(modes) / modes, rng.dirichlet(np.ones(modes), modes)
        parts = dynamics, np.zeros((n, n)), rng.normal(size=(modes, 1, n)), 0
        system = JumpLinearSystem(*chain, np.zeros(n), np.eye(n), *parts)
        y = system.sample([4, 8, 30][seed // 24 % 3], rng=seed).observations
        try:
            system.filter(y, method="gpb2")
        except ValueError:
            outcomes.add("refused")
            with pytest.raises(ValueError, match="singular covariance"):
                system.filter(y, method="imm")
        else:
            outcomes.add("scored")
            assert system.filter(y, method="imm").log_densities.min() > -1e4
    assert len(outcomes) == 2
