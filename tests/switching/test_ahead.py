"""Sampling, forecasts and filtering as rows arrive."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from markovia.switching import JumpLinearSystem, OnlineFilter
from tests.switching.cases import METHODS, TRACK, TRACKER, assert_same, random_rows, random_system
from tests.switching.reference import exact


def assert_noise(noise, covariance):
    tolerance = 6 * covariance.max() / np.sqrt(len(noise))
    assert_allclose(noise.T @ noise / len(noise), covariance, atol=tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_samples_obey_the_equations(seed):
    system = random_system(seed, singular=seed % 2)
    y, x, modes = system.sample(50_000, rng=seed)
    moves = np.zeros_like(system.transition)
    np.add.at(moves, (modes[:-1], modes[1:]), 1)
    assert not moves[system.transition == 0].any()
    for j in np.flatnonzero(moves.sum(1) > 1000):
        assert_allclose(moves[j] / moves[j].sum(), system.transition[j], atol=0.03)
        t = 1 + np.flatnonzero(modes[1:] == j)
        shocks = x[t] - x[t - 1] @ system.dynamics[j].T - system.drift[j]
        errors = y[t] - x[t] @ system.observation[j].T - system.offset[j]
        assert_noise(shocks, system.process_noise[j])
        assert_noise(errors, system.observation_noise[j])
        assert np.linalg.matrix_rank(shocks, 1e-9) == np.linalg.matrix_rank(system.process_noise[j])


def test_the_first_row_is_drawn_from_the_start():
    system, rng = replace(TRACKER, drift=[5, 5]), np.random.default_rng(0)
    _, states, modes = map(
        np.concatenate, zip(*(system.sample(1, rng=rng) for _ in range(1500)), strict=True)
    )
    assert_noise(states - system.start_mean, system.start_covariance)
    assert modes.mean() == pytest.approx(0.4, abs=0.05)


def test_a_seed_fixes_the_sample():
    assert_array_equal(TRACKER.sample(9, rng=1).states, TRACKER.sample(9, rng=1).states)
    assert (TRACKER.sample(9, rng=1).states != TRACKER.sample(9, rng=2).states).all()


@pytest.mark.parametrize("seen", [0, 2])
@pytest.mark.parametrize("seed", range(5))
def test_forecasts_from_an_exact_belief_are_exact(seed, seen):
    system = random_system(seed)
    y = random_rows(system, seen + 2, seed)
    y[seen:] = np.nan
    forecast, truth = system.forecast(y[:seen], 2), exact(system, y)
    for name in ("mode_probabilities", "means", "covariances"):
        assert_allclose(getattr(forecast, name), getattr(truth, name)[seen:], atol=1e-10)


def test_forecast_observations_match_a_state_that_records_them():
    system = JumpLinearSystem(
        TRACKER.initial, TRACKER.transition, 0, 1, [0.9, 0.2], [1, 3], [1, -2], [0.5, 2],
        offset=[1, 4],
    )  # fmt: skip
    a, q, c, r = (
        part.ravel()
        for part in (
            system.dynamics, system.process_noise, system.observation, system.observation_noise,
        )
    )  # fmt: skip
    recorder = JumpLinearSystem(
        system.initial,
        system.transition,
        start_mean=[0, 0],
        start_covariance=np.eye(2),
        dynamics=np.moveaxis([[a, 0 * a], [c * a, 0 * a]], 2, 0),
        process_noise=np.moveaxis([[q, c * q], [c * q, c * c * q + r]], 2, 0),
        observation=[[0, 1]],
        observation_noise=1,
        drift=[[0, 1], [0, 4]],
    )
    forecast, truth = system.forecast([], 4), exact(recorder, np.full(4, np.nan))
    assert_allclose(forecast.observation_means[1:, 0], truth.means[1:, 1])
    assert_allclose(forecast.observation_covariances[1:, 0, 0], truth.covariances[1:, 1, 1])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_rows_and_blocks_give_the_whole_filter(seed, method):
    system = random_system(seed)
    y = random_rows(system, 9, seed)
    y[2] = np.nan
    whole, online = system.filter(y, method=method), OnlineFilter(system, method=method)
    assert len(online.extend([]).means) == 0
    for t in range(4):
        belief = online.update(None if t == 2 else y[t])
        assert_array_equal(belief.mean, whole.means[t])
        assert_array_equal(belief.covariance, whole.covariances[t])
        assert belief.mode == whole.modes[t]
        online.forecast(2)
    online = pickle.loads(pickle.dumps(online))
    assert_array_equal(online.extend(y[4:]).mode_probabilities, whole.mode_probabilities[4:])
    assert online.log_likelihood == pytest.approx(whole.log_likelihood)
    assert_same(online.forecast(3), system.forecast(y, 3, method=method), tolerance=0)


def test_a_refused_block_leaves_the_filter_as_it_was():
    online = OnlineFilter(TRACKER)
    online.update(TRACK[0])
    with pytest.raises(ValueError, match="overflowed at row 1 of rows"):
        online.extend([1.0, 1e300])
    online.extend(TRACK[1:])
    assert online.log_likelihood == pytest.approx(TRACKER.log_likelihood(TRACK))
