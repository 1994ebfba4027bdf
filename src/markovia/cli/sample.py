"""`markovia sample`."""

from typing import Annotated

import numpy as np
from typer import Option

import markovia as mk
from markovia.cli import options, output

Count = Annotated[int, Option("--rows", "-n", min=1, metavar="N", help="How many rows.")]
Times = Annotated[
    str | None,
    Option(metavar="T,T,...", help="In continuous time, the rows' times; by default 0,1,2..."),
]


def sample(
    model: options.Model,
    count: Count = 100,
    times: Times = None,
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

    from markovia.cli import covariates, data

    output.check(target, model)
    hmm = mk.load(model)
    moments = None
    if data.is_continuous(hmm):
        moments = options.rising_numbers("times", times) if times else np.arange(count)
        count = len(moments)
    elif times:
        raise ValueError("--times needs a model in continuous time; give the number of --rows")
    given = covariates.held(hmm, held, count)
    covariates.require(hmm, given)
    values, states = hmm.sample(count, times=moments, covariates=given or None, rng=seed)
    columns = output.observed_columns(hmm.columns, values.reshape(count, -1))
    columns += [pl.Series(name, np.resize(own, count)) for name, own in given.items()]
    if moments is not None:
        name = (hmm.layout or {}).get("time")
        columns.insert(0, pl.Series(name if isinstance(name, str) else "time", moments))
    frame = output.beside(columns, output.path_columns(hmm, states))
    output.write_rows([frame], target, as_json)
