import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import markovia as mk
from tests import reference
from tests.inference.test_forecast import MOVES, LaplaceWithCdf, model_of

SLOPES = np.array([[0, 1.0], [-2, 0]])[..., None]


def log_predictions(model, x):
    alpha = reference.solve(model, x).forward
    ahead = reference.log_sum(alpha[:-1, :, None] + reference.log(model.transition), 1)
    ahead = np.vstack([reference.log(model.initial), ahead])
    return (ahead - reference.log_sum(ahead, 1)[:, None]).astype(float)


def expected(model, x, log_lower, log_upper):
    weights = log_predictions(model, x)
    lower, upper = (reference.log_sum(weights + tail, 1) for tail in (log_lower, log_upper))
    return np.where(lower < upper, 1, -1) * special.ndtri_exp(np.minimum(lower, upper))


@pytest.mark.parametrize("transition", [MOVES, [[1, 0], [0, 1]], [[0.9, 0.1], [0, 1]]])
def test_normal_residuals_keep_their_digits_in_both_tails(transition):
    model = model_of(mk.Gaussian([0, 5], [1, 0.01]), transition)
    x = np.array([0.3, 5.1, 6.5, -7, 9, 12, 0, -40, 5, 300, -1e4, 1])
    law = stats.norm([0, 5], [1, 0.1])
    truth = expected(model, x, law.logcdf(x[:, None]), law.logsf(x[:, None]))
    assert_allclose(model.residuals(x), truth, 1e-7, 1e-12)


def test_one_state_gives_the_standard_score():
    scores = np.array([-1e9, -50, -8, 0, 1, 5.9, 6.1, 9, 38, 1e3, 1e40])
    for centre, scale in ((0, 1), (0, 2.0**-70), (2.0**30, 1)):
        model = mk.HMM([1], [[1]], mk.Gaussian([centre], [scale**2]))
        assert_allclose(model.residuals(centre + scale * scores), scores, 1e-7)


@pytest.mark.parametrize(
    ("rates", "x"), [([2, 13], [0, 3, 60, 500, 9]), ([1e5, 1.01e5], [100_100, 104_000, 80_000, 0])]
)
def test_counts_take_the_middle_of_their_probability(rates, x):
    model, x = model_of(mk.Poisson(rates)), np.array(x)
    masses = stats.poisson.logpmf(np.arange(120_000)[:, None], rates)
    below = np.array([reference.log_sum(masses[:n], 0) for n in x])
    above = np.array([reference.log_sum(masses[n + 1 :], 0) for n in x])
    tails = (np.logaddexp(tail, masses[x] - np.log(2)) for tail in (below, above))
    assert_allclose(model.residuals(x), expected(model, x, *tails), 1e-7)


def test_an_emission_in_numpy():
    model = mk.HMM([1], [[1]], LaplaceWithCdf([0]))
    scores = special.ndtri_exp(-np.array([1, np.nan, 50, 2000]) - np.log(2))
    assert_allclose(model.residuals([-1, None, 50, -2000]), scores * [1, 1, -1, 1])


@pytest.mark.parametrize("transition", [MOVES, mk.LogitTransition([[0, -1], [-1, 0]], SLOPES)])
def test_a_true_model_has_independent_standard_normal_residuals(transition):
    spread = [[[1, 0.5], [0.5, 1]], [[4, -1], [-1, 2]]]
    model = model_of(mk.Gaussian([[0, 0], [3, -2]], covariances=spread), transition)
    rng = np.random.default_rng(1)
    drivers = rng.normal(size=20_000)
    x = model.sample(len(drivers), covariates=drivers, rng=rng)[0]
    x[rng.random(x.shape) < 0.1] = np.nan
    found = model.residuals(mk.Sequences([x], covariates=[drivers]))
    assert_array_equal(np.isnan(found), np.isnan(x))
    for column in found.T:
        seen = column[~np.isnan(column)]
        assert stats.kstest(seen, "norm").pvalue > 0.01
        assert abs(np.corrcoef(seen[1:], seen[:-1])[0, 1]) < 0.025


def test_sequences_start_afresh_and_keep_the_callers_order():
    model = model_of(mk.Poisson([2, 10]))
    frame = pd.DataFrame({"id": list("abab"), "t": [3, 0, 0, 1], "n": [9, 80, 1, 4]})
    first, second = model.residuals([1, None, None, 9]), model.residuals([80, 4])
    found = model.residuals(mk.Sequences.from_frame(frame, "n", "id", "t", 1))
    assert_allclose(found, [first[3], second[0], first[0], second[1]])


def test_symbols_have_no_residuals():
    with pytest.raises(ValueError, match="residuals: Categorical has no cdf"):
        model_of(mk.Categorical([[0.5, 0.5], [0.1, 0.9]])).residuals([0, 1])


