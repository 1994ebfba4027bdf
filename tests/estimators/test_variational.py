"""The variational estimators, against recorded bounds, hmmlearn and a closed form."""

import json
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln, multigammaln
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from markovia import estimators
from markovia.estimators import VariationalCategoricalHMM, VariationalGaussianHMM

KINDS = ["full", "tied", "diag", "spherical"]
RNG = np.random.default_rng(0)
STATES = np.tile(np.repeat([0, 1, 2], 20), 5)
X = (3.0 * STATES[:, None] + RNG.normal(size=(300, 3))) @ [[1, 0.3, 0], [0, 1, 0.5], [0, 0, 2]]
SYMBOLS = RNG.binomial(4, np.array([0.1, 0.5, 0.9])[STATES])[:, None]
LENGTHS = [100, 1, 199]
each_estimator = pytest.mark.parametrize(
    ("estimator", "x"),
    [
        (VariationalCategoricalHMM(3, random_state=0), SYMBOLS),
        *((VariationalGaussianHMM(3, kind, random_state=0), X) for kind in KINDS),
    ],
    ids=["categorical", *KINDS],
)


def evenly_started(count, kind, **options):
    estimator = VariationalGaussianHMM(count, kind, random_state=0, init_params="mc", **options)
    estimator.startprob_posterior_ = np.ones(count)
    estimator.transmat_posterior_ = np.ones((count, count))
    return estimator


@pytest.mark.parametrize("family", ["Gaussian", "Categorical"])
def test_the_recorded_bounds_and_posteriors(shared, family):
    folder = shared("references/variational")
    case = json.loads((folder / f"{family.lower()}_geyser.json").read_text())
    x = np.loadtxt(folder / case["data"], skiprows=1, dtype=int)[:, None]
    for n_iter, key in (1, "posterior_after_1_update"), (len(case["bounds"]), "final_posterior"):
        fitted = getattr(estimators, f"Variational{family}HMM")(
            2, n_iter=n_iter, tol=0, init_params=""
        )
        for name, prior in case["prior"].items():
            setattr(fitted, f"{name}_prior_", prior)
            setattr(fitted, f"{name}_posterior_", case["start_posterior"][name])
        fitted.fit(x)
        assert_allclose(fitted.monitor_.history, case["bounds"][:n_iter], 1e-12)
        for name, expected in case[key].items():
            assert_allclose(getattr(fitted, f"{name}_posterior_"), expected, 1e-9)
    assert_allclose(fitted.lower_bound_, case["final_bound"] + case["add_to_get_true_bound"], 1e-12)


def assert_like_hmmlearn(name, x, **options):
    peer = pytest.importorskip("hmmlearn.vhmm")
    options = {"n_components": 3, "random_state": 1, "n_iter": 8, "tol": -1} | options
    ours, theirs = (getattr(m, name)(**options).fit(x, LENGTHS) for m in (estimators, peer))
    assert ours.get_params().keys() == {"by", *theirs.get_params()}
    assert_allclose(ours.monitor_.history, theirs.monitor_.history, 1e-9)
    for attribute in [n for n in vars(theirs) if n.endswith(("_prior_", "_posterior_"))]:
        found, expected = getattr(ours, attribute), getattr(theirs, attribute)
        assert np.shape(found) == np.shape(expected)
        assert_allclose(found, expected, 1e-7, 1e-10)
    return ours, theirs


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [1, 3])
def test_gaussian_like_hmmlearn(kind, columns):
    x = X[:, :columns]
    ours, theirs = assert_like_hmmlearn("VariationalGaussianHMM", x, covariance_type=kind)
    assert_allclose(ours.covars_, theirs.covars_, 1e-7)
    assert_allclose(ours.score(x, LENGTHS), theirs.score(x, LENGTHS), 1e-9)
    assert (ours.predict(x) == theirs.predict(x)).all()
    assert_allclose(ours.sample(5, 0)[0], theirs.sample(5, 0)[0], 1e-6)


@pytest.mark.parametrize("params", ["stmc", "tmc", "tm", "st"])
def test_given_priors_and_some_updates_like_hmmlearn(params):
    priors = {
        "startprob_prior": 2.0,
        "transmat_prior": 1 + 5 * np.eye(3),
        "means_prior": np.arange(9.0).reshape(3, 3),
        "beta_prior": np.array([0.1, 1, 3]),
        "dof_prior": np.array([4.0, 5, 9]),
        "scale_prior": np.tile(np.eye(3) + 0.5, (3, 1, 1)),
    }
    assert_like_hmmlearn("VariationalGaussianHMM", X, params=params, **priors)


@pytest.mark.parametrize("options", [{}, {"emissionprob_prior": 2.0}, {"params": "st"}])
def test_categorical_like_hmmlearn(options):
    ours, theirs = assert_like_hmmlearn("VariationalCategoricalHMM", SYMBOLS, **options)
    if "params" not in options:
        assert_allclose(ours.predict_proba(SYMBOLS), theirs.predict_proba(SYMBOLS), atol=1e-8)


