"""`markovia score`."""

import math

import numpy as np
from typer import Context

from markovia.cli import options, output, terminal


@options.reads_data
def score(
    context: Context,
    model: options.Model,
    files: options.Files,
    weights: options.Weights = None,
    target: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Give the log-likelihood of each sequence; higher means better explained.

    ```
    markovia score model.json quakes.csv
    markovia score model.json elk.csv --by id --json
    ```
    """
    import polars as pl

    from markovia.cli import data
    from markovia.cli.rows import ids_of, weighted

    output.check(target, *files, model)
    hmm, source, rows = data.load(context.params, [weights] if weights else [])
    rows = weighted(rows, weights)
    scores = hmm.log_likelihoods(rows)
    counts = np.ones(len(rows)) if rows.weights is None else rows.weights
    total = math.fsum(scores[counts > 0] * counts[counts > 0])
    if math.isinf(total):
        terminal.note("the model holds these data impossible; 'markovia decode' names the row")
    results = [pl.Series("rows", rows.lengths), pl.Series("log_likelihood", scores)]
    if weights:
        results.append(pl.Series("weight", counts))
    frame = output.beside(ids_of(source, rows), results)
    output.write_rows([frame], target, as_json, log_likelihood=total)
