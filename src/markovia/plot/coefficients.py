"""Tables of the formulas on the chain, and of the splines and random effects in any formula."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.display import label
from markovia.learning import Fit
from markovia.model import HMM
from markovia.plot import curves, style
from markovia.plot.estimates import MOST_ENTRIES, MOST_STATES, Estimates, cell
from markovia.transitions import ContinuousTransition, LogitTransition

_COLUMNS = 6  # in one table


class Table(NamedTuple):
    """Its first row is the header."""

    lead: str
    rows: list[list[str]]


def of_first_state(model: HMM, estimates: Estimates) -> Iterator[Table]:
    """A column for each state or cluster but the reference."""
    if not model._initial._varies:
        return
    names, reference = style.outcome_names(model), model.initial.reference
    others = [g for g in range(len(names)) if g != reference]
    table, is_penalised = estimates.of("initial.coefficients")
    terms = {
        term: table[:, others, place]
        for place, term in enumerate(model.initial.design.names)
        if not is_penalised[:, place].any()
    }
    what = "starting in each state" if model.initial.within is None else "each cluster"
    lead = f"The log odds of {what}, against {names[reference]}: {model.initial.design.formula}"
    yield from _tables(lead, [names[g] for g in others], terms)


def of_moves(model: HMM, estimates: Estimates) -> Iterator[Table]:
    """A column for each move."""
    transition = model.transition
    if not isinstance(transition, LogitTransition | ContinuousTransition) or not (
        moves := curves.allowed_moves(model)
    ):
        return
    (sources, targets), known = np.transpose(moves), transition._parameters()
    terms: dict[str, Floats] = {}
    if "intercepts" in known:
        terms["Intercept"] = estimates.of("transition.intercepts")[0][:, sources, targets]
    for place, term in enumerate(transition.terms):
        table, is_penalised = estimates.of("transition.coefficients")
        if not is_penalised[..., place].any():
            terms[term] = table[:, sources, targets, place]
    for place, term in enumerate(transition.shared_terms):
        table, is_penalised = estimates.of("transition.shared")
        if not is_penalised[place]:
            terms[f"{term} (shared)"] = table[:, [place] * len(moves)]
    lead = "The log odds of each move, against staying"
    if isinstance(transition, ContinuousTransition):
        lead = "The logarithm of each hazard ratio"
    lead += f": {transition.design.formula}" if transition.design else "."
    short = style.short_names(model)
    yield from _tables(lead, [f"{short[i]} → {short[j]}" for i, j in moves], terms)


def of_smooth_terms(fit: Fit) -> Iterator[Table]:
    """A row for each spline and random effect, in each state or move."""
    rows = []
    for name, term in fit.smooth_terms.items():
        deviation = f"{term.variance**0.5:.2g}" if re.search(r"\bre\(", name) else ""
        degrees = f"{term.degrees_of_freedom:z.1f} of {term.n_coefficients}"
        rows.append([label(name).replace("->", "→"), degrees, deviation])
    if rows:
        lead = (
            "Splines and random effects, by the numbers of their states. A spline with one degree "
            "of freedom is a straight line, and a term with none has no effect."
        )
        rows = [["", "degrees of freedom", "deviation between groups"], *rows]
        width = 3 if any(row[2] for row in rows[1:]) else 2
        yield Table(lead, _cut([row[:width] for row in rows]))


def _tables(lead: str, headings: Sequence[str], terms: dict[str, Floats]) -> Iterator[Table]:
    """Each term has its estimates and their ends, (3, headings)."""
    if len(headings) > MOST_STATES:
        lead += f" (the first {MOST_STATES} of {len(headings)})"
    for first in range(0, min(len(headings), MOST_STATES) if terms else 0, _COLUMNS):
        span = slice(first, first + _COLUMNS)
        rows = [[label(term), *map(cell, *table[:, span])] for term, table in terms.items()]
        yield Table("" if first else lead, _cut([["", *headings[span]], *rows]))


def _cut(rows: list[list[str]]) -> list[list[str]]:
    more = len(rows) - 1 - MOST_ENTRIES
    return rows if more <= 0 else [*rows[:-more], [f"and {more:,} more"]]
