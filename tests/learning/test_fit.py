"""The search, and what `fit` can be told."""

import codecs
import contextlib
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import markovia as mk
from benchmarks.problems import simulate
from markovia.learning import fit as fit_function
from tests.reference import maximum


@pytest.mark.parametrize("sticky", [True, False])
@pytest.mark.parametrize("family", ["Gaussian", "Categorical", "Poisson"])
def test_it_does_as_well_as_em_from_the_truth(family, sticky):
    truth, x = simulate(family, 5, sticky, seed=0)
    fit = maximum(x, getattr(mk, family), 5)
    assert fit.log_likelihood > mk.baum_welch(truth, x).log_likelihood - 0.1
    assert fit.converged
    assert (np.diff(fit.history) > -1e-8).all()
    assert (np.diff(fit.model.emission.sort_keys().reshape(5, -1)[:, 0]) >= 0).all()


def test_letters_fall_into_vowels_and_consonants():
    with contextlib.redirect_stdout(io.StringIO()):
        import this
    text = " ".join(
        "".join(c if c.isalpha() else " " for c in codecs.decode(this.s, "rot13").lower()).split()
    )
    emission = mk.fit(text, n_states=2).model.emission
    state = dict(zip(emission.symbols, emission.probabilities.argmax(0), strict=True))
    assert len({state[c] for c in "aeio"}) == len({state[c] for c in "lnrs"}) == 1
    assert state["a"] != state["n"]


def test_acceleration_needs_fewer_updates():
    truth = mk.HMM([0.5, 0.5], [[0.7, 0.3], [0.4, 0.6]], mk.Gaussian([0, 1.2], variances=[1, 1]))
    x = truth.sample(2000, rng=0)[0]
    slow, fast = mk.baum_welch(truth, x, max_iter=10_000), maximum(x, start=truth)
    assert fast.log_likelihood >= slow.log_likelihood - 1e-5
    assert 4 * fast.n_iter < slow.n_iter


def test_the_search_on_an_excerpt_misses_neither_a_rare_symbol_nor_a_rare_state(monkeypatch):
    monkeypatch.setitem(fit_function.__globals__, "_SEARCHED_ROWS", 1000)
    rng = np.random.default_rng(0)
    states = np.arange(60_000) // 40 % 2
    symbols = rng.integers(3, size=60_000) + 2 * states
    symbols[31_234] = 9
    assert mk.fit(symbols, mk.Categorical, 2).model.emission.probabilities[:, -1].max() > 0
    states[20_777:20_800] = 5
    assert_allclose(
        mk.fit(rng.normal(4 * states), n_states=3).model.emission.means, [0, 4, 20], atol=0.6
    )


def test_known_states_are_counted():
    words, tags = (
        [["the", "dog", "barks"], ["the", "old", "dog"]],
        [["D", "N", "V"], ["D", "N", "N"]],
    )
    fit = maximum(mk.Sequences(words), mk.Categorical, known_states=tags)
    assert fit.model.states == ("D", "N", "V")
    assert fit.model.initial.tolist() == [1, 0, 0]
    assert_allclose(fit.model.transition[:2], [[0, 1, 0], [0, 0.5, 0.5]])
    assert_allclose(fit.model.emission.probabilities[1], [0, 2 / 3, 1 / 3, 0])
    assert fit.log_likelihood == pytest.approx(np.log(0.25 * 4 / 27))
    smoothed = mk.fit(mk.Sequences(words), known_states=[*tags[0], *tags[1]], pseudocount=1).model
    assert_allclose(smoothed.transition[0], [1 / 5, 3 / 5, 1 / 5])
    assert_allclose(smoothed.emission.probabilities[1], np.array([1, 3, 2, 1]) / 7)


def test_a_few_known_states_name_the_states_in_the_callers_row_order():
    truth = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], mk.Gaussian([5, 0], [1, 1]), ["a", "b"])
    x, states = truth.sample(400, rng=0)
    known = np.where(np.arange(400) % 40 == 0, np.array(["a", "b"], object)[states], None)
    frame = pd.DataFrame({"t": range(400), "x": x, "known": known}).sample(frac=1, random_state=0)
    fit = mk.fit(mk.Sequences.from_frame(frame, "x", time="t"), known_states=frame.known)
    assert fit.model.states == ("a", "b")
    assert_allclose(fit.model.emission.means, [5, 0], atol=0.2)


def test_left_right():
    rng = np.random.default_rng(0)
    data = mk.Sequences(
        [rng.normal(np.repeat([3, -2, 3, 8], rng.integers(3, 30, 4))) for _ in range(12)]
    )
    fit = mk.fit(data, mk.Gaussian, 4, topology="left-right")
    assert_allclose(fit.model.emission.means, [3, -2, 3, 8], atol=0.3)
    assert ((fit.model.transition > 0) == np.eye(4) + np.eye(4, k=1)).all()
    assert fit.n_parameters == 3 + 8


def test_a_mask():
    ring = np.eye(4) + np.roll(np.eye(4), 1, 1)
    truth = mk.HMM([0.25] * 4, ring / 2, mk.Gaussian([0, 8, 4, 12], variances=np.ones(4)))
    x = truth.sample(600, rng=0)[0]
    fit = maximum(x, mk.Gaussian, topology=ring.astype(bool))
    assert fit.log_likelihood >= mk.baum_welch(truth, x).log_likelihood - 1e-4
    assert not fit.model.transition[ring == 0].any()


def test_stationary_reaches_the_direct_maximum_on_many_short_sequences():
    truth = mk.HMM([0.1, 0.9], [[0.9, 0.1], [0.3, 0.7]], mk.Poisson([2, 8]))
    data = mk.Sequences([truth.sample(3, rng=seed)[0] for seed in range(150)])

    def loss(free):
        up, down = 1 / (1 + np.exp(free[:2]))
        moves, initial = [[1 - up, up], [down, 1 - down]], np.array([down, up]) / (up + down)
        return -mk.HMM(initial, moves, mk.Poisson(np.exp(free[2:]))).log_likelihood(data)

    fit = maximum(data, mk.Poisson, 2, stationary=True)
    assert fit.log_likelihood == pytest.approx(
        -optimize.minimize(loss, [1, 1, 0.7, 2]).fun, abs=1e-5
    )
    assert_allclose(fit.model.initial, fit.model.stationary())
    assert (np.diff(fit.history) > -1e-9).all()
    assert fit.n_parameters == 4


START = mk.HMM([0.5, 0.5], np.full((2, 2), 0.5), mk.Poisson([1, 2]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "n_states is None"),
        ({"n_states": 0}, "n_states is 0"),
        ({"n_states": 2, "family": "poisson"}, "family is 'poisson'"),
        ({"n_states": 2, "fixed": ["initial"]}, "give them in start"),
        ({"n_states": 2, "topology": "ring"}, "topology is 'ring'"),
        ({"n_states": 2, "topology": [[1, 1], [0, 0]]}, "row 1 of topology"),
        ({"known_states": ["a", "b"]}, "each of 4 rows"),
        ({"known_states": list("abca"), "n_states": 2}, "names 3 states"),
        ({"start": START, "n_states": 3}, "start has 2"),
        ({"start": START, "family": mk.Gaussian}, "start has a Poisson"),
        ({"start": START, "topology": "left-right"}, "topology forbids"),
        ({"start": START, "known_states": [0, 1, 2, None]}, "2.0 at row 2"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        mk.fit([1, 2, 3, 4], **options)
