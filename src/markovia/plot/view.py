"""A model and data, checked and laid out for drawing."""

from collections import Counter
from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers
from markovia.emissions import SwitchingMean, Tied
from markovia.inference.forecast import Forecast
from markovia.learning import Fit
from markovia.learning.bayes.posterior import Posterior
from markovia.plot import style
from markovia.plot.timeline import Timeline
from markovia.sequences import Data, arrays

_DRAWS = 400  # of a posterior, over which a figure averages


class Column(NamedTuple):
    """One observed column."""

    place: int
    name: str  # safe to draw
    values: np.ndarray  # doubles, unless they are symbols
    part: Any  # the emission that models it
    is_symbols: bool

    @property
    def title(self) -> str:
        """The name as text, outside a figure."""
        return self.name.replace(r"\$", "$")


class View:
    """`data` has its rows in order of time, gaps included, and so have all results."""

    def __init__(
        self, model: object, data: Data, times: ArrayLike | None = None, sequence: Hashable = None
    ) -> None:
        self.model, self._given = style.as_model(model), model
        whole = self.model._matched(data)
        self.data = whole._with(positions=None)
        span = slice(None)
        if sequence is not None:
            if sequence not in whole:
                choices = ", ".join(map(repr, whole.keys[:5])) + ", ..." * (len(whole) > 5)
                raise ValueError(f"sequence is {sequence!r}; choose from {choices}")
            self.data = self.data[sequence]
            number = whole.keys.index(sequence)
            span = slice(whole.bounds[number], whole.bounds[number + 1])
        if times is None and type(data).__module__.startswith("pandas"):
            is_default = type(data.index).__name__ == "RangeIndex" and data.index.name is None
            times = None if is_default else data.index
        self.timeline = Timeline.of(times, whole, span)
        self.n_columns = self.data.values[0:1].size

    @cached_property
    def path(self) -> Integers:
        """The most probable states."""
        return self.model.viterbi(self.data).states

    @cached_property
    def posterior(self) -> Floats:
        """γ, (rows, K)."""
        if isinstance(self._given, Posterior):
            return self._given._reported.smooth(self.data, draws=_DRAWS)
        return self.model.smooth(self.data)

    @cached_property
    def occupancy(self) -> Floats:
        """Each state's share of the rows."""
        if isinstance(self._given, Fit):
            return self._given.occupancy
        return self.weights @ self.posterior / self.weights.sum()

    def forecast(self, steps: int, covariates: Any) -> Forecast:
        """That of the rows after the data."""
        if isinstance(self._given, Posterior):
            return self._given.forecast(self.data, steps, covariates=covariates, draws=_DRAWS)
        return self.model.forecast(self.data, steps, covariates=covariates)

    @cached_property
    def emitting(self) -> "View":
        """The view of the chain whose states each have a distribution: usually this one."""
        is_own = not isinstance(self.model.emission, SwitchingMean)
        return self if is_own else View(self.model.expanded(), self.data)

    @cached_property
    def memberships(self) -> Floats:
        """P(cluster | sequence), (sequences, clusters)."""
        return self.model.by_group(self.posterior[self.data.bounds[:-1]])

    @cached_property
    def residuals(self) -> Floats | ValueError:
        """The pseudo-residuals, (rows, columns), or the reason why the model has none."""
        try:
            return self.model.residuals(self.data).reshape(len(self.data.values), -1)
        except ValueError as error:
            return error

    @cached_property
    def weights(self) -> Floats:
        """For each row, the weight of its sequence."""
        weights = self.data.weights
        return (np.ones(len(self.data)) if weights is None else weights).repeat(self.data.lengths)

    @property
    def is_conditional(self) -> bool:
        """Whether a state's distribution may depend on covariates or on earlier rows."""
        lags: int = getattr(self.model.emission, "_n_lags", 0)
        emission = self.model._emission
        may_read = bool(emission._n_covariates or emission._calls_python)
        return lags > 0 or (may_read and self.data.covariates is not None)

    def column(self, column: Hashable | None) -> Column:
        """By name or position; the first for None."""
        names = self.data.columns or self.model.columns
        if names and column in names:
            place = names.index(column)
        elif column is None or column in range(self.n_columns):
            place = int(column or 0)  # type: ignore[call-overload]
        else:
            choices = list(names or range(self.n_columns))
            raise ValueError(f"column is {column!r}; choose from {choices}")
        part = _part(self.model.emission, place, names[place] if names else place)
        values = arrays.as_array("data", self.data.table(self.n_columns)[:, place])
        is_symbols = hasattr(part, "symbols") or values.dtype.kind not in arrays.NUMERIC
        name = f"column {place}" if self.n_columns > 1 else "symbol" if is_symbols else "value"
        name = style.plain(names[place], 40) if names else name
        values = values if is_symbols else values.astype(np.float64)
        return Column(place, name, values, part, is_symbols)


def commonest(column: Column, count: int) -> tuple[list[Hashable], Floats]:
    """Up to `count` symbols with their shares of the rows: all in order, or else by frequency."""
    values = column.values[~arrays.is_missing(column.values)]
    if values.dtype.kind == "O":
        counts = dict(Counter(values.tolist()))
    else:
        distinct, totals = np.unique(values, return_counts=True)
        counts = dict(zip(distinct.tolist(), totals.tolist(), strict=True))
    symbols = list(getattr(column.part, "symbols", None) or counts)
    if not hasattr(column.part, "symbols") or column.part.symbols is None:
        size = np.shape(getattr(column.part, "probabilities", ()))[1:][-1:]
        symbols = list(range(*size)) if size else symbols
    if len(symbols) > count:
        symbols = sorted(counts, key=counts.__getitem__, reverse=True)[:count]
    return symbols, np.array([counts.get(s, 0) for s in symbols]) / max(len(values), 1)


def _part(emission: Any, place: int, name: Hashable) -> Any:
    if isinstance(emission, Tied):
        return _part(emission.emission, place, name)
    for key, part in getattr(emission, "parts", {}).items():
        if {place, name} & set(key if isinstance(key, tuple) else (key,)):
            return _part(part, place, name)
    inner = getattr(emission, "components", None)
    return inner if hasattr(inner, "symbols") else emission
