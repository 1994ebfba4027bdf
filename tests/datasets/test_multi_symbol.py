"""Several symbols a step, against one a step."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from markovia.datasets import MemoryDataset, multi_symbol


def random_model(states, symbols, seed=0):
    rng = np.random.default_rng(seed)
    moves = 0.9 * np.eye(states) + 0.1 * rng.dirichlet(np.ones(states), states)
    emission = mk.Categorical(rng.dirichlet(np.full(symbols, 3.0), states))
    return mk.HMM(rng.dirichlet(np.ones(states)), moves, emission)


def both_ways(model, data, monkeypatch):
    """The two E-steps, and whether the second took words."""
    plain = MemoryDataset(model, data).expect(model, True, True)
    monkeypatch.setattr(multi_symbol, "FEWEST_ROWS", 0)
    dataset = MemoryDataset(model, model._matched(data), is_matched=True)
    found = dataset.expect(model, True, True)
    assert dataset.score(model) == pytest.approx(plain.log_likelihood, rel=1e-12)
    for name in ("log_likelihood", "start_counts", "transition_counts", "state_counts"):
        assert_allclose(getattr(found, name), getattr(plain, name), rtol=1e-10)
    states, symbols = model.emission.probabilities.shape
    assert_allclose(*(e.emission[:symbols, :states] for e in (found, plain)), rtol=1e-10)
    return isinstance(dataset._words, multi_symbol.MultiSymbol)


@pytest.mark.parametrize(("states", "symbols"), [(2, 2), (4, 4), (3, 5)])
def test_sequences_of_every_length_with_weights(states, symbols, monkeypatch):
    model = random_model(states, symbols)
    lengths = [*range(1, 16), 4000, 1]
    parts = [model.sample(n, rng=n)[0] for n in lengths]
    assert both_ways(model, mk.Sequences(parts, weights=np.arange(1.0, 18)), monkeypatch)


def test_missing_symbols(monkeypatch):
    model = random_model(4, 4)
    x = model.sample(3000, rng=0)[0].astype(float)
    x[[0, 7, 2999]] = x[100:140] = np.nan
    assert both_ways(model, mk.Sequences([x]), monkeypatch)


def test_a_zero_keeps_to_one_symbol_a_step(monkeypatch):
    model = mk.HMM([1, 0], [[0.9, 0.1], [0.2, 0.8]], mk.Categorical([[1, 0], [0.3, 0.7]]))
    assert not both_ways(model, mk.Sequences([model.sample(3000, rng=0)[0]]), monkeypatch)


@pytest.mark.parametrize("stray", [4, -1, 1.5])
def test_a_value_outside_the_alphabet_is_named(stray, monkeypatch):
    monkeypatch.setattr(multi_symbol, "FEWEST_ROWS", 0)
    model = random_model(4, 4)
    x = model.sample(70_000, rng=0)[0].astype(type(stray))
    x[1234] = stray
    with pytest.raises(ValueError, match=r"1,?234"):
        model.log_likelihood(x)
