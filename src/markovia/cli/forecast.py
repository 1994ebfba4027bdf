"""`markovia forecast`."""

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Annotated

import numpy as np
from typer import Context, Option

import markovia as mk
from markovia.cli import options, output, terminal

if TYPE_CHECKING:
    import polars as pl

    from markovia.cli.rows import Rows
    from markovia.cli.source import Source

_MOST_SYMBOLS = 30  # that each get a column
_MOST_ROWS = 10**7  # of a forecast, for all sequences together

Held = dict[str, float] | None  # the covariates' values in the rows to come
Steps = Annotated[int, Option("--steps", "-n", min=1, metavar="N", help="How many rows ahead.")]
Level = Annotated[float, Option(metavar="P", help="The probability that the interval holds.")]


@options.reads_data
def forecast(
    context: Context,
    model: options.Model,
    files: options.Files,
    steps: Steps = 10,
    level: Level = 0.9,
    held: options.Held = None,
    target: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Predict the rows after each sequence: a mean, an interval and the states.

    ```
    markovia forecast model.json quakes.csv --steps 5 --time year
    markovia forecast elk.json elk.csv --covariate dist_water=200
    ```
    """
    import polars as pl

    from markovia.cli import data
    from markovia.cli.rows import ids_of

    if not 0 < level < 1:
        raise ValueError(f"--level is {level:g}; give a probability between 0 and 1, such as 0.9")
    output.check(target, *files, model)
    hmm, source, rows = data.load(context.params)
    if steps * len(rows) > _MOST_ROWS:
        count = f"{steps * len(rows):,} rows, but the limit is {_MOST_ROWS:,}"
        raise ValueError(f"the forecast would have {count}; ask for fewer --steps")
    covariates = data.held_at(hmm, held)
    ids = ids_of(source, rows)
    frames = []
    for number, labels in enumerate(_labels(source, rows, steps)):
        past = rows.sequence(number)
        ahead = hmm.forecast(past, steps, covariates=covariates)
        results = [
            pl.int_range(1, steps + 1, eager=True).alias("step"),
            *_expected(hmm, past, ahead, covariates, level),
            *output.belief_columns(hmm, ahead.state_probabilities),
        ]
        given = [column.new_from_index(number, steps) for column in ids]
        frames.append(output.beside([*given, *labels], results))
    output.write_rows([pl.concat(frames, how="diagonal_relaxed")], target, as_json)


def _labels(source: "Source", rows: "Rows", steps: int) -> list[list["pl.Series"]]:
    """For each sequence, the times to come if all are evenly spaced, and else its last time."""
    import polars as pl

    from markovia.cli.rows import time_text
    from markovia.cli.tables.dates import following

    if rows.times is None:
        return [[]] * len(rows)
    places = np.arange(len(rows.times)) if rows.positions is None else rows.positions
    order = places.argsort()
    members = np.split(order, np.searchsorted(places[order], rows.bounds[1:-1]))
    name, coming = "_".join(map(rows.origin.find, source.time)), []
    for own, length in zip(members, rows.lengths, strict=True):
        if (times := following(rows.times[own], length, steps)) is None:
            lasts = time_text(source, rows.origin, np.array([own[-1] for own in members]))
            return [[pl.repeat(last, steps, eager=True).alias("after")] for last in lasts]
        coming.append([times.alias(name)])
    return coming


def _expected(
    model: mk.HMM, past: mk.Sequences, ahead: mk.Forecast, covariates: Held, level: float
) -> Iterator["pl.Series"]:
    """What is expected of each observed column."""
    steps, names = len(ahead.state_probabilities), past.columns or ()
    parts = getattr(model.emission, "parts", {})
    if symbols := _symbols(model.emission):
        yield from _chances(names[0], symbols, ahead.probability(symbols))
    elif any(map(_symbols, parts.values())):
        # Symbols have no mean, so each part goes on alone from the last row's belief.
        belief, row = model.filter(past)[-1], past.excerpt([(0, 1)])
        for key, part in parts.items():
            own = tuple(k if k in names else names[k] for k in np.array(key, object).ravel())
            blank = row._with(values=np.full((1, len(own)), np.nan), columns=own)
            alone = mk.HMM(belief, model.transition, part)
            ahead = alone.forecast(blank, steps, covariates=covariates)
            yield from _expected(alone, blank, ahead, covariates, level)
    else:
        figures = _figures(ahead, level)
        tables = [
            output.observed_columns(names, values.reshape(steps, -1), f"_{name}")
            for name, values in figures.items()
        ]
        yield from (column for three in zip(*tables, strict=True) for column in three)


def _figures(ahead: mk.Forecast, level: float) -> dict[str, np.ndarray]:
    """The mean and the interval, or as much of them as the family can give."""
    figures = {}
    try:
        figures["mean"] = ahead.mean
        figures["low"], figures["high"] = ahead.quantile([(1 - level) / 2, (1 + level) / 2])
    except (ValueError, NotImplementedError) as error:
        terminal.note(f"the forecast has no interval: {error}")
    return figures


def _symbols(emission: mk.Emission) -> list[Hashable]:
    if not isinstance(emission, mk.Categorical):
        return []
    return list(emission.symbols or range(emission.probabilities.shape[1]))


def _chances(name: Hashable, symbols: list[Hashable], table: np.ndarray) -> Iterator["pl.Series"]:
    import polars as pl

    yield pl.Series(f"{name}_likeliest", symbols, strict=False)[table.argmax(1)]
    if len(symbols) <= _MOST_SYMBOLS:
        yield from (pl.Series(f"{name}_{s}", p) for s, p in zip(symbols, table.T, strict=True))
