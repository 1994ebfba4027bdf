"""What the figures draw is what the model says, in the right place."""

import datetime
import itertools

import matplotlib.dates as mdates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.collections import PathCollection
from matplotlib.patches import FancyArrowPatch
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import markovia as mk
from markovia import plot

STICKY = [[0.9, 0.1], [0.2, 0.8]]
LEVELS = mk.HMM([0.5, 0.5], STICKY, mk.Gaussian([0, 10], [1, 4]), ["low", "high"])
X, STATES = LEVELS.sample(60, rng=0)
B = np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])
WEATHER = mk.HMM([0.6, 0.4], STICKY, mk.Categorical(B, ["dry", "damp", "soggy"]))
SEAWEED = ["dry", "damp", "soggy", "soggy"]


def many_states(count):
    transition = 0.9 * np.eye(count) + 0.1 / count
    emission = mk.Gaussian(9.0 * np.arange(count), np.ones(count))
    return mk.HMM(np.full(count, 1 / count), transition, emission)


def dots(ax):
    return [np.asarray(c.get_offsets()) for c in ax.collections if isinstance(c, PathCollection)]


def in_order(ax):
    points = np.concatenate(dots(ax))
    return points[np.argsort(points[:, 0])]


def texts(ax):
    ax.figure.draw_without_rendering()
    return [text.get_text() for text in ax.figure.findobj(Text)]


def top_of(area, x):
    vertices = area.get_paths()[0].vertices
    return vertices[np.isclose(vertices[:, 0], x), 1].max()


def test_each_state_has_its_own_rows(ax):
    assert plot.states(LEVELS, X, ax=ax) is ax
    for k, points in enumerate(dots(ax)):
        assert_array_equal(points, np.c_[np.flatnonzero(k == STATES), X[k == STATES]])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["low", "high"]


def test_without_axes_it_makes_a_figure_and_changes_no_setting():
    before = dict(plt.rcParams)
    ax = plot.states(mk.baum_welch(LEVELS, X, max_iter=1), X)
    assert ax.figure is plt.gcf()
    plt.close(ax.figure)
    assert dict(plt.rcParams) == before


DAYS = pd.date_range("2020-02-20", periods=60, name="day")


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        DAYS.to_numpy(),
        DAYS.to_period("D"),
        DAYS.tz_localize("UTC"),
        pl.Series([day.date() for day in DAYS]),
        [str(day.date()) for day in DAYS],
    ],
    ids=["index", "array", "periods", "zoned", "polars", "text"],
)
def test_dates(times, ax):
    plot.states(LEVELS, X, times=times, ax=ax)
    assert mdates.num2date(in_order(ax)[10, 0]).date() == datetime.date(2020, 3, 1)


