"""A model groups and orders a frame as the frame that it was fitted to was."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from markovia.cli import main
from tests.learning.cases import chain

TRUTH = chain(mk.Gaussian([0, 1.5], [1, 1]))
X, STATES = TRUTH.sample(600, rng=0)
ROWS = np.arange(600)
FRAME = pd.DataFrame({"id": ROWS // 100, "t": ROWS % 100, "x": X}).sample(frac=0.9, random_state=0)


@pytest.mark.parametrize("library", [lambda frame: frame, pl.from_pandas])
def test_a_model_from_the_command_line(library, tmp_path):
    FRAME.to_csv(data := tmp_path / "data.csv", index=False)
    with pytest.raises(SystemExit):
        main(f"fit {data} --by id --time t --step 1 -k 2 -o {tmp_path}/model.json".split())
    model = mk.load(tmp_path / "model.json")
    grouped = mk.Sequences.from_frame(FRAME, "x", "id", "t", 1)
    assert_allclose(model.smooth(library(FRAME)), model.smooth(grouped))
    assert np.mean(model.viterbi(library(FRAME)).states == STATES[FRAME.index]) > 0.9


@pytest.mark.parametrize(
    "step",
    ["1d", datetime.timedelta(1), pd.Timedelta(1, "D"), pd.offsets.Day()]
    + [np.timedelta64(1, "D").astype(f"m8[{unit}]") for unit in ("D", "h", "m", "s", "ms", "ns")],
)
def test_a_model_from_python_through_saving_and_a_refit(step, tmp_path):
    frame = FRAME.assign(t=pd.to_datetime(FRAME.t, unit="D"))
    data = mk.Sequences.from_frame(frame, "x", by="id", time="t", step=step)
    fit = mk.fit(data, mk.Gaussian, 2)
    mk.save(fit.model, tmp_path / "model.json")
    model = mk.load(tmp_path / "model.json")
    assert model.log_likelihood(frame) == pytest.approx(fit.log_likelihood)
    assert mk.fit(frame, start=model).log_likelihood == pytest.approx(fit.log_likelihood)


def test_what_a_frame_lacks_is_passed_over():
    model = mk.fit(mk.Sequences.from_frame(FRAME, "x", by="id", time="t"), mk.Gaussian, 2).model
    assert len(model.log_likelihoods(FRAME[["x", "id"]])) == 6
    assert_array_equal(model.smooth(FRAME[["x"]]), model.smooth(FRAME.x.to_numpy()))
    with pytest.warns(mk.FitWarning, match="the rows keep their order"):
        assert len(model.log_likelihoods(FRAME.assign(t="noon"))) == 6
    with pytest.raises(ValueError, match="rows holds 6 sequences"):
        mk.OnlineFilter(model).extend(FRAME)


@pytest.mark.parametrize("layout", [5, {"by": 5}, {"time": [1]}, {"step": ["1d"]}])
def test_a_bad_layout_is_refused(layout, tmp_path):
    mk.save(TRUTH, path := tmp_path / "model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"layout": layout}))
    with pytest.raises(ValueError, match=r"model.json cannot be loaded: layout.* is .*; give"):
        mk.load(path)
