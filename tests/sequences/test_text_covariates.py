"""Covariates that are text, however they arrive and wherever they lie."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from markovia.distributed import from_dask
from markovia.formulas import Design
from markovia.learning.search import subsample_search
from markovia.sequences import blocks, stored
from markovia.sequences.covariates import decoded

FRAME = pd.DataFrame(
    {"id": [1, 1, 1, 2, 2], "y": [0.0, 1, 2, 3, 4], "x": [5.0, 6, 7, 8, 9], "h": list("cbcab")}
)
BOTH = ["x", "h"]
EXPECTED = FRAME[BOTH].to_numpy().tolist()


def covariates(data):
    data = data.read()
    return decoded(data.covariates, data.covariate_levels).tolist()


@pytest.mark.parametrize(
    "build",
    [
        lambda: mk.Sequences.from_frame(FRAME, "y", "id", covariates=BOTH),
        lambda: mk.Sequences.from_frame(FRAME.astype({"h": "category"}), "y", covariates=BOTH),
        lambda: mk.Sequences.from_frame(pl.from_pandas(FRAME), "y", "id", covariates=BOTH),
        lambda: mk.Sequences.from_lengths(FRAME.y, [3, 2], covariates=FRAME[BOTH]),
        lambda: mk.Sequences.from_lengths(FRAME.y, [3, 2], covariates=FRAME[BOTH].to_dict("list")),
        lambda: mk.Sequences.from_lengths(FRAME.y, [5], covariates=FRAME[BOTH].to_records(False)),
        lambda: mk.Sequences([[0, 1, 2], [3, 4]], covariates=[FRAME[BOTH][:3], FRAME[BOTH][3:]]),
        lambda: mk.Sequences(
            {"a": [0, 1, 2], "b": [3, 4]},
            covariates={"b": {"h": ["a", "b"], "x": [8, 9]}, "a": {"x": [5, 6, 7], "h": "cbc"}},
        ),
    ],
)
def test_every_constructor_takes_text(build):
    data = build()
    assert (data.covariate_names, data.covariate_levels) == (("x", "h"), {1: ("a", "b", "c")})
    assert covariates(data) == EXPECTED


def test_subsets_and_gaps_keep_it():
    data = mk.Sequences.from_frame(FRAME, "y", "id", covariates=BOTH)
    assert covariates(data[[2, 1]]) == EXPECTED[3:] + EXPECTED[:3]
    assert Design.learn("~ h", data[1]).names == ("Intercept", "h[c]")
    with pytest.warns(mk.FitWarning, match="through gaps"):
        data = mk.Sequences.from_frame(FRAME[::2], "y", time="x", step=1, covariates="h")
    assert covariates(data) == [["c"]] * 4 + [["b"]]


def test_declared_categories_are_levels_even_if_numbers():
    data = mk.Sequences.from_frame(FRAME.astype({"id": "category"}), "y", covariates="id")
    assert Design.learn("~ id", data).names == ("Intercept", "id[2]")


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["a", None], "row 1, column 'h'; covariates cannot be missing"),
        ([1.5, "NA"], "'NA' at row 1"),
    ],
)
def test_gaps_and_stray_text_are_refused(column, message):
    with pytest.raises(ValueError, match=message):
        mk.Sequences([[1, 2]], covariates=[{"h": column}])


def test_plain_components_refuse_the_text_that_they_read_and_no_other():
    def model(name):
        moves = mk.LogitTransition([[0, -1], [1, 0]], [[[0], [0.1]], [[0.2], [0]]], [name])
        return mk.HMM([0.5, 0.5], moves, mk.Poisson([1, 3]))

    data = mk.Sequences.from_frame(FRAME, "y", covariates=BOTH)
    assert model("x").log_likelihood(data) == model("x").log_likelihood(FRAME[["y", "x"]])
    for call in (lambda: model("h").smooth(data), lambda: mk.fit(data, mk.Regression, 1)):
        with pytest.raises(ValueError, match="covariate 'h' is text, such as 'a'"):
            call()


@pytest.fixture(params=["mapped", "dask"])
def large(request, tmp_path, monkeypatch):
    """A trend, a rare level and a rare id: none is fairly shown by a few runs of rows."""
    monkeypatch.setattr(stored, "LARGE", 0)
    monkeypatch.setattr(blocks, "ENTRIES", 2**16)
    monkeypatch.setattr(subsample_search, "SEARCHED_ROWS", 4000)
    rows, rng = 40_000, np.random.default_rng(0)
    columns = {"t": np.arange(rows) ** 2.0, "h": rng.choice(["bb", "cc"], rows)}
    columns |= {"id": np.arange(rows) % 3 * 2, "y": rng.normal(np.arange(rows) // 20 % 2 * 5)}
    columns["h"][23_456], columns["id"][34_567] = "aa", 1
    names, frame = ["t", "h", "id"], pd.DataFrame(columns)
    in_memory = mk.Sequences.from_frame(frame, "y", covariates=names)
    if request.param == "dask":
        return from_dask(dd.from_pandas(frame, npartitions=3), "y", covariates=names), in_memory
    for name, column in columns.items():
        np.save(tmp_path / f"{name}.npy", column)
    files = {name: np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in columns}
    return mk.Sequences.from_lengths(files.pop("y"), [rows], covariates=files), in_memory


def test_large_data_give_the_design_and_the_fit_of_all_their_rows(large):
    data, in_memory = large
    assert data.is_stored
    found, expected = (Design.learn("~ h + C(id) + scale(t) + s(t):h", given) for given in large)
    assert found.names == expected.names
    ours, theirs = (design.matrix(in_memory) for design in (found, expected))
    assert_array_equal(ours[:, :5], theirs[:, :5])
    assert_allclose(ours, theirs, atol=0.01)
    assert covariates(data) == covariates(in_memory)

    options = {"transition": mk.LogitTransition.family("~ shared(re(h)) + t + id"), "restarts": 0}
    fit, twin = (mk.fit(given, mk.Gaussian, 2, tol=1e-3, **options) for given in large)
    assert fit.log_likelihood == pytest.approx(twin.log_likelihood, abs=0.1)
    assert fit.model.log_likelihood(in_memory) == pytest.approx(fit.log_likelihood, rel=1e-10)