def test_with_one_state_the_bound_is_the_evidence():
    (rows, columns), beta, dof, scale = X.shape, 0.5, 5, 2 * np.eye(3)
    prior = {"means_prior": 0, "beta_prior": beta, "dof_prior": dof, "scale_prior": 2}
    centre = X.mean(0)
    scatter = scale + rows * np.cov(X.T, ddof=0)
    scatter += beta * rows / (beta + rows) * np.outer(centre, centre)
    evidence = (
        multigammaln((dof + rows) / 2, columns)
        - multigammaln(dof / 2, columns)
        + dof / 2 * np.linalg.slogdet(scale)[1]
        - (dof + rows) / 2 * np.linalg.slogdet(scatter)[1]
        + columns / 2 * (math.log(beta / (beta + rows)) - rows * math.log(math.pi))
    )
    assert_allclose(VariationalGaussianHMM(1, **prior).fit(X).lower_bound_, evidence, 1e-11)
    evidence = gammaln(1 + np.bincount(SYMBOLS[:, 0])).sum() + gammaln(5) - gammaln(5 + rows)
    fitted = VariationalCategoricalHMM(1, emissionprob_prior=1, random_state=0).fit(SYMBOLS)
    assert_allclose(fitted.lower_bound_, evidence, 1e-11)


@each_estimator
def test_clone_pickle_and_refit(estimator, x):
    fitted = clone(estimator).fit(x, LENGTHS)
    score = fitted.score(x, LENGTHS)
    assert fitted.monitor_.converged or fitted.monitor_.iter == 100
    assert pickle.loads(pickle.dumps(fitted)).score(x, LENGTHS) == score
    assert fitted.fit(x, LENGTHS).score(x, LENGTHS) == score
    with pytest.raises(NotFittedError, match="has no startprob_"):
        clone(fitted).score(x)
    arrays = [value for value in vars(fitted).values() if isinstance(value, np.ndarray)]
    assert all(array.flags.writeable for array in arrays)
    bound = fitted.lower_bound_
    assert fitted.set_params(init_params="", n_iter=1).fit(x, LENGTHS).lower_bound_ >= bound


@each_estimator
def test_a_missing_sequence_start_adds_nothing(estimator, x):
    """With one state, no weight of the chain is lost over the missing rows either."""
    gappy = np.vstack([np.full_like(x[:5], np.nan, float), x])
    whole, fitted = (clone(estimator).set_params(n_components=1).fit(own) for own in (x, gappy))
    assert fitted.lower_bound_ == pytest.approx(whole.lower_bound_)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("params", ["stmc", "stc"])
def test_the_bound_rises_despite_gaps(kind, params):
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    whole, fitted = (evenly_started(3, kind, params=params).fit(x) for x in (X, gappy))
    assert np.diff(fitted.monitor_.history).min() > -1e-9
    if "m" in params:
        assert_allclose(np.sort(fitted.means_, 0), np.sort(whole.means_, 0), atol=0.3)
        variances = [np.sort(own.covars_.diagonal(0, 1, 2), 0) for own in (fitted, whole)]
        assert_allclose(*variances, 0.25)


def test_the_bound_prefers_the_true_number_of_states():
    bounds = [evenly_started(count, "full").fit(X).lower_bound_ for count in range(1, 6)]
    assert np.argmax(bounds) + 1 == 3


@pytest.mark.parametrize("prior", [None, 1e-4])
def test_a_large_alphabet_and_a_sparse_prior(prior):
    x = np.random.default_rng(0).integers(1000, size=(1200, 1))
    options = {"emissionprob_prior": prior, "transmat_prior": prior, "n_iter": 6}
    fitted = VariationalCategoricalHMM(6, random_state=0, **options).fit(x)
    assert np.diff(fitted.monitor_.history).min() > -1e-6
    counts = (fitted.emissionprob_posterior_ - fitted.emissionprob_prior_).sum(0)
    assert_allclose(counts, np.bincount(x[:, 0]), atol=1e-6)


def test_a_large_offset_costs_no_digits():
    near, far = (VariationalGaussianHMM(3, random_state=0).fit(x) for x in (X, X + 1e9))
    assert_allclose(far.covars_, near.covars_, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transmat_prior": 0}, r"transmat_prior_\[0, 0\] is 0.0; give numbers above 0"),
        ({"dof_prior": 2}, r"dof_prior_\[0\] is 2.0; give numbers above 2"),
        ({"beta_prior": [1, 2, 3]}, r"beta_prior has shape \(3,\)"),
        ({"scale_prior": np.ones((3, 3))}, "scale_prior_ is not valid"),
        ({"covariance_type": "round"}, "covariance_type is 'round'"),
        ({"params": "e"}, "params is 'e'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        VariationalGaussianHMM(2, **options).fit(X)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_pipeline_consistency",
        "check_transformers_unfitted",
        "check_fit_score_takes_y",
    ],
)
def test_scikit_learns_own_checks(check):
    estimator = VariationalGaussianHMM(2, random_state=0, n_iter=5)
    getattr(estimator_checks, check)("VariationalGaussianHMM", estimator)
