"""The columns that one factor makes of its values, and what it must remember to make them again."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_names, as_numbers
from markovia.formulas.parsing import Factor
from markovia.immutable import Immutable
from markovia.sequences import Sequences
from markovia.sequences.covariates import Text, level_of

_MOST_KNOTS, _HIGHEST_DEGREE = 100, 20


class Basis(Immutable, ABC):
    """Built from its factor and from the `remembered` attributes, which a model file holds."""

    remembered: ClassVar[tuple[str, ...]] = ()
    factor: Factor
    size: int
    penalty: Floats | None = None  # (size, size)
    rank: int  # of the penalty

    @property
    def names(self) -> list[str]:
        return [f"{self.factor.text}[{column + 1}]" for column in range(self.size)]

    def to_dict(self) -> dict[str, Any]:
        return {name: np.asarray(getattr(self, name), object).tolist() for name in self.remembered}


class Levels(Basis):
    """An indicator for each level. The first is the reference, which a term may leave out."""

    remembered = ("levels",)
    levels: tuple[str, ...]
    _places: dict[str, int]

    def __init__(self, factor: Factor, levels: list[str]) -> None:
        if not isinstance(levels, list) or {*map(type, levels)} != {str}:
            raise ValueError(f"the levels of {factor.text} are {levels!r:.40}; give a list of text")
        names = as_names(f"the levels of {factor.text}", levels, len(levels))
        places = {level: place for place, level in enumerate(names)}
        self._set(factor=factor, levels=names, size=len(names), _places=places)

    @classmethod
    def learn(cls, factor: Factor, values: Floats | Text) -> Self:
        text = Text.of(values)
        levels = [text.levels[code] for code in np.flatnonzero(np.bincount(text.codes))]
        fractions = [level for level in levels if re.fullmatch(r"\s*[-+]?\d*[.,]\d+\s*", level)]
        if factor.kind == "plain" and len(fractions) > len(levels) / 2:
            raise ValueError(
                f"{factor.text} holds numbers as text, such as {fractions[0]!r}; convert it to "
                f"numbers, or write C({factor.text}) to give each value a coefficient"
            )
        if (given := dict(factor.options).get("reference")) is not None:
            if (reference := level_of(given)) not in levels:
                raise ValueError(f"{factor.text} names no level; choose from {_listed(levels)}")
            levels.sort(key=lambda level: level != reference)
        return cls(factor, levels)

    @property
    def names(self) -> list[str]:
        return [f"{self.factor.text}[{level}]" for level in self.levels]

    def indicators(self, values: Floats | Text, data: Sequences) -> Floats:
        """(rows, size)."""
        return (self._codes(Text.of(values), data)[:, None] == np.arange(self.size)).astype(float)

    def _codes(self, text: Text, data: Sequences) -> Integers:
        codes = text.places_in(self._places)
        if codes[row := int(codes.argmin())] < 0:
            place = data.place(row, name_sequence=len(data) > 1)
            raise ValueError(
                f"{self.factor.expression.text} has the new level {text.levels[text.codes[row]]!r} "
                f"at {place}, which has no coefficient; give one of {_listed(list(self.levels))}, "
                "or fit the model to data that have it"
            )
        return codes


class Groups(Levels):
    """A random effect for each group. A new group has their mean, which is zero."""

    @property
    def penalty(self) -> Floats:  # type: ignore[override]
        return np.eye(self.size)

    @property
    def rank(self) -> int:  # type: ignore[override]
        return self.size

    def _codes(self, text: Text, data: Sequences) -> Integers:
        return text.places_in(self._places)


class Curve(Basis):
    """Functions of a number."""

    @classmethod
    @abstractmethod
    def learn(cls, factor: Factor, values: Floats, typical: Floats) -> Self:
        """From `values` that include the extremes, and from a fair sample of them."""

    @abstractmethod
    def columns(self, values: Floats) -> Floats:
        """(rows, size)."""


class Line(Curve):
    """The number itself."""

    def __init__(self, factor: Factor) -> None:
        self._set(factor=factor, size=1)

    @classmethod
    def learn(cls, factor: Factor, values: Floats, typical: Floats) -> Self:
        return cls(factor)

    @property
    def names(self) -> list[str]:
        return [self.factor.text]

    def columns(self, values: Floats) -> Floats:
        return values[:, None]


class Polynomial(Curve):
    """Uncorrelated polynomials with variance one, or `raw` powers.

    With (a, b, c) a row of the `recurrence`, the next is ((x - a) · last - b · last but one) / c.
    """

    remembered = ("recurrence",)
    recurrence: Floats

    def __init__(self, factor: Factor, recurrence: ArrayLike) -> None:
        degree = _count(factor, "degree", 1, 1, _HIGHEST_DEGREE)
        table = _shaped(factor, "recurrence", recurrence, (degree, 3))
        self._set(factor=factor, recurrence=table, size=degree)

    @classmethod
    def learn(cls, factor: Factor, values: Floats, typical: Floats) -> Self:
        degree = _count(factor, "degree", 1, 1, _HIGHEST_DEGREE)
        if dict(factor.options).get("raw"):
            return cls(factor, [[0.0, 0.0, 1.0]] * degree)
        sample = typical if len(np.unique(typical)) > degree else values
        _require_distinct(factor, np.unique(sample), degree + 1)
        earlier, last, norm = np.zeros(len(sample)), np.ones(len(sample)), 0.0
        recurrence = []
        for _ in range(degree):
            shift = np.mean(sample * last**2)
            following = (sample - shift) * last - norm * earlier
            weight, norm = norm, float(np.sqrt(np.mean(following**2)))
            recurrence.append([float(shift), weight, norm])
            earlier, last = last, following / norm
        return cls(factor, recurrence)

    def columns(self, values: Floats) -> Floats:
        columns = [np.zeros(len(values)), np.ones(len(values))]
        for shift, weight, norm in self.recurrence:
            columns.append(((values - shift) * columns[-1] - weight * columns[-2]) / norm)
        return np.column_stack(columns[2:])


class BSpline(Curve):
    """B-splines without the first, as R's bs() gives them. `knots` include the two ends."""

    remembered = ("knots",)
    knots: Floats
    _spline: Any

    def __init__(self, factor: Factor, knots: ArrayLike) -> None:
        from scipy import interpolate

        degree, size = self._dimensions(factor)
        inner = _knots(factor, knots, size - degree + 2)
        spline = interpolate.BSpline(np.pad(inner, degree, "edge"), np.eye(size + 1)[:, 1:], degree)
        self._set(factor=factor, knots=inner, size=size, _spline=spline)

    @staticmethod
    def _dimensions(factor: Factor) -> tuple[int, int]:
        degree = _count(factor, "degree", 3, 1, 5)
        return degree, _count(factor, "df", degree, degree, _MOST_KNOTS)

    @classmethod
    def learn(cls, factor: Factor, values: Floats, typical: Floats) -> Self:
        degree, size = cls._dimensions(factor)
        _require_distinct(factor, np.unique(values), size + 1)
        return cls(factor, _quantiles(values, typical, size - degree + 2))

    def columns(self, values: Floats) -> Floats:
        return self._spline(values)


