"""The parameters of a fit as a reader thinks of them, in tables with intervals."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.display import label
from markovia.emissions.combined import angles
from markovia.learning import Fit, summary
from markovia.learning.uncertainty.errors import is_slow
from markovia.model import HMM

MOST_STATES = 12  # that get a column
_MOST_ENTRIES = 12  # of one parameter
_DRAWS = 1024


class _Quantity(NamedTuple):
    """A parameter, or the deviations or correlations within one."""

    parameter: str
    title: str
    values: Floats


class Estimates:
    """Cells that each hold an estimate and, on a second line, its 95% interval.

    Attributes
    ----------
    obstacle : str or None
        Why there are no intervals.
    """

    def __init__(self, fit: Fit) -> None:
        self._model = model = fit.model
        self._parameters, self._axes = model._parameters(), summary._axes(model)
        self._attributes = model._attributes()
        self._is_initial_shown = not fit.stationary
        self._quantities = list(self._quantities_of(model))
        self.obstacle: str | None = None
        sizes = [quantity.values.size for quantity in self._quantities]
        ends = np.full((2, sum(sizes)), np.nan)
        if "_errors" not in vars(fit) and is_slow(fit._rules, fit._n_parameters or 0):
            self.obstacle = "at this size they take a while; call standard_errors() first"
        else:
            try:
                ends = np.array(fit.interval(self._in_a_row, draws=_DRAWS))
            except ValueError as error:
                self.obstacle = getattr(error, "reason", str(error))
        self._ends = [
            own.reshape(2, *quantity.values.shape)
            for own, quantity in zip(
                np.hsplit(ends, np.cumsum(sizes)[:-1]), self._quantities, strict=True
            )
        ]

    def matrix(self, matrix: Floats, names: Sequence[str]) -> list[list[str]]:
        """A transition matrix, with intervals if it is a parameter."""
        ends = np.full((2, *matrix.shape), np.nan)
        for quantity, own in zip(self._quantities, self._ends, strict=True):
            if quantity.parameter == "transition":
                matrix, ends = quantity.values, own
        rows = [["", *(f"to {name}" for name in [*names, "the end"][: matrix.shape[1]])]]
        for k, name in enumerate(names):
            rows.append([f"from {name}", *map(_probability_cell, matrix[k], *ends[:, k])])
        return rows

    def by_state(self, names: Sequence[str]) -> list[list[str]]:
        """All else, with a column for each state. What belongs to no state stands in the first."""
        rows = [["", *names[:MOST_STATES]]]
        for quantity, ends in zip(self._quantities, self._ends, strict=True):
            is_idle = quantity.parameter == "initial" and not self._is_initial_shown
            if quantity.parameter != "transition" and not is_idle:
                rows += self._rows(quantity, ends)
        return rows

    def _rows(self, quantity: _Quantity, ends: Floats) -> Iterator[list[str]]:
        values, axes = quantity.values, self._axes[quantity.parameter]
        domain = self._parameters[quantity.parameter].domain
        is_correlation = quantity.title.endswith("correlations")
        axes = axes[:-1] if domain == "covariance" and not is_correlation else axes
        table = np.concatenate([values[None], ends])
        if values.ndim <= len(axes):
            table = table[:, None]
        shape = table.shape[2:]
        axes = [
            [f"component {m}" for m in range(n)] for n in shape[: len(shape) - len(axes)]
        ] + axes
        is_move = quantity.parameter.startswith("transition") and shape[:1] == (
            self._model.n_states,
        )
        if is_move:
            axes[0] = [f"to {label(name)}" for name in self._model.states]
        is_shown = np.triu(np.ones(shape, bool), 1) if is_correlation else np.ones(shape, bool)
        entries = np.argwhere(is_shown)
        if domain == "simplex":  # of many, the largest say the most
            largest = np.argsort(-table[0].max(0).ravel(), kind="stable")
            entries = entries[np.sort(largest[:_MOST_ENTRIES])]
        cell = _probability_cell if domain in ("simplex", "unit") else _cell
        for index in entries[:_MOST_ENTRIES]:
            words = ", ".join(label(axis[i]) for axis, i in zip(axes, index, strict=True))
            title = f"{quantity.title}: {words}" if words else quantity.title
            yield [title, *map(cell, *table[:, :MOST_STATES][(..., *index)])]
        if (more := int(is_shown.sum()) - _MOST_ENTRIES) > 0:
            yield [f"{quantity.title}: {more:,} more"]

    def _quantities_of(self, model: HMM) -> Iterator[_Quantity]:
        attributes = model._attributes()
        for name in sorted(attributes, key=lambda name: not name.startswith("emission")):
            values = attributes[name]
            title = name.removeprefix("emission.").replace(".", " ").replace("_", " ")
            part, _, own = title.rpartition(" ")
            domain = self._parameters[name].domain
            if domain == "covariance":
                deviations = np.sqrt(values.diagonal(0, -2, -1))
                correlations = values / (deviations[..., None] * deviations[..., None, :])
                kind = "deviations" if own == "covariances" else "scales"
                yield _Quantity(name, f"{part} {kind}".lstrip(), deviations)
                yield _Quantity(name, f"{part} correlations".lstrip(), correlations)
            elif own == "variances":
                yield _Quantity(name, f"{part} deviations".lstrip(), np.sqrt(values))
            elif domain == "angle":  # an interval must not be cut in two at ±π
                yield _Quantity(name, title, angles.around(values, self._attributes[name]))
            else:
                yield _Quantity(name, title, values)

    def _in_a_row(self, model: HMM) -> Floats:
        return np.concatenate([quantity.values.ravel() for quantity in self._quantities_of(model)])


def number_format(spread: float, value: float) -> str:
    """The format that shows two digits of a spread, and a value to the same place."""
    place = int(np.floor(np.log10(spread)))
    if place >= -7 and abs(value) < 1e15:
        return f"z,.{max(1 - place, 0)}f"
    return f".{int(np.clip(np.log10(abs(value) or spread) - place + 2, 2, 16))}g"


def _cell(value: float, low: float, high: float) -> str:
    """With the digits that the interval's width calls for."""
    if not 0 < (width := high - low) < np.inf or width < 1e-13 * abs(value):
        return f"{value:.5g}"
    form = number_format(min(width, low) if low > 0 else width, value)
    return f"{value:{form}}\n{low:{form}} to {high:{form}}"


def _probability_cell(value: float, low: float, high: float) -> str:
    interval = f"\n{_probability(low)} to {_probability(high)}" if high > low else ""
    return _probability(value) + interval


def _probability(p: float) -> str:
    """Three decimals, and more where a probability would look like 0 or 1."""
    gap = min(p, 1 - p)
    if gap <= 0:
        return f"{p:.0f}"
    if gap < 1e-7:
        return f"≈ {p:.0f}"
    return f"{p:.{max(3, -int(np.floor(np.log10(gap))))}f}"
