"""The commands, and the help that introduces them."""

from typing import Annotated

import typer

from markovia import __version__
from markovia.cli.backtest import backtest
from markovia.cli.compile import compile
from markovia.cli.decode import decode
from markovia.cli.fit import fit
from markovia.cli.forecast import forecast
from markovia.cli.options import flag
from markovia.cli.sample import sample
from markovia.cli.score import score
from markovia.cli.steps import steps
from markovia.cli.stream import stream

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for verb in (fit, decode, score, forecast, backtest, sample, stream, steps, compile):
    app.command()(verb)


def _version(is_asked: bool) -> None:
    if is_asked:
        print(f"markovia {__version__}")
        raise typer.Exit


@app.callback()
def markovia(
    version: Annotated[bool, flag("--version", "Show the version.", callback=_version)] = False,
) -> None:
    """Find the hidden states behind a series, with hidden Markov models.

    Fit a model to a file, then put it to work:

    ```
    markovia fit quakes.csv --observed count:poisson --states 3 -o model.json
    markovia decode model.json quakes.csv
    ```
    """
