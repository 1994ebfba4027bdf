"""The standard families against SciPy, and the promises that all of them make."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import markovia as mk
from markovia.components.parameter import Held
from markovia.testing import check_emission
from tests.reference import maximum

# Three states a family, which between them reach every branch of its kernels.
CASES = {
    "Bernoulli": (mk.Bernoulli([0.1, 0.5, 0.93]), stats.bernoulli),
    "Binomial": (mk.Binomial([0.1, 0.5, 0.93], 12), lambda p: stats.binom(12, p)),
    "Binomial, large": (mk.Binomial([0.002, 0.5, 0.99], 900), lambda p: stats.binom(900, p)),
    "Binomial, huge": (mk.Binomial([2e-4, 0.5, 0.51], 30_000), lambda p: stats.binom(30_000, p)),
    "Poisson": (mk.Poisson([0.4, 9, 260]), stats.poisson),
    "NegativeBinomial": (
        mk.NegativeBinomial([2, 30, 900], [0.6, 4, 25]),
        lambda mean, r: stats.nbinom(r, r / (r + mean)),
    ),
    "Exponential": (mk.Exponential([0.1, 2, 30]), lambda rate: stats.expon(0, 1 / rate)),
    "Gamma": (mk.Gamma([0.4, 5, 700], [2, 1, 0.05]), lambda a, scale: stats.gamma(a, 0, scale)),
    "LogNormal": (
        mk.LogNormal([-2, 0, 3], [1, 0.5, 0.1]),
        lambda location, scale: stats.lognorm(scale, 0, np.exp(location)),
    ),
    "Weibull": (
        mk.Weibull([0.7, 3, 300], [0.2, 4, 20]),
        lambda k, scale: stats.weibull_min(k, 0, scale),
    ),
    "Beta": (mk.Beta([0.5, 4, 600], [3, 4, 90]), stats.beta),
    "StudentT": (
        mk.StudentT([-9, 0, 8], [1, 0.5, 2], [2.5, 5, 9]),
        lambda location, scale, nu: stats.t(nu, location, scale),
    ),
    "VonMises": (
        mk.VonMises([-2, 0.5, 3], [0.7, 6, 45]),
        lambda mean, kappa: stats.vonmises(kappa, mean),
    ),
}
every_family = pytest.mark.parametrize(("emission", "peer"), CASES.values(), ids=CASES)
STATES = np.arange(1200) % 3
WEIGHTS = np.eye(3)[STATES]


def values_of(emission):
    return np.array([getattr(emission, name) for name in emission.parameters])


def rebuilt(emission, values):
    return type(emission)(
        **emission.to_dict() | dict(zip(emission.parameters, values, strict=True))
    )


def log_density(distribution, x):
    return (distribution.logpdf if hasattr(distribution.dist, "pdf") else distribution.logpmf)(x)


def step(emission, x, weights, held=()):
    masks = Held({name: np.ones(getattr(emission, name).shape, bool) for name in held})
    return emission._m_step(emission.statistics(x, None, weights)["sums"], masks)


def score(emission, x, weights):
    return (weights * np.where(weights > 0, emission.log_density(x), 0)).sum(0)


def test_every_family_has_a_case():
    covered = {type(emission).__name__ for emission, _ in CASES.values()} | {
        "Multinomial",
        "MultivariateT",
    }
    assert covered == set(mk.emissions.standard.__all__)


@every_family
def test_density_cdf_and_mean_match_scipy(emission, peer):
    x, reference = emission.sample(STATES[:301], None, 0), peer(*values_of(emission))
    with np.errstate(over="ignore"):
        assert_allclose(emission.log_density(x), log_density(reference, x[:, None]), 1e-10, 1e-10)
        origin = reference.cdf(-np.pi) if isinstance(emission, mk.VonMises) else 0
        assert_allclose(emission.cdf(x), reference.cdf(x[:, None]) - origin, atol=1e-12)
        below = reference.cdf(x[:, None] - (x.dtype.kind == "i")) - origin
    assert_allclose(emission.cdf_below(x), below, atol=1e-12)
    assert_allclose(emission.mean(), reference.mean(), 1e-9)


@every_family
def test_passes_check_emission(emission, peer):
    check_emission(emission, n_samples=1000)
    values = values_of(emission)
    check_emission(rebuilt(emission, np.stack([values, values[:, ::-1]], 2)), n_samples=500)


@every_family
def test_columns_are_independent_and_gaps_drop_out(emission, peer):
    values = values_of(emission)
    other, both = rebuilt(emission, values[:, ::-1]), np.stack([values, values[:, ::-1]], 2)
    both = rebuilt(emission, both)
    x = both.sample(STATES, None, 0).astype(float)
    x[np.random.default_rng(0).random(x.shape) < 0.3] = np.nan
    expected = emission.log_density(x[:, 0]) + other.log_density(x[:, 1])
    assert_allclose(both.log_density(x), expected, 1e-13)
    assert not both.log_density(x)[np.isnan(x).all(1)].any()
    assert_array_equal(np.isnan(both.cdf(x)[:, 0]), np.isnan(x))
    seen = ~np.isnan(x[:, 1])
    alone = step(other, x[seen, 1], WEIGHTS[seen])
    assert_allclose(values_of(step(both, x, WEIGHTS))[..., 1], values_of(alone), 1e-7)


@every_family
def test_updates_reach_the_maximum_likelihood(emission, peer):
    """With every choice of one parameter held, against SciPy's density and optimiser."""
    x, truth = emission.sample(STATES, None, 1), values_of(emission)
    names = emission.parameters
    for held in [(), *([name] for name in names if len(names) > 1)]:
        free = np.array([name not in held for name in names])
        found = rebuilt(emission, truth * 0.9)
        for _ in range(60):
            found = step(found, x, WEIGHTS, held)
        assert_array_equal(values_of(found)[~free], (truth * 0.9)[~free])
        for k, best in enumerate(values_of(found).T):
            # A Newton step on SciPy's likelihood would find nothing left to gain.
            def loss(offsets, k=k, best=best, free=free):
                moved = best.copy()
                moved[free] *= 1 + offsets
                return -log_density(peer(*moved), x[k == STATES]).sum()

            for h in np.eye(free.sum()) * 1e-5:
                low, middle, high = loss(-h), loss(0 * h), loss(h)
                assert (high - low) ** 2 / 8 < 1e-6 * (high + low - 2 * middle), (held, k)


