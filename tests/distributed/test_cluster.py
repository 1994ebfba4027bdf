"""Data on Dask, against the same frame in one process."""

import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client

import markovia as mk
from markovia.distributed import from_dask
from markovia.learning.em import EMRun
from markovia.learning.search import subsample_search
from markovia.sequences import blocks
from tests.datasets.test_mapped import assert_same_fit
from tests.streaming.cases import MODELS, simulate

LENGTHS = {"b": 1500, "a": 1, "d": 299, "c": 1200}
ORDERS = {
    "by sequence": lambda frame: frame,
    "by time": lambda frame: frame.sort_values("time", kind="stable"),
    "shuffled": lambda frame: frame.sample(frac=1, random_state=0),
}


@pytest.fixture(autouse=True)
def short_margins(monkeypatch):
    monkeypatch.setattr(blocks, "MARGIN", 8)


def table(name):
    model, x, covariates = simulate(name, sum(LENGTHS.values()))
    frame = pd.DataFrame({"id": np.repeat([*LENGTHS], [*LENGTHS.values()]), "x": x})
    frame["time"] = pd.Timestamp("2020") + pd.to_timedelta(frame.groupby("id").cumcount(), "h")
    frame["z"] = 0.0 if covariates is None else covariates
    return model, frame


def both(frame, parts=5, **names):
    spread = dd.from_pandas(frame.reset_index(drop=True), npartitions=parts)
    return from_dask(spread, "x", **names), mk.Sequences.from_frame(frame, "x", **names)


def assert_same_answers(model, spread, data):
    assert spread.keys == data.keys
    for method in ("log_likelihoods", "smooth"):
        found, expected = (getattr(model, method)(given) for given in (spread, data))
        np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-11)
    np.testing.assert_array_equal(model.viterbi(spread).states, model.viterbi(data).states)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", ["left-right", "driven"])
def test_rows_may_lie_in_any_partitions(name, order):
    model, frame = table(name)
    spread, data = both(ORDERS[order](frame), by="id", time="time", covariates="z")
    assert_same_answers(model, spread, data)
    assert_same_fit(*(mk.baum_welch(model, given, max_iter=2) for given in (spread, data)))
    np.testing.assert_allclose(model.forward(spread), model.forward(data))
    np.testing.assert_array_equal(spread["d"].values, data["d"].values)


def test_one_sequence_in_empty_and_tiny_partitions():
    model, frame = table("gaussian")
    cuts = [(0, 0), (0, 1), (1, 3), (3, 3), (3, 4), (4, 40), (40, 41)]
    spread = dd.from_map(lambda cut: frame[slice(*cut)], cuts)
    assert_same_answers(model, from_dask(spread, "x"), mk.Sequences([frame["x"][:41]]))


def test_a_search_on_an_excerpt_of_named_columns(monkeypatch):
    monkeypatch.setattr(subsample_search, "SEARCHED_ROWS", 1000)
    _, frame = table("gaussian")
    frame["word"] = np.where(frame["x"] > 1, "up", "down")
    frame.loc[[17, 1200], "word"] = None, "rare"
    spread = from_dask(dd.from_pandas(frame, npartitions=2), ["x", "word"], "id")
    data = mk.Sequences.from_frame(frame, ["x", "word"], "id")
    family = {"word": mk.Categorical, "x": mk.Gaussian}
    found, expected = (mk.fit(given, family, 2, restarts=1, max_iter=4) for given in (spread, data))
    assert_same_fit(found, expected)


def test_bad_frames_are_refused_with_their_place():
    _, frame = table("symbols")
    with pytest.raises(ValueError, match="give a Dask data frame"):
        from_dask(frame, "x")
    with pytest.raises(ValueError, match="by names 'who', which is no column"):
        both(frame, by="who")
    with pytest.raises(ValueError, match="rows 0 and 1500 of column 'time' repeat"):
        both(frame[:1501], time="time")
    frame.loc[2500, ["x", "z"]] = 3, np.nan
    with pytest.raises(ValueError, match="nan at row 700 of sequence 'c'"):
        both(frame, by="id", covariates="z")
    with pytest.raises(mk.ImpossibleDataError, match="row 700 of sequence 'c'"):
        MODELS["symbols"]().viterbi(both(frame, by="id")[0])


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_cluster_of_processes_that_loses_a_worker(monkeypatch):
    model, frame = table("gaussian")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", silence_logs=50, **options) as client:
        spread, data = both(frame, 4, by="id", time="time")
        assert_same_answers(model, spread, data)
        found, expected = (mk.fit(given, mk.Gaussian, 3, max_iter=6) for given in (spread, data))
        assert_same_fit(found, expected)

        expected, cycle, killed = mk.baum_welch(model, data, max_iter=5, tol=0), EMRun.cycle, []

        def cycle_and_kill(run):
            cycle(run)
            if len(run.history) == 3:
                held = client.has_what()
                address = max(held, key=lambda worker: len(held[worker]))
                killed.append(client.run(os.getpid)[address])
                os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))

        monkeypatch.setattr(EMRun, "cycle", cycle_and_kill)
        assert_same_fit(mk.baum_welch(model, spread, max_iter=5, tol=0), expected)
        assert killed[0] not in client.run(os.getpid).values()


@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
@pytest.mark.parametrize(
    ("family", "options"),
    [
        (mk.Gaussian.family(means="~ z"), {"initial": "~ z", "final": True}),
        (mk.Autoregressive.family(order=1, switching="mean"), {}),
        (mk.Gaussian, {"clusters": mk.Clusters(2, "~ z", share_emission=True)}),
    ],
)
def test_formulas_ends_and_clusters(family, options):
    frame = table("gaussian")[1]
    frame["z"] = np.random.default_rng(0).normal(size=len(frame))
    frame["id"] = np.arange(len(frame)) // 70
    spread, data = both(frame, by="id", covariates="z")
    model = mk.fit(data, family, 2, max_iter=3, restarts=0, **options).model
    assert_same_answers(model, spread, data)
    np.testing.assert_allclose(*(model.row_log_likelihoods(given) for given in (spread, data)))
    np.testing.assert_allclose(
        *(mk.baum_welch(model, given, max_iter=2).history for given in (spread, data))
    )
