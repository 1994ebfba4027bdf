"""Transitions that covariates drive."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import markovia as mk
from tests.reference import log_sum

INTERCEPTS = np.array([[0, -2, -np.inf], [-1, 0, -2], [-1.5, -1, 0]])
SLOPES = np.random.default_rng(0).normal(size=(3, 3, 2)) * (1 - np.eye(3))[..., None]
MEANS = np.array([0.0, 2, 4])


def build(slopes=SLOPES, names=None):
    transition = mk.LogitTransition(INTERCEPTS, slopes, covariates=names)
    return mk.HMM([0.5, 0.2, 0.3], transition, mk.Gaussian(MEANS, variances=np.ones(3)))


def simulate(model, rows, seed=0):
    z = np.random.default_rng(seed).normal(size=(rows, model.transition.coefficients.shape[2]))
    x, states = model.sample(rows, covariates=z, rng=seed + 1)
    return x, z, states


def log_moves(intercepts, slopes, z):
    return special.log_softmax(intercepts + (slopes @ z.T).transpose(2, 0, 1), 2)


@pytest.mark.parametrize("steepness", [1, 900], ids=["scaled", "exact"])
def test_against_enumeration(steepness):
    model = build(SLOPES * steepness)
    x, z, _ = simulate(build(), 6)
    moves, paths = (
        log_moves(INTERCEPTS, SLOPES * steepness, z),
        np.array([*itertools.product(range(3), repeat=6)]),
    )
    scores = np.log(model.initial)[paths[:, 0]] + stats.norm.logpdf(x, MEANS[paths]).sum(1)
    scores += moves[np.arange(1, 6), paths[:, :-1], paths[:, 1:]].sum(1)
    weights, visits = special.softmax(scores), np.eye(3)[paths]
    pairs = np.einsum("p,pti,ptj->tij", weights, visits[:, :-1], visits[:, 1:])
    data = mk.Sequences([x], covariates=[z])
    assert model.log_likelihood(data) == pytest.approx(log_sum(scores), rel=1e-12)
    np.testing.assert_allclose(
        model.smooth(data), np.einsum("p,ptk->tk", weights, visits), atol=1e-12
    )
    np.testing.assert_allclose(model.pairwise(data), pairs, atol=1e-12)
    np.testing.assert_allclose(model.expected_transitions(data), pairs.sum(0), atol=1e-12)
    path = model.viterbi(data)
    assert path.states.tolist() == paths[scores.argmax()].tolist()
    assert path.log_probability == pytest.approx(scores.max(), rel=1e-12)
    assert model.path_log_probability(path.states, data) == pytest.approx(scores.max(), rel=1e-12)


def test_long_sequences_are_cut_correctly():
    model = build()
    x, z, _ = simulate(model, 3000)
    moves, densities = log_moves(INTERCEPTS, SLOPES, z), stats.norm.logpdf(x[:, None], MEANS)
    alpha = delta = np.log(model.initial) + densities[0]
    for t in range(1, len(x)):
        alpha = log_sum(alpha[:, None] + moves[t], 0) + densities[t]
        delta = (delta[:, None] + moves[t]).max(0) + densities[t]
    data = mk.Sequences([x, x], covariates=[z, z])
    np.testing.assert_allclose(model.log_likelihoods(data), log_sum(alpha), rtol=1e-12)
    np.testing.assert_allclose(
        log_sum(model.forward(data) + model.backward(data), 1), log_sum(alpha), rtol=1e-12
    )
    path = model.viterbi(data)
    assert model.path_log_probability(path.states, data) == pytest.approx(
        2 * delta.max(), rel=1e-12
    )


def test_baum_welch_climbs_and_keeps_forbidden_moves():
    x, z, _ = simulate(build(), 2000)
    fit = mk.baum_welch(build(-3 * SLOPES), mk.Sequences([x], covariates=[z]), max_iter=40, tol=0)
    assert (np.diff(fit.history) > 0).all()
    assert fit.model.transition.intercepts[0, 2] == -np.inf
    assert fit.n_parameters == 2 + 5 * 3 + 6


def test_known_states_give_the_logistic_regression():
    x, z, states = simulate(build(), 1500)
    data = mk.Sequences([x], covariates=[z])
    fit = mk.fit(data, mk.Gaussian, known_states=states, transition=mk.LogitTransition, tol=1e-10)
    rows = np.flatnonzero(states[:-1] == 1) + 1

    def loss(free):
        scores = np.insert(np.c_[np.ones(len(rows)), z[rows]] @ free.reshape(3, 2), 1, 0, axis=1)
        return -special.log_softmax(scores, 1)[np.arange(len(rows)), states[rows]].sum()

    best = optimize.minimize(loss, np.zeros(6)).x.reshape(3, 2)
    np.testing.assert_allclose(fit.model.transition.intercepts[1, [0, 2]], best[0], atol=1e-3)
    np.testing.assert_allclose(fit.model.transition.coefficients[1, [0, 2]], best[1:].T, atol=1e-3)


def test_units_of_covariates_change_nothing():
    truth = mk.HMM(
        [0.5, 0.5],
        mk.LogitTransition([[0, -2], [-1, 0]], [[[0], [1]], [[-1], [0]]]),
        mk.Poisson([2, 9]),
    )
    x, z, _ = simulate(truth, 800)
    family = mk.LogitTransition.family(covariates=["z"])
    frames = [pd.DataFrame({"z": moved[:, 0], "x": x}) for moved in (z, 1e6 + 1e3 * z, 1e-9 * z)]
    fits = [mk.fit(frame, mk.Poisson, 2, transition=family) for frame in frames]
    for fit, frame, unit in zip(fits, frames, (1, 1e3, 1e-9), strict=True):
        assert fit.model.log_likelihood(frame) == pytest.approx(fits[0].log_likelihood, abs=1e-5)
        slopes = fit.model.transition.coefficients * unit
        np.testing.assert_allclose(slopes, fits[0].model.transition.coefficients, atol=2e-3)
        np.testing.assert_allclose(slopes, truth.transition.coefficients, atol=0.5)


def test_stationary_at_given_covariates():
    model = build(names=["a", "b"])
    shares = model.stationary(covariates=[0.5, -1])
    np.testing.assert_allclose(
        shares @ np.exp(log_moves(INTERCEPTS, SLOPES, np.array([[0.5, -1]])))[0], shares
    )
    np.testing.assert_allclose(model.stationary(covariates={"b": -1, "a": 0.5}), shares)
    frame = pd.DataFrame({"b": [0, -1, 2], "a": [0, 0.5, 1]})
    np.testing.assert_allclose(model.stationary(covariates=frame)[1], shares)


def test_round_trip(tmp_path):
    mk.save(model := build(names=["a", "b"]), tmp_path / "model.json")
    loaded = mk.load(tmp_path / "model.json").transition
    assert np.array_equal(loaded.intercepts, INTERCEPTS)
    assert np.array_equal(loaded.coefficients, SLOPES)
    assert loaded.covariates == model.covariates == ("a", "b")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.LogitTransition(np.ones((3, 3)), SLOPES), r"intercepts\[0, 0\].*reference"),
        (lambda: mk.LogitTransition(INTERCEPTS, SLOPES[..., 0]), "coefficients has shape"),
        (lambda: build().smooth([1.0, 2.0]), "needs 2 covariates"),
        (lambda: build().sample(3), "needs 2 covariates"),
        (lambda: build().stationary(), "covariates="),
        (lambda: mk.Sequences([[1, 2]], covariates=[[0, None]]), "covariates have nan at row 1"),
        (
            lambda: mk.fit([1.0, 2, 3], n_states=2, transition=mk.LogitTransition),
            "needs covariates",
        ),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()
