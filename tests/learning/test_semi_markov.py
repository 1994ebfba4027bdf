"""Fits of semi-Markov models."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import markovia as mk
import markovia.plot
from markovia.learning.search import subsample_search

SWAP = [[0, 1], [1, 0]]
MOVES = [[0, 0.7, 0.3], [0.5, 0, 0.5], [0.8, 0.2, 0]]
THREE = mk.HMM(
    [0.3, 0.3, 0.4],
    mk.SemiMarkov(MOVES, mk.NegativeBinomial([3, 5, 8], [3, 3, 3])),
    mk.Poisson([1, 5, 12]),
)
TWO = mk.HMM(
    [0.5, 0.5], mk.SemiMarkov(SWAP, mk.Poisson([9, 19])), mk.Gaussian([0, 2], variances=[1, 1])
)
ROWS = TWO.sample(500, rng=0)[0]
POISSON_STAYS = mk.SemiMarkov.family(durations=mk.Poisson)


@pytest.mark.parametrize("stationary", [False, True])
@pytest.mark.parametrize(
    "durations",
    [
        mk.Poisson([2, 2, 2]),
        mk.NegativeBinomial([2, 2, 2], [1, 1, 1]),
        mk.Gamma([1, 1, 1], [3, 3, 3]),
        mk.Weibull([1, 1, 1], [3, 3, 3]),
        mk.LogNormal([1, 1, 1], [1, 1, 1]),
        mk.ZeroInflated([0.2, 0.2, 0.2], mk.Poisson([2, 2, 2])),
        np.full((3, 12), 1 / 12),
    ],
    ids=lambda durations: type(durations).__name__,
)
def test_em_climbs_to_a_maximum(durations, stationary):
    """In short sequences a third of the stays are censored."""
    data = mk.Sequences.from_lengths(THREE.sample(600, rng=0)[0], [20] * 30)
    start = mk.HMM(THREE.initial, mk.SemiMarkov(MOVES, durations), THREE.emission)
    fit = mk.fit(data, start=start, stationary=stationary, pseudocount=0, tol=1e-7)
    model = fit.model
    assert np.diff(fit.history).min() > -1e-9
    assert model.transition.stationary == stationary
    assert model.log_likelihood(data) == pytest.approx(fit.log_likelihood, abs=1e-9)
    parameters, rng = model._parameters(), np.random.default_rng(0)
    for _ in range(3):
        steps = {
            n: rng.normal(0, 1e-4, p.values.shape) * (p.values > 1e-3)
            for n, p in parameters.items()
        }
        for sign in (-1, 1):
            near = model._with_parameters(
                {n: p.moved(sign * steps[n]) for n, p in parameters.items()}
            )
            near = near._starting_from(near.stationary()) if stationary else near
            assert near.log_likelihood(data) < fit.log_likelihood + 2e-6


@pytest.mark.parametrize("stationary", [False, True])
def test_standard_errors_match_the_curvature(stationary):
    fixed = [] if stationary else ["initial"]
    fit = mk.fit(ROWS, start=TWO, fixed=fixed, stationary=stationary, pseudocount=0, tol=1e-9)

    def loss(x):
        initial = (x[:2] + 1) / (x[:2] + 1).sum() if stationary else [0.5, 0.5]
        stays = mk.SemiMarkov(SWAP, mk.Poisson(x[:2]), stationary=stationary)
        return -mk.HMM(initial, stays, mk.Gaussian(x[2:4], variances=x[4:])).log_likelihood(ROWS)

    model = fit.model
    x = np.r_[model.transition.durations.rates, model.emission.means, model.emission.variances]
    hessian = optimize.approx_fprime(x, lambda at: optimize.approx_fprime(at, loss, 1e-4), 1e-4)
    errors = fit.standard_errors()
    names = "transition.durations.rates", "emission.means", "emission.variances"
    expected = np.sqrt(np.linalg.inv(hessian).diagonal())
    np.testing.assert_allclose(np.concatenate([errors[n] for n in names]), expected, 0.01)
    assert fit.n_parameters == 6
    assert "mean stay" in fit.summary()


def test_a_search_finds_long_stays_and_beats_a_plain_chain_on_new_rows():
    stays = mk.SemiMarkov(MOVES, mk.Poisson([20, 60, 150]))
    truth = mk.HMM([1, 0, 0], stays, mk.Gaussian([0, 1, 2], variances=[1, 1, 1]))
    rows, unseen = truth.sample(2000, rng=0)[0], truth.sample(2000, rng=1)[0]
    fit = mk.fit(rows, mk.Gaussian, 3, transition=POISSON_STAYS, restarts=3)
    np.testing.assert_allclose(fit.model.mean_stays(), [21, 61, 151], 0.2)
    assert fit.model.log_likelihood(unseen) > mk.fit(rows, mk.Gaussian, 3).model.log_likelihood(
        unseen
    )


def test_fixed_entries_are_kept():
    fixed = {"transition.durations.rates": [True, False]}
    fit = mk.baum_welch(TWO, ROWS, fixed=fixed)
    assert fit.model.transition.durations.rates[0] == 9
    assert fit.model.transition.durations.rates[1] != 19
    assert np.diff(fit.history).min() > -1e-9


def test_a_left_right_chain_and_a_single_state():
    rng = np.random.default_rng(0)
    data = [
        rng.normal(np.repeat([0, 3, 6], [1 + rng.poisson(5), 1 + rng.poisson(9), 4]))
        for _ in range(30)
    ]
    options = {"transition": POISSON_STAYS, "restarts": 1}
    fit = mk.fit(mk.Sequences(data), mk.Gaussian, 3, topology="left-right", **options)
    np.testing.assert_allclose(fit.model.mean_stays(), [6, 10, np.inf], 0.2)
    one = mk.fit(ROWS, mk.Gaussian, 1, **options)
    assert one.log_likelihood == pytest.approx(mk.fit(ROWS, mk.Gaussian, 1).log_likelihood)
    assert one.n_parameters == 2


def test_an_emission_with_a_formula():
    x = np.random.default_rng(5).normal(size=len(ROWS))
    frame = pd.DataFrame({"y": ROWS + 0.7 * x, "x": x})
    family = mk.Gaussian.family(means="~ shared(x)")
    fit = mk.fit(frame, family, 2, transition=POISSON_STAYS, restarts=1)
    np.testing.assert_allclose(fit.model.mean_stays(), [10, 20], 0.2)
    low, high = (
        fit.model.forecast(frame, 1, covariates={"x": 0.0}),
        fit.model.forecast(frame, 1, covariates={"x": 1.0}),
    )
    assert high.mean - low.mean == pytest.approx(0.7, abs=0.1)


class Counts(mk.Emission):
    """A user's Poisson, in NumPy."""

    parameters = ("rates",)

    def __init__(self, rates):
        self.rates = np.array(rates, float)

    def log_density(self, x, covariates=None):
        return stats.poisson.logpmf(np.asarray(x)[:, None], self.rates)

    def statistics(self, x, covariates, weights):
        return {"rows": weights.sum(0), "events": x @ weights}

    def updated(self, statistics):
        return Counts(statistics["events"] / statistics["rows"])

    def sample(self, states, covariates, rng):
        return rng.poisson(self.rates[states])

    def mean(self, covariates=None):
        return self.rates


