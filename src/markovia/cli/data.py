"""From a file and the options about it to `Sequences`."""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import polars as pl

import markovia as mk
from markovia.cli.terminal import note
from markovia.files import fasta
from markovia.files.names import loosely
from markovia.files.reading import read_table
from markovia.files.table import Reading, Table

_BY, _TIME = "\0by", "\0time"  # names that no column of a file has


@dataclass(frozen=True)
class Source:
    """A file, and what the options say about it."""

    path: Path
    by: tuple[str, ...]
    time: str | None
    step: str | None
    reading: Reading
    device: str = "cpu"
    inherited: frozenset[str] = frozenset()  # the options that came from a model's file

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From a verb's arguments, by name."""
        hints = {name: options.get(name) for name in ("sheet", "encoding", "decimal", "dates")}
        reading = Reading(**hints, missing=tuple(options.get("missing") or ()), note=note)
        by = tuple(name for name in options["by"] or () if name)
        path = Path(options.get("file", "-"))
        time, step = options.get("time") or None, options.get("step") or None
        return cls(path, by, time, step, reading, options.get("device", "cpu"))

    @property
    def layout(self) -> dict[str, Any]:
        """The options that put the rows in order, which a model's file keeps."""
        return {name: value for name in ("by", "time", "step") if (value := getattr(self, name))}

    def read(self, columns: Iterable[str]) -> Table:
        """The table that has these columns."""
        wanted = [*columns, *self.by, *filter(None, [self.time])]
        return read_table(self.path, wanted, self.reading)

    def suited_to(self, table: Table) -> Self:
        """Without the inherited options whose columns this table lacks."""
        present, source = set(map(loosely, table.cells.columns)), self
        if "by" in self.inherited and not present >= set(map(loosely, self.by)):
            note(f"there is no column {self.by[0]!r} as in the fit, so the rows are one sequence")
            source = replace(source, by=())
        if "time" in self.inherited and self.time and loosely(self.time) not in present:
            note(f"there is no column {self.time!r} as in the fit, so the rows keep their order")
            source = replace(source, time=None, step=None)
        return source

    def ids(self, table: Table) -> list[str]:
        """The columns that tell the sequences apart."""
        return [*map(table.find, self.by)] or [fasta.RECORD] * table.is_fasta

    def spare(self, table: Table, taken: Iterable[str]) -> list[str]:
        """The columns that no option has claimed."""
        claimed = {*map(table.find, [*taken, *self.by, *filter(None, [self.time])])}
        names = [fasta.SYMBOL] if table.is_fasta else table.cells.columns
        return [name for name in names if name not in claimed]


class Rows(mk.Sequences):
    """Sequences whose errors name a place in the file."""

    origin: Table
    times: pl.Series | None
    offset = 0  # where `values` starts among those of the whole file
    whole: "Rows | None" = None

    def sequence(self, number: int) -> Self:
        """One sequence, gaps included."""
        start, stop = self.bounds[number : number + 2].tolist()
        return self.excerpt([(start, stop)])._with(whole=self, offset=start)

    def place(self, row: int, *, name_sequence: bool = True) -> str:
        if self.whole is not None:
            return self.whole.place(self.offset + row)
        if self.positions is not None:
            if not (found := self.positions == row).any():
                return "a gap in time"
            row = int(found.argmax())
        return f"{self.origin.place(row)} of {self.origin.source}"


def gather(
    source: Source, table: Table, observed: list[pl.Series], covariates: Sequence[Hashable] = ()
) -> Rows:
    """Group and order the rows."""
    frame = pl.DataFrame(observed).with_columns(covariates_in(table, covariates))
    keys = key_of(table, source.ids(table))
    frame = frame if keys is None else frame.with_columns(keys.alias(_BY))
    times = table.times(source.time) if source.time else None
    if source.time and times is not None:
        frame = frame.with_columns(times.alias(_TIME))
        moments = pl.struct([_TIME] if keys is None else [_BY, _TIME])
        if (repeats := ~frame.select(moments.is_first_distinct()).to_series()).any():
            remedy = "an earlier row has that time too, so drop one, or part them with --by"
            table.refuse(source.time, repeats, remedy)
    elif source.step:
        raise ValueError("--step needs --time; name the column of times")
    names = [column.name for column in observed]
    try:
        rows = Rows.from_frame(
            frame,
            names if len(names) > 1 else names[0],
            by=None if keys is None else _BY,
            time=None if times is None else _TIME,
            step=source.step and _as_number(source.step),
            covariates=list(covariates) or None,
        )
    except ValueError as error:
        raise ValueError(str(error).replace(repr(_TIME), repr(source.time))) from None
    return rows._with(origin=table, times=times).to(source.device)


