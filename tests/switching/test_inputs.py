"""What is accepted, and what each refusal says."""

from dataclasses import FrozenInstanceError, replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from markovia.switching import JumpLinearSystem, OnlineFilter, filtering
from tests.switching.cases import GAPPED, TRACK, TRACKER

WITH_NONE = [0.2, 1.1, None, 5.0, 5.4, 5.1]
TWO_SENSORS = replace(TRACKER, observation=np.eye(2), observation_noise=np.eye(2), offset=None)
EXPLOSIVE = JumpLinearSystem([1], [[1]], 1, 1, 1e10, 1, 1, 1)


@pytest.mark.parametrize(
    "y",
    [
        WITH_NONE,
        np.column_stack([GAPPED, GAPPED])[:, :1],
        np.broadcast_to(GAPPED, 6),
        np.ma.masked_equal(TRACK, 2.3),
        pd.Series(WITH_NONE, dtype="Float64"),
        pd.DataFrame({"position": WITH_NONE}, dtype="Float64"),
        pl.DataFrame({"position": WITH_NONE}),
    ],
    ids=lambda y: type(y).__name__,
)
def test_ways_to_write_rows_with_a_gap(y):
    assert_array_equal(TRACKER.filter(y).means, TRACKER.filter(GAPPED).means)
    assert len(filtering._filter.signatures) == 1


def test_shared_and_scalar_parameters_are_spelt_out():
    system = replace(TRACKER, observation=[[1, 0]], observation_noise=[0.25, 1], drift=[0, 0])
    for name in ("observation", "observation_noise", "drift"):
        assert_array_equal(getattr(system, name), getattr(TRACKER, name), strict=True)


def test_a_system_cannot_change():
    with pytest.raises(FrozenInstanceError):
        TRACKER.drift = 1
    with pytest.raises(ValueError, match="read-only"):
        TRACKER.process_noise[0, 0, 0] = 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"initial": "uniform"}, "choose from 'stationary'"),
        ({"initial": []}, r"initial has shape \(0,\)"),
        ({"transition": TRACKER.transition.T}, "transition sums to 1.1.*transpose"),
        ({"start_mean": [0, np.nan]}, r"start_mean\[1\] is nan"),
        ({"start_covariance": 1}, r"start_covariance has shape \(\); give it shape \(2, 2\)"),
        ({"dynamics": np.ones((3, 2, 2))}, r"dynamics has shape \(3, 2, 2\).*\(2, 2, 2\)"),
        ({"observation": [1, 0]}, r"observation has shape \(2,\).*\(1, 2\) if all modes"),
        ({"observation_noise": [1, -1]}, r"observation_noise\[1, 0, 0\] is -1.0.*negative"),
        ({"process_noise": [[1, 0.5], [0, 1]]}, r"process_noise\[0, 0, 1\].*mirror"),
        ({"process_noise": [[1e-20, 2], [2, 1e20]]}, r"process_noise\[0, 0, 1\].*exceed"),
        ({"start_covariance": [[0, 0.1], [0.1, 1]]}, r"start_covariance\[0, 1\].*exceed"),
        (
            {"observation": np.ones((3, 2)), "observation_noise": 1.9 * np.eye(3) - 0.9},
            r"observation_noise\[0\] has a negative eigenvalue",
        ),
    ],
)
def test_bad_parameters(change, message):
    with pytest.raises(ValueError, match=message):
        replace(TRACKER, **change)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TRACKER.filter(TRACK, method="ekf"), "method is 'ekf'; choose from"),
        (lambda: TRACKER.filter([1, np.inf]), r"y\[1\] is inf"),
        (lambda: TRACKER.filter(["high"]), "y must be real numbers"),
        (lambda: TRACKER.filter([1j]), "complex"),
        (lambda: TRACKER.filter([1, 1e300]), "overflowed at row 1 of y"),
        (lambda: TRACKER.filter(TRACK, burn=6), "burn is 6, but y has 6 rows"),
        (lambda: TRACKER.smooth(TRACK, burn=-1), "burn is -1"),
        (lambda: TWO_SENSORS.filter(TRACK), r"give it shape \(rows, 2\)"),
        (lambda: TWO_SENSORS.filter([TRACK, TRACK]), "transpose it"),
        (lambda: TRACKER.forecast(TRACK, 0), "steps is 0"),
        (lambda: TRACKER.forecast(TRACK, 10**13), "fewer steps"),
        (lambda: TRACKER.sample(2.5), "n is 2.5"),
        (lambda: TRACKER.sample(2, rng="a"), "rng is 'a'; give a seed"),
        (lambda: TRACKER.sample(10**13), "fewer rows"),
        (lambda: EXPLOSIVE.sample(50, rng=0), "sample overflowed at row 31"),
        (lambda: EXPLOSIVE.forecast([], 50), "overflowed at row 16 of the forecast"),
        (lambda: OnlineFilter(None), "give a JumpLinearSystem"),
        (lambda: OnlineFilter(TRACKER, method="ekf"), "method is 'ekf'"),
        (lambda: OnlineFilter(TRACKER).update(TRACK), "use extend"),
        (lambda: OnlineFilter(TWO_SENSORS).update(1.0), r"give it shape \(2,\)"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_duplicate_noiseless_sensors_are_refused_until_one_is_missing():
    system = replace(
        TWO_SENSORS, observation=[[1, 0], [0.3, 0]], observation_noise=np.zeros((2, 2))
    )
    assert system.filter([[2, None]]).means[0, 0] == pytest.approx(2)
    with pytest.raises(ValueError, match="mode 0 predicts row 1 of y with a singular covariance"):
        system.filter([[2, None], [3, 0.9]])
