"""Where a filter stands, in JSON's types, so that another process can take it up."""

from typing import Any

import numpy as np

from markovia.checks import as_numbers
from markovia.model import HMM
from markovia.sequences import Sequences, arrays
from markovia.sequences.covariates import decoded
from markovia.streaming.filter import OnlineFilter
from markovia.streaming.step import BELIEF, ROWS

_LEAST = -1e308  # stands for minus infinity, the exponent of a zero, which JSON lacks


def to_checkpoint(stream: OnlineFilter) -> dict[str, Any]:
    """For a filter without a lag. Beliefs keep their exponents, however small they are."""
    if stream.model._transition._has_stays:
        raise ValueError("the filter of a SemiMarkov model has no JSON form; pickle it instead")
    checkpoint: dict[str, Any] = {"state": stream._state.clip(_LEAST).tolist()}
    if (earlier := stream._earlier) is not None:  # the rows that the model looks back on
        table = earlier.covariates
        values = earlier.values.astype(object)
        values[arrays.is_missing(earlier.values)] = None
        checkpoint["earlier"] = {
            "values": values.tolist(),
            "columns": earlier.columns,
            "covariates": None
            if table is None
            else decoded(table, earlier.covariate_levels).tolist(),
            "covariate_names": earlier.covariate_names,
        }
        if (time := earlier.time) is not None:
            checkpoint["earlier"]["time"] = [time.astype(str).tolist(), time.dtype.str]
    return checkpoint


def from_checkpoint(model: HMM, checkpoint: dict[str, Any]) -> OnlineFilter:
    """The reverse of `to_checkpoint`, for the same model."""
    stream = OnlineFilter(model)
    state = as_numbers("state", checkpoint["state"])
    if state.shape != stream._state.shape:
        raise ValueError(f"state has shape {state.shape}, not {stream._state.shape}")
    stream._state[:], stream._is_fresh = np.where(state > _LEAST, state, -np.inf), False
    is_distribution = (state[BELIEF, :-1, 0] >= 0).all() and np.isclose(stream.belief.sum(), 1)
    if state[ROWS] < 1 or not is_distribution:
        raise ValueError("state holds no belief")
    if model._n_lags:
        earlier = checkpoint["earlier"]
        values, names = earlier["values"], earlier["covariate_names"]
        rows = Sequences.from_lengths(values, [len(values)], covariates=earlier["covariates"])
        rows = rows._date(np.array(*earlier["time"])) if "time" in earlier else rows
        columns = earlier["columns"] and tuple(earlier["columns"])
        stream._earlier = rows._with(columns=columns, covariate_names=names and tuple(names))
    return stream
