"""One self-contained HTML page about a fit or a posterior."""

import base64
import io
import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from importlib.resources import files
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from markovia.atomic import replacing
from markovia.checks import Floats
from markovia.display import html_lines, html_table
from markovia.emissions import GLM
from markovia.learning import Fit, Selection, summary
from markovia.learning.bayes.posterior import Posterior
from markovia.learning.survey import count_rows
from markovia.model import HMM
from markovia.plot import (
    chains,
    coefficients,
    curves,
    diagnostics,
    effects,
    fan,
    findings,
    graph,
    histogram,
    panel,
    series,
    sojourns,
    style,
)
from markovia.plot.estimates import MOST_ENTRIES, MOST_STATES, Estimates
from markovia.plot.view import Column, View
from markovia.sequences import Data

_MOST_COLUMNS = 6
_MOST_EFFECTS = 12  # figures
_MOST_TRACES = 4
_MOST_END_TO_END = 12  # sequences; more are drawn side by side
# The browser sets the text, so it can draw any script. A fixed salt makes the page reproducible.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "markovia"}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def report(
    fit: Fit | Posterior,
    data: Data,
    path: str | os.PathLike[str],
    *,
    selection: Selection | None = None,
    times: Any = None,
    title: str | None = None,
) -> None:
    """Write what a fit has found and what is doubtful, with figures, as one HTML file.

    The page has no scripts and loads nothing. It replaces `path` whole or not at all.

    Parameters
    ----------
    fit : Fit or Posterior
        For a posterior, the estimates are means with credible intervals, the states' probabilities
        and the forecast average over draws, and a section shows whether the chains have converged.
    selection : Selection, optional
        Adds the comparison of numbers of states.
    times : array, (rows,), optional
        Numbers, dates or labels, in the order of the caller's rows.
    """
    if not isinstance(fit, Fit | Posterior):
        remedy = "give what mk.fit returns, or mk.sample_posterior, then the data"
        raise ValueError(f"fit is a {type(fit).__name__}; {remedy}")
    view = View(fit, data, times)
    if selection is not None and not isinstance(selection, Selection):
        raise ValueError(f"selection is a {type(selection).__name__}; give what mk.select returns")
    columns = [view.column(d) for d in range(view.n_columns)[:_MOST_COLUMNS]]
    numeric, matrix = [column for column in columns if not column.is_symbols], _matrix(view)
    shown, more = _chosen_effects(view)
    chain = sojourns.of(view)
    estimates = Estimates(fit, [own.function for own in (*shown, chain) if own])
    heading = escape("Hidden Markov model" if title is None else str(title))
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(Glyph .* missing|Matplotlib currently does not)")
        parts = [
            *_states(fit, view, columns, _stays(view, matrix, chain)),
            *_groups(view),
            *_present(view, matrix),
            *_doubts(fit, view, numeric, selection),
            *_over_time(view, numeric or columns[:1]),
            *_parameters(fit, view, estimates, columns),
            *(_jumps(view, estimates, chain) if chain else _moves(view, estimates, matrix)),
            *_formulas(fit, estimates),
            *_effects(view, shown, estimates, more),
            *_forecast(fit, view, columns, data, times),
            *_checks(view, numeric),
            *_comparison(selection),
            *(_fit(fit) if isinstance(fit, Fit) else _sampling(fit)),
        ]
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


def _matrix(view: View) -> Floats:
    """The transition matrix or, for any other transition, the shares of the moves in the data."""
    if isinstance(view.model.transition, np.ndarray):
        return view.model.transition
    counts = view.model.expected_transitions(view.data)
    return counts / np.maximum(counts.sum(1, keepdims=True), 1e-300)