class NaturalSpline(Curve):
    """A cubic spline that runs straight on beyond its knots, or repeats with a `period`.

    Its coefficients are its heights at the knots above that at the first. The columns have their
    `means` taken off, which leaves the level to the intercept.
    """

    remembered = ("knots", "means")
    knots: Floats
    means: Floats
    _spline: Any  # of the share of the way from the first knot to the last

    def __init__(self, factor: Factor, knots: ArrayLike, means: ArrayLike) -> None:
        from scipy import interpolate

        is_periodic = _period(factor) is not None
        places = _knots(factor, knots)
        size = len(places) - 1 - is_periodic
        heights = np.eye(len(places), size, -1)
        shares = (places - places[0]) / (places[-1] - places[0])
        ends = "periodic" if is_periodic else "natural"
        spline = interpolate.CubicSpline(shares, heights, bc_type=ends)
        self._set(factor=factor, knots=places, size=size, _spline=spline)
        self._set(means=_shaped(factor, "means", means, (size,)))

    @classmethod
    def learn(cls, factor: Factor, values: Floats, typical: Floats) -> Self:
        knots = cls._place_knots(factor, values, typical)
        size = len(knots) - 1 - (_period(factor) is not None)
        uncentred = cls(factor, knots, np.zeros(size))
        return cls(factor, knots, uncentred.columns(typical).mean(0))

    @staticmethod
    def _place_knots(factor: Factor, values: Floats, typical: Floats) -> Floats:
        count = _count(factor, "df", 1, 1, _MOST_KNOTS) + 1
        _require_distinct(factor, np.unique(values), count)
        return _quantiles(values, typical, count)

    def columns(self, values: Floats) -> Floats:
        shares = (values - self.knots[0]) / (self.knots[-1] - self.knots[0])
        if self._spline.extrapolate == "periodic":
            return self._spline(shares) - self.means
        inside = shares.clip(0, 1)
        columns = self._spline(inside)
        if (beyond := np.flatnonzero(shares != inside)).size:
            columns[beyond] += (shares - inside)[beyond, None] * self._spline(inside[beyond], 1)
        return columns - self.means


