import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import markovia as mk
from markovia.testing import check_emission
from tests.emissions.combining import Counts, chain, one_update, reloaded, with_gaps

RNG = np.random.default_rng(0)
Z = RNG.normal([3, -1], [1, 2], (400, 2))
STATES = chain(mk.Poisson([1, 2])).sample(400, rng=RNG)[1]
LINES = mk.Regression([0, 4], [[1, -1], [0.5, 1]], [0.5, 1.5])
Y = LINES.sample(STATES, Z, RNG)
LAGGED = mk.Autoregressive([-1, 2], [[0.5, 0.2], [0.1, -0.3]], [0.5, 1.5])
SERIES = LAGGED.sample(STATES, None, RNG)
PARTS = ("intercept", "coefficients", "variance")


def sequences(y, z):
    return mk.Sequences([y], covariates=[z])


def test_density_cdf_and_samples_match_scipy():
    law = stats.norm([0, 4] + Z @ [[1, 0.5], [-1, 1]], np.sqrt([0.5, 1.5]))
    y = with_gaps(Y)
    assert_allclose(LINES.log_density(y, Z), np.nan_to_num(law.logpdf(y[:, None])), 1e-12)
    assert_allclose(LINES.cdf(y, Z), law.cdf(y[:, None]))
    assert_allclose(LINES.mean(Z), law.mean())
    for shares in (LINES.cdf(Y, Z), LAGGED.cdf(SERIES)):
        assert stats.kstest(shares[np.arange(400), STATES][2:], "uniform").pvalue > 0.01


@pytest.mark.parametrize("roles", list(itertools.product(["own", "shared", "held"], repeat=3)))
def test_an_update_is_weighted_least_squares(roles):
    shared = [part for part, role in zip(PARTS, roles, strict=True) if role == "shared"]
    given = [LINES.intercepts, LINES.coefficients, LINES.variances]
    given = [v[[0, 0]] if role == "shared" else v for v, role in zip(given, roles, strict=True)]
    start, y = mk.Regression(*given, shared=shared), with_gaps(Y)
    fixed = [f"emission.{n}" for n, r in zip(start.parameters, roles, strict=True) if r == "held"]
    found = one_update(start, sequences(y, Z), fixed=fixed)

    # One stacked problem, with a copy of the rows for each state.
    seen = y == y
    weights = chain(start).smooth(sequences(y, Z))[seen].T
    spread = {"own": np.eye(2), "shared": np.ones((2, 1)), "held": np.ones((2, 0))}
    columns = np.ones((seen.sum(), 1)), Z[seen]
    design = np.hstack([np.kron(spread[r], c) for r, c in zip(roles, columns, strict=False)])
    roots = np.sqrt(weights / start.variances[:, None]).ravel()
    gaps = (y[seen] - start.mean(Z[seen]).T).ravel()
    gaps -= design @ np.linalg.lstsq(design * roots[:, None], gaps * roots)[0]
    assert_allclose((y[seen] - found.mean(Z[seen]).T).ravel(), gaps, atol=1e-9)
    squares = (weights * gaps.reshape(2, -1) ** 2).sum(1)
    expected = {"own": squares / weights.sum(1), "shared": squares.sum() / seen.sum()}
    assert_allclose(found.variances, expected.get(roles[2], start.variances))
    assert found.shared == mk.Regression.from_dict(found.to_dict()).shared


def test_units_and_offsets_change_nothing():
    plain = mk.fit(sequences(Y, Z), mk.Regression, 2)
    assert_allclose(plain.model.emission.coefficients, LINES.coefficients, atol=0.15)
    moved = mk.fit(sequences(1e3 * Y + 1e9, Z * [1e-9, 1e6] + [1e-2, 1e13]), mk.Regression, 2)
    assert moved.log_likelihood + 400 * np.log(1e3) == pytest.approx(plain.log_likelihood, abs=1e-5)
    slopes = moved.model.emission.coefficients * [1e-12, 1e3]
    assert_allclose(slopes, plain.model.emission.coefficients, atol=1e-4)


def test_collinear_covariates_are_named_and_change_nothing():
    frame = pd.DataFrame({"a": Z[:, 0], "b": Z[:, 1], "sum": Z.sum(1) + 5, "one": 0.1, "y": Y})
    data = mk.Sequences.from_frame(frame, "y", covariates=["a", "b", "sum", "one"])
    with pytest.warns(mk.FitWarning, match="covariate '(sum|one)' is constant or follows"):
        fit = mk.fit(data, mk.Regression, 2)
    with pytest.warns(mk.FitWarning, match=r"nothing .* reads the covariates \['sum', 'one'\]"):
        plain = mk.fit(data, mk.Regression.family(covariates=["b", "a"]), 2)
    assert fit.aic == pytest.approx(plain.aic, abs=1e-5)
    assert_array_equal(fit.model.emission.coefficients[:, 2:], 0)


