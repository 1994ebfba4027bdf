"""Where results go."""

import json
import math
import sys
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from markovia.files.atomic import replacing
from markovia.model import HMM

if TYPE_CHECKING:
    import polars as pl

_BINARY = (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".pdf", ".png", ".docx")


def check(target: Path | None, *others: Path | None, suffix: str = ".csv") -> None:
    """Refuse, before any work is done, a path that cannot or should not be written.

    `suffix` is the usual one for what will be written there.
    """
    if target is None or str(target) == "-":
        return
    for other in filter(None, others):
        exist = target.is_file() and other.is_file()
        if target.samefile(other) if exist else target.resolve() == other.resolve():
            raise ValueError(f"writing {target} would replace {other}; choose another name")
    if target.is_dir():
        raise ValueError(f"{target} is a folder; give the name of a file")
    if not target.resolve().parent.is_dir():
        raise ValueError(f"there is no folder {target.parent} to write into; create it first")
    if target.suffix.lower() in _BINARY:
        raise ValueError(f"results are plain text, so {target} would not open; name it {suffix}")


@contextmanager
def opened(target: Path | None) -> Iterator[TextIO]:
    """Standard output, or a file that appears only once it is whole."""
    if target is None or str(target) == "-":
        yield sys.stdout
    else:
        with replacing(target) as file:
            yield file


def write_json(document: dict[str, Any], target: Path | None = None) -> None:
    """One object on one line."""
    text = json.dumps(document, allow_nan=False)
    with opened(target) as file:
        print(text, file=file, flush=True)


def write_rows(frame: "pl.DataFrame", target: Path | None, as_json: bool, **totals: float) -> None:
    """A table as CSV, or as a JSON object of its rows and the totals."""
    from markovia.files.writing import write_table

    suffix = target.suffix.lower() if target else ""
    if as_json or suffix == ".json":
        summary = {name: value if math.isfinite(value) else None for name, value in totals.items()}
        write_json(summary | {"rows": json.loads(frame.write_json())}, target)
        return
    with opened(target) as file:
        write_table(frame, file, separator="\t" if suffix == ".tsv" else ",")


def state_column(model: HMM, states: np.ndarray) -> "pl.Series":
    """States by name."""
    import polars as pl

    are_numbers = all(isinstance(name, int) for name in model.states)
    return pl.Series("state", model.states if are_numbers else [*map(str, model.states)])[states]


def belief_columns(model: HMM, probabilities: np.ndarray) -> list["pl.Series"]:
    """A column for each state's probability."""
    import polars as pl

    pairs = zip(model.states, probabilities.T, strict=True)
    return [pl.Series(f"p_{name}", column) for name, column in pairs]


def beside(given: list["pl.Series"], results: list["pl.Series"]) -> "pl.DataFrame":
    """The input's columns under their own names, then the results, renamed if they clash."""
    import polars as pl

    columns = {column.name: column for column in given}
    for column in results:
        name = column.name
        while name in columns:
            name = f"model_{name}"
        columns[name] = column
    return pl.DataFrame(columns)


def observed_columns(
    names: Sequence[Hashable] | None, values: np.ndarray, suffix: str = ""
) -> list["pl.Series"]:
    """(rows, columns) values under these names, or else under numbered ones."""
    import polars as pl

    names = names or [f"column{number + 1}" for number in range(values.shape[1])]
    columns = (cells.tolist() if cells.dtype == object else cells for cells in values.T)
    pairs = zip(names, columns, strict=True)
    return [pl.Series(f"{name}{suffix}", cells, strict=False) for name, cells in pairs]
