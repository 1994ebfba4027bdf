"""Where each parameter's linear predictors lie, among encoded columns and among coefficients."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, Integers
from markovia.emissions.formula.forms import Form
from markovia.emissions.formula.links import Link
from markovia.formulas import Design
from markovia.sequences import Sequences


class Predictor(NamedTuple):
    """One parameter. It has a place for an intercept, which stays zero if its design has none."""

    name: str
    link: Link
    design: Design | None  # None for a parameter that is constant within a state
    copies: int  # one for each outcome but the first, or else one
    first: int  # its first encoded column, after the responses
    at: int  # its first coefficient

    @property
    def has_intercept(self) -> bool:
        return self.design is None or self.design.has_intercept

    @property
    def has_offset(self) -> bool:
        return self.design is not None and self.design.has_offset

    @property
    def n_slopes(self) -> int:
        return 0 if self.design is None else len(self.design.names) - self.has_intercept

    @property
    def columns(self) -> slice:
        """The encoded columns of its slopes. Any offset follows them."""
        return slice(self.first, self.first + self.n_slopes)

    @property
    def places(self) -> Integers:
        """Those of each copy's intercept and slopes, (copies, 1 + slopes)."""
        return self.at + np.arange(self.copies * (1 + self.n_slopes)).reshape(self.copies, -1)

    @property
    def terms(self) -> Integers:
        """The `places` that stand for the design's P columns."""
        return self.places[:, 1 - self.has_intercept :]


class Group(NamedTuple):
    """The coefficients that make one `Parameter`."""

    predictor: Predictor
    places: Integers  # among a state's D · Q, in the shape that users see
    terms: Integers  # the columns of the design that they stand for
    is_shared: bool


class Predictors:
    """All J of them, for a form and the designs of some of its parameters.

    A state has Q coefficients for each of its D independent columns. `shape` is that of a response,
    or (M,) for one with M outcomes.

    Attributes
    ----------
    records : ndarray, (J, 4)
        As `kernels.table_for` takes them.
    owners, intercepts, sources : ndarray, (Q,)
        For each coefficient, its predictor, the place of that predictor's intercept, and the
        encoded column that it multiplies, which is -1 for an intercept.
    is_term, is_shared : ndarray of bool, (Q,)
    groups : dict of Group
        Under the names of the emission's parameters.
    """

    def __init__(self, form: Form, designs: Mapping[str, Design], shape: tuple[int, ...]) -> None:
        self.form, self.designs, self.shape = form, dict(designs), shape
        self.n_responses = int(np.prod(shape))
        self.n_outcomes = self.n_responses if form.has_outcomes else 1
        self.n_columns = self.n_responses // self.n_outcomes
        self.each = list[Predictor]()
        self.n_encoded = self.size = 0
        for name, link in form.links.items():
            copies = self.n_outcomes - form.has_outcomes
            own = Predictor(name, link, designs.get(name), copies, self.n_encoded, self.size)
            self.each.append(own)
            self.n_encoded += own.n_slopes + own.has_offset
            self.size += own.places.size

        copied = [(own, places[0]) for own in self.each for places in own.places]
        records = [(self.n_responses + p.first, p.n_slopes, p.has_offset, at) for p, at in copied]
        self.records = np.array(records, np.int64)
        self.links = [own.link for own, _ in copied]
        self.owners = np.arange(len(copied)).repeat(1 + self.records[:, 1])
        self.intercepts = self.records[self.owners, 3]
        self.sources = np.full(self.size, -1)
        self.is_term, self.is_shared = np.zeros((2, self.size), bool)
        for own in self.each:
            self.sources[own.places[:, 1:]] = own.first + np.arange(own.n_slopes)
            self.is_term[own.terms] = True
            self.is_shared[own.terms] = own.design.shared if own.design else False
        self.groups = dict(named for own in self.each for named in self._groups(own))

    def places_of(self, own: Predictor) -> Integers:
        """Among a state's D · Q coefficients, one parameter's, in the shape that users see."""
        if self.form.has_outcomes:
            return own.terms
        starts = self.size * np.arange(self.n_columns).reshape(self.shape)
        return starts[..., None] + own.terms[0] if own.design else starts + own.at

    def encode(self, data: Sequences) -> Floats:
        """The columns of all designs but their intercepts, each followed by any offset."""
        columns = np.empty((len(data.values), self.n_encoded))
        for own in self.each:
            if own.design:
                columns[:, own.columns] = own.design.matrix(data)[:, int(own.has_intercept) :]
                if own.has_offset:
                    columns[:, own.columns.stop] = own.design.offset(data)
        return columns

    def multiplied(self, columns: Floats, for_intercepts: float = 1.0) -> Floats:
        """From (..., encoded columns) to what each coefficient multiplies, (..., Q)."""
        ones = np.full((*columns.shape[:-1], 1), for_intercepts)
        return np.concatenate([columns, ones], -1)[..., self.sources]

    def evaluate(self, columns: Floats, coefficients: Floats) -> Floats:
        """The predictors, (rows, K, D, J), from encoded columns and (K, D, Q) coefficients."""
        found = []
        for own in self.each:
            block = coefficients[..., own.places]
            values = np.tensordot(columns[:, own.columns], block[..., 1:], (1, -1)) + block[..., 0]
            if own.has_offset:
                values += columns[:, own.columns.stop, None, None, None]
            found.append(values)
        return np.concatenate(found, -1)

    def values(self, predictors: Floats) -> dict[str, Floats]:
        """The form's parameters, from (..., D, J) predictors."""
        if self.form.has_outcomes:
            return {own.name: own.link.inverse(predictors[..., 0, :]) for own in self.each}
        shape = (*predictors.shape[:-2], *self.shape)
        return {
            own.name: own.link.inverse(predictors[..., j].reshape(shape))
            for j, own in enumerate(self.each)
        }

    def _groups(self, own: Predictor) -> Iterator[tuple[str, Group]]:
        places = self.places_of(own)
        if own.design is None:
            yield own.name, Group(own, places, np.arange(0), is_shared=False)
            return
        for suffix, is_shared in (("coefficients", False), ("shared", True)):
            if len(terms := np.flatnonzero(own.design.shared == is_shared)):
                yield f"{own.name}.{suffix}", Group(own, places[..., terms], terms, is_shared)
