"""Each row's score and forecast, against those from the rows before it alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

import markovia as mk
from tests.datasets.test_mapped import LENGTHS, both, mapped  # noqa: F401
from tests.streaming.cases import MODELS, simulate

MOVES = [[0.9, 0.1], [0.3, 0.7]]


@pytest.mark.parametrize("name", MODELS)
def test_scores_are_the_steps_of_log_alpha_in_memory_and_in_blocks(mapped, name):  # noqa: F811
    model, x, covariates = simulate(name, sum(LENGTHS))
    on_disk, data = both(mapped, x, covariates, LENGTHS)
    totals = np.split(logsumexp(model.forward(data), 1), data.bounds[1:-1])
    expected = np.concatenate([np.diff(own, prepend=0) for own in totals])
    assert_allclose(model.row_log_likelihoods(data), expected, atol=1e-8)
    assert_allclose(model.row_log_likelihoods(on_disk), expected, atol=1e-8)
    found, expected = (model.predict(given).state_probabilities for given in (on_disk, data))
    assert_allclose(found, expected, atol=1e-11)


def test_a_chain_that_never_forgets_keeps_the_faintest_state():
    model = mk.HMM([0.5, 0.5], np.eye(2), mk.Gaussian([0, 1], [1, 1]))
    x = np.append(np.zeros(3000), 2000.0)
    expected = np.logaddexp(stats.norm.logpdf(2000), stats.norm.logpdf(1999) - 1500)
    assert model.row_log_likelihoods(x)[-1] == pytest.approx(expected, abs=1e-7)
    assert model.predict(x).state_probabilities[1200, 1] == pytest.approx(np.exp(-600), 1e-9, 0)


def test_missing_and_impossible_rows():
    model = mk.HMM([0.6, 0.4], MOVES, mk.Categorical([[0.3, 0.7, 0], [0.9, 0.1, 0]]))
    scores = model.row_log_likelihoods(mk.Sequences([[0, None, 2, 1], [None, 1]]))
    assert_array_equal(scores[1:5], [0, -np.inf, -np.inf, 0])
    assert_allclose(scores[[0, 5]], np.log([0.54, 0.66 * 0.7 + 0.34 * 0.1]))
    with pytest.raises(mk.ImpossibleDataError, match="row 1"):
        model.predict([0, 2])


@pytest.mark.parametrize(
    "emission",
    [
        mk.Gaussian([0, 3], [1, 2]),
        mk.Regression([0, 3], [1, -1], [1, 2], covariates=["x"]),
        mk.Autoregressive([0, 3], [[0.5, 0.2], [-0.5, 0]], [1, 2]),
    ],
)
def test_each_entry_is_the_forecast_from_the_rows_before(emission):
    logit = mk.LogitTransition([[0, -1], [-1, 0]], [[[0], [1]], [[-1], [0]]], covariates=["x"])
    model, rng = mk.HMM([0.6, 0.4], logit, emission), np.random.default_rng(0)
    frame = pd.DataFrame({"id": [0] * 5 + [1] * 4, "t": range(9), "x": rng.normal(size=9)})
    frame = frame.assign(y=rng.normal(1, 2, 9)).sample(frac=1, random_state=0)
    data = mk.Sequences.from_frame(frame, "y", "id", "t", covariates="x")
    predicted, scores = model.predict(data), model.row_log_likelihoods(data)
    quantiles, densities = predicted.quantile([0.1, 0.7]), predicted.probability(frame["y"])
    for place, row in enumerate(frame.itertuples()):
        past = frame[(frame["id"] == row.id) & (frame["t"] < row.t)].sort_values("t")
        if len(past) < emission._n_lags:
            assert np.isnan([predicted.mean[place], *quantiles[:, place], *densities[place]]).all()
        elif len(past):
            alone = model.forecast(past[["y", "x"]], 1, covariates={"x": row.x})
            assert_allclose(predicted.state_probabilities[place], alone.state_probabilities[0])
            assert_allclose(predicted.mean[place], alone.mean[0])
            assert_allclose(quantiles[:, place], alone.quantile([0.1, 0.7])[:, 0])
            assert_allclose(np.log(densities[place, place]), scores[place])
        else:
            assert_allclose(predicted.state_probabilities[place], model.initial)


def test_a_gap_in_time_moves_the_chain_on():
    model = mk.HMM([0.6, 0.4], MOVES, mk.Poisson([1, 6]))
    data = mk.Sequences.from_frame(pd.DataFrame({"t": [3, 0], "n": [5, 1]}), "n", time="t", step=1)
    ahead = model.forecast([1], 3)
    assert_allclose(model.predict(data).mean, [ahead.mean[2], 3])
    assert_allclose(np.exp(model.row_log_likelihoods(data)[0]), ahead.probability(5)[2])
    assert model.predict(data).simulate(4, rng=0).shape == (4, 2)
