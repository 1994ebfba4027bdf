"""`fit(prior=...)`, against closed forms and against an optimiser on SciPy's own densities."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import markovia as mk
from markovia.components.reparameterisation import Reparameterisation
from markovia.transitions.stationary import stationary

RNG = np.random.default_rng(0)
STATES = np.resize(np.repeat([0, 1, 0, 1], [14, 9, 6, 11]), 120)
X, NOISE = RNG.normal(size=(2, 120))
LEVELS = 4.0 * STATES + NOISE
PAIRS = np.column_stack([LEVELS, 0.5 * NOISE + X - STATES])
COUNTS = RNG.poisson(2 + 7 * STATES)
SYMBOLS = RNG.binomial(2, 0.15 + 0.7 * STATES)
POSITIVE = RNG.gamma(4, 1 + 5 * STATES)
SCALE = np.array([[4.0, 1.0], [1.0, 6.0]])


def frame(y, x=None, **options):
    table = pd.DataFrame({"y": y, "x": x, "id": np.arange(120) // 6})
    table["t"] = np.cumsum(0.5 + np.arange(120) % 3)
    return mk.Sequences.from_frame(table, "y", covariates=None if x is None else "x", **options)


def log_prior(prior, model):
    total, parameters = 0.0, model._parameters()
    for name, frozen in prior.items():
        values = parameters[name].values
        if hasattr(frozen, "dist"):
            total += frozen.logpdf(values)[
                ~np.broadcast_to(parameters[name].constant, values.shape)
            ].sum()
        elif isinstance(frozen, list):
            total += sum(each.logpdf(v).sum() for each, v in zip(frozen, values, strict=True))
        elif hasattr(frozen, "alpha"):
            total += special.xlogy(frozen.alpha - 1, values + (values == 0)).sum()
        else:
            total += sum(frozen.logpdf(cell) for cell in values)
    return total


def gain_of_an_optimiser(fit, data, prior):
    """How much higher it gets from the fit's estimate."""
    model, rules = fit.model, fit._rules
    parameters = model._parameters()
    free = {
        f"{part}.{name}".rstrip("."): mask & (part != "initial" or rules.start != "stationary")
        for part in model._components
        for name, mask in rules.free_in(part).items()
    }
    coordinates = Reparameterisation(parameters, free)

    def loss(offset):
        near = model._with_parameters(coordinates.moved(offset))
        if rules.start == "stationary":
            near = near._starting_from(stationary(near.transition))
        return -near.log_likelihood(data) - log_prior(prior, near)

    origin = np.zeros(coordinates.size)
    bounds = [(-0.5, 0.5)] * coordinates.size
    found = optimize.minimize(loss, origin, bounds=bounds, options={"maxiter": 6})
    return loss(origin) - found.fun


class Levels(mk.Emission):
    """A user's own Gaussian."""

    parameters = ("centres", "deviations")

    def __init__(self, centres, deviations):
        self.centres, self.deviations = np.asarray(centres), np.asarray(deviations)

    @classmethod
    def start(cls, data, n_states):
        return cls(np.ones(n_states), np.ones(n_states))

    def log_density(self, x, covariates=None):
        return -0.5 * ((x[:, None] - self.centres) / self.deviations) ** 2 - np.log(self.deviations)

    def statistics(self, x, covariates, weights):
        return {"n": weights.sum(0), "x": x @ weights, "xx": x**2 @ weights}

    def updated(self, statistics):
        centres = statistics["x"] / statistics["n"]
        return Levels(centres, np.sqrt(statistics["xx"] / statistics["n"] - centres**2))

    def sample(self, states, covariates, rng):
        return rng.normal(self.centres[states], self.deviations[states])


