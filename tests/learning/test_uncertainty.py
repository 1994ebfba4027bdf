import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import markovia as mk
from tests.reference import maximum

MOVES = np.array([[0.9, 0.1], [0.2, 0.8]])
NORMAL = mk.HMM([0.5, 0.5], MOVES, mk.Gaussian([0, 2.5], [1, 2]))
X, STATES = NORMAL.sample(600, rng=0)


def by_differences(log_likelihood, estimate, step=1e-4):
    """Standard errors from second differences of a function of the free parameters."""
    estimate = np.concatenate([np.ravel(part) for part in estimate])
    steps = step * np.eye(len(estimate))
    hessian = [
        [
            sum(s * t * log_likelihood(estimate + s * a + t * b) for s in (1, -1) for t in (1, -1))
            for a in steps
        ]
        for b in steps
    ]
    return np.sqrt(np.linalg.inv(-np.array(hessian) / (4 * step**2)).diagonal())


def matrix(p):
    return np.array([[1 - p[0], p[0]], [p[1], 1 - p[1]]])


def assert_errors(fit, build, picks, data, prior=lambda model: 0):
    """`picks` gives the free parameters from arrays by name; `build` makes a model of them."""

    def objective(p):
        return build(p).log_likelihood(data) + prior(build(p))

    found = np.concatenate([np.ravel(part) for part in picks(fit.standard_errors())])
    assert_allclose(found, by_differences(objective, picks(fit.model._attributes())), 1e-3)


def moves_of(arrays):
    return arrays["transition"][[0, 1], [1, 0]]


def test_many_sequences_with_missing_rows():
    data = mk.Sequences.from_lengths(np.where(np.arange(600) % 7, X, np.nan), [20] * 30)
    assert_errors(
        mk.baum_welch(NORMAL, data, tol=1e-10),
        lambda p: mk.HMM([p[0], 1 - p[0]], matrix(p[1:]), mk.Gaussian(p[3:5], p[5:])),
        lambda a: [a["initial"][0], moves_of(a), a["emission.means"], a["emission.variances"]],
        data,
    )


def test_tied_covariances_with_missing_entries():
    truth = mk.HMM(
        [0.5, 0.5], MOVES, mk.Gaussian([[0, 0], [2, 1]], covariances=[[1, 0.6], [0.6, 2]])
    )
    x = truth.sample(400, rng=1)[0]
    x[::5, 0] = x[::7, 1] = np.nan
    fit = mk.baum_welch(truth, x, fixed=["initial"], tol=1e-10)
    assert_errors(
        fit,
        lambda p: mk.HMM(
            [0.5, 0.5], matrix(p), mk.Gaussian(p[2:6].reshape(2, 2), None, p[[[6, 7], [7, 8]]])
        ),
        lambda a: [moves_of(a), a["emission.means"], a["emission.covariances"][np.tril_indices(2)]],
        x,
    )
    assert_array_equal(fit.standard_errors()["initial"], 0)


def test_symbols_with_pseudocounts():
    truth = mk.HMM([0.5, 0.5], MOVES, mk.Categorical([[0.8, 0.1, 0.1], [0.1, 0.3, 0.6]]))
    x = truth.sample(500, rng=2)[0]

    def build(p):
        rows = p[2:].reshape(2, 2)
        return mk.HMM([0.5, 0.5], matrix(p), mk.Categorical(np.c_[rows, 1 - rows.sum(1)]))

    assert_errors(
        mk.fit(x, start=truth, fixed=["initial"], pseudocount=2, tol=1e-10),
        build,
        lambda a: [moves_of(a), a["emission.probabilities"][:, :2]],
        x,
        lambda m: 2 * (np.log(m.transition).sum() + np.log(m.emission.probabilities).sum()),
    )


def test_mixtures():
    def build(p):
        emission = mk.Mixture(np.c_[p[2:4], 1 - p[2:4]], mk.Poisson(p[4:]))
        return mk.HMM([0.5, 0.5], matrix(p), emission)

    truth = build(np.array([0.1, 0.2, 0.3, 0.6, 1, 6, 12, 25]))
    x = truth.sample(800, rng=3)[0]
    fit = mk.fit(x, start=truth, fixed=["initial"], tol=1e-10)
    assert_errors(
        fit, build, lambda a: [moves_of(a), a["emission.weights"][:, 0], a["emission.rates"]], x
    )
    assert fit.standard_errors()["emission.rates"].shape == (2, 2)
    assert "1, component 0" in fit.summary()


