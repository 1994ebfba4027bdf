"""Keep a filter for each sequence of a stream of lines."""

import copy
import sys
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import polars as pl

import markovia as mk
from markovia.cli import data, output
from markovia.cli.rows import gather
from markovia.cli.source import BLOCK_NAMES, Source
from markovia.cli.tables import comments, delimited, dialect, grid
from markovia.cli.tables.header import TOP
from markovia.cli.tables.names import Row, count_matches, is_word, numbered
from markovia.cli.tables.options import NO_SEPARATOR
from markovia.cli.tables.table import Table
from markovia.cli.tables.writing import write_table
from markovia.cli.terminal import note
from markovia.streaming import OnlineFilter


class Follower:
    """Prints the beliefs for lines, which are taken in the order in which they come."""

    def __init__(
        self, model: mk.HMM, source: Source, observed: list[str] | None, *, as_json: bool
    ) -> None:
        if source.step:
            note("a stream cannot see gaps in time; send a row with a missing value for each")
        self._model, self._as_json = model, as_json
        self._source = replace(source, time=(), step=None)
        self._observed = observed or [*map(str, model.columns or ())]
        self._covariates = [*map(str, model.covariates)]
        self._has_words = data.takes_words(model.emission)
        self._filters: dict[tuple[Hashable, ...], OnlineFilter] = {}
        self._header: Row = ()
        self._comments: dict[int, str] = {}  # those above the first row, by line
        self._separator = ""
        self._seen = 0
        self._has_printed = False
        self._block, self._is_after_a_row = 1, False  # for the groups between blank lines

    def take(self, lines: list[str]) -> None:
        """Answer every line, or those before the first bad one."""
        while lines and not self._header:
            if self._are_comments(lines[:1])[0]:
                if len(self._comments) < TOP:
                    self._comments[self._seen + 1] = lines[0]
            elif lines[0].strip() and not self._learn_columns(lines[0]):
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

    def _are_comments(self, lines: list[str]) -> pl.Series:
        """A word may start with a comment's mark, as #1 does, but not with a space after it."""
        text = pl.Series(lines, dtype=pl.String)
        marked = comments.are_marked(text, self._separator or ";")
        if self._has_words or self._source.by:
            marked &= text.str.contains(r"^\W+( |$)")
        return marked

    def _learn_columns(self, line: str) -> bool:
        """Take the separator and the names from the first line; return whether it is a header."""
        names = [*self._observed, *self._covariates]
        self._separator = dialect.find_separator(pl.Series([line]), names, self._source.reading)
        cells = [(cell or "").strip() for cell in self._grid([line]).cells.row(0)]
        is_header = count_matches(cells, names) > 0
        comment = comments.header_among(self._comments, len(cells), self._separator, names)
        if not self._observed:  # the model has no names for its columns
            is_header = all(map(is_word, cells)) and not self._has_words
            count = len(cells) - len(self._covariates)
            names = [*map(numbered, range(count)), *self._covariates]
        if is_header:
            self._header = [comments.without_mark(cells[0]), *cells[1:]]
        elif comment and count_matches(comment.cells, names):
            self._header = comment.cells
        else:
            self._header = names
        if len(self._header) == 1:
            self._separator = NO_SEPARATOR
        elif not is_header and len(self._header) > len(cells) and self._separator == " ":
            problem = f"{len(self._header)} names for {len(cells)} columns"
            raise ValueError(f"the stream has {problem}; send a header with one word for each")
        return is_header

    def _grid(self, lines: list[str]) -> Table:
        path, reading = self._source.paths[0], self._source.reading
        name = "standard input" if str(path) == "-" else str(path)
        text = pl.Series(lines, dtype=pl.String)
        numbers = pl.int_range(self._seen + 1, self._seen + 1 + len(lines), eager=True)
        kept = ~self._are_comments(lines)
        rows = delimited.rows_of(name, text.filter(kept), numbers.filter(kept), self._separator)
        return delimited.as_grid(name, rows, reading)

    def _beliefs(self, lines: list[str]) -> pl.DataFrame | None:
        """The filters change only if all the lines are good."""
        table = self._grid(lines) if lines else None
        if table is None or not len(table):
            return None
        is_row = table.cells.to_series().is_not_null()
        ends_block = ~is_row & is_row.shift(fill_value=self._is_after_a_row)
        blocks = self._block + ends_block.cum_sum()
        cells = table.cells.select(pl.all().str.strip_chars())
        table = replace(table, cells=cells, blocks=blocks).filter(is_row)
        header = grid.Header(self._header, 0)
        frame = self._answer(grid.named(table, header)) if len(table) else None
        self._block, self._is_after_a_row = blocks[-1], is_row[-1]
        return frame

    def _answer(self, table: Table) -> pl.DataFrame:
        own = set(table.names)
        source, table = self._source.suited_to(table)
        given = source.expand(table, self._observed)
        columns = data.observed_by(self._model, given or source.spare(table, self._covariates))
        rows = gather(source, table, columns, self._covariates)

        ids = pl.DataFrame(table.words(n).gather(pl.Series(rows.keys)) for n in source.ids(table))
        filters, beliefs = {}, []
        for number, key in enumerate(ids.rows() or [()]):
            known = self._filters.get(key)
            filters[key] = copy.copy(known) if known else OnlineFilter(self._model)
            beliefs.append(filters[key].extend(rows.sequence(number)))
        if source.by in [(name,) for name in BLOCK_NAMES if name not in own and table.has(name)]:
            self._filters.clear()  # a sentence never goes on after another has begun
        self._filters.update(filters)
        self._source = source
        found = rows.restore(np.concatenate(beliefs))
        states = output.state_column(self._model, found.argmax(1))
        results = [states, *output.belief_columns(self._model, found)]
        return output.beside(table.cells.get_columns(), results)
