"""Moments without a row, and continuous time in streams, in blocks and on Dask."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

import markovia as mk
from markovia.inference.times import prevalence
from markovia.sequences import blocks, stored
from markovia.streaming.checkpoint import from_checkpoint, to_checkpoint
from tests.transitions.test_continuous import (
    EMISSION,
    ILLNESS,
    MODEL,
    RATES,
    SLOPES,
    START,
    generator,
    sequences,
    visits,
)

CHAIN = mk.ContinuousTransition(ILLNESS, [2], coefficients=SLOPES, covariates="x")
MORTAL = mk.HMM(START, CHAIN, EMISSION)


def moving(x, interval):
    return expm(interval * generator(ILLNESS * np.exp(x * SLOPES[..., 0])))


def test_a_moment_between_visits_is_like_a_missing_row():
    data = mk.Sequences(
        [[0.1, 2.2, 4.5], [1.0]], time=[[0, 1, 3], [2]], covariates=[[1, 2, 0], [1]]
    )
    padded = mk.Sequences(
        [[0.1, None, 2.2, None, 4.5]], time=[[0, 0.4, 1, 2.5, 3]], covariates=[[1, 1, 2, 2, 0]]
    )
    found, smoothed = MORTAL.smooth_at(data, [0.4, 1, 2.5, 7]), MORTAL.smooth(padded)
    assert_allclose(found[0], [*smoothed[1:4], smoothed[-1] @ moving(0, 4)], atol=1e-12)
    assert np.isnan(found[1, :2]).all()
    assert_allclose(found[1, 3], MORTAL.smooth(data)[-1] @ moving(1, 5))


def test_forecasts_start_with_the_last_covariates_and_hold_probabilities():
    data = mk.Sequences([[0.1, 2.2], [1.0]], time=[[0, 1], [2]], covariates=[[1, 2], [-1]])
    filtered = MORTAL.filter(data)
    held = MORTAL.forecast(data, times=[[3, 4], [2, 9]]).state_probabilities
    assert_allclose(held[0], [filtered[1] @ moving(2, 2), filtered[1] @ moving(2, 3)])
    assert_allclose(held[1], [filtered[2], filtered[2] @ moving(-1, 7)])
    forecast = MORTAL.forecast(data[0], 2, covariates={"x": [0, 5]})
    expected = filtered[1] @ moving(2, 1) @ moving(0, 1)
    assert_allclose(forecast.state_probabilities[1], expected)
    assert forecast.mean[1] == pytest.approx(expected @ [0, 2, 4])
    assert forecast.simulate(4000, rng=0)[:, 1].mean() == pytest.approx(forecast.mean[1], abs=0.1)
    assert_allclose(MORTAL.predict(data).state_probabilities[1], filtered[0] @ moving(1, 1))
    with pytest.raises(ValueError, match="from the last row of each sequence on"):
        MORTAL.forecast(data, times=[1.5])
    with pytest.raises(ValueError, match="needs a model in continuous time"):
        mk.HMM(START, np.eye(3), EMISSION).forecast([1.0], times=[2])


def test_samples_follow_the_intervals():
    states = MODEL.sample(times=np.tile([0.1, 3], 10_000).cumsum(), rng=0)[1]
    counts = np.bincount(3 * states[:-1:2] + states[1::2]).reshape(3, 3)
    assert_allclose(counts / counts.sum(1, keepdims=True), expm(3 * generator(RATES)), atol=0.03)


def test_a_true_model_expects_the_prevalence_that_it_makes():
    model = mk.HMM([1, 0, 0], mk.ContinuousTransition(ILLNESS), mk.Observed())
    rng = np.random.default_rng(0)
    rows = [model.sample(length, rng=rng)[0] for length in rng.integers(2, 8, 600)]
    data = mk.Sequences(rows, time=[5 + np.arange(len(own)) for own in rows])
    found = prevalence(model, data, [1, 2])
    assert_allclose(found.expected[2], expm(2 * generator(ILLNESS))[0])
    assert_allclose(found.observed, found.expected, atol=0.06)
    figure = pytest.importorskip("matplotlib.figure").Figure()
    ax = mk.plot.prevalence(model, data, times=[1, 2], ax=figure.subplots())
    assert_allclose(ax.lines[0].get_ydata(), found.observed[:, 0])


def test_streams_take_times():
    frame = visits(MORTAL, 1, 400, 0.01)
    data = sequences(frame, "x")
    stream, rows = mk.OnlineFilter(MORTAL), frame.to_dict("records")
    beliefs = [stream.update(r["y"], covariates=r["x"], time=r["t"]) for r in rows[:5]]
    stream = from_checkpoint(MORTAL, json.loads(json.dumps(to_checkpoint(stream))))
    rest = stream.extend(frame[["y", "x"]][5:], time=frame.t[5:])
    assert_allclose([*beliefs, *rest], MORTAL.filter(data), atol=1e-10)
    assert stream.log_likelihood == pytest.approx(MORTAL.log_likelihood(data))
    ahead = stream.forecast(times=[9]).state_probabilities
    assert_allclose(ahead, MORTAL.forecast(data, times=[9]).state_probabilities)
    with pytest.raises(ValueError, match="in order of time"):
        stream.update(1.0, covariates=0, time=0)


def test_online_em_learns_the_rates():
    frame = visits(MODEL, 1, 20_000)
    start = mk.HMM(START, mk.ContinuousTransition(0.2 - 0.2 * np.eye(3)), EMISSION)
    learner = mk.OnlineLearner(start)
    learner.extend(frame.y, time=frame.t)
    assert_allclose(learner.model.transition.rates, generator(RATES), atol=0.1)


def test_mapped_files_and_dask_agree_with_memory(tmp_path, monkeypatch):
    frame = visits(MODEL, 2, 20_000)
    expected = mk.baum_welch(MODEL, sequences(frame), max_iter=2, tol=0).history
    monkeypatch.setattr(stored, "LARGE", 1000)
    monkeypatch.setattr(blocks, "ENTRIES", 1000)
    for name in "yt":
        np.save(tmp_path / name, frame[name])
    y, t = (np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in "yt")
    mapped = mk.Sequences.from_lengths(y, [20_000] * 2, time=t)
    assert mapped.is_stored
    assert_allclose(mk.baum_welch(MODEL, mapped, max_iter=2, tol=0).history, expected, rtol=1e-10)
    dd = pytest.importorskip("dask.dataframe")
    remote = mk.distributed.from_dask(dd.from_pandas(frame, npartitions=3), "y", "id", "t")
    assert_allclose(mk.baum_welch(MODEL, remote, max_iter=2, tol=0).history, expected, rtol=1e-10)
