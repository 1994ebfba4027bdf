"""GLMs in whole models: the search, guards, combinations and everyday calls."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit

import markovia as mk
from tests.emissions.formula.cases import CASES, covariates

STICKY = [[0.95, 0.05], [0.05, 0.95]]
TEXTBOOK = {"stationary": False, "pseudocount": 0}


def simulated(emission, rows=600, frame=None):
    """A model, and a frame of its column y and the covariates that it reads."""
    model = mk.HMM([0.5, 0.5], STICKY, emission)
    frame = (covariates(rows) if frame is None else frame)[list(emission.covariates)]
    return model, frame.assign(y=model.sample(len(frame), covariates=frame, rng=0)[0])


@pytest.fixture(scope="module")
def counts():
    """With a factor, an offset and a shared slope."""
    rng = np.random.default_rng(0)
    frame = covariates(600).assign(site=rng.choice(["a", "b"], 600), reads=rng.uniform(1, 9, 600))
    family = mk.Poisson.family(rates="~ site + shared(x) + offset(log(reads))")
    model, frame = simulated(
        mk.GLM(family, frame, rates=[[0, 0.5, 0.3], [1.5, -0.5, 0.3]]), frame=frame
    )
    return model, frame, mk.fit(frame, family, 2)


@pytest.mark.parametrize(
    ("family", "values"),
    [
        (mk.Bernoulli.family(probabilities="~ x"), {"probabilities": [[0, 3], [0, -1]]}),
        (mk.Gaussian.family(means="~ x"), {"means": [[0, 1], [0, -1]], "variances": [0.3, 0.3]}),
        CASES["Categorical"][:2],
        CASES["Gamma"][:2],
    ],
)
def test_the_search_finds_what_a_climb_from_the_truth_does(family, values):
    model, frame = simulated(mk.GLM(family, covariates(9), **values))
    climbed = mk.fit(frame, start=model)
    assert mk.fit(frame, family, 2).log_likelihood > climbed.log_likelihood - 0.01


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("Weibull", {"scales": [[4, 0], [3, -1]], "shapes": [[2, 0], [1.5, 1]]}),
        ("Gaussian", {"means": [[9, 0], [-9, 5]], "variances": [[-5, 4], [-3, -6]]}),
        ("VonMises", {"means": [[3, 2], [-2, 0]], "concentrations": [[4, 0], [5, 3]]}),
    ],
)
def test_em_never_goes_downhill_from_a_bad_start(name, start):
    _, frame = simulated(CASES[name].emission())
    model = mk.HMM([0.5, 0.5], STICKY, mk.GLM(CASES[name].family, frame, **start))
    with warnings.catch_warnings(action="ignore", category=mk.FitWarning):
        history = mk.baum_welch(model, frame, max_iter=40).history
    assert np.diff(history).min() > -1e-9 * abs(history[-1])
    assert history[-1] > history[0] + 1000


def test_one_state_is_statsmodels_regression(counts):
    api = pytest.importorskip("statsmodels.formula.api")
    _, frame, _ = counts
    frame = frame.assign(x=frame.x + 2000)
    theirs = api.poisson("y ~ site + x", frame, exposure=frame.reads).fit(disp=0, maxiter=100)
    fit = mk.fit(frame, mk.Poisson.family(rates="~ site + x + offset(log(reads))"), 1, **TEXTBOOK)
    assert fit.log_likelihood == pytest.approx(theirs.llf, abs=1e-6)
    np.testing.assert_allclose(fit.model.emission.coefficients["rates"][0], theirs.params, 1e-4)
    np.testing.assert_allclose(
        fit.standard_errors()["emission.rates.coefficients"][0], theirs.bse, 1e-3
    )


def test_a_shared_term_has_one_coefficient_at_the_optimum(counts):
    model, frame, fit = counts
    found = fit.model.emission.coefficients["rates"]
    assert found[0, 2] == found[1, 2]
    assert fit.n_parameters == 2 + 5
    np.testing.assert_allclose(found, model.emission.coefficients["rates"], atol=0.15)
    family = mk.Poisson.family(**fit.model.emission.formulas)

    def loss(change):
        emission = mk.GLM(family, frame, rates=found + change[[[0, 1, 4], [2, 3, 4]]])
        return -mk.HMM(fit.model.initial, fit.model.transition, emission).log_likelihood(frame)

    assert max(abs(loss(step) - loss(-step)) / 2e-5 for step in 1e-5 * np.eye(5)) < 0.2


def test_fixed_entries_stay(counts):
    model, frame, free = counts
    mask = [[True, False], [False, True]]
    fit = mk.fit(frame, start=model, fixed={"emission.rates.coefficients": mask})
    before, after = (m.emission.coefficients["rates"][:, :2] for m in (model, fit.model))
    np.testing.assert_array_equal(before == after, mask)
    assert model.log_likelihood(frame) < fit.log_likelihood
    assert fit.n_parameters == free.n_parameters - 2


def test_copies_keep_levels_and_refuse_new_ones(counts, tmp_path):
    _, frame, fit = counts
    mk.save(fit.model, tmp_path / "model.json")
    part = frame[frame.site == "b"]
    for copy in (mk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit.model))):
        assert copy.log_likelihood(part) == fit.model.log_likelihood(part)
        with pytest.raises(ValueError, match="'c'"):
            copy.log_likelihood(part.assign(site="c"))


def test_what_is_shown(counts):
    _, _, fit = counts
    assert "2 Poisson GLM states" in fit.summary()
    assert f"1, {fit.model.emission.terms['rates'][1]}" in fit.summary()
    assert repr(fit.model.emission).startswith("GLM(Poisson.family(rates='~ site")
    assert len(fit.coefficients()) >= 5
    with pytest.raises(AttributeError, match="parameters_at"):
        _ = fit.model.emission.rates


def test_forecasts_residuals_and_streams(counts):
    model, frame, _ = counts
    coming = {"site": ["b"], "x": [1.0], "reads": [2.0]}
    rates = 2 * np.exp([0.8, 1.3])
    np.testing.assert_allclose(model.emission.parameters_at(coming)["rates"], [rates])
    forecast = model.forecast(frame, 1, covariates=pd.DataFrame(coming))
    assert np.ravel(forecast.mean)[0] == pytest.approx(model.filter(frame)[-1] @ STICKY @ rates)
    assert model.residuals(frame).std() == pytest.approx(1, abs=0.12)
    stream = mk.OnlineFilter(model)
    for row in frame[:20].to_dict("records"):
        stream.update(row)
    assert stream.log_likelihood == pytest.approx(model.log_likelihood(frame[:20]))


def test_online_learning_nears_the_truth():
    family = mk.Poisson.family(rates="~ x")
    model, frame = simulated(mk.GLM(family, covariates(9), rates=[[0, 0.5], [2, -0.3]]), 6000)
    learner = mk.OnlineLearner(
        mk.HMM([0.5, 0.5], STICKY, mk.GLM(family, frame, rates=[[0.5, 0], [1.5, 0]]))
    )
    learner.extend(frame)
    found, true = (m.emission.coefficients["rates"] for m in (learner.model, model))
    np.testing.assert_allclose(found, true, atol=0.15)


def test_mapped_files_give_the_same_fit(tmp_path):
    model, frame = simulated(CASES["Gaussian"].emission())
    np.save(tmp_path / "y.npy", frame.y.to_numpy())
    np.save(tmp_path / "c.npy", frame[["x", "z"]].to_numpy())
    y, given = (np.load(tmp_path / f"{name}.npy", "r") for name in "yc")
    data = mk.Sequences.from_lengths(y, [600], covariates=given)
    found, expected = (mk.baum_welch(model, d, max_iter=5).history for d in (data, frame))
    np.testing.assert_allclose(found, expected, 1e-9)


@pytest.mark.parametrize("pseudocount", [None, 0])
@pytest.mark.parametrize("kind", [mk.Bernoulli, mk.Categorical])
def test_separation_gives_a_finite_fit_and_a_warning(kind, pseudocount):
    frame = covariates(200)[["x"]]
    family = kind.family(probabilities="~ x")
    with pytest.warns(mk.FitWarning, match="separation"):
        fit = mk.fit(frame.assign(y=1 * (frame.x > 0.2)), family, 1, pseudocount=pseudocount)
    assert np.isfinite(fit.model.emission.coefficients["probabilities"]).all()
    assert fit.converged
    assert fit.log_likelihood > -2


def test_a_redundant_term_is_named_and_not_counted():
    _, frame = simulated(CASES["Poisson"].emission())
    with pytest.warns(mk.FitWarning, match="double in the formula for rates"):
        fit = mk.fit(frame.assign(double=2 * frame.x), mk.Poisson.family(rates="~ x + double"), 2)
    plain = mk.fit(frame, CASES["Poisson"].family, 2)
    assert fit.aic == pytest.approx(plain.aic, abs=0.01)


def test_a_variance_stays_above_the_floor_in_a_level_with_one_row():
    frame = covariates(200).assign(level=["rare"] + ["usual"] * 199)[["z", "level"]]
    family = mk.Gaussian.family(means="~ level", variances="~ level")
    with pytest.warns(mk.FitWarning, match="collapsed"):
        fit = mk.fit(frame, family, 1)
    assert fit.collapsed
    assert fit.model.emission.parameters_at({"level": "rare"})["variances"] > 1e-20


def test_a_variance_rests_on_the_floor_of_rounded_data():
    frame = covariates(300)[["x"]]
    y = np.round(3 * frame.x)
    y[::50] += 1
    start = mk.HMM(
        [1], [[1]], mk.GLM(mk.Gaussian.family(means="~ x"), frame, means=[[0, 3]], variances=[1])
    )
    emission = start.emission._for_learning(
        start.emission._encode(start._matched(frame.assign(y=y)))
    )
    for _ in range(12):  # on rows that lie closer to their line than the rounding explains
        rows = 3 * frame.x + np.resize([0.4, 0, 0, 0], 300)
        emission = emission.updated(emission.statistics(rows, frame, np.ones((300, 1))))
    assert emission.variances == pytest.approx([1 / 12])


def test_a_spline_recovers_a_curve():
    frame = covariates(500)[["z"]]
    noise = np.random.default_rng(1).normal(0, 0.3, 500)
    fit = mk.fit(
        frame.assign(y=np.sin(3 * frame.z) + noise), {"y": mk.Gaussian.family(means="~ s(z)")}, 1
    )
    grid = np.linspace(-0.9, 0.9, 19)
    found = fit.model.emission["y"].parameters_at({"z": grid})["means"][:, 0]
    np.testing.assert_allclose(found, np.sin(3 * grid), atol=0.12)
    assert 5 < fit.n_parameters < 10.5


def test_columns_are_independent_and_may_have_gaps():
    values = [[[0, 1], [1, -1]], [[2, 0.2], [0, 0.5]]]
    emission = mk.GLM(mk.Poisson.family(rates="~ x"), covariates(9), rates=values)
    mk.testing.check_emission(emission, n_samples=1000)
    rates = np.exp(np.sum(values, 2))
    found = emission.log_density(np.array([[3, 1], [np.nan, 1]]), np.ones((2, 1)))
    logs = stats.poisson.logpmf([3, 1], rates)
    np.testing.assert_allclose(found, [logs.sum(1), logs[:, 1]])


@pytest.mark.parametrize("zeros", [None, "~ z"])
def test_extra_zeros_match_a_direct_optimum(zeros):
    frame, rng = covariates(500), np.random.default_rng(2)
    y = rng.poisson(np.exp(1 + 0.5 * frame.x)) * (rng.random(500) > expit(-1 + frame.z))

    def loss(b):
        extra = expit(b[2] + (b[3] * frame.z if zeros else 0))
        return -np.log(
            1e-300
            + extra * (y == 0)
            + (1 - extra) * stats.poisson.pmf(y, np.exp(b[0] + b[1] * frame.x))
        ).sum()

    family = mk.ZeroInflated.family(mk.Poisson.family(rates="~ x"), zero_probabilities=zeros)
    fit = mk.fit(frame[list(family.covariates)].assign(y=y), family, 1, **TEXTBOOK)
    assert fit.log_likelihood == pytest.approx(-minimize(loss, [1, 0.5, -1, 0]).fun, abs=1e-5)
    assert "emission.zero_probabilities" in fit.summary()


def _gate():
    return mk.GLM(
        mk.Bernoulli.family(probabilities="~ z"), covariates(9), probabilities=[[-1, 1], [0, -1]]
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda: mk.ZeroInflated([0.1, 0.4], CASES["Poisson"].emission()),
        lambda: mk.ZeroInflated(_gate(), CASES["Gamma by mean"].emission()),
        lambda: mk.ZeroInflated(_gate(), mk.Poisson([1, 4])),
        lambda: mk.Mixture([[0.3, 0.7]], CASES["Gaussian"].emission()),
        lambda: mk.Mixture([[0.3, 0.7]], CASES["VonMises"].emission()),
        lambda: mk.Independent([_gate(), CASES["Poisson"].emission(), mk.Poisson([1, 4])]),
    ],
)
def test_combinations_agree_with_their_samples(build):
    emission = build()
    mk.testing.check_emission(
        emission, covariates=covariates(50)[list(emission.covariates)], n_samples=1000
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.Poisson.family(rates=[1, 2]), "give a formula"),
        (lambda: mk.Poisson.family(rates="~ x", trials=3), "no option 'trials'"),
        (lambda: mk.Gamma.family(means="~ x", scales="~ x"), "cannot take"),
        (lambda: mk.Gaussian.family(means="~ x", covariance="tied"), "mk.Regression"),
        (lambda: mk.GLM(CASES["Poisson"].family, covariates(9), rates=[[1, 2, 3]]), "Intercept"),
        (
            lambda: mk.GLM(CASES["LogNormal"].family, covariates(9), locations=[[1, 2]]),
            "needs scales",
        ),
        (
            lambda: mk.fit(covariates(9).assign(a=1.0), mk.Gaussian.family(means="~ x"), 1),
            "diagonal",
        ),
        (lambda: CASES["Poisson"].emission().mean(), "needs its covariates"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