def _states(
    fit: Fit | Posterior, view: View, columns: list[Column], stays: list[str]
) -> Iterator[str]:
    count = view.model.n_states
    sequences = f" in {len(view.data):,} sequences" * (len(view.data) > 1)
    states = f"{count} state{'s' * (count > 1)}"
    rows = fit.n_rows if isinstance(fit, Fit) else round(count_rows(view.data))
    yield f'<p class="lead">{states}, fitted to {rows:,} rows{sequences}.</p>'
    lead = "What each state's rows are like."
    lead += " A number is a mean ± a standard deviation." * any(not c.is_symbols for c in columns)
    if view.n_columns > len(columns):
        lead += f" Words and figures cover the first {len(columns)} of {view.n_columns} columns."
    if count > MOST_STATES:
        lead += f" These are the {MOST_STATES} commonest states."
    yield _section("The states", lead)
    phrases, colours = findings.descriptions(view, columns), style.colours(count)
    yield '<ul class="states">'
    for k in np.sort(np.argsort(-view.occupancy)[:MOST_STATES]):
        yield (
            f'<li style="border-color: {to_hex(colours[k])}">'
            f"<strong>{escape(findings.state_name(view, k))}</strong>: "
            f"{escape('; '.join(phrases[k]) or 'no rows')}."
            f"<p>{view.occupancy[k]:.1%} of the rows. {escape(stays[k])}</p></li>"
        )
    yield "</ul>"


def _stays(view: View, matrix: Floats, chain: sojourns.Sojourns | None) -> list[str]:
    """A sentence for each state."""
    if chain:
        return [_stay(length, chain.unit) for length in chain.function(view.model)[:, -1]]
    lengths = 1 / np.maximum(1 - matrix.diagonal(), 1e-300)
    return [_stay(length, "rows") * _has_moves(view) for length in lengths]


def _stay(length: float, unit: str) -> str:
    if length >= 1e12:
        return "It is never left."
    if unit == "rows" and length < 1.005:
        return "A stay lasts one row."
    return f"A stay lasts {findings.figure(length)} {unit} on average."


def _has_moves(view: View) -> bool:
    """Whether any sequence is long enough for one."""
    return len(view.data.values) > len(view.data)


def _groups(view: View) -> Iterator[str]:
    if view.model._has_clusters:
        yield _section("The clusters", "Each sequence belongs to one, and stays within its states.")
    elif view.model.groups:
        yield _section("The groups", "States that are reported as one.")
    if view.model.groups:
        yield _table(findings.groups(view)[: 1 + MOST_ENTRIES])


def _present(view: View, matrix: Floats) -> Iterator[str]:
    if view.model.n_states > 1 and _has_moves(view):
        yield "<h2>The present state</h2>"
        yield from (
            f'<p class="finding">{escape(line)}</p>' for line in findings.present(view, matrix)
        )


def _doubts(
    fit: Fit | Posterior, view: View, numeric: list[Column], selection: Selection | None
) -> Iterator[str]:
    yield "<h2>What is doubtful</h2>"
    doubts = list(findings.doubts(fit, view, numeric, selection))
    yield from (f'<p class="note finding">{escape(doubt)}</p>' for doubt in doubts)
    if not doubts:
        has_residuals = bool(numeric) and not isinstance(view.residuals, ValueError)
        checked = (
            "the fit, its states and its residuals" if has_residuals else "the fit and its states"
        )
        yield f"<p>The checks of {checked} found nothing. Only new data can test the model.</p>"


def _over_time(view: View, columns: list[Column]) -> Iterator[str]:
    if not _has_moves(view):
        return
    low = style.WIDE[0], 2.2
    if len(view.data) > _MOST_END_TO_END:
        lead = (
            "Each line is a sequence, coloured by its most probable path, with like ones together."
        )
        yield _section("States over time", f"{lead} Below are the states' shares at each row.")
        yield _image(partial(panel.draw_paths, view), "The sequences by state", size=(low[0], 4.0))
        yield _image(partial(panel.draw_shares, view), "Shares of the states by row", size=low)
        return
    yield _section("States over time", "Each row has the colour of its most probable state.")
    for column in columns:
        yield _image(partial(series.draw_states, view, column), "The series by state", column)
    draw = partial(series.draw_probabilities, view, view.posterior, "probability")
    yield _image(draw, "State probabilities over time", size=low)


