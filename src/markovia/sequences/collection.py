"""`Sequences`: one stream of rows, and where each sequence starts."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from markovia.checks import Floats, Integers, frozen
from markovia.engine.compiler import compiled
from markovia.immutable import Immutable
from markovia.sequences import arrays

Data = Any  # an array, flat list, string, series or data frame, or `Sequences`

LARGEST = 1e100  # squares, and sums of them, must not overflow


class Sequences(Immutable):
    """Several independent sequences, of any lengths.

    Parameters
    ----------
    sequences : list or dict
        Each is an array of shape (rows,) or (rows, columns), a list, a string, a series or a data
        frame. NaN and None are missing values. A sequence without rows is an error.
    covariates : list or dict, optional
        For each sequence, an array of shape (rows,) or (rows, covariates).

    Attributes
    ----------
    values : ndarray
        All rows, one sequence after another.
    covariates : ndarray, (rows, covariates), or None
    columns, covariate_names : tuple or None
        The names that a data frame gave.
    bounds : ndarray, (sequences + 1,)
        Each sequence's first row in `values`, then the number of rows.
    positions : ndarray or None
        For each of the caller's rows, its place in `values`, if they were reordered.
    """

    values: np.ndarray
    bounds: Integers
    covariates: Floats | None = None
    columns: tuple[Hashable, ...] | None = None
    covariate_names: tuple[Hashable, ...] | None = None
    positions: Integers | None = None
    known: Floats | None = None  # for learning: the number of the state where it is known
    _keys: Sequence[Hashable]

    def __init__(self, sequences: Iterable[Any] | Mapping[Any, Any], *, covariates: Any = None):
        if isinstance(sequences, str) or arrays.is_table(sequences):
            raise ValueError(
                "sequences must be a list of sequences; write mk.Sequences([data]) for one, "
                "or mk.Sequences.from_frame(frame, observed, by=...) for a data frame"
            )
        keys = list(sequences) if isinstance(sequences, Mapping) else None
        values, lengths, columns = _join("sequence", sequences, keys)
        extra = names = None
        if covariates is not None:
            extra, counts, names = _join("covariates of sequence", covariates, keys)
            if counts != lengths:
                raise ValueError(f"covariates have {counts} rows; give them {lengths}, as the data")
        self._fill(values, lengths, keys, columns, extra, names)

    @classmethod
    def from_lengths(cls, x: Any, lengths: Any, *, covariates: Any = None) -> Self:
        """Split the rows of `x` into consecutive sequences of the given lengths."""
        values, counts = arrays.as_array("x", x), np.asarray(lengths)
        if counts.ndim != 1 or counts.dtype.kind not in "iuf" or (counts != np.rint(counts)).any():
            raise ValueError(f"lengths is {lengths!r}; give a flat list of whole numbers")
        if (counts < 0).any():
            place = np.argmax(counts < 0)
            raise ValueError(f"lengths[{place}] is {counts[place]}; a length cannot be negative")
        if (total := counts.sum(dtype=np.float64)) != len(values):
            raise ValueError(
                f"lengths add up to {total:.0f}, but x has {len(values)} rows; make them equal"
            )
        extra = None if covariates is None else arrays.as_array("covariates", covariates)
        return cls.__new__(cls)._fill(values, counts, None, _names(x), extra, _names(covariates))

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        observed: Any,
        by: Any = None,
        time: Any = None,
        step: Any = None,
        *,
        covariates: Any = None,
    ) -> Self:
        """Take sequences from a pandas, Polars or Arrow table. Results keep its row order.

        Parameters
        ----------
        observed, covariates : column name or list of names
        by : column name or list of names, optional
            Rows with the same value form a sequence, in order of first appearance.
        time : column name, optional
            Sorts each sequence. A repeated time is an error.
        step : number, timedelta or text such as "1d", optional
            The time between rows. Absent times then count as missing rows.
        """
        from markovia.sequences import frames

        table = frames.open_frame(frame)
        values, columns = frames.take(table, "observed", observed)
        extra = names = None
        if covariates is not None:
            extra, names = frames.take(table, "covariates", covariates)
        keys, lengths, positions = frames.lay_out(table, by, time, step)
        if (positions == np.arange(len(positions))).all():
            return cls.__new__(cls)._fill(values, lengths, keys, columns, extra, names)
        values = _scatter(values, positions)
        extra = None if extra is None else _scatter(extra, positions)
        return cls.__new__(cls)._fill(values, lengths, keys, columns, extra, names, positions)

    def _fill(
        self,
        values: np.ndarray,
        lengths: Any,
        keys: Sequence[Hashable] | None,
        columns: tuple[Hashable, ...] | None,
        covariates: np.ndarray | None = None,
        covariate_names: tuple[Hashable, ...] | None = None,
        positions: Integers | None = None,
    ) -> Self:
        if not values.size:
            raise ValueError(
                f"the data are empty, with shape {values.shape}; give at least one row"
            )
        keys = range(len(lengths)) if keys is None else keys
        if len(lengths) == 1:
            bounds = np.array([0, len(values)], np.int64)
        elif not np.all(lengths):
            raise ValueError(f"sequence {keys[int(np.argmin(lengths))]!r} is empty; leave it out")
        else:
            bounds = np.cumsum(np.append(0, lengths), dtype=np.int64)
        # A view, so that the caller's own array stays writable.
        self._set(
            values=values.view(), bounds=bounds, _keys=keys, columns=columns, positions=positions
        )
        if covariates is not None:
            if len(covariates) != len(values):
                rows = f"{len(covariates)} rows; give them {len(values)}"
                raise ValueError(f"covariates have {rows}, as the data")
            holder = self._with(values=covariates.view(), columns=covariate_names)
            table = holder.numbers(what="covariates")
            holder.require(
                table == table, "covariates cannot be missing, so fill it in", "covariates"
            )
            self._set(covariates=table.view(), covariate_names=covariate_names)
        return self

    @property
    def keys(self) -> list[Hashable]:
        """What each sequence is called: its value of `by`, its key in a dict, or its number."""
        return list(self._keys)

    @property
    def lengths(self) -> Integers:
        """The number of rows in each sequence."""
        return np.diff(self.bounds)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator["Sequences"]:
        return (self[key] for key in self._keys)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._index

    def __getitem__(self, key: Hashable) -> "Sequences":
        """One sequence, with its rows in order of time."""
        start, stop = self.bounds[self._index[key] :][:2]
        one = self.excerpt([(start, stop)])._with(_keys=[key])
        if self.positions is None:
            return one
        own = self.positions[(start <= self.positions) & (self.positions < stop)]
        return one._with(positions=np.sort(own) - start)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.restore(self.values), dtype, copy=copy)

    def __repr__(self) -> str:
        names = f" of {list(self.columns)}" if self.columns else ""
        return f"<Sequences: {len(self):,} with {len(self.values):,} rows{names}>"

    @property
    def _index(self) -> dict[Hashable, int]:
        if self._memo is None:
            self._set(_memo={key: index for index, key in enumerate(self._keys)})
        return self._memo

    def excerpt(self, spans: Sequence[tuple[int, int]]) -> Self:
        """These ranges of `values`, each as a sequence of its own."""

        def pick(array: np.ndarray) -> np.ndarray:
            return np.concatenate([array[start:stop] for start, stop in spans])

        return self._with(
            values=pick(self.values),
            covariates=None if self.covariates is None else pick(self.covariates),
            known=None if self.known is None else pick(self.known),
            bounds=np.cumsum([0, *(stop - start for start, stop in spans)], dtype=np.int64),
            _keys=range(len(spans)),
            positions=None,
        )

    def restore(self, rows: np.ndarray) -> np.ndarray:
        """Put per-row results into the caller's order."""
        return rows if self.positions is None else rows[self.positions]

    def table(self, columns: int) -> np.ndarray:
        """The values with shape (rows, `columns`), which must be what they have."""
        table = self.values.reshape(len(self.values), -1)
        if table.shape[1] != columns:
            remedy = (
                "give it one column, or several sequences as mk.Sequences(x)"
                if columns == 1
                else "give it those columns"
            )
            raise ValueError(
                f"the data have shape {self.values.shape}, but the model takes shape "
                f"({len(table)}, {columns}); {remedy}"
            )
        return table

    def numbers(self, columns: int | None = None, *, what: str = "data") -> Floats:
        """The values as C-ordered doubles of shape (rows, columns), with NaN where missing."""
        table = self.table(columns or self.values[0:1].size)
        if table.dtype.kind not in arrays.NUMERIC:
            text = np.vectorize(
                lambda value: not hasattr(value, "__float__") or isinstance(value, str)
            )
            self.require(~text(table) | arrays.is_missing(table), "give a number", what)
        table = np.ascontiguousarray(table if table.flags.aligned else table.copy(), np.float64)
        if count_beyond(frozen(table.reshape(-1)), LARGEST):
            remedy = f"give a finite number of at most {LARGEST:g}, or NaN if it is missing"
            self.require(~(np.abs(table) > LARGEST), remedy, what)
        return table

    def covariate_table(self, names: tuple[Hashable, ...] | None, count: int) -> Floats:
        """(rows, `count`) covariates: by name where both sides have names, else as they stand."""
        wanted = (
            f"the covariates {list(names)}" if names else f"{count} covariate{'s' * (count != 1)}"
        )
        if self.covariates is None:
            if not count:
                return np.empty((len(self.values), 0))
            raise ValueError(
                f"the model needs {wanted}; pass them as mk.Sequences(..., covariates=...)"
            )
        if names and self.covariate_names and set(names) <= set(self.covariate_names):
            return np.ascontiguousarray(
                self.covariates[:, [*map(self.covariate_names.index, names)]]
            )
        if (names and self.covariate_names) or (count and self.covariates.shape[1] != count):
            found = list(self.covariate_names) if self.covariate_names else self.covariates.shape[1]
            raise ValueError(
                f"the model needs {wanted}, but the data have {found}; pass just those"
            )
        return self.covariates[:, :count]

    def require(self, valid: np.ndarray, remedy: str, what: str = "data") -> None:
        """Name the first value that is not `valid`."""
        if not valid.all():
            self.refuse(*divmod(int(np.argmin(valid)), valid.size // len(valid)), remedy, what)

    def refuse(self, row: int, column: int, remedy: str, what: str = "data") -> NoReturn:
        """Raise an error that names one value and its place."""
        entries = np.atleast_1d(self.values[row : row + 1][0]).tolist()
        place = self.place(row, name_sequence=len(self) > 1)
        if self.columns or len(entries) > 1:
            place += f", column {self.columns[column] if self.columns else column!r}"
        raise ValueError(f"the {what} have {entries[column]!r} at {place}; {remedy}")

    def place(self, row: int, *, name_sequence: bool = True) -> str:
        """Where a row of `values` is, in the caller's terms."""
        sequence = int(np.searchsorted(self.bounds, row, "right")) - 1
        place = f"row {row - self.bounds[sequence]}"
        if name_sequence:
            place += f" of sequence {self._keys[sequence]!r}"
        overall = (
            [row] if self.positions is None else np.flatnonzero(self.positions == row).tolist()
        )
        if not overall:
            return f"{place} (a gap in time)"
        return (
            place
            if overall[0] == row - self.bounds[sequence]
            else f"{place} (row {overall[0]} overall)"
        )


def as_sequences(
    data: Data,
    columns: tuple[Hashable, ...] | None = None,
    covariate_names: tuple[Hashable, ...] = (),
    *,
    covariates: Any = None,
) -> Sequences:
    """Anything but `Sequences` is one sequence. Named data are matched to `columns` by name.

    The `covariate_names` that a bare data frame has become its covariates.
    """
    if not isinstance(data, Sequences):
        if isinstance(data, list | tuple) and _is_nested(data):
            raise ValueError(
                "a nested list could be several sequences or the rows of one; write "
                "mk.Sequences(data) for several, or np.array(data) for one with several columns"
            )
        names = _names(data)
        if names and len(names) > 1:
            extra = [name for name in covariate_names if name in names]
            picked = columns and set(columns) <= set(names)
            if picked or extra:
                rest = (
                    list(columns or ()) if picked else [name for name in names if name not in extra]
                )
                return Sequences.from_frame(
                    data, rest if len(rest) > 1 else rest[0], covariates=extra or None
                )
        values = arrays.as_array("data", data)
        given = None if covariates is None else arrays.as_array("covariates", covariates)
        data = Sequences.__new__(Sequences)._fill(
            values, [len(values)], None, names, given, _names(covariates)
        )
    if not columns or not data.columns or columns == data.columns:
        return data
    if set(columns) <= set(data.columns):
        order = [data.columns.index(name) for name in columns]
        return data._with(values=data.values[:, order], columns=columns)
    if set(columns) & set(data.columns):
        raise ValueError(f"the data have columns {list(data.columns)}; give them {list(columns)}")
    return data


@compiled
def count_beyond(values: Floats, limit: float) -> int:
    count = 0
    for i in range(len(values)):
        count += abs(values[i]) > limit
    return count


def _is_nested(rows: Sequence[Any]) -> bool:
    first = next((row for row in rows if row is not None), None)
    return isinstance(first, (*arrays.NESTED, Sequences)) or arrays.is_table(first)


def _names(data: Any) -> tuple[Hashable, ...] | None:
    """The column names of a data frame or the name of a series, if they are text."""
    if data is None or type(data) is np.ndarray or not arrays.is_table(data):
        return None
    if hasattr(data, "collect_schema"):
        names = list(data.collect_schema())
    elif hasattr(data, "columns"):
        names = list(data.column_names if hasattr(type(data), "column_names") else data.columns)
    else:
        names = [getattr(data, "name", None)]
    return tuple(names) if all(name and isinstance(name, str) for name in names) else None


def _join(what: str, parts: Any, keys: list[Any] | None) -> tuple[np.ndarray, list[int], Any]:
    """The rows of all parts, their lengths and their column names."""
    parts = [parts[key] for key in keys] if keys and isinstance(parts, Mapping) else list(parts)
    if not parts:
        raise ValueError("the list of sequences is empty; give at least one")
    columns, blocks = _names(parts[0]), list[np.ndarray]()
    for key, part in zip(keys or range(len(parts)), parts, strict=False):
        if columns and len(columns) > 1 and arrays.is_table(part):
            part = as_sequences(part, columns).values
        block = arrays.as_array(f"{what} {key!r}", part)
        if blocks and block.shape[1:] != blocks[0].shape[1:]:
            if not len(block):
                raise ValueError(f"{what} {key!r} is empty; leave it out")
            if block[:1].size != blocks[0][:1].size:
                shapes = f"{block.shape}, but the first has {blocks[0].shape}"
                raise ValueError(f"{what} {key!r} has shape {shapes}; give all the same columns")
            block = block.reshape(-1, *blocks[0].shape[1:])
        blocks.append(block)
    return arrays.join(blocks, 0), [len(block) for block in blocks], columns


def _scatter(values: np.ndarray, positions: Integers) -> np.ndarray:
    """Move each row to its position, and leave the others missing."""
    shape = (positions.max() + 1, *values.shape[1:])
    if shape[0] == len(values):
        moved = np.empty(shape, values.dtype)
    else:
        moved = np.full(shape, np.nan if values.dtype.kind in arrays.NUMERIC else None)
    moved[positions] = values
    return moved