def covariates_in(table: Table, names: Iterable[Hashable]) -> list[pl.Series]:
    """These columns as numbers, none of them missing."""
    columns = [table.numbers(str(name)) for name in names]
    for column in columns:
        if column.has_nulls():
            table.refuse(column.name, column.is_null(), "a covariate needs one, so fill it in")
    return columns


def key_of(table: Table, ids: list[str]) -> pl.Series | None:
    """For each row, the first row of its sequence."""
    if not ids:
        return None
    frame = pl.DataFrame(table.words(name) for name in ids)
    for column in frame:
        if column.has_nulls():
            table.refuse(column.name, column.is_null(), "every row needs an id, so fill it in")
    return frame.with_row_index(_BY).select(pl.first(_BY).over(pl.exclude(_BY))).to_series()


def ids_of(source: Source, rows: Rows) -> list[pl.Series]:
    """The id columns, with a row for each sequence."""
    return [
        rows.origin.cells[name].gather(pl.Series(rows.keys)) for name in source.ids(rows.origin)
    ]


def held_at(model: mk.HMM, pairs: Iterable[str] | None) -> dict[str, float] | None:
    """The covariates that `--covariate NAME=VALUE` gives, which must be those of the model."""
    held = {}
    for pair in pairs or ():
        name, _, value = pair.rpartition("=")
        if name not in model.covariates or isinstance(number := _as_number(value), str):
            known = ", ".join(map(repr, model.covariates)) or "it has none"
            raise ValueError(
                f"--covariate is {pair!r}; give NAME=NUMBER for a covariate of the model ({known})"
            )
        held[name] = number
    for needed in model.covariates:
        if needed not in held:
            raise ValueError(f"the model depends on {needed!r}; add --covariate {needed}=NUMBER")
    return held or None


def words(table: Table, name: str) -> pl.Series:
    """A column of symbols, with a remark if one of them could have meant a missing value."""
    column = table.words(name)
    doubtful = column.filter(column.is_in(["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"]))
    if len(doubtful):
        word = doubtful[0]
        note(f"column {name!r}: {word} counts as a word; if it means none, add --missing {word}")
    return column


def open_model(options: Mapping[str, Any]) -> tuple[mk.HMM, Source]:
    """The model, and the file ordered as it was for the fit, unless the options say otherwise."""
    path = Path(options["model"])
    model = mk.load(path)
    layout = json.loads(path.read_text("utf-8-sig")).get("layout", {}) if path.is_file() else {}
    if options.get("time") is not None:
        layout.pop("step", None)
    kept = {name: v for name, v in layout.items() if options.get(name, "") in (None, (), [])}
    return model, replace(Source.of({**options, **kept}), inherited=frozenset(kept))


def load(options: Mapping[str, Any]) -> tuple[mk.HMM, Source, Rows]:
    """A saved model, and a file's rows in the form that it takes."""
    model, source = open_model(options)
    names = options["observed"] or [*map(str, model.columns or ())]
    table = source.read([*names, *map(str, model.covariates)])
    source = source.suited_to(table)
    if not names or table.is_fasta:
        names = source.spare(table, map(str, model.covariates))
    columns = observed_by(model, table, names)
    for column in columns:
        if not column.count():
            note(f"column {column.name!r} has no values")
    check_order(source, table)
    return model, source, gather(source, table, columns, model.covariates)


def check_order(source: Source, table: Table) -> None:
    """Remark on a file that seems to have its newest row first, unless `--time` sorts it."""
    if source.time or table.is_fasta:
        return
    top = replace(table, cells=table.cells.head(50), reading=Reading())
    for name in top.cells.columns[:10]:
        with suppress(ValueError):
            times = top.times(name)
            is_time = times.dtype.is_temporal() or loosely(name) in ("year", "time", "t", "date")
            if is_time and len(times) > 2 and (times.slice(1) < times.head(-1)).all():
                note(f"column {name!r} runs backwards; to put the oldest first, add --time {name}")


def takes_words(emission: Any) -> bool:
    """Whether an emission's values are text."""
    return any(isinstance(symbol, str) for symbol in getattr(emission, "symbols", None) or ())


def observed_by(model: mk.HMM, table: Table, names: Sequence[str]) -> list[pl.Series]:
    """These columns under the model's names, as words where it has words and else as numbers."""
    own = model.columns or names
    if len(own) != len(names):
        expected = ", ".join(map(repr, own))
        raise ValueError(f"the model takes {expected}; give --observed once for each")
    parts = getattr(model.emission, "parts", {})
    columns = []
    for position, (name, title) in enumerate(zip(names, own, strict=True)):
        part = parts.get(title, parts.get(position, model.emission))
        column = table.words(name) if takes_words(part) else table.numbers(name)
        columns.append(column.alias(str(title)))
    return columns


def _as_number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
