"""Single values that would decide a fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from tests.learning.cases import accuracy, levels
from tests.reference import maximum

X, STATES = levels([0, 4], 1, 0)


def spiked(changes):
    x = X.copy()
    x[list(changes)] = list(changes.values())
    return x


@pytest.mark.parametrize("value", [1e20, -9999])
@pytest.mark.parametrize("row", [0, 500, 501, 999])
def test_a_spare_state_takes_a_wild_value_wherever_it_stands(value, row):
    with pytest.warns(mk.FitWarning, match=f"at row {row} lies .* alone decides the fit"):
        emission = mk.fit(spiked({row: value}), mk.Gaussian, 3).model.emission
    assert_allclose(np.sort(emission.means), np.sort([value, 0, 4]), atol=0.15)
    assert_allclose(emission.variances[emission.means != value], 1, atol=0.15)


@pytest.mark.parametrize(
    "changes", [{7: 40}, {500: -9999}, {500: 1e20}, {3: 1e9, 90: 60, 800: -999}]
)
def test_with_no_state_to_spare_the_fit_is_that_of_the_other_rows(changes):
    x = spiked(changes)
    with pytest.warns(mk.FitWarning, match="left out as missing") as caught:
        fit = mk.fit(x, mk.Gaussian, 2)
    assert [f"at row {row} " in str(w.message) for row, w in zip(changes, caught, strict=True)] == [
        True
    ] * len(changes)
    rest = mk.fit(spiked(dict.fromkeys(changes, np.nan)), mk.Gaussian, 2)
    assert (fit.n_rows, fit.log_likelihood) == pytest.approx((rest.n_rows, rest.log_likelihood))
    assert_allclose(
        fit.standard_errors()["emission.means"], rest.standard_errors()["emission.means"], 1e-3
    )
    assert_array_equal(x, spiked(changes))


@pytest.mark.parametrize("unit", [1, 1e-30, 1e30])
def test_selection_counts_the_regimes_in_any_units(unit):
    with pytest.warns(mk.FitWarning, match="at row 500"):
        best = mk.select(unit * spiked({500: -9999}), mk.Gaussian, range(1, 5)).best
    assert_allclose(best.model.emission.means / unit, [0, 4], atol=0.15)


def test_the_textbook_maximum_keeps_every_row():
    with pytest.warns(mk.FitWarning, match="alone decides the fit"):
        fit = maximum(x := spiked({500: -9999}), mk.Gaussian, 2)
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(x))


@pytest.mark.parametrize("family", [mk.Gaussian, {"b": mk.Poisson, "a": mk.Gaussian}])
@pytest.mark.parametrize("states", [1, 2, 3])
def test_a_wild_value_is_named_with_its_column(family, states):
    frame = pd.DataFrame({"a": X, "b": np.random.default_rng(0).poisson(20 + STATES)})
    frame.loc[77, "b"] = 999_999
    with pytest.warns(mk.FitWarning, match="999999 at row 77, column 'b', lies") as caught:
        mk.fit(frame, family, states)
    assert len(caught) == 1


def test_a_wild_value_beside_text_and_in_a_later_sequence():
    frame = pd.DataFrame({"id": np.arange(1000) // 500, "x": spiked({600: 999})})
    frame["word"] = np.where(np.random.default_rng(0).random(1000) < 0.3 + 0.4 * STATES, "a", "b")
    data = mk.Sequences.from_frame(frame, ["word", "x"], by="id")
    with pytest.warns(
        mk.FitWarning, match=r"row 100 of sequence 1 \(row 600 overall\), column 'x'"
    ):
        model = mk.fit(data, {"x": mk.Gaussian, "word": mk.Categorical}, 2).model
    assert_allclose(model.emission["x"].means, [0, 4], atol=0.15)


def test_a_wild_row_does_not_make_columns_dependent():
    x = np.c_[X, np.random.default_rng(1).normal(size=1000)]
    x[300] = 1e20
    with pytest.warns(mk.FitWarning) as caught:
        assert accuracy(mk.fit(x, mk.Gaussian, 2).model, x, STATES) > 0.99
    assert all("row 300" in str(warning.message) for warning in caught)


def test_heavy_tails_bear_a_wild_value_in_silence():
    assert accuracy(mk.fit(x := spiked({500: 999}), mk.StudentT, 2).model, x, STATES) > 0.99


def test_a_wild_lag_costs_the_other_states_no_digits():
    x = spiked({500: 1e15})
    with pytest.warns(mk.FitWarning, match="row 500"):
        model = mk.fit(x, mk.Autoregressive, 4).model
    rebuilt = mk.Autoregressive(**model.emission.to_dict())
    assert_allclose(model.emission.log_density(X), rebuilt.log_density(X), 1e-9)


@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
@pytest.mark.parametrize(("rows", "length"), [(25, 2), (25, 5), (1000, 4)])
def test_a_short_regime_far_from_the_rest_is_never_left_out(rows, length):
    x = X[:rows].copy()
    x[10 : 10 + length] += 500
    fit = mk.fit(x, mk.Gaussian, 2)
    assert fit.n_rows == rows
    assert fit.model.emission.means[1] == pytest.approx(x[10 : 10 + length].mean())
