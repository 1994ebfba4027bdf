"""The estimators as scikit-learn sees them, and where they part from hmmlearn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import markovia as mk
from markovia.estimators import (
    GMMHMM,
    CategoricalHMM,
    ConvergenceMonitor,
    GaussianHMM,
    MultinomialHMM,
    PoissonHMM,
)

RNG = np.random.default_rng(0)
STATES = np.tile(np.repeat([0, 1], 25), 6)
X = 5.0 * STATES[:, None] + RNG.normal(size=(300, 2))
COUNTS = RNG.poisson(np.array([[1, 6], [7, 2]])[STATES])
CASES = [
    (CategoricalHMM(2, random_state=0), COUNTS[:, :1]),
    (GaussianHMM(2, "full", random_state=0), X),
    (GMMHMM(2, 2, random_state=0), X),
    (MultinomialHMM(2, random_state=0), COUNTS),
    (PoissonHMM(2, random_state=0), COUNTS),
]
each_estimator = pytest.mark.parametrize(
    ("estimator", "x"), CASES, ids=[type(e).__name__ for e, _ in CASES]
)


def preset(kind, options=None, **attributes):
    estimator = kind(2, init_params="", **options or {})
    estimator.startprob_, estimator.transmat_ = [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]]
    for name, value in attributes.items():
        setattr(estimator, name, value)
    return estimator


@each_estimator
def test_clone_pickle_and_refit(estimator, x):
    fitted = clone(estimator).fit(x, [100, 200])
    score = fitted.score(x, lengths=[100, 200])
    assert score == fitted.to_model().log_likelihood(mk.Sequences([x[:100], x[100:]]))
    assert pickle.loads(pickle.dumps(fitted)).score(x, [100, 200]) == score
    with pytest.raises(NotFittedError, match="has no startprob_"):
        clone(fitted).score(x)
    assert fitted.get_params() | {"n_features": None} == estimator.get_params() | {
        "n_features": None
    }
    assert fitted.fit(x, lengths=[100, 200]).score(x, [100, 200]) == score
    assert all(getattr(fitted, name).flags.writeable for name in fitted._attributes.values())


@each_estimator
def test_missing_rows_are_summed_out(estimator, x):
    gappy = np.vstack([x, np.full_like(x[:5], np.nan, float)])
    whole, fitted = clone(estimator).fit(x), clone(estimator).fit(gappy)
    assert fitted.monitor_.history[0] == pytest.approx(whole.monitor_.history[0])
    assert fitted.score(gappy) == pytest.approx(fitted.score(x))


def test_a_pipeline_passes_lengths():
    pipeline = Pipeline([("scale", StandardScaler()), ("hmm", GaussianHMM(2, random_state=0))])
    path = pipeline.fit(X, hmm__lengths=[100, 200]).predict(X, lengths=[100, 200])
    assert_array_equal(path == path[0], STATES == 0)
    direct = GaussianHMM(2, random_state=0).fit(scaled := pipeline[0].transform(X), [100, 200])
    assert pipeline.score(X) == direct.score(scaled)


def test_a_grid_search_finds_the_states():
    grid = {"n_components": [1, 2]}
    search = GridSearchCV(GaussianHMM(random_state=0), grid, cv=TimeSeriesSplit(2)).fit(X)
    assert search.best_params_ == {"n_components": 2}


def test_without_priors_it_is_baum_welch():
    options = {"covariance_type": "full", "covars_prior": 0, "n_iter": 5, "tol": 0}
    estimator = preset(GaussianHMM, options, means_=[[1, 0], [2, 3]], covars_=[np.eye(2)] * 2)
    expected = mk.baum_welch(estimator.to_model(), X, max_iter=5, tol=0)
    assert_allclose(estimator.fit(X).covars_, expected.model.emission.covariances)
    assert_allclose(estimator.monitor_.history, expected.history[:-1])


def test_running_out_of_iterations_is_not_convergence():
    estimator = PoissonHMM(2, random_state=0, tol=1e-9)
    assert estimator.monitor_.n_iter == 10
    monitor = estimator.set_params(n_iter=2).fit(COUNTS).monitor_
    assert (monitor.iter, monitor.converged) == (2, False)


def test_a_fall_under_a_strong_prior_is_not_convergence():
    options = {"means_weight": 300, "means_prior": 2.5, "n_iter": 500}
    estimator = preset(GaussianHMM, options, means_=[[0, 0], [5, 5]], covars_=np.ones((2, 2)))
    history = np.array(estimator.fit(X).monitor_.history)
    assert history[1] < history[0] - 1
    assert abs(history[-1] - history[-2]) < estimator.tol


def test_a_monitor_of_ones_own_decides(capsys):
    class Third(ConvergenceMonitor):
        converged = property(lambda self: self.iter == 3)

    estimator = PoissonHMM(2, random_state=0)
    estimator.monitor_ = Third(0, 10, True)
    assert estimator.fit(COUNTS).fit(COUNTS).monitor_.iter == 3
    assert len(capsys.readouterr().err.splitlines()) == 6


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_an_unreachable_state_keeps_its_parameters(kind):
    start = {"means_": [[0, 0], [9, 9]], "covars_": [np.eye(2)] * 2, "startprob_": [1, 0]}
    estimator = preset(GaussianHMM, {"covariance_type": kind}, **start, transmat_=np.eye(2))
    with pytest.warns(mk.FitWarning, match="state 1 is never visited"):
        estimator.fit(X)
    assert_allclose(estimator.means_, [X.mean(0), [9, 9]])
    assert_array_equal(estimator.covars_[1], np.eye(2))
    assert_array_equal(estimator.transmat_, np.eye(2))


@pytest.mark.parametrize("kind", ["spherical", "diag", "full"])
def test_a_collapsing_component_stays_finite_and_is_reported(kind):
    x = np.vstack([X, np.full((30, 2), 20.0)])
    with pytest.warns(mk.FitWarning, match="collapsed"):
        estimator = GMMHMM(1, 3, covariance_type=kind, random_state=0, n_iter=30).fit(x)
    assert np.isfinite(estimator.score(x))


@pytest.mark.parametrize("count", [0, 4])
def test_constant_counts(count):
    assert_allclose(PoissonHMM(random_state=0).fit(np.full((9, 1), count)).lambdas_, [[count]])


def test_a_large_offset_does_not_swamp_the_variance():
    assert_allclose(GaussianHMM(covars_prior=0).fit(X + 1e9).covars_[0].diagonal(), X.var(0), 1e-6)


def test_covariances_can_be_fitted_with_the_means_held():
    options = {"n_components": 1, "params": "c", "init_params": "c", "covars_prior": 0}
    estimator = GaussianHMM(**options)
    estimator.means_ = [[1.0, 2.0]]
    assert_allclose(estimator.fit(X).covars_[0].diagonal(), ((X - [1, 2]) ** 2).mean(0))


@pytest.mark.parametrize("kind", ["spherical", "diag", "full", "tied"])
def test_covars_has_a_matrix_for_each_state_and_can_be_assigned_back(kind):
    estimator = GaussianHMM(2, kind, random_state=0).fit(X)
    score, estimator.covars_ = estimator.score(X), estimator.covars_
    assert estimator.covars_.shape == (2, 2, 2)
    assert estimator.score(X) == score


def test_map_decoding_scores_its_path():
    estimator = preset(CategoricalHMM, {"algorithm": "map"}, emissionprob_=[[0.8, 0.2], [0.3, 0.7]])
    score, path = estimator.decode([[0], [0]])
    assert path.tolist() == estimator.predict([[0], [0]]).tolist() == [0, 0]
    assert score == pytest.approx(np.log(0.5 * 0.8 * 0.9 * 0.8))


def test_impossible_data():
    estimator = preset(CategoricalHMM, emissionprob_=[[1, 0], [1, 0]])
    assert estimator.score([[0], [1]]) == -np.inf
    for method in (estimator.fit, estimator.predict, estimator.predict_proba):
        with pytest.raises(mk.ImpossibleDataError, match="row 1"):
            method([[0], [1]])


def test_symbols_in_a_row_are_still_read():
    estimator = preset(CategoricalHMM, emissionprob_=[[0.8, 0.2], [0.3, 0.7]])
    with pytest.warns(DeprecationWarning, match="one column"):
        assert estimator.score([[0, 1, 1]]) == estimator.score([[0], [1], [1]])


def test_a_start_for_many_rows_comes_from_a_sample():
    x = np.tile(X[:, :1], (100, 1))
    means = GaussianHMM(2, random_state=0, n_iter=0).fit(x).means_
    assert_allclose(np.sort(means, 0), [[0], [5]], atol=0.2)


def test_replacing_an_assigned_attribute_is_logged(caplog):
    estimator = PoissonHMM(2, random_state=0)
    estimator.lambdas_ = [[1, 2], [3, 4]]
    estimator.fit(COUNTS).fit(COUNTS)
    assert len(caplog.messages) == 1
    assert "take 'l' out of init_params" in caplog.text


COIN = {"emissionprob_": [[0.8, 0.2], [0.3, 0.7]]}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: preset(CategoricalHMM, **COIN).score([[0], [-1]]), "-1 at row 1"),
        (lambda: preset(CategoricalHMM, **COIN).predict([[0], [2]]), "2 at row 1"),
        (lambda: preset(CategoricalHMM, **COIN).sample(3, currstate=-1), "currstate is -1"),
        (lambda: preset(CategoricalHMM, **COIN).sample(3, currstate=2), "currstate is 2"),
        (lambda: preset(CategoricalHMM, emissionprob_=np.ones((2, 2))).sample(), "emissionprob_"),
        (lambda: preset(CategoricalHMM, **COIN, startprob_=[2, -1]).sample(), "negative"),
        (lambda: preset(CategoricalHMM, **COIN, transmat_=np.eye(3)).sample(), "transmat_ has"),
        (lambda: CategoricalHMM().fit([[0], [-1]]), "-1 at row 1"),
        (lambda: CategoricalHMM().fit([[0], [1.5]]), "1.5 at row 1"),
        (lambda: CategoricalHMM().fit([[0], [10**15]]), "number the symbols from 0"),
        (lambda: PoissonHMM().fit([[0], [-2]]), "-2 at row 1"),
        (lambda: PoissonHMM().fit([[np.nan]]), "every value"),
        (lambda: MultinomialHMM(n_trials=3).fit([[1, 2], [1, 1]]), "row 1"),
        (lambda: MultinomialHMM().fit([[1, 2], [1, 1]]).sample(), "n_trials"),
        (lambda: GaussianHMM().fit(X[:, 0]), "reshape"),
        (lambda: GaussianHMM().fit(X, [100, 100]), "lengths add up to 200"),
        (lambda: GaussianHMM().fit(X).score(X[:, :1]), r"takes shape \(300, 2\)"),
        (lambda: GaussianHMM().fit([[0], [np.inf]]), "inf at row 1"),
        (lambda: GaussianHMM(3).fit(X[:2]), "2 rows for 3 states"),
        (lambda: GaussianHMM(0).fit(X), "n_components is 0"),
        (lambda: GaussianHMM(1, "diagonal").fit(X), "covariance_type is 'diagonal'"),
        (lambda: GaussianHMM(params="stx").fit(X), "params is 'stx'"),
        (lambda: GaussianHMM(means_prior=[1, 2, 3]).fit(X), "means_prior has shape"),
        (lambda: GaussianHMM(transmat_prior=-1).fit(X), "transmat_prior holds -1"),
        (lambda: preset(GaussianHMM, covars_=[[1], [0]]), "covars_ is not valid"),
        (lambda: preset(GaussianHMM, covars_=[1, 1]), r"diag covars_ has shape \(2,\)"),
        (lambda: preset(GaussianHMM, means_=[[0], [1]]).score(X), "has no covars_"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_monitors_own_settings_are_obeyed():
    loose, tight, assigned = (GaussianHMM(3, n_iter=300, random_state=0) for _ in range(3))
    tight.monitor_.tol = 1e-5
    assigned.monitor_ = monitor = ConvergenceMonitor(1e-5, 300, False)
    counts = [estimator.fit(X).monitor_.iter for estimator in (loose, tight, assigned)]
    assert counts[0] < counts[1] == counts[2] == monitor.iter
    assert tight.set_params(tol=10).fit(X).monitor_.iter < counts[0]
    monitor.n_iter = 2
    assert assigned.fit(X).monitor_.iter == 2


def test_one_column_of_symbols_is_pointed_to_the_categorical_estimator():
    with pytest.raises(ValueError, match="for symbols use CategoricalHMM"):
        MultinomialHMM(2).fit(COUNTS[:, :1])


@pytest.mark.parametrize("given", [[X[:9], X[:20]], (X[:9], X[:9]), [X[:9, 0], X[:20, 0]]])
def test_a_list_of_sequences_is_pointed_to_lengths(given):
    with pytest.raises(ValueError, match=r"^X is a list of sequences; .{,60}lengths=.{,30}$"):
        GaussianHMM(2).fit(given)


def test_feature_names_are_checked():
    frame = pd.DataFrame(X, columns=["a", "b"])
    estimator = GaussianHMM(2, random_state=0).fit(frame)
    assert estimator.feature_names_in_.tolist() == ["a", "b"]
    for method in (estimator.score, estimator.predict, estimator.predict_proba, estimator.bic):
        with pytest.raises(ValueError, match="same order as they were in fit"):
            method(frame[["b", "a"]])
    assert not hasattr(estimator.fit(X), "feature_names_in_")