def driven(p):
    logit = mk.LogitTransition([[0, p[0]], [p[1], 0]], [[[0], [p[2]]], [[p[3]], [0]]])
    return mk.HMM([0.5, 0.5], logit, mk.Regression(p[4:6], p[6:8], p[8]))


def driven_fit(scale=1.0, offset=0.0):
    p, z = np.array([-2, -1.5, 1, -1, 0, 3, 1, -0.5, 1]), np.random.default_rng(4).normal(size=600)
    y = driven(p).sample(600, covariates=z, rng=5)[0]
    p[[2, 3, 6, 7]] /= scale
    p[[0, 1, 4, 5]] -= offset * p[[2, 3, 6, 7]]
    data = mk.Sequences([y], covariates=[scale * z + offset])
    return mk.fit(data, start=driven(p), fixed=["initial"], tol=1e-10), data


def test_covariates_in_both_parts():
    fit, data = driven_fit()
    off = [0, 1], [1, 0]
    assert_errors(
        fit,
        driven,
        lambda a: [
            *(a[f"transition.{name}"][off] for name in ("intercepts", "coefficients")),
            *(a[f"emission.{name}"] for name in ("intercepts", "coefficients")),
            a["emission.variances"][0],
        ],
        data,
    )
    assert_array_equal(fit.standard_errors()["transition.intercepts"].diagonal(), 0)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e3, 1.7e9)])
def test_units_and_offsets_of_covariates_do_not_matter(scale, offset):
    plain, other = driven_fit()[0].standard_errors(), driven_fit(scale, offset)[0].standard_errors()
    for part in ("transition", "emission"):
        assert_allclose(scale * other[f"{part}.coefficients"], plain[f"{part}.coefficients"], 1e-3)
        assert np.isfinite(other[f"{part}.intercepts"]).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-90, 0), (1e90, 0), (1, 1e9)])
def test_units_and_offsets_of_the_data_do_not_matter(scale, offset):
    plain = mk.baum_welch(NORMAL, X).standard_errors()
    emission = mk.Gaussian(scale * np.array([0, 2.5]) + offset, [scale**2, 2 * scale**2])
    other = mk.baum_welch(mk.HMM([0.5, 0.5], MOVES, emission), scale * X + offset).standard_errors()
    for name, power in {"transition": 0, "emission.means": 1, "emission.variances": 2}.items():
        assert_allclose(other[name] / scale**power, plain[name], 1e-3)


@pytest.mark.parametrize(
    ("dropped", "covariates", "expected"),
    [
        (0, [], [0.0103988, 0.0268469, 0.1767083, 0.299988, 0.4251764]),
        (1, ["lag"], [0.1202612, 0.049592, 0.2886672, 0.1183837, 0.0337236, 0.0185031, 0.0496059]),
        (
            4,
            ["lag", "ogap", "inf"],
            [
                *(0.0929919, 0.0641181, 0.137389, 0.127923),
                *(0.0333235, 0.0270852, 0.0294113, 0.0240137, 0.0408056, 0.0297351, 0.0348823),
            ],
        ),
    ],
)
def test_federal_funds_match_statsmodels(shared, dropped, covariates, expected):
    """The figures are `MarkovRegression(...).fit().bse`, in its order."""
    frame = pd.read_csv(shared("data/fedfunds.csv"))
    frame = frame.assign(lag=frame["fedfunds"].shift())[dropped:][["fedfunds", *covariates]]
    family = mk.Regression.family(covariates=covariates, shared=["variance"])
    family = family if covariates else mk.Gaussian.family(covariance="tied")
    errors = mk.fit(frame, family, 2, stationary=True).standard_errors()
    _, moves, *means, variances = errors.values()
    found = np.concatenate([moves[:, 0], *(part.T.ravel() for part in means), variances[0].ravel()])
    assert_allclose(found, expected, 2e-3)


