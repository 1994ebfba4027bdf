"""`sample_posterior` against closed forms, quadrature, and its own general step."""

import itertools
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import markovia as mk
from benchmarks import calibration
from benchmarks.bayes import separated
from markovia.datasets import MemoryDataset
from markovia.learning.bayes.diagnostics import effective_size
from markovia.learning.bayes.labels import keeps_form
from tests.engine.geometry import geometry

MOVES = [[0.9, 0.1], [0.2, 0.8]]
COUNTS = mk.HMM([0.5, 0.5], MOVES, mk.Poisson([2, 9]))
X = COUNTS.sample(150, rng=0)[0]
SHORT = {"draws": 150, "chains": 1, "warmup": 60, "restarts": 0}


def alone(emission):
    return mk.HMM([1], [[1]], emission)


def assert_follows(draws, distribution, every=1):
    assert stats.kstest(draws.ravel()[::every], distribution.cdf).pvalue > 0.001


def entries(posterior):
    arrays = [a.reshape(*a.shape[:2], -1) for a in posterior.draws.values()]
    return np.moveaxis(np.concatenate(arrays, 2), 2, 0)


def assert_same_posterior(first, second):
    for one, two in zip(entries(first), entries(second), strict=True):
        if np.ptp(one) < 1e-12:
            assert_allclose(two, one.flat[0])
            continue
        error = one.std() * np.sqrt(1 / effective_size(one) + 1 / effective_size(two))
        assert abs(one.mean() - two.mean()) < 4 * error
        assert abs(one.std() - two.std()) < 6 * error


@pytest.mark.parametrize(
    ("family", "name", "prior", "exact"),
    [
        (mk.Poisson, "rates", stats.gamma(2, scale=0.5), stats.gamma(12, scale=1 / 7)),
        (mk.Exponential, "rates", stats.gamma(2, scale=0.5), stats.gamma(7, scale=1 / 12)),
        (mk.Binomial.family(trials=6), "probabilities", stats.beta(2, 3), stats.beta(12, 23)),
    ],
)
def test_one_state_has_its_closed_form(family, name, prior, exact):
    found = mk.sample_posterior([1, 0, 4, None, 2, 3], family, 1, {f"emission.{name}": prior})
    assert_follows(found.draws[f"emission.{name}"], exact)


def test_one_categorical_state_has_its_closed_form():
    prior = {"emission.probabilities": stats.dirichlet([0.3, 1, 2])}
    family = mk.Categorical.family(symbols="abc")
    draws = mk.sample_posterior(list("bcbbc"), family, 1, prior).draws["emission.probabilities"]
    assert_follows(draws[..., 0], stats.beta(0.3, 8))
    assert_follows(draws[..., 1], stats.beta(4, 4.3))


def test_one_gaussian_state_has_its_closed_forms():
    x, start = np.array([0.3, 1.9, -0.4, 2.6]), alone(mk.Gaussian([1], [2]))
    prior = {"emission.means": stats.norm(3, 1), "emission.variances": stats.invgamma(2, scale=3)}
    found = mk.sample_posterior(x, prior=prior, start=start, fixed="emission.variances")
    assert_follows(found.draws["emission.means"], stats.norm((3 + x.sum() / 2) / 3, 3**-0.5))
    found = mk.sample_posterior(x, prior=prior, start=start, fixed="emission.means")
    exact = stats.invgamma(4, scale=3 + ((x - 1) ** 2).sum() / 2)
    assert_follows(found.draws["emission.variances"], exact)
    assert (found.draws["emission.means"] == 1).all()