class Smooth(NaturalSpline):
    """Such a spline, penalised by the integral of its squared second derivative."""

    def __init__(self, factor: Factor, knots: ArrayLike, means: ArrayLike) -> None:
        super().__init__(factor, knots, means)
        if self.size < 2:
            raise ValueError(f"{factor.text} has only {len(self.knots)} knots; give it more")
        # The second derivative is linear between knots, so two Gauss points each are exact.
        widths = np.diff(self._spline.x)[:, None]
        points = self._spline.x[:-1, None] + widths * (0.5 + np.array([-1, 1]) / np.sqrt(12))
        roots = (self._spline(points, 2) * np.sqrt(widths / 2)[..., None]).reshape(-1, self.size)
        penalty = roots.T @ roots
        rank = self.size - (_period(factor) is None)  # a straight line costs nothing
        # Scaled so that the same smoothness means much the same for any knots.
        typical_size = np.exp(np.log(np.linalg.svd(roots, compute_uv=False)[:rank]).mean() * 2)
        self._set(penalty=penalty / typical_size, rank=rank)

    @staticmethod
    def _place_knots(factor: Factor, values: Floats, typical: Floats) -> Floats:
        period = _period(factor)
        distinct = np.unique(values if period is None else values % period)
        count = _count(factor, "k", int(np.clip(len(distinct), 3, 10)), 3, _MOST_KNOTS)
        _require_distinct(factor, distinct, count)
        if period is not None:
            return np.linspace(0, period, count + 1)
        return _quantiles(values, np.unique(typical), count)


CURVES: dict[str, type[Curve]] = {
    "plain": Line,
    "poly": Polynomial,
    "bs": BSpline,
    "ns": NaturalSpline,
    "s": Smooth,
}


def kind_of(factor: Factor, is_text: bool) -> type[Basis]:
    """The basis for a factor, given whether its values are text."""
    if factor.kind == "re":
        return Groups
    return Levels if is_text and factor.kind == "plain" else CURVES.get(factor.kind, Levels)


def _quantiles(values: Floats, typical: Floats, count: int) -> Floats:
    """Knots from the least value to the greatest; among the distinct values if some would tie."""
    levels = np.linspace(0, 1, count)
    knots = np.quantile(typical, levels)
    knots[[0, -1]] = values.min(), values.max()
    return knots if (np.diff(knots) > 0).all() else np.quantile(np.unique(values), levels)


def _count(factor: Factor, name: str, default: int, least: int, most: int) -> int:
    value = dict(factor.options).get(name, default)
    if value not in range(least, most + 1):
        raise ValueError(f"{factor.text} needs a whole number from {least} to {most} as {name}")
    return int(value)


def _period(factor: Factor) -> float | None:
    period = dict(factor.options).get("period")
    if isinstance(period, str) or (period is not None and not 0 < period < np.inf):
        raise ValueError(f"{factor.text} needs a positive number as period")
    return period


def _require_distinct(factor: Factor, distinct: Floats, count: int) -> None:
    if len(distinct) < count:
        name = factor.expression.text
        raise ValueError(
            f"{factor.text} needs {count} distinct values, but {name} has {len(distinct)}; "
            f"ask for fewer columns, or write C({name})"
        )


def _shaped(factor: Factor, name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = as_numbers(f"the {name} of {factor.text}", values)
    if array.shape != shape:
        raise ValueError(f"{factor.text} has {name} of shape {array.shape}; give {shape}")
    return array


def _knots(factor: Factor, values: ArrayLike, count: int | None = None) -> Floats:
    knots = _shaped(factor, "knots", values, (count or np.size(values),))
    if not 2 <= len(knots) <= _MOST_KNOTS + 1 or not (np.diff(knots) > 0).all():
        raise ValueError(f"{factor.text} needs from 2 to {_MOST_KNOTS + 1} knots, in rising order")
    return knots


def _listed(levels: list[str]) -> str:
    more = f" and {len(levels) - 10:,} more" if len(levels) > 10 else ""
    return ", ".join(map(repr, levels[:10])) + more
