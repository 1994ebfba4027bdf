"""The ways in which fitting goes wrong elsewhere."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from tests import reference

TRUTH = np.arange(300) // 50 % 2
X = np.random.default_rng(0).normal(4 * TRUTH)
SYMBOLS = np.random.default_rng(0).integers(2, size=300) + TRUTH


def fit(x, states=2, family=mk.Gaussian, **options):
    return mk.fit(x, family, states, **options)


def start(means, transition=None):
    k = len(means)
    moves = 0.7 * np.eye(k) + 0.3 / k if transition is None else transition
    return mk.HMM(np.full(k, 1 / k), moves, mk.Gaussian(means, variances=np.ones(k)))


def states_of(result, x):
    return result.model.viterbi(x).states.tolist()


def assert_valid(result, x):
    model = result.model
    rebuilt = mk.HMM(
        model.initial, model.transition, type(model.emission)(**model.emission.to_dict())
    )
    assert np.isfinite(result.log_likelihood)
    assert rebuilt.log_likelihood(x) == pytest.approx(result.log_likelihood, rel=1e-10, abs=1e-9)


@pytest.fixture(scope="module")
def plain():
    return fit(X)


@pytest.mark.parametrize("covariance", ["full", "diagonal", "tied"])
def test_constant_column(plain, covariance):
    frame = pd.DataFrame({"seven": 7.0, "x": X})
    with pytest.warns(mk.FitWarning, match="column 'seven' is constant"):
        result = fit(frame, family=mk.Gaussian.family(covariance=covariance))
    assert states_of(result, frame) == states_of(plain, X)
    assert_valid(result, frame)


def test_redundant_column(plain):
    both = np.column_stack([X, 2 * X])
    with pytest.warns(mk.FitWarning, match="column 0 and column 1 are linearly dependent"):
        result = fit(both)
    assert states_of(result, both) == states_of(plain, X)
    assert result.converged
    assert_valid(result, both)


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_baum_welch_stops_at_a_relative_floor(unit):
    x = np.where(np.arange(300) % 150 < 20, 10, X) * unit
    model = mk.HMM(
        np.full(3, 1 / 3),
        np.full((3, 3), 1 / 3),
        mk.Gaussian(np.array([0, 4, 10]) * unit, np.full(3, unit**2)),
    )
    result = mk.baum_welch(model, x)
    assert 1e-14 < result.model.emission.variances[2] / x.var() < 1e-6
    assert_valid(result, x)


def test_fit_prefers_a_solution_that_has_not_collapsed():
    x = np.where(np.arange(300) % 25 == 0, 2.0, X)
    result = fit(x, 3)
    assert result.model.emission.variances.min() > 1e-3
    with pytest.warns(mk.FitWarning, match="collapsed"):
        cheat = mk.baum_welch(
            mk.HMM([1 / 3] * 3, [[1 / 3] * 3] * 3, mk.Gaussian([0, 2, 4], [1, 1e-4, 1])), x
        )
    assert cheat.log_likelihood > result.log_likelihood


def test_fit_warns_if_every_solution_has_collapsed():
    with pytest.warns(mk.FitWarning, match="collapsed"):
        assert_valid(fit(x := np.array([0.3, 1.7, 2.2]), 3), x)


def test_a_tick_grid_with_rounding_noise_is_still_a_grid():
    prices = 100 + np.cumsum(
        np.round(np.where(TRUTH, 0.004, 0.05) * np.random.default_rng(1).normal(size=300), 2)
    )
    with warnings.catch_warnings(action="ignore", category=mk.FitWarning):
        result = fit(np.diff(prices), 3)
    assert result.model.emission.variances.min() >= 0.999 * 0.01**2 / 12


def test_narrow_states_far_apart_are_fitted_truly():
    x = 1e6 * TRUTH + 1e-3 * (X - 4 * TRUTH)
    assert_allclose(
        fit(x).model.emission.variances, [x[k == TRUTH].var() for k in (0, 1)], rtol=1e-5
    )


def test_state_never_visited():
    with pytest.warns(mk.FitWarning, match="state 2 is never visited"):
        result = mk.baum_welch(start([0, 4, 1000]), X)
    assert_valid(result, X)
    assert_allclose(result.model.emission.means[:2], [0, 4], atol=0.2)


def test_a_state_whose_weight_underflows_is_updated_exactly():
    model = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], mk.Gaussian([2, 900], variances=[4, 500]))
    logs = reference.solve(model, X).log_smoothed[:, 1]
    assert logs.max() < -750
    weights = np.exp(logs - reference.log_sum(logs))
    with pytest.warns(mk.FitWarning, match="never visited"):
        found = mk.baum_welch(model, X, max_iter=1).model.emission
    assert found.means[1] == pytest.approx(float(weights @ X), rel=1e-9)
    assert found.variances[1] == pytest.approx(float(weights @ (X - weights @ X) ** 2), rel=1e-7)


def test_an_unreachable_state_keeps_its_parameters():
    model = mk.HMM(
        [0.5, 0.5, 0],
        [[0.9, 0.1, 0], [0.1, 0.9, 0], [0.2, 0.3, 0.5]],
        mk.Gaussian([0, 4, 2], [1, 1, 3]),
    )
    with pytest.warns(mk.FitWarning, match="never visited"):
        found = mk.baum_welch(model, X).model
    assert (found.emission.means[2], found.emission.variances[2]) == (2, 3)
    assert found.transition[2].tolist() == [0.2, 0.3, 0.5]


@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
def test_state_only_at_the_last_step():
    x = np.append(X, 100)
    for result in (fit(x, 3), mk.baum_welch(start([0, 4, 100]), x)):
        assert_allclose(result.model.transition.sum(1), 1)
        assert_valid(result, x)


def test_no_transitions_at_all():
    data = mk.Sequences.from_lengths(X, [1] * 300)
    result = fit(data)
    assert_allclose(result.model.initial, 0.5, atol=0.03)
    assert_allclose(result.model.emission.means, [0, 4], atol=0.2)
    assert_valid(result, data)


@pytest.mark.parametrize("family", [mk.Gaussian, mk.Categorical, mk.Poisson])
def test_more_states_than_values(family):
    with pytest.warns(mk.FitWarning) as caught:
        assert_valid(fit(TRUTH, 4, family), TRUTH)
    assert "4 states but only 2 distinct values" in str(caught[0].message)
    with pytest.raises(ValueError, match="n_states is 5, but the data have only 3 rows"):
        fit([1, 2, 3], 5, family)


@pytest.mark.parametrize("symbol", [3, -1, 1.5, "a"])
def test_unseen_symbol(symbol):
    model = fit(SYMBOLS, family=mk.Categorical).model
    with pytest.raises(ValueError, match=f"{symbol!r} at row 1"):
        model.log_likelihood([0, symbol, 1])


def test_declared_but_never_seen():
    strict = fit(SYMBOLS, family=mk.Categorical.family(symbols=range(4)), pseudocount=0).model
    assert strict.log_likelihood([0, 3, 1]) == -np.inf
    with pytest.raises(mk.ImpossibleDataError, match="row 1 of sequence 0"):
        strict.viterbi([0, 3, 1])
    for own, general in ((1, 0), (0, 1), (0, None)):
        family = mk.Categorical.family(symbols=range(4), pseudocount=own)
        assert np.isfinite(
            fit(SYMBOLS, family=family, pseudocount=general)
            .model.viterbi([0, 3, 1])
            .log_probability
        )


def test_symbols_need_not_be_contiguous():
    dense, sparse = (
        fit(np.array(names)[SYMBOLS], family=mk.Categorical) for names in ([0, 1, 2], [3, 10, 5000])
    )
    assert sparse.model.emission.symbols == (3, 10, 5000)
    assert (sparse.log_likelihood, sparse.bic) == (dense.log_likelihood, dense.bic)


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ([100, 100], "add up to 200, but x has 300"),
        ([200, 200], "add up to 400, but x has 300"),
        ([400, -100], r"lengths\[1\] is -100"),
        ([150, 0, 150], "sequence 1 is empty"),
        ([150.5, 149.5], "whole numbers"),
    ],
)
def test_lengths(lengths, message):
    with pytest.raises(ValueError, match=message):
        mk.Sequences.from_lengths(X, lengths)


@pytest.mark.parametrize(("x", "message"), [([], "empty"), ([None, np.nan], "every value")])
def test_fitting_on_nothing(plain, x, message):
    with pytest.raises(ValueError, match=message):
        fit(x, 1)
    with pytest.raises(ValueError, match=message):
        mk.baum_welch(plain.model, x)


def test_wrong_shape(plain):
    both = np.column_stack([X, X[::-1]])
    assert plain.model.log_likelihood(X[:, None]) == plain.model.log_likelihood(X)
    with pytest.raises(ValueError, match=r"shape \(300, 2\).*shape \(300, 1\)"):
        plain.model.log_likelihood(both)
    with pytest.raises(ValueError, match=r"shape \(300,\).*shape \(300, 2\)"):
        fit(both).model.log_likelihood(X)
    with pytest.raises(ValueError, match=r"shape \(150, 2\).*shape \(150, 1\)"):
        fit(SYMBOLS.reshape(-1, 2), family=mk.Categorical)


@pytest.mark.parametrize(
    ("family", "value"),
    [
        (mk.Gaussian, np.inf),
        (mk.Gaussian, -1e200),
        (mk.Categorical, np.inf),
        (mk.Poisson, np.inf),
        (mk.Poisson, -1.0),
        (mk.Poisson, 1.5),
    ],
)
def test_invalid_values(family, value):
    with pytest.raises(ValueError, match=f"{value} at row 17".replace("+", r"\+")):
        fit(np.where(np.arange(300) == 17, value, SYMBOLS), family=family)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int16, np.int64, ">f8"])
def test_dtypes(dtype):
    x = (X + 1e4 if dtype is np.float32 else np.round(20 * X + 100)).astype(dtype)
    assert np.array_equal(fit(x).history, fit(x.astype(float)).history)


def test_layouts():
    both = np.column_stack([X, X[::-1] ** 2])
    locked = both.copy()
    locked.setflags(write=False)
    for view in (locked, both.repeat(2, 0)[::2], np.asfortranarray(both)):
        assert fit(view).log_likelihood == pytest.approx(fit(both).log_likelihood, abs=1e-9)
        assert np.array_equal(view, both)
    assert both.flags.writeable


@pytest.mark.parametrize(
    ("scale", "offset", "error"),
    [(1e-2, 0, 1e-9), (1e-4, 0, 1e-9), (1e30, 0, 1e-9), (1, 1e9, 1e-5)],
)
def test_units_and_offsets(plain, scale, offset, error):
    result = fit(x := X * scale + offset)
    assert states_of(result, x) == states_of(plain, X)
    assert result.log_likelihood == pytest.approx(
        plain.log_likelihood - 300 * np.log(scale), abs=error
    )
    assert_allclose(
        result.model.emission.variances / scale**2, plain.model.emission.variances, rtol=1e-6
    )


@pytest.mark.parametrize("options", [{}, {"restarts": 5}, {"restarts": 5, "pseudocount": 1}])
def test_structural_zeros(options):
    given = start([0, 4], [[0.9, 0.1], [0, 1]])
    result = fit(X, start=given, **options)
    assert result.model.transition[1].tolist() == [0, 1]
    assert result.n_parameters == 6
    if "pseudocount" not in options:
        textbook = mk.baum_welch(given, X).log_likelihood
        assert result.log_likelihood >= textbook - 0.1
        assert fit(X, start=given, pseudocount=0, **options).log_likelihood >= textbook - 1e-6


def test_honest_convergence():
    for result in (fit(X, 3, max_iter=2), mk.baum_welch(start([0, 1, 4]), X, max_iter=2)):
        assert (result.converged, result.n_iter) == (False, 2)
        assert_valid(result, X)


def test_same_seed(monkeypatch):
    before, x = np.random.get_state()[1].copy(), np.tile(X, 200) + np.sin(np.arange(60_000))  # noqa: NPY002
    results = set()
    for threads in "113":
        monkeypatch.setenv("MARKOVIA_THREADS", threads)
        model = fit(x, rng=5, restarts=1).model
        results.add((model.transition.tobytes(), model.emission.means.tobytes()))
    assert len(results) == 1
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.parametrize("covariance", ["full", "diagonal", "spherical", "tied"])
@pytest.mark.parametrize("columns", [0, 1, 2])
def test_round_trip(covariance, columns):
    x = np.column_stack([X, X[::-1]])[:, :columns] if columns else X
    result = fit(x, family=mk.Gaussian.family(covariance=covariance))
    assert result.model.emission.means.shape == (2, *x.shape[1:])
    assert_valid(result, x)


def test_idle_states_share_one_warning():
    model = mk.HMM([1, 0, 0], np.eye(3), mk.Poisson([1, 2, 3]))
    with pytest.warns(mk.FitWarning, match=r"states \[1, 2\] are never visited") as caught:
        mk.baum_welch(model, [1, 0, 2], fixed=None)
    assert len(caught) == 1
