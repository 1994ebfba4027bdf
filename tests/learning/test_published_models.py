"""Published fits to real data, each from a default call."""

import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from tests.reference import maximum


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
    fit = maximum(frame[["fedfunds", *covariates]], family, 2, stationary=True)
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-5)
    found = fit.model.emission
    assert_allclose(np.column_stack([found.intercepts, found.coefficients]), parameters, atol=2e-3)
    assert_allclose(np.sqrt(found.variances), deviation, 1e-4)


def test_federal_funds_in_other_spellings(read):
    frame = read("fedfunds")
    tied = maximum(frame["fedfunds"], mk.Gaussian.family(covariance="tied"), 2, stationary=True)
    assert tied.log_likelihood == pytest.approx(-508.63592, abs=1e-5)
    assert_allclose(
        tied.model.smooth(frame["fedfunds"])[:, 0], frame["ref_smoothed_low"], atol=1e-3
    )
    family = mk.Autoregressive.family(order=1, shared=["variance"])
    lagged = maximum(frame["fedfunds"], family, 2, stationary=True)
    assert lagged.log_likelihood == pytest.approx(-264.71069, abs=1e-5)


def test_gnp_with_a_switching_intercept_matches_statsmodels(read):
    family = mk.Autoregressive.family(order=4, shared=("coefficients", "variance"))
    fit = maximum(read("us_gnp")["growth"], family, 2, stationary=True)
    assert fit.log_likelihood == pytest.approx(-180.18436, abs=1e-5)
    found = fit.model.emission
    assert_allclose(found.intercepts, [-0.44740, 1.11297], atol=1e-3)
    assert_allclose(found.coefficients, [[0.11176, 0.06470, -0.12622, -0.13563]] * 2, atol=1e-3)
    assert (fit.n_rows, fit.n_parameters) == (131, 9)


def test_hamiltons_model_of_gnp(read):
    frame = read("us_gnp")
    fit = mk.fit(frame["growth"], mk.Autoregressive.family(order=4, switching="mean"), 2)
    assert fit.log_likelihood == pytest.approx(-181.26339, abs=1e-4)
    found = fit.model.emission
    assert_allclose(found.means, [-0.358811, 1.163516], atol=2e-3)
    assert_allclose(
        found.coefficients, [[0.013486, -0.057521, -0.246983, -0.212923]] * 2, atol=2e-3
    )
    assert_allclose(fit.model.transition.diagonal(), [0.754673, 0.904085], atol=2e-3)
    assert_allclose(
        fit.model.smooth(frame["growth"])[4:, 1], frame["ref_smoothed_high"][4:], atol=5e-3
    )
    assert (fit.n_rows, fit.n_parameters) == (131, 9)


def test_filardos_model_of_industrial_production(read):
    frame = read("filardo").assign(z=lambda f: f["dmdlleading"].shift())[1:]
    data = mk.Sequences.from_frame(frame, "dlip", covariates="z")
    lags = [[0.189474, 0.079344, 0.110944, 0.122251]] * 2
    emission = mk.SwitchingMean([0.517298, -0.865888], lags, np.exp(2 * -0.362469))
    slopes = [[[0], [-1.7702123]], [[0.9945672], [0]]]
    moves = mk.LogitTransition([[0, -4.35941747], [-1.6493936, 0]], slopes, ["z"])
    first = mk.HMM([0.5, 0.5], moves, emission).stationary(covariates=frame["z"].iloc[0])
    model = mk.HMM(first, moves, emission)
    assert model.log_likelihood(data) == pytest.approx(-586.57183, abs=1e-5)
    assert_allclose(model.smooth(data)[4:, 0], frame["ref_smoothed_high"][4:], atol=1e-5)
    family = mk.Autoregressive.family(order=4, switching="mean")
    assert (
        maximum(data, family, 2, transition=mk.LogitTransition.family()).log_likelihood > -586.5718
    )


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
    data = mk.Sequences.from_frame(frame, list(family), covariates="Pacc" if driven else None)
    transition = mk.LogitTransition.family(covariates=["Pacc"]) if driven else None
    fit = maximum(data, family, 2, transition=transition)
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-4)
    assert_allclose(fit.model.emission["rt"].means.ravel(), [5.51, 6.39], atol=0.012)