def test_a_pandas_index_serves_as_times(ax):
    plot.states(LEVELS, pd.Series(X, DAYS, name="flow"), ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("day", "flow")
    assert_allclose(in_order(ax)[:, 0], mdates.date2num(DAYS))


def test_consecutive_years_are_no_default_index(ax):
    years = pd.RangeIndex(1900, 1900 + len(X), name="year")
    plot.states(LEVELS, pd.Series(X, years), ax=ax)
    assert_array_equal(in_order(ax)[:, 0], years)


def test_times_that_cannot_be_measured_label_the_ticks(ax):
    plot.states(LEVELS, X[:3], times=["1951Q2", "1951Q3", "1951Q4"], ax=ax)
    assert {"1951Q2", "1951Q4"} <= set(texts(ax))


def test_shuffled_rows_with_gaps_keep_their_times(ax):
    frame = pd.DataFrame({"id": [*"babab"], "t": [14, 2, 10, 1, 11], "x": [9.0, 1, 8, 0, 7]})
    data = mk.Sequences.from_frame(frame, "x", by="id", time="t", step=1)
    points = in_order(plot.states(LEVELS, data, times=frame["t"], sequence="b", ax=ax))
    assert_array_equal(points[np.isfinite(points[:, 1])], [[10, 8], [11, 7], [14, 9]])


def test_sequences_whose_times_overlap_lie_end_to_end(ax):
    data = mk.Sequences({"ann": X[:30], "bo": X[30:]})
    plot.states(LEVELS, data, times=np.tile(np.arange(30), 2), ax=ax)
    assert_array_equal(in_order(ax), np.c_[np.arange(60), X])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["ann", "bo"]


def test_a_million_rows_are_thinned_without_losing_a_spike(ax):
    x = np.tile(X, 17_000)
    x[123_456], x[::1000] = 30, np.nan
    (points,) = dots(plot.states(LEVELS, x, ax=ax))
    assert len(points) < 120_000
    assert [123_456, 30] in points.tolist()


def test_symbols_are_written_in_their_state_s_lane(ax):
    plot.states(WEATHER, [*SEAWEED, None], ax=ax)
    assert [text.get_text() for text in ax.texts] == [*SEAWEED, "–"]
    assert [text.get_position()[1] for text in ax.texts][:4] == [*WEATHER.viterbi(SEAWEED).states]


@pytest.mark.parametrize("method", ["smooth", "filter"])
def test_probabilities_are_stacked(method, ax):
    plot.probabilities(WEATHER, SEAWEED, method=method, ax=ax)
    first = ax.collections[0].get_paths()[0]
    for t, p in enumerate(getattr(WEATHER, method)(SEAWEED)[:, 0]):
        assert first.contains_point((t, p - 1e-6))
        assert not first.contains_point((t, p + 1e-6))


def test_many_states_make_a_heat_map_averaged_over_bins(ax):
    model = many_states(20)
    x = model.sample(6000, rng=0)[0]
    table = plot.probabilities(model, x, ax=ax).collections[0].get_array()
    assert table.shape == (20, 1200)
    assert_allclose(table.mean(1), model.smooth(x).mean(0), atol=1e-3)


def test_densities_are_weighted_marginals(ax):
    covariances = [[[1, 0.5], [0.5, 2]], [[3, -1], [-1, 1]]]
    emission = mk.Gaussian([[0, 0], [3, 5]], covariances=covariances)
    model = mk.HMM([0.5, 0.5], STICKY, emission, columns=["a", "b"])
    x = model.sample(200, rng=0)[0]
    low, high, total = plot.densities(model, x, column="b", ax=ax).lines
    grid, shares = total.get_xdata(), model.smooth(x).mean(0)
    assert_allclose(low.get_ydata(), shares[0] * stats.norm.pdf(grid, 0, 2**0.5))
    assert_allclose(high.get_ydata(), shares[1] * stats.norm.pdf(grid, 5, 1))
    assert sum(bar.get_width() * bar.get_height() for bar in ax.patches) == pytest.approx(1)


def test_counts_get_whole_bars_and_an_outlier_is_counted(ax):
    model = mk.HMM([1], [[1]], mk.Poisson([4]))
    x = np.append(model.sample(999, rng=0)[0], 200)
    curve = plot.densities(model, x, ax=ax).lines[0]
    assert_allclose(curve.get_ydata(), stats.poisson.pmf(curve.get_xdata(), 4))
    assert_allclose([bar.get_height() for bar in ax.patches], np.bincount(x[:-1]) / 1000)
    assert ax.get_xlabel() == "value (not shown: 1 far out)"


def test_a_density_with_lags_is_averaged_over_them(ax):
    model = mk.HMM([1], [[1]], mk.Autoregressive([1.0], [0.8], [2.0]))
    x = model.sample(40, rng=0)[0]
    curve = plot.densities(model, x, ax=ax).lines[0]
    expected = stats.norm.pdf(curve.get_xdata()[:, None], 1 + 0.8 * x[:-1], 2**0.5).mean(1)
    assert_allclose(curve.get_ydata(), expected)


def test_symbols_get_observed_and_fitted_bars(ax):
    observed, fitted = plot.densities(WEATHER, SEAWEED, ax=ax).containers
    assert [bar.get_height() for bar in observed] == [0.25, 0.25, 0.5]
    expected = B.T * WEATHER.smooth(SEAWEED).mean(0)
    assert_allclose([bar.get_height() for bar in fitted], expected.ravel())


def test_the_graph_has_an_arrow_for_each_possible_move(ax):
    model = mk.HMM([1, 0], [[0.9997, 0.0003], [0, 1]], LEVELS.emission)
    plot.transitions(model, ax=ax)
    arrows = [patch for patch in ax.patches if isinstance(patch, FancyArrowPatch)]
    assert [text.get_text() for text in ax.texts] == ["0", "1", "0.9997", "0.0003", "1"]
    start, end = arrows[1].get_path().vertices[[0, -2], 0]
    assert len(arrows) == 3
    assert start < end  # state 0 is on the left


def test_a_tangled_graph_becomes_a_matrix(ax):
    model = many_states(6)
    assert_array_equal(plot.transitions(model, ax=ax).images[0].get_array(), model.transition)


def test_a_driven_transition_is_drawn_at_the_covariates(ax):
    moves = mk.LogitTransition(np.zeros((2, 2)), [[[0], [1]], [[0], [0]]], covariates=["z"])
    model = mk.HMM([1, 0], moves, LEVELS.emission)
    with pytest.raises(ValueError, match="covariates="):
        plot.transitions(model, ax=ax)
    plot.transitions(model, kind="matrix", covariates={"z": np.log(3)}, ax=ax)
    assert_allclose(ax.images[0].get_array(), [[0.25, 0.75], [0.5, 0.5]])


def test_the_fan_follows_the_data_in_time(ax):
    plot.forecast(LEVELS, X, 3, levels=[0.9], times=1900 + 2 * np.arange(60), history=5, ax=ax)
    ahead, (past, mean) = LEVELS.forecast(X, 3), ax.lines
    assert_array_equal(past.get_ydata(), X[-5:])
    assert_allclose(mean.get_xydata()[1:-1], np.c_[[2020, 2022, 2024], ahead.mean])
    assert_allclose(
        [top_of(ax.collections[0], t) for t in (2020, 2022, 2024)], ahead.quantile(0.95)
    )


def test_a_forecast_of_symbols_is_their_probabilities(ax):
    plot.forecast(WEATHER, SEAWEED, 1, ax=ax)
    expected = WEATHER.filter(SEAWEED)[-1] @ STICKY @ B
    assert_allclose([top_of(area, 0.5) for area in ax.collections], expected.cumsum())


def test_residuals_against_normal_quantiles(ax):
    (points,) = dots(plot.residuals(LEVELS, X, ax=ax))
    assert_allclose(points[:, 0], stats.norm.ppf((np.arange(60) + 0.5) / 60))
    assert_allclose(points[:, 1], np.sort(LEVELS.residuals(X)))


def test_residuals_over_time(ax):
    assert_allclose(
        dots(plot.residuals(LEVELS, X, kind="time", ax=ax))[0][:, 1], LEVELS.residuals(X)
    )


def test_autocorrelations_stay_within_sequences(ax):
    data = mk.Sequences([X[:25], X[25:]])
    z = LEVELS.residuals(data)
    z -= z.mean()
    bars = plot.residuals(LEVELS, data, kind="acf", ax=ax).containers[0]
    expected = (z[:23] @ z[2:25] + z[25:-2] @ z[27:]) / (z @ z)
    assert bars[1].get_height() == pytest.approx(expected)


def test_the_selection_rings_the_choice(ax):
    found = mk.select(X, mk.Gaussian, [1, 2], restarts=1)
    bic, _, ring = plot.selection(found, ax=ax).lines
    assert list(bic.get_ydata()) == [row["bic"] for row in found.table]
    assert ring.get_xydata().tolist() == [[2, found.best.bic]]


@pytest.mark.parametrize("show", ["forward", "backward", "viterbi"])
def test_the_trellis_agrees_with_enumeration(show, ax):
    codes = [0, 1, 2, 2]

    def terms(t, k):
        first, last = (t, 4) if show == "backward" else (0, t + 1)
        for path in itertools.product((0, 1), repeat=last - first):
            if path[t - first] == k:
                start = 1 if show == "backward" else [0.6, 0.4][path[0]] * B[path[0], 0]
                steps = zip(path, path[1:], codes[first + 1 :], strict=False)
                yield start * np.prod([STICKY[i][j] * B[j, code] for i, j, code in steps])

    for text in plot.trellis(WEATHER, SEAWEED, show=show, ax=ax).texts:
        expected = (max if show == "viterbi" else sum)(terms(*text.get_position()))
        assert float(text.get_text()) == pytest.approx(expected, rel=5e-3)
    assert len(ax.texts) == 8


def test_the_trellis_writes_values_too_small_for_a_double(ax):
    plot.trellis(mk.HMM([1], [[1]], mk.Gaussian([0], [1])), [100.0], show="forward", ax=ax)
    assert ax.texts[0].get_text() == "1.34e-2172"


FIGURES = [plot.states, plot.probabilities, plot.densities, plot.trellis]


@pytest.mark.parametrize("draw", [*FIGURES, lambda model, _, ax: plot.transitions(model, ax=ax)])
def test_users_text_is_never_mathematics(draw, ax):
    emission = mk.Categorical(B, [r"$\bad$", "$^$", "_x"])
    model = mk.HMM([0.6, 0.4], STICKY, emission, ["_$^$", r"$\no$"], columns=["$_$"])
    found = texts(draw(model, [r"$\bad$", "$^$", "_x"], ax=ax))  # parsing any of them would raise
    assert r"_\$^\$" in found


@pytest.mark.parametrize("draw", [*FIGURES, plot.residuals])
@pytest.mark.parametrize(("count", "rows"), [(1, 1), (40, 500)])
def test_extreme_sizes(draw, count, rows, ax):
    model = many_states(count)
    assert draw(model, model.sample(rows, rng=0)[0], ax=ax).has_data()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ax: plot.states(X, LEVELS, ax=ax), "model is a ndarray"),
        (lambda ax: plot.states(LEVELS, X, ax=[ax]), "ax is a list"),
        (lambda ax: plot.states(LEVELS, X, column="b", ax=ax), "column is 'b'"),
        (lambda ax: plot.states(LEVELS, X, sequence=3, ax=ax), "sequence is 3"),
        (lambda ax: plot.states(LEVELS, X, times=[1, 2], ax=ax), "one for each of the 60 rows"),
        (lambda ax: plot.densities(LEVELS, [np.nan], ax=ax), "every value"),
        (lambda ax: plot.forecast(LEVELS, X, 3, levels=[95], ax=ax), "between 0 and 1"),
        (lambda ax: plot.residuals(WEATHER, SEAWEED, ax=ax), "ordered values"),
        (lambda ax: plot.trellis(LEVELS, mk.Sequences([X, X]), ax=ax), "takes one"),
        (lambda ax: plot.trellis(LEVELS, X, rows=101, ax=ax), "at most 100"),
        (lambda ax: plot.selection(LEVELS, ax=ax), "mk.select"),
    ],
)
def test_refusals(call, message, ax):
    with pytest.raises(ValueError, match=message):
        call(ax)


def test_a_forecast_of_many_symbols_shows_the_likeliest(ax):
    shares = np.arange(1, 13) / 78
    model = mk.HMM([1], [[1]], mk.Categorical([shares], symbols="abcdefghijkl"))
    plot.forecast(model, "aab", 3, ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [*"fghijkl", "any other"]