def test_known_states_give_the_textbook_errors():
    fit = maximum(X, mk.Gaussian, known_states=STATES)
    errors, variances = fit.standard_errors(), fit.model.emission.variances
    assert_allclose(errors["emission.means"], np.sqrt(variances / np.bincount(STATES)), 1e-5)
    assert_allclose(
        errors["emission.variances"], variances * np.sqrt(2 / np.bincount(STATES)), 1e-5
    )
    binomial = np.sqrt(fit.model.transition.prod(1) / np.bincount(STATES[:-1]))
    assert_allclose(errors["transition"], np.c_[binomial, binomial], 1e-5)
    assert np.isnan(errors["initial"]).all()


@pytest.mark.parametrize("shape", [0.3, 1e6])
def test_parameters_that_trade_off_closely(shape):
    x = np.random.default_rng(0).gamma(shape, 2, 500)
    fit = mk.fit(x, mk.Gamma, 1)
    found = fit.model.emission.shapes
    variance = found / (500 * (found * special.polygamma(1, found) - 1))
    assert_allclose(fit.standard_errors()["emission.shapes"], np.sqrt(variance), 1e-3)


def test_intervals_cover_the_truth_as_often_as_they_should():
    truth = {"transition": MOVES[:, 0], "emission.means": [0, 2.5], "emission.variances": [1, 2]}
    scores = []
    for seed in range(200):
        fit = mk.fit(NORMAL.sample(1000, rng=seed)[0], start=NORMAL)
        model, errors = fit.model, fit.standard_errors()
        errors["transition"] = errors["transition"][:, 0]
        found = model.transition[:, 0], model.emission.means, model.emission.variances
        scores.append([(v - truth[n]) / errors[n] for n, v in zip(truth, found, strict=True)])
    covered = np.abs(scores) < stats.norm.ppf(0.975)
    assert 0.93 < covered.mean() < 0.97
    assert covered.mean(0).min() > 0.89


def test_fixed_values_and_structural_zeros_have_no_error():
    start = mk.HMM([1, 0], [[0.9, 0.1], [0, 1]], NORMAL.emission)
    data = mk.Sequences([start.sample(30, rng=seed)[0] for seed in range(20)])
    fit = mk.baum_welch(start, data, fixed=["emission.variances"], tol=1e-10)
    assert_errors(
        fit,
        lambda p: mk.HMM([1, 0], matrix([p[0], 0]), mk.Gaussian(p[1:], [1, 2])),
        lambda a: [a["transition"][0, 1], a["emission.means"]],
        data,
    )
    errors = fit.standard_errors()
    assert_array_equal(
        [errors["initial"], errors["transition"][1], errors["emission.variances"]], 0
    )
    assert "fixed" in fit.summary()
    assert "boundary" not in fit.summary()


def test_a_rate_of_zero_is_on_the_boundary():
    x = np.tile([0] * 12 + [7, 9, 12, 8], 10)
    fit = mk.fit(x, mk.Poisson, 2)
    assert_allclose(fit.standard_errors()["emission.rates"], [np.nan, np.sqrt(9 / 40)], 1e-2)
    assert "boundary" in fit.summary().partition("emission.rates")[2].splitlines()[1]


def test_a_variance_on_its_floor_is_on_the_boundary():
    x = np.concatenate([np.full(50, 9.0), X[:100]])
    fit = mk.baum_welch(mk.HMM([0.5, 0.5], MOVES, mk.Gaussian([0, 9], [1, 0.1])), x)
    assert_array_equal(np.isnan(fit.standard_errors()["emission.variances"]), [False, True])
    assert "boundary" in fit.summary().partition("emission.variances")[2].splitlines()[2]


def test_what_the_data_do_not_determine_gets_no_number():
    twins = mk.baum_welch(mk.HMM([2 / 3, 1 / 3], MOVES, mk.Gaussian([1, 1], [1, 1])), X)
    assert np.isnan(twins.standard_errors()["transition"]).all()
    assert "undetermined" in twins.summary()
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": X, "a": rng.normal(size=600), "b": rng.normal(size=600)})
    frame["c"] = 3 * frame["b"]
    with pytest.warns(mk.FitWarning, match="'c'"):
        fit = mk.fit(frame, mk.Regression.family(covariates=["a", "b", "c"]), 1)
    assert_array_equal(np.isnan(fit.standard_errors()["emission.coefficients"]), [[0, 1, 1]])


