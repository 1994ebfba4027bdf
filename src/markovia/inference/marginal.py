"""One column of an emission by itself, through nothing but the emission's public methods."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers
from markovia.emissions import Independent, component
from markovia.emissions.combined import angles
from markovia.emissions.compiled import CompiledEmission
from markovia.inference.simulate import emission_covariates
from markovia.sequences import Sequences
from markovia.sequences.arrays import NUMERIC, is_missing, join
from markovia.sequences.checked import LARGEST

_DRAWS = 64  # from each state, to see where its values lie
_MAGNITUDE = np.int64(2**63 - 1)  # the bits of a double but its sign


@contextmanager
def needed_for(what: str, remedy: str) -> Iterator[None]:
    """Turn an emission's lack of a method into an error that says what to do."""
    try:
        yield
    except NotImplementedError as error:
        raise ValueError(f"cannot compute {what}: {error}; {remedy}") from None


def log_densities(model: BaseModel, data: Sequences) -> Floats:
    """log P(row | state), (rows, K); zero for a missing row."""
    return component.log_densities(model._emission, data)


def shares(model: BaseModel, data: Sequences, *, below: bool = False) -> Floats:
    """The emission's `cdf` or `cdf_below`, (rows, K, D); NaN where a value is missing."""
    emission, rows = model.emission, len(data.values)
    method = emission.cdf_below if below else emission.cdf
    if isinstance(emission, CompiledEmission):
        return method(data).reshape(rows, model.n_states, -1)
    blank = is_missing(data.values).reshape(rows, -1)
    table = np.full((rows, model.n_states, blank.shape[1]), np.nan)
    if (seen := ~blank.all(1)).any():
        covariates = emission_covariates(model, data)
        found = np.asarray(
            method(data.values[seen], None if covariates is None else covariates[seen])
        )
        if found.shape[:2] != table[seen].shape[:2] or found.size != table[seen].size:
            raise ValueError(
                f"{type(emission).__name__}.{method.__name__} gave shape {found.shape}; "
                "make it (rows, K), or (rows, K, D) for D columns"
            )
        table[seen] = found.reshape(-1, *table.shape[1:])
    return np.where(blank[:, None], np.nan, table)


def parts(model: BaseModel, data: Sequences) -> Iterator[tuple[BaseModel, Sequences]]:
    """For each part of an `Independent` emission, the model that has only it, and its columns."""
    assert isinstance(model.emission, Independent)
    for part, own in model.emission._split(data):
        emission = component.emission_component(part, model.n_states)
        yield model._with(_emission=emission, columns=None), own


def leaves(model: BaseModel, data: Sequences) -> Iterator[tuple[BaseModel, Sequences]]:
    """The `parts`, and theirs in turn. Any other emission is its own only part."""
    if isinstance(model.emission, Independent):
        for pair in parts(model, data):
            yield from leaves(*pair)
    else:
        yield model, data


def by_part(
    model: BaseModel, data: Sequences, compute: Callable[[BaseModel, Sequences], Floats]
) -> Floats:
    """Join, along their last axis, what `compute` makes of each of the `leaves`.

    A part that lacks a method gets NaN, unless all do.
    """
    if not isinstance(model.emission, Independent):
        return compute(model, data)
    found, layout = {}, model.emission._layout
    for number, pair in enumerate(parts(model, data)):
        try:
            found[number] = by_part(*pair, compute)
        except NotImplementedError:
            if not found and number == len(layout.groups) - 1:
                raise
    front = next(iter(found.values())).shape[:-1]
    blanks = (np.broadcast_to(np.nan, (*front, len(group))) for group in layout.groups)
    return layout.join([found.get(number, blank) for number, blank in enumerate(blanks)])


def rows_before(
    data: Sequences, rows: Integers, count: int, firsts: Integers | None = None
) -> np.ndarray:
    """So many values before each row, newest first, with shape (len(rows), count, D).

    Those before `firsts`, which by default start each row's sequence, are missing.
    """
    if firsts is None:
        firsts = data.bounds[data.bounds.searchsorted(rows, "right") - 1]
    taken = rows[:, None] - np.arange(1, count + 1)
    is_numeric = data.values.dtype.kind in NUMERIC
    table = data.values[np.maximum(taken, 0)].astype(np.float64 if is_numeric else object)
    table[taken < firsts[:, None]] = np.nan if is_numeric else None
    return table.reshape(*taken.shape, math.prod(data.values.shape[1:]))


def replaced(model: BaseModel, data: Sequences, rows: Integers, values: np.ndarray) -> Sequences:
    """Other values for some rows, each as the end of a sequence of the lags that it needs."""
    span = model._emission._n_lags + 1
    taken = np.maximum(rows[:, None] + np.arange(1 - span, 1), 0).ravel()
    if span > 1:
        lags = rows_before(data, rows, span - 1)[:, ::-1]
        values = join([lags, values.reshape(len(rows), 1, -1)], 1)
    table = values.reshape(-1, *data.values.shape[1:])
    return data._with(
        values=table,
        covariates=None if data.covariates is None else data.covariates[taken],
        bounds=np.arange(0, len(taken) + 1, span),
        _keys=range(len(rows)),
        positions=None,
        known=None,
        weights=None,
    )


