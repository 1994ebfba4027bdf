import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import markovia as mk
from tests import reference

MOVES = np.array([[0.9, 0.1], [0.3, 0.7]])
COUNTS = [1, 0, 3, 9, 12]


def model_of(emission, transition=MOVES):
    return mk.HMM([0.6, 0.4], transition, emission)


class Laplace(mk.Emission):
    def __init__(self, centres):
        self.law = stats.laplace(centres)

    def log_density(self, x, covariates=None):
        assert not np.isnan(x).any()
        return -np.abs(x[:, None] - self.law.mean()) - np.log(2)

    def sample(self, states, covariates, rng):
        return rng.laplace(self.law.mean()[states])

    statistics = updated = None


class LaplaceWithCdf(Laplace):
    def cdf(self, x, covariates=None):
        assert not np.isnan(x).any()
        return self.law.cdf(x[:, None])


def test_state_probabilities_carry_the_filter_on():
    model = model_of(mk.Poisson([2, 10]))
    last = reference.solve(model, COUNTS).filtered[-1].astype(float)
    expected = np.array([last @ np.linalg.matrix_power(MOVES, h) for h in range(1, 6)])
    forecast = pickle.loads(pickle.dumps(model.forecast(COUNTS, 5)))
    assert_allclose(forecast.state_probabilities, expected)
    assert_allclose(forecast.mean, expected @ [2, 10])
    assert_allclose(model.forecast(COUNTS, 10**5).state_probabilities[-1], [0.75, 0.25], 1e-14)


def test_probability_is_a_ratio_of_likelihoods():
    model = model_of(mk.Categorical([[0.8, 0.2], [0.1, 0.9]], symbols=["dry", "wet"]))
    past = ["dry", None, "wet"]
    longer = [model.log_likelihood([*past, *[None] * h, "wet"]) for h in range(3)]
    forecast = model.forecast(past, 3)
    assert_allclose(
        forecast.probability("wet"), np.exp(longer) / np.exp(model.log_likelihood(past))
    )
    assert_allclose(forecast.probability(["dry", "wet"]).sum(1), 1)
    with pytest.raises(ValueError, match="Categorical has no mean; use the forecast's probability"):
        forecast.mean  # noqa: B018
    with pytest.raises(ValueError, match="Categorical has no cdf"):
        forecast.quantile(0.5)


@pytest.mark.parametrize(
    ("emission", "law"),
    [
        (mk.Poisson([0.2, 40]), stats.poisson([0.2, 40])),
        (mk.Binomial([0.1, 0.95], 12), stats.binom(12, [0.1, 0.95])),
    ],
)
def test_quantiles_of_counts(emission, law):
    forecast, levels = model_of(emission).forecast(COUNTS, 4), [1e-9, 0.05, 0.5, 0.9, 1 - 1e-9]
    cdf = law.cdf(np.arange(200)[:, None]) @ forecast.state_probabilities.T
    assert_array_equal(forecast.quantile(levels), [(cdf >= q).argmax(0) for q in levels])
    masses = law.pmf(np.arange(13)[:, None]) @ forecast.state_probabilities.T
    assert_allclose(forecast.probability(range(13)), masses.T)


@pytest.mark.parametrize(
    ("emission", "law"),
    [
        (mk.Gaussian([0, 9], [1, 4]), stats.norm([0, 9], [1, 2])),
        (mk.Gaussian([0, -1e-20], [1e-40, 1e-40]), stats.norm([0, -1e-20], 1e-20)),
        (LaplaceWithCdf([0, 9]), stats.laplace([0, 9])),
    ],
)
def test_quantiles_invert_the_mixture(emission, law):
    model = model_of(emission)
    forecast = model.forecast(model.sample(5, rng=0)[0], 3)
    for q in (1e-30, 0.025, 0.5, 0.999):
        reached = law.cdf(forecast.quantile(q)[:, None]) * forecast.state_probabilities
        assert_allclose(reached.sum(1), q, 1e-10)


