"""Check and encode the rows of a stream, a few at a time."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.datasets import MemoryDataset
from markovia.inference.simulate import blank_rows
from markovia.inference.times import continuous
from markovia.model import HMM
from markovia.sequences import Data, Sequences, arrays, as_sequences
from markovia.sequences.covariates import Levels, coded, decoded
from markovia.sequences.times import as_times, joined_times


class NewRows(NamedTuple):
    """New rows, encoded after the `lags` earlier ones that the emission looks back on."""

    given: Sequences
    dataset: MemoryDataset
    lags: int

    @property
    def size(self) -> int:
        """The number of new rows."""
        return len(self.given.values)

    def rows(self, model: HMM, first: int, last: int) -> Floats:
        """A range of the new rows, as `Stepper.advance` reads them.

        For a component that calls Python, they hold its logarithms in place of its columns.
        """
        dataset = self.dataset
        table = dataset.table[self.lags + first : self.lags + last]
        if not (model._emission._calls_python or model._transition._calls_python):
            return np.array(table, np.float64)
        parts = zip(
            dataset.operands(model).kernels,
            np.hsplit(table, [dataset.values.shape[1]]),
            strict=False,
        )
        return np.hstack(
            [own if k.errors is None else k.log_values(own) for k, own in parts], dtype=np.float64
        )

    def tail(self, model: HMM) -> Sequences | None:
        """The rows that the next rows look back on."""
        data, lags = self.dataset.data, model._n_lags
        count = len(data.values)
        return data.excerpt([(max(count - lags, 0), count)]) if lags else None


def encode(model: HMM, given: Sequences, earlier: Sequences | None) -> NewRows:
    """Check rows that follow the `earlier` ones."""
    alone = MemoryDataset(model, given)  # so that an error counts rows as the caller does
    if earlier is None:
        return NewRows(given, alone, 0)
    return NewRows(given, MemoryDataset(model, joined(earlier, given)), len(earlier.values))


def joined(*parts: Sequences) -> Sequences:
    """One sequence of all, whose rows suit one model."""
    latest, covariates, levels = parts[-1], None, Levels()
    values = arrays.join([part.values.reshape(-1, *latest.values.shape[1:]) for part in parts], 0)
    # If any has none, the model does without them.
    if all(part.covariates is not None for part in parts):
        covariates, levels = coded(arrays.join([_covariates_like(latest, p) for p in parts], 0))
    bounds = np.array([0, len(values)], np.int64)
    times = [part.time for part in parts if part.time is not None]
    return latest._with(
        time=joined_times(times) if len(times) == len(parts) else None,
        values=values,
        covariates=covariates,
        covariate_levels=levels,
        bounds=bounds,
        positions=None,
    )


def _covariates_like(latest: Sequences, part: Sequences) -> np.ndarray:
    """Those of a part in the order of the latest, with text in place of its codes."""
    assert latest.covariates is not None
    names, levels = latest.covariate_names, part.covariate_levels
    table = part._with(covariate_levels={}).covariate_table(names, latest.covariates.shape[1])
    if names and (own := part.covariate_names):
        levels = {names.index(own[at]): found for at, found in levels.items() if own[at] in names}
    return decoded(table, levels)


def read_rows(model: HMM, rows: Data, covariates: Any, time: Any = None) -> Sequences | None:
    """The next rows of a stream, or None if there are none. A nested list holds rows."""
    if not isinstance(rows, Sequences):
        rows = rows if arrays.is_table(rows) else arrays.as_array("rows", rows)
        if hasattr(rows, "__len__") and not len(rows):
            return None
    grouping = model.layout and {"by": model.layout.get("by")}  # rows count in the order they come
    data = as_sequences(rows, model.columns, model.covariates, layout=grouping)
    if len(data) > 1:
        raise ValueError(f"rows holds {len(data)} sequences; a stream is one, so give each its own")
    if data.weights is not None:
        raise ValueError("rows has a weight, which a stream cannot use; leave it out")
    names = () if isinstance(rows, Sequences) else arrays.names_of(rows) or ()
    if time is None and (name := _time_name(model)) in names:
        time = rows[name]
    if time is not None:
        continuous(model, "time")
        data = data._with()._date(np.atleast_1d(as_times("time", time)).copy())
    if covariates is None:
        return data
    given = blank_rows(model, len(data.values), covariates)
    fields = ("covariates", "covariate_names", "covariate_levels")
    return data._with(**{field: getattr(given, field) for field in fields})


def read_row(
    model: HMM, observation: Any, covariates: Any, width: int | None, time: Any = None
) -> Sequences:
    """One row: a value, a list of values, or values by name. None stands for `width` gaps."""
    if arrays.is_table(observation) and hasattr(observation, "items"):
        is_named = all(isinstance(name, str) for name in observation.index)
        observation = dict(observation.items()) if is_named else np.asarray(observation)
    if isinstance(observation, Mapping):
        named = {name: observation[name] for name in model.covariates if name in observation}
        time = observation.get(_time_name(model)) if time is None else time
        names = model.columns or tuple(name for name in observation if name not in named)
        if absent := [name for name in names if name not in observation]:
            raise ValueError(f"observation has no {absent[0]!r}; give it, or None if it is missing")
        covariates = named if named and covariates is None else covariates
        observation = [observation[name] for name in names]
    if observation is None or observation is np.ma.masked:
        observation = [None] * (width or width_of(model, covariates))
    if isinstance(observation, arrays.NESTED) and getattr(observation, "shape", None) != ():
        values = arrays.as_array("observation", observation)
        if values.ndim != 1:
            raise ValueError(
                f"observation has shape {values.shape}; give one row, or use extend for several"
            )
        values = values[None] if len(values) > 1 else values
    else:
        values = arrays.as_array("observation", [np.asarray(observation, object).item()])
    data = read_rows(model, values, covariates, time)
    if data is None:
        raise ValueError("observation is empty; give a value, or None if it is missing")
    return data


def _time_name(model: HMM) -> Any:
    """That of the column of times in the fit, if the model reads one."""
    return model.layout.get("time") if model.layout and model._transition._reads_time else None


def width_of(model: HMM, covariates: Any, rows: int = 1) -> int:
    """The columns of a row, before any has been seen. The covariates are those of `rows`."""
    if model.columns or model._emission._calls_python:  # which never sees a missing row
        return len(model.columns or [0])
    return model.sample(rows, covariates=covariates, rng=0)[0][:1].size
