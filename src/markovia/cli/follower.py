"""Keep a filter for each sequence of a stream of lines."""

import copy
import sys
from dataclasses import replace

import numpy as np
import polars as pl

from markovia.cli import covariates, data, output
from markovia.cli.beliefs import Beliefs
from markovia.cli.rows import Rows, gather
from markovia.cli.source import BLOCK_NAMES, Source
from markovia.cli.tables import comments, delimited, dialect, grid, json_lines
from markovia.cli.tables.header import TOP
from markovia.cli.tables.names import Row, count_matches, is_word, loosely, numbered
from markovia.cli.tables.options import NO_SEPARATOR
from markovia.cli.tables.table import Table
from markovia.cli.tables.writing import write_table
from markovia.cli.terminal import note
from markovia.streaming import OnlineFilter

_MOST_NOTES = 10  # on skipped rows


class _OtherIdsError(ValueError):
    """The rows are not told apart as those before them were, which is no fault of one row."""


class Follower:
    """Prints the beliefs for lines, which are taken in the order in which they come."""

    def __init__(
        self,
        beliefs: Beliefs,
        source: Source,
        observed: list[str] | None,
        *,
        as_json: bool,
        skips_bad: bool,
    ) -> None:
        self.n_answered = self.n_skipped = 0
        self._known, self._skips_bad = beliefs, skips_bad
        model, path = beliefs.model, source.paths[0]
        self._name = "standard input" if str(path) == "-" else str(path)
        if source.step:
            note("a stream cannot see gaps in time; send a row with a missing value for each")
        self._model, self._as_json = model, as_json
        self._source = source if source.is_continuous else replace(source, time=(), step=None)
        self._observed = observed or [*map(str, model.columns or ())]
        self._covariates = covariates.of_model(model)
        self._others = [*dict.fromkeys([*self._covariates, *self._source.time])]  # that are read
        self._has_words = data.takes_words(model.emission)
        self._header: Row = ()
        self._comments: dict[int, str] = {}  # those above the first row, by line
        self._separator = ""
        self._seen = 0
        self._is_json = False
        self._keys: list[str] = []  # of the first good JSON object

    def take(self, lines: list[str]) -> None:
        """Answer every line, or those before the first bad one unless it is to be skipped."""
        while lines and not (self._header or self._is_json):
            if json_lines.is_object(lines[0]):
                self._is_json = True
                break
            if self._are_comments(lines[:1])[0]:
                if len(self._comments) < TOP:
                    self._comments[self._seen + 1] = lines[0]
            elif lines[0].strip() and not self._learn_columns(lines[0]):
                break
            lines, self._seen = lines[1:], self._seen + 1
        if not lines:
            return
        try:
            frame = self._from_json(lines) if self._is_json else self._from_delimited(lines)
        except _OtherIdsError:
            raise
        except ValueError as error:
            if len(lines) > 1:
                self.take(lines[: len(lines) // 2])
                self.take(lines[len(lines) // 2 :])
            elif self._skips_bad:
                self._skip(error)
            else:
                raise
            return
        self._seen += len(lines)
        if frame is None:
            return
        if self._as_json:
            print(frame.write_ndjson(), end="", flush=True)
        else:
            write_table(frame, sys.stdout, header=not self.n_answered)
        self.n_answered += len(frame)

    def _skip(self, error: ValueError) -> None:
        self._seen += 1
        self.n_skipped += 1
        if self.n_skipped <= _MOST_NOTES:
            note(f"skipped line {self._seen}: {error}")
        else:
            note("further bad rows are only counted")

    def _are_comments(self, lines: list[str]) -> pl.Series:
        """A word may start with a comment's mark, as #1 does, but not with a space after it."""
        text = pl.Series(lines, dtype=pl.String)
        marked = comments.are_marked(text, self._separator or ";")
        if self._has_words or self._source.by:
            marked &= text.str.contains(r"^\W+( |$)")
        return marked

    def _learn_columns(self, line: str) -> bool:
        """Take the separator and the names from the first line; return whether it is a header."""
        names = [*self._observed, *self._others]
        self._separator = dialect.find_separator(pl.Series([line]), names, self._source.reading)
        cells = [(cell or "").strip() for cell in self._grid([line]).cells.row(0)]
        is_header = count_matches(cells, names) > 0
        comment = comments.header_among(self._comments, len(cells), self._separator, names)
        if not self._observed:  # the model has no names for its columns
            is_header = all(map(is_word, cells)) and not self._has_words
            count = len(cells) - len(self._others)
            names = [*map(numbered, range(count)), *self._others]
        if is_header:
            self._header = [comments.without_mark(cells[0]), *cells[1:]]
        elif comment and count_matches(comment.cells, names):
            self._header = comment.cells
        elif len(self._known.header) == len(cells):  # the stream goes on under its old header
            self._header = self._known.header
        else:
            self._header = names
        if len(self._header) == 1:
            self._separator = NO_SEPARATOR
        elif not is_header and len(self._header) > len(cells) and self._separator == " ":
            problem = f"{len(self._header)} names for {len(cells)} columns"
            raise ValueError(f"the stream has {problem}; send a header with one word for each")
        return is_header

    def _grid(self, lines: list[str]) -> Table:
        name, reading = self._name, self._source.reading
        text = pl.Series(lines, dtype=pl.String)
        numbers = pl.int_range(self._seen + 1, self._seen + 1 + len(lines), eager=True)
        kept = ~self._are_comments(lines)
        rows = delimited.rows_of(name, text.filter(kept), numbers.filter(kept), self._separator)
        return delimited.as_grid(name, rows, reading)

    def _from_json(self, lines: list[str]) -> pl.DataFrame | None:
        needed = self._observed and [*self._observed, *self._others]
        table = json_lines.as_table(
            self._name, lines, self._seen + 1, self._keys, needed, self._source.reading
        )
        if not len(table):
            return None
        frame = self._answer(table)
        self._keys = table.names
        return frame

    def _from_delimited(self, lines: list[str]) -> pl.DataFrame | None:
        table, known = self._grid(lines), self._known
        if not len(table):
            return None
        is_row = table.cells.to_series().is_not_null()
        ends_block = ~is_row & is_row.shift(fill_value=known.is_after_a_row)
        blocks = known.block + ends_block.cum_sum()
        cells = table.cells.select(pl.all().str.strip_chars())
        table = replace(table, cells=cells, blocks=blocks).filter(is_row)
        header = grid.Header(self._header, 0)
        frame = self._answer(grid.named(table, header)) if len(table) else None
        known.block, known.is_after_a_row = blocks[-1], is_row[-1]
        known.header = [*self._header]
        return frame

    def _answer(self, table: Table) -> pl.DataFrame:
        """The filters change only if all the rows are good."""
        if self._skips_bad:
            _refuse_undecoded(table)
        own, known = set(table.names), self._known
        source, table = self._source.suited_to(table)
        given = source.expand(table, self._observed)
        columns = data.observed_by(self._model, given or source.spare(table, self._covariates))
        rows = gather(source, table, columns, covariates.read(table, self._covariates))
        if source.is_continuous:
            _refuse_disorder(source, rows)

        ids = pl.DataFrame(table.words(n).gather(pl.Series(rows.keys)) for n in source.ids(table))
        if known.filters and [*map(loosely, ids.columns)] != [*map(loosely, known.ids)]:
            raise _OtherIdsError(
                f"the saved beliefs go by {known.ids or 'no column'}, but these rows by "
                f"{ids.columns or 'no column'}; give --by as before, or --state another name"
            )
        filters, answers = {}, []
        for number, key in enumerate(ids.rows() or [()]):
            earlier = known.filters.get(key)
            filters[key] = copy.copy(earlier) if earlier else OnlineFilter(known.chain)
            answers.append(filters[key]._scored(rows.sequence(number)))
        if source.by in [(name,) for name in BLOCK_NAMES if name not in own and table.has(name)]:
            known.filters.clear()  # a sentence never goes on after another has begun
        known.filters.update(filters)
        known.ids = ids.columns
        self._source = source
        found, scores = (rows.restore(np.concatenate(part)) for part in zip(*answers, strict=True))
        found = known.of_states(found)
        labels = output.likeliest_columns(self._model, found)
        results = [*labels, *output.belief_columns(self._model, found), output.score_column(scores)]
        return output.beside(table.cells.get_columns(), results)


def _refuse_disorder(source: Source, rows: Rows) -> None:
    """Rows that happen to arrive together must not be sorted, when others could not be."""
    if rows.positions is None:
        return
    order = rows.positions.argsort()
    is_back = np.diff(order, prepend=0) < 0
    is_back[rows.bounds[:-1]] = False
    if is_back.any():
        rows.origin.refuse(source.time[0], pl.Series(rows.restore(is_back)), "send rows in order")


def _refuse_undecoded(table: Table) -> None:
    """Bytes that were no UTF-8 would otherwise pass as part of an id or a word."""
    for column in table.cells:
        if (is_bad := column.str.contains("\N{REPLACEMENT CHARACTER}", literal=True)).any():
            table.refuse(column.name, is_bad, "send text in UTF-8")
