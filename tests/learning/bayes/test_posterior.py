"""What a `Posterior` makes of draws that are known exactly."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import markovia as mk
from markovia.learning.bayes.posterior import Posterior

CHAIN = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]


def around(model, shape=(2, 5), spread=0.1, **others):
    """Independent draws near a model."""
    rng, draws = np.random.default_rng(0), {}
    for name, p in model._parameters().items():
        offsets = rng.normal(0, spread, (np.prod(shape), p.values.size))
        draws[name] = np.reshape([*map(p.moved, offsets)], (*shape, *p.values.shape))
    return Posterior(model, draws, **others)


def one_state(emission, **draws):
    shape = next(iter(draws.values())).shape
    chain = {"initial": np.ones(shape), "transition": np.ones((*shape, 1))}
    own = {f"emission.{name}": values for name, values in draws.items()}
    return Posterior(mk.HMM([1], [[1]], emission), chain | own)


def evenly(law, count=400):
    return law.ppf((np.arange(count) + 0.5) / count).reshape(2, -1, 1)


def test_poisson_rates_from_a_gamma_forecast_a_negative_binomial():
    posterior = one_state(mk.Poisson([1]), rates=evenly(stats.gamma(4, scale=2)))
    forecast, law = posterior.forecast([3], 2), stats.nbinom(4, 1 / 3)
    assert_allclose(forecast.mean, 8, 1e-3)
    assert_allclose(forecast.probability([0, 5, 20])[0], law.pmf([0, 5, 20]), atol=1e-4)
    assert (law.ppf([0.001, 0.5, 0.9]) == forecast.quantile([0.001, 0.5, 0.9]).T).all()
    assert_allclose(forecast.interval(0.8), np.repeat(law.interval(0.8), 2).reshape(2, 2))
    futures = forecast.simulate(40_000, rng=0)
    assert_allclose(np.cov(futures.T), [[24, 16], [16, 24]], 0.05)  # both steps share the rate
    assert abs(np.corrcoef(futures[1:, 0], futures[:-1, 0])[0, 1]) < 0.03


def test_uncertain_variances_forecast_a_student_t():
    variances = evenly(stats.invgamma(3, scale=3))
    posterior = one_state(mk.Gaussian([0], variances=[1]), means=0 * variances, variances=variances)
    levels = [0.025, 0.5, 0.9]
    assert_allclose(
        posterior.forecast([0.0], 1).quantile(levels)[:, 0], stats.t(6).ppf(levels), atol=5e-3
    )


EMISSIONS = {
    "full": mk.Gaussian([[0, 0], [3, 1]], covariances=[np.eye(2), [[2, 1], [1, 2]]]),
    "tied": mk.Gaussian([[0, 0], [3, 1]], covariances=np.eye(2)),
    "angles": mk.VonMises([3.1, 0], [4, 2]),
    "zeros": mk.ZeroInflated([0.4, 0.3], mk.Gamma([2, 5], [1, 2])),
    "lags": mk.Autoregressive([0, 2], [[0.5], [0.2]], [1, 2]),
    "several": mk.Independent({0: mk.Poisson([1, 9]), 1: mk.Gaussian([0, 3], variances=[1, 2])}),
}


@pytest.mark.parametrize("emission", EMISSIONS.values(), ids=EMISSIONS)
def test_averages_over_the_draws(emission):
    model = mk.HMM(*CHAIN, emission)
    x, posterior = model.sample(30, rng=0)[0], around(model)
    models = list(posterior)
    assert len(models) == len(posterior) == 10
    assert_allclose(posterior.smooth(x), np.mean([m.smooth(x) for m in models], 0))
    assert_allclose(posterior.filter(x, draws=2), (models[0].filter(x) + models[5].filter(x)) / 2)
    forecast, levels = posterior.forecast(x, 2), [0.1, 0.5, 0.9]
    futures = np.concatenate([m.forecast(x, 2).simulate(5000, rng=k) for k, m in enumerate(models)])
    mean = futures.mean(0)
    if isinstance(emission, mk.VonMises):
        mean = np.angle(np.exp(1j * futures).mean(0))
        futures = forecast.mean + (futures - forecast.mean + np.pi) % (2 * np.pi) - np.pi
    assert_allclose(forecast.mean, mean, atol=0.08)
    for level, quantile in zip(levels, forecast.quantile(levels), strict=True):
        assert ((futures < quantile).mean(0) < level + 0.01).all()
        assert ((futures <= quantile).mean(0) > level - 0.01).all()
    assert forecast.simulate(7, rng=0).shape == (7, *futures.shape[1:])


def test_forecasts_of_several_sequences_with_stays():
    model = mk.HMM(
        [0.5, 0.5], mk.SemiMarkov([[0, 1], [1, 0]], mk.Poisson([3, 5])), mk.Poisson([1, 6])
    )
    draws = {name: np.stack([[p.values] * 2]) for name, p in model._parameters().items()}
    data = mk.Sequences([[1, 0, 7], [5, 6]])
    found, expected = Posterior(model, draws).forecast(data, 3), model.forecast(data, 3)
    for name in ("mean", "state_probabilities", "time_left"):
        assert_allclose(getattr(found, name), getattr(expected, name))
    assert_allclose(found.quantile(0.7), expected.quantile(0.7))


def test_the_summary_the_mean_and_intervals():
    posterior = around(mk.HMM(*CHAIN, mk.Poisson([1, 6]), ["calm", "busy"]), (4, 500))
    rates = posterior.draws["emission.rates"]
    assert_allclose(posterior.model.emission.rates, rates.mean((0, 1)))
    expected = np.quantile(rates, [(1 - 0.9) / 2, (1 + 0.9) / 2], (0, 1), method="inverted_cdf")
    assert_allclose(posterior.interval(lambda model: model.emission.rates, 0.9), expected)
    row = posterior.coefficients(0.9).row(-1, named=True)
    assert (row["parameter"], row["entry"]) == ("emission.rates", "busy")
    assert_allclose([row["low"], row["high"]], expected[:, 1])
    assert f"{row['high']:.5g}" in posterior.summary(0.9).splitlines()[-1]
    assert "calm -> busy" in posterior.summary()
    assert pickle.loads(pickle.dumps(posterior)).summary() == posterior.summary()


def test_an_angle_near_the_cut_has_a_narrow_interval():
    posterior = around(mk.HMM(*CHAIN, EMISSIONS["angles"]), (2, 200))
    row = posterior.coefficients().filter(parameter="emission.means").row(0, named=True)
    assert_allclose([row["mean"], row["std_dev"]], [3.1, 0.1], atol=0.02)
    assert_allclose(posterior.model.emission.means[0], 3.1, atol=0.02)


def test_poor_chains_are_named_with_a_remedy():
    rates = np.random.default_rng(0).gamma(100, size=(4, 500, 1))
    apart = one_state(mk.Poisson([1]), rates=rates + 30 * np.arange(4)[:, None, None])
    with pytest.warns(mk.FitWarning) as caught:
        assert "Warning: the chains disagree about emission.rates[0]" in apart.summary()
    assert "raise draws" in str(caught[0].message)
    (note,) = one_state(mk.Poisson([1]), rates=rates[:1, :300]).notes
    assert "too few effective draws of emission.rates[0]" in note
    assert "too few draws" in one_state(mk.Poisson([1]), rates=rates[:, :2]).notes[0]


@pytest.mark.parametrize("emission", EMISSIONS.values(), ids=EMISSIONS)
def test_the_most_probable_number_of_states_is_reported(emission):
    numbers = 1 + (np.arange(40).reshape(2, 20) % 4 == 0)
    posterior = around(model := mk.HMM(*CHAIN, emission), (2, 20), n_states=numbers)
    assert posterior.n_states_probabilities == {1: 0.75, 2: 0.25}
    assert_allclose(posterior.model.transition, [[1]])
    name = list(posterior.draws)[-1]
    expected = posterior.draws[name][numbers == 1].mean(0)[:1]
    assert_allclose(posterior.model._parameters()[name].values, expected)
    assert np.isfinite(posterior.model.log_likelihood(model.sample(9, rng=0)[0]))
    with pytest.warns(mk.FitWarning):
        assert "75.0%" in posterior.summary()


def test_chains_with_different_numbers_of_states():
    numbers = np.repeat([[2], [2], [1]], 500, 1)
    posterior = around(mk.HMM(*CHAIN, mk.Poisson([1, 6])), (3, 500), n_states=numbers)
    assert "disagree about the number of states" in posterior.notes[0]


def test_draws_of_the_wrong_form():
    model = mk.HMM(*CHAIN, mk.Poisson([1, 6]))
    draws = around(model).draws
    with pytest.raises(ValueError, match="give just the parameters"):
        Posterior(model, {"initial": draws["initial"]})
    with pytest.raises(ValueError, match=r"'transition'\] has shape \(2, 5, 2\); give it shape"):
        Posterior(model, draws | {"transition": draws["initial"]})


def test_a_jump_that_cannot_happen_has_rate_zero():
    model = mk.HMM([1, 0], mk.ContinuousTransition([[0, 2], [0, 0]]), mk.Poisson([1, 6]))
    draws = {name: np.stack([[p.values] * 2]) for name, p in model._parameters().items()}
    posterior = Posterior(model, draws)
    assert_allclose(posterior.draws["transition.rates"][0, 0], [[0, 2], [0, 0]])
    assert_allclose(posterior.model.transition.rates, model.transition.rates)
