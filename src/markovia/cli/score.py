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
    known_states: options.Known = None,
    target: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Give the log-likelihood of each sequence; higher means better explained.

    For a model with clusters, also give each sequence's cluster.

    ```
    markovia score model.json quakes.csv
    markovia score model.json elk.csv --by id --json
    ```
    """
    import polars as pl

    from markovia.cli import data, known
    from markovia.cli.rows import ids_of, weighted

    output.check(target, *files, model)
    hmm, source, rows = data.load(context.params, [weights, known_states])
    rows = weighted(rows, weights)
    labelled = hmm._knowing(rows, known.of_model(rows.origin, known_states, hmm))
    scores = hmm.log_likelihoods(labelled)
    counts = np.ones(len(rows)) if rows.weights is None else rows.weights
    total = math.fsum(scores[counts > 0] * counts[counts > 0])
    if math.isinf(total):
        terminal.note("the model holds these data impossible; 'markovia decode' names the row")
    results = [pl.Series("rows", rows.lengths), pl.Series("log_likelihood", scores)]
    if weights:
        results.append(pl.Series("weight", counts))
    if hmm._has_clusters and np.isfinite(scores).all():
        shares = hmm.cluster_probabilities(labelled)
        results.append(output.group_column(hmm, shares.argmax(1)))
        results += output.group_belief_columns(hmm, shares)
    frame = output.beside(ids_of(source, rows), results)
    output.write_rows([frame], target, as_json, log_likelihood=total)
