"""The files of a command, and what its options say about them."""

import glob
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from markovia.cli.tables.conventions import is_tagged_text
from markovia.cli.tables.fasta import Letters
from markovia.cli.tables.names import is_pattern, loosely
from markovia.cli.tables.options import OPTIONS, Reading, check_option
from markovia.cli.tables.reading import read_tables
from markovia.cli.tables.stack import Stack
from markovia.cli.tables.table import Table
from markovia.cli.terminal import note
from markovia.sequences.layout import step_size

BLOCK_NAMES = ("sentence", "block")  # `--by` takes either for the rows between blank lines


@dataclass(frozen=True)
class Source:
    """The files of a command, and what its options say about them."""

    paths: tuple[Path, ...]
    by: tuple[str, ...] | None  # None leaves it to the file's format
    time: tuple[str, ...]
    step: str | None
    reading: Reading
    device: str = "cpu"
    inherited: frozenset[str] = frozenset()  # those of by, time and step that came from a model
    is_continuous: bool = False  # whether the model reads the times, which may then be tied
    unit: str | None = None  # of its rates

    @classmethod
    def of(cls, options: Mapping[str, Any], layout: Mapping[str, Any] | None = None) -> Self:
        """From a command's arguments, by name. A model's layout supplies those not given."""
        layout = dict(layout or {})
        if options.get("time"):
            layout.pop("step", None)
        inherited = {n for n in ("by", "time", "step") if n in layout and _is_unset(options, n)}
        order: dict[str, Any] = {**options, **{name: layout[name] for name in inherited}}
        is_by_given = "by" in inherited or options["by"]
        return cls(
            paths=paths_of(options["files"]),
            by=_names(order["by"]) if is_by_given else None,
            time=_names(order.get("time")),
            step=order.get("step") or None,
            reading=_reading(options, layout.get("reading", {})),
            device=options.get("device", "cpu"),
            inherited=frozenset(inherited),
        )

    def in_continuous_time(self, unit: str | None) -> Self:
        """The same files, for a model that reads the time of each row."""
        if not self.time:
            raise ValueError("in continuous time every row needs its time; name them with --time")
        if self.step:
            raise ValueError("in continuous time rows need no even spacing; leave out --step")
        return replace(self, is_continuous=True, unit=unit, inherited=self.inherited - {"time"})

    @property
    def layout(self) -> dict[str, Any]:
        """The options that a model's file keeps."""
        time = self.time[0] if len(self.time) == 1 else list(self.time)
        kept = {"time": time, "step": self.step, "reading": self.reading.given}
        grouping = {} if self.by is None else {"by": list(self.by)}
        return grouping | {name: value for name, value in kept.items() if value}

    @property
    def step_size(self) -> float | str | None:
        """The step as `Sequences.from_frame` takes it."""
        return step_size(self.step)

    def read(self, columns: Iterable[str]) -> tuple[Self, Table]:
        """The table that has these columns, and the options as they apply to it."""
        times = [piece for name in self.time for piece in (name, *name.split(","))]
        table = read_tables(self.paths, [*columns, *(self.by or ()), *times], self.reading)
        return self.suited_to(table)

    def suited_to(self, table: Table) -> tuple[Self, Table]:
        """Drop the options inherited from a model whose columns the table lacks.

        The table gains a column for the rows between blank lines, if `--by` asks for them.
        """
        by, step = self.by, self.step
        time = _names(p for n in self.time for p in ([n] if table.has(n) else n.split(",")))
        for name in by or ():
            if name in BLOCK_NAMES and not table.has(name) and table.blocks is not None:
                table = table.with_blocks(name)
        if "by" in self.inherited and (absent := [n for n in by or () if not table.has(n)]):
            note(f"there is no column {absent[0]!r} as in the fit, so the rows are one sequence")
            by = None
        if "time" in self.inherited and (absent := [n for n in time if not table.has(n)]):
            note(f"there is no column {absent[0]!r} as in the fit, so the rows keep their order")
            time, step = (), None
        return replace(self, by=by, time=time, step=step), table

    def in_sentences(self, table: Table, *, has_words: bool, tags: bool) -> tuple[Self, Table]:
        """Split a text into sentences at blank lines. In any other table they are skipped.

        `has_words` says that all observed columns are text, and `tags` that the model is a tagger.
        """
        if table.blocks is None or set(self.by or ()) & set(BLOCK_NAMES):
            return self, table
        name, count = BLOCK_NAMES[0], table.blocks[-1]
        is_open = self.by is None and not self.time and not table.has(name) and count < len(table)
        if is_open and has_words and (tags or is_tagged_text(table)):
            note(f"blank lines part {count:,} sentences; --by '' makes them one sequence")
            return replace(self, by=(name,)), table.with_blocks(name)
        for part in parts_of(table):
            if part.blocks is not None:
                place = f"{part.source}, above {part.place(part.blocks.search_sorted(2))}"
                hint = "; if they part sequences, add --by block" * is_open
                note(f"{place}: skipped an empty row, and any others like it{hint}")
        return self, table

    def ids(self, table: Table) -> list[str]:
        """The columns that tell the sequences apart."""
        own = [*map(table.find, self.by or ())]
        if self.by is None or (isinstance(table, Letters) and not own):
            own = list(table.ids)
        if isinstance(table, Stack) and not self.reading.join:
            own = [table.file_column, *own]
        return list(dict.fromkeys(own))

    def spare(self, table: Table, taken: Iterable[str]) -> list[str]:
        """The columns that neither an option nor the file's format has claimed."""
        named = map(table.find, [*taken, *(self.by or ()), *self.time])
        claimed = {*named, *table.ids, *table.places}
        return [name for name in table.names if name not in claimed]

    def expand(self, table: Table, names: Iterable[str], taken: Sequence[str] = ()) -> list[str]:
        """The names, with each pattern such as mark_* replaced by the spare columns it fits."""
        columns = []
        for name in names:
            if (found := table.expand(name)) != [name]:
                spare = set(self.spare(table, taken))
                if not (found := [own for own in found if own in spare]):
                    problem = f"other options have taken every column like {name!r}"
                    raise ValueError(f"{problem}; name another")
            columns += found
        return columns


