"""What `--observed COL[:FAMILY]` asks for, and the defaults for what it leaves out."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from markovia.cli.families import Choice
from markovia.cli.rows import Column
from markovia.cli.source import Source, parts_of
from markovia.cli.tables.fasta import SYMBOL, Letters
from markovia.cli.tables.table import Table
from markovia.cli.terminal import note
from markovia.learning.default_family import FEW_SYMBOLS

_SAMPLE = 10_000  # rows that show what kind of text a column has


def candidates(specifications: Iterable[str]) -> list[str]:
    """Every name that these could mean. A name may itself hold a comma or a colon."""
    pieces = [piece for whole in specifications for piece in (whole, *whole.split(","))]
    without_family = [piece.rpartition(":")[0] for piece in pieces]
    return [*filter(None, without_family), *(piece for piece in pieces if not has_family(piece))]


def only_spare(source: Source, table: Table, taken: Iterable[str]) -> str:
    """Without `--observed`, the one column that no other option names."""
    if len(spare := source.spare(table, taken)) != 1:
        present = f"{table.source} has {table.listing}"
        raise ValueError(f"say which column to model with --observed; {present}")
    return spare[0]


def choose(
    source: Source,
    table: Table,
    specifications: Iterable[str],
    default: str | None,
    taken: Sequence[str],
) -> dict[str, Choice]:
    """A family for each column: its own, or else `default`, or else one that suits its cells.

    A pattern passes over the columns that are `taken`, and those that are named in full.
    """

    def name_and_family(text: str) -> tuple[str, str | None]:
        name, _, family = text.rpartition(":")
        return (name, family) if name and not table.has(text) else (text, default)

    asked = [
        name_and_family(text.strip())
        for whole in specifications
        for text in ([whole] if table.has(name_and_family(whole)[0]) else whole.split(","))
    ]
    in_full = [name for name, _ in asked if table.has(name)]
    choices, found = dict[str, Choice](), set[str]()
    for pattern, family in asked:
        for name in source.expand(table, [pattern], [*taken, *in_full]):
            if table.find(name) in found:
                raise ValueError(f"--observed names {name!r} twice; leave one out")
            found.add(table.find(name))
            choices[name] = Choice.of(family) if family else _default_family(table, name)
    return choices


def described(table: Table, choices: Mapping[str, Choice]) -> list[Column]:
    """The observed columns, each to be read as words or as numbers to suit its family."""
    columns = []
    for name, choice in choices.items():
        is_tagger = choice.name == "words"
        has_words = is_tagger or (choice.takes_words and not holds_only_numbers(table, name))
        if has_words and not _is_letters(table, name):
            _refuse_whole_lines(table, words(table, name))
        columns.append(Column(name, name, has_words))
    return columns


def words(table: Table, name: str) -> pl.Series:
    """A column of symbols, with a remark if one of them could have meant a missing value."""
    column = table.words(name)
    doubtful = column.filter(column.is_in(["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"]))
    if len(doubtful):
        word = doubtful[0]
        note(f"column {name!r}: {word} counts as a word; if it means none, add --missing {word}")
    return column


def has_family(text: str) -> bool:
    """Whether a text ends in a colon and the name of a family."""
    try:
        return ":" in text and bool(Choice.of(text.rpartition(":")[2]))
    except ValueError:
        return False


def _is_letters(table: Table, name: str) -> bool:
    return isinstance(table, Letters) and table.find(name) == SYMBOL


def holds_only_numbers(table: Table, name: str) -> bool:
    """A symbol such as "5+" or "1B" among numbers makes words of them all."""
    try:
        if not table.holds_numbers(name) or not table.numbers(name).count():
            return False
    except ValueError:
        return False
    return not table.text(name).str.contains(r"\d ?[kKMBT]$").any()


def _refuse_whole_lines(table: Table, symbols: pl.Series) -> None:
    """Refuse a lone column of long or compound texts that seldom repeat: it was not split."""
    if table.reading.separator == "none" or any(len(part.names) > 1 for part in parts_of(table)):
        return
    lines = symbols.drop_nulls().head(_SAMPLE)
    distinct = lines.n_unique()
    # A few phrases of two words may well be symbols.
    parts = r"\s" if distinct > FEW_SYMBOLS else r"\s.*\s|\t"
    is_compound = lines.str.contains(f"[,;|:]|{parts}|^.{{25}}")
    if distinct > min(len(lines) / 2, 4 * FEW_SYMBOLS) and 2 * is_compound.sum() >= len(lines):
        raise ValueError(
            f"{table.source} was not split into columns, so each whole line, such as "
            f"{lines.filter(is_compound)[0]!r:.40}, would be a symbol; give its --separator, "
            "or for letters put a line such as >name above them"
        )


def _default_family(table: Table, name: str) -> Choice:
    if _is_letters(table, name) or not table.holds_numbers(name):
        if _is_letters(table, name) or _check_symbols(table, name):
            note(f"{name!r} holds text, so its family is categorical")
        return Choice("categorical")
    values = table.numbers(name)
    are_counts = ((values >= 0) & (values == values.floor())).all()
    hint = f"; if they are counts, try {name}:poisson" * are_counts
    note(f"{name!r} holds numbers, so its family is gaussian{hint}")
    return Choice("gaussian")


def _check_symbols(table: Table, name: str) -> int:
    """Refuse text that is unlikely to be symbols, and count the rows that have any."""
    symbols = table.words(name).drop_nulls()
    _refuse_whole_lines(table, symbols)
    if len(symbols) > FEW_SYMBOLS and symbols.is_unique().all():
        raise ValueError(
            f"column {name!r} holds text such as {symbols[0]!r:.40} that never repeats, so there "
            "is nothing to learn from it; name a column of numbers or symbols with --observed"
        )
    top = symbols.head(_SAMPLE)
    amounts = top.filter(top.str.contains(r"^\P{L}*\d") & top.str.contains(r"\D"))
    if 2 * len(amounts) > len(top) and amounts.n_unique() > min(FEW_SYMBOLS, len(top) / 2):
        raise ValueError(
            f"column {name!r} holds values such as {amounts[0]!r:.40} that cannot be read as "
            f"numbers; write them plainly, or for symbols give --observed {name}:categorical"
        )
    return len(symbols)
