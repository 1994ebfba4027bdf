"""One self-contained HTML page about a fit."""

import base64
import io
import math
import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from importlib.resources import files
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from markovia.atomic import replacing
from markovia.learning import Fit
from markovia.plot import diagnostics, fan, graph, histogram, series, style
from markovia.plot.view import Column, View
from markovia.sequences import Data

_MOST_COLUMNS = 6
# The browser sets the text, so it can draw any script. A fixed salt makes the page reproducible.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "markovia"}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def report(
    fit: Fit,
    data: Data,
    path: str | os.PathLike[str],
    *,
    selection: Any = None,
    times: Any = None,
    title: str | None = None,
) -> None:
    """Write the summary of a fit, and the figures that apply to it, as one HTML file.

    The page has no scripts and loads nothing. It replaces `path` whole or not at all.

    Parameters
    ----------
    selection : Selection, optional
        Adds the comparison of numbers of states.
    times : array, (rows,), optional
        Numbers, dates or labels, in the order of the caller's rows.
    """
    if not isinstance(fit, Fit):
        raise ValueError(f"fit is a {type(fit).__name__}; give what mk.fit returns, then the data")
    view = View(fit, data, times)
    heading = escape("Hidden Markov model" if title is None else str(title))
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(Glyph .* missing|Matplotlib currently does not)")
        parts = [*_overview(fit, view), *_figures(view, data, times), *_comparison(selection)]
    parts.append(f"<h2>Scores and parameters</h2>\n<pre>{escape(str(fit.summary()))}</pre>")
    sheet = files(__package__).joinpath("page.css").read_text("utf-8")
    page = [
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{heading}</title>\n<style>\n{sheet}</style>\n<main>\n<h1>{heading}</h1>",
        *parts,
        "</main>\n</html>\n",
    ]
    with replacing(path) as file:
        file.write("\n".join(page).encode("utf-8", "replace").decode())  # lone surrogates


def _overview(fit: Fit, view: View) -> Iterator[str]:
    sequences = f" in {len(view.data):,} sequences" * (len(view.data) > 1)
    states = f"{fit.model.n_states} state{'s' * (fit.model.n_states > 1)}"
    yield f'<p class="lead">{states}, fitted to {fit.n_rows:,} rows{sequences}.</p>'
    yield from (f'<p class="note">Warning: {escape(note)}.</p>' for note in fit.notes)


def _figures(view: View, data: Data, times: Any) -> Iterator[str]:
    model, columns = view.model, [view.column(d) for d in range(view.n_columns)[:_MOST_COLUMNS]]
    yield _section("States over time", "Each row has the colour of its most probable state.")
    if view.n_columns > len(columns):
        yield f"<p>The figures show the first {len(columns)} of {view.n_columns} columns.</p>"
    for column in [c for c in columns if not c.is_symbols] or columns[:1]:
        yield _image(partial(series.draw_states, view, column), "The series by state", column)
    draw = partial(series.draw_probabilities, view, view.posterior, "probability")
    yield _image(draw, "State probabilities over time", size=(style.WIDE[0], 2.2))

    lead, usual = "Each state's distribution over the data's, and the chance of each move", None
    if model._transition._varies and view.data.covariates is not None:
        lead += " when the covariates are at their means"
        usual = view.data.covariates.mean(0, keepdims=True)
        if names := view.data.covariate_names:
            usual = dict(zip(names, usual[0], strict=True))
    yield _section("What the states are like", f"{lead}.")
    for column in columns:
        draw = partial(histogram.draw_densities, view, column)
        yield _optional(draw, "Fitted distributions", column, style.SMALL)
    yield _image(partial(graph.transitions, model, covariates=usual), "Moves", size=style.SMALL)
    yield from _forecast(view, columns, data, times)
    yield from _checks(view, [column for column in columns if not column.is_symbols])


def _forecast(view: View, columns: list[Column], data: Data, times: Any) -> Iterator[str]:
    if view.data.covariates is not None and view.model.covariates:
        return  # those of the rows to come are unknown
    key, steps = view.data.keys[-1], min(max(int(view.data.lengths[-1]) // 5, 5), 30)
    if getattr(view.model.emission, "_n_lags", 0):  # its intervals sum over all paths of states
        steps = min(steps, max(int(12 / math.log2(max(view.model.n_states, 2))), 1))
    which = f" of sequence {key}" * (len(view.data) > 1)
    yield _section("Forecast", f"The next {steps} rows{which}, taking the model as true.")
    options = {"times": times, "sequence": key}
    for column in columns:
        draw = partial(fan.forecast, view.model, data, steps, column=column.place, **options)
        yield _optional(draw, "Forecast", column)


def _checks(view: View, columns: list[Column]) -> Iterator[str]:
    if not columns:
        return
    yield _section(
        "Checks",
        "A residual says how far a value lay from its forecast one row earlier. "
        "If the model is right, about 95% of the marks fall in the grey bands.",
    )
    try:
        table = view.model.residuals(view.data)
    except ValueError as error:
        yield _omission("Residuals", error)
        return
    names = {"qq": "against normal quantiles", "acf": "by lag", "time": "over time"}
    for column in columns:
        for kind, name in names.items():
            draw = partial(diagnostics.draw_residuals, view, column, table, kind)
            size = (style.WIDE[0], 2.2) if kind == "time" else style.SMALL
            yield _optional(draw, f"Residuals {name}", column, size)


def _comparison(selection: Any) -> Iterator[str]:
    if selection is None:
        return
    image = _image(partial(diagnostics.selection, selection), "AIC and BIC", size=style.SMALL)
    name = selection.criterion.upper()
    yield _section("Number of states", f"The lowest {name} wins, unless its model has collapsed.")
    yield f'{image}<div class="half">{selection._repr_html_()}</div>'


def _section(heading: str, lead: str) -> str:
    return f"<h2>{heading}</h2>\n<p>{escape(lead)}</p>\n"


def _image(
    draw: Callable[..., Any],
    name: str,
    column: Column | None = None,
    size: tuple[float, float] = style.WIDE,
) -> str:
    """As an image, an SVG can neither run anything nor clash with the page's other figures."""
    figure, buffer = Figure(size, layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
    text = name if column is None else f"{name}: " + column.name.replace(r"\$", "$")
    kind = "half" if size == style.SMALL else "full"
    return f'<img class="{kind}" alt="{escape(text)}" src="{source}">'


def _optional(draw: Callable[..., Any], name: str, *arguments: Any) -> str:
    """A figure that not every emission has the means for."""
    try:
        return _image(draw, name, *arguments)
    except ValueError as error:
        return _omission(name, error)


def _omission(name: str, error: ValueError) -> str:
    return f'<p class="note">{name} left out: {escape(str(error))}.</p>'
