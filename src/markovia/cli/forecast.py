"""`markovia forecast`."""

from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import numpy as np
from typer import Context, Option

import markovia as mk
from markovia.cli import options, output, terminal
from markovia.sequences.times import elapsed

if TYPE_CHECKING:
    import polars as pl

    from markovia.cli.rows import Rows
    from markovia.cli.source import Source

_MOST_SYMBOLS = 30  # that each get a column
_MOST_ROWS = 10**7  # of a forecast, for all sequences together

Steps = Annotated[int, Option("--steps", "-n", min=1, metavar="N", help="How many rows ahead.")]
Ahead = Annotated[
    str | None,
    Option(
        "--ahead",
        metavar="T,T,...",
        help="In continuous time: how long after each sequence's last row.",
    ),
]
Level = Annotated[float, Option(metavar="P", help="The probability that the interval holds.")]
Futures = Annotated[
    int | None,
    Option("--simulate", min=1, metavar="N", help="Instead, draw so many whole futures."),
]


@options.reads_data
def forecast(
    context: Context,
    model: options.Model,
    files: options.Files,
    steps: Steps = 10,
    horizons: Ahead = None,
    level: Level = 0.9,
    futures: Futures = None,
    seed: options.Seed = None,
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

    from markovia.cli import covariates, data
    from markovia.cli.rows import ids_of

    check_level(level)
    output.check(target, *files, model)
    hmm, source, rows = data.load(context.params)
    if horizons and not source.is_continuous:
        raise ValueError("--ahead needs a model in continuous time; give the number of --steps")
    spans = options.rising_numbers("ahead", horizons) if horizons else None
    steps = len(spans) if spans else steps
    if (size := steps * len(rows) * (futures or 1)) > _MOST_ROWS:
        count = f"{size:,} rows, but the limit is {_MOST_ROWS:,}"
        raise ValueError(f"the forecast would have {count}; ask for fewer --steps")
    coming = covariates.to_come(hmm, rows, covariates.held(hmm, held, steps))
    if spans:
        ahead = hmm.forecast(_in_units(rows, source.unit), times=spans, covariates=coming)
    else:
        ahead = hmm.forecast(rows, steps, covariates=coming)
    owners = np.arange(len(rows)).repeat(steps)
    given = [*(ids.gather(owners) for ids in ids_of(source, rows)), *_times(source, rows, steps)]
    numbers = pl.Series(
        "ahead" if source.is_continuous else "step",
        np.tile(spans or np.arange(1, steps + 1), len(rows)),
    )
    if futures:
        entries = np.tile(np.arange(len(owners)), futures)
        drawn = ahead.simulate(futures, rng=seed).reshape(len(entries), -1)
        given = [column.gather(entries) for column in given]
        given += output.observed_columns(rows.columns, drawn)
        future = pl.Series("future", np.arange(1, futures + 1).repeat(len(owners)))
        results = [future, numbers.gather(entries)]
    else:
        beliefs = ahead.state_probabilities.reshape(len(owners), -1)
        expected = _expected(hmm, rows.columns or (), ahead, level)
        results = [numbers, *expected, *output.belief_columns(hmm, beliefs)]
        if (time_left := getattr(ahead, "time_left", None)) is not None:
            results.append(pl.Series("p_first_change", time_left.ravel()))
    output.write_rows([output.beside(given, results)], target, as_json)


def check_level(level: float) -> None:
    """Refuse a `--level` that is no probability."""
    if not 0 < level < 1:
        raise ValueError(f"--level is {level:g}; give a probability between 0 and 1, such as 0.9")


def _in_units(rows: "Rows", unit: str | None) -> "Rows":
    """The rows with times that count units up to 0 at each sequence's last."""
    assert rows.time is not None
    lasts = rows.time[rows.bounds[1:] - 1].repeat(rows.lengths)
    return rows._with(time=elapsed(lasts, rows.time, unit), _memo=None)


def _times(source: "Source", rows: "Rows", steps: int) -> list["pl.Series"]:
    """A column of the times to come if all are evenly spaced, and else of each sequence's last."""
    import polars as pl

    from markovia.cli.rows import time_text
    from markovia.cli.tables.dates import following

    if rows.times is None:
        return []
    places = np.arange(len(rows.times)) if rows.positions is None else rows.positions
    order = places.argsort()
    members = np.split(order, np.searchsorted(places[order], rows.bounds[1:-1]))
    name, coming = "_".join(map(rows.origin.find, source.time)), []
    for own, length in zip(members, rows.lengths, strict=True):
        times = None if source.is_continuous else following(rows.times[own], length, steps)
        if times is None:
            lasts = time_text(source, rows.origin, np.array([own[-1] for own in members]))
            return [lasts.gather(np.arange(len(rows)).repeat(steps)).alias("after")]
        coming.append(times.to_frame(name))
    return pl.concat(coming, how="vertical_relaxed").get_columns()


def _expected(
    model: mk.HMM, names: Sequence[Hashable], ahead: mk.Forecast, level: float
) -> Iterator["pl.Series"]:
    """What is expected of each observed column, with a row for each entry of the forecast."""
    own_symbols = alphabets(model, names)
    figures = {} if all(own_symbols) else mean_and_interval(ahead, level)
    for place, (name, symbols) in enumerate(zip(names, own_symbols, strict=True)):
        if symbols:
            tried = np.full((len(symbols), len(names)), None)  # None leaves a column out
            tried[:, place] = symbols
            table = ahead.probability(tried if len(names) > 1 else symbols)
            yield from _chances(name, symbols, table.reshape(-1, len(symbols)))
        else:
            yield from figure_columns(figures, names, place)


def figure_columns(
    figures: dict[str, np.ndarray], names: Sequence[Hashable], place: int
) -> Iterator["pl.Series"]:
    """Those of `mean_and_interval` that belong to the observed column at this place."""
    import polars as pl

    for figure, values in figures.items():
        column = pl.Series(f"{names[place]}_{figure}", values.reshape(-1, len(names))[:, place])
        yield column.fill_nan(None)


def mean_and_interval(ahead: mk.Forecast | mk.Backtest, level: float) -> dict[str, np.ndarray]:
    """The mean and the interval, or as much of them as the family can give."""
    figures = {}
    try:
        figures["mean"] = ahead.mean
        figures["low"], figures["high"] = ahead.quantile([(1 - level) / 2, (1 + level) / 2])
    except (ValueError, NotImplementedError) as error:
        terminal.note(f"the forecast has no interval: {error}")
    return figures


def alphabets(model: mk.HMM, names: Sequence[Hashable]) -> list[list[Hashable]]:
    """The symbols of each observed column; none for one of numbers."""
    from markovia.cli.data import emissions_of

    return [*map(_symbols, emissions_of(model, names))]


def _symbols(emission: mk.Emission) -> list[Hashable]:
    if isinstance(emission, mk.Observed):
        return list(emission.states)
    plain = emission._plain if isinstance(emission, mk.GLM) else emission
    if not isinstance(plain, mk.Categorical | mk.ConditionalCategorical):
        return []
    return list(plain.symbols or range(plain.probabilities.shape[-1]))


def _chances(name: Hashable, symbols: list[Hashable], table: np.ndarray) -> Iterator["pl.Series"]:
    import polars as pl

    yield pl.Series(f"{name}_likeliest", symbols, strict=False)[table.argmax(1)]
    if len(symbols) <= _MOST_SYMBOLS:
        yield from (pl.Series(f"{name}_{s}", p) for s, p in zip(symbols, table.T, strict=True))
