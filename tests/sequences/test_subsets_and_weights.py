import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from tests.learning.cases import chain

MODEL = chain(mk.Gaussian([0, 2.5], [1, 1]))
PARTS = {key: MODEL.sample(60 + 7 * n, rng=n)[0] for n, key in enumerate("abcde")}
PARTS["b"][3] = np.nan
WEIGHTS = dict(zip("abcde", [2, 3, 0, 1, 1], strict=True))
REPEATED = mk.Sequences([x for key, x in PARTS.items() for _ in range(WEIGHTS[key])])


@pytest.mark.parametrize(
    ("picked", "keys"),
    [
        (slice(2), "ab"),
        (slice(None, None, -2), "eca"),
        (["d", "a"], "da"),
        (np.arange(5) > 2, "de"),
    ],
)
def test_a_subset(picked, keys):
    subset = mk.Sequences(PARTS, covariates=PARTS | {"b": np.ones(67)}, weights=WEIGHTS)[picked]
    assert subset.keys == list(keys)
    assert_array_equal(subset.weights, [WEIGHTS[key] for key in keys])
    assert_array_equal(subset.values, np.concatenate([PARTS[key] for key in keys]))
    assert_array_equal(subset[keys[0]].covariates[:, 0], PARTS[keys[0]])


def test_a_subset_of_a_frame_keeps_its_row_order():
    frame = pd.DataFrame({"id": [*"abcabcab"], "t": [2, 0, 0, 0, 1, 1, 1, 5], "x": np.arange(8.0)})
    data = mk.Sequences.from_frame(frame, "x", "id", "t", 1)
    rows = frame.id != "c"
    assert_allclose(MODEL.smooth(data[["b", "a"]]), MODEL.smooth(data)[rows])


def test_a_subset_of_a_mapped_file(tmp_path, monkeypatch):
    monkeypatch.setattr("markovia.sequences.stored.LARGE", 0)
    np.save(tmp_path / "x.npy", np.arange(9.0))
    data = mk.Sequences.from_lengths(np.load(tmp_path / "x.npy", mmap_mode="r"), [2, 3, 4])
    assert data[[2, 0]].values.tolist() == [5, 6, 7, 8, 0, 1]


def test_a_weight_is_a_number_of_repeats():
    data = mk.Sequences(PARTS, weights=WEIGHTS)
    assert MODEL.log_likelihood(data) == pytest.approx(MODEL.log_likelihood(REPEATED))
    assert_allclose(MODEL.log_likelihoods(data), [*map(MODEL.log_likelihood, PARTS.values())])
    ours, theirs = (mk.fit(given, start=MODEL, tol=1e-10) for given in (data, REPEATED))
    assert (ours.n_rows, ours.bic) == (theirs.n_rows, pytest.approx(theirs.bic))
    for name, errors in theirs.standard_errors().items():
        assert_allclose(ours.standard_errors()[name], errors, 1e-3)
    assert mk.fit(data, mk.Gaussian, 2).log_likelihood == pytest.approx(ours.log_likelihood)


def test_weights_from_a_column():
    frame = pd.DataFrame({"id": [7, 8, 7], "x": [0.0, 1, 2], "w": [2, 0.5, 2]})
    assert mk.Sequences.from_frame(frame, "x", "id", weights="w").weights.tolist() == [2, 0.5]
    with pytest.raises(ValueError, match="'x' changes at row 2, within sequence 7"):
        mk.Sequences.from_frame(frame, "x", "id", weights="x")


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1], "one for each of the 2"), ([1, -1], r"weights\[1\] is -1"), ([0, 0], "all weights are")],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        mk.Sequences([[1], [2]], weights=weights)


@pytest.mark.parametrize(("picked", "message"), [([], "no sequence"), (["a", "a"], "twice")])
def test_bad_subsets(picked, message):
    with pytest.raises(ValueError, match=message):
        mk.Sequences(PARTS)[picked]
