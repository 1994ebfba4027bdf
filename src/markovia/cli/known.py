"""The column of `--known-states`, in the form that the library takes."""

from collections.abc import Hashable, Iterable, Mapping

import markovia as mk
from markovia.cli import columns, output
from markovia.cli.tables.table import Table
from markovia.sequences.covariates import level_of
from markovia.sequences.layout import as_number

_OR = "|"


def of_model(table: Table, column: str | None, model: mk.HMM) -> list[Hashable] | None:
    """For each row, one of the model's states or groups, a set of them, or None."""
    return among(table, column, [*model.group_names, *model.states])


def among(table: Table, column: str | None, names: Iterable[Hashable]) -> list[Hashable] | None:
    """For each row, one of these names, a set of them, or None."""
    if column is None:
        return None
    cells, spelled = columns.words(table, column), spellings(names)
    meanings: dict[str | None, Hashable] = {None: None}
    for cell in cells.drop_nulls().unique(maintain_order=True):
        found = [meaning(own, spelled) for own in ([cell] if cell in spelled else cell.split(_OR))]
        if None in found:
            choices = ", ".join(map(repr, [*spelled][:20])) + ", ..." * (len(spelled) > 20)
            remedy = f"give one of {choices}, or several with {_OR} between them, or leave it empty"
            table.refuse(column, cells == cell, remedy)
        meanings[cell] = frozenset(found) if len(found) > 1 else found[0]
    return [*map(meanings.__getitem__, cells.to_list())]


def meaning(text: str, spelled: Mapping[str, Hashable]) -> Hashable | None:
    """The name that a text stands for, if any. 1.0 stands for 1."""
    return spelled.get(text, spelled.get(level_of(as_number(text.strip()))))


def spellings(names: Iterable[Hashable]) -> dict[str, Hashable]:
    """Names by the text that the output has for them."""
    return {output.spelled(name): name for name in names}