@pytest.mark.parametrize(
    ("name", "fit"),
    [
        ("Gamma", lambda x: stats.gamma.fit(x, floc=0)[::2]),
        ("Beta", lambda x: stats.beta.fit(x, floc=0, fscale=1)[:2]),
        ("VonMises", lambda x: stats.vonmises.fit(x, fscale=1)[1::-1]),
        ("Weibull", lambda x: stats.weibull_min.fit(x, floc=0, optimizer=precise)[::2]),
        ("StudentT", lambda x: np.roll(stats.t.fit(x, 5, optimizer=precise), -1)),
        ("Exponential", lambda x: [1 / stats.expon.fit(x, floc=0)[1]]),
    ],
)
def test_fit_of_one_state_matches_scipy(name, fit):
    emission = CASES[name][0]
    x = emission.sample(np.ones(400, int), None, 2)
    found = mk.fit(x, type(emission), 1, tol=1e-11).model.emission
    assert_allclose(values_of(found)[:, 0], fit(x), 1e-5, 1e-7)


def precise(loss, start, args=(), disp=0):
    return optimize.fmin(loss, start, args, xtol=1e-9, ftol=1e-12, disp=0)


@every_family
def test_no_update_lowers_the_likelihood(emission, peer):
    """From far-off parameters, on few rows that the family fits badly, under uneven weights."""
    rng, names = np.random.default_rng(3), emission.parameters
    for _ in range(40):
        x = emission.sample(rng.integers(3, size=rng.integers(2, 40)), None, rng)
        weights = rng.random((len(x), 3)) ** rng.choice([1, 30])
        values = values_of(emission) * np.exp(rng.normal(0, 2, (len(names), 3)))
        for row, name in zip(values, names, strict=True):
            if name == "probabilities" or emission._domains[name] == "angle":
                row[:] = rng.random(3)
        current = rebuilt(emission, values)._for_learning(x[:, None] * 1.0)
        held = [name for name in names if rng.random() < 0.25]
        for _ in range(8):
            before, current = score(current, x, weights), step(current, x, weights, held)
            assert np.isfinite(values_of(current)).all()
            assert (score(current, x, weights) >= before - 1e-10 * (1 + abs(before))).all()