MEANS, VARIANCES = stats.norm(1, 0.4), stats.invgamma(6, scale=20)
CASES = {
    "counts": (
        COUNTS,
        mk.Poisson,
        {"emission.rates": stats.gamma(9, scale=0.3), "transition": stats.dirichlet([4, 4])},
        {},
    ),
    "start": (frame(COUNTS, by="id"), mk.Poisson, {"initial": stats.dirichlet([9, 2])}, {}),
    "log-normal rates": (COUNTS, mk.Poisson, {"emission.rates": stats.lognorm(0.1, scale=4)}, {}),
    "weights": (
        mk.Sequences([COUNTS[:50], COUNTS[50:]], weights=[3, 0.5]),
        mk.Poisson,
        {"emission.rates": stats.lognorm(0.1, scale=4)},
        {},
    ),
    "symbols": (
        SYMBOLS,
        mk.Categorical,
        {"emission.probabilities": stats.dirichlet([2, 5, 3])},
        {},
    ),
    "trials": (
        SYMBOLS,
        mk.Binomial.family(trials=2),
        {"emission.probabilities": stats.beta(9, 4)},
        {},
    ),
    "waits": (POSITIVE, mk.Exponential, {"emission.rates": stats.gamma(9, scale=0.02)}, {}),
    "normal": (LEVELS, mk.Gaussian, {"emission.means": MEANS, "emission.variances": VARIANCES}, {}),
    "tied": (
        LEVELS,
        mk.Gaussian.family(covariance="tied"),
        {"emission.means": stats.t(3, 1, 0.2), "emission.variances": VARIANCES},
        {},
    ),
    "spherical": (
        PAIRS,
        mk.Gaussian.family(covariance="spherical"),
        {"emission.means": stats.norm([1, 0], 0.4), "emission.variances": VARIANCES},
        {},
    ),
    "inverse Wishart": (
        PAIRS,
        mk.Gaussian,
        {
            "emission.means": stats.multivariate_normal([1, 0], SCALE / 20),
            "emission.covariances": stats.invwishart(8, SCALE),
        },
        {},
    ),
    "Wishart": (PAIRS, mk.Gaussian, {"emission.covariances": stats.wishart(30, SCALE / 50)}, {}),
    "shapes": (POSITIVE, mk.Gamma, {"emission.shapes": stats.gamma(80, scale=0.1)}, {}),
    "mixture": (
        LEVELS,
        mk.Mixture,
        {
            "emission.weights": stats.dirichlet([20, 20]),
            "emission.means": stats.norm(2, 2),
            "emission.variances": VARIANCES,
        },
        {},
    ),
    "zeros": (
        COUNTS * (X > -1),
        mk.ZeroInflated.family(mk.Poisson),
        {"emission.zero_probabilities": stats.beta(9, 9), "emission.rates": stats.gamma(9)},
        {},
    ),
    "formula": (
        frame(COUNTS, X),
        mk.Poisson.family(rates="~ x"),
        {"emission.rates.coefficients": stats.multivariate_normal([1, 0.3], SCALE / 300)},
        {},
    ),
    "logit far from zero": (
        frame(COUNTS, X + 500),
        mk.Poisson,
        {"transition.coefficients": stats.norm(1, 0.3)},
        {"transition": mk.LogitTransition.family("~ x")},
    ),
    "first state": (
        frame(COUNTS, X, by="id"),
        mk.Poisson,
        {"initial.coefficients": stats.norm(1, 0.3)},
        {"initial": "~ x"},
    ),
    "continuous time": (
        frame(COUNTS, time="t"),
        mk.Poisson,
        {"transition.rates": stats.gamma(20, scale=0.01)},
        {"transition": mk.ContinuousTransition.family()},
    ),
    "stays": (
        COUNTS,
        mk.Poisson,
        {"transition.durations.rates": stats.gamma(50, scale=0.1)},
        {"transition": mk.SemiMarkov.family(durations=mk.Poisson), "stationary": False},
    ),
    "ends": (
        frame(COUNTS, by="id"),
        mk.Poisson,
        {"transition": stats.dirichlet([3, 3, 9])},
        {"final": True},
    ),
    "a user's": (LEVELS + 0.5, Levels, {"emission.centres": stats.t(9, -2, 0.1)}, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_no_optimiser_finds_a_higher_posterior(case, monkeypatch):
    data, family, prior, options = CASES[case]
    start = mk.fit(data, family, 2, restarts=0, pseudocount=0, max_iter=5, **options).model
    options = {name: value for name, value in options.items() if name == "stationary"}
    runs = [
        mk.fit(data, start=start, prior=prior, pseudocount=0, max_iter=n, **options)
        for n in (0, 1, 2, 4, None)
    ]
    objectives = [fit.log_likelihood + log_prior(prior, fit.model) for fit in runs]
    assert np.diff(objectives).min() > -1e-9
    assert runs[-1].converged
    assert gain_of_an_optimiser(runs[-1], data, prior) < 2e-5


def test_one_state_has_the_closed_form_and_its_curvature():
    fit = mk.fit(COUNTS, mk.Poisson, 1, prior={"emission.rates": stats.gamma(200, scale=1 / 80)})
    events, rows = COUNTS.sum() + 199, len(COUNTS) + 80
    assert_allclose(fit.model.emission.rates, events / rows, 1e-12)
    assert_allclose(fit.standard_errors()["emission.rates"], np.sqrt(events) / rows, 1e-5)
    assert "mode, with priors on emission.rates" in str(fit.summary())
    assert pickle.loads(pickle.dumps(fit)).log_likelihood == fit.log_likelihood


def test_a_joint_prior_on_means_with_a_fixed_covariance():
    start = mk.HMM([1], [[1]], mk.Gaussian([[0, 0]], covariances=[SCALE]))
    before = np.array([[0.05, -0.04], [-0.04, 0.05]])
    prior = {"emission.means": stats.multivariate_normal([1, 2], before)}
    fit = mk.fit(PAIRS, start=start, fixed=["emission.covariances"], prior=prior)
    after = np.linalg.inv(np.linalg.inv(before) + len(PAIRS) * np.linalg.inv(SCALE))
    mean = after @ (np.linalg.solve(before, [1, 2]) + np.linalg.solve(SCALE, PAIRS.sum(0)))
    assert_allclose(fit.model.emission.means[0], mean)
    assert_allclose(fit.standard_errors()["emission.means"][0], after.diagonal() ** 0.5, 1e-5)


def test_a_pseudocount_is_a_dirichlet_prior():
    names = "initial", "transition", "emission.probabilities"
    data, prior = frame(SYMBOLS, by="id"), dict.fromkeys(names, stats.dirichlet([3]))
    named = mk.fit(data, mk.Categorical, 2, prior=prior, tol=1e-12)
    counted = mk.fit(data, mk.Categorical, 2, pseudocount=2, tol=1e-12)
    assert_allclose(named.model.transition, counted.model.transition, 1e-5)
    for name, errors in counted.standard_errors().items():
        assert_allclose(named.standard_errors()[name], errors, 1e-3)


@pytest.mark.parametrize(
    "each",
    [
        [stats.gamma(9), stats.gamma(2)],
        stats.lognorm(1, scale=[9, 2]),
        [stats.uniform(5, 15), stats.uniform(0, 5)],
        [None, stats.halfnorm(scale=2)],
    ],
)
def test_priors_that_differ_decide_the_order(each):
    fit = mk.fit(COUNTS, mk.Poisson, 2, prior={"emission.rates": each}, restarts=0)
    assert_allclose(fit.model.emission.rates, [9, 2], atol=0.7)
    assert all(m.emission.rates[0] > 5 for m in fit.bootstrap(2).models)


def test_a_prior_that_the_states_share_leaves_them_sorted():
    sticky = [stats.dirichlet([9, 1]), stats.dirichlet([1, 9])]
    for rng in range(4):
        fit = mk.fit(COUNTS, mk.Poisson, 2, prior={"transition": sticky}, restarts=0, rng=rng)
        assert np.diff(fit.model.emission.rates) > 0


def test_stored_data_give_the_same_mode(tmp_path):
    counts = np.resize(COUNTS, 150_000)
    np.save(tmp_path / "counts.npy", counts)
    start = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], mk.Poisson([2, 9]))
    prior = {"emission.rates": stats.lognorm(0.003, scale=[3, 8])}
    whole, stored = (
        mk.fit(data, start=start, prior=prior).model.emission.rates
        for data in (counts, np.load(tmp_path / "counts.npy", mmap_mode="r"))
    )
    assert_allclose(stored, whole, 1e-5)
    assert whole[0] > 2.3


