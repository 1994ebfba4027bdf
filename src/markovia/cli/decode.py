"""`markovia decode`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from typer import Context, Option

from markovia.checks import Floats, check_memory
from markovia.cli import options, output
from markovia.inference.viterbi import Path
from markovia.model import HMM

if TYPE_CHECKING:
    import polars as pl

    from markovia.cli.segments import Legend
    from markovia.cli.tables.table import Table

_BLOCK = 2**20  # rows that are written at a time

Method = Annotated[
    Literal["viterbi", "smooth", "filter"],
    Option(
        "--method",
        metavar="NAME",
        help="viterbi: the best whole path. smooth: each row's best state. "
        "filter: the same from the past alone, with no look-ahead.",
    ),
]
Segments = Annotated[
    bool, options.flag("--segments", "One line for each stay in a state or group.")
]
Bed = Annotated[bool, options.flag("--bed", "The segments as BED, as with -o NAME.bed.")]


@options.reads_data
def decode(
    context: Context,
    model: options.Model,
    files: options.Files,
    method: Method = "viterbi",
    segments: Segments = False,
    as_bed: Bed = False,
    known_states: options.Known = None,
    target: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Add to each row its state, the probability of every state, and its score.

    ```
    markovia decode model.json quakes.csv -o states.csv
    markovia decode model.json genome.fasta --segments -o states.bed
    ```
    """
    from markovia.cli import data, known
    from markovia.cli import segments as stays

    as_bed = as_bed or (target is not None and target.suffix.lower() == ".bed")
    if as_bed and as_json:
        raise ValueError("the output cannot be both BED and JSON; leave out --json")
    output.check(target, *files, model, suffix=".bed" if as_bed else ".csv")
    hmm, source, rows = data.load(context.params, [known_states])
    labelled = hmm._knowing(rows, known.of_model(rows.origin, known_states, hmm))
    is_by_row = not segments and not as_bed

    beliefs = hmm.filter if method == "filter" else hmm.smooth
    if is_by_row:
        shape = len(rows.values), hmm.n_states
        check_memory("the probabilities", shape, "add --segments, which does without them")
    # Data that are read in blocks have too many rows to spend eight bytes on each state.
    out = np.empty(len(rows.values), np.min_scalar_type(hmm.n_states)) if rows.is_stored else None
    path = hmm.viterbi(labelled, out=out) if method == "viterbi" else None
    totals = {} if path is None else {"log_probability": path.log_probability}
    if is_by_row:
        frames = _annotated(
            hmm, rows.origin, path, beliefs(labelled), hmm.row_log_likelihoods(rows)
        )
        output.write_rows(frames, target, as_json, **totals)
        return

    legend = stays.Legend(hmm)
    if path is not None:
        labels = legend.of_states(path.states)
    elif out is None:
        labels = legend.likeliest(beliefs(labelled))
    else:
        beliefs(labelled, out=_Likeliest(out, legend))
        labels = out
    if as_bed:
        output.write_bed(stays.as_bed(legend, source, rows, labels), target)
    else:
        output.write_rows([stays.as_table(legend, source, rows, labels)], target, as_json, **totals)


def _annotated(
    model: HMM, table: "Table", path: Path | None, probabilities: Floats, scores: Floats
) -> Iterator["pl.DataFrame"]:
    """The table's rows with their results, a block at a time."""
    for first in range(0, len(table), _BLOCK):
        block = slice(first, min(first + _BLOCK, len(table)))
        rows = np.arange(block.start, block.stop) if len(table) > _BLOCK else None
        if path is None:
            labels = output.likeliest_columns(model, probabilities[block])
        else:
            labels = output.path_columns(model, path.states[block])
        results = [
            *labels,
            *output.belief_columns(model, probabilities[block]),
            output.score_column(scores[block]),
        ]
        yield output.beside([table.text(name, rows) for name in table.names], results)


class _Likeliest:
    """Takes the place of an array of probabilities, and keeps only each row's likeliest label."""

    dtype = np.dtype(np.float64)

    def __init__(self, labels: np.ndarray, legend: "Legend") -> None:
        self.labels, self.legend = labels, legend
        self.shape = len(labels), legend.model.n_states

    def __setitem__(self, rows: slice, probabilities: Floats) -> None:
        self.labels[rows] = self.legend.likeliest(probabilities)
