import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import markovia as mk
from tests.emissions.combining import reloaded
from tests.reference import maximum

EMISSION = mk.SwitchingMean([-1, 2], [[0.5, -0.2], [0.1, 0.3]], [0.5, 1.5])
MODEL = mk.HMM([0.3, 0.7], [[0.8, 0.2], [0.1, 0.9]], EMISSION, ["low", "high"])
LOGIT = mk.LogitTransition([[0, -1.5], [-2, 0]], [[[0], [1]], [[-0.5], [0]]])
DRIVEN = mk.HMM(MODEL.initial, LOGIT, EMISSION, MODEL.states)
Z = np.random.default_rng(0).normal(size=(400, 1))
Y, STATES = DRIVEN.sample(400, covariates=Z, rng=0)
PATHS = np.array([*itertools.product(range(2), repeat=8)])


def with_covariates(y):
    return mk.Sequences([y], covariates=[Z[: len(y)]])


def enumerated(model, y):
    """log P(path, y) for every path, from the model's equation."""
    matrices = LOGIT.log_matrices(Z[:8]) if model is DRIVEN else np.log([model.transition] * 8)
    logs = np.log(model.initial)[PATHS[:, 0]]
    logs += matrices[np.arange(1, 8), PATHS[:, :-1], PATHS[:, 1:]].sum(1)
    gaps = y - EMISSION.means[PATHS]
    for t in range(2, 8):
        expected = (EMISSION.coefficients[PATHS[:, t]] * gaps[:, [t - 1, t - 2]]).sum(1)
        deviations = np.sqrt(EMISSION.variances)[PATHS[:, t]]
        logs += np.nan_to_num(stats.norm.logpdf(gaps[:, t], expected, deviations))
    return logs


@pytest.mark.parametrize("model", [MODEL, DRIVEN])
@pytest.mark.parametrize("gap", [False, True])
def test_results_match_enumeration(model, gap):
    y = np.where(gap * (np.arange(8) == 3), np.nan, Y[:8])
    data, logs = with_covariates(y), enumerated(model, y)
    total, chances, ones = special.logsumexp(logs), special.softmax(logs), np.eye(2)[PATHS]
    assert model.log_likelihood(data) == pytest.approx(total)
    assert model.row_log_likelihoods(data).sum() == pytest.approx(total)
    assert_allclose(model.smooth(data), smoothed := np.tensordot(chances, ones, 1))
    assert_allclose(model.filter(data)[-1], smoothed[-1])
    assert_allclose(model.forward(data)[-1], np.log(smoothed[-1]) + total)
    pairs = np.einsum("n,nti,ntj->tij", chances, ones[:, :-1], ones[:, 1:])
    assert_allclose(model.pairwise(data), pairs)
    assert_allclose(model.expected_transitions(data), pairs.sum(0))
    path = model.viterbi(data)
    assert_array_equal(path.states, PATHS[logs.argmax()])
    assert path.log_probability == pytest.approx(logs.max())
    assert_allclose(model.sample_paths(data, 4000, rng=0).mean(0), smoothed[:, 1], atol=0.03)
    known = [None] * 5 + ["low", None, None]
    expected = special.logsumexp(logs[PATHS[:, 5] == 0])
    assert model.log_likelihood(data, known_states=known) == pytest.approx(expected)


def test_end_weights_match_enumeration():
    model = mk.HMM(MODEL.initial, MODEL.transition, EMISSION, final=[1, 0.2])
    logs = enumerated(MODEL, Y[:8]) + np.log([1, 0.2])[PATHS[:, -1]]
    assert model.log_likelihood(Y[:8]) == pytest.approx(special.logsumexp(logs))


@pytest.mark.parametrize("start", [MODEL, DRIVEN])
def test_a_fit_is_a_maximum_whose_curvature_gives_the_errors(start):
    data = with_covariates(Y) if start is DRIVEN else Y
    fit = maximum(data, start=start, fixed=["initial"], tol=1e-10)
    assert np.diff(fit.history).min() > -1e-9
    model, covariance = fit.model, fit.covariance()

    def score(offset):
        own, moves = model.emission, offset[:-8]
        if start is DRIVEN:
            apart = np.array([[0, 1], [1, 0]])
            intercepts = model.transition.intercepts + apart * moves[:2, None]
            slopes = model.transition.coefficients + (apart * moves[2:, None])[..., None]
            transition = mk.LogitTransition(intercepts, slopes)
        else:
            transition = model.transition + moves[:, None] * [[-1, 1], [1, -1]]
        means, lags, variances = np.split(offset[-8:], [2, 6])
        emission = mk.SwitchingMean(
            own.means + means, own.coefficients + lags.reshape(2, 2), own.variances + variances
        )
        return mk.HMM(model.initial, transition, emission).log_likelihood(data)

    for step in 0.01 * np.linalg.cholesky(covariance).T:
        assert score(step) == pytest.approx(score(-step), abs=1e-5)
        assert 2 * fit.log_likelihood - score(step) - score(-step) == pytest.approx(1e-4, 0.01)


