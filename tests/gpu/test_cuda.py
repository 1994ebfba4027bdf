"""The GPU binding against the plain twins: on a card, or with NUMBA_ENABLE_CUDASIM=1."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from tests import reference
from tests.engine import test_hard_cases, test_operands
from tests.engine.geometry import geometry
from tests.engine.test_properties import CHAINS, FAMILIES, hostile_model, hostile_rows
from tests.gpu.card import SIMULATED, OnCard, assert_same_update
from tests.gpu.families import CHAIN, EMISSIONS

on_a_card = pytest.mark.skipif(SIMULATED, reason="too large for the simulator")


@pytest.mark.parametrize("seed", range(len(CHAINS) if SIMULATED else 200))
def test_hostile_models(seed):
    rng = np.random.default_rng(seed)
    model = hostile_model(rng, 2 + seed % 4, CHAINS[seed % 7], FAMILIES[seed % 4])
    parts = [hostile_rows(rng, model, length) for length in (3, 37, 1)]
    with geometry(4):
        reference.assert_agrees(model, parts, device="cuda")


@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
@pytest.mark.parametrize("name", EMISSIONS)
def test_every_family(name):
    model = mk.HMM(*CHAIN, EMISSIONS[name])
    x = model.sample(70, rng=0)[0].astype(float)
    x.flat[[4, 31]] = np.nan
    assert_same_update(model, mk.Sequences([x[:36], x[36:]]))


def test_covariates_drive_the_moves():
    rng = np.random.default_rng(0)
    moves = mk.LogitTransition([[0, -1], [-2, 0]], [[[0], [1]], [[-2], [0]]])
    model = mk.HMM([0.5, 0.5], moves, mk.Poisson([1, 5]))
    data = mk.Sequences([rng.poisson(3, 50)], covariates=[rng.normal(size=50)])
    with geometry(4):
        assert_same_update(model, data)
        assert np.array_equal(model.viterbi(data.to("cuda")).states, model.viterbi(data).states)


def test_the_guard_saves_a_state_that_underflows():
    model = mk.HMM([0.5, 0.5], np.eye(2), mk.Gaussian([0, 30], variances=[1, 1]))
    x = np.repeat([0.0, 30], [10, 30])
    with geometry(4):
        reference.assert_agrees(model, [x], device="cuda")
    assert_allclose(model.smooth(mk.Sequences([x]).to("cuda"))[0], [0, 1], atol=1e-12)


def test_a_faint_state_is_still_updated():
    model = mk.HMM([0.5, 0.5], np.full((2, 2), 0.5), mk.Gaussian([0, 60], variances=[1, 1]))
    x = np.random.default_rng(0).normal(size=(3, 6))
    with pytest.warns(mk.FitWarning):
        assert_same_update(model, mk.Sequences(list(x)))


def test_an_impossible_row_is_named():
    model = mk.HMM([1, 0], [[0.9, 0.1], [0, 1]], mk.Categorical([[0.5, 0.5, 0], [0, 0.5, 0.5]]))
    with geometry(4):
        parts = [np.zeros(30, int), np.array([1] * 20 + [2] + [1] * 20 + [0])]
        reference.assert_agrees(model, parts, device="cuda")


@pytest.mark.parametrize("budget", [1, 300, 4000])
def test_data_larger_than_the_card(monkeypatch, budget):
    monkeypatch.setattr("markovia.engine.cuda.memory.free_bytes", lambda: 4 * budget)
    model = mk.HMM(*CHAIN, EMISSIONS["diagonal"])
    parts = [model.sample(length, rng=length)[0] for length in (5, 60, 2, 19)]
    with geometry(4):
        reference.assert_agrees(model, parts, device="cuda")
        assert_same_update(model, mk.Sequences(parts))


def test_a_mapped_file_goes_through_in_blocks(monkeypatch, tmp_path):
    for name, value in {"stored.LARGE": 0, "blocks.MARGIN": 4, "blocks.ENTRIES": 200}.items():
        monkeypatch.setattr(f"markovia.sequences.{name}", value)
    model = mk.HMM(*CHAIN, EMISSIONS["Categorical"])
    np.save(tmp_path / "x.npy", x := model.sample(110, rng=0)[0])
    data = mk.Sequences([np.load(tmp_path / "x.npy", mmap_mode="r")]).to("cuda")
    assert len(data.blocks(3)) > 1
    with geometry(4):
        assert_allclose(model.smooth(data), model.smooth(x), atol=1e-10)
        assert np.array_equal(model.viterbi(data).states, model.viterbi(x).states)
        assert_same_update(model, data.to("cpu"))


def test_sums_of_many_threads():
    model = mk.HMM(*CHAIN, EMISSIONS["Categorical"])
    assert_same_update(model, mk.Sequences.from_lengths(model.sample(630, rng=0)[0], [9] * 70))


def test_rows_that_the_cpu_would_group_into_words(monkeypatch):
    monkeypatch.setattr("markovia.datasets.multi_symbol.FEWEST_ROWS", 1)
    model = mk.HMM([0.5, 0.5], [[0.7, 0.3], [0.4, 0.6]], mk.Categorical([[0.9, 0.1], [0.2, 0.8]]))
    x = model.sample(200, rng=0)[0]
    for data in (OnCard(x), mk.Sequences([x]).to("cuda")):
        assert model.log_likelihood(data) == pytest.approx(model.log_likelihood(x), rel=1e-12)


def test_fit():
    x = np.array([1, 0, 2, 1, 9, 12, 8, 11, 0, 1])
    ours, theirs = (mk.fit(data, mk.Poisson, 2, restarts=0) for data in (OnCard(x), x))
    assert_allclose(ours.model.emission.rates, theirs.model.emission.rates, rtol=1e-6)


def test_an_emission_in_numpy_is_refused():
    class Mine(mk.Poisson):
        def log_density(self, x, covariates=None):
            return super().log_density(x)

    with pytest.raises(ValueError, match="Mine runs in NumPy"):
        mk.HMM(*CHAIN, Mine([1, 2, 3])).smooth(mk.Sequences([[1, 2]]).to("cuda"))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("full", "f4"), ("Poisson", "i4"), ("Categorical", "u1"), ("Autoregressive", "f8")],
)
def test_arrays_that_are_on_the_card(monkeypatch, name, dtype):
    model = mk.HMM(*CHAIN, EMISSIONS[name])
    x = model.sample(120, rng=0)[0].astype(dtype)[::2]
    if dtype == "f4":
        x[7] = np.nan
    monkeypatch.setattr("markovia.sequences.digest._RUN", 3)
    if name != "Autoregressive":
        monkeypatch.setattr(mk.Sequences, "read", lambda data: pytest.fail("read to the host"))
    assert_allclose(model.smooth(OnCard(x)), model.smooth(x), atol=1e-10)
    data = (mk.Sequences.from_lengths(rows, [25, 35]) for rows in (OnCard(x), x))
    ours, theirs = (mk.baum_welch(model, each, max_iter=1, tol=0) for each in data)
    assert_allclose(ours.history, theirs.history, rtol=1e-10)
    assert ours.n_rows == theirs.n_rows
    monkeypatch.undo()
    assert_allclose(np.asarray(pickle.loads(pickle.dumps(ours))._rules.data), x)


@pytest.mark.parametrize("bad", [-1, 2.5, np.inf])
def test_a_bad_value_on_the_card_is_named(monkeypatch, bad):
    monkeypatch.setattr("markovia.sequences.digest._RUN", 3)
    x = np.arange(60.0)
    x[41] = bad
    with pytest.raises(ValueError, match=f"{bad:g}.* at row 41"):
        mk.HMM(*CHAIN, EMISSIONS["Poisson"]).smooth(OnCard(x))


def test_a_mask_is_not_dropped():
    array = OnCard(np.arange(6.0))
    array.__cuda_array_interface__ |= {"mask": OnCard(np.arange(6) > 0)}
    with pytest.raises(ValueError, match="GPU array with a mask; write NaN"):
        mk.HMM(*CHAIN, EMISSIONS["Poisson"]).log_likelihood(array)


def test_an_array_must_be_on_the_current_card():
    model, array = mk.HMM(*CHAIN, EMISSIONS["Poisson"]), OnCard(np.arange(6.0))
    array.__dlpack_device__ = lambda: (2, 0)
    assert model.log_likelihood(array) == pytest.approx(model.log_likelihood(np.arange(6.0)))
    array.__dlpack_device__ = lambda: (2, 1)
    with pytest.raises(ValueError, match="is on GPU 1, but the work runs on GPU 0"):
        model.log_likelihood(array)


@on_a_card
@pytest.mark.parametrize("case", test_hard_cases.CASES, ids=lambda case: case["name"])
def test_the_hard_cases(case):
    test_hard_cases.check(case, batched=True, device="cuda")


@on_a_card
@pytest.mark.parametrize(("states", "published"), [(2, -341.87870), (3, -328.52748)])
def test_the_earthquakes(states, published):
    counts = np.loadtxt("examples/earthquakes.csv", delimiter=",", skiprows=1)[:, 1]
    data = mk.Sequences([counts]).to("cuda")
    fit = mk.fit(data, mk.Poisson, states, stationary=False, pseudocount=0)
    assert fit.log_likelihood == pytest.approx(published, abs=1e-4)


@pytest.mark.parametrize("used", [("starts", "ends", "map", "weights"), ("codes", "weights")])
def test_the_other_operands(used, monkeypatch):
    monkeypatch.setattr("markovia.engine.cuda.memory.free_bytes", lambda: 40_000)
    with geometry(4):
        test_operands.check(used, [1, 40, 2, 17], device="cuda")