@every_family
def test_a_state_without_weight_keeps_its_parameters(emission, peer):
    found = step(emission, emission.sample(STATES[3:], None, 0), WEIGHTS[3:] * [1, 0, 1])
    assert_array_equal(values_of(found)[:, 1], values_of(emission)[:, 1])
    assert (values_of(found)[:, 0] != values_of(emission)[:, 0]).all()


@every_family
@pytest.mark.filterwarnings("ignore:.*only 2 distinct values")
def test_a_default_fit_does_as_well_as_one_from_the_truth(emission, peer):
    model = mk.HMM(np.ones(3) / 3, 0.91 * np.eye(3) + 0.03, emission)
    x = model.sample(900, rng=4)[0].astype(float)
    x[::17] = np.nan
    options = {"trials": emission.trials} if isinstance(emission, mk.Binomial) else {}
    fit = maximum(x, type(emission).family(**options), 3)
    assert fit.log_likelihood > maximum(x, start=model).log_likelihood - 1e-2
    assert fit.n_parameters == 8 + 3 * len(emission.parameters)
    assert (np.diff(fit.history) > -1e-8).all()


@pytest.mark.parametrize("emission", [e for e, _ in CASES.values() if len(e.parameters) > 1])
def test_fit_keeps_every_bit_of_a_fixed_parameter(emission):
    model = mk.HMM(np.ones(3) / 3, 0.91 * np.eye(3) + 0.03, emission)
    x = model.sample(300, rng=4)[0]
    for name in emission.parameters:
        found = mk.fit(x, start=model, fixed=[f"emission.{name}"], restarts=2).model.emission
        kept = (values_of(found) == values_of(emission)).all(1)
        assert kept.tolist() == [other == name for other in emission.parameters]


@every_family
def test_is_immutable_and_pickles(emission, peer):
    copy = pickle.loads(pickle.dumps(emission))
    assert repr(copy) == repr(emission)
    assert not getattr(copy, emission.parameters[0]).flags.writeable


