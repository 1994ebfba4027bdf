"""Rows that can be read in the form a model needs, and can say where a bad value lies."""

from collections.abc import Hashable, Sequence
from typing import NoReturn

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.kernels.support import Support
from markovia.immutable import Immutable
from markovia.sequences import arrays
from markovia.sequences.covariates import Levels, Text
from markovia.sequences.times import elapsed

LARGEST = 1e100  # squares, and sums of them, must not overflow
REALS = Support(-LARGEST, LARGEST)
COUNTS = Support(0.0, LARGEST, whole=True)

_FINITE = f"give a finite number of at most {LARGEST:g}, or NaN if it is missing"


class CheckedRows(Immutable):
    """The part of `Sequences` that emissions and transitions read."""

    values: np.ndarray
    bounds: Integers
    covariates: Floats | None = None
    columns: tuple[Hashable, ...] | None = None
    covariate_names: tuple[Hashable, ...] | None = None
    covariate_levels: Levels = {}  # noqa: RUF012 (replaced, and never changed)
    positions: Integers | None = None
    time: np.ndarray | None = None
    _may_have_ties: bool = False  # two rows of a sequence at one time
    _typical_rows: Integers | None = None  # in a digest, those spread evenly over the whole
    _keys: Sequence[Hashable]
    _origins: Integers | None = None  # in a part of the data, a row for each sequence

    def __len__(self) -> int:
        return len(self._keys)

    def table(self, columns: int) -> np.ndarray:
        """The values with shape (rows, `columns`), which must be what they have."""
        table = self.values.reshape(len(self.values), -1)
        if table.shape[1] != columns:
            remedy = "give it those columns"
            if columns == 1:
                remedy = "give it one column, or several sequences as mk.Sequences(x)"
            raise ValueError(
                f"the data have shape {self.values.shape}, but the model takes shape "
                f"({len(table)}, {columns}); {remedy}"
            )
        return table

    def numbers(self, columns: int | None = None, *, what: str = "data") -> Floats:
        """The values as C-ordered doubles of shape (rows, columns), with NaN where missing."""
        table = self.table(columns or self.values[0:1].size)
        if table.dtype.kind not in arrays.NUMERIC:
            text = np.vectorize(lambda x: not hasattr(x, "__float__") or isinstance(x, str))
            self.require(~text(table) | arrays.is_missing(table), "give a number", what)
        table = np.ascontiguousarray(table if table.flags.aligned else table.copy(), np.float64)
        self.confine(table, REALS, _FINITE, what)
        return table

    def confine(self, table: Floats, support: Support, remedy: str, what: str = "data") -> None:
        """Raise an error that names the first entry of `table` outside the support, if any."""
        if not support.covers(table):
            self.require(support.has(table), remedy, what)

    def covariate_table(self, names: tuple[Hashable, ...] | None, count: int) -> Floats:
        """(rows, `count`) covariates: by name where both sides have names, else as they stand."""
        plural = "s" * (count != 1)
        wanted = f"the covariates {list(names)}" if names else f"{count} covariate{plural}"
        if self.covariates is None:
            if not count:
                return np.empty((len(self.values), 0))
            raise ValueError(
                f"the model needs {wanted}; pass them as mk.Sequences(..., covariates=...)"
            )
        if names and self.covariate_names and set(names) <= set(self.covariate_names):
            order = [*map(self.covariate_names.index, names)]
            self._refuse_text(order)
            return np.ascontiguousarray(self.covariates[:, order])
        if (names and self.covariate_names) or (count and self.covariates.shape[1] != count):
            found = list(self.covariate_names) if self.covariate_names else self.covariates.shape[1]
            raise ValueError(
                f"the model needs {wanted}, but the data have {found}; pass just those"
            )
        self._refuse_text(range(count))
        return self.covariates[:, :count]

    @property
    def numeric_covariates(self) -> Floats | None:
        """For a component that names none: all of them, with NaN for text, which is no number."""
        if self.covariates is None or not self.covariate_levels:
            return self.covariates
        is_text = np.isin(np.arange(self.covariates.shape[1]), list(self.covariate_levels))
        return np.where(is_text, np.nan, self.covariates)

    def covariate(self, name: Hashable) -> Floats | Text:
        """The covariate of this name, for a formula."""
        if self.covariates is None or not self.covariate_names:
            raise ValueError(
                f"the formula needs the covariate {name!r}; pass covariates by name, with "
                "mk.Sequences.from_frame(..., covariates=[...]) or as a dict of columns"
            )
        if name not in self.covariate_names:
            raise ValueError(
                f"the formula needs the covariate {name!r}, but the data have "
                f"{list(self.covariate_names)}; add it to them, or check the spelling"
            )
        place = self.covariate_names.index(name)
        column, levels = self.covariates[:, place], self.covariate_levels.get(place)
        return column if levels is None else Text(column.astype(np.int64), levels)

    def intervals(self, unit: str | None = None) -> Floats:
        """The time since the row before, (rows,), which is zero at a sequence's first row.

        Dates need a `unit`, such as "1d".
        """
        if self.time is None:
            raise ValueError(
                "the model needs the time of each row; give it in time=, as in "
                "mk.Sequences.from_frame(frame, observed, by=..., time=...)"
            )
        lengths = np.append(0.0, elapsed(self.time[:-1], self.time[1:], unit))
        lengths[self.bounds[:-1]] = 0
        if not (is_valid := (lengths >= 0) & (lengths <= LARGEST)).all():
            row = int(is_valid.argmin())
            problem = f"the time goes from {self.time[row - 1]} to {self.time[row]}"
            raise ValueError(f"{problem} at {self.place(row)}; put the rows in order of time")
        return lengths

    def refuse_ties(self) -> None:
        """For a model that takes a step at each row, to which a repeated time is an error."""
        if not self._may_have_ties or self.time is None:
            return
        is_tied = np.append(False, self.time[1:] == self.time[:-1])
        is_tied[self.bounds[:-1]] = False
        if is_tied[row := int(is_tied.argmax())]:
            pair = np.array([row - 1, row])
            if self.positions is not None:
                pair = np.flatnonzero(np.isin(self.positions, pair))
            raise ValueError(
                f"rows {pair[0]} and {pair[1]} of the data repeat the time {self.time[row]}; "
                "drop one, tell the sequences apart with by, or use mk.ContinuousTransition"
            )

    def typical(self, rows: Floats) -> Floats:
        """Of an array with an entry for each row, a fair sample: a digest favours rare rows."""
        return rows if self._typical_rows is None else rows[self._typical_rows]

    def _refuse_text(self, places: Sequence[int]) -> None:
        for place in self.covariate_levels.keys() & places:
            name = self.covariate_names[place] if self.covariate_names else place
            raise ValueError(
                f"covariate {name!r} is text, such as {self.covariate_levels[place][0]!r}, but the "
                "model reads it as numbers; name it in a formula, or convert it to numbers"
            )

    def require(self, valid: np.ndarray, remedy: str, what: str = "data") -> None:
        """Raise an error that names the first value that is not `valid`, if any."""
        if not valid.all():
            row, column = divmod(int(np.argmin(valid)), valid.size // len(valid))
            self.refuse(row, column, remedy, what)

    def refuse(self, row: int, column: int, remedy: str, what: str = "data") -> NoReturn:
        """Raise an error that names one value and its place."""
        entries = np.atleast_1d(self.values[row : row + 1][0]).tolist()
        is_one_of_many = len(self) > 1 if self._origins is None else any(self._keys)
        place = self.place(row, name_sequence=is_one_of_many)
        if self.columns or len(entries) > 1:
            place += f", column {self.columns[column] if self.columns else column!r}"
        raise ValueError(f"the {what} have {entries[column]!r} at {place}; {remedy}")

    def place(self, row: int, *, name_sequence: bool = True) -> str:
        """Where a row of `values` is, in the caller's terms.

        `_origins` tells where each sequence began, in the caller's sequence and then, if that is
        known, among all rows.
        """
        sequence = int(np.searchsorted(self.bounds, row, "right")) - 1
        own, overall = row - self.bounds[sequence], [row]
        if self._origins is not None:
            rows = (own + self._origins[sequence]).tolist()
            own, overall = rows[0], rows[-1:]
        elif self.positions is not None:
            overall = np.flatnonzero(self.positions == row).tolist()
        place = f"row {own} of sequence {self._keys[sequence]!r}" if name_sequence else f"row {own}"
        if not overall:
            return f"{place} (a gap in time)"
        return place if overall[0] == own else f"{place} (row {overall[0]} overall)"
