"""Curves against a covariate are the model's own, and their bands are those of the textbook."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import markovia as mk
from markovia import plot
from markovia.formulas import Design
from tests.plot.test_figures import STICKY, texts

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": RNG.uniform(-1, 2, 301),
        "z": RNG.exponential(size=301),
        "site": RNG.choice(["hill", "$bog$", "wood"], 301, p=[0.2, 0.3, 0.5]),
    }
)
FRAME["y"] = RNG.poisson(np.exp(0.5 + 0.6 * FRAME.x + 0.4 * (FRAME.site == "hill")))
DATA = mk.Sequences.from_frame(FRAME, "y", covariates=["x", "z", "site"])
SLOPES = [[[0, 0], [1, -0.5]], [[-2, 0.3], [0, 0]]]
MOVES = mk.LogitTransition([[0, -1], [-2, 0]], SLOPES, ["x", "z"])
DRIVEN = mk.HMM([0.5, 0.5], MOVES, mk.Poisson([1, 5]), ["rest", "roam"])


@pytest.fixture(scope="module")
def regression():
    """With the estimates and the covariance of a Poisson regression, by Newton's method."""
    matrix = np.c_[np.ones(301), FRAME.x, FRAME.site == "hill", FRAME.site == "wood"]
    estimates = np.array([1.0, 0, 0, 0])
    for _ in range(20):
        rates = np.exp(matrix @ estimates)
        covariance = np.linalg.inv(matrix.T * rates @ matrix)
        estimates += covariance @ matrix.T @ (FRAME.y - rates)

    def expected(rows, reach=1.959964):
        errors = np.sqrt(np.einsum("ti,ij,tj->t", rows, covariance, rows))
        return np.exp(rows @ estimates + np.outer([0, -reach, reach], errors))

    data = mk.Sequences.from_frame(FRAME, "y", covariates=["x", "site"])
    return mk.fit(data, mk.Poisson.family(rates="~ x + site"), 1), expected


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_band_is_that_of_a_poisson_regression(regression, ax):
    fit, expected = regression
    assert plot.parameter_effect(fit, DATA, level=0.9, ax=ax) is ax
    x, y = ax.lines[0].get_data()
    assert (x[0], x[-1]) == (FRAME.x.min(), FRAME.x.max())
    centre, low, high = expected(np.c_[x**0, x, 0 * x, x**0], 1.644854)
    assert_allclose(y, centre, rtol=1e-3)
    outline = ax.collections[0].get_paths()[0].vertices
    edges = [outline[outline[:, 0] == place, 1] for place in x]
    assert_allclose([*map(min, edges)], low, rtol=0.01)
    assert_allclose([*map(max, edges)], high, rtol=0.01)
    assert "at site = wood" in texts(ax)
    ticks = np.array([segment[0, 0] for segment in ax.collections[1].get_segments()])
    assert np.abs(ticks[:, None] - FRAME.x.to_numpy()).min(0).max() < 0.02


def test_text_gets_points_with_intervals(regression, ax):
    fit, expected = regression
    plot.parameter_effect(fit, DATA, "site", at={"x": 1.5}, ax=ax)
    centre, *ends = expected(np.array([[1, 1.5, 0, 0], [1, 1.5, 1, 0], [1, 1.5, 0, 1]]))
    assert_allclose(ax.lines[0].get_ydata(), centre, rtol=1e-3)
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 1].T, ends, rtol=0.01)
    assert {"at x = 1.5", f"\\$bog\\$\nn = {(FRAME.site == '$bog$').sum()}"} <= set(texts(ax))


def chances(x, z):
    return expit(-1 + x - 0.5 * z), expit(-2 - 2 * x + 0.3 * z)


def test_moves_are_drawn_at_the_median_of_the_others(ax):
    plot.transition_effect(DRIVEN, DATA, "x", ax=ax)
    found = [line.get_ydata() for line in ax.lines]
    assert_allclose(found, chances(ax.lines[0].get_xdata(), FRAME.z.median()))
    assert legend(ax) == ["rest → roam", "roam → rest"]


def test_staying_is_drawn_if_it_is_asked_for(ax):
    plot.transition_effect(DRIVEN, DATA, "z", source="roam", target=1, at={"x": 0}, ax=ax)
    ((z, y),) = (line.get_data() for line in ax.lines)
    assert_allclose(y, 1 - chances(0, z)[1])


def test_the_stationary_distribution_balances_the_moves(ax):
    plot.stationary_effect(DRIVEN, DATA, at={"z": 2}, ax=ax)
    out, back = chances(ax.lines[0].get_xdata(), 2)
    assert_allclose([line.get_ydata() for line in ax.lines], [back, out] / (out + back))


