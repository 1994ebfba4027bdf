import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import markovia as mk
from markovia.learning.uncertainty.bootstrap import simulated
from markovia.learning.uncertainty.information import flat_parameters
from tests.reference import maximum

TRUTH = mk.HMM([2 / 3, 1 / 3], [[0.9, 0.1], [0.2, 0.8]], mk.Poisson([2, 7]))
COUNTS = TRUTH.sample(600, rng=0)[0]


@pytest.fixture(scope="module")
def fit():
    return maximum(COUNTS, mk.Poisson, 2, stationary=True)


def test_the_covariance_inverts_second_differences(fit):
    def score(p):
        moves = [[1 - p[0], p[0]], [p[1], 1 - p[1]]]
        return mk.HMM(p[1::-1] / p[:2].sum(), moves, mk.Poisson(p[2:])).log_likelihood(COUNTS)

    best = np.append(fit.model.transition[[0, 1], [1, 0]], fit.model.emission.rates)
    steps, signs = 1e-4 * np.eye(4), [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [
        [sum(s * t * score(best + s * a + t * b) for s, t in signs) / 4e-8 for a in steps]
        for b in steps
    ]
    found = fit.covariance()
    assert_allclose(found, np.linalg.inv(-np.array(hessian)), 2e-3)
    names = "transition[0 -> 1]", "transition[1 -> 0]", "emission.rates[0]", "emission.rates[1]"
    assert found.names == pickle.loads(pickle.dumps(found)).names == names
    assert type(found[1:]) is type(found * 2) is np.ndarray

    loadings = fit._information.linearised(flat_parameters).loadings
    everything, places = loadings @ loadings.T, [3, 4, 6, 7]
    assert_array_equal(flat_parameters(fit.model)[places], best)
    assert_allclose(everything[np.ix_(places, places)], found)
    assert_allclose(pickle.loads(pickle.dumps(fit)).covariance(), found)


def test_what_is_shared_or_symmetric_appears_once_and_what_is_fixed_not_at_all():
    emission = mk.Gaussian([[0, 0], [3, 3]], covariances=[[1, 0.3], [0.3, 1]])
    truth = mk.HMM(TRUTH.initial, TRUTH.transition, emission, columns=["a", "b"])
    fixed = {"emission.means": [True, False]}
    fit = mk.fit(truth.sample(300, rng=0)[0], start=truth, fixed=fixed)
    names = fit.covariance().names
    assert len(names) == fit.n_parameters == 7
    assert names[2:4] == ("emission.means[1, a]", "emission.means[1, b]")
    assert names[4:] == tuple(f"emission.covariances[{e}]" for e in ("a, a", "b, a", "b, b"))
    low, high = fit.interval(lambda model: model.emission.means, draws=64)
    assert_array_equal([low[0], high[0]], 0)


def test_the_table_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    z = rng.normal(size=80)
    y = 1 + 0.2 * z + rng.normal(size=80)
    table = mk.fit(mk.Sequences([y], covariates=[z]), mk.Regression, 1).coefficients(0.9)
    _, slope, variance = table.to_dicts()
    line = stats.linregress(z, y)
    law = stats.norm(line.slope, line.stderr * np.sqrt(78 / 80))
    found = [slope[name] for name in ("estimate", "std_error", "low", "high", "p_value")]
    assert_allclose(found, [law.mean(), law.std(), *law.interval(0.9), 2 * law.cdf(0)], 1e-3)
    assert variance["p_value"] is None
    assert variance["low"] * variance["high"] == pytest.approx(variance["estimate"] ** 2)


def test_intervals_of_parameters_agree_with_the_table(fit):
    table = fit.coefficients().filter(parameter="transition")
    low, high = fit.interval(lambda model: model.transition)
    assert_allclose([low.ravel(), high.ravel()], [table["low"], table["high"]], 0.01)


def test_an_interval_stays_in_its_functions_range_and_repeats():
    fit = mk.fit(COUNTS[:60], start=TRUTH)
    for function in (lambda m: m.stationary()[0], lambda m: (m.transition[0, 1] - 0.1) ** 2):
        low, high = fit.interval(function, 0.99, draws=512)
        assert 0 <= low < high <= 1
        assert (low, high) == fit.interval(function, 0.99, draws=512)


@pytest.mark.parametrize("pseudocount", [0, None])
def test_an_estimate_on_a_boundary_has_no_interval(pseudocount):
    fit = mk.fit(
        [0, 1] * 20 + [900, 910] * 20, mk.Poisson, 2, stationary=False, pseudocount=pseudocount
    )
    low, _ = fit.interval(lambda m: [*m.transition[[0, 1], [1, 0]], m.emission.rates[0]], draws=64)
    assert np.isnan(low).tolist() == [False, True, False]
    assert np.isnan(fit.covariance().diagonal()).tolist() == [True, False, True, False, False]


def test_intervals_cover_the_truth():
    def values(model):
        rates = model.emission.rates
        return np.array([*rates, rates[1] / rates[0], *(1 / (1 - model.transition.diagonal()))])

    hits = []
    for seed in range(120):
        fit = mk.fit(TRUTH.sample(500, rng=seed)[0], start=TRUTH)
        low, high = fit.interval(values, draws=128, rng=seed)
        hits.append((low <= values(TRUTH)) & (values(TRUTH) <= high))
    assert 0.92 <= np.mean(hits) <= 0.98


def test_the_bootstrap_agrees_where_the_data_are_many(fit):
    found = fit.bootstrap(100)
    for name, errors in fit.standard_errors().items():
        assert_allclose(found.standard_errors()[name], errors, 0.25)
    ends = [each.interval(lambda model: model.emission.rates) for each in (found, fit)]
    assert_allclose(*ends, 0.04)
    assert_array_equal(fit.bootstrap(2).models[1].transition, found.models[1].transition)


def test_the_bootstrap_keeps_what_is_fixed():
    fit = mk.fit(COUNTS, start=TRUTH, fixed={"emission.rates": [True, False]})
    errors = fit.bootstrap(5).standard_errors()["emission.rates"]
    assert errors[0] == 0 < errors[1]


def test_simulated_data_keep_lengths_covariates_and_gaps():
    z = np.linspace(0, 1, 300)
    data = mk.Sequences.from_lengths(
        np.where(np.arange(300) % 7, 0, np.nan), [3] * 100, covariates=z
    )
    model = mk.HMM([1, 0], [[0, 1], [0, 1]], mk.Regression([0, 10], [1, -1], 1e-12))
    copy = simulated(model, data, np.random.default_rng(0))
    assert_allclose(copy.values, np.where(np.arange(300) % 3, 10 - z, z) + data.values, atol=1e-4)
    assert_array_equal(copy.bounds, data.bounds)

    letters = mk.fit(
        mk.Sequences([[*"abba", None, *"baab"]] * 9), mk.Categorical.family(order=1), 1
    )
    assert letters.bootstrap(3).standard_errors()["emission.probabilities"].all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.interval(np.mean, 95), "level is 95"),
        (lambda fit: fit.interval("transition"), "give a function"),
        (lambda fit: fit.interval(lambda model: model.emission), "a number or an array"),
        (lambda fit: fit.interval(np.mean, draws=10), "too few"),
        (lambda fit: fit.bootstrap(1), "n is 1"),
    ],
)
def test_bad_input(fit, call, message):
    with pytest.raises(ValueError, match=message):
        call(fit)
