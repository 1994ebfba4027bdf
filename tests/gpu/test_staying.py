"""What stays on the card, and what crosses."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from markovia.datasets import prepare
from markovia.engine import cuda
from tests import reference
from tests.engine.geometry import geometry
from tests.gpu.card import ON_THE_HOST, OnCard, assert_same_update, traffic
from tests.gpu.families import CHAIN, EMISSIONS

POISSON = mk.HMM(*CHAIN, EMISSIONS["Poisson"])
# Its rows are alike, so it forgets at once and all boundaries agree.
FORGETFUL = mk.HMM([0.5, 0.5], [[0.3, 0.7]] * 2, mk.Gaussian([0, 3], variances=[1, 1]))
LEFT_TO_RIGHT = mk.HMM([1, 0], [[0.9, 0.1], [0, 1]], mk.Gaussian([0, 60], variances=[1, 1]))
STICKY = mk.HMM([0.5, 0.5], [[0.99, 0.01], [0.02, 0.98]], mk.Poisson([4, 5]))
SYMBOLS = mk.HMM(*CHAIN, mk.Categorical(np.random.default_rng(0).dirichlet(np.ones(61), 3)))


def sampled(model, lengths, **options):
    return mk.Sequences.from_lengths(model.sample(sum(lengths), rng=0)[0], lengths, **options)


@pytest.mark.parametrize(
    ("model", "small", "large"),
    [
        (POISSON, [4] * 4, [4] * 12),
        (FORGETFUL, [33], [81]),
        (LEFT_TO_RIGHT, [16], [16] * 3),  # which fails the guard
        (SYMBOLS, [4] * 4, [4] * 12),
    ],
    ids=["short", "long", "underflow", "symbols"],
)
def test_what_an_iteration_moves_does_not_grow_with_the_rows(model, small, large):
    def moved(lengths):
        dataset = prepare(model, sampled(model, lengths).to("cuda"))
        dataset.expect(model, True, True)
        with traffic() as sizes:
            dataset.expect(model, True, True)
        return sizes

    with geometry(4):
        assert moved(small) == moved(large) != []


def test_later_calls_reuse_the_rows_and_the_plan():
    def moved(lengths):
        data = sampled(FORGETFUL, lengths).to("cuda")
        FORGETFUL.log_likelihood(data)
        with traffic() as sizes:
            mk.baum_welch(FORGETFUL, data, max_iter=1, tol=0, fixed=["transition"])
        return sizes

    with geometry(4):
        assert moved([20]) == moved([50]) != []


def test_boundaries_are_stitched_on_the_card(monkeypatch):
    monkeypatch.setattr("markovia.engine.cuda.launch.Card.run_chunks", None)  # the other way
    x = STICKY.sample(70, rng=0)[0]
    with geometry(4):
        dataset = prepare(STICKY, mk.Sequences([x]).to("cuda"))
        with traffic() as sizes:
            dataset.expect(STICKY, True, True)
        assert dataset.runner.planner.plan.mixing_length > 4
        reference.assert_agrees(STICKY, [x[:50], x[50:]], device="cuda")
        assert_same_update(STICKY, mk.Sequences([x[:50], x[50:]], weights=[2, 0.5]))
    assert 2 * 6 * 3 * 2 * 8 not in sizes  # the messages of one side


def test_a_chain_that_does_not_forget_goes_to_the_cpu(monkeypatch):
    monkeypatch.setattr("markovia.engine.card_pass._MOST_ROUNDS", 1)
    x, out = STICKY.sample(70, rng=0)[0], OnCard(np.zeros((70, 2)))
    with geometry(4):
        dataset = prepare(STICKY, OnCard(x))
        assert dataset.score(STICKY) == pytest.approx(STICKY.log_likelihood(x), rel=1e-12)
        assert dataset.runner.planner.plan.card is None
        STICKY.smooth(OnCard(x), out=out)
    assert_allclose(out.get(), STICKY.smooth(x), atol=1e-12)


def test_an_initial_formula_fetches_only_the_first_posteriors():
    pd = pytest.importorskip("pandas")
    x, z = np.random.default_rng(0).normal(size=(2, 21))
    data = mk.Sequences.from_lengths(x, [9, 5, 7], covariates=pd.DataFrame({"z": z}))
    initial = mk.LogitInitial([[0, 0], [0.5, 2]], mk.formulas.Design.learn("~ z", data))
    model = mk.HMM(initial, FORGETFUL.transition, FORGETFUL.emission)
    on_card = prepare(model, data.to("cuda"))
    with traffic() as sizes:
        ours = on_card.expect(model, True, True)
    theirs = prepare(model, data).expect(model, True, True)
    assert_allclose(ours.initial[0], theirs.initial[0], rtol=1e-12)
    assert 21 * 2 * 8 not in sizes


def test_the_rows_are_those_at_the_time_of_the_upload():
    x = np.arange(6)
    data, expected = mk.Sequences([x]).to("cuda"), POISSON.log_likelihood(x)
    x[:] = 0
    for each in (data, data.to("cpu"), pickle.loads(pickle.dumps(data))):
        assert POISSON.log_likelihood(each) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("model", "dtype"), [(POISSON, "f8"), (POISSON, "i4"), (SYMBOLS, "f8")])
def test_uploaded_rows_are_encoded_and_counted_as_on_the_cpu(model, dtype):
    x = np.array([3, 0, 1, 7], dtype)
    x[1] = np.nan if dtype == "f8" else 0
    ours, theirs = (prepare(model, mk.Sequences([x]).to(device)) for device in ("cuda", "cpu"))
    assert_array_equal(ours.values, theirs.values, strict=True)
    assert ours.count_rows(model) == theirs.count_rows(model)


def test_the_cards_memory_goes_with_the_data():
    data = sampled(POISSON, [5]).to("cuda")
    POISSON.log_likelihood(data)
    card = weakref.ref(cuda.uploaded(data.values).card)
    gc.disable()
    try:
        del data
        assert card() is None
    finally:
        gc.enable()


def test_a_bad_value_that_was_uploaded_is_named():
    with pytest.raises(ValueError, match=r"2\.5.* at row 1"):
        POISSON.log_likelihood(mk.Sequences([[1, 2.5, 3]]).to("cuda"))


def test_weights_count_within_long_sequences():
    data = sampled(FORGETFUL, [40, 3, 20], weights=[2.5, 0, 1])
    with geometry(4):
        assert_same_update(FORGETFUL, data)
        assert_allclose(*(FORGETFUL.log_likelihoods(d) for d in (data.to("cuda"), data)))


def test_many_symbols_are_counted_in_the_order_of_their_codes(monkeypatch):
    from markovia.engine.cuda import by_code

    monkeypatch.setattr(by_code, "_RUN", 4)
    x = np.array([7, 60, 7, np.nan, 0, 7, 7, 7, 33, 7, 60, 7])
    data = mk.Sequences.from_lengths(x, [5, 7], weights=[1, 3])
    on_card = data.to("cuda")
    ours, theirs = (prepare(SYMBOLS, d).expect(SYMBOLS, True, True) for d in (on_card, data))
    assert cuda.uploaded(on_card.values).card._orders
    assert_allclose(ours.emission, theirs.emission, rtol=1e-12)


@pytest.mark.parametrize(("states", "is_dense"), [(6, True), (6, False), (16, True), (17, True)])
def test_each_kind_of_sweep(states, is_dense):
    rng = np.random.default_rng(states)
    moves = rng.dirichlet(np.ones(states), states)
    moves = moves if is_dense else (np.eye(states) + np.roll(np.eye(states), 1, 1)) / 2
    model = mk.HMM(np.full(states, 1 / states), moves, mk.Poisson(1.0 + np.arange(states)))
    data = sampled(model, [4, 2])
    assert_allclose(model.smooth(data.to("cuda")), model.smooth(data), atol=1e-12)
    assert_array_equal(model.viterbi(data.to("cuda")), model.viterbi(data))


@pytest.mark.parametrize("model", [FORGETFUL, LEFT_TO_RIGHT], ids=["agreeing", "stitched"])
def test_results_stay_on_the_card(model):
    x = np.random.default_rng(0).normal(30, 0.01, 40)
    table, path = OnCard(np.zeros((40, 2))), OnCard(np.zeros(40, np.int64))
    with geometry(4):
        data = mk.Sequences([x]).to("cuda")
        with traffic() as sizes:
            assert model.smooth(data, out=table) is table
        assert model.viterbi(data, out=path).states is path
    assert 40 * 2 * 8 not in sizes
    assert_allclose(table.get(), model.smooth(x), atol=1e-12)
    assert_array_equal(path.get(), model.viterbi(x))


def test_results_on_the_card_keep_a_frames_order():
    frame = pytest.importorskip("pandas").DataFrame({"id": [0, 1, 0, 1], "n": [1, 9, 2, 8]})
    data, out = mk.Sequences.from_frame(frame, "n", by="id"), OnCard(np.zeros((4, 3)))
    POISSON.filter(data.to("cuda"), out=out)
    assert_allclose(out.get(), POISSON.filter(data), atol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": (3, 2)}, r"give it shape \(2, 3\) and dtype float64"),
        ({"typestr": "<f4"}, "dtype float32; on a GPU"),
        ({"strides": (8, 16)}, "give a contiguous array in C order"),
        ({"data": (256, True)}, "read-only"),
    ],
)
def test_an_out_that_cannot_be_written_is_refused(change, message):
    out = OnCard(np.zeros((2, 3)))
    out.__cuda_array_interface__ |= change
    with pytest.raises(ValueError, match=message):
        POISSON.smooth(mk.Sequences([[1, 2]]).to("cuda"), out=out)
    with pytest.raises(ValueError, match="out is on a GPU, but this result is made on the host"):
        POISSON.smooth(np.array([1, 2]), out=out)


def logarithms(rows=9):
    rng = np.random.default_rng(0)
    return rng.normal(size=(2, 3)), rng.normal(size=(3, 3)), rng.normal(size=(rows, 3))


def test_functional_takes_arrays_on_the_card():
    *chain, densities = logarithms()
    densities[2, 1] = -np.inf
    given, out = OnCard(densities), OnCard(np.zeros((9, 3)))
    for call in (mk.functional.log_likelihoods, mk.functional.filter, mk.functional.viterbi):
        assert_allclose(call(*chain, given, [4, 5]), call(*chain, densities, [4, 5]), atol=1e-12)
    for each in (given, densities):
        assert mk.functional.smooth(*chain, each, [4, 5], out=out) is out
        assert_allclose(out.get(), mk.functional.smooth(*chain, densities, [4, 5]), atol=1e-12)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_functional_names_a_bad_density_on_the_card(bad):
    *chain, densities = logarithms()
    densities[7, 1] = bad
    with pytest.raises(ValueError, match=rf"log_densities\[7, 1\].*{bad}"):
        mk.functional.smooth(*chain, OnCard(densities), [4, 5])


@pytest.mark.parametrize("factors", [(1.0, 2.0), (-1.0, -1.0), (1.0, -2.0)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gradients_of_tensors_on_the_card(monkeypatch, factors, dtype):
    torch = pytest.importorskip("torch")
    if not (ON_THE_HOST or torch.cuda.is_available()):
        pytest.skip("this PyTorch has no CUDA")

    def gradients(device):
        options = {"dtype": getattr(torch, dtype), "device": device, "requires_grad": True}
        tensors = [torch.tensor(array, **options) for array in logarithms()]
        scores = mk.functional.log_likelihoods(*tensors, [4, 5])
        scores.backward(scores.new_tensor(factors))
        return [t.detach().cpu().numpy() for t in (scores, *(t.grad for t in tensors))]

    expected = gradients("cpu")
    if ON_THE_HOST:  # where the card's memory is the host's
        layout = property(lambda tensor: tensor.numpy().__array_interface__)
        monkeypatch.setattr(torch.Tensor, "__cuda_array_interface__", layout)
    with traffic() as sizes:
        found = gradients("cpu" if ON_THE_HOST else "cuda")
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-6 if dtype == "float32" else 1e-12)
    assert sizes
    assert (9 * 3 * 8 in sizes) == (factors == (1.0, -2.0))
