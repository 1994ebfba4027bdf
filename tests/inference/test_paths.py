import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import markovia as mk
from tests import reference

X = [1, 6, np.nan, 3, 0]
DRIVERS = np.linspace(-1, 2, 5)


def case(kind, seed):
    """A model, its data, and the log probability of every path, by enumeration."""
    rng = np.random.default_rng(seed)
    initial, moves = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), 3)
    transition, data = moves, X
    if kind == "zeros":
        initial, moves = np.array([0.5, 0.5, 0]), np.triu(moves)
        transition = moves = moves / moves.sum(1, keepdims=True)
    if kind == "logit":
        odds, slopes = rng.normal(size=(2, 3, 3)) * (1 - np.eye(3))
        transition = mk.LogitTransition(odds, slopes[..., None])
        moves = np.exp(odds + slopes * DRIVERS[1:, None, None])
        moves, data = moves / moves.sum(2, keepdims=True), mk.Sequences([X], covariates=[DRIVERS])
    model = mk.HMM(initial, transition, mk.Poisson([1, 3, 5]), ["a", "b", "c"])
    paths = np.array(list(itertools.product(range(3), repeat=5)))
    steps = reference.log(np.broadcast_to(moves, (4, 3, 3)))[range(4), paths[:, :-1], paths[:, 1:]]
    emitted = reference.log_densities(model.emission, X)[range(5), paths]
    scores = reference.log(initial)[paths[:, 0]] + steps.sum(1) + emitted.sum(1)
    return model, data, scores.astype(float)


def numbered(paths):
    return np.asarray(paths) @ 3 ** np.arange(4, -1, -1)


@pytest.mark.parametrize("n", [1, 7, 60, 10**15])
@pytest.mark.parametrize("kind", ["dense", "zeros", "logit"])
def test_best_paths_agree_with_enumeration(kind, n):
    for seed in range(5):
        model, data, scores = case(kind, seed)
        found = model.best_paths(data, n)
        numbers = numbered([path.states for path in found])
        assert len(set(numbers)) == len(found)
        assert_allclose(scores[numbers], np.sort(scores[scores > -np.inf])[::-1][:n])
        assert_allclose([path.log_probability for path in found], scores[numbers])
        assert_array_equal(found[0].labels, model.viterbi(data).labels)


def test_tied_paths_are_all_found():
    model = mk.HMM([0.5, 0.5], np.full((2, 2), 0.5), mk.Poisson([1, 1]))
    for n in (5, 16):
        assert len({tuple(path.states) for path in model.best_paths([0, 1, 2, 3], n)}) == n


def test_best_paths_across_a_gap_differ_in_the_rows_given():
    model = case("dense", 0)[0]
    frame = pd.DataFrame({"t": [5, 0], "n": [6, 1]})
    data = mk.Sequences.from_frame(frame, "n", time="t", step=1)
    every = model.best_paths([1, None, None, None, None, 6], 3**6)[::-1]
    best = {(p.states[5], p.states[0]): p.log_probability for p in every}
    assert {
        tuple(p.states): p.log_probability for p in model.best_paths(data, 20)
    } == pytest.approx(best)


@pytest.mark.usefixtures("either_way_of_drawing")
@pytest.mark.parametrize("kind", ["dense", "zeros", "logit"])
def test_sampled_paths_agree_with_enumeration(kind):
    model, data, scores = case(kind, 0)
    counts = np.bincount(numbered(model.sample_paths(data, 50_000, rng=0)), minlength=3**5)
    means = 50_000 * np.exp(scores - reference.log_sum(scores))
    assert not counts[means == 0].any()
    pooled = [np.append(v[means > 5], v[means <= 5].sum()) for v in (counts, means)]
    assert stats.chisquare(*pooled).pvalue > 0.001


@pytest.mark.usefixtures("either_way_of_drawing")
def test_a_state_that_the_filter_rounds_to_zero_is_still_found():
    emission = mk.Gaussian([0, 60, 60, 500], [1, 1, 1, 1])
    moves = [[1, 0, 0, 0], [0, 0.5, 0, 0.5], [0, 0, 0.5, 0.5], [0, 0, 0, 1]]
    model = mk.HMM([0.6, 0.1, 0.3, 0], moves, emission)
    drawn = model.sample_paths([0, 0, 500], 4000, rng=0)
    assert {*map(tuple, drawn)} == {(1, 1, 3), (2, 2, 3)}
    assert np.mean(drawn[:, 0] == 2) == pytest.approx(0.75, abs=0.03)
    assert [p.states.tolist() for p in model.best_paths([0, 0, 500], 2)] == [[2, 2, 3], [1, 1, 3]]


@pytest.mark.usefixtures("either_way_of_drawing")
def test_sampled_paths_of_several_sequences_keep_the_callers_order():
    model = case("dense", 1)[0]
    frame = pd.DataFrame({"id": list("abab"), "t": [3, 0, 0, 1], "n": [9, 5, 1, 0]})
    data = mk.Sequences.from_frame(frame, "n", "id", "t", 1)
    drawn = model.sample_paths(data, 20_000, rng=0)
    assert_allclose(np.eye(3)[drawn].mean(0), model.smooth(data), atol=0.015)
    assert_array_equal(drawn, model.sample_paths(data, 20_000, rng=0))
    with pytest.raises(ValueError, match="best_paths takes one"):
        model.best_paths(data, 2)


@pytest.mark.parametrize("method", ["best_paths", "sample_paths"])
def test_refusals(method):
    call = getattr(mk.HMM([0.5, 0.5], np.eye(2), mk.Poisson([0, 0])), method)
    with pytest.raises(mk.ImpossibleDataError, match="row 1"):
        call([0, 1], 2)
    with pytest.raises(ValueError, match="n is 0"):
        call([0], 0)
    with pytest.raises(ValueError, match="fewer paths"):
        call([0] * 100, 10**13)
