"""`markovia score`."""

import math

from typer import Context

from markovia.cli import options, output, terminal


@options.reads_data
def score(
    context: Context,
    model: options.Model,
    files: options.Files,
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
    from markovia.cli.rows import ids_of

    output.check(target, *files, model)
    hmm, source, rows = data.load(context.params)
    scores = hmm.log_likelihoods(rows)
    total = math.fsum(scores)
    if math.isinf(total):
        terminal.note("the model holds these data impossible; 'markovia decode' names the row")
    results = [pl.Series("rows", rows.lengths), pl.Series("log_likelihood", scores)]
    frame = output.beside(ids_of(source, rows), results)
    output.write_rows([frame], target, as_json, log_likelihood=total)
