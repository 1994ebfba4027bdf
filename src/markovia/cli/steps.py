"""`markovia steps`."""

from typing import Annotated

import numpy as np
from typer import Context, Option

import markovia as mk
from markovia.cli import options, output, terminal

East = Annotated[str, Option("--x", "-x", metavar="COL", help="The easting, or the longitude.")]
North = Annotated[str, Option("--y", "-y", metavar="COL", help="The northing, or the latitude.")]
Geographic = Annotated[
    bool, options.flag("--geographic", "Coordinates are degrees, and steps are kilometres.")
]


@options.reads_files
def steps(
    context: Context,
    files: options.Files,
    x: East = "x",
    y: North = "y",
    geographic: Geographic = False,
    target: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Add to each position of a track the length of the next step, and the turn before it.

    ```
    markovia steps elk.csv --x Easting --y Northing --by id -o steps.csv
    markovia steps gulls.csv --x lon --y lat --geographic --by bird --time time --step 1h
    ```
    """
    import polars as pl

    from markovia.cli.rows import Column, gather
    from markovia.cli.source import Source, check_order

    output.check(target, *files)
    source, table = Source.of(context.params).read([x, y])
    if table.find(x) == table.find(y):
        raise ValueError(f"--x and --y are both {x!r}; name a column for each coordinate")
    for name, limit in ((x, 360), (y, 90)) if geographic else ():
        if (is_outside := table.numbers(name).abs() > limit).any():
            table.refuse(
                name, is_outside, "give --x the longitude and --y the latitude, in degrees"
            )
    check_order(source, table)

    # With --step, absent times are rows without a position, so that no step spans a gap.
    rows = gather(source, table, [Column(x, "x", False), Column(y, "y", False)])
    positions = pl.DataFrame(rows.values, ["x", "y"], orient="row")
    positions = positions.with_columns(track=np.arange(len(rows)).repeat(rows.lengths))
    moves = mk.tracks.steps_and_angles(positions, "x", "y", by="track", geographic=geographic)
    results = moves.select("step", "angle")[rows.restore(np.arange(len(moves)))]
    for name in set(results.columns) & set(table.names):
        terminal.note(f"the file has a column {name!r} already, so the new one is model_{name}")
    frame = output.beside([table.text(name) for name in table.names], results.get_columns())
    output.write_rows([frame], target, as_json)