def test_response_times_as_three_series_match_depmixs4(read):
    frame = read("speed").assign(Pacc=lambda f: f["Pacc"].shift(fill_value=0))
    data = mk.Sequences.from_frame(frame, ["rt", "corr"], "series", covariates="Pacc")
    speeds = mk.Gaussian([5.52, 6.39], np.square([0.202, 0.24]))
    answers = mk.Categorical([[0.528, 0.472], [0.902, 0.098]], ["cor", "inc"])
    emission = mk.Independent({"rt": speeds, "corr": answers})
    model = mk.HMM([0, 1], [[0.899, 0.101], [0.084, 0.916]], emission)
    assert model.log_likelihood(data) == pytest.approx(-296.115107102, abs=1e-8)
    family = {"rt": mk.Gaussian, "corr": mk.Categorical}
    fit = maximum(data, family, 2, transition=mk.LogitTransition.family())
    assert fit.log_likelihood == pytest.approx(-248.972202, abs=1e-4)


def test_elk_at_movehmms_parameters(read):
    frame = read("elk").assign(z=lambda f: (f["dist_water"] - 773.645728) / 791.160774)
    data = mk.Sequences.from_frame(frame, ["step", "angle"], "id", covariates="z")
    means, variances = np.array([0.35500456, 3.363565]), np.square([0.377971682, 4.328807])
    lengths = mk.Gamma(means**2 / variances, variances / means)
    steps = mk.ZeroInflated([0.001975657, 6.43322e-9], lengths)
    angles = mk.VonMises([-2.9956557, 0.1251057], [0.5997421, 0.2284823])
    slopes = [[[0], [-0.3598238]], [[1.0778177], [0]]]
    moves = mk.LogitTransition([[0, -2.0505161], [-0.6902015, 0]], slopes, ["z"])
    model = mk.HMM([0.2483832, 0.7516168], moves, mk.Independent({"step": steps, "angle": angles}))
    assert model.log_likelihood(data) == pytest.approx(-1884.78055, abs=1e-5)
    assert model.viterbi(data).states[:25].tolist() == [1, 1, 0, 0, 0, 1] + [0] * 19
    published = [6.485778e-06, 0.1045166, 0.6443718, 0.6066088, 0.4606630, 3.177910e-11]
    assert_allclose(model.smooth(data)[:6, 0], published, 2e-5)


@pytest.mark.parametrize(
    ("driven", "expected", "steps", "angles"),
    [
        (True, -1884.74664, [0.35212, 3.33807], [-2.99142, 0.13633]),
        (False, -1892.97445, [0.37378, 3.24749], [-3.00786, 0.03768]),
    ],
)
def test_elk_reach_the_maximum_of_movehmms_model(read, driven, expected, steps, angles):
    covariates = "dist_water" if driven else None
    data = mk.Sequences.from_frame(read("elk"), ["step", "angle"], "id", covariates=covariates)
    family = {"step": mk.ZeroInflated.family(mk.Gamma), "angle": mk.VonMises}
    transition = mk.LogitTransition.family(covariates=["dist_water"]) if driven else None
    fit = maximum(data, family, 2, transition=transition)
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-4)
    assert_allclose(fit.model.emission["step"].emission.mean(), steps, 1e-3)
    assert_allclose(fit.model.emission["angle"].means, angles, atol=2e-3)


@pytest.fixture(scope="module")
def treebank(shared):
    paths = (shared(f"data/pos_en_{part}.tsv") for part in ("train", "test"))
    return [pd.read_csv(p, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False) for p in paths]


def test_english_tags_with_pseudocounts_match_hmmlearn(treebank):
    train, test = treebank
    test = test.assign(word=test["word"].where(test["word"].isin(train["word"]), "<unseen>"))
    known, new = (mk.Sequences.from_frame(part, "word", by="sentence") for part in (train, test))
    family = mk.Categorical.family(symbols=[*train["word"].unique(), "<unseen>"])
    tagger = mk.fit(known, family, known_states=train["tag"], pseudocount=0.1).model
    assert tagger.log_likelihood(new) == pytest.approx(-42318.074325, abs=1e-5)
    assert tagger.viterbi(new).log_probability == pytest.approx(-43861.878537, abs=1e-5)


def test_english_tags(treebank):
    train, test = treebank
    sentences = mk.Sequences.from_frame(train, "word", by="sentence")
    tagger = mk.fit(sentences, mk.Words, known_states=train["tag"]).model
    tags = tagger.viterbi(mk.Sequences.from_frame(test, "word", by="sentence")).labels
    assert (tags == test["tag"]).mean() >= 0.915