def test_an_autoregression_leaves_its_noise():
    model = mk.HMM([1], [[1]], mk.Autoregressive([1], [0.5], [4]))
    found = model.residuals(mk.Sequences([[2, 4, 103], [0, -199]]))
    assert_allclose(found, [np.nan, 1, 50, np.nan, -100])


@pytest.mark.parametrize(
    ("emission", "law", "x"),
    [
        (mk.Gamma([2], [3]), stats.gamma(2, scale=3), [1e-100, 4, 150, 1500]),
        (mk.StudentT([0], [1], [1.5]), stats.t(1.5), [-1e30, 1, 1e8, 1e50]),
        (mk.LogNormal([0], [1]), stats.lognorm(1), [1e-30, 2, 1e4, 1e30]),
        (mk.Beta([2], [30]), stats.beta(2, 30), [1e-20, 0.1, 0.7, 0.999]),
        (mk.Weibull([3], [2]), stats.weibull_min(3, scale=2), [1e-9, 1, 7, 50]),
    ],
)
def test_light_heavy_and_bounded_tails(emission, law, x):
    model, x = mk.HMM([1], [[1]], emission), np.array(x)
    truth = expected(
        model_of(mk.Poisson([1, 1])), 0 * x, law.logcdf(x)[:, None], law.logsf(x)[:, None]
    )
    assert_allclose(model.residuals(x), truth, 1e-6)


@pytest.mark.parametrize("direction", [0, 2, np.pi, -np.pi])
def test_angles_are_judged_around_their_mean_direction(direction):
    model, law = mk.HMM([1], [[1]], mk.VonMises([direction], [20])), stats.vonmises(20)
    gaps = np.array([0, 0.1, -0.4, 0.9, -0.01])
    angles = np.angle(np.exp(1j * (direction + gaps)))
    assert_allclose(model.residuals(angles), special.ndtri(law.cdf(gaps)), atol=1e-7)
    levels = [0.05, 0.5, 0.95]
    ahead = model.forecast(angles, 1)
    assert_allclose(ahead.quantile(levels)[:, 0], ahead.mean + law.ppf(levels), atol=1e-7)
    assert abs(np.exp(1j * ahead.mean[0]) - np.exp(1j * direction)) < 1e-12

    far = np.array([2, -2.5, 3.1])
    tails = [integrate.quad(law.pdf, abs(gap), np.pi, epsabs=0)[0] for gap in far]
    assert_allclose(model.residuals(direction + far), -np.sign(far) * special.ndtri(tails), 1e-6)


def test_an_exact_reversal_has_an_ordinary_residual():
    model = model_of(mk.VonMises([0, 0], [0.3, 1]))
    found = model.residuals([np.pi, -np.pi, 3.14159, np.nan])
    assert ((np.abs(found[:3]) > 2.5) & (np.abs(found[:3]) < 4)).all()
    assert np.isnan(found[3])


def test_residuals_of_angles_are_standard_normal_when_states_point_apart():
    model = model_of(mk.Independent([mk.Gamma([1, 4], [1, 1]), mk.VonMises([3, 0.5], [1, 8])]))
    found = model.residuals(model.sample(5000, rng=0)[0])[:, 1]
    assert stats.kstest(found, "norm").pvalue > 0.01


def test_normal_scores_are_exact_to_rounding():
    scores = np.linspace(-35, 35, 140_001)
    found = mk.HMM([1], [[1]], mk.Gaussian([0], [1])).residuals(scores)
    assert_allclose(found, scores, 1e-14, 5e-14)


@pytest.mark.parametrize(
    "emission",
    [
        mk.Gaussian([[0, 1, 2], [3, -1, 0]], [[1, 2, 3], [0.5, 1, 4]]),
        mk.LogNormal([0, 1], [1, 0.5]),
        mk.Autoregressive([0, 1], [[0.5, 0.1], [-0.3, 0]], [1, 2]),
        mk.Tied(mk.Autoregressive([0, 1], [[0.5, 0.1], [-0.3, 0]], [1, 2]), [1, 0]),
        mk.Poisson([[2, 300], [9, 340]]),
        mk.Binomial([0.2, 0.7], 12),
        mk.Multinomial([[0.2, 0.8], [0.7, 0.3]], 5),
        mk.ZeroInflated([0.3, 0.1], mk.Gamma([2, 5], [1, 1])),
    ],
    ids=lambda emission: type(emission).__name__,
)
def test_blocks_and_tables_give_what_the_cdf_does(emission, monkeypatch):
    monkeypatch.setattr("markovia.inference.mixed_tails._BLOCK", 2**9)
    model, rng = model_of(emission), np.random.default_rng(0)
    x = model.sample(1001, rng=rng)[0].astype(float)
    x[rng.random(len(x)) < 0.05] = np.nan
    middles = (emission.cdf(x) + emission.cdf_below(x)) / 2
    levels = np.einsum("tk,tk...->t...", model.predict(x).state_probabilities, middles)
    assert_allclose(model.residuals(x), special.ndtri(levels), atol=1e-9)
