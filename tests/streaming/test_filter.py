import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from markovia.streaming import OnlineFilter
from tests import reference
from tests.engine.hard_cases import hard_cases
from tests.streaming.cases import MODELS, feed, simulate, uneven, whole


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", MODELS)
def test_any_split_gives_the_batch_result(name):
    model, x, covariates = simulate(name, 30_000)
    stream = OnlineFilter(model)
    beliefs = feed(stream, x, covariates, uneven(len(x)))
    close(beliefs, model.filter(whole(x, covariates)))
    close(stream.belief, beliefs[-1])
    assert stream.n_rows == len(x)
    assert stream.log_likelihood == pytest.approx(model.log_likelihood(whole(x, covariates)), 1e-12)


def test_updates_match_the_plain_twin():
    model, x, _ = simulate("gaussian", 200)
    stream, expected = OnlineFilter(model), reference.solve(model, x)
    close([stream.update(value) for value in x.tolist()], expected.filtered.astype(float))
    assert stream.log_likelihood == pytest.approx(float(expected.log_likelihood), 1e-13)


def test_hard_cases():
    for case, model, x in hard_cases():
        for edges in (uneven(len(x)), [*range(0, len(x), 500), len(x)]):
            stream = OnlineFilter(model)
            if case["log_likelihood"] == "-inf":
                with pytest.raises(mk.ImpossibleDataError):
                    feed(stream, x, None, edges)
                continue
            beliefs = feed(stream, x, None, edges)
            assert stream.log_likelihood == pytest.approx(case["log_likelihood"], 1e-10, 1e-10)
            for row, expected in case["filtered"].items():
                np.testing.assert_allclose(beliefs[int(row)], expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", ["gaussian", "driven", "left-right"])
@pytest.mark.parametrize("lag", [1, 7])
def test_a_lag_smooths_over_that_many_rows(name, lag):
    model, x, covariates = simulate(name, 60)
    stream = OnlineFilter(model, lag=lag)
    found = feed(stream, x, covariates, [0, 1, 2, 5, 6, 7, 30, 31, 60])
    for t in range(60):
        smoothed = model.smooth(
            whole(x[: t + 1], covariates[: t + 1] if name == "driven" else None)
        )
        close(found[t], smoothed[max(t - lag, 0)])
    close(stream.recent(), smoothed[-lag:])


def test_a_lag_revives_a_state_too_faint_for_a_double():
    model = mk.HMM([0.5, 0.5], np.eye(2), mk.Categorical([[1, 0], [1e-200, 1]]))
    close(OnlineFilter(model, lag=2).extend([0, 0, 0, 0, 1])[-2:], np.eye(2))


@pytest.mark.parametrize("lag", [0, 3])
@pytest.mark.parametrize("duplicate", [copy.copy, lambda s: pickle.loads(pickle.dumps(s))])
def test_a_checkpoint_carries_on_by_itself(lag, duplicate):
    model, x, _ = simulate("gaussian", 100)
    stream = OnlineFilter(model, lag=lag)
    stream.extend(x[:50])
    saved = duplicate(stream)
    expected = [stream.update(value) for value in x[50:]]
    assert np.array_equal([saved.update(value) for value in x[50:]], expected)
    assert saved.log_likelihood == stream.log_likelihood


@pytest.mark.parametrize("lag", [0, 3])
def test_a_refused_row_changes_nothing(lag):
    stream = OnlineFilter(MODELS["symbols"](), lag=lag)
    stream.extend([0, 1, 2])
    before = pickle.dumps(stream)
    for count, place in ((5, 3), (3000, 0), (3000, 1), (3000, 1234), (3000, 2999)):
        rows = np.zeros(count, int)
        rows[place] = 3
        with pytest.raises(mk.ImpossibleDataError, match=f"row {place + 3} of the stream"):
            stream.extend(rows)
    for bad in (3, 4, -1, 0.5, "a", [0, 1], [], [[0], [1]], {"a": 0, "b": 1}):
        with pytest.raises(ValueError, match=";"):
            stream.update(bad)
    assert pickle.dumps(stream) == before


def test_the_quick_path_refuses_what_the_batch_calls_do():
    stream = OnlineFilter(MODELS["driven"]())
    for value in (-1.0, 1.0):
        stream.update(value, covariates=0.0)
    for value, extra in ((np.inf, 0.0), (1e101, 0.0), (0.0, np.nan), (0.0, None), (0.0, [1, 2])):
        with pytest.raises(ValueError, match=";"):
            stream.update(value, covariates=extra)
    stream = OnlineFilter(MODELS["columns"]())
    stream.update(None)
    for row in ([0, 1e101], [np.nan, np.inf], [0.0], [0.0, 1, 2]):
        with pytest.raises(ValueError, match=";"):
            stream.update(np.array(row))
    assert stream.n_rows == 1


def test_rows_go_by_name():
    plain = MODELS["driven"]()
    moves = mk.LogitTransition(plain.transition.intercepts, plain.transition.coefficients, ["z"])
    model = mk.HMM(plain.initial, moves, MODELS["columns"]().emission, columns=["a", "b"])
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 4)), columns=[*"bzya"])
    stream = OnlineFilter(model)
    found = [
        stream.update(frame.iloc[0]),
        stream.update(frame.iloc[1].to_dict()),
        stream.update([frame.a[2], frame.b[2]], covariates={"z": frame.z[2]}),
        *stream.extend(frame[3:6]),
        *stream.extend(frame[6:][["b", "a"]], covariates=frame[6:][["z"]]),
    ]
    close(found, model.filter(frame))


