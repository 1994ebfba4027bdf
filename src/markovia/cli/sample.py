"""`markovia sample`."""

from typing import Annotated

from typer import Option

import markovia as mk
from markovia.cli import options, output

Count = Annotated[int, Option("--rows", "-n", min=1, metavar="N", help="How many rows.")]


def sample(
    model: options.Model,
    count: Count = 100,
    seed: options.Seed = None,
    held: options.Held = None,
    target: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Simulate rows from a model, with the states behind them.

    ```
    markovia sample model.json --rows 500 --seed 1
    markovia sample elk.json --covariate dist_water=200
    ```
    """
    import polars as pl

    from markovia.cli import data

    output.check(target, model)
    hmm = mk.load(model)
    covariates = data.held_at(hmm, held)
    values, states = hmm.sample(count, covariates=covariates, rng=seed)
    columns = output.observed_columns(hmm.columns, values.reshape(count, -1))
    columns += [pl.repeat(v, count, eager=True).alias(n) for n, v in (covariates or {}).items()]
    frame = output.beside(columns, [output.state_column(hmm, states)])
    output.write_rows([frame], target, as_json)
