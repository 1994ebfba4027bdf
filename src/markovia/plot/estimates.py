"""The parameters of a fit as a reader thinks of them, in tables with intervals."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, Integers
from markovia.display import label
from markovia.emissions import ConditionalCategorical, Tied
from markovia.emissions.combined import angles
from markovia.learning import Fit, summary
from markovia.learning.bayes.posterior import Posterior
from markovia.learning.uncertainty.errors import is_slow
from markovia.model import HMM
from markovia.plot import curves, style
from markovia.plot.intervals import Function, ends_of
from markovia.transitions import ContinuousTransition, LogitTransition, SemiMarkov

MOST_STATES = 12  # that get a column
MOST_ENTRIES = 24  # of one parameter
_MOST_WORK = 1e7  # pairs of coefficients times rows, which take a few seconds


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
    other_ends : list
        For each of the `others`, which are functions of the model, its intervals or None.
    """

    def __init__(self, fit: Fit | Posterior, others: Sequence[Function] = ()) -> None:
        self._model = model = fit.model
        self._parameters, self._axes = model._parameters(), summary._axes(model)
        self._attributes = model._attributes()
        self._is_initial_shown = not (isinstance(fit, Fit) and fit.stationary)
        self._quantities = list(self._quantities_of(model))
        self.obstacle: str | None = None
        self.other_ends: Sequence[Floats | None] = [None] * len(others)
        sizes = [quantity.values.size for quantity in self._quantities]
        ends = np.full((2, sum(sizes)), np.nan)
        if isinstance(fit, Fit) and "_errors" not in vars(fit) and _takes_a_while(fit):
            self.obstacle = "at this size they take a while; call standard_errors() first"
        else:
            try:
                ends, *self.other_ends = ends_of(fit, [self._in_a_row, *others])
            except ValueError as error:
                self.obstacle = getattr(error, "reason", str(error))
        self._ends = [
            own.reshape(2, *quantity.values.shape)
            for own, quantity in zip(
                np.hsplit(ends, np.cumsum(sizes)[:-1]), self._quantities, strict=True
            )
        ]

    def of(self, parameter: str) -> tuple[Floats, np.ndarray]:
        """Its estimates and their ends, (3, *its shape), and which are in s() or re() terms."""
        place = [quantity.parameter for quantity in self._quantities].index(parameter)
        table = np.concatenate([self._quantities[place].values[None], self._ends[place]])
        return table, self._is_penalised(parameter)

    def _is_penalised(self, parameter: str) -> np.ndarray:
        part, _, name = parameter.partition(".")
        mask = np.zeros(self._parameters[parameter].values.size, bool)
        for term in self._model._components[part]._penalised_terms().values():
            if term.parameter == name:
                mask[term.entries] = True
        return np.resize(mask, self._attributes[parameter].shape)  # repeats what is shared

    def matrix(self, matrix: Floats, names: Mapping[int, str]) -> list[list[str]]:
        """The moves among some states, by their numbers. With intervals if they are parameters."""
        table = np.stack([matrix, *np.full((2, *matrix.shape), np.nan)])
        if "transition" in self._attributes:
            table = self.of("transition")[0]
        targets = {**names, len(matrix): "the end"} if table.shape[2] > len(matrix) else names
        rows = [["", *(f"to {name}" for name in targets.values())]]
        for k, name in names.items():
            rows.append([f"from {name}", *map(_probability_cell, *table[:, k, list(targets)])])
        return rows

    def by_state(self, names: Sequence[str]) -> list[list[str]]:
        """What has no table of its own, with a column for each state.

        What belongs to no state stands in the first.
        """
        elsewhere = {"transition", "initial.coefficients"}
        elsewhere |= set() if self._is_initial_shown else {"initial"}
        if len(self._attributes.get("initial.within", ())) == self._model.n_states:
            elsewhere.add("initial.within")  # each cluster has one state
        if isinstance(self._model.transition, LogitTransition | ContinuousTransition):
            elsewhere |= {name for name in self._attributes if name.startswith("transition")}
        if isinstance(self._model.transition, SemiMarkov):
            elsewhere.add("transition.transition")
        rows = [["", *names[:MOST_STATES]]]
        for quantity, ends in zip(self._quantities, self._ends, strict=True):
            if quantity.parameter not in elsewhere:
                rows += self._rows(quantity, ends)
        return rows

    def _rows(self, quantity: _Quantity, ends: Floats) -> Iterator[list[str]]:
        name, values, emission = quantity.parameter, quantity.values, self._model.emission
        domain, axes = self._parameters[name].domain, self._axes[name]
        of_state: Integers | slice = slice(None)
        if isinstance(emission, Tied) and name.startswith("emission"):
            inner = summary._emission_axes(emission.emission, self._model.columns)
            axes, of_state = inner[name.removeprefix("emission.")], emission.of_state
        if name == "initial.within" or name.startswith("transition.durations"):
            axes = axes[len(axes) + 1 - values.ndim :]  # the first is that of the states
        is_correlation = quantity.title.endswith("correlations")
        axes = axes[:-1] if domain == "covariance" and not is_correlation else axes
        table = np.concatenate([values[None], ends])
        table = table[:, None] if values.ndim <= len(axes) else table[:, of_state]
        shape = table.shape[2:]
        axes = [
            [f"component {m}" for m in range(n)] for n in shape[: len(shape) - len(axes)]
        ] + axes
        is_move = quantity.title.startswith("transition") and shape[:1] == (self._model.n_states,)
        if is_move:
            axes[0] = [f"to {state}" for state in style.short_names(self._model)]
        is_shown = np.triu(np.ones(shape, bool), 1) if is_correlation else np.ones(shape, bool)
        if (is_penalised := self._is_penalised(name)).any():
            is_shown &= ~is_penalised.reshape(-1, *shape).any(0)
        entries = np.argwhere(is_shown)
        if domain == "simplex":  # of many, the largest say the most
            largest = np.argsort(-table[0].max(0).ravel(), kind="stable")
            entries = entries[np.sort(largest[:MOST_ENTRIES])]
        written = _probability_cell if domain in ("simplex", "unit") else cell
        for index in entries[:MOST_ENTRIES]:
            labels = [label(axis[i]) for axis, i in zip(axes, index, strict=True)]
            words = ", ".join(labels)
            if isinstance(emission, ConditionalCategorical) and name.startswith("emission"):
                words = f"{labels[-1]} after {' '.join(labels[:-1])}"
            title = f"{quantity.title}: {words}" if words else quantity.title
            yield [title, *map(written, *table[:, :MOST_STATES][(..., *index)])]
        if (more := int(is_shown.sum()) - MOST_ENTRIES) > 0:
            yield [f"{quantity.title}: {more:,} more"]

    def _quantities_of(self, model: HMM) -> Iterator[_Quantity]:
        attributes = model._attributes()
        for name in sorted(attributes, key=lambda name: not name.startswith("emission")):
            values = attributes[name]
            title = (
                name.removeprefix("emission.")
                .replace("transition.durations", "durations")
                .replace(".", " ")
                .replace("_", " ")
            )
            part, _, own = title.rpartition(" ")
            domain = self._parameters[name].domain
            if domain == "covariance":
                deviations = np.sqrt(values.diagonal(0, -2, -1))
                correlations = values / (deviations[..., None] * deviations[..., None, :])
                kind = "deviations" if own == "covariances" else "scales"
                yield _Quantity(name, f"{part} {kind}".lstrip(), deviations)
                yield _Quantity(name, f"{part} correlations".lstrip(), correlations)
            elif name == "initial.within":
                yield _Quantity(name, "initial, within the cluster", values.sum(0))
            elif own == "variances" and domain != "real":  # as against a formula's coefficients
                yield _Quantity(name, f"{part} deviations".lstrip(), np.sqrt(values))
            elif domain == "angle":  # an interval must not be cut in two at ±π
                yield _Quantity(name, title, angles.around(values, self._attributes[name]))
            else:
                yield _Quantity(name, title, values)

    def _in_a_row(self, model: HMM) -> Floats:
        return np.concatenate([quantity.values.ravel() for quantity in self._quantities_of(model)])


def _takes_a_while(fit: Fit) -> bool:
    """The information takes a pass over the rows for each pair of a state's coefficients."""
    model, rules = fit.model, fit._rules
    pairs = (model._emission.n_parameters / model.n_states) ** 2 if curves.responses(model) else 0
    return pairs * len(rules.data.values) > _MOST_WORK or is_slow(rules, fit._n_parameters or 0)


def number_format(spread: float, value: float) -> str:
    """The format that shows two digits of a spread, and a value to the same place."""
    place = int(np.floor(np.log10(spread)))
    if place >= -7 and abs(value) < 1e15:
        return f"z,.{max(1 - place, 0)}f"
    return f".{int(np.clip(np.log10(abs(value) or spread) - place + 2, 2, 16))}g"


def cell(value: float, low: float, high: float) -> str:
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
