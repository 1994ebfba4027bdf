"""Files without a header whose columns have a meaning by convention: tracks and tagged texts."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from markovia.cli.tables.names import Row, numbered
from markovia.cli.tables.shapes import reach, value_columns
from markovia.cli.tables.table import Table

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_BED = ("chrom", "start", "end", "value")


def recognised(table: Table) -> Table:
    """The table, with what its format says about its columns if it is CoNLL-U, BED or bedGraph."""
    if is_conllu(table.cells.head(20).rows()):
        # An id such as 1-2 or 8.1 stands for words that have rows of their own, or for none.
        is_word = table.cells.to_series().str.contains(r"^\d+$").fill_null(True)
        return replace(table.filter(is_word), aliases=_aliases(_CONLLU))
    if _is_track(table):
        chromosome, *interval = table.names[:3]
        return replace(table, aliases=_aliases(_BED), ids=(chromosome,), places=tuple(interval))
    return table


def is_conllu(rows: Sequence[Row]) -> bool:
    """Whether these rows have the ten columns of Universal Dependencies, where _ fills a blank."""
    rows = [row for row in rows if any(row)]
    if not rows or reach(rows[0]) != len(_CONLLU):
        return False
    return (rows[0][0] or "").partition("-")[0] == "1" and any("_" in row[2:] for row in rows)


def is_tagged_text(table: Table) -> bool:
    """Whether blank lines part the sentences of a text with a word and its tags on each line."""
    if table.blocks is None or table.cells.width < 2 or table.separator not in ("\t", " "):
        return False
    top = table.cells.head(200)
    valued = value_columns(top.rows())
    openers = top.to_series().filter(table.blocks.head(200).is_first_distinct())
    counts_words = 0 in valued and 1 not in valued and openers.n_unique() == 1
    return not valued or counts_words


def _is_track(table: Table) -> bool:
    """Whether the second and third columns are intervals, which mostly follow each other."""
    if table.names[:4] != [*map(numbered, range(4))] or table.separator not in ("\t", " "):
        return False
    chromosomes, *interval = table.cells.head(200).get_columns()[:3]
    starts, ends = (column.cast(pl.Int64, strict=False) for column in interval)
    if not (starts < ends).fill_null(False).all():
        return False
    adjoining = (starts.slice(1) == ends.head(-1)).sum()
    return chromosomes.str.contains("(?i)^chr").all() or 2 * adjoining >= len(starts)


def _aliases(names: Sequence[str]) -> dict[str, str]:
    return {name: numbered(place) for place, name in enumerate(names)}
