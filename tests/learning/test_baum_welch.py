"""One update against the textbook's formulas, with weights from the plain twin."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import markovia as mk
from tests import reference
from tests.engine.geometry import geometry
from tests.reference import maximum

RNG = np.random.default_rng(0)
MEANS, FACTORS = RNG.normal(0, 1.5, (3, 2)), RNG.normal(size=(3, 2, 4))
EMISSIONS = {
    "full": mk.Gaussian(MEANS, covariances=FACTORS @ FACTORS.mT),
    "tied": mk.Gaussian(MEANS, covariances=FACTORS[0] @ FACTORS[0].T),
    "diagonal": mk.Gaussian(MEANS, variances=RNG.uniform(0.5, 2, (3, 2))),
    "spherical": mk.Gaussian(MEANS, variances=[0.5, 1, 2]),
    "poisson": mk.Poisson([[1, 300], [4, 320], [9, 290]]),
    "categorical": mk.Categorical(RNG.dirichlet(np.ones(5), 3)),
}


def build(name):
    return mk.HMM(
        [0.2, 0.3, 0.5], [[0.8, 0.2, 0], [0.1, 0.6, 0.3], [0.2, 0.1, 0.7]], EMISSIONS[name]
    )


@pytest.mark.parametrize("overlap", [None, 4])
@pytest.mark.parametrize("name", EMISSIONS)
def test_one_update(name, overlap):
    model = build(name)
    parts = [model.sample(n, rng=n)[0] for n in (300, 1, 45)]
    answers, x = [reference.solve(model, part) for part in parts], np.concatenate(parts)
    gamma = np.concatenate([a.smoothed for a in answers]).astype(float)
    moves, shares = sum(a.pairwise.sum(0) for a in answers).astype(float), gamma / gamma.sum(0)
    with geometry(overlap, threads=2):
        found = mk.baum_welch(model, mk.Sequences(parts), max_iter=1).model

    assert_allclose(found.initial, gamma[[0, 300, 301]].mean(0), rtol=1e-9)
    assert_allclose(found.transition, moves / moves.sum(1, keepdims=True), rtol=1e-9)
    if name == "categorical":
        return assert_allclose(found.emission.probabilities, shares.T @ np.eye(5)[x], rtol=1e-9)
    assert_allclose(found.emission.mean(), shares.T @ x, rtol=1e-9)
    if name != "poisson":
        scatter = np.array([np.cov(x.T, aweights=weights, bias=True) for weights in gamma.T])
        expected = {
            "full": scatter,
            "tied": np.tensordot(gamma.mean(0), scatter, 1),
            "diagonal": scatter * np.eye(2),
            "spherical": np.trace(scatter, 0, 1, 2)[:, None, None] / 2 * np.eye(2),
        }
        assert_allclose(found.emission.covariances, expected[name], rtol=1e-9)
    return None


def test_missing_entries_lead_to_the_maximum_of_the_marginal_likelihood():
    model = mk.HMM([1], [[1]], mk.Gaussian([[0, 0, 0]], covariances=[np.eye(3) + 2]))
    x = model.sample(150, rng=0)[0]
    x[np.random.default_rng(1).random(x.shape) < 0.3] = np.nan

    def loss(free):
        factor = np.zeros((3, 3))
        factor[np.tril_indices(3)] = free[3:]
        trial = mk.Gaussian([free[:3]], covariances=[factor @ factor.T])
        return -float(reference.log_densities(trial, x).sum())

    best = optimize.minimize(loss, [0, 0, 0, 2, 1, 1, 1, 1, 1])
    fit = mk.baum_welch(model, x, tol=1e-12)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-6)
    assert fit.n_rows == (~np.isnan(x)).any(1).sum()


@pytest.mark.parametrize(
    "learn", [mk.baum_welch, lambda model, x, **k: maximum(x, start=model, restarts=2, **k)]
)
@pytest.mark.parametrize("name", ["full", "diagonal"])
@pytest.mark.parametrize(
    ("fixed", "saved"),
    [
        ("initial", 2),
        ("transition", 5),
        ("emission", None),
        ("emission.means", 6),
        ("emission.variances", None),
    ],
)
def test_fixed(learn, name, fixed, saved):
    model = build(name)
    x = model.sample(400, rng=0)[0]
    fit = learn(model, x, fixed=[fixed], max_iter=10)

    def parts(m):
        own = {"emission.means": m.emission.means, "emission.variances": m.emission.covariances}
        return {"initial": m.initial, "transition": m.transition} | own

    for part, value in parts(fit.model).items():
        assert np.array_equal(value, parts(model)[part]) == part.startswith(fixed)
    assert (np.diff(fit.history) > -1e-9).all()
    if saved:
        assert fit.n_parameters == 7 + model.emission.n_parameters - saved


def test_variances_are_taken_about_fixed_means():
    x = np.array([1.0, 2.5, 4.1, 3.3])
    model = mk.HMM([1], [[1]], mk.Gaussian([0], variances=[1]))
    assert_allclose(
        mk.baum_welch(model, x, fixed="emission.means").model.emission.variances, np.mean(x**2)
    )


def test_history_and_tolerance():
    model = build("poisson")
    x = model.sample(200, rng=0)[0]
    exact, early = mk.baum_welch(model, x, max_iter=30, tol=0), mk.baum_welch(model, x, tol=0.1)
    assert (exact.n_iter, exact.converged, early.converged) == (30, False, True)
    assert exact.history[0] == pytest.approx(model.log_likelihood(x))
    assert_allclose(early.history, exact.history[: early.n_iter + 1])
    assert (np.diff(early.history) < 0.1).tolist() == [False] * (early.n_iter - 1) + [True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": ["means"]}, "fixed has 'means'.*emission.rates"),
        ({"tol": -1}, "tol is -1"),
        ({"max_iter": 2.5}, "max_iter is 2.5"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        mk.baum_welch(build("poisson"), np.ones((4, 2)), **options)
