"""Steps and turns, against moveHMM and against geodesics integrated from their equations."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from markovia.tracks import steps_and_angles

NAN, PI = np.nan, np.pi


def test_the_elk_match_movehmm(shared):
    elk = pd.read_csv(shared("references/movement/elk.csv"))
    expected = pd.read_csv(shared("references/movement/elk2_steps.csv"))
    found = steps_and_angles(elk, "Easting", "Northing", by="ID")
    assert_allclose(found["step"] / 1000, expected["step"], atol=1e-9)
    assert_allclose(np.exp(1j * found["angle"]), np.exp(1j * expected["angle"]), atol=1e-9)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_shuffled_tracks_with_a_gap_and_a_rest(kind):
    columns = {
        "id": [*"aaaaaaa", *"bbbb", "c"],
        "t": [*range(7), *range(4), 0],
        "x": [0, 3, 3, 3, 4, None, 9, 0, 1, 0, 0, 5],
        "y": [0, 0, 4, 4, 4, 1, 9, 0, 0, 0, 2, 5],
    }
    steps = np.array([3, 4, 0, 1, NAN, NAN, NAN, 1, 1, 2, NAN, NAN])
    angles = np.array([NAN, PI / 2, *[NAN] * 6, PI, -PI / 2, NAN, NAN])
    order = np.random.default_rng(0).permutation(12)
    frame = kind({name: [cells[i] for i in order] for name, cells in columns.items()})
    found = steps_and_angles(frame, "x", "y", by="id", time="t")
    assert (type(found), frame.shape) == (type(frame), (12, 4))
    assert_allclose(np.asarray(found["step"]), steps[order])
    assert_allclose(np.asarray(found["angle"]), angles[order])
    assert pa.table(found)["step"].null_count == 5


def test_an_index_and_an_empty_table_survive():
    frame = pd.DataFrame({"x": [0, 1, 3], "y": [0, 0, 0]}, index=[7, 7, 2])
    found = steps_and_angles(frame, "x", "y")
    assert found.index.tolist() == [7, 7, 2]
    assert_allclose(found["step"], [1, 2, NAN])
    assert steps_and_angles(frame[:0], "x", "y", geographic=True).shape == (0, 4)


def geodesic(_, point):
    """How longitude, latitude and azimuth change with each kilometre on WGS 84."""
    _, latitude, azimuth = point
    eccentricity = 0.00669437999014  # squared
    shrink = 1 - eccentricity * np.sin(latitude) ** 2
    across = 6378.137 / np.sqrt(shrink)
    along = across * (1 - eccentricity) / shrink
    eastward = np.sin(azimuth) / (across * np.cos(latitude))
    return [eastward, np.cos(azimuth) / along, eastward * np.sin(latitude)]


@pytest.mark.parametrize("start", [(179.9, 60, 80), (0, 0, 90), (-70, -45, 200)])
def test_geographic_steps_retrace_a_walk(start):
    steps, turns = [800, 0.01, 3, 9000, 120], [0, 2.5, -1, 0.4, -3]
    points = [np.radians(start)]
    for step, turn in zip(steps, turns, strict=True):
        walk = solve_ivp(geodesic, (0, step), points[-1] - [0, 0, turn], rtol=1e-12, atol=1e-14)
        points.append(walk.y[:, -1])
    longitudes, latitudes, _ = np.degrees(points).T
    frame = pl.DataFrame({"lon": (longitudes + 180) % 360 - 180, "lat": latitudes})
    found = steps_and_angles(frame, "lon", "lat", geographic=True)
    assert_allclose(found["step"].to_numpy()[:-1], steps, atol=1e-6)
    assert_allclose(found["angle"].to_numpy()[1:-1], turns[1:], atol=1e-5)


def test_one_place_under_two_names_is_a_step_of_zero():
    frame = pd.DataFrame({"x": [180, -180, NAN, 10, 50], "y": [5, 5, 5, 90, 90]})
    found = steps_and_angles(frame, "x", "y", geographic=True)
    assert_allclose(found["step"], [0, NAN, NAN, 0, NAN], atol=0)
    assert found["angle"].isna().all()


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"y": [0, 120]}, {"geographic": True}, "120 in row 1; .* latitude as y"),
        ({"x": [0, 179.8], "y": [0, 0.1]}, {"geographic": True}, "row 0 ends at the opposite"),
        ({"x": [0, np.inf]}, {}, "inf in row 1"),
        ({"x": ["a", "b"]}, {}, "no column of numbers"),
        ({"t": [1, 1]}, {"time": "t"}, "repeat the time"),
        ({"step": [1, 2]}, {"time": "step"}, "would replace"),
    ],
)
def test_refusals(columns, options, message):
    with pytest.raises(ValueError, match=message):
        steps_and_angles(pd.DataFrame({"x": [0, 1], "y": [0, 1]} | columns), "x", "y", **options)