def test_one_state_with_a_full_covariance_has_its_closed_forms():
    spread, scale = np.array([[2, 1], [1, 3.0]]), np.array([[1, -0.5], [-0.5, 2]])
    start = alone(mk.Gaussian([[0, 0]], covariances=[spread]))
    x, axis = start.sample(6, rng=0)[0], np.array([1, -2])
    prior = {
        "emission.means": stats.multivariate_normal([1, 2], scale),
        "emission.covariances": stats.invwishart(4, scale),
    }
    found = mk.sample_posterior(x, prior=prior, start=start, fixed="emission.covariances")
    covariance = np.linalg.inv(np.linalg.inv(scale) + 6 * np.linalg.inv(spread))
    mean = covariance @ (np.linalg.solve(scale, [1, 2]) + np.linalg.solve(spread, x.sum(0)))
    exact = stats.norm(axis @ mean, np.sqrt(axis @ covariance @ axis))
    assert_follows(found.draws["emission.means"] @ axis, exact)
    found = mk.sample_posterior(x, prior=prior, start=start, fixed="emission.means")
    exact = stats.invgamma(9 / 2, scale=axis @ (scale + x.T @ x) @ axis / 2)
    assert_follows(found.draws["emission.covariances"] @ axis @ axis, exact)


def test_the_general_step_has_the_closed_form_too():
    prior = {"emission.rates": stats.chi2(4)}  # a gamma by another name
    found = mk.sample_posterior([1, 0, 4, 2, 3], mk.Poisson, 1, prior, chains=1)
    assert_follows(found.draws["emission.rates"], stats.gamma(12, scale=1 / 5.5), 2)


def test_a_prior_that_rules_out_the_fit_still_holds():
    prior = {"emission.means": stats.uniform(2, 1)}
    start, x = alone(mk.Gaussian([0], [4])), [0.5, 1.5, 0.2, 1.8]
    found = mk.sample_posterior(x, prior=prior, start=start, fixed="emission.variances", chains=1)
    assert_follows(found.draws["emission.means"], stats.truncnorm(1, 2, 1), 2)


def test_a_stationary_start_against_quadrature():
    x, grid = [9, 2, 1, 3], (np.arange(30) + 0.5) / 30
    pairs = np.array([*itertools.product(grid, grid)])
    models = (
        mk.HMM([b / (a + b), a / (a + b)], [[1 - a, a], [b, 1 - b]], COUNTS.emission)
        for a, b in pairs
    )
    weights = np.exp([model.log_likelihood(x) for model in models])
    draws = mk.sample_posterior(x, start=COUNTS, fixed="emission").draws
    leaving = draws["transition"][..., [0, 1], [1, 0]]
    assert_allclose(leaving.mean((0, 1)), weights @ pairs / weights.sum(), atol=0.015)
    assert_allclose(draws["initial"][..., 0], leaving[..., 1] / leaving.sum(-1))


MEANS = [[0, 0], [5, 3]]
MIXED = {0: mk.Categorical([[0.8, 0.2], [0.3, 0.7]]), 1: mk.Poisson([1, 20])}


@pytest.mark.parametrize(
    ("emission", "fixed"),
    [
        (mk.Gaussian(MEANS, [1, 2]), ["initial", "transition"]),
        (mk.Gaussian(MEANS, covariances=[[1, 0.5], [0.5, 1]]), ["initial", "transition"]),
        (mk.Gaussian([0, 5], [1, 1], covariance="tied"), []),
        (mk.Independent(MIXED), ["initial"]),
    ],
    ids=["spherical", "tied matrix", "tied variance", "independent"],
)
def test_conjugate_updates_agree_with_the_general_step(emission, fixed):
    """Weights on the sequences, even of one, leave everything to the general step."""
    truth = mk.HMM([0.5, 0.5], MOVES, emission)
    parts = [truth.sample(12, rng=seed)[0] for seed in range(3)]
    options = {"start": truth, "fixed": fixed, "chains": 1}
    weighted = mk.Sequences([*parts, parts[0]], weights=[1, 1, 1, 0])
    general = mk.sample_posterior(weighted, draws=600, warmup=200, **options)
    assert_same_posterior(mk.sample_posterior(mk.Sequences(parts), **options), general)


