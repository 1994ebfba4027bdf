"""Rows of covariates in which one varies over the range of the data, and the others stand still."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.display import label
from markovia.emissions.covariates import with_names
from markovia.formulas import Design
from markovia.formulas.bases import Groups
from markovia.sequences import Sequences
from markovia.sequences.coercion import with_covariates
from markovia.sequences.covariates import level_of

_POINTS = 60
_MOST_LEVELS = 20


class Covariate(NamedTuple):
    """The distinct values that the data have, in order, and how many rows have each."""

    name: Hashable  # its position, if it has no name
    values: np.ndarray
    counts: Floats
    is_factor: bool  # whether nothing lies between its values
    is_random: bool  # whether it only tells the groups of random effects

    @property
    def title(self) -> str:
        return f"covariate {self.name}" if isinstance(self.name, int) else label(self.name)

    @property
    def usual(self) -> float | str:
        """The median or the commonest level. For random effects, a new group, which has none."""
        if self.is_random:
            return "?" + max(map(level_of, self.values.tolist()), key=len)
        middle = np.searchsorted(self.counts.cumsum(), self.counts.sum() / 2)
        return self.values.tolist()[self.counts.argmax() if self.is_factor else middle]

    def commonest(self) -> "Covariate":
        """With no more levels than can be drawn."""
        kept = np.sort(np.argsort(-self.counts, kind="stable")[:_MOST_LEVELS])
        return self._replace(values=self.values[kept], counts=self.counts[kept])


class Grid(NamedTuple):
    """`rows` has a row for each of the `points`, which are values of the `covariate`."""

    covariate: Covariate
    points: np.ndarray
    rows: Sequences
    held: list[str]  # a phrase for each of the other covariates


class Covariates:
    """Those that one part of a model needs: the `names`, or else all that the data have.

    Attributes
    ----------
    each : dict of Covariate
    read : list
        The names of those that matter to what is drawn: `only` these, if any are given.
    """

    def __init__(
        self,
        data: Sequences,
        names: tuple[Hashable, ...] | None,
        designs: Iterable[Design] = (),
        only: tuple[Hashable, ...] = (),
    ) -> None:
        if data.covariates is None:
            remedy = "pass the data of the fit, as mk.Sequences(..., covariates=...)"
            raise ValueError(f"the data have no covariates; {remedy}")
        data, designs = with_names(data, names), list(designs)
        table = np.asarray(data.covariates)
        self._known = data.covariate_names or tuple(range(table.shape[1]))
        if absent := [name for name in names or () if name not in self._known]:
            raise ValueError(f"the data lack the covariate {absent[0]!r}; pass the data of the fit")
        weights = None if data.weights is None else data.weights.repeat(data.lengths)
        self.each: dict[Hashable, Covariate] = {}
        for name in names or self._known:
            place = self._known.index(name)
            values, copies = np.unique(table[:, place], return_inverse=True)
            if levels := data.covariate_levels.get(place):
                values = np.array(levels)[values.astype(int)]
            is_factor = bool(levels) or len(values) <= 2 or any(name in d.levels for d in designs)
            counts = np.bincount(copies, weights).astype(np.float64)
            self.each[name] = Covariate(name, values, counts, is_factor, _is_random(name, designs))
        self.read = list(only or self.each)

    def grid(self, name: Hashable = None, at: Mapping[Hashable, object] | None = None) -> Grid:
        """Along one, by default the first. `at` has values for others, in place of the usual."""
        name = self.read[0] if name is None else name
        if not isinstance(name, Hashable) or name not in self.read:
            raise ValueError(f"covariate is {name!r:.40}; choose from {self.read}")
        at = self._checked({} if at is None else at, name)
        chosen = self.each[name]
        if chosen.is_factor:
            points = chosen.commonest().values
        else:
            points = np.linspace(chosen.values[0], chosen.values[-1], _POINTS)
        columns, held = self._held(at, name)
        return Grid(
            chosen, points, with_covariates(columns | {name: points}, (), len(points)), held
        )

    def usual(self) -> tuple[Sequences, list[str]]:
        """One row of usual values, and a phrase for each."""
        columns, held = self._held({}, None)
        return with_covariates(columns, (), 1), held

    def _held(
        self, at: Mapping[Hashable, object], varied: Hashable
    ) -> tuple[dict[Hashable, object], list[str]]:
        """A value for each covariate, and a phrase for each that matters but the `varied` one."""
        columns = {name: at.get(name, own.usual) for name, own in self.each.items()}
        held = [
            f"an average {own.title}"
            if own.is_random and name not in at
            else f"{own.title} = {_short(columns[name], own.is_factor)}"
            for name, own in self.each.items()
            if name != varied and name in self.read
        ]
        return columns, held

    def grids(self) -> Iterator[Grid]:
        """Along each that matters, unless it is constant."""
        return (self.grid(name) for name in self.read if len(self.each[name].values) > 1)

    def _checked(
        self, at: Mapping[Hashable, object], varied: Hashable
    ) -> Mapping[Hashable, object]:
        if not isinstance(at, Mapping):
            raise ValueError(f"at is {at!r:.40}; give a dict from covariates to their values")
        for name, value in at.items():
            if name == varied or name not in self._known:
                others = [other for other in self.each if other != varied]
                raise ValueError(f"at has {name!r}; choose from the other covariates, {others}")
            if not np.isscalar(value):
                raise ValueError(f"at has {value!r:.40} for {name!r}; give it one value")
        return at


def _is_random(name: Hashable, designs: list[Design]) -> bool:
    uses = [
        isinstance(basis, Groups)
        for design in designs
        for basis in design._bases.values()
        for part in basis.factor.expression.parts()
        if part.function == "column" and part.value == name
    ]
    return bool(uses) and all(uses)


def _short(value: object, is_level: bool) -> str:
    if is_level or not isinstance(value, float):
        return label(level_of(value))
    return f"{value:.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"
