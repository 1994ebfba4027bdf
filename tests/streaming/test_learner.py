"""Online EM, against Baum-Welch and against the models that made the data."""

import copy
import pickle
from itertools import pairwise

import numpy as np
import pytest

import markovia as mk
from tests.streaming.cases import MODELS, Laplace, simulate, uneven, whole

STICKY, VAGUE = [[0.95, 0.05], [0.1, 0.9]], [[0.7, 0.3], [0.3, 0.7]]
TWO = [[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]]

# What makes the data, and where to start.
EMISSIONS = {
    "far from zero": lambda: (
        mk.Gaussian([1e9, 1e9 + 3], [1, 2]),
        mk.Gaussian([1e9 - 2, 1e9 + 6], [4, 4]),
    ),
    "far too broad": lambda: (mk.Gaussian([0, 3], [1, 2]), mk.Gaussian([-10, 20], [1e3, 1e3])),
    "symbols": lambda: (mk.Categorical(TWO), mk.Categorical([[0.4, 0.3, 0.3], [0.3, 0.3, 0.4]])),
    "heavy tails": lambda: (
        mk.StudentT([0, 4], [1, 1], [4, 10]),
        mk.StudentT([-1, 5], [2, 2], [6, 6]),
    ),
    "lags": lambda: (
        mk.Autoregressive([0, 2], [[0.5], [-0.3]], [1, 0.5]),
        mk.Autoregressive([-1, 2], [[0], [0]], [2, 2]),
    ),
    "numpy": lambda: (Laplace([0, 4]), Laplace([-1, 2])),
}


def pair(emission, start, moves=STICKY, guess=VAGUE):
    return mk.HMM([0.5, 0.5], moves, emission), mk.HMM([0.5, 0.5], guess, start)


def flat(model):
    own = [np.ravel(block.values) for block in model._parameters().values()]
    return np.concatenate([*own, getattr(model.emission, "centres", [])])


def assert_ends_near_baum_welch(start, x, covariates=None):
    learner, data = mk.OnlineLearner(start), whole(x, covariates)
    learner.extend(x, covariates=covariates)
    best = mk.baum_welch(start, data, tol=0, max_iter=40).log_likelihood
    assert best - start.log_likelihood(data) > 0.05 * len(x)
    assert best - learner.model.log_likelihood(data) < 0.001 * len(x)


@pytest.mark.parametrize("name", EMISSIONS)
@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
def test_it_ends_near_baum_welch(name):
    truth, start = pair(*EMISSIONS[name]())
    x = truth.sample(40_000, rng=0)[0].astype(float)
    x[::50] = np.nan
    assert_ends_near_baum_welch(start, x)


def test_it_learns_what_covariates_do():
    moves = mk.LogitTransition([[0, -3], [-2, 0]], [[[0], [2]], [[-2], [0]]])
    guess = mk.LogitTransition([[0, -1], [-1, 0]], np.zeros((2, 2, 1)))
    emission = mk.Gaussian([0, 3], [1, 2])
    truth, start = pair(emission, emission, moves, guess)
    covariates = np.random.default_rng(0).normal(size=(40_000, 1))
    x = truth.sample(40_000, covariates=covariates, rng=1)[0]
    assert_ends_near_baum_welch(start, x, covariates)


def test_a_constant_step_follows_a_change():
    before, _ = pair(*[mk.Gaussian([0, 5], [1, 1])] * 2)
    after = mk.HMM([0.5, 0.5], VAGUE, mk.Gaussian([1.5, 8], [1, 4]))
    learner = mk.OnlineLearner(before, step=1e-3)
    for truth in (before, after):
        learner.extend(truth.sample(15_000, rng=0)[0])
        np.testing.assert_allclose(learner.model.emission.means, truth.emission.means, atol=0.2)
        np.testing.assert_allclose(learner.model.emission.variances, truth.emission.variances, 0.2)
        np.testing.assert_allclose(learner.model.transition, truth.transition, atol=0.06)


def test_what_has_long_been_absent_is_not_forgotten():
    start, rng = pair(*[mk.Gaussian([0, 12], [1, 1])] * 2)[0], np.random.default_rng(0)
    learner = mk.OnlineLearner(start, step=0.005)
    learner.extend(np.append(rng.normal(size=6000), np.full(3000, np.nan)))
    np.testing.assert_allclose(learner.model.emission.means, [0, 12], atol=0.3)
    np.testing.assert_allclose(learner.model.emission.variances, 1, atol=0.4)

    learner = mk.OnlineLearner(pair(*[mk.Categorical(TWO)] * 2)[0], step=0.5)
    learner.extend(np.zeros(3000, int))
    learner.extend(np.full(200, 2))
    assert learner.model.emission.probabilities[:, 2].max() > 0.9


def test_a_variance_stays_above_the_resolution_of_the_data():
    truth, start = pair(mk.Gaussian([0, 20], [1e-6, 9]), mk.Gaussian([1, 15], [4, 4]))
    learner = mk.OnlineLearner(start)
    learner.extend(truth.sample(3000, rng=0)[0].round())
    assert learner.model.emission.variances[0] == pytest.approx(1 / 12)


