"""The joint t, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import markovia as mk
from markovia.testing import check_emission
from tests.learning.cases import chain, returns
from tests.learning.test_uncertainty import by_differences

RNG = np.random.default_rng(0)
FACTORS = RNG.normal(size=(3, 3, 5))
EMISSION = mk.MultivariateT(3 * RNG.normal(size=(3, 3)), FACTORS @ FACTORS.mT, [0.7, 4, 3000])
X = EMISSION.sample(np.arange(150) % 3, None, 0)
GAPPY = np.where(RNG.random(X.shape) < 0.25, np.nan, X)


def log_density(rows, location, matrix, nu):
    found, seen = np.zeros(len(rows)), ~np.isnan(rows)
    for kept in np.unique(seen[seen.any(1)], axis=0):
        alike = (seen == kept).all(1)
        law = stats.multivariate_t(location[kept], matrix[np.ix_(kept, kept)], nu)
        found[alike] = law.logpdf(rows[alike][:, kept])
    return found


@pytest.mark.parametrize("x", [X, GAPPY, 1e60 * GAPPY])
def test_densities(x):
    states = zip(*EMISSION.to_dict().values(), strict=True)
    expected = np.transpose([log_density(x, *state) for state in states])
    assert_allclose(EMISSION.log_density(x), expected, 1e-10)


def test_each_column_by_itself_is_a_t():
    nu = EMISSION.degrees_of_freedom[:, None]
    assert_allclose(
        EMISSION.cdf(X), stats.t(nu, EMISSION.locations, EMISSION.scales).cdf(X[:, None])
    )
    gaps = EMISSION.sample(np.ones(5000, int), None, 1) - EMISSION.locations[1]
    squares = (gaps * np.linalg.solve(EMISSION.scale_matrices[1], gaps.T).T).sum(1)
    assert stats.kstest(squares / 3, stats.f(3, 4).cdf).pvalue > 0.01


def test_check_emission_accepts_it():
    check_emission(mk.MultivariateT(EMISSION.locations, EMISSION.scale_matrices, [5, 9, 30]))


@pytest.mark.parametrize("missing", [0, 0.3])
def test_em_never_falls_and_reaches_scipys_maximum(missing):
    rng = np.random.default_rng(1)
    x = stats.multivariate_t([1, -1], [[2, 1], [1, 1]], 3, seed=rng).rvs(400)
    x[rng.random(x.shape) < missing] = np.nan

    def loss(p):
        factor = np.array([[p[2], 0], [p[3], p[4]]])
        return -log_density(x, p[:2], factor @ factor.T, np.exp(p[5])).sum()

    fit = mk.baum_welch(chain(mk.MultivariateT([[5, 5]], [np.eye(2)], [50])), x, tol=1e-10)
    assert (np.diff(fit.history) > -1e-9).all()
    best = optimize.minimize(loss, [1, -1, 1.4, 0.7, 0.7, 1])
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-5)
    assert fit.n_parameters == 6
    errors = fit.standard_errors()["emission.locations"][0]
    assert_allclose(errors, by_differences(lambda p: -loss(p), [best.x])[:2], 1e-3)


def test_normal_rows_converge_to_the_gaussian_fit():
    x = np.random.default_rng(2).uniform(size=(500, 3))
    fit = mk.fit(x, mk.StudentT, 1)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(mk.fit(x, mk.Gaussian, 1).log_likelihood, abs=0.01)


def test_currencies_fit_better_than_by_a_gaussian_on_years_that_neither_saw():
    past, later = returns()[:"2014"], returns()["2015":]
    heavy, normal = (mk.fit(past, family, 3) for family in (mk.StudentT, mk.Gaussian))
    assert isinstance(heavy.model.emission, mk.StudentT)
    assert heavy.log_likelihood > normal.log_likelihood + 300
    assert heavy.model.log_likelihood(later) > normal.model.log_likelihood(later) + 300
    assert heavy.model.transition.diagonal().min() > 0.9
    assert "scale_matrices" in heavy.summary()


def test_independent_columns_remain():
    emission = mk.fit(X[1::3], mk.StudentT.family(joint=False), 1).model.emission
    assert type(emission) is mk.StudentT
    assert type(mk.fit(X[1::3], mk.StudentT, start=chain(emission)).model.emission) is mk.StudentT


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"locations": [0, 1, 2]}, "for one column use mk.StudentT"),
        ({"scale_matrices": np.eye(3)}, r"give it shape \(3, 3, 3\)"),
        ({"scale_matrices": np.ones((3, 3, 3))}, r"scale_matrices\[0\] is not positive definite"),
        ({"degrees_of_freedom": [1, 0, 1]}, r"degrees_of_freedom\[1\] is 0"),
    ],
)
def test_errors(changes, message):
    with pytest.raises(ValueError, match=message):
        mk.MultivariateT(**EMISSION.to_dict() | changes)
