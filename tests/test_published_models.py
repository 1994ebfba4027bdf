"""Published fits to real data, each from a default call."""

import csv
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import markovia as mk


@pytest.fixture
def read(shared):
    return lambda name: pd.read_csv(shared(f"data/{name}.csv"))


@pytest.mark.parametrize(
    ("covariates", "skipped", "expected", "parameters", "deviation"),
    [
        ([], 0, -508.63592, [[3.70877], [9.556793]], 2.107562),
        (["lag"], 1, -264.71069, [[0.724457, 0.7631424], [-0.0988764, 1.061174]], 0.6915759),
        (
            ["lag", "ogap", "inf"],
            4,
            -229.25614,
            [
                [0.6554954, 0.8314458, 0.1355425, -0.0273928],
                [-0.0944924, 0.9292574, 0.0343072, 0.2125275],
            ],
            0.5764495,
        ),
    ],
)
def test_federal_funds_match_stata(read, covariates, skipped, expected, parameters, deviation):
    frame = read("fedfunds").assign(lag=lambda f: f["fedfunds"].shift())[skipped:]
    family = mk.Regression.family(covariates=covariates, shared=["variance"])
    fit = mk.fit(frame[["fedfunds", *covariates]], family, 2, stationary=True)
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-5)
    found = fit.model.emission
    assert_allclose(np.column_stack([found.intercepts, found.coefficients]), parameters, atol=2e-3)
    assert_allclose(np.sqrt(found.variances), deviation, 1e-4)


def test_federal_funds_in_other_spellings(read):
    frame = read("fedfunds")
    tied = mk.fit(frame["fedfunds"], mk.Gaussian.family(covariance="tied"), 2, stationary=True)
    assert tied.log_likelihood == pytest.approx(-508.63592, abs=1e-5)
    assert_allclose(
        tied.model.smooth(frame["fedfunds"])[:, 0], frame["ref_smoothed_low"], atol=1e-3
    )
    family = mk.Autoregressive.family(order=1, shared=["variance"])
    lagged = mk.fit(frame["fedfunds"], family, 2, stationary=True)
    assert lagged.log_likelihood == pytest.approx(-264.71069, abs=1e-5)


def test_gnp_with_a_switching_intercept_matches_statsmodels(read):
    family = mk.Autoregressive.family(order=4, shared=("coefficients", "variance"))
    fit = mk.fit(read("us_gnp")["growth"], family, 2, stationary=True)
    assert fit.log_likelihood == pytest.approx(-180.18436, abs=1e-5)
    found = fit.model.emission
    assert_allclose(found.intercepts, [-0.44740, 1.11297], atol=1e-3)
    assert_allclose(found.coefficients, [[0.11176, 0.06470, -0.12622, -0.13563]] * 2, atol=1e-3)
    assert (fit.n_rows, fit.n_parameters) == (131, 9)


def test_hamiltons_model_through_compound_states(read):
    frame, means = read("us_gnp"), np.array([-0.358811, 1.163516])
    lags = np.array([0.013486, -0.057521, -0.246983, -0.212923])
    moves = np.array([[0.754673, 0.245327], [0.095915, 0.904085]])
    histories = np.array(list(itertools.product(range(2), repeat=5)))  # the present comes first
    follows = (histories[:, None, :-1] == histories[None, :, 1:]).all(2)
    transition = follows * moves[np.ix_(histories[:, 0], histories[:, 0])]
    intercepts = means[histories] @ np.append(1, -lags)
    emission = mk.Autoregressive(intercepts, np.tile(lags, (32, 1)), np.exp(2 * -0.262658))
    initial = mk.HMM(np.full(32, 1 / 32), transition, emission).stationary()
    model = mk.HMM(initial, transition, emission)
    assert model.log_likelihood(frame["growth"]) == pytest.approx(-181.26339, abs=1e-5)
    high = model.smooth(frame["growth"]) @ histories[:, 0]
    assert_allclose(high[4:], frame["ref_smoothed_high"][4:], atol=2e-5)


@pytest.mark.parametrize(
    ("family", "driven", "expected"),
    [
        ({"rt": mk.Gaussian}, False, -88.73058),
        ({"rt": mk.Gaussian}, True, -44.19948),
        ({"rt": mk.Gaussian, "corr": mk.Categorical}, True, -255.53371),
    ],
)
def test_response_times_match_depmixs4(read, family, driven, expected):
    # The source lets a row's covariate drive the move out of it.
    frame = read("speed").assign(Pacc=lambda f: f["Pacc"].shift(fill_value=0))
    data = mk.Sequences.from_frame(frame, list(family), covariates="Pacc")
    transition = mk.LogitTransition.family(covariates=["Pacc"]) if driven else None
    fit = mk.fit(data, family, 2, transition=transition)
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-4)
    assert_allclose(fit.model.emission["rt"].means.ravel(), [5.51, 6.39], atol=0.012)


@pytest.mark.parametrize(
    ("driven", "expected", "steps", "angles"),
    [
        (True, -1884.74664, [0.35212, 3.33807], [-2.99142, 0.13633]),
        (False, -1892.97445, [0.37378, 3.24749], [-3.00786, 0.03768]),
    ],
)
def test_elk_reach_the_maximum_of_movehmms_model(read, driven, expected, steps, angles):
    data = mk.Sequences.from_frame(read("elk"), ["step", "angle"], "id", covariates="dist_water")
    family = {"step": mk.ZeroInflated.family(mk.Gamma), "angle": mk.VonMises}
    transition = mk.LogitTransition.family(covariates=["dist_water"]) if driven else None
    fit = mk.fit(data, family, 2, transition=transition)
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-4)
    assert_allclose(fit.model.emission["step"].emission.mean(), steps, 1e-3)
    assert_allclose(fit.model.emission["angle"].means, angles, atol=2e-3)


def test_english_tags(shared):
    train, test = (
        pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False)
        for path in (shared("data/pos_en_train.tsv"), shared("data/pos_en_test.tsv"))
    )
    sentences = mk.Sequences.from_frame(train, "word", by="sentence")
    tagger = mk.fit(sentences, mk.Words, known_states=train["tag"]).model
    tags = tagger.viterbi(mk.Sequences.from_frame(test, "word", by="sentence")).labels
    assert (tags == test["tag"]).mean() >= 0.915
