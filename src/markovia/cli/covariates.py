"""Which covariates are numbers and which are text, and their values in a file or an option."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from enum import IntEnum
from typing import Any

import numpy as np
import polars as pl

import markovia as mk
from markovia.cli import columns
from markovia.cli.tables.table import Table
from markovia.cli.terminal import note
from markovia.formulas import Design
from markovia.formulas.parsing import parse
from markovia.sequences.covariates import decoded, level_of
from markovia.sequences.layout import as_number
from markovia.storage import to_document

_WITH_LEVELS = ("C", "factor", "re")
_LARGEST_WHOLE = 2**53  # above it, different ids may round to one double


class Kind(IntEnum):
    """How a covariate's cells are read. Where its uses differ, the greatest kind holds."""

    EITHER = 0  # numbers if most are, and else text
    LABELS = 1  # numbers if all are, so that 7 and 7.0 are one level, and else text
    NUMBERS = 2
    TEXT = 3


Kinds = Mapping[str, Kind]


def of_formulas(formulas: Iterable[str]) -> dict[str, Kind]:
    """The covariates that these name, each with the kind that its uses call for."""
    kinds = dict[str, Kind]()
    for formula in formulas:
        for name, kind in _uses(formula):
            kinds[name] = max(kind, kinds.get(name, kind))
    return kinds


def of_model(model: mk.HMM) -> dict[str, Kind]:
    """A model's covariates, to be read as they were for its fit whatever the new cells are like."""
    if not model.covariates:
        return {}
    designs = [*_designs(to_document(model))]
    kinds = of_formulas(design.formula for design in designs)
    for name, levels in (pair for design in designs for pair in design.levels.items()):
        are_numbers = all(_is_number(level) for level in levels)
        kinds[name] = max(kinds[name], Kind.LABELS if are_numbers else Kind.TEXT)
    return {name: kinds.get(name) or Kind.NUMBERS for name in map(str, model.covariates)}


def read(table: Table, kinds: Kinds) -> list[pl.Series]:
    """These columns, none of whose values is missing."""
    found = [_column(table, name, kind) for name, kind in kinds.items()]
    for column in found:
        if column.has_nulls():
            table.refuse(column.name, column.is_null(), "a covariate needs one, so fill it in")
    return found


def held(model: mk.HMM, pairs: Iterable[str] | None, count: int) -> dict[str, Any]:
    """What `--covariate NAME=VALUE` gives: one value, or a list with one for each of some rows."""
    kinds, values = of_model(model), dict[str, Any]()
    for pair in pairs or ():
        names = [name for name in kinds if pair.startswith(f"{name}=")]
        if not names:
            known = ", ".join(map(repr, kinds)) or "it has none"
            raise ValueError(
                f"--covariate is {pair!r}; give NAME=VALUE for a covariate of the model ({known})"
            )
        name = max(names, key=len)
        text = pair[len(name) + 1 :]
        pieces = text.split(",") if text.count(",") == count - 1 else [text]
        own = [piece if kinds[name] == Kind.TEXT else as_number(piece) for piece in pieces]
        if kinds[name] == Kind.NUMBERS and str in map(type, own):
            remedy = f"give a number, or {count:,} with commas between them, one for each row"
            raise ValueError(f"--covariate is {pair!r:.60}; {remedy}")
        values[name] = own if len(own) > 1 else own[0]
    return values


def require(model: mk.HMM, given: Collection[Hashable]) -> None:
    """Refuse to go on without a value for each of the model's covariates."""
    absent = {name: kind for name, kind in of_model(model).items() if name not in given}
    if absent:
        values = {
            name: "NUMBER" if own == Kind.NUMBERS else "VALUE" for name, own in absent.items()
        }
        remedy = " ".join(f"--covariate {name}={value}" for name, value in values.items())
        raise ValueError(f"the model depends on {', '.join(map(repr, absent))}; add {remedy}")


def to_come(model: mk.HMM, rows: mk.Sequences, values: dict[str, Any]) -> Any:
    """The covariates of a forecast: these values, and each sequence's own for what never varies."""
    if rows.covariates is None or not rows.covariate_names:
        return None
    lasts = rows.covariates[rows.bounds[1:] - 1]
    is_constant = (rows.covariates == lasts.repeat(rows.lengths, 0)).all(0)
    read_later = {*(model._transition.covariates or ()), *(model._emission.covariates or ())}
    if isinstance(model.transition, mk.ContinuousTransition):  # rates keep the last row's values
        read_later = {*(model._emission.covariates or ())}
    own, table = dict[Hashable, np.ndarray](), decoded(lasts, rows.covariate_levels)
    for place, name in enumerate(rows.covariate_names):
        if name not in values and (is_constant[place] or name not in read_later):
            own[name] = table[:, place]
            if name in read_later:
                note(f"{name!r} never changes within a sequence, so each keeps its own value")
    require(model, [*values, *own])
    if not own:
        return values
    each = [values | dict(zip(own, row, strict=True)) for row in zip(*own.values(), strict=True)]
    return each if len(each) > 1 else each[0]


def _uses(formula: str) -> Iterator[tuple[str, Kind]]:
    """Each mention of a column, and what it must be there."""
    parsed = parse(formula)
    roots = [(offset, Kind.NUMBERS) for offset in parsed.offsets]
    for factor in (factor for term in parsed.terms for factor in term.factors):
        kind = Kind.LABELS if factor.kind in _WITH_LEVELS else Kind.NUMBERS
        roots.append((factor.expression, Kind.EITHER if factor.kind == "plain" else kind))
    yield from ((name, Kind.EITHER) for name in parsed.covariates)
    for root, kind in roots:
        if root.function == "column":
            yield str(root.value), kind
        for part in root.parts():
            kind = Kind.LABELS if part.function in ("Eq", "NotEq") else Kind.NUMBERS
            yield from (
                (str(own.value), kind) for own in part.arguments if own.function == "column"
            )


def _designs(entry: object) -> Iterator[Design]:
    """All that a model's document holds, in whichever of its parts."""
    if isinstance(entry, dict) and {"formula", "factors"} <= entry.keys():
        yield Design.from_dict(entry)
    elif isinstance(entry, dict | list):
        for inner in entry.values() if isinstance(entry, dict) else entry:
            yield from _designs(inner)


def _is_number(level: str) -> bool:
    """Whether reading a level as a number gives that level back."""
    number = as_number(level)
    return isinstance(number, float) and np.isfinite(number) and level_of(number) == level


def _column(table: Table, name: str, kind: Kind) -> pl.Series:
    if kind == Kind.NUMBERS or (kind == Kind.EITHER and table.holds_numbers(name)):
        return table.numbers(name)
    if kind == Kind.LABELS and columns.holds_only_numbers(table, name):
        numbers = table.numbers(name)
        if (numbers.abs() < _LARGEST_WHOLE).all():
            return numbers
    words = columns.words(table, name)
    if kind == Kind.EITHER and (count := words.drop_nulls().n_unique()):
        hint = f"; for numbers, write I({name})" * words.str.contains(r"^\d+$").all()
        note(f"{name!r} holds text, so it is a factor with {count:,} levels{hint}")
    return words
