"""The order of a fit's states."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from tests.learning.cases import chain, levels, returns

X = levels([0, 5, 10], [2, 0.5, 1], 0)[0]


@pytest.mark.parametrize("family", [mk.Gaussian, mk.StudentT, mk.Autoregressive])
def test_the_turbulent_regime_is_last_in_every_window(family):
    usd, last = returns().usd.to_numpy(), None
    for end in range(1000, 6600, 500):
        for order_by in (None, last):
            last = mk.fit(usd[end - 1000 : end], family, 2, order_by=order_by).model
            spreads = getattr(last.emission, "scales" if family is mk.StudentT else "variances")
            assert spreads[0] < spreads[1]


def test_levels_keep_their_order_beside_a_state_that_spans_them():
    x = levels([0, 5, 2], [0.12, 0.1, 20], 0)[0]
    assert_allclose(mk.fit(x, None, 3).model.emission.variances ** 0.5, [0.12, 0.1, 20], 0.15)


def test_a_column_in_which_states_do_not_differ_does_not_order_them():
    for seed in range(6):
        x = np.c_[np.random.default_rng(seed).normal(size=1000), X]
        assert_allclose(mk.fit(x, None, 3).model.emission.means[:, 1], [0, 5, 10], atol=0.4)


@pytest.mark.parametrize(
    ("order_by", "means"),
    [
        (None, [0, 5, 10]),
        ("mean", [0, 5, 10]),
        ("variance", [5, 10, 0]),
        ("variances", [5, 10, 0]),
        ("emission.means", [0, 5, 10]),
    ],
)
def test_by_name(order_by, means):
    fit = mk.fit(X, mk.Gaussian, 3, order_by=order_by)
    assert_allclose(fit.model.emission.means, means, atol=0.4)
    assert fit.model.states == (0, 1, 2)
    assert fit.model.log_likelihood(X) == pytest.approx(fit.log_likelihood)
    assert_allclose(fit.occupancy, fit.model.smooth(X).mean(0))


@pytest.mark.parametrize(
    "emission",
    [
        mk.Gamma([4, 400], [1, 0.05]),
        mk.LogNormal([1, 3], [0.6, 0.03]),
        mk.Weibull([1.5, 30], [4, 20]),
        mk.Beta([2, 400], [4, 60]),
        mk.NegativeBinomial([20, 60], [2, 1e4]),
        mk.Binomial([0.5, 0.95], 40),
        mk.Mixture.gaussian([[0.5, 0.5]] * 2, [[0, 8], [20, 23]], [[0.2, 0.2], [0.5, 0.5]]),
        mk.ZeroInflated([0.5, 0.01], mk.Poisson([20, 40])),
    ],
    ids=lambda emission: type(emission).__name__,
)
def test_by_variance_in_other_families(emission):
    x, states = chain(emission).sample(600, rng=0)
    assert x[states == 0].var() > x[states == 1].var()
    model = mk.fit(x, start=chain(emission), order_by="variance").model
    assert np.mean(model.viterbi(x).states == 1 - states) > 0.95


def test_by_another_model_whose_names_come_along():
    guide = chain(mk.Gaussian([9, 1, 4], [1, 1, 1]))
    guide = mk.HMM(guide.initial, guide.transition, guide.emission, ["high", "low", "middle"])
    model = mk.fit(X, mk.StudentT, 3, order_by=guide).model
    assert_allclose(model.emission.locations, [10, 0, 5], atol=0.4)
    assert model.states == guide.states
    assert mk.fit(X, start=guide, order_by="mean").model.states == ("low", "middle", "high")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order_by": "size"}, "choose from 'mean', 'variance', 'means', 'variances'"),
        ({"order_by": 3}, "order_by is 3"),
        ({"order_by": chain(mk.Poisson([1, 2]))}, "has 2 states, but the fit has 3"),
        ({"order_by": "variance", "family": mk.Categorical}, "choose from 'mean', 'probabilities'"),
        (
            {
                "order_by": "mean",
                "start": chain(mk.Gaussian([0, 5, 9], [1, 1, 1])),
                "fixed": {"emission.means": [True, False, False]},
            },
            "would move the entries that fixed holds",
        ),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        mk.fit(X.round(), n_states=3, **options)
