"""Smoothness and random-effect variances, against the truth and a plain Laplace approximation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import markovia as mk
from markovia.learning import smoothing
from tests.reference import maximum


def simulate(frame, log_odds, gap=3.0, seed=0):
    """Two states, given the log odds of leaving each."""
    rng, states = np.random.default_rng(seed), [0]
    for leaves in (rng.random((len(frame), 1)) < special.expit(log_odds))[1:].tolist():
        states.append(states[-1] ^ leaves[states[-1]])
    return frame.assign(y=rng.normal(gap * np.array(states)))


def fitted(frame, formula, fit=mk.fit, **options):
    family = mk.LogitTransition.family(formula)
    by = "id" if "id" in frame else None
    data = mk.Sequences.from_frame(frame, "y", by, covariates=list(family.covariates))
    return fit(data, mk.Gaussian, 2, transition=family, restarts=0, **options), data


def wave(x):
    return np.column_stack([-1.5 + 1.5 * np.sin(6 * x), x - 1.5])


@pytest.fixture(scope="module")
def waves():
    x = np.random.default_rng(1).random(12_000)
    return simulate(pd.DataFrame({"x": x}), wave(x))


def test_a_spline_is_recovered_and_a_line_stays_straight(waves, tmp_path):
    (fit, data), held_out = fitted(waves[:6000], "~ s(x)"), waves[6000:]
    grid = np.linspace(0.05, 0.95, 19)
    found = special.logit(fit.model.transition.matrices({"x": grid})[:, [0, 1], [1, 0]])
    assert np.sqrt(np.square(found - wave(grid)).mean()) < 0.15
    curved, straight = fit.smooth_terms.values()
    assert 4 < curved.degrees_of_freedom < 8
    assert 1 <= straight.degrees_of_freedom < 2
    assert fit.n_parameters == pytest.approx(6 + curved[1] + straight[1])
    assert fit.aic == pytest.approx(2 * fit.n_parameters - 2 * fit.log_likelihood)
    assert fit.converged
    for rival in ("~ x", "~ ns(x, df=30)"):
        other = fitted(waves[:6000], rival)[0]
        assert fit.model.log_likelihood(held_out) > other.model.log_likelihood(held_out)

    mk.save(fit.model, tmp_path / "model.json")
    again = mk.baum_welch(mk.load(tmp_path / "model.json"), data, fixed="initial")
    assert again.log_likelihood == pytest.approx(fit.log_likelihood, abs=0.01)


def test_the_smoothness_follows_its_move_when_states_are_reordered(waves):
    frame = waves[:3000]
    fit, mirrored = (fitted(frame.assign(y=sign * frame.y), "~ s(x)")[0] for sign in (1, -1))
    ours, theirs = (
        [t.degrees_of_freedom for t in f.smooth_terms.values()] for f in (fit, mirrored)
    )
    assert_allclose(ours, theirs[::-1], atol=0.05)


def test_an_excerpt_of_large_data_gives_the_same_smoothness(waves, monkeypatch):
    whole = fitted(waves, "~ s(x)")[0].n_parameters
    monkeypatch.setattr(smoothing, "_RUNS", 25)
    assert fitted(waves, "~ s(x)")[0].n_parameters == pytest.approx(whole, abs=0.3)


def test_a_random_effect_variance_is_recovered():
    effects = np.random.default_rng(2).normal(size=40)
    effects *= 0.8 / effects.std(ddof=1)
    frame = pd.DataFrame({"id": np.arange(40).repeat(250)})
    frame = simulate(frame, np.column_stack([effects[frame.id] - 1, np.full(len(frame), -1)]))
    fit, _ = fitted(frame, "~ re(id)")
    varying, constant = fit.smooth_terms.values()
    assert varying.variance == pytest.approx(0.64, rel=0.2)
    assert constant.variance < 0.03
    assert np.corrcoef(fit.model.transition.coefficients[0, 1], effects)[0, 1] > 0.9


def test_against_a_plain_laplace_approximation():
    """The states overlap, so the information of the complete data would be far too much."""
    groups, length = 8, 300
    frame = pd.DataFrame({"id": np.arange(groups).repeat(length)})
    effects = np.linspace(-0.8, 0.8, groups)
    frame = simulate(frame, (effects[frame.id] - 2)[:, None].repeat(2, 1), gap=1.5)
    data = mk.Sequences.from_frame(frame, "y", "id", covariates="id")
    moves = mk.LogitTransition.family("~ shared(1 + re(id))").start(data, 2)
    start = mk.HMM([0.5, 0.5], moves, mk.Gaussian([0, 1.5], [1, 1]))
    fit = maximum(data, start=start, fixed=["initial", "emission"], tol=1e-9)
    densities = np.exp(-((frame.y.to_numpy().reshape(groups, length, 1) - [0, 1.5]) ** 2) / 2)

    def scores(log_odds):
        leave, belief, total = special.expit(log_odds)[:, None], np.full((groups, 2), 0.5), 0
        for row in densities.swapaxes(0, 1):
            belief = belief * row
            total += np.log(belief.sum(1))
            belief /= belief.sum(1, keepdims=True)
            belief = (1 - leave) * belief + leave * belief[:, ::-1]
        return total

    coefficients, x = (
        fit.model.transition.shared,
        np.column_stack([np.ones(groups), np.eye(groups)]),
    )
    low, middle, high = (scores(x @ coefficients + step) for step in (-1e-3, 0, 1e-3))
    information = x.T * (2 * middle - low - high) / 1e-6 @ x
    pull = x.T @ (high - low) / 2e-3 + information @ coefficients

    def precision(log_smoothness):
        return information + np.diag([0, *[np.exp(log_smoothness)] * groups])

    def cost(at):
        matrix = precision(at)
        return np.linalg.slogdet(matrix)[1] - pull @ np.linalg.solve(matrix, pull) - groups * at

    best = optimize.minimize_scalar(cost, bounds=(-5, 5)).x
    (term,) = fit.smooth_terms.values()
    assert term.smoothness == pytest.approx(np.exp(best), rel=0.03)
    degrees = np.trace(np.linalg.solve(precision(best), information))
    assert fit.n_parameters == pytest.approx(degrees, abs=0.05)


def test_too_many_coefficients_are_refused_at_once():
    frame = pd.DataFrame({"id": np.arange(999).repeat(2), "y": np.arange(1998.0)})
    with pytest.raises(ValueError, match=r"coefficients, but s\(\) and re\(\) allow 2,000"):
        fitted(frame, "~ re(id)")


def test_an_emissions_terms_are_recovered_in_any_units():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"x": rng.random(1200), "id": np.arange(12).repeat(100)})
    states, effects = np.cumsum(rng.random(1200) < 0.05) % 2, rng.normal(size=12)
    effects *= 0.5 / effects.std(ddof=1)
    y = rng.normal(states * (6 + np.sin(6 * frame.x)) + effects[frame.id])
    family, degrees = mk.Gaussian.family(means="~ s(x, k=6) + shared(re(id))"), []
    for unit in (1e-8, 1, 1e8):
        data = mk.Sequences.from_frame(frame.assign(y=unit * y), "y", "id", covariates=["x", "id"])
        *curves, groups = mk.fit(data, family, 2).smooth_terms.values()
        assert groups.variance / unit**2 == pytest.approx(0.25, rel=0.3)
        degrees.append([term.degrees_of_freedom for term in curves])
    assert_allclose(degrees, [degrees[1]] * 3, atol=0.05)
    assert degrees[1][0] < 2.5 < 4 < degrees[1][1]


def test_a_spline_that_has_become_straight_has_the_errors_of_a_line():
    rng = np.random.default_rng(0)
    frame = simulate(pd.DataFrame({"z": rng.random(400)}), np.full((400, 2), -2.0))
    data = mk.Sequences.from_frame(frame, "y", covariates="z")
    line, curve = (mk.fit(data, mk.Gaussian.family(means=f), 2) for f in ("~ z", "~ s(z)"))
    emission = curve.model._emission
    stiff = emission._with_smoothness(dict.fromkeys(emission._penalised_terms(), 1e9))
    found = mk.baum_welch(curve.model._with(_emission=stiff), data, fixed=["initial"], max_iter=200)
    errors = found.standard_errors()["emission.variances"]
    assert_allclose(errors, line.standard_errors()["emission.variances"], rtol=0.02)
