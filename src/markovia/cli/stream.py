"""`markovia stream`."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import markovia as mk
from markovia.cli import options, output, terminal

Rows = Annotated[
    Path, Argument(metavar="[FILE]", help="Delimited text or JSON lines; - for standard input.")
]
JsonLines = Annotated[bool, options.flag("--json", "Print a JSON object for each row.")]
State = Annotated[
    Path | None,
    Option(metavar="PATH", help="Keep the beliefs in this JSON file, and resume from it."),
]
SkipBad = Annotated[bool, options.flag("--skip-bad", "Skip and count bad rows, and go on.")]

_LONGEST_LINE = 2**24


def stream(
    context: Context,
    model: options.Model,
    file: Rows = Path("-"),
    as_json: JsonLines = False,
    state: State = None,
    skip_bad: SkipBad = False,
    observed: options.Observed = None,
    by: options.By = None,
    time: Annotated[
        list[str] | None, Option(metavar="COL", help="For a model in continuous time, the times.")
    ] = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
) -> None:
    """Answer each row as it arrives with the probability of every state, and its score.

    The first line may name the columns. Otherwise they are the model's, then its covariates
    and, in continuous time, the time.

    ```
    tail -f counts.log | markovia stream model.json
    markovia stream model.json today.jsonl --state beliefs.json --skip-bad
    ```
    """
    from markovia.cli.beliefs import Beliefs
    from markovia.cli.data import open_model
    from markovia.cli.follower import Follower

    output.check(None, file, model)
    if state:
        output.check(state, file, model, suffix=".json")
        if output.is_standard_output(state) or (state.exists() and not state.is_file()):
            raise ValueError(f"--state is {state}, which cannot be read back; name a file")
    hmm, source = open_model({**context.params, "files": [file]})
    if state and isinstance(hmm.transition, mk.SemiMarkov):
        raise ValueError("--state cannot keep the beliefs of a model with durations; leave it out")
    beliefs = Beliefs.load(state, hmm) if state else Beliefs(hmm)
    follower = Follower(beliefs, source, observed, as_json=as_json, skips_bad=skip_bad)
    is_piped = str(file) == "-"
    if is_piped and sys.stdin.isatty():
        terminal.note("type one row on each line, and Ctrl-D to end")
    with nullcontext(sys.stdin.buffer) if is_piped else file.open("rb") as incoming:
        for lines in _arrivals(incoming, "replace" if skip_bad else "strict"):
            try:
                follower.take(lines)
            except ValueError:  # the rows before the bad one have been answered, so they count
                if state and follower.n_answered:
                    beliefs.save(state)
                raise
            if state:
                beliefs.save(state)
    if follower.n_skipped and not follower.n_answered:
        raise ValueError("every row was bad; see the notes above")
    if skip_bad:
        total = follower.n_skipped + follower.n_answered
        terminal.note(f"skipped {follower.n_skipped:,} of {total:,} rows")


def _arrivals(source: Any, errors: str) -> Iterator[list[str]]:
    """All the whole lines that have come, without waiting for more."""
    rest = b""
    while block := source.read1(2**20):
        whole, end, rest = (rest + block).rpartition(b"\n")
        if len(rest) > _LONGEST_LINE:
            raise ValueError("a line is longer than 16 MiB; end each row with a line break")
        if end:
            yield _decoded(whole, errors)
    if rest:
        yield _decoded(rest, errors)


def _decoded(block: bytes, errors: str) -> list[str]:
    try:
        return [line.rstrip("\r") for line in block.decode("utf-8-sig", errors).split("\n")]
    except UnicodeDecodeError:
        remedy = "convert it, or use 'markovia decode --method filter' for a whole file"
        raise ValueError(f"the stream is not text in UTF-8; {remedy}") from None
