import numpy as np
import pandas as pd
import polars as pl
import pytest

import markovia as mk
from markovia.learning.default_family import default_family
from markovia.sequences import as_sequences

rng = np.random.default_rng(0)
REGIMES = np.arange(120) // 20 % 2
COLUMNS = {
    "size": rng.normal(4 * REGIMES),
    "sky": [None, *np.where(rng.random(119) < 0.1 + 0.8 * REGIMES[1:], "wet", "dry").tolist()],
    "count": rng.poisson(20 + 9 * REGIMES),
}


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_numbers_are_one_vector_beside_the_text(kind):
    frame = kind(COLUMNS)
    named = {("size", "count"): mk.Gaussian, "sky": mk.Categorical}
    inferred = mk.fit(frame, default_family(as_sequences(frame)), 2, restarts=0)
    assert inferred.log_likelihood == mk.fit(frame, named, 2, restarts=0).log_likelihood
    assert (inferred.model.viterbi(frame).states == REGIMES).all()


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [0, 1]}), mk.Gaussian),
        (np.array([1, 2]), mk.Gaussian),
        (pd.DataFrame({"a": ["x", "y"]}), mk.Categorical),
        ("abba", mk.Categorical),
    ],
)
def test_data_of_one_kind_get_one_family(data, kind):
    assert default_family(as_sequences(data)).kind is kind


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (pd.date_range("2020", periods=60).repeat(2), "holds times"),
        ([f"row {n}" for n in range(120)], "never repeats"),
        (["?", "?", *range(118)], "'\\?' among its numbers"),
    ],
)
def test_a_column_that_is_no_observation_is_refused(cells, message):
    with pytest.raises(ValueError, match=f"column 'odd' .*{message}"):
        default_family(as_sequences(pd.DataFrame(COLUMNS | {"odd": cells})))
