"""Each quick way through the engine gives what the long way gives, and is really taken."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from markovia.datasets.memory import MemoryDataset
from markovia.engine import passes
from markovia.engine.graph import may_forget
from markovia.engine.records import Job
from markovia.engine.request import Request
from markovia.learning.fused_em import FusedEM
from tests import reference
from tests.engine.geometry import geometry
from tests.engine.test_properties import LENGTHS, hostile_model, problems

CHAIN = [0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]]
EMISSIONS = {
    "Gaussian": mk.Gaussian([0, 3], variances=[1, 2]),
    "Categorical": mk.Categorical([[0.5, 0.3, 0.1, 0.1], [0.1, 0.1, 0.4, 0.4]]),
    "Poisson": mk.Poisson([1, 4]),
    "Binomial": mk.Binomial([0.2, 0.7], 3),
    "Gamma": mk.Gamma([1, 3], [1, 1]),
}


@pytest.fixture
def done(monkeypatch):
    """The passes that go the long way."""
    found, run = [], passes.Pass.run
    monkeypatch.setattr(passes.Pass, "run", lambda self: found.append(self) or run(self))
    return found


def answers(model, x):
    path = model.viterbi(x)
    return (
        model.log_likelihood(x),
        model.filter(x),
        model.smooth(x),
        path.states,
        path.log_probability,
    )


@pytest.mark.parametrize("name", EMISSIONS)
@pytest.mark.parametrize("dtype", ["f8", ">f8", "f4", "i8", "i4", "u1", "u8", "O"])
def test_small_arrays_of_any_type_give_the_bits_that_lists_give(name, dtype, done):
    model, rng = mk.HMM(*CHAIN, EMISSIONS[name]), np.random.default_rng(0)
    for size in (1, 10, 100, 100, 2000):
        x = rng.integers(1, 4, 2 * size).astype(dtype)[:: 1 + size % 3][:size]
        expected = answers(model, x.tolist())
        done.clear()
        for found, wanted in zip(answers(model, x), expected, strict=True):
            assert_array_equal(found, wanted)
        assert bool(done) == (dtype == "O")


@pytest.mark.parametrize("rows", [30, 3000, 300_000])
@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("Gaussian", np.inf),
        ("Categorical", -1),
        ("Categorical", 4),
        ("Categorical", 2**32 + 1),
        ("Categorical", 1.5),
        ("Categorical", np.uint8(4)),
        ("Poisson", -1),
        ("Poisson", 0.5),
        ("Binomial", 4),
        ("Gamma", 0),
        ("Gamma", np.uint8(0)),
    ],
)
def test_a_bad_value_is_named_wherever_it_lies(name, bad, rows):
    model, x = mk.HMM(*CHAIN, EMISSIONS[name]), np.ones(rows, np.asarray(bad).dtype)
    for row in (0, rows // 2, rows - 1):
        spoiled = x.copy()
        spoiled[row] = bad
        for call in (model.log_likelihood, model.smooth, model.viterbi, model.expected_transitions):
            call(x)
            with pytest.raises(ValueError, match=f"at row {row};"):
                call(spoiled)


def test_integers_too_large_for_the_kernels_are_read_as_numbers():
    model = mk.HMM(*CHAIN, mk.Gaussian([0, 2.0**40], variances=[1, 1]))
    x = np.array([0, 2**40, 2**40 + 1, -1] * 10)
    assert model.log_likelihood(x) == model.log_likelihood(x.astype(float))


def test_batches_that_differ_only_in_their_lengths_are_told_apart():
    model, x = mk.HMM(*CHAIN, EMISSIONS["Gaussian"]), np.linspace(-1, 4, 12)
    for lengths in ([12], [5, 7], [7, 5]):
        parts = np.split(x, np.cumsum(lengths)[:-1])
        found = model.log_likelihood(mk.Sequences.from_lengths(x, lengths))
        assert found == pytest.approx(sum(map(model.log_likelihood, parts)), rel=1e-13)


def test_a_model_keeps_neither_the_data_nor_the_result():
    model, x = mk.HMM(*CHAIN, EMISSIONS["Gaussian"]), np.zeros(50)
    kept = weakref.ref(x), weakref.ref(model.smooth(x))
    del x
    gc.collect()
    assert [each() for each in kept] == [None, None]


@pytest.mark.parametrize("symbols", [None, [3, 2, 1, 0]])
def test_a_model_remembers_only_so_many_shapes(symbols):
    model = mk.HMM(*CHAIN, mk.Categorical(EMISSIONS["Categorical"].probabilities, symbols))
    for rows in range(1, 600):
        model.log_likelihood(np.zeros(rows, int))
    assert 0 < len(model._memo.prepared_calls) <= 256


def test_threads_can_share_a_model():
    model = mk.HMM(*CHAIN, EMISSIONS["Gaussian"])
    batch = np.random.default_rng(0).normal(1, 2, (400, 3000))
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(model.log_likelihood, batch)] == [*map(model.log_likelihood, batch)]


@pytest.mark.parametrize("states", [2, 5, 19])
@pytest.mark.parametrize("chain", ["left-right", "periodic", "blocks"])
def test_a_chain_that_never_forgets_is_run_in_order_without_stitching(chain, states, done):
    model = hostile_model(np.random.default_rng(states), states, chain, "diagonal")
    parts = [model.sample(rows, rng=rows)[0] for rows in (5000, 7, 600)]
    reference.assert_agrees(model, parts)
    divided = [each for each in done if each.plan.guesses and each.job != Job.DECODE]
    assert divided
    assert all(each.plan.is_sequential and not each.disagreed for each in divided)


@pytest.mark.parametrize("lengths", [[3000], [60_000], [9000, 40, 20_000]])
@pytest.mark.parametrize("time_varying", [False, True])
def test_a_chain_that_forgets_needs_no_stitching(time_varying, lengths, done):
    """A faulty warm-up changes no answer, so only this would show it."""
    logit = mk.LogitTransition([[0, -1], [-1, 0]], [[[0], [1]], [[-1], [0]]])
    model = mk.HMM(CHAIN[0], logit if time_varying else CHAIN[1], EMISSIONS["Gaussian"])
    x, drivers = np.random.default_rng(0).normal([[1], [0]], [[2], [1]], (2, sum(lengths)))
    data = mk.Sequences.from_lengths(x, lengths, covariates=drivers)
    for call in (model.log_likelihoods, model.smooth, model.viterbi, model.backward):
        call(data)
    assert done
    assert not any(each.disagreed for each in done)


def test_a_sequential_pass_takes_over_where_only_the_numbers_keep_a_chain_from_forgetting(done):
    model = mk.HMM([0.9, 0.1], [[1, 1e-40], [1e-40, 1]], mk.Gaussian([0, 1e-3], variances=[1, 1]))
    reference.assert_agrees(model, [np.random.default_rng(0).normal(size=12_000)])
    assert any(each.went_in_order for each in done)
    assert all(each.rounds <= 5 for each in done)


@pytest.mark.parametrize(
    ("initial", "moves", "expected"),
    [
        ([1, 0, 0], [[1, 1, 0], [0, 1, 1], [1, 0, 1]], True),
        ([1, 0, 0], [[0, 1, 0], [0, 1, 1], [0, 1, 1]], True),
        ([1, 0, 0], [[0, 1, 0], [1, 0, 1], [1, 0, 0]], True),
        ([0, 1, 0], [[1, 1, 0], [0, 1, 1], [0, 1, 1]], True),
        ([1, 0, 0], [[1, 1, 0], [0, 1, 1], [0, 0, 1]], False),
        ([1, 0, 0], [[0, 1, 0], [0, 0, 1], [1, 0, 0]], False),
        ([1, 0, 1], [[1, 1, 0], [1, 1, 0], [0, 0, 1]], False),
    ],
)
def test_which_chains_may_forget(initial, moves, expected):
    assert may_forget(np.array(initial, float), np.array(moves, float)) == expected


@pytest.mark.parametrize("states", [2, 3, 4])
@pytest.mark.parametrize("unlikely", [1e-14, 1e-30, 0])
def test_runs_of_unlikely_rows_between_rescalings(states, unlikely):
    moves = np.eye(states) + 2e-15
    symbols = np.column_stack([np.eye(states), np.full(states, unlikely)])
    symbols[:, :-1] += unlikely
    model = mk.HMM(np.full(states, 1 / states), moves, mk.Categorical(symbols))
    x = np.concatenate([np.arange(300) % states, np.full(40, states), np.zeros(900, int)])
    reference.assert_agrees(model, [x])


@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
@settings(max_examples=60)
@given(problems(5, LENGTHS[4:]))
def test_fused_em_takes_the_steps_that_python_takes(problem):
    model, data = problem[0], mk.Sequences(problem[1])
    if model.log_likelihood(data) == -np.inf or np.isnan(data.values).all():
        return
    for options in ({"tol": 0, "max_iter": 6}, {"tol": 0.1, "fixed": ["initial"]}):
        quick = mk.baum_welch(model, data, **options)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(FusedEM, "of", lambda *_: None)
            slow = mk.baum_welch(model, data, **options)
        assert_allclose(quick.history, slow.history, rtol=1e-7, atol=1e-7)
        assert_allclose(quick.model.transition, slow.model.transition, atol=1e-7)
        assert quick.converged == slow.converged


@pytest.mark.parametrize("name", EMISSIONS)
def test_a_small_fit_stays_in_compiled_code_and_leaves_its_start_alone(name, done):
    model = mk.HMM(*CHAIN, EMISSIONS[name])
    x = model.sample(300, rng=0)[0]
    before, fit = model.log_likelihood(x), mk.baum_welch(model, x, max_iter=20, tol=0)
    assert not done
    assert model.log_likelihood(x) == model.log_likelihood(x.tolist()) == before
    with geometry(40):
        assert_allclose(fit.history, mk.baum_welch(model, x, max_iter=20, tol=0).history)
    assert fit.model.log_likelihood(x) == pytest.approx(fit.log_likelihood, rel=1e-13)


@pytest.mark.parametrize("sequential", [False, True])
def test_a_range_of_rows_warms_up_on_those_around_it(sequential):
    model = mk.HMM(*CHAIN, EMISSIONS["Gaussian"])
    dataset = MemoryDataset(model, x := model.sample(900, rng=0)[0])
    with geometry(80, sequential=sequential):
        runner, operands = dataset.runner_on((200, 700)), dataset.operands(model)
        assert runner.planner.plan.is_sequential == sequential
        table = runner.run(Request(Job.SMOOTH), operands).rows
        path = runner.run(Request(Job.DECODE), operands).rows
    assert_allclose(table[200:700], model.smooth(x)[200:700], atol=1e-12)
    assert_array_equal(path[200:700], model.viterbi(x).states[200:700])


@pytest.mark.parametrize("row", [0, 5, 16, 17, 40])
def test_the_first_impossible_row_is_named_between_rescalings(row):
    model = mk.HMM([1, 0], CHAIN[1], mk.Categorical([[0.5, 0, 0, 0.5], [0.5, 0.5, 0, 0]]))
    x = np.zeros(80, int)
    x[row] = 2 if row else 1
    with pytest.raises(mk.ImpossibleDataError, match=f"row {row} of sequence 0"):
        model.viterbi(mk.Sequences([x] * 16))