def test_columns_of_different_kinds():
    gamma = mk.Gamma.from_dict({name: [1.0, 1.0] for name in mk.Gamma.parameters})
    steps = mk.ZeroInflated([0.2, 0.2], gamma)
    model = model_of(mk.Independent({"step": steps, "turn": mk.VonMises([3.0, -3.0], [5, 5])}))
    frame = pd.DataFrame({"turn": [3.0, np.nan], "step": [0.0, 1.0]})
    forecast = model.forecast(frame, 2)
    direction = np.angle(forecast.state_probabilities @ np.exp([3j, -3j]))
    assert_allclose(forecast.mean, np.column_stack([[0.8, 0.8], direction]))
    low, middle, high = forecast.quantile([0.1, 0.6, 0.9999])
    assert_array_equal(low[:, 0], 0)
    assert_allclose(middle[:, 0], np.log(2))
    assert (low[:, 1] < direction).all()
    assert ((direction + 1.5 < high[:, 1]) & (high[:, 1] < direction + np.pi)).all()
    assert_allclose(forecast.probability([0, np.nan]), 0.2)
    assert_allclose(forecast.probability(frame)[:, 1], 0.8 / np.e)


def test_covariates_drive_the_steps_to_come():
    slopes = np.array([[0, 1.0], [-2, 0]])[..., None]
    logit = mk.LogitTransition([[0, -1], [-1, 0]], slopes, covariates=["temp"])
    model = model_of(mk.Poisson([2, 10]), logit)
    frame = pd.DataFrame({"n": [*COUNTS, None, None], "temp": np.linspace(-1, 2, 7)})
    forecast = model.forecast(frame[:5], 2, covariates=frame[5:])
    assert_allclose(forecast.state_probabilities, model.filter(frame)[5:])
    with pytest.raises(ValueError, match=r"\['temp'\].*covariates="):
        model.forecast(frame[:5], 2)


def test_the_forecast_follows_the_latest_time():
    model = model_of(mk.Poisson([2, 10]))
    frame = pd.DataFrame({"n": COUNTS, "t": range(5)})[::-1]
    shuffled = mk.Sequences.from_frame(frame, "n", time="t")
    assert_allclose(model.forecast(shuffled, 2).mean, model.forecast(COUNTS, 2).mean)


def test_refusals():
    model = model_of(mk.Poisson([2, 10]))
    with pytest.raises(ValueError, match="steps is 0"):
        model.forecast(COUNTS, 0)
    with pytest.raises(ValueError, match="fewer steps"):
        model.forecast(COUNTS, 10**13)
    with pytest.raises(ValueError, match=r"q is 95\.0"):
        model.forecast(COUNTS, 1).quantile(95)
    with pytest.raises(mk.ImpossibleDataError):
        model_of(mk.Poisson([0, 0])).forecast(COUNTS, 1)
    with pytest.raises(ValueError, match="Laplace has no cdf"):
        model_of(Laplace([0, 1])).forecast([0.5], 1).quantile(0.5)


def test_a_regression_takes_the_covariates_of_each_step():
    model = model_of(mk.Regression([0, 5], [1, -2], [1, 4], covariates=["x"]))
    past = pd.DataFrame({"y": [0.5, 4.0], "x": [1.0, 0.0]})
    forecast = model.forecast(past, 2, covariates={"x": [1, 100]})
    law, weights = stats.norm([[1, 3], [100, -195]], [1, 2]), forecast.state_probabilities
    assert_allclose(forecast.mean, (weights * law.mean()).sum(1))
    assert_allclose((weights * law.cdf(forecast.quantile(0.1)[:, None])).sum(1), 0.1)
    assert_allclose(forecast.probability(99), (weights * law.pdf(99)).sum(1))