def test_a_mode_on_the_edge_of_the_support():
    fit = mk.fit(COUNTS, mk.Poisson, 2, prior={"emission.rates": stats.uniform(0, 7)}, restarts=1)
    assert fit.model.emission.rates[1] == pytest.approx(7, 1e-4)
    assert "edge of its prior's support" in str(fit.summary())


@pytest.mark.parametrize("each", [stats.gamma(9, scale=0.3), stats.lognorm(0.1, scale=4)])
def test_fixed_entries_stay(each):
    start = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], mk.Poisson([1.5, 7]))
    prior, fixed = {"emission.rates": each}, {"emission.rates": [True, False]}
    fit = mk.fit(COUNTS, start=start, fixed=fixed, prior=prior, pseudocount=0)
    assert fit.model.emission.rates[0] == 1.5
    assert gain_of_an_optimiser(fit, COUNTS, prior) < 1e-5


def test_it_reaches_selection_and_each_series():
    prior = {"emission.rates": stats.gamma(1e7, scale=1e-6)}
    fits = [
        mk.select(COUNTS, mk.Poisson, [1], prior=prior).best,
        *mk.fit_each(frame(COUNTS, by="id"), mk.Poisson, 1, prior=prior).values(),
    ]
    assert_allclose([fit.model.emission.rates for fit in fits], 10, 1e-3)


