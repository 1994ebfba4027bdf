"""Rows that can be taken a part at a time, whether or not they are in memory."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from markovia.checks import Floats, Integers, check_memory
from markovia.sequences import stored
from markovia.sequences.blocks import Blocks
from markovia.sequences.checked import CheckedRows
from markovia.sequences.covariates import coded


class Divisible(CheckedRows):
    """The part of `Sequences` that reads rows. An error in a part names its place in the whole."""

    weights: Floats | None = None
    # For each row: NaN, its state's number, or K + n, for row n of `known_sets`, (any, K).
    known: Floats | None = None
    known_sets: Floats | None = None
    device: str = "cpu"
    is_stored: bool = False  # whether `values` or `covariates` is `Stored`, and yet to be checked

    @property
    def resident(self) -> Any:
        """The `Resident` that `values` reads, if the rows arrived on a GPU."""
        return getattr(self.values, "resident", None)

    def read(self) -> Self:
        """The same data, in memory."""
        if not self.is_stored:
            return self
        remedy = "use fewer rows, or a call that works in blocks"
        check_memory("read into memory, the data", self.values.shape, remedy)
        return self.window(0, len(self.values))._with(_origins=None)

    def blocks(self, room: int) -> Blocks:
        """The data in blocks, sized so that each row has `room` for that many results."""
        return Blocks(self, room)

    def window(self, first: int, last: int) -> Self:
        """A range of `values`, in memory."""
        return self._read(slice(first, last), self._outline(np.array([first]), np.array([last])))

    def excerpt(self, spans: Sequence[tuple[int, int]]) -> Self:
        """The rows in these ranges of `values`, in memory. A sequence ends wherever a run does."""
        return self._picked(np.unique(np.concatenate([np.arange(*span) for span in spans])))

    def _picked(self, rows: Integers) -> Self:
        """The excerpt with these rows, which are in increasing order."""
        ends = np.flatnonzero(np.diff(rows) > 1)
        return self._read(rows, self._outline(rows[[0, *ends + 1]], rows[[*ends, -1]] + 1))

    def _subset(self, numbers: Integers) -> Self:
        """Distinct sequences, in memory and in this order. Results keep the caller's row order."""
        lengths = np.diff(self.bounds)[numbers]
        bounds = np.append(0, lengths.cumsum())
        rows = np.arange(bounds[-1]) + (self.bounds[numbers] - bounds[:-1]).repeat(lengths)
        whole = self.read() if self.is_stored and not self._keeps_order else self
        part = whole._shell()
        part._set(bounds=bounds, _keys=[self._keys[n] for n in numbers.tolist()], _origins=None)
        part._set(weights=None if self.weights is None else self.weights[numbers])
        if whole.positions is not None:
            places = np.full(len(self.values), -1)
            places[rows] = np.arange(len(rows))
            part._set(positions=(own := places[whole.positions])[own >= 0])
        if not whole.is_stored:
            return whole._read(rows, part)
        order = rows.argsort()  # stored rows are read in increasing order
        return whole._read(rows[order], part._with())._read(order.argsort(), part)

    def _outline(self, firsts: Integers, lasts: Integers) -> Self:
        """The part made of these runs of rows, with its bounds and keys but not yet its values."""
        lows, highs = self.bounds.searchsorted(firsts, "right") - 1, self.bounds.searchsorted(lasts)
        counts = highs - lows
        owners = np.arange(counts.sum()) + (highs - counts.cumsum()).repeat(counts)
        starts = np.maximum(self.bounds[owners], firsts.repeat(counts))
        stops = np.minimum(self.bounds[owners + 1], lasts.repeat(counts))
        keys = self._keys[lows[0] : highs[0]] if len(lows) == 1 else [self._keys[i] for i in owners]
        origins = np.column_stack([starts - self.bounds[owners], starts])
        part = self._shell()
        part._set(
            bounds=np.append(0, np.cumsum(stops - starts)),
            _keys=keys,
            weights=None if self.weights is None else self.weights[owners],
            _origins=origins if self._keeps_order else origins[:, :1],
        )
        return part

    def _shell(self) -> Self:
        rows = dict.fromkeys(["values", "covariates", "positions", "time", "_typical_rows"])
        return self._with(**rows, is_stored=False)

    @property
    def _keeps_order(self) -> bool:
        return self.positions is None

    def _read(self, rows: stored.Selection, part: Self) -> Self:
        if self.known is not None:
            part._set(known=self.known[rows])
        if self.time is not None:
            part._set(time=np.asarray(self.time[rows]))
        covariates = None if self.covariates is None else self.covariates[rows]
        part._set(covariate_levels=self.covariate_levels)
        return part._hold(self.values[rows], covariates)

    def _hold(self, values: Any, covariates: Any) -> Self:
        """Take these rows, as views, so that the caller's own arrays stay writable."""
        is_array = isinstance(values, np.ndarray)
        self._set(values=values.view() if is_array else values)
        if self.resident is not None:
            self._set(device="cuda")
        if not is_array or isinstance(covariates, stored.Stored):
            covariates = covariates.view() if isinstance(covariates, np.ndarray) else covariates
            self._set(covariates=covariates, is_stored=True)
        elif covariates is not None:
            covariates, levels = coded(covariates)
            if levels:  # otherwise any codes are those of the data that these rows come from
                self._set(covariate_levels=levels)
            holder = self._with(values=covariates.view(), columns=self.covariate_names)
            table = holder.numbers(what="covariates")
            remedy = "covariates cannot be missing, so fill it in"
            holder.require(table == table, remedy, "covariates")
            self._set(covariates=table.view())
        return self
