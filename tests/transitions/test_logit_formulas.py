"""Logit transitions that follow a formula."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

import markovia as mk
from markovia.datasets import prepare
from markovia.formulas import Design
from markovia.learning.em import EMRun
from markovia.learning.learner import Learner
from tests.reference import maximum

FORMULA = "~ x + h + shared(z) + offset(log(gap))"
MOVES = 1 - np.eye(3)


def covariates(rows, seed=0):
    rng = np.random.default_rng(seed)
    columns = {"x": rng.normal(3, 1, rows), "h": rng.choice(["a", "b"], rows)}
    return pd.DataFrame(columns | {"z": rng.normal(1, 1, rows), "gap": rng.uniform(1, 2, rows)})


def log_moves(frame, intercepts, coefficients, shared):
    """`FORMULA`, written out."""
    own = np.column_stack([frame.x, frame.h == "b"])
    common = (shared[0] * frame.z + np.log(frame.gap)).to_numpy()[:, None, None] * MOVES
    return special.log_softmax(intercepts + np.einsum("ijc,tc->tij", coefficients, own) + common, 2)


@pytest.fixture(scope="module")
def truth():
    design = Design.learn(FORMULA, mk.Sequences([np.zeros(9)], covariates=[covariates(9)]))
    slopes = np.random.default_rng(1).normal(0, 0.4, (3, 3, 2)) * MOVES[..., None]
    moves = mk.LogitTransition(-2 * MOVES, slopes, design=design, shared=[0.5])
    return mk.HMM([0.5, 0.2, 0.3], moves, mk.Gaussian([0, 3, 6], [1, 1, 1]), columns=["y"])


def simulate(model, rows):
    frame = covariates(rows)
    y, states = model.sample(rows, covariates=frame, rng=2)
    return frame.assign(y=y), states


def test_the_matrices_are_those_of_the_formula(truth):
    moves, frame = truth.transition, covariates(20)
    expected = log_moves(frame, moves.intercepts, moves.coefficients, moves.shared)
    assert (moves.terms, moves.shared_terms) == (("x", "h[b]"), ("z",))
    for given in (frame, frame.iloc[:, ::-1], frame.to_dict("list"), frame.to_numpy()):
        assert_allclose(moves.log_matrices(given), expected, atol=1e-12)
    row = frame.iloc[0].to_dict()
    for given in (row, list(row.values())):
        shares = truth.stationary(covariates=given)
        assert_allclose(shares @ np.exp(expected[0]), shares)
    assert truth.stationary(covariates=row | {"h": ["a", "b"]}).shape == (2, 3)


@pytest.mark.parametrize("held", [False, True])
def test_known_states_give_the_logistic_regression_and_its_errors(truth, held):
    frame, states = simulate(truth, 1200)
    start, masks = (
        truth.transition,
        {"intercepts": MOVES < 0, "coefficients": np.zeros((3, 3, 2), bool)},
    )
    masks["intercepts"][0, 1] = masks["coefficients"][2, 0, 1] = held
    given = np.r_[start.intercepts.ravel(), start.coefficients.ravel(), start.shared]
    free = np.r_[MOVES.ravel(), MOVES.repeat(2), 1] > np.r_[*map(np.ravel, masks.values()), 0]

    def loss(values):
        full = given.copy()
        full[free] = values
        logs = log_moves(frame[1:], full[:9].reshape(3, 3), full[9:27].reshape(3, 3, 2), full[27:])
        return -logs[np.arange(len(logs)), states[:-1], states[1:]].sum()

    fixed = {f"transition.{name}": mask for name, mask in masks.items()}
    fit = maximum(frame, start=truth, known_states=states, fixed=fixed, tol=1e-10)
    moves, errors = fit.model.transition, fit.standard_errors()
    found = np.r_[moves.intercepts.ravel(), moves.coefficients.ravel(), moves.shared]
    assert_array_equal(found[~free], given[~free])
    assert np.abs(optimize.approx_fprime(found[free], loss, 1e-8)).max() < 1e-3
    assert fit.n_iter <= 12
    assert fit.n_parameters == 2 + free.sum() + 6
    gradient = lambda values: optimize.approx_fprime(values, loss, 1e-5)  # noqa: E731
    hessian = optimize.approx_fprime(found[free], gradient, 1e-4)
    sizes = np.concatenate([e.ravel() for n, e in errors.items() if n.startswith("transition")])
    assert_allclose(sizes[free], np.sqrt(np.linalg.inv(hessian).diagonal()), rtol=5e-3)


@pytest.mark.parametrize("states", [2, 3, 4, 5])
def test_every_update_gains_from_a_wild_start(states):
    rng = np.random.default_rng(states)
    frame = covariates(400).assign(x=rng.standard_cauchy(400), y=rng.normal(size=400))
    data = mk.Sequences.from_frame(frame, "y", covariates=["x", "h", "z"])
    design, moves = Design.learn("~ x * h + shared(z)", data), 1 - np.eye(states)
    intercepts = rng.normal(0, 5, moves.shape) * moves
    intercepts[0, -1] = -np.inf if states > 2 else 1
    slopes = rng.normal(0, 2, (states, states, 3)) * moves[..., None]
    transition = mk.LogitTransition(intercepts, slopes, design=design, shared=[4])
    emission = mk.Gaussian(np.linspace(-1, 1, states), np.ones(states))
    learner = Learner(
        mk.HMM(np.ones(states) / states, transition, emission), data, fixed="emission"
    )
    assert (np.diff(EMRun(learner, learner.template, 40).advance(0).history) > 0).all()


def test_spellings_of_one_model_reach_one_maximum(truth):
    frame = simulate(truth, 1500)[0][["y", "x", "h"]]
    formulas = ["~ h + poly(x, 2)", "~ 0 + h + x + I(x^2)", "~ h + I(x + 1000) + I((x + 1000)^2)"]
    fits = [maximum(frame, n_states=3, transition=mk.LogitTransition.family(f)) for f in formulas]
    assert_allclose([fit.log_likelihood for fit in fits], fits[0].log_likelihood, atol=1e-4)
    assert {fit.n_parameters for fit in fits} == {2 + 6 * 4 + 6}
    assert "0 -> 1, h[b]" in fits[0].summary()


@pytest.mark.parametrize("pseudocount", [None, 0])
@pytest.mark.parametrize(("formula", "name"), [("~ h + z", r"h\[b\]"), ("~ x + z", "x")])
def test_separation_ends_in_a_finite_fit_with_a_warning(formula, name, pseudocount):
    frame, rng = covariates(300), np.random.default_rng(0)
    frame["x"] = frame.x.round()
    leaves = frame.x > 3 if name == "x" else (frame.h == "a") & (rng.random(300) < 0.5)
    states = [0]
    for leave, back in zip(leaves[1:], rng.random(299) < 0.4, strict=True):
        states.append(int(not back) if states[-1] else int(leave))
    frame["y"] = rng.normal(9 * np.array(states))
    family = mk.LogitTransition.family(formula)
    with pytest.warns(mk.FitWarning, match=rf"separate the moves: \['{name}'\]"):
        fit = mk.fit(
            frame[["y", *family.covariates]], n_states=2, transition=family, pseudocount=pseudocount
        )
    assert fit.converged
    assert 6 < np.abs(fit.model.transition.coefficients).max() < 1000


def test_saved_models_streams_and_forecasts(truth, tmp_path):
    frame, _ = simulate(truth, 30)
    mk.save(truth, tmp_path / "model.json")
    model, expected = mk.load(tmp_path / "model.json"), truth.filter(frame)
    assert_array_equal(model.filter(frame), expected)
    by_name, in_order = mk.OnlineFilter(model), mk.OnlineFilter(model)
    for row, belief in zip(frame.to_dict("records"), expected, strict=True):
        assert_allclose(by_name.update(row), belief, atol=1e-12)
        *given, y = row.values()
        assert_allclose(in_order.update(y, covariates=given), belief, atol=1e-12)
    with pytest.raises(ValueError, match="new level 'c'"):
        in_order.update(3.0, covariates=[1, "c", 1, 1])
    ahead = model.forecast(frame[:20], 10, covariates=frame[20:]).state_probabilities
    assert_allclose(ahead, model.filter(frame.assign(y=frame.y[:20]))[20:], atol=1e-12)


def test_a_stream_with_lags_keeps_the_levels_of_earlier_rows(truth):
    frame, _ = simulate(truth, 12)
    emission = mk.Autoregressive([0, 3, 6], np.full((3, 2), 0.1), [1, 1, 1])
    model = mk.HMM(truth.initial, truth.transition, emission, columns=["y"])
    stream = mk.OnlineFilter(model)
    beliefs = [stream.update(row) for row in frame.to_dict("records")]
    assert_allclose(beliefs, model.filter(frame), atol=1e-12)


def test_online_learning_finds_the_shared_coefficient(truth):
    frame, _ = simulate(truth, 6000)
    flat = mk.LogitTransition(
        -2 * MOVES, np.zeros((3, 3, 2)), design=truth.transition.design, shared=[0]
    )
    learner = mk.OnlineLearner(mk.HMM(truth.initial, flat, truth.emission, columns=["y"]))
    learner.extend(frame)
    assert learner.model.transition.shared[0] == pytest.approx(0.5, abs=0.15)


def test_speed_matches_depmixs4(shared):
    reference = json.loads(shared("references/covariates/speed_trans.json").read_text())
    frame = pd.read_csv(shared("references/covariates/speed.csv"))
    frame["Pacc"] = frame["Pacc"].shift(fill_value=0)  # there it drives the move out of its row
    data = mk.Sequences.from_frame(frame, ["rt", "corr"], "series", covariates="Pacc")
    design = Design.learn("~ Pacc", data)
    moves = mk.LogitTransition([[0, -3], [2, 0]], [[[0], [8]], [[-9], [0]]], design=design)
    answers = mk.Bernoulli(special.expit([0, 2]))
    emission = mk.Independent({"rt": mk.Gaussian([5.5, 6.4], [0.2**2, 0.25**2]), "corr": answers})
    found = mk.HMM([0.5, 0.5], moves, emission).log_likelihood(data)
    assert found == pytest.approx(reference["fixed"]["loglik"], abs=1e-9)

    family = {"rt": mk.Gaussian, "corr": mk.Bernoulli}
    fit = maximum(data, family, 2, transition=mk.LogitTransition.family("~ Pacc"))
    assert fit.log_likelihood > reference["fit"]["loglik"] - 1e-6
    errors = fit.standard_errors()
    ours = np.dstack([errors["transition.intercepts"], errors["transition.coefficients"]])
    theirs = [entry["se"] for entry in reference["fit"]["standard_errors_in_getpars_order"]]
    assert_allclose(ours[[0, 1], [1, 0]].ravel(), theirs[3:10:2], rtol=0.02)


def test_elk_match_movehmm(shared):
    reference = json.loads(shared("references/movement/elk2.json").read_text())
    frame = pd.read_csv(shared("references/movement/elk2_steps.csv"))
    frame["dist_water"] = pd.read_csv(shared("references/movement/elk.csv"))["dist_water"]
    data = mk.Sequences.from_frame(frame, ["step", "angle"], "ID", covariates="dist_water")
    formula, given = "~ scale(dist_water)", reference["fixed"]
    slopes = [[[0], [-0.4]], [[1], [0]]]
    moves = mk.LogitTransition([[0, -2], [-1, 0]], slopes, design=Design.learn(formula, data))
    steps = mk.ZeroInflated(given["zero_mass"], mk.Gamma([1, 1], given["step_mean"]))
    angles = mk.VonMises(given["angle_mean"], given["angle_concentration"])
    model = mk.HMM(given["delta"], moves, mk.Independent({"step": steps, "angle": angles}))
    assert model.log_likelihood(data) == pytest.approx(given["loglik"], abs=1e-8)

    family = {"step": mk.ZeroInflated.family(mk.Gamma), "angle": mk.VonMises}
    fit = maximum(data, family, 2, transition=mk.LogitTransition.family(formula))
    assert fit.log_likelihood > reference["fit"]["loglik"] - 1e-5
    errors, ends = fit.standard_errors(), reference["fit"]["ci95"]
    ours = np.dstack([errors["transition.intercepts"], errors["transition.coefficients"]])
    theirs = np.subtract(ends["upper"]["beta"], ends["lower"]["beta"]) / (2 * 1.959964)
    assert_allclose(ours[[0, 1], [1, 0]].T, theirs, rtol=0.02)


def test_the_curvature_of_columns_that_seldom_change():
    rng, rows = np.random.default_rng(0), 9000
    z = np.column_stack([rng.normal(size=rows), rng.normal(size=(3, 2)).repeat(3000, 0)])
    chain = mk.LogitTransition(
        [[0, -1], [-2, 0]], [[[0, 0, 0], [1, 0.5, 0]], [[0, 1, -1], [0, 0, 0]]]
    )
    model = mk.HMM([0.5, 0.5], chain, mk.Poisson([1, 5]))
    data = mk.Sequences([rng.poisson(3, rows)], covariates=[z])
    found = chain._moments(prepare(model, data).expect(model, True, False).transition)
    leaving, design = chain.matrices(z[1:])[:, 0, 1], np.column_stack([np.ones(rows), z])[1:]
    weights = model.smooth(data)[:-1, 0] * leaving * (1 - leaving)
    np.testing.assert_allclose(found.information()[0, 1, 1], design.T * weights @ design)
