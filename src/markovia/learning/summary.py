"""A fit in words and tables."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.base_model import full_name
from markovia.checks import Floats
from markovia.display import Text, label, text_table
from markovia.emissions import (
    GLM,
    Categorical,
    ConditionalCategorical,
    Independent,
    Regression,
    Tied,
)
from markovia.emissions.combined.combination import Combination
from markovia.learning.uncertainty.errors import Errors
from markovia.model import HMM

if TYPE_CHECKING:
    from markovia.learning.result import Fit

_MOST_LINES = 40  # for one parameter
_WORDS = {
    "boundary": "the estimate is at the edge of its range, where a standard error has no meaning",
    "undetermined": "other values fit the data as well",
}
_STARTS = {
    "stationary": "The chain starts from its long-run distribution (stationary)",
    "estimated": "The initial distribution is estimated",
    "even": "The chain starts in each state alike, since one sequence cannot teach where it starts",
    "fixed": "The initial distribution is fixed",
}

Axes = list[Sequence[Any]]  # what the entries along each of an array's last axes are called


def headline(fit: "Fit") -> list[str]:
    """What was fitted, and how well."""
    model, outcome = fit.model, "converged" if fit.converged else "not converged"
    score = f"Log-likelihood {fit.log_likelihood:.5f}"
    if fit._n_parameters is not None:
        size = _count(fit.n_parameters, "free parameter")
        score += f", AIC {fit.aic:.2f}, BIC {fit.bic:.2f}, {size}"
    stay = fit._rules.prior.stay
    states = _count(model.n_states, f"{_kind(model.emission)} state")
    return [
        f"{states} on {_count(fit.n_rows, 'row')}, {outcome} after {_count(fit.n_iter, 'update')}",
        score,
        _STARTS[fit._rules.start] + (f"; a prior holds stays near {stay:,g} rows" if stay else ""),
        *_on_priors(fit),
    ]


def _on_priors(fit: "Fit") -> list[str]:
    if not (names := ", ".join(map(label, fit._rules.prior.named))):
        return []
    return [f"The posterior's mode, with priors on {names}; standard errors approximate its spread"]


def summary(fit: "Fit", errors: Errors | str) -> Text:
    """`errors` may be the reason why there are none."""
    rows = list(_parameter_rows(fit, None if isinstance(errors, str) else errors))
    remarks = [f"{word}: {why}" for word, why in _WORDS.items() if any(r[2] == word for r in rows)]
    remarks += [f"No standard errors: {errors}"] if isinstance(errors, str) else []
    remarks += [f"Warning: {label(note)}" for note in fit.notes]
    tables = text_table(_state_rows(fit)[: _MOST_LINES + 1]), text_table(rows[1:])
    return Text("\n\n".join(["\n".join(headline(fit)), *tables, "\n".join(remarks)]).rstrip())


def _kind(emission: Any) -> str:
    if isinstance(emission, Independent):
        return "/".join(dict.fromkeys(map(_kind, emission._parts)))
    if isinstance(emission, Tied):
        return _kind(emission.emission)
    if isinstance(emission, GLM):
        return emission._title
    return "Categorical" if isinstance(emission, Categorical) else type(emission).__name__


def _state_rows(fit: "Fit") -> list[list[str]]:
    model, rows = fit.model, [["state", "share of rows"]]
    rows += [[label(s), f"{p:.1%}"] for s, p in zip(model.states, fit.occupancy, strict=True)]
    transition = model._transition
    if transition._varies_by_row:
        return rows
    rows_of = transition._attributes().get("", transition._weights)  # with any column for ending
    leaving = (rows_of * (1 - np.eye(len(rows_of), rows_of.shape[1]))).sum(1).tolist()
    stays = ["mean stay", *(f"{1 / p:.4g}" if p > 1e-12 else "for ever" for p in leaving)]
    return [[*row, stay] for row, stay in zip(rows, stays, strict=True)]


def _parameter_rows(fit: "Fit", errors: Errors | None) -> Iterator[list[str]]:
    """For each parameter a blank row, a heading and its entries."""
    model, masks, axes = fit.model, fit._rules.estimated(), _axes(fit.model)
    parameters = model._parameters()
    for name, values in model._attributes().items():
        shown = masks[name]
        if name.startswith("emission") or not shown.any():
            shown = np.ones(values.shape, bool)
        if parameters[name].domain == "covariance":
            shown = np.tril(shown)
        yield ["", "", ""]
        yield [label(name), "estimate", "std. error" if errors else ""]
        entries = np.argwhere(shown)
        if name.endswith("probabilities"):  # of many, the largest say the most
            entries = entries[np.sort(np.argsort(-values[shown], kind="stable")[:_MOST_LINES])]
        for index in map(tuple, entries[:_MOST_LINES]):
            size, word = math.nan, "" if masks[name][index] else "fixed"
            if errors and not word:
                size = errors.sizes[name][index]
                word = "boundary" if errors.on_boundary[name][index] else "undetermined"
            entry = _entry(model, name, index, axes[name])
            error = word if math.isnan(size) else f"{size:#.3g}".rstrip(".")
            yield [f"  {entry}", _estimate(values[index], size), error]
        if (more := np.count_nonzero(shown) - _MOST_LINES) > 0:
            yield [f"  and {more:,} more", "", ""]


def _estimate(value: Floats, error: float) -> str:
    """Five digits, or as many as the error needs."""
    needed = math.log10(abs(value) / error) + 3 if abs(value) > error > 0 else 0
    return f"{value:.{min(max(5, math.ceil(needed)), 16)}g}"


def _entry(model: HMM, name: str, index: tuple[int, ...], axes: Axes) -> str:
    """An entry's state, any components, and then its names along the last axes."""
    front = len(index) - len(axes)
    words = [label(model.states[k]) for k in index[: min(front, 1)]]
    words += [f"component {m}" for m in index[1:front]]
    words += [label(names[i]) for names, i in zip(axes, index[front:], strict=True)]
    if name.startswith("transition") and front:
        words[:2] = [" -> ".join(words[:2])]
    return ", ".join(words)