def test_an_exact_line_rests_on_the_floor():
    with pytest.warns(mk.FitWarning, match="collapsed"):
        fit = mk.fit(sequences(Z @ [2, 1], Z), mk.Regression, 1)
    assert_allclose(fit.model.emission.coefficients, [[2, 1]])
    assert np.isfinite(fit.log_likelihood)


def test_lags_stop_at_boundaries_and_gaps():
    y = np.array([1, 2, 3, 4, np.nan, 5, 6, 7, 8, 9, 10, 11.5])
    data = mk.Sequences.from_lengths(y, [8, 1, 3])
    expected = np.zeros((12, 2))
    for t in (2, 3, 7, 11):
        means = LAGGED.intercepts + LAGGED.coefficients @ [y[t - 1], y[t - 2]]
        expected[t] = stats.norm.logpdf(y[t], means, np.sqrt(LAGGED.variances))
    assert_allclose(LAGGED.log_density(data), expected)
    assert_array_equal(np.isnan(LAGGED.cdf(data)), expected == 0)
    assert LAGGED._count_rows(LAGGED._encode(data)) == 4


def test_an_autoregression_is_recovered_and_saved(tmp_path):
    fit = mk.fit(SERIES, mk.Autoregressive.family(order=2), 2)
    found = fit.model.emission
    assert_allclose(found.coefficients, LAGGED.coefficients, atol=0.15)
    assert fit.n_parameters == 10
    assert_allclose(reloaded(found, tmp_path).log_density(SERIES), found.log_density(SERIES))


def test_an_autoregression_with_a_covariate_is_a_regression_on_its_lags():
    parameters = [0, 1], [[0.5, 2], [0.1, -1]], 1.0
    lagged = mk.Autoregressive(*parameters, covariates=["z"])
    y = lagged.sample(STATES, Z[:, 0], 1)
    plain, table = mk.Regression(*parameters), np.column_stack([y[:-1], Z[1:, 0]])
    assert_allclose(lagged.log_density(y, Z[:, 0])[1:], plain.log_density(y[1:], table))
    assert stats.kstest(plain.cdf(y[1:], table)[range(399), STATES[1:]], "uniform").pvalue > 0.01


@pytest.mark.parametrize("kind", [mk.Poisson, Counts])
def test_each_column_gets_its_own_covariates(kind):
    parts = {c: mk.Regression([0, 4], [1, 2], [1, 2], covariates=c.upper()) for c in "ab"}
    whole = mk.Independent(parts | {"n": kind([1, 2])})
    frame = pd.DataFrame({"a": Y, "b": SERIES, "n": np.nan, "A": Z[:, 0], "B": Z[:, 1]})
    data = mk.Sequences.from_frame(frame, ["a", "b", "n"], covariates=["B", "A"])
    densities = parts["a"].log_density(Y, Z[:, 0]) + parts["b"].log_density(SERIES, Z[:, 1])
    assert_allclose(whole.log_density(data), densities)
    assert chain(whole).log_likelihood(data) == pytest.approx(chain(whole).log_likelihood(frame))
    assert_allclose(whole.mean(Z)[..., 1], parts["b"].mean(Z[:, 1]))


def test_check_emission_accepts_it():
    check_emission(LINES, covariates=Z, n_samples=1000)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mk.fit(Y, mk.Regression, 2), "needs covariates"),
        (lambda: LAGGED.log_density(Z), "takes one column"),
        (lambda: LINES.sample([0], None, 0), "pass them in covariates="),
        (lambda: LINES.log_density(Y, Z[:, 0]), "needs 2 covariates"),
        (lambda: mk.Regression.family(shared=["slopes"]), "shared has 'slopes'"),
        (lambda: mk.Regression.family(shared=True), "shared has True"),
        (lambda: mk.Regression([0, 1], [1, 2], 1, shared="coefficients"), r"coefficients\[1\]"),
        (lambda: mk.Regression([0, 1], [[1, 2]], 1), "the 2 states a row each"),
        (lambda: mk.fit(Y[:3], mk.Autoregressive.family(order=3), 1), "fewer lags"),
        (lambda: mk.fit([1, None, 2, None], mk.Autoregressive, 1), "no value with all 1 rows"),
        (lambda: mk.Independent([LAGGED, Counts([1, 2])]), "your own emission"),
    ],
)
def test_errors(build, message):
    with pytest.raises(ValueError, match=message):
        build()
