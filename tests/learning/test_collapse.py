"""Real states on the floor win; states that pounce on a few values lose."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import markovia as mk
from tests.emissions.combining import Counts
from tests.learning.cases import EXAMPLES, accuracy, chain, levels, returns


def rounded(means, deviations):
    def make(seed):
        x, states = levels(means, deviations, seed)
        return np.round(x), states

    return make


def rain(seed, stay):
    wet = (
        levels([0, 1], 0, seed, stay)[1]
        if stay
        else np.random.default_rng(seed).random(1000) > 0.15
    )
    return wet * np.random.default_rng(seed).gamma(2, 3, 1000).round(2), wet * 1


def with_noise_beside(seed):
    x, states = levels([0, 50], [0, 5], seed)
    return np.c_[np.random.default_rng(seed + 9).normal(states), x], states


REAL = {
    "whole units": (rounded([0, 5], 0.25), 0.999),
    "whole units, hardly any noise": (rounded([0, 5], 0.1), 0.999),
    "neighbouring units": (rounded([0, 1], 0.6), 0.94),
    "three levels": (rounded([0, 2, 4], 0.4), 0.99),
    "still, then volatile": (rounded([0, 0], [0.2, 3]), 0.97),
    "off and running": (lambda seed: levels([0, 50], [0, 5], seed), 0.999),
    "off and on": (lambda seed: levels([0, 1], 0, seed), 0.999),
    "an exact level between two": (lambda seed: levels([0, 5, 10], [1, 0, 1], seed, 0.4), 0.999),
    "one of two columns": (with_noise_beside, 0.999),
}


@pytest.mark.parametrize("name", REAL)
def test_a_state_at_the_resolution_of_the_data_is_real(name):
    make, least = REAL[name]
    for seed in range(3):
        x, states = make(seed)
        best = mk.select(x, mk.Gaussian, range(1, states.max() + 3)).best
        assert best.model.n_states == states.max() + 1
        assert not best.collapsed
        assert accuracy(best.model, x, states) > least


def test_two_levels_in_whole_units_never_give_twins():
    for seed in range(20):
        assert_allclose(
            mk.fit(rounded([0, 5], 0.25)(seed)[0], None, 2).model.emission.means, [0, 5], atol=0.05
        )


@pytest.mark.parametrize("stay", [0.7, None])
def test_dry_days_get_a_state_whether_or_not_they_come_in_runs(stay):
    x, wet = rain(0, stay)
    assert accuracy(mk.fit(x, mk.Gaussian, 2).model, x, wet) > 0.995
    assert mk.select(x, mk.Gaussian, [1, 2]).best.model.n_states == 2


@pytest.mark.parametrize(
    "family", [mk.StudentT, mk.Gamma, mk.LogNormal, mk.Weibull, mk.Autoregressive, {0: mk.Gaussian}]
)
def test_on_and_off_in_other_families(family):
    x, states = levels([2, 50], [0, 5], 0)
    fit = mk.fit(x, family, 2)
    assert not fit.collapsed
    assert accuracy(fit.model, x, states) > 0.99


@pytest.mark.parametrize("places", [slice(None, None, 30), slice(500, 512)], ids=["apart", "a run"])
@pytest.mark.parametrize("family", [mk.Gaussian, mk.StudentT])
def test_a_few_repeated_values_among_smooth_data_get_no_state(family, places):
    x, states = levels([0, 0], [0.5, 1.5], 0)
    x[places] = 0
    best = mk.select(x, family, range(1, 5)).best
    assert best.model.n_states == 2
    assert accuracy(best.model, x, states) > 0.9


def test_a_collapse_is_seen_beside_a_users_own_emission():
    x, states = levels([0, 0], [0.5, 1.5], 0)
    x[::30] = 0
    both = np.c_[x, np.random.default_rng(0).poisson(2 + states)]
    parts = [mk.Gaussian([0, 0, 0], [0.25, 2, 1e-6]), Counts([2, 3, 2.5])]
    with pytest.warns(mk.FitWarning, match="state 2 has collapsed"):
        mk.baum_welch(chain(mk.Independent(parts), 0.4), both, max_iter=20)


def test_real_data_with_repeated_values_get_no_state_for_them():
    durations = pd.read_csv(EXAMPLES / "geyser.csv").duration  # a sixth were recorded as just 4
    for x in (durations, returns().usd[:1500]):
        assert mk.fit(x, mk.Gaussian, 3).model.emission.variances.min() > 1e-3 * x.var()


def test_rounding_alone_makes_no_states():
    rng = np.random.default_rng(0)
    for deviation in (0.25, 0.3, 0.4, 0.5, 0.6, 1):
        x = rng.normal(0, deviation, 2000).round()
        assert mk.select(x, mk.Gaussian, range(1, 4)).best.model.n_states == 1
    x = np.ceil(chain(mk.Gamma([1.5, 8], [2, 2])).sample(1000, rng=0)[0])
    assert mk.select(x, mk.Gamma, range(1, 5)).best.model.n_states == 2


def test_criteria_score_coarsely_rounded_values_by_their_intervals():
    x = np.random.default_rng(0).normal(0.2, 0.5, 500).round()
    fit = mk.fit(x, mk.Gaussian, 1)
    assert fit.log_likelihood == pytest.approx(stats.norm(x.mean(), x.std()).logpdf(x).sum())

    def loss(p):
        return -np.log(np.diff(stats.norm(*p).cdf([x - 0.5, x + 0.5]), axis=0)).sum()

    assert fit.aic == pytest.approx(4 + 2 * optimize.minimize(loss, [0.2, 0.5]).fun, abs=0.5)


def test_twins_are_named_where_there_is_nothing_else():
    with pytest.warns(mk.FitWarning, match=r"states \[0, 1\] emit alike"):
        mk.fit(np.tile([2, 3, 3, 2, 3, 2, 2, 3], 20), mk.Poisson, 2)