@pytest.mark.parametrize("case", calibration.CASES, ids=lambda case: case.name)
def test_ranks_are_uniform(case):
    p_values = calibration.uniformity(case, 100 if case.share == 1 else 30)
    assert p_values.min() * len(p_values) > 0.005


@pytest.mark.parametrize("family", [mk.Poisson, mk.NegativeBinomial])
def test_log_likelihoods_are_those_of_the_draws(family):
    found = mk.sample_posterior(X, family, 2, **SHORT)
    assert_allclose(found.log_likelihoods[0], [model.log_likelihood(X) for model in found], 1e-10)


def test_neither_threads_nor_chunks_change_the_draws():
    x, found = COUNTS.sample(1500, rng=0)[0], []
    for setting in [(None, 1), (None, 3), (4, 3)]:
        with geometry(*setting):
            found.append(mk.sample_posterior(x, start=COUNTS, draws=20, warmup=5, thin=1).draws)
    for name, first in found[0].items():
        assert_array_equal(found[1][name], first)
        assert_allclose(found[2][name], first, 1e-9)
    assert len(np.unique(found[0]["emission.rates"][:, 0])) == 8


def test_labels_are_matched_where_chains_swap_them():
    x = [0, 1, 0, 7, 9]
    found = mk.sample_posterior(x, mk.Poisson, 2, draws=2000)
    rates = found.draws["emission.rates"]
    assert (rates[..., 0] < rates[..., 1]).mean(1).min() > 0.9
    scores = [model.log_likelihood(x) for model in itertools.islice(found, 200)]
    assert_allclose(found.log_likelihoods[0, :200], scores)


def test_priors_that_differ_by_state_name_the_states():
    prior = {"emission.rates": [stats.gamma(9), stats.gamma(2)]}
    rates = mk.sample_posterior(X, mk.Poisson, 2, prior).draws["emission.rates"]
    assert (rates[..., 0] > rates[..., 1]).all()


def test_known_states_give_the_closed_form():
    found = mk.sample_posterior(
        [1, 2, 9, 8, 7, 1], mk.Poisson, known_states=list("aabbba"), stationary=False
    )
    assert found.model.states == ("a", "b")
    assert_follows(found.draws["transition"][..., 1, 1], stats.beta(3, 2))
    assert_follows(found.draws["initial"][..., 0], stats.beta(2, 1))


def test_zeros_and_fixed_entries_stay():
    truth = mk.HMM(
        [1, 0, 0], [[0.9, 0.06, 0.04], [0, 0.9, 0.1], [0, 0, 1]], mk.Poisson([1, 30, 900])
    )
    parts = mk.Sequences([truth.sample(30, rng=seed)[0] for seed in range(8)])
    fixed = {"transition": np.eye(3) * [1, 0, 0] > 0, "emission.rates": [False, True, False]}
    draws = mk.sample_posterior(parts, start=truth, fixed=fixed, draws=100).draws
    assert (draws["transition"][..., truth.transition == 0] == 0).all()
    assert_allclose(draws["transition"].sum(-1), 1)
    assert (draws["transition"][..., 0, 0] == 0.9).all()
    assert draws["transition"][..., 0, 1].std() > 0.005
    assert (draws["emission.rates"][..., 1] == 30).all()


class Geometric(mk.Emission):
    parameters = ("chances",)

    def __init__(self, chances):
        self.chances = np.asarray(chances, float)

    def log_density(self, x, covariates=None):
        return np.log(self.chances) + (x[:, None] - 1) * np.log1p(-self.chances)

    def statistics(self, x, covariates, weights):
        return {"rows": weights.sum(0), "attempts": x @ weights}

    def updated(self, statistics):
        return Geometric(statistics["rows"] / statistics["attempts"])

    def sample(self, states, covariates, rng):
        return rng.geometric(self.chances[states])


def test_a_users_emission_has_its_closed_form():
    prior, start = {"emission.chances": stats.beta(2, 2)}, alone(Geometric([0.5]))
    found = mk.sample_posterior([1, 4, 2, 6], prior=prior, start=start, draws=400, chains=1)
    assert_follows(found.draws["emission.chances"], stats.beta(6, 11), 2)