def _axes(model: HMM) -> dict[str, Axes]:
    found: dict[str, Axes] = {"initial": []}
    if model._initial._varies:
        outcomes = model.states if model.initial.within is None else model.group_names
        outcomes = outcomes or tuple(range(len(model.initial.coefficients)))
        found["initial.coefficients"] = [outcomes, model.initial.design.names]
        found["initial.within"] = [outcomes, model.states]
    for name, values in model._transition._attributes().items():
        axes: Axes = [*map(range, values.shape)]
        if name.startswith("durations."):
            axes[0] = model.states
        elif values.shape[:2] == (model.n_states,) * 2:
            covariates = _covariates(model._transition, model._transition._n_covariates)
            covariates = list(getattr(model._transition, "terms", covariates))
            axes[:2] = [model.states]
            axes[1:] = [covariates if len(covariates) == len(axis) else axis for axis in axes[1:]]
        elif model._transition._end_probabilities is not None:
            axes = [[*model.states, "end"]]
        elif name == "shared":
            axes = [getattr(model._transition, "shared_terms", axes[0])]
        found[full_name("transition", name)] = axes
    own = _emission_axes(model.emission, model.columns)
    return found | {f"emission.{name}": axes for name, axes in own.items()}


def _emission_axes(emission: Any, columns: Sequence[Any] | None) -> dict[str, Axes]:
    if isinstance(emission, GLM):
        return emission._axes(columns)
    found: dict[str, Axes] = {}
    if isinstance(emission, Combination):
        found = {name: [] for name in emission._domains}
        for index, part in enumerate(emission._parts):
            own = emission._layout.groups[index] if isinstance(emission, Independent) else columns
            found |= {emission._name(index, n): a for n, a in _emission_axes(part, own).items()}
        if isinstance(emission, Tied):  # whose parameters have no axis for the model's states
            for name, values in emission._attributes().items():
                front = values.shape[: values.ndim - len(found[name])]
                found[name] = [*([f"tied {k}" for k in range(n)] for n in front), *found[name]]
        return found
    for name, parameter in emission._parameters().items():
        shape, names = np.shape(getattr(emission, name)), columns
        if isinstance(emission, Categorical | ConditionalCategorical):
            names = emission.symbols
        elif isinstance(emission, Regression) and name == "coefficients":
            names = emission._lag_names(columns)
            names += _covariates(emission, emission._n_covariates)
        sides = shape[-2:] if parameter.domain == "covariance" else shape[1:]
        found[name] = [names if names and len(names) == side else range(side) for side in sides]
        if isinstance(emission, Regression) and name == "coefficients" and len(sides) == 2:
            found[name][0] = columns or range(sides[0])
    return found


def _covariates(part: Any, count: int) -> list[Any]:
    return list(part.covariates or (f"covariate {c}" for c in range(count)))


def _count(number: float, noun: str) -> str:
    return f"{round(number, 1):,} {noun}{'s' * (number != 1)}"