def paths_of(files: Iterable[str | Path]) -> tuple[Path, ...]:
    """The files, with any patterns that the shell has not expanded."""
    paths = list[Path]()
    for file in map(str, files):
        is_literal = Path(file).exists() or not is_pattern(file)
        matches = [] if is_literal else sorted(glob.glob(file))  # noqa: PTH207
        paths += map(Path, matches or [file])
    if len({path.resolve() for path in paths}) < len(paths):
        twice = next(p for i, p in enumerate(paths) if p.resolve() in map(Path.resolve, paths[:i]))
        raise ValueError(f"{twice} is named twice; leave one out")
    return tuple(paths)


def parts_of(table: Table) -> Iterable[Table]:
    """The table of each file."""
    return table.parts if isinstance(table, Stack) else [table]


def check_order(source: Source, table: Table) -> None:
    """Remark on a file that seems to have its newest row first, unless `--time` sorts it."""
    if source.time or isinstance(table, Letters):
        return
    first = next(iter(parts_of(table)))
    top = replace(first, cells=first.cells.head(50), reading=Reading())
    for name in top.names[:10]:
        with suppress(ValueError):
            times = top.times(name)
            is_time = times.dtype.is_temporal() or loosely(name) in ("year", "time", "t", "date")
            if is_time and len(times) > 2 and (times.slice(1) < times.head(-1)).all():
                note(f"column {name!r} runs backwards; to put the oldest first, add --time {name}")


def _is_unset(options: Mapping[str, Any], name: str) -> bool:
    """Whether the command has this option, and it was not given."""
    return name in options and options[name] in (None, (), [])


def _names(given: str | Iterable[str] | None) -> tuple[str, ...]:
    return tuple(filter(None, [given] if isinstance(given, str) else given or ()))


def _reading(options: Mapping[str, Any], remembered: Mapping[str, Any]) -> Reading:
    """The given options over a model's saved ones: "" clears one, and `--missing` adds to it."""
    kept = {name: value for name, value in remembered.items() if _is_unset(options, name)}
    given = {name: options[name] for name in OPTIONS if options.get(name) not in (None, "", ())}
    missing = [*given.pop("missing", ())]
    missing = missing if "" in missing else [*remembered.get("missing", ()), *missing]
    for name, value in given.items():
        check_option(name, value, f"--{name}")
    settings: dict[str, Any] = kept | given | {"missing": _names(dict.fromkeys(missing))}
    return Reading(**settings, remembered=frozenset(kept), note=note)
