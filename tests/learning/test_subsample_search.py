"""The search on large data sees an excerpt, and must not lose what lies outside it."""

import numpy as np
import pytest

import markovia as mk
from markovia.learning.search import subsample_search
from markovia.sequences import blocks, stored

ROWS, BURST = 400_000, slice(123_456, 123_656)
COMMON = mk.HMM([0.5, 0.5], [[0.98, 0.02], [0.05, 0.95]], mk.Gaussian([0, 5], [1, 2]))


@pytest.fixture(autouse=True)
def small_excerpt(monkeypatch):
    monkeypatch.setattr(subsample_search, "SEARCHED_ROWS", 8000)


@pytest.mark.parametrize(("mean", "deviation"), [(30, 1), (-2, 1), (5, 0.1)])
def test_a_single_burst_gets_its_state(mean, deviation):
    x = COMMON.sample(ROWS, rng=0)[0]
    x[BURST] = np.random.default_rng(1).normal(mean, deviation, 200)
    states = mk.fit(x, mk.Gaussian, 3, tol=1e-3).model.viterbi(x).states
    rare = states == states[BURST][100]
    assert rare[BURST].sum() > 190
    assert rare.sum() < 210


def test_a_burst_of_symbols_in_a_mapped_file(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "LARGE", 0)
    monkeypatch.setattr(blocks, "ENTRIES", 500_000)
    emission = mk.Categorical([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]])
    x = mk.HMM(COMMON.initial, COMMON.transition, emission).sample(ROWS, rng=0)[0]
    x[BURST] = np.random.default_rng(1).choice(3, 200, p=[0.1, 0.1, 0.8])
    np.save(tmp_path / "x.npy", x)
    fit = mk.fit(np.load(tmp_path / "x.npy", mmap_mode="r"), mk.Categorical, 3, tol=1e-2)
    rare = fit.model.viterbi(x).states == 2
    assert rare[BURST].sum() > 190
    assert rare.sum() < 220


def test_a_few_known_states_name_them_all():
    x, truth = COMMON.sample(ROWS // 4, rng=0)
    known = np.full(len(x), None)
    for state, name in enumerate(["quiet", "busy"]):
        known[np.flatnonzero((truth == state) & (abs(x - 5 * state) < 1))[7000]] = name
    model = mk.fit(x, mk.Gaussian, known_states=known).model
    assert model.states == ("busy", "quiet")
    np.testing.assert_allclose(model.emission.means, [5, 0], atol=0.05)