def test_words_and_gaps():
    model = mk.HMM(
        [0.6, 0.4],
        [[0.7, 0.3], [0.4, 0.6]],
        mk.Categorical([[0.9, 0.1], [0.2, 0.8]], ["dry", "wet"]),
    )
    rows, stream = [None, "dry", "wet", "dry", None, np.nan, "wet"], OnlineFilter(model)
    close([stream.update(row) for row in rows], model.filter(rows))
    stream.reset()
    close(stream.belief, model.initial)
    close(stream.extend(rows), model.filter(rows))


@pytest.mark.parametrize("name", ["gaussian", "columns", "driven", "lags"])
def test_a_forecast_starts_from_the_current_belief(name):
    model, x, covariates = simulate("gaussian" if name == "lags" else name, 30)
    if name == "lags":
        emission = mk.Autoregressive([0, 1, -1], [[0.5, 0.1], [0, 0.3], [-0.4, 0]], [1, 0.5, 2])
        model, x = mk.HMM(model.initial, model.transition, emission), np.nan_to_num(x)
    coming = None if covariates is None else np.array([[1.0], [-2.0], [0.5]])
    stream = mk.OnlineFilter(model, lag=2)
    first = stream.forecast(3, covariates=coming).state_probabilities
    blank = whole(np.full((3, *x.shape[1:]), np.nan), coming)
    np.testing.assert_allclose(first, model.filter(blank), rtol=1e-12)

    feed(stream, x, covariates, [0, 28, 29, 30])
    found = stream.forecast(3, covariates=coming)
    expected = model.forecast(whole(x, covariates), 3, covariates=coming)
    np.testing.assert_allclose(found.state_probabilities, expected.state_probabilities, rtol=1e-12)
    np.testing.assert_allclose(found.mean, expected.mean, rtol=1e-12)
    np.testing.assert_allclose(found.quantile(0.9), expected.quantile(0.9), rtol=1e-9)


@pytest.mark.parametrize(("states", "lag"), [(1, 2), (2, 1), (3, 5), (5, 70), (20, 3)])
@pytest.mark.parametrize("kind", ["dense", "ring", "left-right"])
def test_a_lag_over_many_rows_is_that_row_by_row(states, lag, kind, monkeypatch):
    monkeypatch.setattr("markovia.streaming.fixed_lag._TASK", 2**19)
    rng, stay = np.random.default_rng(0), np.eye(states)
    onward = {
        "dense": rng.dirichlet(np.ones(states), states),
        "ring": np.roll(stay, 1, 1),
        "left-right": stay[np.minimum(np.arange(states) + 1, states - 1)],
    }[kind]
    emission = mk.Gaussian(np.linspace(0, 4, states), np.ones(states))
    model = mk.HMM(stay[0], 0.9 * stay + 0.1 * onward, emission)
    x = model.sample(5000, rng=rng)[0]
    x[::17] = np.nan
    stream, twin = OnlineFilter(model, lag=lag), OnlineFilter(model, lag=lag)
    found = feed(stream, x, None, [0, 3001, 3003, 5000])
    np.testing.assert_allclose(found, [twin.update(value) for value in x], 1e-10, 1e-100)
    np.testing.assert_allclose(stream.recent(), twin.recent(), 1e-10, 1e-100)