def _parameters(
    fit: Fit | Posterior, view: View, estimates: Estimates, columns: list[Column]
) -> Iterator[str]:
    model = view.model
    lead = (
        "Under each estimate is its 95% interval, unless it is fixed, at a limit or undetermined."
    )
    if isinstance(fit, Posterior):
        lead = "The model at the posterior means. Under each estimate is its 95% credible interval."
    if estimates.obstacle:
        lead = f"There are no intervals: {estimates.obstacle}."
    if model.n_states > MOST_STATES:
        lead += f" The table has the first {MOST_STATES} states."
    yield _section("Parameters", lead)
    if formulas := _linked_formulas(model):
        yield html_lines(["These coefficients are on the scale of their links:", *formulas])
    yield _table(estimates.by_state(style.full_names(model)))
    for column in columns:
        draw = partial(histogram.draw_densities, view, column)
        yield _optional(draw, "Fitted distributions", column, style.SMALL)


def _linked_formulas(model: HMM) -> list[str]:
    """Such as "log(rates) ~ dose"."""
    found = {}
    for response in curves.responses(model):
        if isinstance(family := response.family(model), GLM):
            link, name = family._predictors.form.links[response.key].name, response.title
            left = name if link == "identity" else f"{link}({name})"
            found[left] = f"{left} {family.formulas[response.key].strip()}"
    return list(found.values())


def _moves(view: View, estimates: Estimates, matrix: Floats) -> Iterator[str]:
    model = view.model
    if not curves.allowed_moves(model) and model._transition._end_probabilities is None:
        return
    lead = "The chance of each move from one row to the next"
    lead += ", averaged over the data" * (not isinstance(model.transition, np.ndarray))
    yield _section("Moves between the states", f"{lead}.")
    names = dict(enumerate(style.full_names(model)))
    clusters = model._group_numbers if model._has_clusters else np.zeros(len(names), int)
    if np.bincount(clusters).max() <= MOST_STATES > clusters.max():
        for cluster in np.unique(clusters):
            own = {k: name for k, name in names.items() if clusters[k] == cluster}
            yield _table(estimates.matrix(matrix, own))
    else:
        draw = partial(graph.draw_matrix, model, graph.with_ends(model, matrix))
        yield _image(draw, "Moves", size=style.SMALL)
    if (weights := model._end_weights) is not None and not weights.all():
        lasts = [name for name, w in zip(style.full_names(model), weights, strict=True) if w]
        yield html_lines(
            [
                f"A sequence can end only in {' or '.join(lasts[:MOST_STATES])}"
                + " and others" * (len(lasts) > MOST_STATES)
                + "."
            ]
        )


def _jumps(view: View, estimates: Estimates, chain: sojourns.Sojourns) -> Iterator[str]:
    yield _section("Jumps and stays", chain.lead)
    yield _table(chain.table(view.model, estimates.other_ends[-1]))
    yield _optional(partial(chain.draw, view.model, view.data), chain.caption, None, chain.size)


def _formulas(fit: Fit | Posterior, estimates: Estimates) -> Iterator[str]:
    tables = [
        *coefficients.of_first_state(fit.model, estimates),
        *coefficients.of_moves(fit.model, estimates),
        *(coefficients.of_smooth_terms(fit) if isinstance(fit, Fit) else ()),
    ]
    if tables:
        yield "<h2>Formulas</h2>"
    for lead, rows in tables:
        yield html_lines([lead]) + _table(rows)


def _chosen_effects(view: View) -> tuple[list[curves.Curves], str]:
    """As many as the page has room for, and a sentence on any that are left out."""
    found, more = list[tuple[int, curves.Curves]](), ""
    try:
        for effect in effects.all_effects(view.model, view.data):
            if len(found) == _MOST_EFFECTS:
                more = f" These are only {_MOST_EFFECTS} of the figures; mk.plot can draw the rest."
                break
            found.append(effect)
    except ValueError as error:  # a formula need not be defined between the values of the data
        more = f" Some are left out: {error}."
    return [effect for _, effect in sorted(found, key=lambda pair: pair[0])], more


