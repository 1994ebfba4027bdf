"""`markovia backtest`."""

from typing import Annotated

import numpy as np
from typer import Context, Option

import markovia as mk
from markovia.cli import fit, forecast, options, output, terminal

States = Annotated[int, Option("--states", "-k", min=1, metavar="K", help="The number of states.")]
Window = Annotated[int, Option(min=1, metavar="ROWS", help="The rows that each fit sees.")]
Every = Annotated[
    int | None, Option(min=1, metavar="ROWS", help="From one fit to the next; by default a window.")
]
Expanding = Annotated[bool, options.flag("--expanding", "Let each fit see all earlier rows.")]
OrderBy = Annotated[
    str | None,
    Option(metavar="KEY", help="Sort each fit's states by mean, variance or a parameter."),
]


@options.reads_data
def backtest(
    context: Context,
    files: options.Files,
    states: States,
    window: Window,
    every: Every = None,
    expanding: Expanding = False,
    observed: fit.Observed = None,
    family: fit.Family = None,
    formula: fit.Formulas = None,
    transition: fit.Transition = None,
    covariate: fit.Covariates = None,
    regressor: fit.Regressors = None,
    lags: fit.Lags = None,
    switching: fit.Switching = None,
    trials: fit.Trials = None,
    components: fit.Components = None,
    covariance: fit.Covariance = None,
    durations: fit.Durations = None,
    order_by: OrderBy = None,
    level: forecast.Level = 0.9,
    seed: options.Seed = 0,
    target: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Walk forward, and judge each row by a model that was fitted to earlier rows only.

    ```
    markovia backtest returns.csv --observed return --time date -k 2 --window 1000 --every 250
    ```
    """
    import polars as pl

    from markovia.cli.specification import from_columns

    forecast.check_level(level)
    files, asked = fit.files_and_columns(files, observed or [])
    output.check(target, *files)
    _, rows, arguments = from_columns({**context.params, "files": files, "observed": asked})
    if len(rows) > 1:
        raise ValueError(f"the data hold {len(rows):,} sequences, but backtest takes one; keep one")
    walk = mk.backtest(
        rows,
        n_states=states,
        window=window,
        every=every,
        expanding=expanding,
        order_by=order_by,
        rng=seed,
        **arguments,
    )
    model, names = walk.fits[0].model, rows.columns or ()
    is_judged = ~np.isnan(walk.filtered[:, 0])
    predicted = output.belief_columns(model, walk.predicted)
    results = [
        output.state_column(model, walk.filtered.argmax(1)).set(pl.Series(~is_judged), None),
        *output.belief_columns(model, walk.filtered),
        output.score_column(walk.row_log_likelihoods),
        *(column.alias(f"predicted_{column.name}") for column in predicted),
    ]
    places = [n for n, symbols in enumerate(forecast.alphabets(model, names)) if not symbols]
    figures = forecast.mean_and_interval(walk, level) if places else {}
    for place in places:
        results += forecast.figure_columns(figures, names, place)
    frame = output.beside([rows.origin.text(name) for name in rows.origin.names], results)
    total = float(walk.row_log_likelihoods[is_judged].sum())
    output.write_rows([frame.fill_nan(None)], target, as_json, log_likelihood=total)
    terminal.note(
        f"log-likelihood {total:.2f} on {is_judged.sum():,} rows that their fit had not seen"
    )
