"""A transition in plain NumPy works with every algorithm."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm
from scipy.optimize import minimize
from scipy.special import softmax

import markovia as mk
from tests.engine.geometry import geometry
from tests.functional.plain import add, all_paths, recursion
from tests.transitions.continuous import Continuous

RATES = np.array([[0, 0.3], [0.5, 0]])
TRUTH = mk.HMM([0.6, 0.4], Continuous(RATES), mk.Gaussian([0, 2.5], [1, 1]))
TIMES = np.random.default_rng(0).exponential(0.7, (1500, 1))
X = TRUTH.sample(1500, covariates=TIMES, rng=0)[0]
DATA = mk.Sequences([X], covariates=[TIMES])


def log_matrices(rates, times):
    return np.log(expm((rates - np.diag(rates.sum(1))) * times.reshape(-1, 1, 1)))


def plain(rows):
    densities = TRUTH.emission.log_density(X[:rows])
    return np.log(TRUTH.initial), log_matrices(RATES, TIMES[:rows]), densities


@pytest.mark.parametrize("warmup", [None, 3])
def test_inference(warmup):
    expected = recursion(*plain(1500))
    with geometry(warmup, threads=2):
        assert TRUTH.log_likelihood(DATA) == pytest.approx(expected.score, 1e-12)
        assert TRUTH.viterbi(DATA).log_probability == pytest.approx(expected.best, 1e-12)
        calls = {"filter": "filtered", "smooth": "gamma", "forward": "alpha", "backward": "beta"}
        for call, name in calls.items():
            assert_allclose(getattr(TRUTH, call)(DATA), getattr(expected, name), 1e-10, 1e-12)
        assert_allclose(TRUTH.pairwise(DATA), expected.xi[1:], atol=1e-11)
        assert_allclose(TRUTH.expected_transitions(DATA), expected.xi.sum(0))


def test_paths_forecasts_and_the_long_run():
    head = mk.Sequences([X[:7]], covariates=[TIMES[:7]])
    paths, logs = all_paths(*plain(7))
    best = [path.log_probability for path in TRUTH.best_paths(head, 5)]
    assert_allclose(best, np.sort(logs)[::-1][:5])
    assert TRUTH.path_log_probability(paths[37], head) == pytest.approx(logs[37])
    drawn = TRUTH.sample_paths(head, 20_000, rng=0)
    assert_allclose(drawn.mean(0), softmax(logs) @ paths, atol=0.015)
    ahead = TRUTH.forecast(head, 2, covariates=[1.0, 0.5]).state_probabilities[-1]
    assert_allclose(ahead, TRUTH.filter(head)[-1] @ np.exp(log_matrices(RATES, np.array(1.5))[0]))
    assert_allclose(TRUTH.stationary(covariates=1.0), [5 / 8, 3 / 8])
    assert abs(TRUTH.residuals(DATA).std() - 1) < 0.05
    with pytest.raises(ValueError, match="needs the covariates of the rows to come"):
        TRUTH.forecast(head, 2)
    with pytest.raises(ValueError, match="Continuous needs covariates"):
        TRUTH.smooth(X)


@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
def test_paths_across_gaps_in_time():
    frame = pd.DataFrame({"t": [0, 1, 4, 5, 7], "x": X[:5], "dt": TIMES[:5, 0]})
    data = mk.Sequences.from_frame(frame, "x", time="t", step=1, covariates="dt")
    densities = TRUTH.emission.log_density(data.values)
    paths, logs = all_paths(np.log(TRUTH.initial), log_matrices(RATES, data.covariates), densities)
    seen = paths[:, frame.t]
    assert TRUTH.path_log_probability(seen[99], data) == pytest.approx(
        add(logs[(seen == seen[99]).all(1)])
    )
    assert TRUTH.best_paths(data, 1)[0].log_probability == pytest.approx(logs.max())


@pytest.fixture(scope="module")
def fit():
    return mk.fit(DATA, mk.Gaussian, 2, transition=Continuous, tol=1e-9)


def test_the_fit_and_its_errors_are_those_of_a_general_optimiser(fit):
    def cost(values):
        rates, means, variances = np.exp(values[:2]), values[2:4], np.exp(values[4:])
        fading, long_run = np.exp(-rates.sum() * TIMES)[..., None], rates[::-1] / rates.sum()
        matrices = np.log(fading * np.eye(2) + (1 - fading) * long_run)  # expm, for two states
        densities = mk.Gaussian(means, variances).log_density(X)
        return -mk.functional.log_likelihoods(np.log([0.5, 0.5]), matrices, densities)[0]

    best = minimize(cost, [-1, -1, 0, 2.5, 0, 0], tol=1e-4)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-5)
    assert fit.n_parameters == 6
    assert (np.diff(fit.history) > -1e-9).all()
    steps = 1e-3 * np.eye(6)
    hessian = [
        [sum(a * b * cost(best.x + a * u + b * v) for a in (1, -1) for b in (1, -1)) for u in steps]
        for v in steps
    ]
    sizes, errors = (
        np.sqrt(np.linalg.inv(np.array(hessian) / 4e-6).diagonal()),
        fit.standard_errors(),
    )
    rates = np.exp(best.x[:2]) * sizes[:2]
    assert_allclose(errors["transition.rates"], [[0, rates[0]], [rates[1], 0]], 2e-3)
    assert_allclose(errors["emission.means"], sizes[2:4], 2e-3)
    assert "0 -> 1" in fit.summary()


def test_other_ways_to_ask_for_the_fit(fit):
    for options in ({"transition": Continuous(RATES / 9)}, {"start": TRUTH}):
        found = mk.fit(DATA, mk.Gaussian, **options)
        assert found.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-3)
    held = mk.baum_welch(TRUTH, DATA, fixed=["transition"], max_iter=2)
    assert held.model.transition is TRUTH.transition
    backwards = mk.fit(DATA, start=fit.model._reordered(np.array([1, 0])), order_by="mean").model
    assert_allclose(backwards.transition.rates, fit.model.transition.rates, 1e-2)


def test_a_guess_at_the_states_axes_is_checked():
    class Flat(Continuous):
        parameters = ("flat",)

        def __init__(self, flat):
            self.flat = np.ravel(flat)
            super().__init__(self.flat.reshape(2, 2))

    start = mk.HMM([0.5, 0.5], Flat(RATES), mk.Gaussian([2.5, 0], [1, 1]))
    with pytest.raises(ValueError, match=r"Flat\.reordered does not just permute the states"):
        mk.fit(DATA, start=start, order_by="mean", max_iter=1)
    found = mk.fit(DATA, mk.Gaussian, transition=Flat(RATES))
    assert found.model.log_likelihood(DATA) == pytest.approx(found.log_likelihood)
    assert "transition.flat" in found.summary()


def test_saving(tmp_path):
    mk.save(TRUTH, path := tmp_path / "model.json")
    for model in (mk.load(path, transitions=[Continuous]), pickle.loads(pickle.dumps(TRUTH))):
        assert model.log_likelihood(DATA) == TRUTH.log_likelihood(DATA)
    with pytest.raises(ValueError, match=r"'Continuous'.*transitions=\["):
        mk.load(path)


def test_a_listed_minus_infinity_is_saved_and_is_no_estimate(tmp_path):
    class InLogs(Continuous):
        parameters = ("logs",)

        def __init__(self, logs):
            self.logs = np.asarray(logs)
            super().__init__(np.exp(self.logs))

    transition = InLogs([[-np.inf, -1], [-2, -np.inf]])
    mk.save(mk.HMM(TRUTH.initial, transition, TRUTH.emission), path := tmp_path / "model.json")
    assert_array_equal(mk.load(path, transitions=[InLogs]).transition.logs, transition.logs)
    assert transition.n_parameters == 2


def test_streams():
    stream, decoder, states = mk.OnlineFilter(TRUTH), mk.OnlineViterbi(TRUTH), []
    beliefs = [stream.update(X[t], covariates=TIMES[t]) for t in range(5)]
    beliefs = np.vstack([*beliefs, stream.extend(X[5:], covariates=TIMES[5:])])
    assert_allclose(beliefs, TRUTH.filter(DATA), atol=1e-12)
    assert stream.log_likelihood == pytest.approx(TRUTH.log_likelihood(DATA), 1e-12)
    for rows in np.split(np.arange(1500), [1, 2, 40]):
        states.append(decoder.extend(X[rows], covariates=TIMES[rows]))
    assert_array_equal(np.concatenate([*states, decoder.finish()]), TRUTH.viterbi(DATA).states)


def test_weights_above_one_in_a_stream():
    class Tripled(Continuous):
        def log_matrices(self, covariates):
            return super().log_matrices(covariates) + np.log(3)

    stream = mk.OnlineFilter(mk.HMM(TRUTH.initial, Tripled(RATES), TRUTH.emission))
    for rows in np.split(np.arange(1500), [1, 2, 1400]):
        stream.extend(X[rows], covariates=TIMES[rows])
    assert stream.log_likelihood == pytest.approx(TRUTH.log_likelihood(DATA) + 1499 * np.log(3))


def test_online_learning():
    times = np.random.default_rng(1).exponential(0.7, (40_000, 1))
    learner = mk.OnlineLearner(
        mk.HMM([0.5, 0.5], Continuous(RATES.T / 3), mk.Gaussian([0.5, 2], [2, 2]))
    )
    learner.extend(TRUTH.sample(len(times), covariates=times, rng=1)[0], covariates=times)
    assert_allclose(learner.model.transition.rates, RATES, 0.15)


def assert_same_answers(data):
    assert_allclose(TRUTH.smooth(data), TRUTH.smooth(DATA), atol=1e-11)
    assert_array_equal(TRUTH.viterbi(data).states, TRUTH.viterbi(DATA).states)
    ours, theirs = (mk.baum_welch(TRUTH, given, max_iter=3) for given in (data, DATA))
    assert_allclose(ours.history, theirs.history, 1e-11)
    assert_allclose(ours.model.transition.rates, theirs.model.transition.rates, 1e-9)


def test_a_mapped_file(tmp_path, monkeypatch):
    for name, value in {"stored.LARGE": 0, "blocks.MARGIN": 8, "blocks.ENTRIES": 1000}.items():
        monkeypatch.setattr(f"markovia.sequences.{name}", value)
    np.save(tmp_path / "x.npy", X)
    data = mk.Sequences([np.load(tmp_path / "x.npy", mmap_mode="r")], covariates=[TIMES])
    assert len(data.blocks(2)) > 3
    assert_same_answers(data)


def test_dask():
    frames = pytest.importorskip("dask.dataframe")
    frame = frames.from_pandas(pd.DataFrame({"x": X, "dt": TIMES[:, 0]}), npartitions=4)
    assert_same_answers(mk.distributed.from_dask(frame, "x", covariates="dt"))


@pytest.mark.parametrize(
    ("method", "broken", "message"),
    [
        ("log_matrices", lambda self, c: np.zeros((2, 2)), r"make it \(rows, K, K\)"),
        (
            "log_matrices",
            lambda self, c: np.full((len(c), 2, 2), np.nan),
            "nan for state 0 to 0 at row",
        ),
        ("statistics", lambda self, c, w: {"weight": w}, "sums over the rows"),
        ("updated", lambda self, s: None, "return a new transition"),
    ],
)
def test_mistakes_surface(method, broken, message):
    transition = type("Broken", (Continuous,), {method: broken})(RATES)
    with pytest.raises(ValueError, match=message):
        mk.baum_welch(mk.HMM(TRUTH.initial, transition, TRUTH.emission), DATA)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stay": 20}, "stay cannot reach into Continuous"),
        ({"topology": "left-right"}, "topology cannot reach into this Continuous"),
        ({"stationary": True}, "stationary does not go with"),
    ],
)
def test_options_that_cannot_reach_it_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mk.fit(DATA, mk.Gaussian, 2, transition=Continuous, **options)


def test_an_override_of_the_logit_is_not_ignored():
    class Halved(mk.LogitTransition):
        def log_matrices(self, covariates):
            return super().log_matrices(covariates / 2)

    slopes = np.array([[[0], [1]], [[-1], [0]]])
    ours, theirs = Halved(np.eye(2) - 1, slopes), mk.LogitTransition(np.eye(2) - 1, slopes / 2)
    scores = [
        mk.HMM(TRUTH.initial, each, TRUTH.emission).log_likelihood(DATA) for each in (ours, theirs)
    ]
    assert scores[0] == pytest.approx(scores[1])
