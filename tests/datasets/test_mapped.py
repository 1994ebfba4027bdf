"""Mapped files, cut into small blocks, against the same rows in memory."""

import tracemalloc

import dask.array
import numpy as np
import pytest

import markovia as mk
from markovia.datasets import blockwise
from markovia.sequences import blocks, stored
from tests import reference
from tests.engine.hard_cases import hard_cases
from tests.streaming.cases import MODELS, STICKY, THIRDS, simulate

LENGTHS = [700, 1, 299, 2, 1498]


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """Writes an array to a file and maps it. Blocks have 100 rows, and margins of 8."""
    monkeypatch.setattr(stored, "LARGE", 0)
    monkeypatch.setattr(blocks, "MARGIN", 8)
    monkeypatch.setattr(blocks, "ENTRIES", 400)

    def write(array):
        if array is None:
            return None
        np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", array)
        return np.load(path, mmap_mode="r")

    return write


def both(mapped, x, covariates, lengths):
    on_disk = mk.Sequences.from_lengths(mapped(x), lengths, covariates=mapped(covariates))
    assert on_disk.is_stored
    return on_disk, mk.Sequences.from_lengths(x, lengths, covariates=covariates)


def assert_same_fit(found, expected, tolerance=1e-10):
    np.testing.assert_allclose(found.history, expected.history, rtol=1e-12)
    assert found.n_rows == expected.n_rows
    for name, block in expected.model._parameters().items():
        np.testing.assert_allclose(
            found.model._parameters()[name].values, block.values, atol=tolerance
        )


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
def test_every_answer_is_that_in_memory(mapped, name):
    model, x, covariates = simulate(name, sum(LENGTHS))
    on_disk, data = both(mapped, x, covariates, LENGTHS)
    assert model.log_likelihood(on_disk) == pytest.approx(model.log_likelihood(data), rel=1e-12)
    for method in ("log_likelihoods", "filter", "smooth", "expected_transitions", "forward"):
        found, expected = (getattr(model, method)(given) for given in (on_disk, data))
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-11)
    found, expected = model.viterbi(on_disk), model.viterbi(data)
    assert found.log_probability == pytest.approx(expected.log_probability, rel=1e-12)
    assert model.path_log_probability(found, data) == pytest.approx(expected.log_probability)
    assert_same_fit(*(mk.baum_welch(model, given, max_iter=3) for given in (on_disk, data)))


def test_against_the_plain_recursions(mapped):
    model, x, _ = simulate("left-right", 1000)
    expected = reference.solve(model, x)
    np.testing.assert_allclose(model.smooth(mapped(x)), expected.smoothed.astype(float), atol=1e-10)


def test_hard_cases(mapped, monkeypatch):
    for _, model, x in hard_cases():
        monkeypatch.setattr(blocks, "ENTRIES", len(x) // 2)
        on_disk = mapped(x)
        assert model.log_likelihood(on_disk) == pytest.approx(model.log_likelihood(x), rel=1e-11)
        if model.log_likelihood(x) > -np.inf:
            np.testing.assert_allclose(model.smooth(on_disk), model.smooth(x), atol=1e-9)


def test_sums_that_are_kept_in_groups(mapped, monkeypatch):
    monkeypatch.setattr(blockwise, "_SUMS_ENTRIES", 100)
    model, x, _ = simulate("left-right", 2500)
    assert_same_fit(*(mk.baum_welch(model, given, max_iter=2) for given in (mapped(x), x)))


def test_lags_reach_into_the_block_before(mapped):
    emission = mk.Autoregressive([0, 1, -1], [[0.5, 0.1], [0, 0.3], [-0.4, 0]], [1, 0.5, 2])
    model = mk.HMM(THIRDS, STICKY, emission)
    x = model.sample(sum(LENGTHS), rng=0)[0]
    assert_same_fit(*(mk.baum_welch(model, d, max_iter=3) for d in both(mapped, x, None, LENGTHS)))


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "i4", "f4", "S1", "U1"])
def test_any_dtype(mapped, dtype):
    codes = MODELS["symbols"]().sample(1000, rng=0)[0]
    symbols = list("0123") if dtype[0] in "SU" else None
    model = MODELS["symbols"]()
    named = mk.HMM(THIRDS, STICKY, mk.Categorical(model.emission.probabilities, symbols))
    found = named.log_likelihood(mapped(codes.astype(dtype)))
    assert found == pytest.approx(model.log_likelihood(codes), rel=1e-12)


