"""The summary of a fit, as text or as JSON."""

import shlex
from pathlib import Path
from typing import Any

from rich.console import Console

import markovia as mk
from markovia.cli.terminal import printable

_FIGURES = (
    "log_likelihood",
    "converged",
    "n_iter",
    "n_rows",
    "n_parameters",
    "aic",
    "bic",
    "stationary",
)


def as_document(fit: mk.Fit | mk.Posterior, selection: mk.Selection | None) -> dict[str, Any]:
    """The figures of a fit or a posterior, in JSON's types."""
    if isinstance(fit, mk.Fit):
        figures = {name: getattr(fit, name) for name in _FIGURES}
    else:
        chains, draws = fit._shape
        numbers = {str(number): p for number, p in fit.n_states_probabilities.items()}
        figures = {"chains": chains, "draws": draws, "n_states_probabilities": numbers}
    compared = {"selection": selection.table} if selection else {}
    return {"n_states": fit.model.n_states, **figures, "notes": list(fit.notes), **compared}


def show(
    fit: mk.Fit | mk.Posterior,
    selection: mk.Selection | None,
    *,
    files: list[str],
    target: Path | None,
    report: Path | None,
) -> None:
    """Print the comparison, the summary and, on a terminal, what to do next."""
    if selection:
        print(selection, end="\n\n")
    print(printable(fit.summary()), flush=True)
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        return
    console.print()
    if report:
        console.print(f"The report is in {report}.", style="dim")
    if target:
        command = shlex.join(["markovia", "decode", str(target), *files])
        console.print(f"Saved. For each row's state: {command}", style="dim")
    else:
        console.print("Add -o model.json to keep the model for decode and forecast.", style="dim")
