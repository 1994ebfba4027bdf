"""`markovia steps`."""

import io

import numpy as np
import polars as pl
import pytest


def table(outcome):
    return pl.read_csv(io.StringIO(outcome.out))


def test_elk_as_in_movehmm(run, shared):
    elk = shared("references/movement/elk.csv")
    found = table(run(f"steps {elk} --x Easting --y Northing --by ID"))
    expected = pl.read_csv(shared("references/movement/elk2_steps.csv"))
    np.testing.assert_allclose(found["step"] / 1000, expected["step"], rtol=1e-9)
    np.testing.assert_allclose(np.cos(found["angle"]), np.cos(expected["angle"]), atol=1e-9)
    np.testing.assert_allclose(np.sin(found["angle"]), np.sin(expected["angle"]), atol=1e-9)


def test_rows_keep_their_order_and_no_step_spans_a_gap(run):
    text = "id,t,x,y\n=a,3,3,4\nb,1,9,9\n=a,1,0,0\n=a,2,3,0\n=a,5,4,4\n"
    found = table(run("steps - --by id --time t --step 1", text))
    assert found["id"].to_list() == ["'=a", "b", "'=a", "'=a", "'=a"]
    assert found["step"].to_list() == [None, None, 3, 4, None]
    assert found["angle"].to_list() == [None, None, None, pytest.approx(np.pi / 2), None]
    assert table(run("steps - --by id --time t", text))["step"][0] == 1


def test_degrees(run):
    command = "steps - --x lon --y lat --geographic"
    found = table(run(command, "lon,lat\n0,0\n1,0\n"))
    assert found["step"][0] == pytest.approx(6378.137 * np.pi / 180)
    assert "line 3: column 'lat' has '120'" in run(command, "lon,lat\n0,0\n1,120\n", status=1).err
