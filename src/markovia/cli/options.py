"""The arguments and options that several commands share."""

import inspect
import math
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option


def flag(name: str, help: str, **settings: Any) -> Any:
    """An option that takes no value. Typer's help would show it with one, as <bool>."""
    return Option(name, help=help, metavar=" ", **settings)


def rising_numbers(option: str, text: str) -> list[float]:
    """The numbers in a list such as 1,2.5,10."""
    try:
        numbers = [*map(float, text.split(","))]
    except ValueError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)) or numbers != sorted(numbers) or numbers[0] < 0:
        remedy = "give numbers from 0 in increasing order, as in 1,2.5,10"
        raise ValueError(f"--{option} is {text!r:.40}; {remedy}")
    return numbers


def _rows(help: str, metavar: str = "COL") -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="Order of the rows")


def _file(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="Where the file is unclear")


Files = Annotated[
    list[str],
    Argument(
        metavar="FILE",
        help="CSV or other text, xlsx, Parquet, FASTA or FASTQ; - for standard input.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model saved by `markovia fit --output`.")]
Observed = Annotated[
    list[str] | None,
    Option(metavar="COL", help="The columns, in the model's order, if their names differ."),
]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="PATH", help="Write to this CSV, TSV or JSON file."),
]
Json = Annotated[bool, flag("--json", "Print one JSON object.")]
Seed = Annotated[int | None, Option(min=0, metavar="N", help="Seed for the random numbers.")]
Device = Annotated[
    Literal["cpu", "cuda"], Option(metavar="NAME", help="Compute on the cpu, or on a cuda GPU.")
]
Held = Annotated[
    list[str] | None,
    Option(
        "--covariate",
        metavar="NAME=VALUE",
        help="Hold a covariate of the model at a value, or list one for each row, as in 1,2,3.",
    ),
]
Known = Annotated[
    str | None,
    Option(metavar="COL", help="A column that gives the state or group of some rows, or a|b."),
]

By = Annotated[list[str] | None, _rows("Rows with the same value here form one sequence.")]
Time = Annotated[
    list[str] | None, _rows("Sort by these numbers or dates; repeat it to add the time of day.")
]
Step = Annotated[
    str | None, _rows("Time between rows, such as 1, 1d or 15min; gaps count as missing.", "SIZE")
]
Weights = Annotated[
    str | None, _rows("How often each sequence counts; all its rows repeat the number.")
]
Join = Annotated[
    bool | None,
    flag(
        "--join/--no-join",
        "Let a sequence run on from one file to the next.",
        rich_help_panel="Order of the rows",
    ),
]

Sheet = Annotated[str | None, _file("The sheet of a workbook.", "NAME")]
Encoding = Annotated[str | None, _file("The text's encoding, such as cp1252.", "NAME")]
Separator = Annotated[
    str | None, _file("Between cells: a character, or tab, space or none.", "SIGN")
]
Header = Annotated[int | None, _file("The line with the names of the columns; 0 for none.", "N")]
Decimal = Annotated[
    Literal["point", "comma"] | None, _file("The decimal mark: point or comma.", "MARK")
]
Dates = Annotated[
    Literal["day-first", "month-first", "year-first"] | None,
    _file("day-first, month-first or year-first.", "ORDER"),
]
Missing = Annotated[list[str] | None, _file("A value that means missing, such as -999.", "TEXT")]


def _model_options(device: Device = "cpu", observed: Observed = None) -> None: ...


def _file_options(
    by: By = None,
    time: Time = None,
    step: Step = None,
    join: Join = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    separator: Separator = None,
    header: Header = None,
    decimal: Decimal = None,
    dates: Dates = None,
    missing: Missing = None,
) -> None: ...


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of a command that applies a model to files."""
    return _with_options(command, _model_options, _file_options)


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say how files are read."""
    return _with_options(command, _file_options)


def _with_options(command: Callable[..., None], *lists: Callable[..., None]) -> Callable[..., None]:
    """Add those that a command does not declare. It finds them in its context."""
    own = inspect.signature(command).parameters
    listed = (p for each in lists for p in inspect.signature(each).parameters.values())
    added = [parameter for parameter in listed if parameter.name not in own]

    @wraps(command)
    def extended(**arguments: object) -> None:
        command(**{name: arguments[name] for name in own})

    vars(extended)["__signature__"] = inspect.Signature([*own.values(), *added])
    return extended
