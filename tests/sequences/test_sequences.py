"""However data are spelled, they mean the same."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk

CHAIN = [0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]]
NUMBERS = mk.HMM(*CHAIN, mk.Gaussian([0, 3], variances=[1, 2]))
LETTERS = mk.HMM(*CHAIN, mk.Categorical([[0.8, 0.2], [0.3, 0.7]], "ab"))
CODES = mk.HMM(*CHAIN, mk.Categorical([[0.8, 0.2], [0.3, 0.7]]))
LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.mark.parametrize(
    "data",
    [
        [1, None, 3],
        (1.0, float("nan"), 3),
        [1, pd.NA, 3],
        np.array([1, None, 3]),
        np.ma.array([1, 99, 3], mask=[0, 1, 0]),
        pd.Series([1, None, 3], dtype="Int64"),
        pd.DataFrame({"x": [1, None, 3]}),
        pl.Series([1, None, 3]),
        pl.LazyFrame({"x": [1, None, 3]}),
        pa.chunked_array([[1, None], [3]]),
        pa.array([1, None, 3]),
        mk.Sequences([[[1], None, [3]]]),
    ],
)
def test_spellings_of_numbers(data):
    assert_array_equal(NUMBERS.smooth(data), NUMBERS.smooth(np.array([1, np.nan, 3])))


@pytest.mark.parametrize(
    "data",
    [
        ["b", None, "a"],
        ["b", float("nan"), "a"],
        pd.Series(["b", None, "a"]),
        pd.Series(["b", None, "a"], dtype="category"),
        pl.Series(["b", None, "a"], dtype=pl.Categorical),
        pa.table({"x": ["b", None, "a"]}),
    ],
)
def test_spellings_of_symbols(data):
    assert_array_equal(LETTERS.smooth(data), CODES.smooth([1, None, 0]))


@pytest.mark.parametrize("repeat", [1, 200])
def test_short_and_long_symbols_of_every_dtype(repeat):
    text, codes = "abbab" * repeat, np.array([0, 1, 1, 0, 1] * repeat)
    scores = [
        LETTERS.log_likelihood(x) for x in (text, text.encode(), list(text), np.array(list(text)))
    ]
    scores += [CODES.log_likelihood(codes.astype(t)) for t in (bool, "u1", "i2", "i8", "u8", "f4")]
    assert len(set(scores)) == 1
    for bad in (2, 3, -1, 258, 2**32):
        with pytest.raises(ValueError, match=f"{bad} at row {len(codes)}"):
            CODES.log_likelihood(np.append(codes, bad))


def test_a_missing_row_advances_the_chain_and_scores_nothing():
    either = sum(np.exp(LETTERS.log_likelihood(f"a{middle}b")) for middle in "ab")
    assert np.exp(LETTERS.log_likelihood(["a", None, "b"])) == pytest.approx(either)


def test_numbers_and_text_stay_apart():
    assert mk.fit([1, "1", 1, "1"], mk.Categorical, 1).model.emission.symbols == (1, "1")
    assert mk.fit(mk.Sequences([[1, 2], "12"]), mk.Categorical, 1).model.emission.symbols == (
        1,
        2,
        "1",
        "2",
    )


def test_the_three_forms_agree():
    a, b = [0.1, 2.5, 3.0], [1.0, -1.0]
    frame = pd.DataFrame({"id": ["z", "z", "z", "y", "y"], "x": a + b})
    forms = (
        mk.Sequences({"z": a, "y": b}),
        mk.Sequences.from_lengths(a + b, [3, 2]),
        mk.Sequences.from_frame(frame, "x", by="id"),
    )
    for data in forms:
        assert_allclose(NUMBERS.log_likelihoods(data), [NUMBERS.log_likelihood(x) for x in (a, b)])
        assert_array_equal(np.asarray(data[data.keys[1]]), b)
        assert [len(one.values) for one in data] == [3, 2]
    assert [data.keys for data in forms] == [["z", "y"], [0, 1], ["z", "y"]]


@pytest.mark.parametrize("library", LIBRARIES)
def test_results_keep_the_frames_row_order(library):
    columns = {
        "id": ["b", "a", "b", "a", "b"],
        "t": [3, 2, 1, 1, 2],
        "x": [3.0, 0.5, 0.0, 4.0, 1.0],
    }
    data = mk.Sequences.from_frame(library(columns), "x", by="id", time="t")
    ordered, places = mk.Sequences([[0.0, 1.0, 3.0], [4.0, 0.5]]), [2, 4, 0, 3, 1]
    assert data.keys == ["b", "a"]
    for method in (NUMBERS.filter, NUMBERS.smooth, NUMBERS.forward, NUMBERS.backward):
        assert_array_equal(method(data), method(ordered)[places])
    assert_array_equal(NUMBERS.pairwise(data), NUMBERS.pairwise(ordered)[[1, 2, 0]])
    path = NUMBERS.viterbi(data)
    assert_array_equal(path.states, NUMBERS.viterbi(ordered).states[places])
    assert NUMBERS.path_log_probability(path.states, data) == pytest.approx(path.log_probability)


@pytest.mark.parametrize(
    ("times", "step"),
    [
        ([10, 12, 18], 2),
        ([0.1, 0.2, 0.5], 0.1),
        (["2024-02-28", "2024-02-29", "2024-03-03"], "1d"),
        ([datetime.date(2024, m, 1) for m in (1, 2, 5)], "1mo"),
        (
            [datetime.datetime(2024, 1, 1, h, tzinfo=datetime.UTC) for h in (1, 2, 5)],
            datetime.timedelta(hours=1),
        ),
    ],
)
@pytest.mark.parametrize("library", LIBRARIES)
def test_gaps_in_time_are_missing_rows(library, times, step):
    data = mk.Sequences.from_frame(
        library({"t": times, "x": list("abb")}), "x", time="t", step=step
    )
    assert_array_equal(LETTERS.smooth(data), LETTERS.smooth(["a", "b", None, None, "b"])[[0, 1, 4]])
    paths = np.array(np.unravel_index(range(8), (2, 2, 2))).T
    total = sum(np.exp(LETTERS.path_log_probability(path, data)) for path in paths)
    assert np.log(total) == pytest.approx(LETTERS.log_likelihood(data))


def lengths(frame, step, **options):
    return mk.Sequences.from_frame(frame, "x", time="t", step=step, **options).lengths.tolist()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("zone", ["Europe/London", "America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize(
    ("frequency", "step"), [("MS", "1mo"), ("MS", "MS"), ("QS", "QS"), ("D", "1d"), ("h", "1h")]
)
def test_clock_changes_leave_no_gaps(convert, zone, frequency, step):
    times = pd.date_range("2023-08-01", "2024-04-30", freq=frequency, tz=zone)
    assert lengths(convert(pd.DataFrame({"t": times, "x": 1.0})), step) == [len(times)]


@pytest.mark.parametrize(
    ("frequency", "step"),
    [
        ("MS", pd.offsets.MonthBegin()),
        ("ME", "ME"),
        ("QE", "1 quarter"),
        ("YS", "YS"),
        ("W", "W-SUN"),
        ("20ms", "20ms"),
        ("5ns", "5ns"),
        ("2h", "2 hours"),
    ],
)
def test_spellings_of_steps(frequency, step):
    times = pd.date_range("2024-01-01", periods=5, freq=frequency)[[0, 1, 4]]
    assert lengths(frame(t=times), step) == [5]


def test_near_times_snap_to_the_step():
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta([40, 3600 - 40, 4 * 3600 + 35], "s")
    data = mk.Sequences.from_frame(frame(t=times), "x", time="t", step="1h")
    assert_array_equal(data.values, [1, 2, np.nan, np.nan, 3])


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (pd.date_range("2024-01-01", periods=3, freq="MS"), "ms"),
        (pd.date_range("2024-01-01", periods=3, freq="D"), "1min"),
        ([2023, 2024, 20250], 1),
    ],
)
def test_a_step_that_leaves_nearly_all_rows_missing(times, step):
    with pytest.raises(ValueError, match="nearly all rows would be missing; give a longer step"):
        lengths(frame(t=times), step)


def test_a_long_pause_is_no_wrong_step():
    times = np.append(np.arange(100), 50_000 + np.arange(100))
    assert lengths(pd.DataFrame({"t": times, "x": 1.0}), 1) == [50_100]


def test_covariates_carry_across_gaps():
    table = pd.DataFrame({"id": list("abab"), "t": [4, 1, 1, 3], "x": 1.0, "c": [7, 8, 5, 9]})
    with pytest.warns(mk.FitWarning, match=r"keep their last values .* \(3 of the rows\)"):
        data = mk.Sequences.from_frame(table, "x", "id", "t", 1, covariates="c")
    assert data.covariates[:, 0].tolist() == [5, 5, 5, 7, 8, 8, 9]


def test_a_missing_letter():
    assert_array_equal(LETTERS.smooth("b\uffffa"), LETTERS.smooth(["b", None, "a"]))
    fit = mk.fit(mk.Sequences(["\0\uffffa", np.array(["ab", "a"])]), mk.Categorical, 1)
    assert (fit.n_rows, len(fit.model.emission.symbols)) == (4, 3)
    assert mk.fit(b"\0a\0", mk.Categorical, 1).model.emission.symbols == ("\0", "a")


def test_a_model_picks_its_columns_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).normal([0, 50], size=(40, 2)), columns=["a", "b"])
    fit = mk.fit(frame, mk.Gaussian, 1)
    swapped = frame[["b", "a"]]
    for data in (swapped.assign(note="text"), mk.Sequences.from_frame(frame, ["b", "a"])):
        assert fit.model.log_likelihood(data) == pytest.approx(fit.log_likelihood)
    assert_allclose(fit.model.log_likelihoods(mk.Sequences([frame, swapped])), fit.log_likelihood)
    with pytest.raises(ValueError, match=r"columns \['c', 'a'\]; give them \['a', 'b'\]"):
        fit.model.log_likelihood(swapped.rename(columns={"b": "c"}))


def frame(**columns):
    return pd.DataFrame({"x": [1.0, 2.0, 3.0]} | columns)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: [[1, 2], [3, 4]], r"mk.Sequences\(data\).*np.array\(data\)"),
        (lambda: [np.ones(2), np.ones(3)], r"mk.Sequences\(data\)"),
        (lambda: np.ones((2, 3, 1)), "mk.Sequences"),
        (lambda: 3.0, "put it in a list"),
        (lambda: [1, "two"], "'two' at row 1; give a number"),
        (lambda: np.array([1j]), "complex"),
        (lambda: mk.Sequences([1, 2]), "sequence 0 has shape"),
        (lambda: mk.Sequences([[1], []]), "sequence 1 is empty"),
        (lambda: mk.Sequences([np.ones((2, 2)), np.ones((2, 3))]), "sequence 1 has shape"),
        (
            lambda: mk.Sequences({"a": [1], "b": [2, np.inf]}),
            r"inf at row 1 of sequence 'b' \(row 2 overall\)",
        ),
        (lambda: mk.Sequences([[1, 2]], covariates=[[1]]), r"covariates have \[1\] rows"),
        (
            lambda: mk.Sequences.from_frame(frame(), "y"),
            r"'y', which is no column; choose from \['x'\]",
        ),
        (
            lambda: mk.Sequences.from_frame(frame(t=[1, 2, 1]), "x", time="t"),
            "rows 0 and 2 .* repeat the time 1",
        ),
        (
            lambda: mk.Sequences.from_frame(frame(t=[0, 2, 5]), "x", time="t", step=2),
            "rows 1 and 2 .* whole number of steps",
        ),
        (
            lambda: mk.Sequences.from_frame(frame(t=[0, 1, 10**14]), "x", time="t", step=1),
            "longer step",
        ),
        (
            lambda: mk.Sequences.from_frame(frame(t=["1/2/20"] * 3), "x", time="t"),
            "'1/2/20' in row 0",
        ),
        (
            lambda: mk.Sequences.from_frame(frame(id=["a", None, "a"]), "x", by="id"),
            "'id' has no value in row 1",
        ),
    ],
)
def test_errors(build, message):
    with pytest.raises(ValueError, match=message):
        NUMBERS.smooth(build())


def test_the_device_is_checked_and_kept_by_parts():
    data = mk.Sequences([[1.0, 2.0], [3.0]])
    assert data.device == data.to("cpu").device == "cpu"
    assert data._with(device="cuda")[1].device == "cuda"
    with pytest.raises(ValueError, match="device is 'tpu'"):
        data.to("tpu")


KEYS = {
    "text": ["b", "b", "a", "b", "c", "c"],
    "flags": [True, True, False, True, False, False],
    "huge": [2**62 + n for n in (1, 1, 0, 1, 2, 2)],
    "days": [datetime.date(2020, 1, n) for n in (2, 2, 1, 2, 3, 3)],
    "decimals": [Decimal(10**20 + n) for n in (1, 1, 0, 1, 2, 2)],
}


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize("kind", ["pandas", "category", "polars", "arrow", "dictionary"])
def test_keys_of_any_type_group_their_runs(name, kind):
    keys, columns = KEYS[name], {"key": KEYS[name], "x": list(range(6))}
    table = {
        "pandas": lambda: pd.DataFrame(columns, index=[5, 5, 3, 2, 1, 0]),
        "category": lambda: pd.DataFrame(columns).astype({"key": "category"}),
        "polars": lambda: pl.DataFrame(columns),
        "arrow": lambda: pa.table(columns),
        "dictionary": lambda: pa.table(columns | {"key": pa.array(keys).dictionary_encode()}),
    }[kind]()
    data = mk.Sequences.from_frame(table, "x", by="key")
    assert data.keys == list(dict.fromkeys(keys))
    for key in data.keys:
        assert data[key].values.tolist() == [row for row in range(6) if keys[row] == key]