class Counts(mk.Emission):
    parameters = ("rates",)

    def __init__(self, rates):
        self.rates = np.asarray(rates, float)

    def log_density(self, x, covariates=None):
        return special.xlogy(x[:, None], self.rates) - self.rates - special.gammaln(x[:, None] + 1)

    def statistics(self, x, covariates, weights):
        return {"rows": weights.sum(0), "totals": x @ weights}

    def updated(self, statistics):
        return type(self)(statistics["totals"] / statistics["rows"])

    def sample(self, states, covariates, rng):
        return rng.poisson(self.rates[states])


def test_an_emission_in_numpy():
    class Unlisted(Counts):
        parameters = ()

    x = mk.HMM([0.5, 0.5], MOVES, mk.Poisson([2, 7])).sample(200, rng=0)[0]
    built_in, own, unlisted = (
        mk.baum_welch(mk.HMM([0.5, 0.5], MOVES, kind([2, 7])), x)
        for kind in (mk.Poisson, Counts, Unlisted)
    )
    for name, errors in built_in.standard_errors().items():
        assert_allclose(own.standard_errors()[name], errors, 1e-5)
    with pytest.raises(ValueError, match="list them in the class's parameters"):
        unlisted.standard_errors()
    assert "No standard errors" in unlisted.summary()


def test_a_large_model_is_summarised_without_errors():
    fit = mk.fit(np.arange(3000), mk.Categorical, 1)
    assert "2,999 free parameters and the limit" in fit.summary()
    assert len(fit.summary().splitlines()) < 70
    with pytest.raises(ValueError, match="cannot compute standard errors"):
        fit.standard_errors()


def test_a_fit_survives_pickling_and_notices_changed_data():
    fit = mk.baum_welch(NORMAL, x := X.copy())
    copy = pickle.loads(pickle.dumps(fit))
    x[0] += 1
    with pytest.raises(ValueError, match="data have been changed"):
        fit.standard_errors()
    assert pickle.loads(pickle.dumps(copy)).summary() == mk.baum_welch(NORMAL, X).summary()


def test_users_text_is_escaped():
    names = np.array(["<script>", "a\x1b[2J"])
    fit = mk.fit(pd.Series(X, name="<b>"), mk.Gaussian, known_states=names[STATES])
    for shown in (fit, fit.model):
        assert "&lt;script&gt;" in shown._repr_html_()
        assert "<script>" not in shown._repr_html_()
    assert "\x1b" not in fit.summary()
    assert repr(fit.summary()) == str(fit.summary())


def test_a_weibull_on_one_value_has_errors_for_its_other_state():
    x = np.exp(np.where(STATES, 1, X / 4))
    errors = mk.fit(x, mk.Weibull, 2).standard_errors()["emission.shapes"]
    assert_array_equal(np.isnan(errors), [False, True])


@pytest.mark.parametrize("has_rare_term", [False, True])
def test_directions_from_a_sample_give_the_errors_of_all_rows(has_rare_term, monkeypatch):
    z = np.random.default_rng(0).normal(size=(12_000, 2))
    if has_rare_term:  # on rows that the sample misses
        z[:, 1] = np.isin(np.arange(len(z)), range(1, 11))
    truth = mk.HMM([0.5, 0.5], MOVES, mk.Regression([0, 3], [[1, 2], [-1, 0]], [1, 2]))
    data = mk.Sequences([truth.sample(len(z), covariates=z, rng=3)[0]], covariates=[z])
    found = mk.baum_welch(truth, data).standard_errors()
    monkeypatch.setattr("markovia.learning.uncertainty.differenced._SAMPLED", len(z))
    monkeypatch.setattr("markovia.learning.uncertainty.information._MOST_ROUNDING", 0)
    for name, errors in mk.baum_welch(truth, data).standard_errors().items():
        assert_allclose(found[name], errors, 1e-5)


def test_rounding_over_many_rows_is_not_taken_for_information():
    twins = mk.HMM([2 / 3, 1 / 3], MOVES, mk.Gaussian([1, 1], [1, 1]))
    fit = mk.baum_welch(twins, np.tile(X, 2000), max_iter=3, fixed=["emission"])
    assert np.isnan(fit.standard_errors()["transition"]).all()
