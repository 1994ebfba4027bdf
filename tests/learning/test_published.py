"""Figures from textbooks and papers, or recomputed with hmmlearn, on real data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from tests.reference import maximum

EXAMPLES = Path(__file__).parents[2] / "examples"
QUAKES = pd.read_csv(EXAMPLES / "earthquakes.csv")["count"]


def sticky(emission, stay):
    k = emission.n_states
    return mk.HMM(np.full(k, 1 / k), np.where(np.eye(k), stay, (1 - stay) / (k - 1)), emission)


@pytest.fixture
def textbook(shared):
    def load(name):
        entry = json.loads(shared("data/textbook.json").read_text())[name]
        if "stop" in entry:
            return entry
        emission = mk.Categorical(entry["emission"], symbols=entry["symbols"])
        return entry | {
            "model": mk.HMM(entry["start"], entry["transition"], emission, entry["states"])
        }

    return load


def test_seaweed(textbook):
    entry = textbook("seaweed")
    model, x, published = entry["model"], entry["observations"], entry["published"]
    assert np.exp(model.log_likelihood(x)) == pytest.approx(published["likelihood"], abs=5e-7)
    alpha = np.exp(model.forward(x))
    assert_allclose(alpha[0], published["forward_at_step_1"])
    assert alpha[1, 0] == pytest.approx(published["forward_sunny_at_step_2"], abs=5e-7)
    assert_allclose(model.filter(x), entry["recomputed"]["filtered"], atol=1e-9)


def test_umbrella(textbook):
    entry = textbook("umbrella")
    for case in entry["cases"]:
        x, published = case["observations"], case["published"]
        assert_allclose(entry["model"].smooth(x)[:, 0], published["smoothed_rain"], atol=5e-5)
        assert entry["model"].viterbi(x).labels.tolist() == published["viterbi_path"]


@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
def test_ice_cream_with_its_end_state(textbook):
    entry = textbook("ice_cream")
    published, x = entry["published"], [*entry["observations"], "end"]
    transition = [*np.column_stack([entry["transition"], entry["stop"]]), [0, 0, 1]]
    probabilities = [*np.column_stack([entry["emission"], [0, 0]]), [0, 0, 0, 1]]
    model = mk.HMM(
        [*entry["start"], 0], transition, mk.Categorical(probabilities, [1, 2, 3, "end"])
    )
    assert_allclose(model.smooth(x)[:-1, 1], published["smoothed_hot_initial_model"], atol=1e-12)
    fit, last = mk.baum_welch(model, x, max_iter=10, tol=0), published["after_10_iterations"]
    assert_allclose(
        np.exp(fit.history), published["likelihood_after_0_to_10_iterations"], rtol=1e-10
    )
    assert_allclose(fit.model.initial[:2], last["start"], rtol=1e-9)
    assert_allclose(
        fit.model.transition[:2], np.column_stack([last["transition"], last["stop"]]), rtol=1e-9
    )
    assert_allclose(fit.model.emission.probabilities[:2, :3], last["emission"], rtol=1e-9)


def test_casino(textbook):
    entry = textbook("casino")
    model, rolls = entry["model"], entry["observations"]
    assert "".join(model.viterbi(rolls).labels) == entry["published"]["viterbi_path"]
    assert_allclose(model.smooth(rolls)[:, 1], entry["recomputed"]["smoothed_loaded"], atol=1e-8)


def test_healthy_or_fever(textbook):
    entry = textbook("healthy_fever")
    path = entry["model"].viterbi(entry["observations"])
    assert path.labels.tolist() == entry["published"]["viterbi_path"]
    assert np.exp(path.log_probability) == pytest.approx(0.01512, rel=1e-12)


@pytest.mark.parametrize(
    ("rates", "stay", "updates", "expected"),
    [
        ([10, 30], 0.9, 0, "10.000 30.000 0.100000 0.10000 0.50000 413.27542"),
        ([10, 30], 0.9, 1, "13.742 24.169 0.138816 0.11622 0.99963 343.76023"),
        ([10, 30], 0.9, 2, "14.090 24.061 0.115510 0.10079 1.00000 343.13618"),
        ([10, 30], 0.9, 30, "15.419 26.014 0.071653 0.11895 1.00000 341.87871"),
        ([10, 20, 30], 0.8, 0, "10.000 20.000 30.000 0.33333 342.90781"),
        ([10, 20, 30], 0.8, 1, "11.699 19.030 29.741 0.92471 332.12143"),
        ([10, 20, 30], 0.8, 2, "12.265 19.078 29.581 0.99588 330.63689"),
        ([10, 20, 30], 0.8, 30, "13.134 19.713 29.710 1.00000 328.52748"),
    ],
)
def test_earthquakes_iterate_for_iterate(rates, stay, updates, expected):
    """Zucchini and MacDonald's tables 4.1 and 4.2."""
    fit = mk.baum_welch(sticky(mk.Poisson(rates), stay), QUAKES, max_iter=updates, tol=0)
    model, cells = fit.model, [f"{rate:.3f}" for rate in fit.model.emission.rates]
    if len(rates) == 2:
        cells += [f"{model.transition[0, 1]:.6f}", f"{model.transition[1, 0]:.5f}"]
    assert [*cells, f"{model.initial[0]:.5f}", f"{-fit.log_likelihood:.5f}"] == expected.split()


