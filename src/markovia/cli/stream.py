"""`markovia stream`."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context

from markovia.cli import options, output, terminal

Rows = Annotated[Path, Argument(metavar="[FILE]", help="Delimited text; - for standard input.")]
JsonLines = Annotated[bool, options.flag("--json", "Print a JSON object for each row.")]

_LONGEST_LINE = 2**24


def stream(
    context: Context,
    model: options.Model,
    file: Rows = Path("-"),
    as_json: JsonLines = False,
    observed: options.Observed = None,
    by: options.By = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
) -> None:
    """Answer each row as it arrives with the probability of every state so far.

    The first line may name the columns. Otherwise they are the model's, then its covariates.

    ```
    tail -f counts.log | markovia stream model.json
    ```
    """
    from markovia.cli.data import open_model
    from markovia.cli.follower import Follower

    output.check(None, file, model)
    follower = Follower(*open_model({**context.params, "files": [file]}), observed, as_json=as_json)
    is_piped = str(file) == "-"
    if is_piped and sys.stdin.isatty():
        terminal.note("type one row on each line, and Ctrl-D to end")
    with nullcontext(sys.stdin.buffer) if is_piped else file.open("rb") as source:
        for lines in _arrivals(source):
            follower.take(lines)


def _arrivals(source: Any) -> Iterator[list[str]]:
    """All the whole lines that have come, without waiting for more."""
    rest = b""
    while block := source.read1(2**20):
        whole, end, rest = (rest + block).rpartition(b"\n")
        if len(rest) > _LONGEST_LINE:
            raise ValueError("a line is longer than 16 MiB; end each row with a line break")
        if end:
            yield _decoded(whole)
    if rest:
        yield _decoded(rest)


def _decoded(block: bytes) -> list[str]:
    try:
        return [line.rstrip("\r") for line in block.decode("utf-8-sig").split("\n")]
    except UnicodeDecodeError:
        remedy = "convert it, or use 'markovia decode --method filter' for a whole file"
        raise ValueError(f"the stream is not text in UTF-8; {remedy}") from None