def test_an_autoregression_agrees_with_simulating_it_forwards():
    slopes = np.array([[0.9, -0.3, 1], [-0.5, 0.2, 0]])
    logit = mk.LogitTransition([[0, -1], [-1, 0]], [[[0], [1]], [[-1], [0]]], covariates=["x"])
    model = model_of(mk.Autoregressive([0, 3], slopes, [1, 0.25], covariates=["x"]), logit)
    past, ahead = pd.DataFrame({"y": [0, 1, 4, -2.0], "x": 0.5}), [1, -1, 0, 2, 0]
    forecast = model.forecast(past, 5, covariates={"x": ahead})
    rng, n = np.random.default_rng(0), 200_000
    states, lags = (rng.random(n) < model.filter(past)[-1, 1]) * 1, np.tile([-2.0, 4], (n, 1))
    quantiles, densities = forecast.quantile([0.05, 0.7]), forecast.probability(1.0)
    for step, x in enumerate(ahead):
        states = (rng.random(n) < logit.matrices([x])[0, states, 1]) * 1
        centres = 3 * states + (slopes[states, :2] * lags).sum(1) + slopes[states, 2] * x
        law = stats.norm(centres, 1 - states / 2)
        assert forecast.mean[step] == pytest.approx(centres.mean(), abs=0.03)
        assert_allclose(law.cdf(quantiles[:, step, None]).mean(1), [0.05, 0.7], atol=0.004)
        assert densities[step] == pytest.approx(law.pdf(1.0).mean(), abs=0.002)
        lags = np.column_stack([law.rvs(random_state=rng), lags[:, 0]])


def test_an_autoregression_far_ahead_and_among_other_columns():
    emission = mk.Autoregressive([1, 1], [0.5, 0.5], 1.0)
    far = model_of(emission).forecast([0, 0], 40)
    assert_allclose(far.mean, 2 - 0.5 ** np.arange(40))
    spread = np.sqrt(np.cumsum(0.25 ** np.arange(40)))
    assert_allclose(far.quantile(0.05), stats.norm.ppf(0.05, far.mean, spread))
    with pytest.raises(ValueError, match="some are missing"):
        model_of(emission).forecast([0, 1, None], 1).quantile(0.5)
    both, past = (
        model_of(mk.Independent([emission, mk.Poisson([3, 3])])),
        np.array([[0, 1], [4, 2]]),
    )
    assert_allclose(both.forecast(past, 1).quantile(0.5), [[3, 3]])
    assert_allclose(both.forecast(past, 1).probability([3, None]), stats.norm.pdf(0))
    assert_allclose(both.forecast(past, 2).quantile(0.5), [[3, 3], [2.5, 3]])
    exact = stats.norm.pdf(3, [3, 2.5], [1, 1.25**0.5]) * stats.poisson.pmf(2, 3)
    assert_allclose(both.forecast(past, 2).probability([3, 2]), exact, 0.02)
    with pytest.raises(ValueError, match="sequence 'b', of which some are missing"):
        model_of(emission).forecast(mk.Sequences({"a": [0, 1], "b": [0, None]}), 1).simulate(1)


def test_an_autoregression_goes_on_by_simulation_where_paths_are_too_many():
    model = model_of(mk.Autoregressive([0, 3], [[0.9, -0.3], [0.5, 0.2]], [1, 0.25]))
    forecast = model.forecast([0, 1, 4, -2.0], 22)
    futures = forecast.simulate(100_000, rng=0)
    assert_allclose(futures.mean(0), forecast.mean, atol=0.05)
    assert_allclose((futures <= forecast.quantile(0.1)).mean(0), 0.1, atol=0.005)
    assert_allclose((abs(futures - 1) < 0.2).mean(0) / 0.4, forecast.probability(1.0), atol=0.01)


def test_a_vector_autoregression():
    rng = np.random.default_rng(0)
    slopes, noise = rng.normal(0, 0.35, (2, 2, 5)), [[[1, 0.8], [0.8, 1]], [[2, -1], [-1, 1]]]
    emission = mk.Autoregressive([[0, 1], [2, -1]], slopes, noise, covariates=["x"])
    model = model_of(emission)
    past = pd.DataFrame(rng.normal(size=(6, 3)), columns=["a", "b", "x"])
    forecast = model.forecast(past, 4, covariates={"x": [1, -1, 0, 2]})
    futures = forecast.simulate(100_000, rng=0)
    assert_allclose(futures.mean(0), forecast.mean, atol=0.03)
    assert_allclose((futures <= forecast.quantile(0.2)).mean(0), 0.2, atol=0.005)
    near = (abs(futures - [0.5, 0]) < 0.25).all(2).mean(0) * 4
    assert_allclose(forecast.probability([0.5, 0]), near, atol=0.006)
    near = (abs(futures[..., 1]) < 0.25).mean(0) * 2
    assert_allclose(forecast.probability([None, 0]), near, atol=0.01)