@pytest.mark.parametrize(
    ("states", "expected"), [(1, "391.91893"), (2, "341.87870"), (3, "328.52748"), (4, "326.28502")]
)
def test_earthquakes_by_default(states, expected):
    fit = maximum(QUAKES, mk.Poisson, n_states=states)
    assert f"{-fit.log_likelihood:.5f}" == expected
    assert fit.converged


def test_earthquakes_path_and_criteria():
    fit = maximum(QUAKES, mk.Poisson, n_states=3)
    path = fit.model.viterbi(QUAKES)
    runs = [(1, 5), (3, 6), (2, 8), (1, 4), (2, 19), (3, 9), (2, 17), (3, 3), (2, 10), (1, 26)]
    assert (path.states + 1).tolist() == [state for state, years in runs for _ in range(years)]
    assert path.log_probability == pytest.approx(-335.43367, abs=1e-3)
    assert (fit.n_parameters, round(fit.aic, 3), round(fit.bic, 4)) == (11, 679.055, 708.4561)


def test_nile():
    nile = pd.read_csv(EXAMPLES / "nile.csv")
    start = sticky(mk.Gaussian([1100, 850], variances=[1e4, 1e4]), 0.9)
    for fit in (mk.baum_welch(start, nile.volume), maximum(nile.volume, mk.Gaussian, 2)):
        assert fit.log_likelihood == pytest.approx(-629.80446, abs=1e-5)
        assert_allclose(np.sort(fit.model.emission.means), [850.757, 1097.153], atol=1e-2)
        changes = np.flatnonzero(np.diff(fit.model.viterbi(nile.volume).states)) + 1
        assert nile.year[changes].tolist() == [1899]


@pytest.mark.parametrize(
    ("columns", "states", "expected"),
    [
        ("waiting", 2, -1092.39947),
        ("waiting", 3, -1050.32625),
        ("waiting", 4, -1037.76298),
        (["waiting", "duration"], 2, -1341.93308),
        (["waiting", "duration"], 3, -1183.67607),
    ],
)
def test_geyser_which_alternates(columns, states, expected):
    fit = maximum(pd.read_csv(EXAMPLES / "geyser.csv")[columns], mk.Gaussian, states)
    assert fit.log_likelihood == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize(
    ("states", "expected"), [(2, -1092.79408), (3, -1051.13745), (4, -1038.59933)]
)
def test_geyser_from_its_stationary_distribution(states, expected):
    fit = maximum(
        pd.read_csv(EXAMPLES / "geyser.csv").waiting, mk.Gaussian, states, stationary=True
    )
    assert fit.log_likelihood == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize(
    ("columns", "states", "expected"),
    [
        ("usd", 2, -5509.85089),
        ("usd", 3, -5398.52016),
        (["usd", "gbp", "jpy", "chf"], 2, -15416.66180),
    ],
)
def test_euro_rates(columns, states, expected):
    returns = 100 * np.log(pd.read_csv(EXAMPLES / "euro_fx.csv")[columns]).diff()[1:]
    assert maximum(returns, mk.Gaussian, states).log_likelihood == pytest.approx(expected, abs=2e-5)


def test_lambda_phage():
    genome = "".join((EXAMPLES / "lambda_phage.fasta").read_text().splitlines()[1:])
    start = sticky(mk.Categorical([[0.3, 0.2, 0.2, 0.3], [0.2, 0.3, 0.3, 0.2]], "ACGT"), 0.999)
    assert start.log_likelihood(genome) == pytest.approx(-66925.277634, abs=1e-6)
    assert start.viterbi(genome).log_probability == pytest.approx(-66982.730095, abs=1e-6)
    for fit in (mk.baum_welch(start, genome), maximum(genome, mk.Categorical, 2)):
        assert fit.log_likelihood == pytest.approx(-66678.07128, abs=2e-5)
        changes = np.flatnonzero(np.diff(fit.model.viterbi(genome).states)) + 2
        assert changes.tolist() == [177, 22500, 31225, 33187, 38366, 46494]
