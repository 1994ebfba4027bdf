import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from tests.emissions.combining import chain, reloaded

RNG = np.random.default_rng(0)
TRIPLES = mk.ConditionalCategorical(RNG.dirichlet(np.ones(3), (2, 3, 3)), "abc")
TEXT = "".join(chain(TRIPLES).sample(300, rng=0)[0])


def test_each_symbol_is_looked_up_after_those_before_it():
    x = [*TEXT[:10], None, *TEXT[11:30]]
    expected = np.zeros((30, 2))
    for t in set(range(30)) - {0, 1, 10, 11, 12, 20, 21}:
        expected[t] = np.log(TRIPLES.probabilities[:, *map("abc".index, x[t - 2 : t + 1])])
    assert_allclose(TRIPLES.log_density(mk.Sequences([x[:20], x[20:]])), expected)


def test_one_state_counts_pairs():
    fit = mk.fit(mk.Sequences(["aabab", "bba"]), mk.Categorical.family(order=1), 1, pseudocount=1)
    assert_allclose(fit.model.emission.probabilities, [[[2 / 5, 3 / 5], [3 / 5, 2 / 5]]])
    assert (fit.n_rows, fit.n_parameters) == (6, 2)


def test_states_that_differ_only_in_their_pairs_are_found():
    pairs = np.array([[[0.9, 0.1], [0.1, 0.9]], [[0.2, 0.8], [0.8, 0.2]]])
    truth = mk.HMM([0.5, 0.5], [[0.98, 0.02], [0.02, 0.98]], mk.ConditionalCategorical(pairs))
    fit = mk.fit(truth.sample(5000, rng=0)[0], mk.Categorical.family(order=1), 2, order_by=truth)
    errors = fit.standard_errors()["emission.probabilities"]
    assert (np.abs(fit.model.emission.probabilities - pairs) < 3.5 * errors).all()
    assert errors.max() < 0.02


def test_saving_streams_and_forecasts(tmp_path):
    model = chain(TRIPLES)
    assert reloaded(TRIPLES, tmp_path).log_density(TEXT) == pytest.approx(TRIPLES.log_density(TEXT))
    stream = mk.OnlineFilter(model)
    assert_allclose([stream.update(symbol) for symbol in TEXT[:20]], model.filter(TEXT[:20]))
    chance = np.exp(model.log_likelihood(TEXT + "b") - model.log_likelihood(TEXT))
    assert_allclose(model.forecast(TEXT, 1).probability("b"), [chance])


def test_simulated_futures_follow_the_last_symbols():
    model = chain(TRIPLES)
    futures = model.forecast(TEXT, 2).simulate(20_000, rng=0)
    for pair in ("ab", "cc", "ba"):
        chance = np.exp(model.log_likelihood(TEXT + pair) - model.log_likelihood(TEXT))
        assert (futures == [*pair]).all(1).mean() == pytest.approx(chance, abs=0.01)


def test_order_zero_is_the_plain_family():
    assert mk.Categorical.family(order=0).kind is mk.Categorical


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.fit(TEXT, mk.Categorical.family(order=20), 2), "use a lower order"),
        (lambda: mk.fit("ab", mk.Categorical.family(order=2), 1), "no symbol with all 2"),
        (lambda: mk.Categorical.family(order=-1), "order is -1"),
        (lambda: mk.ConditionalCategorical(np.eye(2)), "has shape"),
        (lambda: TRIPLES.log_density("abd"), "knows only"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
