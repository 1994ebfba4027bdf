"""`Sequences`: one stream of rows, and where each sequence starts."""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from markovia.checks import Integers, as_numbers, check_choice, require
from markovia.engine import cuda
from markovia.errors import FitWarning
from markovia.sequences import arrays, stored
from markovia.sequences.covariates import with_names
from markovia.sequences.layout import Layout, layout_of
from markovia.sequences.parts import Divisible
from markovia.sequences.times import as_times, joined_times

Data = Any  # an array, flat list, string, series or data frame, or `Sequences`

Names = Hashable | Sequence[Hashable]  # of one column, or of several
_ONE_KEY = range(1)
_NOT_FLAT = (*arrays.NESTED, type(None))  # a missing row may stand for several columns


class Sequences(Divisible):
    """Several independent sequences, of any lengths.

    Parameters
    ----------
    sequences : list or dict
        Each is an array of shape (rows,) or (rows, columns), a list, a string, a series or a data
        frame. NaN and None are missing values. A sequence without rows is an error.
    covariates : list or dict, optional
        For each sequence, an array of shape (rows,) or (rows, covariates), a data frame, or a dict
        of columns. Each column holds numbers or text.
    weights : list or dict, optional
        How often each sequence counts, 0 or more, in `log_likelihood` and in a fit.
    time : list or dict, optional
        For each sequence, its rows' times in increasing order: numbers, dates or durations.

    Attributes
    ----------
    values : ndarray
        All rows, one sequence after another. Large arrays that are mapped to files stay there, and
        this is then an object that reads them by slices.
    covariates : ndarray, (rows, covariates), or None
        A column of text holds each row's place among its levels.
    covariate_levels : dict
        By the number of each column of text, its sorted levels.
    weights : ndarray, (sequences,), or None
    time : ndarray, (rows,), or None
        For a `ContinuousTransition`, in the order of `values`.
    columns, covariate_names : tuple or None
        The names that a data frame gave.
    bounds : ndarray, (sequences + 1,)
        Each sequence's first row in `values`, then the number of rows.
    positions : ndarray or None
        For each of the caller's rows, its place in `values`, if they were reordered.
    is_stored : bool
        Whether the rows are on disk or on a cluster, to be read and checked in blocks.
    device : {"cpu", "cuda"}
        Where the work on these data is done.
    layout : dict or None
        The `by`, `time` and `step` that `from_frame` was given, which a fitted model keeps.
    """

    layout: Layout | None = None

    def __init__(
        self,
        sequences: Iterable[Any] | Mapping[Any, Any],
        *,
        covariates: Any = None,
        weights: Any = None,
        time: Any = None,
    ):
        if isinstance(sequences, str) or arrays.is_table(sequences):
            raise ValueError(
                "sequences must be a list of sequences; write mk.Sequences([data]) for one, "
                "or mk.Sequences.from_frame(frame, observed, by=...) for a data frame"
            )
        keys = list(sequences) if isinstance(sequences, Mapping) else None
        values, lengths, columns = _join("sequence", sequences, keys)
        extra = names = None
        if covariates is not None:
            extra, counts, names = _join_covariates(covariates, keys)
            if counts != lengths:
                raise ValueError(f"covariates have {counts} rows; give them {lengths}, as the data")
        self._fill(values, lengths, keys, columns, extra, names)._weigh(weights)
        if time is not None:
            self._date(_join_times(time, keys, lengths))

    @classmethod
    def from_lengths(
        cls,
        x: Data,
        lengths: ArrayLike,
        *,
        covariates: Data = None,
        weights: Any = None,
        time: Any = None,
    ) -> Self:
        """Split the rows of `x` into consecutive sequences of the given lengths."""
        values = stored.open_rows("x", x)
        counts = np.asarray(lengths)
        kind = counts.dtype.kind
        is_whole = kind in "iu" or (kind == "f" and (counts == np.rint(counts)).all())
        if counts.ndim != 1 or not is_whole:
            raise ValueError(f"lengths is {lengths!r}; give a flat list of whole numbers")
        if len(counts) and counts[place := counts.argmin()] < 0:
            raise ValueError(f"lengths[{place}] is {counts[place]}; a length cannot be negative")
        if (total := np.add.reduce(counts, dtype=np.float64)) != len(values):
            raise ValueError(
                f"lengths add up to {total:.0f}, but x has {len(values)} rows; make them equal"
            )
        covariates, names = with_names(covariates)
        extra = None if covariates is None else stored.open_rows("covariates", covariates)
        columns = arrays.names_of(x)
        data = cls.__new__(cls)._fill(values, counts, None, columns, extra, names)._weigh(weights)
        return data if time is None else data._date(time)

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        observed: Names,
        by: Names = None,
        time: Hashable = None,
        step: object = None,
        *,
        covariates: Names = None,
        weights: Hashable | None = None,
    ) -> Self:
        """Take sequences from a pandas, Polars or Arrow table. Results keep its row order.

        Parameters
        ----------
        observed, covariates : column name or list of names
        by : column name or list of names, optional
            Rows with the same value form a sequence, in order of first appearance.
        time : column name, optional
            Sorts each sequence, and is what a `ContinuousTransition` reads. Rows at one time keep
            their order; any other model refuses them.
        step : number, timedelta or text such as "1d", optional
            The time between rows, give or take a fifth. Absent times then count as missing rows,
            which take the covariates of the row before them. Days and months count in local time.
        weights : column name, optional
            A weight for each sequence, which all its rows must repeat.
        """
        from markovia.sequences import frames

        table = frames.open_frame(frame)
        values, columns = frames.take(table, "observed", observed)
        extra = names = None
        if covariates is not None:
            extra, names = frames.take(table, "covariates", covariates)
        keys, lengths, positions, times, has_ties = frames.lay_out(
            table, by, time, step, ties=step is None
        )
        if times is not None:
            times = times.view() if positions is None else frames.carry(times, positions)
        data = cls.__new__(cls)
        data._set(layout=layout_of(by, time, step), _keys=keys, time=times, _may_have_ties=has_ties)
        if weights is not None:
            data._weigh(frames.of_each_sequence(table, "weights", weights, by))
        if positions is None:
            return data._fill(values, lengths, keys, columns, extra, names)
        values = frames.scatter(values, positions)
        extra = None if extra is None else frames.carry(extra, positions)
        if extra is not None and (gaps := len(values) - len(positions)):
            remark = (
                f"covariates keep their last values through gaps in time ({gaps:,} of the rows)"
            )
            warnings.warn(remark, FitWarning, stacklevel=2)
        return data._fill(values, lengths, keys, columns, extra, names, positions)

    @classmethod
    def _of_array(cls, values: np.ndarray) -> Self:
        """The fast path, for one sequence that `is_plain`."""
        data = cls.__new__(cls)
        data._set(values=values.view(), bounds=np.array([0, len(values)]), _keys=_ONE_KEY)
        return data

    def _fill(
        self,
        values: np.ndarray | stored.Stored,
        lengths: Sequence[int] | Integers,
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
        bounds = np.zeros(len(lengths) + 1, np.int64)
        bounds[1:] = lengths
        if np.count_nonzero(bounds) < len(lengths):
            raise ValueError(f"sequence {keys[int(np.argmin(lengths))]!r} is empty; leave it out")
        np.add.accumulate(bounds, out=bounds)
        self._set(bounds=bounds, _keys=keys, columns=columns, positions=positions)
        if covariates is not None:
            if len(covariates) != len(values):
                rows = f"{len(covariates)} rows; give them {len(values)}"
                raise ValueError(f"covariates have {rows}, as the data")
            self._set(covariate_names=covariate_names)
        return self._hold(values, covariates)

    def _date(self, time: Any) -> Self:
        """Take a time for each row. Those of stored rows are checked as they are read."""
        stays = self.is_stored and stored.is_stored(time)
        times = time if stays else as_times("time", time)
        if times.shape != (len(self.values),):
            remedy = f"give one for each of the {len(self.values):,} rows"
            raise ValueError(f"time has shape {times.shape}; {remedy}")
        self._set(time=times if stays else times.view())
        if not stays:
            self._set(
                _may_have_ties=np.count_nonzero(self.intervals("1s")) < len(times) - len(self)
            )
        return self

    def _weigh(self, weights: Any) -> Self:
        if weights is None:
            return self
        if isinstance(weights, Mapping):
            if absent := [key for key in self._keys if key not in weights]:
                raise ValueError(f"weights has no entry for sequence {absent[0]!r}; give it one")
            weights = [weights[key] for key in self._keys]
        given = as_numbers("weights", weights)
        if given.shape != (len(self),):
            remedy = f"give one for each of the {len(self):,} sequences"
            raise ValueError(f"weights has shape {given.shape}; {remedy}")
        require("weights", given, given >= 0, "a weight cannot be negative")
        if not given.any():
            raise ValueError("all weights are zero; give some sequence a weight")
        self._set(weights=given)
        return self

    @property
    def keys(self) -> list[Hashable]:
        """What each sequence is called: its value of `by`, its key in a dict, or its number."""
        return list(self._keys)

    @property
    def lengths(self) -> Integers:
        """The number of rows in each sequence."""
        return np.diff(self.bounds)

    def __iter__(self) -> Iterator["Sequences"]:
        return (self[key] for key in self._keys)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._index

    def __getitem__(self, key: Hashable | slice | list[Hashable] | np.ndarray) -> "Sequences":
        """One sequence, with its rows in order of time; or several, in memory.

        Several are picked by a slice of their places, a list of their keys, or a boolean array.
        """
        if isinstance(key, slice | list | np.ndarray):
            return self._subset(self._numbers(key))
        number = self._index[key]
        start, stop = self.bounds[number : number + 2]
        one = self.window(start, stop)._with(_origins=None)
        if self.positions is None:
            return one
        own = self.positions[(start <= self.positions) & (self.positions < stop)]
        return one._with(positions=np.sort(own) - start)

    def _numbers(self, picked: slice | list[Hashable] | np.ndarray) -> Integers:
        if isinstance(picked, slice) or getattr(picked, "dtype", None) == np.bool_:
            numbers = np.arange(len(self))[picked]  # type: ignore[index]
        else:
            numbers = np.array([self._index[key] for key in picked], np.int64)
        if not len(numbers):
            raise ValueError("the subset has no sequence; pick at least one")
        if len(np.unique(numbers)) < len(numbers):
            raise ValueError("the subset has a sequence twice; give it a weight instead")
        return numbers

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        data = self.read()
        return np.array(data.restore(data.values), dtype, copy=copy)

    def __repr__(self) -> str:
        names = f" of {list(self.columns)}" if self.columns else ""
        return f"<Sequences: {len(self):,} with {len(self.values):,} rows{names}>"

    @property
    def _index(self) -> dict[Hashable, int]:
        if self._memo is None:
            self._set(_memo={key: index for index, key in enumerate(self._keys)})
        return self._memo

    def to(self, device: str) -> Self:
        """The same data, to be worked on by the "cpu" or by a "cuda" GPU.

        Numbers that fit on the card are copied and sent now, for all later calls.
        """
        check_choice("device", device, ("cpu", "cuda"))
        if device == "cuda":
            cuda.require()
            if self.covariates is None and self.known is None:
                return self._with(device=device, values=cuda.upload(self.values))
        return self._with(device=device)

    def restore(self, rows: np.ndarray) -> np.ndarray:
        """Put per-row results into the caller's order."""
        return rows if self.positions is None else rows[self.positions]


def _join_times(parts: Any, keys: list[Hashable] | None, lengths: list[int]) -> np.ndarray:
    """The times of all sequences, which have these lengths."""
    if isinstance(parts, Mapping) and keys:
        parts = [parts.get(key, ()) for key in keys]
    times = [as_times("time", part) for part in parts]
    if (shapes := [part.shape for part in times]) != [(length,) for length in lengths]:
        remedy = f"give a list of times for each sequence, of lengths {lengths!r:.60}"
        raise ValueError(f"time has parts of shapes {shapes!r:.60}; {remedy}")
    return joined_times(times)


def _join_covariates(parts: Any, keys: list[Hashable] | None) -> tuple[Any, list[int], Any]:
    """As `_join`. Dicts of columns are matched by name."""
    if isinstance(parts, Mapping) and not (keys and parts.keys() >= set(keys)):
        raise ValueError(
            f"covariates has the keys {list(parts)!r:.60}; give an entry for each sequence, "
            "as in covariates=[{'x': x}] for one"
        )
    parts = [parts[key] for key in keys] if keys and isinstance(parts, Mapping) else list(parts)
    names = with_names(parts[0])[1] if parts else None
    for place, part in enumerate(parts):
        if isinstance(part, Mapping) and names and part.keys() == set(names):
            part = {name: part[name] for name in names}
        if isinstance(part, Mapping) or getattr(getattr(part, "dtype", None), "names", None):
            parts[place], own = with_names(part)
            if own != names:
                raise ValueError(
                    f"covariates of sequence {keys[place] if keys else place!r} are {own}, "
                    f"but the first has {names}; give all the same columns"
                )
    return *_join("covariates of sequence", parts, keys)[:2], names


def _join(what: str, parts: Any, keys: list[Hashable] | None) -> tuple[Any, list[int], Any]:
    """The rows of all parts, their lengths and their column names."""
    from markovia.sequences.coercion import as_sequences  # which builds on this module

    parts = [parts[key] for key in keys] if keys and isinstance(parts, Mapping) else list(parts)
    if not parts:
        raise ValueError("the list of sequences is empty; give at least one")
    if (rows := stored.open_all(what, parts)) is not None:
        return rows, np.diff(rows.edges).tolist(), None
    if all(type(part) is list and part and not isinstance(part[0], _NOT_FLAT) for part in parts):
        with suppress(ValueError):  # taken one by one below, the error names its sequence
            return arrays.as_array(what, [*chain.from_iterable(parts)]), [*map(len, parts)], None
    columns, blocks = arrays.names_of(parts[0]), list[np.ndarray]()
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