def models_of_every_kind():
    rng = np.random.default_rng(0)
    z, counts = rng.normal(100, 2, (400, 1)), COUNTS.emission
    logit = mk.LogitTransition([[0, -52], [-2, 0]], [[[0], [0.5]], [[0], [0]]])
    driven = mk.HMM([0.5, 0.5], logit, counts)
    yield (
        "logit",
        driven,
        mk.Sequences([driven.sample(400, covariates=z, rng=0)[0]], covariates=[z]),
    )
    timed = mk.HMM([0.5, 0.5], mk.ContinuousTransition([[0, 0.2], [0.1, 0]]), counts)
    times = rng.exponential(size=400).cumsum()
    yield "time", timed, mk.Sequences([timed.sample(times=times, rng=0)[0]], time=[times])
    others = {
        "stays": (mk.SemiMarkov([[0, 1], [1, 0]], mk.Poisson([6, 3])), counts),
        "Student t": (MOVES, mk.StudentT([0, 8], [1, 2], [3, 3])),
        "angles": (MOVES, mk.VonMises([0, 3.1], [8, 8])),
        "part": (MOVES, mk.Independent([counts, mk.Gamma([2, 9], [1, 1])])),
    }
    for name, parts in others.items():
        model = mk.HMM([0.5, 0.5], *parts)
        yield name, model, model.sample(400, rng=0)[0]


@pytest.mark.parametrize("kind", ["logit", "time", "stays", "Student t", "angles", "part"])
def test_every_kind_of_model_scatters_as_theory_says(kind):
    """The log-likelihood lies about half the number of parameters below its maximum."""
    truth, data = next(rest for name, *rest in models_of_every_kind() if name == kind)
    best = mk.fit(data, start=truth)
    found = mk.sample_posterior(data, start=truth, **SHORT)
    shortfall = best.log_likelihood - found.log_likelihoods.mean()
    assert shortfall == pytest.approx(best.n_parameters / 2, rel=0.35)
    assert effective_size(found.log_likelihoods) > 15


@pytest.mark.parametrize(("states", "kind"), [(1, "Poisson"), (3, "Categorical"), (5, "Gaussian")])
def test_max_states_finds_the_number(states, kind):
    rng = np.random.default_rng(states)
    truth = alone(mk.Poisson([3])) if states == 1 else separated(states, kind, rng)
    x = truth.sample(800, rng=rng)[0]
    found = mk.sample_posterior(x, type(truth.emission), max_states=12, draws=300, chains=2)
    assert found.model.n_states == states
    assert_allclose(found.model.emission.sort_keys(), truth.emission.sort_keys(), atol=0.4)
    assert found.draws["transition"].shape == (2, 300, 12, 12)