def test_a_default_search_finds_the_truth():
    y = MODEL.sample(1500, rng=1)[0]
    family = mk.Autoregressive.family(order=2, switching=["mean", "coefficients", "variance"])
    fit = mk.fit(1e6 + y, family, 2)
    assert fit.log_likelihood > MODEL.log_likelihood(y)
    assert_allclose(fit.model.emission.means - 1e6, EMISSION.means, atol=0.2)
    assert (fit.n_rows, fit.n_parameters) == (1498, 10)
    assert "emission.means" in fit.summary()
    assert len(fit.bootstrap(2).models) == 2


def test_a_fixed_mean_stays():
    fit = mk.fit(Y, start=MODEL, fixed={"emission.means": [True, False]})
    assert (fit.model.emission.means == EMISSION.means).tolist() == [True, False]


def test_mapped_files_and_saved_models(tmp_path):
    np.save(tmp_path / "y.npy", Y)
    mapped, out = np.load(tmp_path / "y.npy", "r"), np.zeros((400, 2), np.float32)
    assert MODEL.smooth(mapped, out=out) is out
    assert_allclose(out, MODEL.smooth(Y), atol=1e-6)
    assert_array_equal(MODEL.viterbi(mapped, out=np.zeros(400, np.int8)), MODEL.viterbi(Y))
    assert_allclose(*(mk.baum_welch(MODEL, y, max_iter=3).history for y in (mapped, Y)))
    assert repr(reloaded(EMISSION, tmp_path)) == repr(EMISSION)


def test_the_expanded_model_streams():
    chain = MODEL.expanded()
    assert chain.states[1] == ("low", "low", "high")
    stream = mk.OnlineFilter(chain)
    assert_allclose(chain.by_group([stream.update(y) for y in Y[:9]]), MODEL.filter(Y[:9]))


@pytest.mark.parametrize("model", [MODEL, DRIVEN])
def test_forecasts_match_enumeration(model):
    now, chances = PATHS[:, 7], special.softmax(enumerated(model, np.append(Y[:7], np.nan)))
    gaps = Y[[6, 5]] - EMISSION.means[PATHS[:, [6, 5]]]
    mean = chances @ (EMISSION.means[now] + (EMISSION.coefficients[now] * gaps).sum(1))
    ahead = model.forecast(with_covariates(Y[:7]), 1, covariates=Z[7:8])
    for forecast in (ahead, model.predict(with_covariates(Y[:8]))):
        assert_allclose(forecast.state_probabilities[-1], np.bincount(now, chances))
        assert forecast.mean[-1] == pytest.approx(mean)
    assert ahead.simulate(4000, rng=0).mean() == pytest.approx(mean, abs=0.1)


def test_residuals_are_standard_normal():
    y = MODEL.sample(1000, rng=2)[0]
    assert stats.kstest(MODEL.residuals(y)[2:], "norm").pvalue > 0.01


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MODEL.backward(Y), "expanded"),
        (lambda: MODEL.best_paths(Y, 2), "expanded"),
        (lambda: MODEL.path_log_probability(STATES, Y), "expanded"),
        (lambda: mk.OnlineFilter(MODEL).update(1.0), "expanded"),
        (lambda: mk.OnlineViterbi(MODEL).update(1.0), "expanded"),
        (lambda: mk.OnlineLearner(MODEL).update(1.0), "expanded"),
        (lambda: EMISSION.log_density(Y), "expanded"),
        (lambda: mk.fit(Y, mk.Autoregressive.family(order=10, switching="mean"), 2), "limit"),
        (lambda: mk.fit(np.eye(4), mk.SwitchingMean, 2), "one column"),
        (lambda: mk.Autoregressive.family(switching="level"), "switching is 'level'"),
        (lambda: mk.Autoregressive.family(switching="mean", shared="variance"), "only one"),
    ],
)
def test_what_cannot_be_done_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
