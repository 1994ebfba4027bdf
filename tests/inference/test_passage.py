import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk


def chain(transition, states=None):
    count = transition.n_states if isinstance(transition, mk.Transition) else len(transition)
    return mk.HMM(np.full(count, 1 / count), transition, mk.Poisson(np.ones(count)), states)


def test_times_solve_their_equations():
    moves = np.random.default_rng(0).dirichlet(np.ones(6), 6)
    rest = np.ix_([0, 2, 3, 5], [0, 2, 3, 5])
    expected = np.insert(np.linalg.solve(np.eye(4) - moves[rest], np.ones(4)), [1, 3], 0)
    model = chain(moves, list("abcdef"))
    assert_allclose(model.time_to(["b", "e"]), expected)
    assert_allclose(model.time_to({1, 4}), expected)
    assert_allclose(model.mean_stays(), 1 / (1 - moves.diagonal()))


def test_a_chain_that_hardly_moves_keeps_its_digits():
    rare = 1e-100
    model = chain([[1, rare, 0], [0.5, 0.5, rare], [0, 0, 1]])
    assert_allclose(model.time_to(2), [0.5 / rare**2, 0.5 / rare**2, 0], 1e-14)
    assert_allclose(model.mean_stays(), [1 / rare, 2, np.inf])
    beyond = chain([[1, 1e-200, 0], [0.5, 0.5, 1e-200], [0, 0, 1]])
    assert_allclose(beyond.time_to(2), [np.inf, np.inf, 0])


def test_states_that_may_never_be_reached_take_for_ever():
    moves = [[0.5, 0.25, 0.25, 0], [0, 0.75, 0, 0.25], [0, 0, 1, 0], [0, 0, 1, 0]]
    assert_allclose(chain(moves).time_to(3), [np.inf, 4, np.inf, 0])
    assert_allclose(chain(moves).time_to([2, 3]), [4, 4, 0, 0])


def test_covariates_are_held_still():
    logit = mk.LogitTransition([[0, -1], [-1, 0]], [[[0], [1]], [[-1], [0]]], covariates=["x"])
    assert_allclose(chain(logit).time_to(1, covariates={"x": 1}), [2, 0])
    assert_allclose(chain(logit).mean_stays(covariates=1), [2, 1 + np.e**2])
    with pytest.raises(ValueError, match="covariates="):
        chain(logit).mean_stays()


@pytest.mark.parametrize(
    ("states", "message"), [([], "empty"), ("c", "choose from"), (2, "2"), ([True], "choose from")]
)
def test_refusals(states, message):
    with pytest.raises(ValueError, match=message):
        chain(np.eye(2), ["a", "b"]).time_to(states)
