"""What `--observed COL[:FAMILY]` asks for, and what is chosen where it is silent."""

from collections.abc import Iterable, Mapping

import polars as pl

from markovia.cli.families import Choice
from markovia.cli.source import Source
from markovia.cli.terminal import note
from markovia.files.table import Table

_FEW = 25  # symbols that might all differ by chance


def candidates(specifications: Iterable[str]) -> list[str]:
    """Every name that these could mean. A name may itself hold a comma or a colon."""
    pieces = [piece for whole in specifications for piece in (whole, *whole.split(","))]
    return [name for piece in pieces for name in (piece, piece.rpartition(":")[0]) if name]


def only_spare(source: Source, table: Table, taken: Iterable[str]) -> str:
    """Without `--observed`, the one column that no other option names."""
    if len(spare := source.spare(table, taken)) != 1:
        present = f"{table.source} has {table.listing}"
        raise ValueError(f"say which column to model with --observed; {present}")
    return spare[0]


def choose(table: Table, specifications: Iterable[str], default: str | None) -> dict[str, Choice]:
    """A family for each column: its own, or else `default`, or else one that suits its cells."""

    def parted(text: str) -> tuple[str, str | None]:
        name, _, family = text.rpartition(":")
        return (name, family) if name and not table.has(text) else (text, default)

    choices: dict[str, Choice] = {}
    for whole in specifications:
        for text in [whole] if table.has(parted(whole)[0]) else whole.split(","):
            name, family = parted(text.strip())
            if table.find(name) in map(table.find, choices):
                raise ValueError(f"--observed names {name!r} twice; leave one out")
            choices[name] = Choice.of(family) if family else _suited(table, name)
    return choices


def read(table: Table, choices: Mapping[str, Choice]) -> list[pl.Series]:
    """The columns, as their families take them."""
    columns = [
        words(table, name)
        if choice.takes_words and (choice.name == "words" or not _holds_only_numbers(table, name))
        else table.numbers(name)
        for name, choice in choices.items()
    ]
    for column in columns:
        if not column.count():
            raise ValueError(f"{table.source} has no values in column {column.name!r}; use another")
    return columns


def words(table: Table, name: str) -> pl.Series:
    """A column of symbols, with a remark if one of them could have meant a missing value."""
    column = table.words(name)
    distinct = column.unique(maintain_order=True).cast(str)
    doubtful = distinct.filter(distinct.is_in(["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"]))
    if len(doubtful):
        word = doubtful[0]
        note(f"column {name!r}: {word} counts as a word; if it means none, add --missing {word}")
    return column


def _holds_only_numbers(table: Table, name: str) -> bool:
    """A symbol such as "5+" among numbers makes words of them all."""
    try:
        return table.holds_numbers(name) and bool(table.numbers(name).count())
    except ValueError:
        return False


def _suited(table: Table, name: str) -> Choice:
    if table.is_fasta or not table.holds_numbers(name):
        words = table.words(name).drop_nulls()
        if len(words) > _FEW and words.is_unique().all():
            raise ValueError(
                f"column {name!r} holds text such as {words[0]!r:.40} that never repeats, so there "
                "is nothing to learn from it; name a column of numbers or symbols with --observed"
            )
        if len(words):
            note(f"{name!r} holds text, so its family is categorical")
        return Choice("categorical")
    values = table.numbers(name)
    are_counts = ((values >= 0) & (values == values.floor())).all()
    hint = f"; if they are counts, try {name}:poisson" * are_counts
    note(f"{name!r} holds numbers, so its family is gaussian{hint}")
    return Choice("gaussian")
