"""The multinomial family, with totals that are known and totals that vary."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import markovia as mk
from markovia.testing import check_emission

CHANCES = np.array([[0.5, 0.3, 0.15, 0.05], [0.1, 0.1, 0.2, 0.6]])
STATES = np.arange(120) // 20 % 2


def rows(totals, gaps=0.0):
    rng = np.random.default_rng(0)
    x = rng.multinomial(totals, CHANCES[STATES]).astype(float)
    return np.where(rng.random(x.shape) < gaps, np.nan, x)


def by_scipy(x, chances, trials):
    """Missing entries are one more outcome if the trials are known, and otherwise none."""
    counts, p = np.nan_to_num(x), chances * (x == x)
    if trials:
        counts, p = np.c_[counts, trials - counts.sum(1)], np.c_[p, (x != x) @ chances]
    p = p / np.maximum(p.sum(1, keepdims=True), 1e-300)
    terms = special.xlogy(counts, p) - special.gammaln(counts + 1)
    return special.gammaln(counts.sum(1) + 1) + terms.sum(1)


@pytest.mark.parametrize("trials", [1, 9, 700])
def test_matches_scipy(trials):
    emission, x = mk.Multinomial(CHANCES, trials), rows(trials)
    expected = stats.multinomial.logpmf(x[:, None], trials, CHANCES)
    assert_allclose(emission.log_density(x), expected, 1e-11)
    assert_allclose(emission.cdf(x), stats.binom.cdf(x[:, None], trials, CHANCES), atol=1e-12)
    check_emission(emission, n_samples=1000)


@pytest.mark.parametrize("trials", [9, 700, 25_000, None, "large"])
def test_missing_entries_are_marginalised_and_learned_from(trials):
    totals = {None: np.arange(120) * 3, "large": np.arange(120) * 300}.get(trials, trials)
    x, trials = rows(totals, gaps=0.3), None if np.ndim(totals) else trials
    x[5] = np.nan
    emission = mk.Multinomial(CHANCES, trials)
    expected = np.transpose([by_scipy(x, chances, trials) for chances in CHANCES])
    assert_allclose(emission.log_density(x), expected, 1e-10, 1e-10)
    for _ in range(60):
        emission = emission.updated(emission.statistics(x, None, np.eye(2)[STATES]))
    best = optimize.minimize(
        lambda odds: -by_scipy(x[STATES == 0], special.softmax(np.r_[0, odds]), trials).sum(),
        np.zeros(3),
        method="Powell",
        tol=1e-10,
    )
    assert_allclose(emission.probabilities[0], special.softmax(np.r_[0, best.x]), 1e-4)


@pytest.mark.parametrize("trials", [4, 400, 40_000])
def test_an_outcome_without_chance_is_impossible(trials):
    x = np.array([[trials, 0, 0], [trials - 1, 1, 0], [trials - 1, np.nan, np.nan]])
    found = mk.Multinomial([[1, 0, 0]], trials).log_density(x)
    assert_allclose(found[:, 0], [0, -np.inf, -np.inf], atol=1e-12)


def test_fit_infers_the_trials_only_if_rows_agree():
    for totals, trials in ((30, 30), (np.arange(120) + 20, None)):
        fit = mk.fit(rows(totals, gaps=0.05), mk.Multinomial, 2)
        assert fit.model.emission.trials == trials
        assert fit.n_parameters == 2 + 6
        assert_allclose(fit.model.emission.probabilities, CHANCES, atol=0.03)


def test_errors_name_the_remedy():
    with pytest.raises(ValueError, match=r"row 1.* sum to 5, but trials is 4.*trials=None"):
        mk.Multinomial(CHANCES, 4).log_density(np.array([[1, 1, 1, 1], [5, np.nan, 0, 0]]))
    with pytest.raises(ValueError, match="give Multinomial its trials"):
        mk.Multinomial(CHANCES).sample([0], None, 0)
    with pytest.raises(ValueError, match="Categorical"):
        mk.fit([1, 2, 0, 1], mk.Multinomial, 2)
