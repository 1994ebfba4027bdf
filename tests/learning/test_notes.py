"""Columns that say nothing, and alarms that would be false."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from tests.learning.cases import levels

X = np.exp(levels([0, 2], 0.3, 0, rows=300)[0])


@pytest.mark.parametrize(
    "family",
    [
        mk.Gaussian,
        mk.Gaussian.family(covariance="diagonal"),
        mk.Gamma,
        mk.StudentT,
        mk.Mixture.family(mk.LogNormal),
        {"one": mk.Gaussian, "x": mk.Gamma},
    ],
)
def test_a_constant_column_is_forecast_as_its_constant(family, tmp_path):
    frame = pd.DataFrame({"x": X, "one": 1.0})
    with pytest.warns(mk.FitWarning, match="column 'one' is constant"):
        fit = mk.fit(frame, family, 2)
    mk.save(fit.model, tmp_path / "model.json")
    for model in (fit.model, mk.load(tmp_path / "model.json")):
        ahead = model.forecast(frame, 3)
        low, high = ahead.quantile([0.05, 0.95])
        assert_array_equal([low[:, 1], high[:, 1], ahead.mean[:, 1]], 1)
        assert (high[:, 0] > low[:, 0]).all()
        assert_array_equal(model.sample(5, rng=0)[0][:, 1], 1)
        assert np.isfinite(model.log_likelihood(frame + 1))


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_a_constant_column_has_no_parameters_and_changes_nothing(covariance):
    with pytest.warns(mk.FitWarning, match="is constant"):
        fit = mk.fit(np.c_[X, np.ones(300)], mk.Gaussian.family(covariance=covariance), 2)
    alone, errors = mk.fit(X, mk.Gaussian, 2), fit.standard_errors()["emission.means"]
    assert fit.bic == pytest.approx(alone.bic, abs=1e-4)
    assert_array_equal(errors[:, 1], 0)
    assert_allclose(errors[:, 0], alone.standard_errors()["emission.means"], 1e-3)


def test_a_column_that_starts_to_vary_is_no_longer_a_constant():
    with pytest.warns(mk.FitWarning, match="is constant"):
        model = mk.fit(np.c_[X, np.ones(300)], mk.Gaussian, 2).model
    assert np.ptp(mk.fit(np.c_[X, X[::-1]], start=model).model.sample(9, rng=0)[0][:, 1])


@pytest.mark.parametrize("family", [mk.Gaussian, mk.Autoregressive])
def test_covariates_that_nothing_reads_are_named(family):
    frame = pd.DataFrame({"x": X, "heat": np.sin(np.arange(300))})
    with pytest.warns(mk.FitWarning, match=r"reads the covariates \['heat'\]"):
        mk.fit(mk.Sequences.from_frame(frame, "x", covariates="heat"), family, 2)
    with pytest.warns(mk.FitWarning, match=r"reads the covariates \[0\]"):
        mk.fit(mk.Sequences([X], covariates=[frame.heat.to_numpy()]), family, 2)


def test_a_profile_may_have_more_states_than_symbols():
    rng = np.random.default_rng(0)
    moves = 0.3 * np.eye(17) + 0.7 * np.eye(17, k=1)
    moves[-1, -1] = 1
    profile = mk.HMM(np.eye(17)[0], moves, mk.Categorical(rng.dirichlet(np.ones(5), 17)))
    data = mk.Sequences([profile.sample(30, rng=rng)[0] for _ in range(40)])
    assert not mk.fit(data, start=profile).notes
