import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import markovia as mk
from markovia.testing import check_emission
from tests.emissions.combining import chain, one_update, reloaded
from tests.reference import maximum

RNG = np.random.default_rng(0)
Z = RNG.normal([3, -1, 0], [1, 2, 1], (300, 3))
STATES = chain(mk.Poisson([1, 2])).sample(300, rng=RNG)[1]
NOISE = np.array([[[1, 0.6], [0.6, 0.8]], [[0.5, -0.3], [-0.3, 2]]])
PLANES = mk.Regression([[0, 1], [4, -2]], RNG.normal(size=(2, 2, 3)), NOISE)
Y = PLANES.sample(STATES, Z, RNG)
LAGGED = mk.Autoregressive([[-1, 0], [2, 3]], RNG.normal(0, 0.2, (2, 2, 4)), covariances=NOISE)
SERIES = LAGGED.sample(STATES, None, RNG)
HOLES = np.where(RNG.random(Y.shape) < 0.15, np.nan, Y)
PARTS = ("intercept", "coefficients", "variance")


def sequences(y):
    return mk.Sequences([y], covariates=[Z])


def test_densities_match_scipy_on_what_is_seen():
    means = PLANES.intercepts + np.einsum("kdc,tc->tkd", PLANES.coefficients, Z)
    expected = np.zeros((300, 2))
    for t, k in np.ndindex(300, 2):
        if (seen := ~np.isnan(HOLES[t])).any():
            law = means[t, k, seen], NOISE[k][np.ix_(seen, seen)]
            expected[t, k] = stats.multivariate_normal.logpdf(HOLES[t, seen], *law)
    assert_allclose(PLANES.log_density(HOLES, Z), expected, 1e-11)
    assert_allclose(PLANES.mean(Z), means)
    shares = stats.norm.cdf(HOLES[:, None], means, np.sqrt(NOISE.diagonal(0, 1, 2)))
    assert_allclose(PLANES.cdf(HOLES, Z), shares)


def test_the_members_agree():
    check_emission(PLANES, covariates=Z, n_samples=2000)
    check_emission(LAGGED, n_samples=2000)


@pytest.mark.parametrize("roles", list(itertools.product(["own", "shared", "held"], repeat=3)))
def test_an_update_is_generalised_least_squares(roles):
    shared = [part for part, role in zip(PARTS, roles, strict=True) if role == "shared"]
    given = [PLANES.intercepts, PLANES.coefficients, NOISE]
    given = [v[[0, 0]] if role == "shared" else v for v, role in zip(given, roles, strict=True)]
    start = mk.Regression(*given, shared=shared)
    fixed = [f"emission.{n}" for n, r in zip(start.parameters, roles, strict=True) if r == "held"]
    found = one_update(start, sequences(Y), fixed=fixed)

    # One stacked problem, with a whitened copy of the rows for each state.
    weights = chain(start).smooth(sequences(Y))
    spread = {"own": np.eye(2), "shared": np.ones((2, 1)), "held": np.ones((2, 0))}
    blocks = zip(roles, (np.ones((300, 1)), Z), strict=False)
    design = np.hstack([np.kron(np.kron(spread[role], z), np.eye(2)) for role, z in blocks])
    whiteners = np.linalg.inv(np.linalg.cholesky(start.covariances))
    roots = (np.sqrt(weights.T)[..., None, None] * whiteners[:, None]).reshape(600, 2, 2)
    gaps = (Y[:, None] - start.mean(Z)).swapaxes(0, 1).reshape(600, 2, 1)
    design = design.reshape(600, 2, design.shape[1])
    gaps -= design @ np.linalg.lstsq(np.vstack(roots @ design), np.vstack(roots @ gaps))[0]
    gaps = gaps.reshape(2, 300, 2)
    assert_allclose((Y[:, None] - found.mean(Z)).swapaxes(0, 1), gaps, atol=1e-8)
    squares = np.einsum("tk,kti,ktj->kij", weights, gaps, gaps)
    expected = {
        "own": squares / weights.sum(0)[:, None, None],
        "shared": [squares.sum(0) / 300] * 2,
    }
    assert_allclose(found.covariances, expected.get(roles[2], start.covariances))


def test_with_holes_and_single_fixed_entries_the_fit_ends_where_the_slope_is_zero():
    mask = np.zeros((2, 2, 3), bool)
    mask[0, 1, 2] = mask[1, 0, 0] = True
    data, fixed = sequences(HOLES), {"emission.coefficients": mask}
    model = maximum(data, start=chain(PLANES), fixed=fixed, tol=1e-11).model
    fields = model.emission.to_dict()
    assert_array_equal(fields["coefficients"][mask], PLANES.coefficients[mask])
    for name in PLANES.parameters:
        step = RNG.normal(0, 1e-5, fields[name].shape)
        step = {"coefficients": lambda s: s * ~mask, "covariances": lambda s: s + s.mT}.get(
            name, np.array
        )(step)
        sides = (mk.Regression(**fields | {name: fields[name] + s}) for s in (step, -step))
        above, below = (mk.HMM(model.initial, model.transition, e) for e in sides)
        assert above.log_likelihood(data) == pytest.approx(below.log_likelihood(data), abs=1e-8)


