"""The default start and prior, and `stay`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import markovia as mk
from benchmarks.problems import simulate
from tests.emissions.combining import Counts
from tests.learning.cases import chain, levels, returns
from tests.reference import maximum

X, STATES = levels([0, 4], 1, 0, rows=400)
RNG = np.random.default_rng(0)
NEVER, COUNTS = np.zeros(400), RNG.poisson(2 + 6 * STATES)


def test_a_crash_day_is_turbulent_wherever_the_training_data_began():
    usd = returns().usd
    past, later = usd["2005":"2014"], usd["2015":]
    fit = mk.fit(past, mk.Gaussian, 2)
    model = fit.model
    assert fit.stationary
    assert "long-run distribution" in fit.summary()
    assert_allclose(model.initial, model.stationary())
    assert mk.OnlineFilter(model).update(2.5)[1] > 0.99
    given_the_past = model.log_likelihood(usd["2005":]) - model.log_likelihood(past)
    assert model.log_likelihood(later) == pytest.approx(given_the_past, abs=3)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (mk.Sequences([X[:200], X[200:]]), {}, "is estimated"),
        (X, {"stationary": False}, "is estimated"),
        (X, {"topology": "left-right"}, "is estimated"),
        (X, {"topology": [[1, 1], [0, 1]]}, "is estimated"),
        (
            X,
            {"start": mk.HMM([1, 0], np.full((2, 2), 0.5), mk.Gaussian([0, 4], [1, 1]))},
            "is estimated",
        ),
        (X, {"start": chain(mk.Gaussian([0, 4], [1, 1])), "fixed": ["initial"]}, "is fixed"),
        (X, {"start": chain(mk.Gaussian([0, 4], [1, 1]))}, "long-run"),
        (X, {"topology": [[0, 1], [1, 1]]}, "long-run"),
        (X, {"known_states": STATES}, "long-run"),
        (mk.Sequences([X[:200], X[200:]]), {"stationary": True}, "long-run"),
    ],
)
def test_which_start_is_used(data, options, words):
    fit = mk.fit(data, mk.Gaussian, 2, **options)
    assert words in fit.summary().splitlines()[2]
    assert fit.stationary == (words == "long-run")


def test_a_logit_on_one_sequence_starts_evenly_and_keeps_unseen_moves_possible():
    x = RNG.normal(np.repeat([0, 4], 200))
    data = mk.Sequences([x], covariates=[np.sin(np.arange(400))])
    fit = mk.fit(data, mk.Gaussian, 2, transition=mk.LogitTransition)
    assert fit.model.initial.tolist() == [0.5, 0.5]
    assert (fit.n_parameters, fit.stationary) == (8, False)
    assert 1e-6 < fit.model.transition.matrices([0])[0, 1, 0] < 1e-3


@pytest.mark.parametrize(
    ("family", "x", "event"),
    [
        (mk.Poisson, np.c_[COUNTS, NEVER], [3, 1]),
        (mk.NegativeBinomial, np.c_[COUNTS, NEVER], [3, 1]),
        (mk.Bernoulli, np.c_[STATES, NEVER, NEVER + 1], [0, 1, 0]),
        (mk.Binomial.family(trials=20), np.c_[COUNTS, NEVER, NEVER + 20], [3, 1, 19]),
        (mk.Multinomial, np.c_[COUNTS, 20 - COUNTS, NEVER], [3, 16, 1]),
        (mk.Categorical.family(symbols=range(3)), STATES, 2),
        (mk.ZeroInflated.family(mk.Gamma), np.exp(X), 0),
        (mk.Mixture.family(mk.Poisson), np.c_[COUNTS, NEVER], [3, 1]),
        ({0: mk.Gaussian, 1: mk.Poisson}, np.c_[X, NEVER], [0, 1]),
        ({0: Counts, 1: mk.Poisson}, np.c_[COUNTS, NEVER], [3, 1]),
    ],
)
def test_an_outcome_that_was_never_seen_stays_possible(family, x, event):
    event = np.array([event])
    strict = maximum(x, family, 2, restarts=2)
    assert strict.model.log_likelihood(event) == -np.inf
    with pytest.raises(mk.ImpossibleDataError, match="a pseudocount that is not 0"):
        strict.model.viterbi(event)
    for pseudocount in (0.5, None):
        fit = mk.fit(x, family, 2, restarts=2, stationary=False, pseudocount=pseudocount)
        assert fit.model.log_likelihood(event) > -40
        assert fit.n_parameters == strict.n_parameters
    assert fit.log_likelihood > maximum(x, start=fit.model).log_likelihood - 0.1


def test_a_spike_is_never_impossible_for_a_weibull():
    model = mk.fit(5 + 0.01 * X, mk.Weibull, 2).model
    assert -np.inf < model.log_likelihood([5, 5000, 5]) < model.log_likelihood([5, 500, 5])


@pytest.mark.parametrize("family", ["Categorical", "Poisson"])
@pytest.mark.parametrize("sticky", [True, False])
def test_the_default_prior_costs_under_a_tenth(family, sticky):
    x = simulate(family, 4, sticky, seed=1)[1][:600]
    fit = mk.fit(x, getattr(mk, family), 4, stationary=False)
    assert fit.model.transition.all()
    assert fit.log_likelihood > maximum(x, start=fit.model).log_likelihood - 0.1


def test_a_pseudocount_gives_the_textbook_estimates():
    known = {"known_states": STATES, "pseudocount": 2, "stationary": False}
    flags = RNG.random(400) < 0.3
    ones, rows = np.bincount(STATES, flags), np.bincount(STATES)
    found = mk.fit(flags, mk.Bernoulli, **known).model.emission.probabilities
    assert_allclose(found, (ones + 2) / (rows + 4))
    found = mk.fit(COUNTS, mk.Poisson, **known).model.emission.rates
    assert_allclose(found, (np.bincount(STATES, COUNTS) + 2) / (rows + 2 / np.ceil(COUNTS.mean())))


@pytest.mark.parametrize("pseudocount", [None, 3])
def test_the_prior_does_not_stay_in_the_model(pseudocount):
    model = mk.fit(np.c_[COUNTS, NEVER], mk.Poisson, 2, pseudocount=pseudocount).model
    assert not mk.baum_welch(model, np.c_[COUNTS, NEVER]).model.emission.rates[:, 1].any()


def test_a_stay_reaches_the_mode_of_its_posterior():
    x, stay = X[:200], 100
    counts = 200 / 2 * np.array([[1 - 1 / stay, 1 / stay], [1 / stay, 1 - 1 / stay]])
    start = chain(mk.Gaussian([0, 4], [1, 1]))

    def loss(leaving):
        moves = np.array([[1 - leaving[0], leaving[0]], [leaving[1], 1 - leaving[1]]])
        model = mk.HMM(start.initial, moves, start.emission)
        return -model.log_likelihood(x) - (counts * np.log(moves)).sum()

    fit = mk.fit(x, start=start, fixed=["initial", "emission"], stay=stay, pseudocount=0)
    best = optimize.minimize(loss, [0.02, 0.02], bounds=[(1e-4, 0.5)] * 2).x
    assert_allclose(1 - fit.model.transition.diagonal(), best, 1e-3)
    assert "stays near 100 rows" in fit.summary()


def test_a_stay_finds_slow_states_beneath_fast_dependence():
    """Each letter tends to follow from the one before, which two restless states model best."""
    rng, rich = np.random.default_rng(0), np.arange(20_000) // 2000 % 2
    purine = np.cumsum(rng.random(20_000) < 0.3) % 2
    letters = np.array(["T", "A", "C", "G"])[purine + 2 * (rng.random(20_000) < 0.4 + 0.15 * rich)]
    free, held = (mk.fit(letters, n_states=2, stay=stay).model for stay in (None, 1000))
    assert np.count_nonzero(np.diff(free.viterbi(letters).states)) > 2000
    assert abs(np.mean(held.viterbi(letters).states == rich) - 0.5) > 0.45


def test_a_stay_respects_the_topology():
    mask = np.array([[1, 1, 0], [0, 0, 1], [0, 0, 1]], bool)
    x = RNG.normal(np.repeat([0, 9, 4], [200, 1, 199]))
    with pytest.warns(mk.FitWarning, match="collapsed"):
        moves = mk.fit(
            x,
            mk.Gaussian,
            topology=mask,
            stay=50,
            start=mk.HMM([1, 0, 0], mask / mask.sum(1)[:, None], mk.Gaussian([0, 9, 4], [1, 1, 1])),
        ).model.transition
    assert ((moves > 0) == mask).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stay": 1}, "stay is 1; give a number of rows above 1"),
        ({"stay": "long"}, "stay is 'long'"),
        ({"pseudocount": -1}, "pseudocount is -1"),
        ({"stationary": "yes"}, "stationary is 'yes'"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        mk.fit(X, mk.Gaussian, 2, **options)
