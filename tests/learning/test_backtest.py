import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk

MODEL = mk.HMM([0.5, 0.5], [[0.97, 0.03], [0.06, 0.94]], mk.Gaussian([0, 0], [1, 9]))
X, STATES = MODEL.sample(4500, rng=0)


def tables(walk):
    return walk.filtered, walk.row_log_likelihoods, walk.predicted, walk.mean, walk.quantile(0.1)


@pytest.mark.parametrize("expanding", [False, True])
def test_each_row_is_judged_by_the_fit_before_it(expanding):
    walk = mk.backtest(X[:650], mk.Gaussian, 2, window=300, every=200, expanding=expanding)
    assert walk.starts.tolist() == [300, 500]
    assert all(np.isnan(own[:300]).all() and np.isfinite(own[300:]).all() for own in tables(walk))
    first, model = 0 if expanding else 200, walk.fits[1].model
    assert walk.fits[1].log_likelihood == pytest.approx(model.log_likelihood(X[first:500]))
    for row in (500, 649):
        ahead = model.forecast(X[first:row], 1)
        assert_allclose(walk.predicted[row], ahead.state_probabilities[0])
        assert_allclose(walk.quantile([0.1, 0.9])[:, row], ahead.quantile([0.1, 0.9])[:, 0])
        assert_allclose(np.exp(walk.row_log_likelihoods[row]), ahead.probability(X[row]))
        assert_allclose(walk.filtered[row], model.filter(X[first : row + 1])[-1])


@pytest.mark.parametrize("family", [mk.Gaussian, mk.Autoregressive])
@pytest.mark.parametrize("cut", [500, 560])
def test_later_rows_change_nothing_before_them(family, cut):
    other = np.append(X[:cut], 5 * X[cut:800] + 2)
    one, two = (mk.backtest(x, family, 2, window=300, every=100) for x in (X[:800], other))
    for number, (ours, theirs) in enumerate(zip(tables(one), tables(two), strict=True)):
        known = cut + (number >= 2)  # a prediction does not see its own row either
        assert_allclose(ours[:known], theirs[:known], atol=1e-12)
        assert not np.allclose(ours[known], theirs[known], 0, 1e-9)


def test_intervals_cover_and_states_keep_their_meaning():
    walk = mk.backtest(X, mk.Gaussian, 2, window=1000, every=250)
    levels = np.array([0.01, 0.05, 0.5, 0.95, 0.99])
    shares = (X[1000:] < walk.quantile(levels)[:, 1000:]).mean(1)
    assert (abs(shares - levels) < 3 * np.sqrt(levels * (1 - levels) / 3500)).all()
    assert all(np.diff(fit.model.emission.variances) > 0 for fit in walk.fits)
    assert (walk.filtered[1000:].argmax(1) == STATES[1000:]).mean() > 0.85


def test_states_are_matched_where_sorting_would_swap_them():
    states = np.arange(900) // 25 % 2
    rng, drift = np.random.default_rng(0), np.linspace(-3, 3, 900)
    x = np.column_stack([states * drift, 8 * states]) + rng.normal(size=(900, 2))
    walk = mk.backtest(x, mk.Gaussian, 2, window=200, every=100)
    assert (walk.filtered[200:].argmax(1) != states[200:]).mean() > 0.99


def test_rows_keep_the_order_of_a_frame_with_gaps():
    frame = (
        pd.DataFrame({"t": range(500), "x": X[:500]}).drop([50, 400]).sample(frac=1, random_state=0)
    )
    data = mk.Sequences.from_frame(frame, "x", time="t", step=1)
    found, plain = (mk.backtest(own, mk.Gaussian, 2, window=300) for own in (data, data.values))
    for ours, theirs in zip(tables(found), tables(plain), strict=True):
        assert_array_equal(ours, theirs[frame["t"]])


def test_refusals():
    with pytest.raises(ValueError, match="backtest takes one"):
        mk.backtest(mk.Sequences([X, X]), mk.Gaussian, 2, window=100)
    with pytest.raises(ValueError, match="the data have 100 rows"):
        mk.backtest(X[:100], mk.Gaussian, 2, window=100)
    with pytest.raises(ValueError, match="every is 0"):
        mk.backtest(X, mk.Gaussian, 2, window=100, every=0)
    with pytest.raises(ValueError, match=r"in the rows from 8, .*'c'"):
        mk.backtest(list("aabbaabbac"), n_states=1, window=8)