@pytest.mark.parametrize("rates", [[9, 2], [2, 9]])
def test_backtests_and_clusters_keep_the_priors_order(rates):
    options = {
        "prior": {"emission.rates": stats.gamma(np.multiply(rates, 1e4), scale=1e-4)},
        "restarts": 0,
    }
    walk = mk.backtest(COUNTS, mk.Poisson, 2, window=60, every=30, **options)
    clustered = mk.fit(frame(COUNTS, by="id"), mk.Poisson, 1, clusters=2, **options)
    for fit in [*walk.fits, clustered]:
        assert_allclose(fit.model.emission.rates, rates, 0.02)


def test_the_curvature_of_a_prior_without_a_closed_form():
    prior = stats.lognorm(0.03, scale=4)
    fit = mk.fit(COUNTS, mk.Poisson, 1, prior={"emission.rates": prior}, tol=1e-10)
    rates = fit.model.emission.rates[0] + np.array([-1e-3, 0, 1e-3])
    logs = stats.poisson.logpmf(COUNTS[:, None], rates).sum(0) + prior.logpdf(rates)
    assert_allclose(logs[0], logs[2], 0, 1e-6)
    expected = 1e-3 / np.sqrt(-np.diff(logs, 2))
    assert_allclose(fit.standard_errors()["emission.rates"], expected, 1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": stats.gamma(2)}, "give a dict"),
        ({"prior": {"emission.means": stats.norm()}}, "choose from"),
        ({"prior": {"emission.rates": stats.gamma(0.5)}}, "no mode"),
        ({"prior": {"transition": stats.dirichlet([0.5, 2])}}, "no mode"),
        ({"prior": {"initial": stats.dirichlet([2, 2])}, "stationary": True}, "stationary"),
        ({"prior": {"emission.rates": stats.gamma([9, 2])}, "order_by": "mean"}, "order_by"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        mk.fit(COUNTS, mk.Poisson, 2, **options)