def _effects(
    view: View, shown: list[curves.Curves], estimates: Estimates, more: str
) -> Iterator[str]:
    if not shown and not more:
        return
    lead = "One covariate varies, and the others stay at their medians or commonest levels."
    lead += " Bands and bars are 95% intervals." * (not estimates.obstacle)
    yield _section("Effects of the covariates", f"{lead} The axis shows where the data lie.{more}")
    for effect, ends in zip(shown, estimates.other_ends, strict=False):
        name = f"{effect.title} against {effect.grid.covariate.title}"
        draw = partial(effects.draw_effect, view.model, effect, ends)
        yield _image(draw, name[:1].upper() + name[1:], size=style.SMALL)


def _forecast(
    fit: Fit | Posterior, view: View, columns: list[Column], data: Data, times: Any
) -> Iterator[str]:
    if len(view.data) > _MOST_END_TO_END:
        return  # no one sequence stands for the rest
    if view.model.final is not None:
        return  # the sequences have ended
    if view.model._transition._reads_time:
        return  # the times of the rows to come are unknown
    if view.model._transition.covariates or view.model._emission.covariates:
        return  # those of the rows to come are unknown
    key, steps = view.data.keys[-1], min(max(int(view.data.lengths[-1]) // 5, 5), 30)
    which = f" of sequence {key}" * (len(view.data) > 1)
    basis = "taking the model as true" if isinstance(fit, Fit) else "averaged over the posterior"
    yield _section("Forecast", f"The next {steps} rows{which}, {basis}.")
    options = {"times": times, "sequence": key}
    for column in columns:
        draw = partial(fan.forecast, fit, data, steps, column=column.place, **options)
        yield _optional(draw, "Forecast", column)


def _checks(view: View, columns: list[Column]) -> Iterator[str]:
    if not columns:
        return
    yield _section(
        "Checks",
        "A residual says how far a value lay from its forecast one row earlier. "
        "If the model is right, about 95% of the marks fall in the grey bands.",
    )
    if isinstance(table := view.residuals, ValueError):
        yield _omission("Residuals", table)
        return
    names = {"qq": "against normal quantiles"}
    if _has_moves(view):
        names["acf"] = "by lag"
    if len(view.data) <= _MOST_END_TO_END:
        names["time"] = "over time"
    for column in columns:
        for kind, name in names.items():
            draw = partial(diagnostics.draw_residuals, view, column, table, kind)
            size = (style.WIDE[0], 2.2) if kind == "time" else style.SMALL
            yield _optional(draw, f"Residuals {name}", column, size)


def _comparison(selection: Selection | None) -> Iterator[str]:
    if selection is None:
        return
    is_held_out = selection.criterion == "cv"
    name = "Held-out scores" if is_held_out else "AIC and BIC"
    image = _image(partial(diagnostics.selection, selection), name, size=style.SMALL)
    rule = "best score on held-out rows" if is_held_out else f"lowest {selection.criterion.upper()}"
    yield _section("Number of states", f"The {rule} wins, unless its model has collapsed.")
    yield f'{image}<div class="half">{selection._repr_html_()}</div>'


def _fit(fit: Fit) -> Iterator[str]:
    yield "<h2>The fit</h2>"
    yield html_lines(f"{line}." for line in summary.headline(fit))


def _sampling(posterior: Posterior) -> Iterator[str]:
    if posterior.n_states is not None:
        yield _section("Number of states", "The rest of the page is about the most probable.")
        numbers = posterior.n_states_probabilities
        chances = [f"{chance:.1%}" for chance in numbers.values()]
        yield _table([["states", *map(str, numbers)], ["probability", *chances]])
    yield "<h2>The sampling</h2>"
    yield html_lines(f"{line}." for line in posterior._headline())
    if not (estimates := posterior._estimates):
        return
    yield _table([*chains.worst_by_parameter(estimates)])
    worst = chains.worst_first(estimates)[:_MOST_TRACES]
    lead = "Chains that have converged overlap and do not drift. These entries mixed most slowly."
    yield html_lines([lead])
    for each in worst if worst[0].is_doubtful else worst[:2]:
        yield _image(partial(chains.draw_trace, each), f"Draws of {each.name}", size=style.SMALL)


def _table(rows: list[list[str]]) -> str:
    return f'<div class="estimates">{html_table(rows)}</div>'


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
    text = name if column is None else f"{name}: {column.title}"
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
