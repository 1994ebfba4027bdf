"""Keep a filter for each sequence of a stream of lines."""

import copy
import sys
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

import markovia as mk
from markovia.cli import data, output
from markovia.cli.rows import gather
from markovia.cli.source import Source
from markovia.cli.terminal import note
from markovia.files import delimited, grid
from markovia.files.names import Row, count_matches, is_word
from markovia.files.table import Table
from markovia.files.writing import write_table
from markovia.streaming import OnlineFilter


class Follower:
    """Prints the beliefs for lines, which are taken in the order in which they come."""

    def __init__(
        self, model: mk.HMM, source: Source, observed: list[str] | None, *, as_json: bool
    ) -> None:
        if source.step:
            note("a stream cannot see gaps in time; send a row with a missing value for each")
        self._model, self._as_json = model, as_json
        self._source = replace(source, time=None, step=None)
        self._observed = observed or [*map(str, model.columns or ())]
        self._covariates = [*map(str, model.covariates)]
        self._filters: dict[tuple[Any, ...], OnlineFilter] = {}
        self._header: Row = ()
        self._separator, self._seen, self._has_printed = "", 0, False

    def take(self, lines: list[str]) -> None:
        """Answer every line, or those before the first bad one."""
        while lines and not self._header:
            if lines[0].strip() and not self._learn_columns(lines[0]):
                break
            lines, self._seen = lines[1:], self._seen + 1
        try:
            frame = self._beliefs(lines)
        except ValueError:
            if len(lines) == 1:
                raise
            self.take(lines[: len(lines) // 2])
            self.take(lines[len(lines) // 2 :])
            return
        self._seen += len(lines)
        if frame is not None and self._as_json:
            print(frame.write_ndjson(), end="", flush=True)
        elif frame is not None:
            write_table(frame, sys.stdout, header=not self._has_printed)
            self._has_printed = True

    def _learn_columns(self, line: str) -> bool:
        """Whether the first line is a header."""
        names = [*self._observed, *self._covariates]
        self._separator = delimited.find_separator([line], names)
        cells = [(cell or "").strip() for cell in self._grid([line]).cells.row(0)]
        is_header = count_matches(cells, names) > 0
        if not self._observed:  # the model has no names for its columns
            is_header = all(map(is_word, cells)) and not data.takes_words(self._model.emission)
            count = len(cells) - len(self._covariates)
            names = [*(f"column{number + 1}" for number in range(count)), *self._covariates]
        if not is_header and len(names) == 1:
            self._separator = delimited.SEPARATORS[-1]
        self._header = cells if is_header else names
        return is_header

    def _grid(self, lines: list[str]) -> Table:
        source = self._source
        name = "standard input" if str(source.path) == "-" else str(source.path)
        return delimited.split(name, lines, self._separator, source.reading, self._seen + 1)

    def _beliefs(self, lines: list[str]) -> pl.DataFrame | None:
        """The filters change only if all the lines are good."""
        if not any(line.strip() for line in lines):
            return None
        table = self._grid(lines)
        kept = table.cells.to_series().is_not_null()
        cells = table.cells.filter(kept).select(pl.all().str.strip_chars())
        table = replace(table, cells=cells, lines=table.lines.filter(kept))
        table = grid.named(table, self._header)
        self._source = source = self._source.suited_to(table)
        names = self._observed or source.spare(table, self._covariates)
        columns = data.observed_by(self._model, table, names)
        rows = gather(source, table, columns, self._covariates)

        ids = pl.DataFrame(table.words(name).gather(pl.Series(rows.keys)) for name in source.by)
        filters, beliefs = {}, []
        for number, key in enumerate(ids.rows() or [()]):
            known = self._filters.get(key)
            filters[key] = copy.copy(known) if known else OnlineFilter(self._model)
            beliefs.append(filters[key].extend(rows.sequence(number)))
        self._filters.update(filters)
        found = rows.restore(np.concatenate(beliefs))
        states = output.state_column(self._model, found.argmax(1))
        results = [states, *output.belief_columns(self._model, found)]
        return output.beside(table.cells.get_columns(), results)