def test_without_evidence_max_states_gives_back_its_prior():
    """Symbols of one kind say nothing, so the draws must be those of the prior itself."""
    rng, sizes = np.random.default_rng(0), []
    for _ in range(3000):
        shared, stickiness = rng.dirichlet(np.full(4, 0.3 / 4)) + 1e-9, rng.random()
        rows = [rng.dirichlet(4 * ((1 - stickiness) * shared + stickiness * e)) for e in np.eye(4)]
        path = [rng.choice(4, p=rng.dirichlet(4 * shared))]
        for _ in range(7):
            path.append(rng.choice(4, p=rows[path[-1]]))
        sizes.append(len(set(path)))
    found = mk.sample_posterior(["a"] * 8, max_states=4, draws=2000, thin=10).n_states
    shares = [np.bincount(np.ravel(each), minlength=5) / np.size(each) for each in (found, sizes)]
    assert_allclose(*shares, atol=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_states": 2, "max_states": 4}, "max_states does not go with n_states"),
        ({"max_states": 4, "topology": "left-right"}, "does not go with topology"),
        ({"max_states": 2, "prior": calibration.CHAIN}, "a prior on 'initial'"),
        ({"max_states": 2, "prior": {"emission.rates": stats.chi2(3)}}, "needs conjugate"),
        ({"max_states": 2, "prior": {"emission.rates": stats.gamma([1, 2])}}, "states apart"),
        ({"n_states": 2, "prior": calibration.CHAIN, "stationary": True}, "stationary ties"),
        ({"n_states": 2, "prior": {"rates": stats.gamma(2)}}, "choose from"),
        ({"n_states": 2, "draws": 0}, "draws is 0"),
        ({"n_states": 2, "draws": 10**13}, "fewer draws"),
        ({}, "n_states is None"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        mk.sample_posterior(X, mk.Poisson, **options)


def test_progress_is_shown(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    mk.sample_posterior(X, mk.Poisson, 2, draws=10, progress=True)
    assert "sampling" in capsys.readouterr().err


def test_ctrl_c_stops_all_chains(request):
    # A process that is started in the background ignores the signal.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    before = mk.sample_posterior(X, start=COUNTS, draws=5).log_likelihoods
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        mk.sample_posterior(X, start=COUNTS, thin=10**7)
    assert_array_equal(mk.sample_posterior(X, start=COUNTS, draws=5).log_likelihoods, before)


def test_only_orders_that_keep_the_form_are_taken():
    moves = np.kron(np.eye(2), MOVES)
    clusters = mk.HMM(np.ones(4) / 4, moves, mk.Poisson([1, 2, 3, 4]))
    tied = mk.HMM([0.2, 0.3, 0.5], np.eye(3) / 2 + 1 / 6, mk.Tied(COUNTS.emission, [0, 0, 1]))
    for model, kept, refused in [
        (clusters, [3, 2, 0, 1], [0, 2, 1, 3]),
        (tied, [1, 0, 2], [2, 0, 1]),
    ]:
        dataset = MemoryDataset(model, X)
        assert keeps_form(model, np.array(kept), dataset)
        assert not keeps_form(model, np.array(refused), dataset)


def test_slow_chains_are_thinned_by_default():
    x = mk.HMM([0.5, 0.5], MOVES, mk.Poisson([3, 7])).sample(200, rng=0)[0]
    plain, thinned = (mk.sample_posterior(x, mk.Poisson, 2, thin=n).draws for n in (1, None))
    sizes = [effective_size(each["emission.rates"]).min() for each in (plain, thinned)]
    assert sizes[1] > 1.5 * sizes[0]


STICKY = [0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]]


@pytest.mark.parametrize("size", [{"n_states": 2}, {"n_states": 3}, {"max_states": 6}], ids=str)
def test_a_wild_value_spoils_no_other_state(size):
    x = mk.HMM(*STICKY, mk.Gaussian([0, 5], [1, 1])).sample(600, rng=0)[0]
    x[100] = 1e6
    with pytest.warns(mk.FitWarning, match="row 100"):
        emission = mk.sample_posterior(x, mk.Gaussian, draws=200, **size).model.emission
    assert_allclose(emission.means[:2], [0, 5], atol=0.3)
    assert_allclose(emission.variances[:2], [1, 1], atol=0.3)


@pytest.mark.parametrize(
    ("emission", "name"),
    [
        (mk.Gaussian([0, 1e4], [1, 2]), "variances"),
        (mk.Gaussian([[0, 0], [1e4, 1]], covariances=[[[1, 0.6], [0.6, 1]]] * 2), "covariances"),
        (mk.Exponential([1e4, 1e-3]), "rates"),
    ],
)
def test_default_priors_stay_weak_when_states_lie_far_apart(emission, name):
    x = mk.HMM(*STICKY, emission).sample(900, rng=0)[0]
    found = mk.sample_posterior(x, type(emission), 2, draws=200).model.emission
    assert_allclose(getattr(found, name), getattr(emission, name), rtol=0.25)