@pytest.mark.parametrize("name", MODELS)
def test_splits_and_checkpoints_change_nothing(name):
    model, x, covariates = simulate(name, 2000)
    at_once, learner = mk.OnlineLearner(model), mk.OnlineLearner(model)
    at_once.extend(x, covariates=covariates)
    for first, last in pairwise(uneven(len(x))):
        extra = None if covariates is None else covariates[first:last].copy()
        rows = x[first:last].copy()
        if last - first == 1:
            learner.update(rows[0], covariates=None if extra is None else extra[0])
        else:
            learner.extend(rows, covariates=extra)
            learner = pickle.loads(pickle.dumps(learner))
        rows[:] = 0
    assert learner.n_rows == len(x)
    np.testing.assert_array_equal(flat(learner.model), flat(at_once.model))
    assert not np.array_equal(flat(learner.model), flat(model))
    np.testing.assert_array_equal(learner.model._transition._allowed, model._transition._allowed)


def test_a_refused_row_changes_nothing():
    model, x, _ = simulate("symbols", 1500)
    learner = mk.OnlineLearner(model)
    learner.extend(x[:700])
    twin = copy.copy(learner)
    with pytest.raises(mk.ImpossibleDataError, match="row 700 of the stream"):
        learner.update(3)
    with pytest.raises(mk.ImpossibleDataError, match="row 2200 of the stream"):
        learner.extend([*x, 3])
    with pytest.raises(ValueError, match="the model knows only"):
        learner.extend([*x, 7])
    learner.extend(x[700:])
    assert twin.n_rows == 700
    twin.extend(x[700:])
    np.testing.assert_array_equal(flat(learner.model), flat(twin.model))


def test_fixed_parts_stay_and_options_are_checked():
    truth, start = pair(mk.Gaussian([0, 4], [1, 2]), mk.Gaussian([0, 4], [3, 3]))
    learner = mk.OnlineLearner(start, fixed=["transition", "emission.means"])
    learner.extend(truth.sample(5000, rng=0)[0])
    np.testing.assert_array_equal(learner.model.transition, start.transition)
    np.testing.assert_array_equal(learner.model.emission.means, [0, 4])
    np.testing.assert_allclose(learner.model.emission.variances, [1, 2], rtol=0.25)
    with pytest.raises(ValueError, match="step is 1; give a number between 0 and 1"):
        mk.OnlineLearner(start, step=1)
    with pytest.raises(ValueError, match="fixed has 'means'"):
        mk.OnlineLearner(start, fixed=["means"])


@pytest.mark.parametrize("step", [None, 0.002])
@pytest.mark.parametrize("spiked", [[50], [1000], [1000, 1001, 1002]])
@pytest.mark.parametrize(
    ("emission", "spike"),
    [
        (mk.Gaussian([0, 3], [1, 1]), 999),
        (mk.Gaussian([0, 3], [1, 1]), -1e20),
        (mk.Poisson([2, 12]), 99_999),
        (mk.Gamma([2, 20], [1, 1]), 1e6),
        (Laplace([0, 4]), 9999),
    ],
)
def test_a_spike_captures_no_state(emission, spike, spiked, step):
    truth = mk.HMM([0.5, 0.5], STICKY, emission)
    x, states = truth.sample(6000, rng=0)
    learner = mk.OnlineLearner(truth, step=step)
    learner.extend(np.where(np.isin(np.arange(6000), spiked), spike, x))
    assert learner.n_outliers == len(spiked)
    found, best = (np.mean(model.viterbi(x).states == states) for model in (learner.model, truth))
    assert found > best - 0.005


def test_a_lasting_jump_is_no_spike():
    before, after = pair(mk.Gaussian([0, 3], [1, 1]), mk.Gaussian([0, 60], [1, 1]), guess=STICKY)
    learner = mk.OnlineLearner(before, step=0.002)
    learner.extend(np.append(before.sample(2000, rng=0)[0], after.sample(8000, rng=1)[0]))
    assert learner.model.emission.means == pytest.approx([0, 60], abs=0.3)


@pytest.mark.parametrize("kind", [mk.OnlineFilter, mk.OnlineViterbi, mk.OnlineLearner])
@pytest.mark.parametrize("columns", [(), (2,)])
def test_a_masked_value_is_missing_row_by_row(kind, columns):
    rng = np.random.default_rng(0)
    means = np.multiply.outer([5.0, 8], np.ones(columns))
    model = mk.HMM([0.5, 0.5], STICKY, mk.Gaussian(means, np.ones(means.shape)))
    x = np.ma.masked_array(model.sample(300, rng=rng)[0], rng.random((300, *columns)) < 0.2)
    results = []
    for rows in (x, x.filled(np.nan), [list(row) if columns else row for row in x]):
        stream = kind(model)
        answers = [stream.update(row) for row in rows]
        results.append(stream.model.emission.means if answers[0] is None else np.hstack(answers))
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[2], results[1])