def test_an_autoregression_is_a_regression_on_whole_earlier_rows():
    x = SERIES.copy()
    x[100, 0] = np.nan
    lags = np.nan_to_num(np.hstack([np.roll(x, 1, 0), np.roll(x, 2, 0)]))
    twin = mk.Regression(LAGGED.intercepts, LAGGED.coefficients, NOISE)
    expected = twin.log_density(x, lags)
    expected[[0, 1, 101, 102, 200, 201]] = 0
    assert_allclose(LAGGED.log_density(mk.Sequences([x[:200], x[200:]])), expected)
    assert_array_equal(LAGGED.lag_coefficients[:, :, 1], LAGGED.coefficients[..., 2:])


@pytest.mark.parametrize("emission", [LAGGED, mk.Autoregressive([0, 1], [[0.5, 0.1]] * 2, [1, 2])])
def test_the_next_row_of_many_paths(emission):
    columns = emission.intercepts[0].size
    lags, states = RNG.normal(0, 5, (4000, 2, columns)), np.arange(4000) % 2
    rows = emission._draw_next(states, lags, None, np.random.default_rng(1))
    paths = np.concatenate([lags[:, ::-1], rows[:, None]], 1).reshape(-1, columns)
    shares = emission.cdf(paths)[2::3][np.arange(4000), states]
    assert stats.kstest(shares.reshape(4000, -1)[:, -1], "uniform").pvalue > 0.01


def test_saving_streams_and_units(tmp_path):
    model = chain(LAGGED)
    for copy in (chain(reloaded(LAGGED, tmp_path)), pickle.loads(pickle.dumps(model))):
        assert copy.log_likelihood(SERIES) == model.log_likelihood(SERIES)
    stream = mk.OnlineFilter(model)
    assert_allclose([stream.update(row) for row in SERIES[:20]], model.filter(SERIES[:20]))
    family = mk.Autoregressive.family(order=2)
    plain, scaled = (mk.fit(x, family, 2) for x in (SERIES, SERIES * [1e6, 1e-6] + [1e9, 0]))
    assert scaled.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)
    assert plain.n_parameters == 2 + 2 * (2 + 8 + 3)


def test_one_state_has_the_standard_errors_of_least_squares():
    fit = mk.fit(sequences(Y), mk.Regression, 1)
    design = np.column_stack([np.ones(300), Z])
    variances = np.outer(fit.model.emission.variances, np.linalg.inv(design.T @ design).diagonal())
    errors = fit.standard_errors()
    assert_allclose(errors["emission.coefficients"][0], np.sqrt(variances[:, 1:]), 1e-4)
    assert_allclose(errors["emission.intercepts"][0], np.sqrt(variances[:, 0]), 1e-4)


@pytest.mark.parametrize(
    ("extra", "warning"), [(np.full(300, 7.0), "constant|one value"), (Y.sum(1), "dependent")]
)
def test_a_column_without_information_is_named(extra, warning):
    with pytest.warns(mk.FitWarning, match=warning):
        fit = mk.fit(sequences(np.column_stack([Y, extra])), mk.Regression, 2)
    assert not fit.collapsed
    agreement = (fit.model.viterbi(sequences(np.column_stack([Y, extra]))).states == STATES).mean()
    assert max(agreement, 1 - agreement) > 0.95


def test_us_growth_matches_the_reference(shared):
    folder = "references/vector_autoregression/us_growth"
    frame, known = (
        pd.read_csv(shared(f"{folder}.csv")),
        json.loads(shared(f"{folder}.json").read_text()),
    )
    given = known["fixed"]
    emission = mk.Autoregressive(given["c"], given["A"], given["Sigma"])
    initial = np.linalg.solve(np.transpose(given["P"]), given["init"])  # theirs is for row 2
    model = mk.HMM(initial, given["P"], emission)
    assert model.log_likelihood(frame) == pytest.approx(given["loglik"], abs=1e-9)
    fit = maximum(frame, mk.Autoregressive, 2)
    assert fit.log_likelihood >= known["fit"]["loglik"]
    assert fit.occupancy.min() > 0.1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.Regression(np.eye(2), np.eye(2), NOISE), r"give \(2, 2, regressors\)"),
        (lambda: mk.Regression(np.eye(2), NOISE, [1, 1]), "covariances has shape"),
        (lambda: mk.Regression(np.eye(2), NOISE, np.ones((2, 2))), "not positive definite"),
        (lambda: mk.Autoregressive(np.eye(2), np.ones((2, 2, 3)), NOISE), "2 for each lag"),
        (lambda: LAGGED.log_density(Z), "takes 2 columns"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
