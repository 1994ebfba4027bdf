"""From whatever a caller passes as data to `Sequences`."""

import warnings
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from markovia.checks import as_list
from markovia.errors import FitWarning
from markovia.sequences import arrays, stored
from markovia.sequences.collection import Data, Sequences
from markovia.sequences.covariates import with_names
from markovia.sequences.layout import Layout, step_size


def as_sequences(
    data: Data,
    columns: tuple[Hashable, ...] | None = None,
    covariate_names: tuple[Hashable, ...] = (),
    *,
    covariates: Data = None,
    lazily: bool = False,
    layout: Layout | None = None,
    ties: bool = True,
) -> Sequences:
    """Anything but `Sequences` is one sequence. Named data are matched to `columns` by name.

    The `covariate_names` that a bare data frame has become its covariates, and its rows are grouped
    and ordered by the columns of the `layout` that it has. Rows that are not in memory are read,
    unless the caller takes them `lazily`, to match them block by block. Without `ties`, two rows
    of a sequence cannot have the same time.
    """
    if covariates is None and stored.is_plain(data):
        return Sequences._of_array(data)
    if not isinstance(data, Sequences):
        if isinstance(data, list | tuple) and _is_nested(data):
            raise ValueError(
                "a nested list could be several sequences or the rows of one; write "
                "mk.Sequences(data) for several, or np.array(data) for one with several columns"
            )
        names = arrays.names_of(data)
        if names and len(names) > 1:
            extra = [name for name in covariate_names if name in names]
            picked = columns and set(columns) <= set(names)
            if picked or extra:
                rest = list(columns or ()) if picked else [n for n in names if n not in extra]
                observed = rest if len(rest) > 1 else rest[0]
                return _laid_out(data, names, observed, extra or None, layout or {}, ties)
        values = stored.open_rows("data", data)
        covariates, given_names = with_names(covariates)
        given = None if covariates is None else arrays.as_array("covariates", covariates)
        data = Sequences.__new__(Sequences)
        data._fill(values, [len(values)], None, names, given, given_names)
    if not ties:
        data.refuse_ties()
    if data.is_stored:
        if lazily:
            return data
        data = data.read()
    if not columns or not data.columns or columns == data.columns:
        return data
    if set(columns) <= set(data.columns):
        order = [data.columns.index(name) for name in columns]
        return data._with(values=data.values[:, order], columns=columns)
    if set(columns) & set(data.columns):
        raise ValueError(f"the data have columns {list(data.columns)}; give them {list(columns)}")
    return data


def with_covariates(covariates: Any, names: tuple[Hashable, ...], rows: int) -> Sequences:
    """Missing rows with these covariates: one row for each, or a single row for all.

    Columns without names of their own take the `names`, if they are as many.
    """
    if isinstance(covariates, Mapping):
        columns = [_as_column(name, values) for name, values in covariates.items()]
        if len(lengths := {len(column) for column in columns} - {1}) > 1 or not columns:
            raise ValueError(
                f"covariates has columns of {sorted(lengths)} rows; give each {rows}, or one value"
            )
        table = arrays.join([column[:, None] for column in np.broadcast_arrays(*columns)], 1)
        own: tuple[Hashable, ...] | None = tuple(covariates)
    elif isinstance(covariates, list | tuple) or np.isscalar(covariates):
        table, own = _as_column("covariates", covariates), None
    else:
        given = as_sequences(covariates, names or None)
        table, own = arrays.as_array("covariates", given.values), given.columns
    if table.ndim == 1 and len(table) != rows:
        table = table[None]
    if len(table) not in (1, rows):
        raise ValueError(f"covariates have {len(table)} rows; give them {rows}, or one for all")
    if own is None and table[0:1].size == len(names):
        own = names
    data = Sequences.__new__(Sequences)
    data._fill(np.full(len(table), np.nan), [len(table)], None, None, table, own)
    if len(table) == rows:
        return data
    repeated = np.repeat(data.covariates, rows, 0)  # type: ignore[arg-type]
    return data._with(values=np.full(rows, np.nan), bounds=np.array([0, rows]), covariates=repeated)


def count_rows_in(covariates: Any, width: int) -> int | None:
    """How many rows of covariates these are, or None for one row that is given as plain values."""
    if isinstance(covariates, Mapping):
        return max((len(v) for v in covariates.values() if np.ndim(v)), default=None)
    shape = np.shape(covariates)
    return None if not shape or shape == (width,) else shape[0]


def _as_column(name: Hashable, values: Any) -> np.ndarray:
    is_single = values is None or np.isscalar(values) or getattr(values, "shape", None) == ()
    return arrays.as_array(str(name), [np.asarray(values).item()] if is_single else values)


def _laid_out(
    frame: Any,
    names: Collection[Hashable],
    observed: Any,
    covariates: Any,
    layout: Layout,
    ties: bool,
) -> Sequences:
    by, times = (as_list(layout.get(key)) or [] for key in ("by", "time"))
    read = partial(Sequences.from_frame, frame, observed, covariates=covariates)
    grouping = by if by and set(by) <= set(names) else None
    if not times or not set(times) <= set(names):
        return read(grouping)
    try:
        if len(times) > 1:
            raise ValueError("only the command line reads a time from several columns")
        return as_sequences(read(grouping, times[0], step_size(layout.get("step"))), ties=ties)
    except ValueError as error:  # the command line reads more ways of writing a time
        data = read(grouping)
        remark = (
            f"the rows keep their order, since their times cannot be read as in the fit: {error}"
        )
        warnings.warn(remark, FitWarning, stacklevel=2)
        return data


def _is_nested(rows: Sequence[Any]) -> bool:
    first = arrays.first_present(rows)
    return isinstance(first, (*arrays.NESTED, Sequences)) or arrays.is_table(first)
