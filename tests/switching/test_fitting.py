"""Maximum likelihood, and the constraints on its parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import companion

from markovia.errors import FitWarning
from markovia.switching import (
    Covariance,
    JumpLinearSystem,
    Positive,
    Probabilities,
    Stationary,
    fit,
)
from tests.switching.cases import GNP_GROWTH, LAM_ESTIMATES, lam

NORMALS = np.random.default_rng(0).normal(size=(60, 2))


def independent(mean, variance):
    return JumpLinearSystem(
        [1], [[1]], 0, 0, 0, 0, np.zeros((np.size(mean), 1)), variance, None, mean
    )


def mixture(means, variances):
    return JumpLinearSystem([0.5, 0.5], np.full((2, 2), 0.5), 0, 0, 0, 0, 0, variances, None, means)


def test_finds_lams_published_maximum():
    start = {
        "transition": Probabilities([[0.5, 0.5], [0.1, 0.9]]),
        "cycle": Stationary([1, -0.2]),
        "sigma": Positive(1),
        "growth": [-1, 1],
    }
    result = fit(GNP_GROWTH, lam, start, burn=22)
    assert result.converged
    assert result.log_likelihood == pytest.approx(-178.915776, abs=1e-6)
    assert result.log_likelihood == result.model.log_likelihood(GNP_GROWTH, burn=22)
    for name, published in LAM_ESTIMATES.items():
        assert_allclose(result.parameters[name], published, atol=1e-3)
    assert result.aic == pytest.approx(2 * 178.915776 + 2 * 7)
    assert result.bic == pytest.approx(2 * 178.915776 + np.log(129) * 7)


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_finds_the_sample_moments_in_any_units(unit):
    y = (NORMALS @ [[1, 0.5], [0, 2]] + 3) * unit
    result = fit(y, independent, {"mean": [0, 0], "variance": Covariance(np.eye(2) * unit**2)})
    assert_allclose(result.parameters["mean"], y.mean(0), rtol=1e-5)
    assert_allclose(result.parameters["variance"], np.cov(y.T, bias=True), rtol=1e-4)


@pytest.mark.parametrize("variance", [Positive(1e-6), Positive(1e6), 50.0])
def test_recovers_from_poor_starts_and_from_values_that_are_ruled_out(variance):
    result = fit(NORMALS[:, 0], independent, {"mean": 5, "variance": variance})
    assert result.parameters["variance"] == pytest.approx(NORMALS[:, 0].var(), rel=1e-4)


def test_a_variance_whose_best_value_is_zero_converges():
    def level(drift, noise):
        return JumpLinearSystem([1], [[1]], 0, 0, 1, drift, 1, noise)

    y = np.tile([1.0, -1.0], 20)
    result = fit(y, level, {"drift": Positive(1), "noise": Positive(2)})
    assert result.converged
    assert result.parameters == pytest.approx({"drift": 0, "noise": 1}, abs=1e-4)


def test_a_collapsed_mode_is_reported_and_never_preferred():
    y = np.concatenate([NORMALS[:30, 0], NORMALS[:30, 1] + 6, [3.0] * 3])
    collapsing = {"means": [3, 3], "variances": Positive([1e-4, 9])}
    with pytest.warns(FitWarning, match="collapsing"):
        collapsed = fit(y, mixture, collapsing)
    result = fit(y, mixture, [collapsing, {"means": [0, 6], "variances": Positive([1, 1])}])
    assert result.converged
    assert result.log_likelihood < collapsed.log_likelihood
    assert result.parameters["means"] == pytest.approx([0, 6], abs=0.5)


def test_running_out_of_iterations_warns():
    with pytest.warns(FitWarning, match="raise max_iter from 1"):
        result = fit(NORMALS[:, 0], independent, {"mean": 9, "variance": Positive(1)}, max_iter=1)
    assert (result.converged, result.n_iter) == (False, 1)


@pytest.mark.parametrize(
    ("kind", "start", "size", "holds"),
    [
        (Positive, [[1e-9, 4]], 2, lambda x: (x > 0).all()),
        (Probabilities, [[0.2, 0, 0.8], [0, 1, 0]], 1, lambda x: x[0, 1] == 0 and x[1, 1] == 1),
        (Probabilities, [0.2, 0.3, 0.5], 2, lambda x: np.isclose(x.sum(), 1)),
        (Covariance, [[[2, 1], [1, 3]], np.eye(2)], 6, lambda x: np.linalg.eigvalsh(x).min() > 0),
        (Stationary, -0.9, 1, lambda x: abs(x) < 1),
        (
            Stationary,
            [[1.2, -0.5, 0.1, 0.05], [0, 0, 0.5, 0]],
            8,
            lambda x: all(abs(np.linalg.eigvals(companion([1, *-row]))).max() < 1 for row in x),
        ),
    ],
)
def test_constraints_give_back_their_start_and_hold_everywhere(kind, start, size, holds):
    constraint = kind(start)
    assert constraint.coordinates.shape == (size,)
    assert_allclose(constraint.decode(constraint.coordinates), start, atol=1e-14)
    assert all(
        holds(constraint.decode(x)) for x in np.random.default_rng(0).normal(size=(20, size))
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Positive([1, 0]), r"Positive start\[1\] is 0.0"),
        (lambda: Probabilities(0.9), "whole distribution"),
        (lambda: Probabilities([[0.9, 0.2], [0.1, 0.8]]), "transpose"),
        (lambda: Covariance([1, 2]), r"give \(n, n\)"),
        (lambda: Covariance(np.ones((2, 2))), "singular"),
        (lambda: Stationary([0.9, 0.3]), "not stationary"),
        (lambda: fit([1], independent, [0, 1]), "start must be a dict"),
        (lambda: fit([1], independent, {}), "nothing to fit"),
        (lambda: fit([1], independent, {"mean": np.nan}), r"start\['mean'\] is nan"),
        (lambda: fit([1], independent, {"mean": 0, "variance": -1}), "cannot be negative"),
        (lambda: fit([None], independent, {"mean": 0, "variance": 1}), "no observed value"),
        (lambda: fit([1], lambda mean: None, {"mean": 0}), "build returned a NoneType"),
        (lambda: fit([1], independent(0, 1), {"mean": 0}), "give a function"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