def test_futures_are_joint():
    model = model_of(mk.Categorical([[0.9, 0.1], [0.2, 0.8]], symbols=["a", "b"]))
    futures = model.forecast(["b", "b"], 3).simulate(50_000, rng=0)
    for future in itertools.product("ab", repeat=3):
        exact = np.exp(model.log_likelihood(["b", "b", *future]) - model.log_likelihood(["b", "b"]))
        assert (futures == future).all(1).mean() == pytest.approx(exact, abs=0.006)


def test_a_column_of_symbols_leaves_the_others_their_forecasts():
    counts, symbols = mk.Poisson([2, 10]), mk.Categorical([[0.5, 0.5]] * 2, symbols=["a", "b"])
    frame = pd.DataFrame({"s": list("abbab"), "n": COUNTS})
    mixed, alone = model_of(mk.Independent({"s": symbols, "n": counts})), model_of(counts)
    for ask in (
        lambda model, data: model.forecast(data, 3).mean,
        lambda model, data: model.forecast(data, 3).quantile([0.1, 0.9]),
        lambda model, data: model.predict(data).quantile(0.5),
        lambda model, data: model.residuals(data),
    ):
        found = ask(mixed, frame)
        assert np.isnan(found[..., 0]).all()
        assert_allclose(found[..., 1], ask(alone, COUNTS))
    futures = mixed.forecast(frame, 3).simulate(50, rng=0)
    assert futures.shape == (50, 3, 2)
    assert set(futures[..., 0].ravel()) == {"a", "b"}


@pytest.mark.parametrize("form", ["dict", "list", "array", "names", "frame", "sequences"])
def test_many_sequences_each_with_its_covariates(form):
    logit = mk.LogitTransition([[0, -1], [-1, 0]], [[[0], [1]], [[-1], [0]]], covariates=["x"])
    emission = mk.Autoregressive([0, 3], [[0.9, 1], [-0.5, 0]], [1, 0.25], covariates=["x"])
    model = model_of(emission, logit)
    frame = pd.DataFrame({"id": list("pqpqq"), "y": COUNTS, "x": np.linspace(-1, 1, 5)})
    data = mk.Sequences.from_frame(frame, "y", by="id", covariates="x")
    coming = {"q": np.array([0, 2, -1.0]), "p": np.array([1, 1, 3.0])}
    table = np.array([coming["p"], coming["q"]])
    given = {
        "dict": coming,
        "list": list(table),
        "array": table[..., None],
        "names": {"x": table},
        "frame": pd.DataFrame({"id": list("qqqppp"), "x": table[::-1].ravel()}),
        "sequences": mk.Sequences(coming),
    }[form]
    together = model.forecast(data, 3, covariates=given)
    for number, key in enumerate("pq"):
        alone = model.forecast(data[key], 3, covariates={"x": coming[key]})
        assert_allclose(together.state_probabilities[number], alone.state_probabilities)
        assert_allclose(together.mean[number], alone.mean)
        assert_allclose(together.quantile([0.1, 0.8])[:, number], alone.quantile([0.1, 0.8]))
        assert_allclose(together.probability([0, 1])[number], alone.probability([0, 1]))
    assert_allclose(together.simulate(20_000, rng=0).mean(0), together.mean, atol=0.15)
    same = model.forecast(data, 3, covariates={"x": coming["q"]})
    assert_allclose(same.mean[1], together.mean[1])
    with pytest.raises(ValueError, match="none for sequence 'p'"):
        model.forecast(data, 3, covariates={"q": coming["q"]})
