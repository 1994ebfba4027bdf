import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import markovia as mk


@pytest.fixture(scope="module")
def quakes():
    counts = pd.read_csv(Path(__file__).parents[2] / "examples" / "earthquakes.csv")["count"]
    return counts, mk.select(counts, mk.Poisson, range(1, 5), stationary=True, pseudocount=0)


def test_earthquakes_have_the_published_criteria(quakes):
    selection = pickle.loads(pickle.dumps(quakes[1]))
    table = pd.DataFrame(selection.table).set_index("n_states")
    assert_allclose(-table["log_likelihood"], [391.91893, 342.31827, 329.46028, 327.83159], 1e-7)
    assert table["n_parameters"].tolist() == [1, 4, 9, 16]
    assert selection.best is selection.fits[3]
    assert_allclose([table["aic"][3], table["bic"][3]], [676.9206, 700.976], 1e-7)
    assert repr(selection).splitlines()[3].split()[:5] == ["3", "-329.460", "9", "676.92", "700.98"]
    assert selection._repr_html_().count("best by BIC") == 1


def test_earthquakes_have_the_published_forecasts(quakes):
    counts, selection = quakes
    forecast, steps = selection.best.model.forecast(counts, 30), [0, 1, 2, 9, 19, 29]
    published = [
        [0.951, 0.909, 0.871, 0.674, 0.538, 0.482],
        [0.028, 0.053, 0.077, 0.220, 0.328, 0.373],
        [0.021, 0.038, 0.052, 0.107, 0.134, 0.145],
    ]
    assert_allclose(forecast.state_probabilities[steps].T, published, atol=6e-4)
    assert_allclose(forecast.mean[steps], [13.679, 14.125, 14.521, 16.358, 17.529, 17.999], 1e-4)


def test_earthquakes_have_the_published_states(quakes):
    counts, selection = quakes
    three, four = (selection.fits[states].model for states in (3, 4))
    assert_allclose(three.emission.rates, [13.1457, 19.7211, 29.7144], atol=1e-3)
    assert_allclose(three.initial, [0.4436, 0.4045, 0.1519], atol=2e-4)
    differ = three.smooth(counts).argmax(1) != three.viterbi(counts).states
    assert (1900 + np.flatnonzero(differ)).tolist() == [1911, 1941, 1980]
    quiet = 1900 + np.flatnonzero(four.viterbi(counts).states == 0)
    assert quiet.tolist() == [*range(1919, 1923), *range(1981, 1990)]


def test_the_move_that_earthquakes_never_make_is_on_the_boundary(quakes):
    errors = quakes[1].best.standard_errors()
    assert np.argwhere(np.isnan(errors["transition"])).tolist() == [[2, 0]]
    assert (errors["initial"] > 0).all()


def test_the_criterion_decides():
    x = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], mk.Poisson([4, 6.5])).sample(150, rng=1)[0]
    by_aic, by_bic = (mk.select(x, mk.Poisson, [2, 1], criterion=c) for c in ("aic", "bic"))
    assert (by_aic.best.model.n_states, by_bic.best.model.n_states) == (2, 1)


def test_a_collapsed_fit_neither_wins_nor_warns():
    x = np.random.default_rng(0).normal(size=300)
    x[::25] = 0.3
    start = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.9, 0.1]], mk.Gaussian([0, 0.3], [1, 1e-6]))
    with pytest.warns(mk.FitWarning, match="collapsed"):
        fits = {1: mk.fit(x, n_states=1), 2: mk.select(x, n_states=2, start=start).best}
    selection = mk.Selection(fits, "bic")
    assert fits[2].bic < fits[1].bic
    assert [row["collapsed"] for row in selection.table] == [False, True]
    assert selection.best is fits[1]
    assert mk.select(x, mk.Gaussian, [1, 2]).best.model.n_states == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "dic"}, "criterion is 'dic'"),
        ({"n_states": []}, "n_states is empty"),
        ({"n_states": range(3)}, "n_states is 0"),
        ({"n_states": range(1, 10**12)}, "n_states has more than"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        mk.select([1, 2, 3], mk.Poisson, **options)


def test_relatives_are_imported_on_first_use():
    code = "import sys, markovia as mk; assert 'markovia.rbf' not in sys.modules; mk.rbf.fit"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    assert not hasattr(mk, "absent")
