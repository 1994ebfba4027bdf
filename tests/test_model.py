"""`HMM`'s checks, and the calls that the engine's tests do not cover."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk

MOVES = [[0.7, 0.3], [0.4, 0.6]]
SEAWEED = mk.Categorical([[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]], symbols=["dry", "damp", "soggy"])
WEATHER = mk.HMM([0.6, 0.4], MOVES, SEAWEED, states=["sunny", "rainy"])
DAYS = ["dry", "damp", "soggy"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mk.HMM([0.6, 0.5], MOVES, SEAWEED), "initial sums to 1.1, not 1; divide"),
        (
            lambda: mk.HMM([1, 0], [[0.7, 0.3], [0.4, 0.5]], SEAWEED),
            "row 1 of transition sums to 0.9",
        ),
        (lambda: mk.HMM([1, 0], np.transpose(MOVES), SEAWEED), "transpose it"),
        (lambda: mk.HMM([1, 0], [[1.2, -0.2], [0, 1]], SEAWEED), r"transition\[0, 1\] is -0.2"),
        (lambda: mk.HMM([1, np.nan], MOVES, SEAWEED), r"initial\[1\] is nan"),
        (lambda: mk.HMM([1, 0], np.eye(3), SEAWEED), r"shape \(3, 3\); give it shape \(2, 2\)"),
        (lambda: mk.HMM([1, 0], [[1], [0, 1]], SEAWEED), "transition must be real numbers"),
        (
            lambda: mk.HMM([1, 0], MOVES, mk.Poisson([1, 2, 3])),
            "emission has 3 states, but initial has 2",
        ),
        (lambda: mk.HMM([1, 0], MOVES, mk.Poisson), "give an Emission"),
        (lambda: mk.HMM([1, 0], MOVES, SEAWEED, ["a", "a"]), "states has 'a' twice"),
        (lambda: mk.Categorical(SEAWEED.probabilities.T), "transpose it"),
        (lambda: mk.Categorical([[1, 0]], ["a"]), "symbols has 1 entries; give 2"),
        (lambda: mk.Gaussian([0, 1]), "exactly one"),
        (lambda: mk.Gaussian([0, 1], variances=[1, 0]), r"variances\[1\] is 0.0"),
        (lambda: mk.Gaussian([[0, 1]], variances=[[1, 1, 1]]), r"give \(1,\) or \(1, 2\)"),
        (
            lambda: mk.Gaussian([[0, 1]], covariances=[[[1, 2], [2, 1]]]),
            r"\[0\] is not positive definite",
        ),
        (lambda: mk.Gaussian([[0, 1]], covariances=[[[1, 0.5], [0, 1]]]), "not symmetric"),
        (lambda: mk.Gaussian([0, 1], variances=[1, 2], covariance="tied"), "covariance is 'tied'"),
        (
            lambda: mk.Gaussian.family(covariances="full"),
            "no option 'covariances'; choose from covariance",
        ),
        (lambda: mk.Poisson([1, -1]), r"rates\[1\] is -1"),
        (lambda: WEATHER.smooth(["dry", "wet"]), "'wet' at row 1.*'soggy'"),
        (lambda: WEATHER.estimate(DAYS, method="mean"), "choose from 'map', 'mmse'"),
        (lambda: WEATHER.estimate(DAYS, values=[1, 2, 3]), "each of the 2 states"),
        (lambda: WEATHER.path_log_probability([0, -1]), r"states\[1\] is -1"),
        (lambda: WEATHER.path_log_probability(["sunny", "snowy"]), r"states\[1\] is 'snowy'"),
        (lambda: WEATHER.path_log_probability([0], DAYS), "1 entries; give 3"),
        (lambda: WEATHER.sample(0), "n is 0"),
        (lambda: WEATHER.sample(10**13), "would have shape"),
    ],
)
def test_errors_name_the_place_and_the_remedy(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_result_too_large_for_memory_is_refused():
    model = mk.HMM(np.eye(2000)[0], np.eye(2000), mk.Poisson(np.ones(2000)))
    with pytest.raises(ValueError, match=r"pairwise would have shape.*expected_transitions"):
        model.pairwise(np.ones(1_000_000))


def test_rows_that_nearly_sum_to_one_do_not_leak():
    model = mk.HMM([1, 0], np.float32(MOVES), mk.Categorical([[1], [1]]))
    assert model.log_likelihood(np.zeros(100_000, int)) == pytest.approx(0, abs=1e-9)


def test_a_model_cannot_change():
    given = np.array(MOVES)
    model = mk.HMM([0.6, 0.4], given, SEAWEED)
    given[0] = 0
    for same in (model, copy.deepcopy(model)):
        assert same.transition.tolist() == MOVES
        with pytest.raises(AttributeError, match="immutable"):
            same.initial = [1, 0]
        with pytest.raises(ValueError, match="read-only"):
            same.emission.probabilities[0, 0] = 1


def test_path_log_probability():
    assert np.exp(WEATHER.path_log_probability([0, 0, 1])) == pytest.approx(0.6 * 0.7 * 0.3)
    joint = WEATHER.path_log_probability(["sunny", "sunny", "rainy"], DAYS)
    assert np.exp(joint) == pytest.approx(0.01512)
    twice = WEATHER.path_log_probability([0, 0, 1] * 2, mk.Sequences([DAYS, DAYS]))
    assert twice == pytest.approx(2 * joint)


def test_estimates_come_from_the_filter():
    rainy = np.array([0.04 / 0.34, 0.0342 / 0.1246, 0.028584 / 0.03628])
    assert_allclose(WEATHER.estimate(DAYS, "mmse"), rainy)
    assert_allclose(WEATHER.estimate(DAYS, "mmse", [[0, 1], [10, 1]]), np.c_[10 * rainy, [1, 1, 1]])
    assert WEATHER.estimate(DAYS).tolist() == [0, 0, 1]
    assert WEATHER.estimate(DAYS, values=WEATHER.states).tolist() == ["sunny", "sunny", "rainy"]


def test_samples_follow_the_model():
    x, states = WEATHER.sample(40_000, rng=0)
    assert_allclose([states[1:][states[:-1] == k].mean() for k in (0, 1)], [0.3, 0.6], atol=0.01)
    assert_allclose([(x[states == 1] == day).mean() for day in DAYS], [0.1, 0.3, 0.6], atol=0.01)
    assert np.array_equal(WEATHER.sample(40_000, rng=np.random.default_rng(0))[0], x)
    assert np.mean([WEATHER.sample(1, rng=seed)[1] for seed in range(500)]) == pytest.approx(
        0.4, abs=0.06
    )


def test_samples_of_correlated_columns():
    covariance = [[2, -1], [-1, 1]]
    x = mk.HMM([1], [[1]], mk.Gaussian([[5, 0]], covariances=covariance)).sample(40_000, rng=0)[0]
    assert_allclose(np.cov(x.T), covariance, atol=0.04)
    assert_allclose(x.mean(0), [5, 0], atol=0.03)


@pytest.mark.parametrize(
    ("transition", "expected"),
    [
        (MOVES, [4 / 7, 3 / 7]),
        ([[1, 1e-200], [3e-200, 1]], [0.75, 0.25]),
        ([[0, 1, 0], [0, 0, 1], [1, 0, 0]], [1 / 3] * 3),
        ([[0.5, 0.5, 0], [0, 0.7, 0.3], [0, 0.4, 0.6]], [0, 4 / 7, 3 / 7]),
    ],
)
def test_stationary(transition, expected):
    model = mk.HMM(np.eye(len(expected))[0], transition, mk.Poisson(np.ones(len(expected))))
    assert_allclose(model.stationary(), expected, rtol=1e-14)


def test_stationary_must_be_unique():
    with pytest.raises(ValueError, match=r"never leaves states \[0\] nor \[1\]"):
        mk.HMM([1, 0], np.eye(2), SEAWEED).stationary()


def test_poisson_on_both_sides_of_the_saddle_point_switch():
    from scipy import stats

    rates, counts = np.array([0, 1e-320, 0.5, 200, 256, 300, 1000]), np.arange(0, 700, 17)
    counts = np.append(counts, [255, 256, 257])
    assert_allclose(
        mk.Poisson(rates).log_density(counts),
        stats.poisson.logpmf(counts[:, None], rates),
        rtol=1e-12,
    )


@pytest.mark.parametrize("value", [1e3, 1e5, 1e7])
def test_a_far_value_costs_a_probability_no_more_digits_than_the_manual_says(value):
    emission = mk.Gaussian([[0, 0], [2, 0]], np.ones((2, 2)))
    model = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission)
    found, exact = (model.smooth(np.array([[0.3, 0], [-0.7, x]])) for x in (value, 0))
    assert np.abs(found - exact).max() < 1e-8 + 1e-15 * value**2 / 2