def test_several_files_views_and_chunked_arrays(mapped):
    model, x, _ = simulate("gaussian", 900)
    data = mk.Sequences({"a": mapped(x)[::2], "b": np.asarray(mapped(x))[50:]})
    assert data.is_stored
    expected = [model.log_likelihood(x[::2]), model.log_likelihood(x[50:])]
    np.testing.assert_allclose(model.log_likelihoods(data), expected, rtol=1e-12)
    chunked = dask.array.from_array(x[50:], chunks=70)
    assert model.log_likelihood(chunked) == pytest.approx(expected[1], rel=1e-12)
    assert model.log_likelihood(data["b"]) == pytest.approx(expected[1], rel=1e-12)


@pytest.mark.parametrize("rows", [5, 1000])
def test_results_go_into_out(mapped, tmp_path, rows):
    model, x, _ = simulate("gaussian", rows)
    table = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.float32, (rows, 3))
    assert model.smooth(mapped(x), out=table) is table
    np.testing.assert_allclose(table, model.smooth(x), atol=1e-7)
    np.testing.assert_allclose(model.filter(x, out=table), model.filter(x), atol=1e-7)
    path = np.empty(rows, np.uint8)
    assert model.viterbi(x, out=path).states is path
    np.testing.assert_array_equal(path, model.viterbi(x).states)
    for out, message in [
        (np.empty((rows, 2)), rf"give an array of shape \({rows}, 3\)"),
        (np.empty((rows, 3), int), "give floats"),
        (mapped(np.empty((rows, 3))), "read-only"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.smooth(x, out=out)


def test_errors_name_the_row_in_the_whole(mapped):
    model, x = MODELS["symbols"](), np.zeros(2500, np.int16)
    x[1777] = 3
    data = mk.Sequences.from_lengths(mapped(x), LENGTHS)
    place = r"row 775 of sequence 4 \(row 1777 overall\)"
    assert np.isinf(model.log_likelihoods(data)).tolist() == [False] * 4 + [True]
    for method in (model.smooth, model.filter, model.viterbi, model.expected_transitions):
        with pytest.raises(mk.ImpossibleDataError, match=place):
            method(data)
    x[1777] = -9
    data = mk.Sequences.from_lengths(mapped(x), LENGTHS)
    with pytest.raises(ValueError, match=f"-9 at {place}"):
        model.log_likelihood(data)
    with pytest.raises(ValueError, match=f"-9 at {place}"):
        mk.baum_welch(mk.HMM(THIRDS, STICKY, mk.Poisson([1, 2, 3])), data)
    gaps = mapped(np.where(x < 0, np.nan, 0).astype(np.float32))
    with pytest.raises(ValueError, match=f"covariates have nan at {place}"):
        MODELS["driven"]().smooth(mk.Sequences.from_lengths(x, LENGTHS, covariates=gaps))


def test_fit_finds_the_same_model_and_every_symbol(mapped, monkeypatch):
    monkeypatch.setattr(blocks, "MARGIN", 10_000)
    truth = mk.HMM([1, 0], [[0.98, 0.02], [0.03, 0.97]], mk.Categorical([[0.8, 0.2], [0.1, 0.9]]))
    x = truth.sample(150_000, rng=0)[0].astype(np.int16) * 3
    x[[77_777, 120_001]] = 1, 2
    found, expected = (mk.fit(given, mk.Categorical, 2) for given in (mapped(x), x))
    assert found.model.emission.symbols == (0, 1, 2, 3)
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-4)
    np.testing.assert_allclose(found.model.transition, truth.transition, atol=0.005)


def test_memory_does_not_grow_with_the_file(mapped, monkeypatch):
    monkeypatch.setattr(blocks, "MARGIN", 4096)
    model, x, _ = simulate("gaussian", 2_000_000)
    on_disk, path = mapped(x.astype(np.float32)), np.empty(len(x), np.int8)

    def work(rows):
        mk.baum_welch(model, on_disk[:rows], max_iter=1)
        model.viterbi(on_disk[:rows], out=path[:rows])

    work(50_000)
    tracemalloc.start()
    work(len(x))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < on_disk.nbytes * 0.75
