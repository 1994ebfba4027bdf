"""`markovia sample`."""

from typing import Annotated

import numpy as np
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

    from markovia.cli import covariates

    output.check(target, model)
    hmm = mk.load(model)
    given = covariates.held(hmm, held, count)
    covariates.require(hmm, given)
    values, states = hmm.sample(count, covariates=given or None, rng=seed)
    columns = output.observed_columns(hmm.columns, values.reshape(count, -1))
    columns += [pl.Series(name, np.resize(own, count)) for name, own in given.items()]
    frame = output.beside(columns, output.path_columns(hmm, states))
    output.write_rows([frame], target, as_json)
