"""Lines that each hold a JSON object, as a table."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from markovia.cli.tables.names import count_matches, inert
from markovia.cli.tables.options import Reading
from markovia.cli.tables.table import Table

# Numbers stay as they were typed, so that a long id keeps its digits.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def is_object(line: str) -> bool:
    """Whether a line starts as a JSON object does."""
    return bool(re.match(r'\s*\{\s*"', line))


def as_table(
    source: str,
    lines: Sequence[str],
    first: int,
    keys: Sequence[str],
    needed: Collection[str],
    reading: Reading,
) -> Table:
    """A row for each line that is not blank. The lines are numbered from `first`.

    The columns are the `keys`, or else those of the first object. Each object must have those of
    them that are `needed`, which are all if none is named.
    """
    objects = {
        number: _decode(f"{source}, line {number}", line)
        for number, line in enumerate(lines, first)
        if line.strip()
    }
    keys = keys or [*next(iter(objects.values()), ())]
    required = {key for key in keys if not needed or count_matches([key], needed)}
    for number, fields in objects.items():
        if absent := required - fields.keys():
            remedy = "give it, as null if it is missing"
            raise ValueError(f"{source}, line {number} has no {min(absent)!r}; {remedy}")
    cells = pl.DataFrame(
        pl.Series(inert(key), [_text(fields.get(key)) for fields in objects.values()], pl.String)
        for key in keys
    )
    numbers = pl.Series(list(objects), dtype=pl.Int64)
    return Table(source, cells, numbers, replace(reading, decimal="point"))


def _decode(place: str, line: str) -> dict[str, object]:
    try:
        fields = _DECODER.decode(line)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or not fields:
        example = '{"count": 12}'
        raise ValueError(f"{place} is {line!r:.60}; give one whole JSON object, such as {example}")
    return fields


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value or None
    return json.dumps(value)
