"""A fit in words and tables."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.checks import Floats
from markovia.display import Text, label, text_table
from markovia.emissions import Categorical, Independent, Regression
from markovia.emissions.combined.combination import Combination
from markovia.learning.parameters import blocks_of, estimated, parameters
from markovia.learning.uncertainty import Errors
from markovia.model import HMM

if TYPE_CHECKING:
    from markovia.learning.result import Fit

_MOST_LINES = 40  # for one parameter
_WORDS = {
    "boundary": "the estimate is at the edge of its range, where a standard error has no meaning",
    "undetermined": "other values fit the data as well",
}

Axes = list[Sequence[Any]]  # what the entries along each of an array's last axes are called


def headline(fit: "Fit") -> list[str]:
    """What was fitted, and how well."""
    model, outcome = fit.model, "converged" if fit.converged else "not converged"
    score = f"Log-likelihood {fit.log_likelihood:.5f}"
    if fit._n_parameters is not None:
        score += (
            f", AIC {fit.aic:.2f}, BIC {fit.bic:.2f}, {_count(fit.n_parameters, 'free parameter')}"
        )
    states = _count(model.n_states, f"{type(model.emission).__name__} state")
    return [
        f"{states} on {_count(fit.n_rows, 'row')}, {outcome} after {_count(fit.n_iter, 'update')}",
        score,
    ]


def summary(fit: "Fit", errors: Errors | str) -> Text:
    """`errors` may be the reason why there are none."""
    model, masks = fit.model, estimated(fit._rules)
    states = [["state", "share of rows"]]
    states += [[label(s), f"{p:.1%}"] for s, p in zip(model.states, fit.occupancy, strict=True)]
    if isinstance(model.transition, np.ndarray):
        leaving = (model.transition * ~np.eye(model.n_states, dtype=bool)).sum(1).tolist()
        stays = ["mean stay", *(f"{1 / p:.4g}" if p > 1e-12 else "for ever" for p in leaving)]
        states = [[*row, stay] for row, stay in zip(states, stays, strict=True)]

    rows, axes = list[list[str]](), _axes(model)
    for name, values in parameters(model).items():
        fixed = fit._rules.holds(name)
        shown = (
            masks[name]
            if masks[name].any() and not name.startswith("emission")
            else np.ones(values.shape, bool)
        )
        if name.endswith("covariances"):
            shown = np.tril(shown)
        rows += [
            ["", "", ""],
            [label(name), "estimate", "std. error" * (not isinstance(errors, str))],
        ]
        for index in islice(_places(shown), _MOST_LINES):
            size, word = math.nan, "fixed" * (fixed or not masks[name][index])
            if not word and not isinstance(errors, str):
                size = errors.sizes[name][index]
                word = "boundary" if errors.on_boundary[name][index] else "undetermined"
            cells = (
                _estimate(values[index], size),
                word if math.isnan(size) else f"{size:#.3g}".rstrip("."),
            )
            rows.append([f"  {_entry(model, name, index, axes[name])}", *cells])
        if (more := np.count_nonzero(shown) - _MOST_LINES) > 0:
            rows.append([f"  and {more:,} more", "", ""])

    remarks = [f"{word}: {why}" for word, why in _WORDS.items() if any(r[2] == word for r in rows)]
    remarks += [f"No standard errors: {errors}"] if isinstance(errors, str) else []
    remarks += [f"Warning: {label(note)}" for note in fit.notes]
    parts = (
        "\n".join(headline(fit)),
        text_table(states[: _MOST_LINES + 1]),
        text_table(rows[1:]),
        "\n".join(remarks),
    )
    return Text("\n\n".join(parts).rstrip())


def _places(shown: np.ndarray) -> Iterator[tuple[int, ...]]:
    return (np.unravel_index(place, shown.shape) for place in np.flatnonzero(shown))  # type: ignore[misc]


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
    if name.startswith("transition"):
        words[:2] = [" -> ".join(words[:2])]
    return ", ".join(words)


def _axes(model: HMM) -> dict[str, Axes]:
    found: dict[str, Axes] = {
        "initial": [],
        "transition": [model.states],
        "transition.intercepts": [model.states],
    }
    if not isinstance(logit := model.transition, np.ndarray):
        found["transition.coefficients"] = [
            model.states,
            _covariates(logit, logit.coefficients.shape[2]),
        ]
    own = _emission_axes(model.emission, model.columns)
    return found | {f"emission.{name}": axes for name, axes in own.items()}


def _emission_axes(emission: Any, columns: Sequence[Any] | None) -> dict[str, Axes]:
    found: dict[str, Axes] = {}
    if isinstance(emission, Combination):
        found = {name: [] for name in emission._domains}
        for index, part in enumerate(emission._parts):
            own = emission._layout.groups[index] if isinstance(emission, Independent) else columns
            found |= {emission._name(index, n): a for n, a in _emission_axes(part, own).items()}
        return found
    for name in blocks_of(emission):
        shape, names = np.shape(getattr(emission, name)), columns
        if isinstance(emission, Categorical):
            names = emission.symbols
        elif isinstance(emission, Regression):
            names = [f"lag {lag + 1}" for lag in range(emission._n_lags)]
            names += _covariates(emission, emission._n_covariates)
        sides = shape[-2:] if name == "covariances" else shape[1:]
        found[name] = [names if names and len(names) == side else range(side) for side in sides]
    return found


def _covariates(part: Any, count: int) -> list[Any]:
    return list(part.covariates or (f"covariate {c}" for c in range(count)))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
