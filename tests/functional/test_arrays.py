import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import markovia as mk
from markovia import functional
from tests.engine.geometry import geometry
from tests.functional.plain import add, all_paths, by_sequence, random_weights, recursion


def assert_agrees(arguments, tolerance=1e-9):
    expected = [recursion(*one) for one in by_sequence(*arguments)]
    assert_allclose(functional.log_likelihoods(*arguments), [e.score for e in expected], 1e-11)
    for call, name in ((functional.filter, "filtered"), (functional.smooth, "gamma")):
        table = np.concatenate([getattr(each, name) for each in expected])
        assert_allclose(call(*arguments), table, 0, tolerance)
    path = functional.viterbi(*arguments)
    assert path.log_probability == pytest.approx(sum(each.best for each in expected), 1e-11)


@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_against_every_path(seed, varies):
    arguments = random_weights(np.random.default_rng(seed), 3, [5], varies=varies, zeros=0.2)
    paths, logs = all_paths(*next(by_sequence(*arguments)))
    assert functional.log_likelihoods(*arguments[:3]) == pytest.approx([add(logs)])
    gamma = np.tensordot(softmax(logs), np.eye(3)[paths], 1)
    assert_allclose(functional.smooth(*arguments), gamma, atol=1e-13)
    assert_array_equal(functional.viterbi(*arguments), paths[logs.argmax()])
    drawn = functional.sample_paths(*arguments, 20_000, rng=0)
    shares = np.bincount(drawn @ 3 ** np.arange(5)[::-1], minlength=len(paths)) / len(drawn)
    assert_allclose(shares, softmax(logs), atol=0.015)
    assert not shares[logs == -np.inf].any()


@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize(("spread", "zeros"), [(0.3, 0), (2, 0.3), (60, 0), (900, 0.1)])
@pytest.mark.parametrize(("states", "warmup"), [(1, None), (2, None), (4, 3), (7, 30)])
def test_weights_of_any_size_however_the_rows_are_divided(states, warmup, spread, zeros, varies):
    rng = np.random.default_rng(states)
    arguments = random_weights(
        rng, states, [1, 900, 2, 45], varies=varies, spread=spread, zeros=zeros
    )
    with geometry(warmup, threads=2, sequential=states == 4):
        assert_agrees(arguments)


def test_transitions_far_above_one_do_not_overflow_between_rescalings():
    rng = np.random.default_rng(0)
    assert_agrees((np.zeros(3), rng.normal(300, 1, (3, 3)), rng.normal(size=(3000, 3)), [3000]))


@pytest.mark.parametrize("mask", [-1e4, -1e30])
def test_a_finite_mask_is_no_zero(mask):
    densities = np.array([[0, -np.inf], [-np.inf, 0]])
    arguments = [mask, 0], [[0, mask], [0, 0]], densities
    assert functional.log_likelihoods(*arguments) == pytest.approx([2 * mask])
    assert functional.viterbi(*arguments).states.tolist() == [0, 1]
    assert_allclose(functional.smooth(*arguments), np.eye(2))


def test_it_matches_a_model():
    model = mk.HMM([0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]], mk.Poisson([1, 5]))
    x = model.sample(50_000, rng=0)[0]
    arguments = np.log(model.initial), np.log(model.transition), model.emission.log_density(x)
    assert_allclose(functional.smooth(*arguments), model.smooth(x), atol=1e-12)
    assert_array_equal(functional.viterbi(*arguments).states, model.viterbi(x).states)


def test_the_matrix_of_a_first_row_is_ignored_and_no_argument_is_changed():
    initial, transition, densities, lengths = random_weights(
        np.random.default_rng(0), 2, [3, 4], varies=True
    )
    expected = functional.log_likelihoods(initial, transition, densities, lengths)
    transition[[0, 3]] = np.nan
    assert_allclose(functional.log_likelihoods(initial, transition, densities, lengths), expected)
    assert np.isnan(transition[3]).all()
    assert densities.flags.writeable


def test_an_impossible_sequence():
    densities = np.zeros((6, 2))
    densities[4] = -np.inf
    arguments = np.zeros(2), np.zeros((2, 2)), densities, [3, 3]
    assert_allclose(functional.log_likelihoods(*arguments), [np.log(8), -np.inf])
    for call in (functional.filter, functional.smooth, functional.viterbi, functional.sample_paths):
        with pytest.raises(mk.ImpossibleDataError, match="row 4, in sequence 1"):
            call(*arguments)


@pytest.mark.parametrize(
    ("place", "bad", "message"),
    [
        (0, np.zeros(3), r"log_initial has shape \(3,\); give it shape \(2,\) or \(1, 2\)"),
        (0, [0, np.inf], r"log_initial\[1\] is inf"),
        (1, np.zeros((3, 2, 2)), r"log_transition has shape \(3, 2, 2\).*\(4, 2, 2\)"),
        (1, [[0, 1j], [0, 0]], "log_transition must be real numbers"),
        (2, np.zeros(4), r"log_densities has shape \(4,\)"),
        (2, [[0, 0], [0, np.nan]], r"log_densities\[1, 1\] is nan"),
        (3, [1, 2], "lengths add up to 3"),
        (3, [4, 0], "sequence 1 is empty"),
    ],
)
def test_bad_arguments_are_named(place, bad, message):
    arguments = [np.zeros(2), np.zeros((2, 2)), np.zeros((4, 2)), None]
    arguments[place] = bad
    with pytest.raises(ValueError, match=message):
        functional.log_likelihoods(*arguments)


def test_neither_library_is_imported():
    script = (
        "import sys, markovia as mk; mk.functional.log_likelihoods([0], [[0]], [[0]]); "
        "assert not {'torch', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