class Marginal:
    """Each state's law for one column, at rows of `data`, which supply covariates and lags.

    An emission refuses values outside its support, so the ends of that are found by trial.
    """

    def __init__(self, model: BaseModel, data: Sequences, column: int, row: int) -> None:
        self._model, self._data, self._column, self._row = model, data, column, row
        states = np.tile(np.arange(model.n_states), _DRAWS)
        covariates = emission_covariates(model, data)
        if covariates is not None:
            covariates = covariates[np.full(len(states), row)]
        drawn = model.emission.sample(states, covariates, np.random.default_rng(0))
        drawn = np.reshape(drawn, (len(states), -1))[:, column].astype(np.float64)
        self.whole = bool((drawn == np.floor(drawn)).all())
        self.usual = tuple(np.quantile(drawn, [0.25, 0.75], method="nearest"))
        self.resultants = angles.resultants(model.emission).get(column)  # None unless it has angles
        end = LARGEST if self.resultants is None else 3 * np.pi
        self._accepted, self._ends = list(self.usual), [-end, end]

    def cdf(self, rows: Integers, x: Floats) -> Floats:
        """P(value ≤ x | state), (len(rows), K), for x `within` the support."""
        with np.errstate(all="ignore"):
            table = shares(self._model, data := self._placed(rows, x))
        return table[data.bounds[1:] - 1, :, self._column]

    def turns(self, rows: Integers, x: Floats) -> Floats:
        """For angles: `cdf`, which counts from -π, plus one for each whole turn beyond."""
        whole = np.rint(x / (2 * np.pi))
        return self.cdf(rows, np.clip(x - 2 * np.pi * whole, -np.pi, np.pi)) + whole[:, None]

    def log_density(self, rows: Integers, x: Floats) -> Floats:
        """(len(rows), K), for x `within` the support."""
        with np.errstate(all="ignore"):
            table = log_densities(self._model, data := self._placed(rows, x))
        return table[data.bounds[1:] - 1]

    def quantiles(self, rows: Integers, weights: Floats, levels: Floats) -> Floats:
        """For each row, where the states' mixture under its (K,) weights reaches its level."""
        wanted = levels * weights.sum(1)
        if self.resultants is not None:
            cut = np.angle(weights @ self.resultants) - np.pi
            wanted += (weights * self.turns(rows, cut)).sum(1)
            return self._crossing(
                lambda x: (weights * self.turns(rows, x)).sum(1) - wanted, cut, cut + 2 * np.pi
            )

        def excess(x: Floats) -> Floats:
            return (weights * self.cdf(rows, x)).sum(1) - wanted

        ends = []
        for sign, start in zip((-1, 1), self.usual, strict=True):
            end, stride = np.full(len(rows), start), np.ptp(self.usual) or 1.0
            while (short := (excess(end) >= 0) == (sign < 0)).any():
                stride = max(4 * stride, 4 * np.spacing(np.abs(end).max()))
                if ((further := self.within(end + sign * stride * short)) == end).all():
                    break
                end = further
            ends.append(end)
        return self._crossing(excess, *ends)

    def _crossing(self, excess: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
        """The least value from `low` to `high` at which a rising function is not negative."""
        return first_where(lambda x: excess(x) >= 0, low, high)

    def within(self, x: Floats) -> Floats:
        """The nearest values that the emission accepts."""
        for side, sign in enumerate((-1, 1)):
            inside = self._accepted[side]
            far = sign * min((sign * x).max(), sign * self._ends[side])
            if sign * far > sign * inside:
                if self._refuses(np.array([far])):
                    far = self._ends[side] = self._end_between(inside, far)
                self._accepted[side] = far
        x = np.clip(x, *self._accepted)
        return np.floor(x) if self.whole else x

    def _end_between(self, inside: float, outside: float) -> float:
        sign = np.sign(outside - inside)
        ends = np.array([[inside], [outside]]) * sign
        first_refused = first_where(lambda x: self._refuses(sign * x), *ends)
        return sign * np.nextafter(first_refused[0], -np.inf)

    def _refuses(self, x: Floats) -> np.ndarray:
        try:
            self.log_density(np.array([self._row]), x)
        except ValueError:
            return np.array([True])
        return np.array([False])

    def _placed(self, rows: Integers, x: Floats) -> Sequences:
        values = np.full((len(rows), self._data.values[0:1].size), np.nan)
        values[:, self._column] = np.floor(x) if self.whole else x
        return replaced(self._model, self._data, rows, values)


def first_where(holds: Callable[[Floats], np.ndarray], low: Floats, high: Floats) -> Floats:
    """The least double from `low` to `high` at which a rising condition holds, or else `high`.

    Doubles are ordered as their bits are, so at most 64 halvings find it exactly, at any scale.
    """

    def flipped(bits: Integers) -> Integers:
        return bits ^ ((bits >> 63) & _MAGNITUDE)

    left, right = flipped(low.view(np.int64)), flipped(high.view(np.int64))
    while (left < right).any():
        middle = (left >> 1) + (right >> 1) + (left & right & 1)
        found = holds(flipped(middle).view(np.float64))
        left, right = (
            np.where(found, left, np.minimum(middle + 1, right)),
            np.where(found, middle, right),
        )
    return flipped(right).view(np.float64) + 0.0