@pytest.mark.parametrize("name", ["Gamma", "LogNormal", "Weibull", "Exponential", "StudentT"])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_a_change_of_units_changes_nothing(name, unit):
    emission = CASES[name][0]
    x = emission.sample(np.arange(300) // 30 % 2, None, 5)
    plain, scaled = (mk.fit(x * u, type(emission), 2).log_likelihood for u in (1, unit))
    assert scaled + len(x) * np.log(unit) == pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize(
    "start",
    [
        mk.Gamma([2, 900], [0.2, 0.5 / 900]),
        mk.LogNormal([-1, np.log(0.5)], [1, 0.01]),
        mk.Weibull([2, 90], [0.5, 0.5]),
        mk.Beta([2, 900], [2, 900]),
        mk.StudentT([0.4, 0.5], [0.3, 0.01], [5, 5]),
        mk.VonMises([0.4, 0.5], [5, 9000]),
        mk.Exponential([2, 900]),
    ],
    ids=lambda start: type(start).__name__,
)
def test_a_state_on_one_value_stops_at_the_floor_and_is_reported(start):
    x = np.random.default_rng(6).uniform(0.05, 0.95, 2000).round(4)
    x[100::50] = 0 if isinstance(start, mk.Exponential) else 0.5
    model = mk.HMM([0.5, 0.5], [[0.98, 0.02], [0.98, 0.02]], start)
    with pytest.warns(mk.FitWarning, match="collapse"):
        fit = maximum(x, start=model)
    assert (np.diff(fit.history) > -1e-8).all()
    assert fit.model.emission.log_density(x[100:101])[0, 1] < 16


@pytest.mark.parametrize("name", ["Gamma", "LogNormal", "Weibull", "Beta", "StudentT", "VonMises"])
def test_narrow_states_far_apart_are_fitted_truly(name):
    states = np.arange(400) // 50 % 2
    x = np.array([0.2, 0.7])[states] + 1e-7 * np.random.default_rng(7).standard_normal(400)
    fit = mk.fit(x, getattr(mk, name), 2)
    # A Weibull is skewed however narrow it is, which costs it 0.08 a row.
    assert fit.log_likelihood > mk.fit(x, mk.Gaussian, 2).log_likelihood - (
        50 if name == "Weibull" else 0.01
    )


@pytest.mark.parametrize("name", ["Gamma", "LogNormal", "Weibull", "Beta", "StudentT", "VonMises"])
def test_a_constant_column_is_remarked_on(name):
    x = np.c_[np.random.default_rng(8).uniform(0.1, 0.9, 60), np.full(60, 0.3)]
    with pytest.warns(mk.FitWarning, match="is constant"):
        assert np.isfinite(mk.fit(x, getattr(mk, name), 1).log_likelihood)


def test_limiting_cases_converge():
    rng = np.random.default_rng(9)
    counts, flat = rng.binomial(20, 0.4, 500), rng.random(500)
    for x, family, limit in (
        (counts, mk.NegativeBinomial, mk.Poisson),
        (flat, mk.StudentT, mk.Gaussian),
    ):
        fit = mk.fit(x, family, 1)
        assert fit.converged
        assert fit.n_iter < 100
        assert fit.log_likelihood == pytest.approx(mk.fit(x, limit, 1).log_likelihood, abs=1e-3)


@pytest.mark.parametrize(
    ("emission", "x", "expected"),
    [
        (mk.Bernoulli([0, 1]), [True, False], [[-np.inf, 0], [0, -np.inf]]),
        (mk.Binomial([0, 1], 999), [0, 5, 999], [[0, -np.inf], [-np.inf] * 2, [-np.inf, 0]]),
        (mk.Poisson([0]), [0, 1, 999], [[0], [-np.inf], [-np.inf]]),
        (mk.NegativeBinomial([0], [2]), [0, 1, 999], [[0], [-np.inf], [-np.inf]]),
        (mk.VonMises([1], [0]), [-3, 6], [[-np.log(2 * np.pi)]] * 2),
    ],
)
def test_parameters_on_a_boundary(emission, x, expected):
    assert_allclose(emission.log_density(x), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("Bernoulli", 2, "0 or 1"),
        ("Binomial", 13, "cannot exceed trials, which is 12"),
        ("Poisson", -1, "whole number"),
        ("NegativeBinomial", 0.5, "whole number"),
        ("Exponential", -1, "0 or more"),
        ("Gamma", 0, "ZeroInflated"),
        ("LogNormal", -1, "positive"),
        ("Weibull", 0, "positive"),
        ("Beta", 1, "lies inside"),
        ("StudentT", np.inf, "finite"),
        ("VonMises", 90, "np.radians"),
    ],
)
def test_a_value_outside_the_support_is_named(name, value, remedy):
    emission = CASES[name][0]
    x = np.r_[emission.sample(STATES[:4], None, 0), value]
    for call in (emission.log_density, emission.cdf, lambda x: mk.fit(x, emission)):
        with pytest.raises(ValueError, match=f"row 4.*{remedy}"):
            call(x)
    if name != "Binomial":
        with pytest.raises(ValueError, match=f"row 4.*{remedy}"):
            mk.fit(x, type(emission), 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mk.Gamma([1, 0], [1, 1]), r"shapes\[1\] is 0.0; it must be positive"),
        (lambda: mk.Gamma([1, 1], [[1, 1]]), r"scales has shape \(1, 2\).*shapes, \(2,\)"),
        (lambda: mk.Bernoulli([1.5]), "between 0 and 1"),
        (lambda: mk.Poisson([-1]), "cannot be negative"),
        (lambda: mk.VonMises([180], [1]), "radians"),
        (lambda: mk.Binomial([0.5], 2.5), "trials is 2.5"),
        (lambda: mk.Binomial([0.5, 0.5], [3, 4]), "trials has shape"),
        (lambda: mk.fit([1, 2, 3], mk.Binomial, 1), r"family\(trials="),
    ],
)
def test_bad_parameters_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_each_column_may_have_its_own_trials():
    emission = mk.Binomial([[0.2, 0.4, 0.9], [0.7, 0.5, 0.1]], [1, 7, 400])
    x = emission.sample(STATES[:50] % 2, None, 0)
    expected = stats.binom.logpmf(x[:, None], [1, 7, 400], emission.probabilities).sum(2)
    assert_allclose(emission.log_density(x), expected, 1e-12)
    check_emission(emission, n_samples=1000)


def test_importing_markovia_leaves_scipys_functions_unloaded():
    code = "import sys, markovia; sys.exit(bool({'scipy.special', 'scipy.stats'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