def test_covariates_without_names_go_by_position(ax):
    data = mk.Sequences([FRAME.y.to_numpy()], covariates=[FRAME[["x", "z"]].to_numpy()])
    emission = mk.Regression([0, 1], [[1, 2], [3, 4]], 1)
    plot.parameter_effect(mk.HMM([1, 0], STICKY, emission), data, 1, at={0: 10}, ax=ax)
    z, y = ax.lines[1].get_data()
    assert_allclose(y, 31 + 4 * z)


def test_a_random_effect_is_held_at_zero(ax):
    family = mk.Poisson.family(rates="~ x + re(site)")
    model = mk.HMM([1], [[1]], mk.GLM(family, DATA, rates=[[1, 0.5, 3, 4, 5]]))
    x, y = plot.parameter_effect(model, DATA, ax=ax).lines[0].get_data()
    assert_allclose(y, np.exp(1 + 0.5 * x))
    assert "at an average site" in texts(ax)


def test_a_formula_is_found_within_combinations(ax):
    gate = mk.GLM(mk.Bernoulli.family(probabilities="~ z"), DATA, probabilities=[[0, 1], [1, -1]])
    rates = mk.GLM(mk.Poisson.family(rates="~ x"), DATA, rates=[[0, 1], [2, 0]])
    emission = mk.Tied(mk.Independent({"y": mk.ZeroInflated(gate, rates)}), [1, 0, 1])
    model = mk.HMM([1, 0, 0], np.eye(3), emission)
    z = plot.parameter_effect(model, DATA, "z", ax=ax).lines[0].get_xdata()
    assert_allclose([line.get_ydata() for line in ax.lines], expit([1 - z, z, 1 - z]))
    assert ax.get_ylabel() == "y zero probabilities"
    with pytest.raises(ValueError, match=r"choose from \['y.rates', 'y.zero_probabilities'\]"):
        plot.parameter_effect(model, DATA, parameter="rates")


def test_an_outcome_is_picked_by_its_symbol(ax):
    family = mk.Categorical.family(probabilities="~ x", symbols=["a", "b", "c"])
    model = mk.HMM([1], [[1]], mk.GLM(family, DATA, probabilities=[[[0, 1], [1, -1]]]))
    x, y = plot.parameter_effect(model, DATA, entry="c", ax=ax).lines[0].get_data()
    assert_allclose(y, softmax([0 * x, x, 1 - x], 0)[2])


def test_an_angle_does_not_jump_at_half_a_turn(ax):
    family = mk.VonMises.family(means="~ x")
    emission = mk.GLM(family, DATA, means=[[2, 1]], concentrations=[1])
    x, y = plot.parameter_effect(mk.HMM([1], [[1]], emission), DATA, ax=ax).lines[0].get_data()
    assert_allclose(y, 2 + x)


def test_clusters_follow_the_first_rows(ax):
    data = mk.Sequences.from_lengths(FRAME.y, [43] * 7, covariates=FRAME[["x"]])
    within = [[0.3, 0.7, 0], [0, 0, 1]]
    start = mk.LogitInitial([[0, 0], [1, -2]], Design.learn("~ x", data), within)
    model = mk.HMM(start, np.eye(3), mk.Poisson([1, 2, 3]), groups=["few", "few", "many"])
    x, y = plot.initial_effect(model, data, ax=ax).lines[1].get_data()
    assert (x[0], x[-1]) == (FRAME.x[::43].min(), FRAME.x[::43].max())
    assert_allclose(y, expit(1 - 2 * x))
    assert legend(ax) == ["few", "many"]


@pytest.mark.parametrize(
    ("draw", "options", "message"),
    [
        (plot.parameter_effect, {}, "no parameter of the emission depends"),
        (plot.initial_effect, {}, "first state depends on no covariate"),
        (plot.transition_effect, {"covariate": "site"}, r"choose from \['x', 'z'\]"),
        (plot.transition_effect, {"at": {"zz": 1}}, "at has 'zz'"),
        (plot.transition_effect, {"at": {"x": 1}}, "at has 'x'"),
        (plot.transition_effect, {"at": {"z": [1, 2]}}, "give it one value"),
        (plot.transition_effect, {"source": "nap"}, "'nap'; choose from"),
        (plot.stationary_effect, {"level": 95}, "between 0 and 1"),
    ],
)
def test_bad_requests_are_named(draw, options, message):
    with pytest.raises(ValueError, match=message):
        draw(DRIVEN, DATA, **options)
