"""Where results go."""

import json
import math
import os
import stat
import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from markovia.atomic import descriptor_of, replacing
from markovia.model import HMM

if TYPE_CHECKING:
    import polars as pl

_BINARY = (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".pdf", ".png", ".docx")


def check(target: Path | None, *inputs: str | Path, suffix: str = ".csv") -> None:
    """Refuse, before any work is done, a path that cannot or should not be written.

    `suffix` is the usual one for what will be written there.
    """
    from markovia.cli.source import paths_of

    written = _regular_file(target, sys.stdout)
    for path in (path for given in inputs for path in paths_of([given])):
        if written and written == _regular_file(path, sys.stdin):
            name = "to standard output" if is_standard_output(target) else target
            other = "the file on standard input" if str(path) == "-" else path
            raise ValueError(f"writing {name} would replace {other}; choose another name")
    if target is None or is_standard_output(target):
        return
    if target.is_dir():
        raise ValueError(f"{target} is a folder; give the name of a file")
    if not target.resolve().parent.is_dir():
        raise ValueError(f"there is no folder {target.parent} to write into; create it first")
    if target.suffix.lower() in _BINARY:
        raise ValueError(f"results are plain text, so {target} would not open; name it {suffix}")
    if target.suffix.lower() == ".bed" and suffix != ".bed":
        raise ValueError(f"only decode writes BED, so {target} would not be that; name it {suffix}")


def is_standard_output(target: Path | None) -> bool:
    """Whether there is no path, or one such as "-" or /dev/stdout."""
    return target is None or str(target) == "-" or descriptor_of(target) == 1


def _regular_file(path: Path | None, stream: TextIO) -> tuple[int, int] | None:
    """A regular file's device and inode. None and "-" stand for the file behind `stream`."""
    try:
        status = os.fstat(stream.fileno()) if path is None or str(path) == "-" else path.stat()
    except (OSError, AttributeError):  # there is no such file, or no such stream
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def opened(target: Path | None) -> Iterator[TextIO]:
    """Standard output, or a file that appears only once it is whole."""
    if target is None or is_standard_output(target):
        yield sys.stdout
    else:
        with replacing(target) as file:
            yield file


def write_json(document: dict[str, Any], target: Path | None = None) -> None:
    """One object on one line."""
    text = json.dumps(document, allow_nan=False)
    with opened(target) as file:
        print(text, file=file, flush=True)


def write_rows(
    frames: Iterable["pl.DataFrame"], target: Path | None, as_json: bool, **totals: float
) -> None:
    """The blocks of a table as CSV, or as a JSON object of its rows and the totals."""
    from markovia.cli.tables.writing import write_table

    suffix = target.suffix.lower() if target else ""
    if as_json or suffix == ".json":
        summary = {name: value if math.isfinite(value) else None for name, value in totals.items()}
        rows = [row for frame in frames for row in json.loads(frame.write_json())]
        write_json(summary | {"rows": rows}, target)
        return
    with opened(target) as file:
        for number, frame in enumerate(frames):
            write_table(frame, file, separator="\t" if suffix == ".tsv" else ",", header=not number)


def write_bed(frame: "pl.DataFrame", target: Path | None) -> None:
    """BED has tabs, no header and no quotes, and its readers split a name at any space."""
    import polars as pl

    from markovia.cli.tables.writing import write_table

    frame = frame.with_columns(pl.col(pl.String).str.replace_all(r'[\s"]', "_"))
    with opened(target) as file:
        write_table(frame, file, separator="\t", header=False)


def spelled(name: Hashable) -> str:
    """The name of a state or a group as text. State 2 of cluster 1 is 1_2."""
    return "_".join(map(spelled, name)) if isinstance(name, tuple) else str(name)


def state_column(model: HMM, states: np.ndarray) -> "pl.Series":
    """States by name."""
    return _labels("state", model.states)[states]


def group_column(model: HMM, groups: np.ndarray) -> "pl.Series":
    """Groups, or clusters, by name, from their places in `model.group_names`."""
    return _labels(_group_title(model), model.group_names)[groups]


def path_columns(model: HMM, states: np.ndarray) -> list["pl.Series"]:
    """The states of a path and, if the model has them, their groups."""
    groups = [group_column(model, model._group_numbers[states])] if model.groups else []
    return [state_column(model, states), *groups]


def likeliest_columns(model: HMM, probabilities: np.ndarray) -> list["pl.Series"]:
    """Each row's likeliest state and group. That state need not be in that group."""
    groups = [group_column(model, model.by_group(probabilities).argmax(1))] if model.groups else []
    return [state_column(model, probabilities.argmax(1)), *groups]


def belief_columns(model: HMM, probabilities: np.ndarray) -> list["pl.Series"]:
    """A column for each state's probability, and then for each group's."""
    groups = group_belief_columns(model, model.by_group(probabilities)) if model.groups else []
    return [*_probabilities("p", model.states, probabilities), *groups]


def group_belief_columns(model: HMM, probabilities: np.ndarray) -> list["pl.Series"]:
    """A column for each group's probability, from (rows, groups)."""
    return _probabilities(f"p_{_group_title(model)}", model.group_names, probabilities)


def _group_title(model: HMM) -> str:
    return "cluster" if model._has_clusters else "group"


def _labels(title: str, names: Sequence[Hashable]) -> "pl.Series":
    import polars as pl

    are_numbers = all(isinstance(name, int) for name in names)
    return pl.Series(title, names if are_numbers else [*map(spelled, names)])


def _probabilities(prefix: str, names: Sequence[Hashable], table: np.ndarray) -> list["pl.Series"]:
    import polars as pl

    pairs = zip(names, table.T, strict=True)
    return [pl.Series(f"{prefix}_{spelled(name)}", column) for name, column in pairs]


def score_column(scores: np.ndarray) -> "pl.Series":
    """For each row, log P(row | earlier rows)."""
    import polars as pl

    return pl.Series("log_likelihood", scores)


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
