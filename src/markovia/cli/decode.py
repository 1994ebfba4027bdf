"""`markovia decode`."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Context, Option

from markovia.cli import options, output

if TYPE_CHECKING:
    import polars as pl

    from markovia.cli.rows import Rows
    from markovia.cli.source import Source

Method = Annotated[
    Literal["viterbi", "smooth", "filter"],
    Option(
        "--method",
        metavar="NAME",
        help="viterbi: the best whole path. smooth: each row's best state. "
        "filter: the same from the past alone, with no look-ahead.",
    ),
]
Segments = Annotated[bool, options.flag("--segments", "One line for each stay in a state.")]


def decode(
    context: Context,
    model: options.Model,
    file: options.File,
    method: Method = "viterbi",
    segments: Segments = False,
    target: options.Output = None,
    as_json: options.Json = False,
    device: options.Device = "cpu",
    observed: options.Observed = None,
    by: options.By = None,
    time: options.Time = None,
    step: options.Step = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    missing: options.Missing = None,
) -> None:
    """Add to each row its state, and the probability of every state.

    ```
    markovia decode model.json quakes.csv -o states.csv
    markovia decode model.json genome.fasta --segments
    ```
    """
    from markovia.cli import data

    output.check(target, file, model)
    hmm, source, rows = data.load(context.params)
    totals, beliefs = {}, []
    if method != "viterbi" or not segments:
        probabilities = hmm.filter(rows) if method == "filter" else hmm.smooth(rows)
        states, beliefs = probabilities.argmax(1), output.belief_columns(hmm, probabilities)
    if method == "viterbi":
        path = hmm.viterbi(rows)
        states, totals = path.states, {"log_probability": path.log_probability}
    labels = output.state_column(hmm, states)
    if segments:
        frame = _stays(source, rows, labels)
    else:
        frame = output.beside([cells.cast(str) for cells in rows.origin.cells], [labels, *beliefs])
    output.write_rows(frame, target, as_json, **totals)


def _stays(source: "Source", rows: "Rows", labels: "pl.Series") -> "pl.DataFrame":
    """The runs of one state, in order of time, each with its first and last time or place."""
    import polars as pl

    from markovia.cli.rows import key_of

    table = rows.origin
    ids = source.ids(table)
    runs = pl.DataFrame({"state": labels, "key": key_of(table, ids)}).with_row_index("row")
    if rows.positions is not None:
        runs = runs[rows.positions.argsort()]
    runs = runs.group_by(run=pl.struct("key", "state").rle_id(), maintain_order=True).agg(
        pl.first("state"), start=pl.first("row"), end=pl.last("row"), rows=pl.len()
    )
    places = table.lines if table.is_fasta else pl.int_range(1, len(labels) + 1, eager=True)
    places = table.cells[table.find(source.time)] if source.time else places
    ends = [places[runs[name]].alias(name) for name in ("start", "end")]
    given = [table.cells[name][runs["start"]] for name in ids]
    return output.beside(given, [*ends, runs["rows"], runs["state"]])
