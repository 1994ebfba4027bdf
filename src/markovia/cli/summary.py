"""A fit, told to a person or to a program."""

import shlex
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Column, Table

import markovia as mk
from markovia.cli.terminal import printable

_FIGURES = ("log_likelihood", "converged", "n_iter", "n_rows", "n_parameters", "aic", "bic")


def as_document(fit: mk.Fit, selection: mk.Selection | None) -> dict[str, Any]:
    """The figures of a fit, in JSON's types."""
    figures = {name: getattr(fit, name) for name in _FIGURES}
    compared = {"selection": selection.table} if selection else {}
    return {"n_states": fit.model.n_states, **figures, "notes": list(fit.notes), **compared}


def show(
    fit: mk.Fit,
    selection: mk.Selection | None,
    *,
    file: Path,
    target: Path | None,
    report: Path | None,
) -> None:
    """Print the comparison, the summary and, on a terminal, what to do next."""
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if selection:
        console.print(_comparison(selection), "")
    print(printable(f"{fit!r}\n{fit.model!r}"), flush=True)
    if not console.is_terminal:
        return
    console.print()
    if report:
        console.print(f"The report is in {report}.", style="dim")
    if target:
        command = shlex.join(["markovia", "decode", str(target), str(file)])
        console.print(f"Saved. For each row's state: {command}", style="dim")
    else:
        console.print("Add -o model.json to keep the model for decode and forecast.", style="dim")


def _comparison(selection: mk.Selection) -> Table:
    titles = ("states", "log-likelihood", "parameters", "AIC", "BIC")
    table = Table(*(Column(title, justify="right") for title in titles), "", box=None)
    for count, fit in selection.fits.items():
        remarks = {
            f"best by {selection.criterion.upper()}": fit is selection.best,
            "collapsed": fit.collapsed,
            "not converged": not fit.converged,
        }
        table.add_row(
            *(str(count), f"{fit.log_likelihood:.3f}", f"{fit.n_parameters:,}"),
            *(f"{fit.aic:.2f}", f"{fit.bic:.2f}"),
            ", ".join(remark for remark, holds in remarks.items() if holds),
            style="bold" if fit is selection.best else None,
        )
    return table