def test_a_family_of_your_own_serves_as_emission_and_as_durations():
    rows = THREE.sample(200, rng=0)[0].astype(float)
    rows[10:20] = np.nan
    starts = (
        mk.HMM(THREE.initial, mk.SemiMarkov(MOVES, family([3, 5, 8])), family([1, 5, 12]))
        for family in (Counts, mk.Poisson)
    )
    own, built_in = (mk.baum_welch(start, rows, tol=1e-9) for start in starts)
    assert own.log_likelihood == pytest.approx(built_in.log_likelihood, abs=1e-6)


def test_a_search_on_an_excerpt(monkeypatch):
    monkeypatch.setattr(subsample_search, "SEARCHED_ROWS", 2000)
    fit = mk.fit(TWO.sample(8000, rng=0)[0], mk.Gaussian, 2, transition=POISSON_STAYS, restarts=1)
    np.testing.assert_allclose(fit.model.mean_stays(), [10, 20], 0.05)


def test_a_table_keeps_unseen_lengths_possible_and_is_saved(tmp_path):
    family = mk.SemiMarkov.family(durations=mk.Categorical, longest=40)
    model = mk.fit(ROWS, mk.Gaussian, 2, transition=family, restarts=0).model
    assert model.transition.stay_probabilities(41).astype(bool).sum(1).tolist() == [40, 40]
    mk.save(model, tmp_path / "model.json")
    assert mk.load(tmp_path / "model.json").log_likelihood(ROWS) == pytest.approx(
        model.log_likelihood(ROWS), rel=1e-14
    )


def test_figures_and_the_report(tmp_path):
    plt.switch_backend("agg")
    fit = mk.fit(ROWS, start=TWO)
    fitted, decoded = mk.plot.stays(fit, ROWS).lines[:2]
    assert fitted.get_ydata().sum() == pytest.approx(fit.model.mean_stays()[0], 0.01)
    assert decoded.get_ydata().sum() == pytest.approx(fit.model.mean_stays()[0], 0.15)
    assert mk.plot.transitions(fit).texts
    mk.plot.report(fit, ROWS, tmp_path / "report.html")
    assert "durations" in (tmp_path / "report.html").read_text()
    plt.close("all")
