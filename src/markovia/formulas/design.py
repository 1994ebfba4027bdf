"""A formula together with what it has learnt from data."""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import combinations, product
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.checks import Floats, as_numbers, check_memory, frozen
from markovia.formulas.bases import Basis, Curve, Levels, kind_of
from markovia.formulas.expressions import STANDARDISING, Expression, Standards
from markovia.formulas.parsing import Factor, Formula, parse
from markovia.formulas.penalties import Penalty
from markovia.immutable import Immutable
from markovia.sequences import Sequences
from markovia.sequences.covariates import Text
from markovia.sequences.digest import digest

MOST_COLUMNS = 1000
_BLOCK = 2**20  # entries of the matrix that are worked out at a time


class _Product(NamedTuple):
    """The products of the columns of some bases. The last basis varies fastest."""

    bases: tuple[Basis, ...]
    firsts: tuple[int, ...]  # each one's first column: 1 where a reference level is left out
    is_shared: bool

    @property
    def sizes(self) -> list[int]:
        return [basis.size - first for basis, first in zip(self.bases, self.firsts, strict=True)]

    @property
    def names(self) -> list[str]:
        parts = [basis.names[first:] for basis, first in zip(self.bases, self.firsts, strict=True)]
        return [":".join(names) or "Intercept" for names in product(*parts)]

    def penalties(self, columns: slice) -> Iterator[Penalty]:
        """Its penalty, if it has one, which holds alike for each column of the other bases."""
        for place, basis in enumerate(self.bases):
            if (copies := math.prod(self.sizes) // basis.size) and basis.penalty is not None:
                matrices: list[Floats] = [np.eye(size) for size in self.sizes]
                matrices[place] = basis.penalty
                matrix = reduce(lambda a, b: np.asarray(np.kron(a, b), np.float64), matrices)
                name = ":".join(basis.factor.text for basis in self.bases)
                yield Penalty(name, columns, frozen(matrix), basis.rank * copies)


class Design(Immutable):
    """Makes a matrix of any rows, with the levels, knots and centring of those that it learnt from.

    Build one with `learn` or `from_dict`.

    Attributes
    ----------
    formula : str
    covariates : tuple of str
        The names of those that it reads.
    names : tuple of P str
        Those of its columns, with "Intercept" first if there is one.
    shared : ndarray of bool, (P,)
        The columns that have one coefficient for all states.
    penalties : tuple of Penalty
        One for each term with s() or re().
    """

    formula: str
    covariates: tuple[str, ...]
    names: tuple[str, ...]
    shared: np.ndarray
    penalties: tuple[Penalty, ...]
    _bases: dict[str, Basis]  # by the text of their factors
    _standards: Standards
    _products: list[tuple[_Product, slice]]
    _offsets: tuple[Expression, ...]

    def __init__(self, formula: str, bases: dict[str, Basis], standards: Standards) -> None:
        parsed = parse(formula)
        products, count = list[tuple[_Product, slice]](), 0
        for part in _products(parsed, bases):
            products.append((part, slice(count, count := count + math.prod(part.sizes))))
            if count > MOST_COLUMNS:
                term = ":".join(basis.factor.text for basis in part.bases)
                raise ValueError(
                    f"the formula has {count:,} columns up to {term}; use at most "
                    f"{MOST_COLUMNS:,}, by merging levels or dropping interactions"
                )
        self._set(
            formula=formula,
            covariates=parsed.covariates,
            names=tuple(name for part, _ in products for name in part.names),
            shared=np.array([part.is_shared for part, _ in products for _ in part.names], bool),
            penalties=tuple(p for part, columns in products for p in part.penalties(columns)),
            _bases=bases,
            _standards=standards,
            _products=products,
            _offsets=parsed.offsets,
        )

    @classmethod
    def learn(cls, formula: str, data: Sequences) -> Self:
        """Take levels, knots and centring from the covariates of these data."""
        parsed, rows = parse(formula), digest(data)
        standards, bases = Standards(), dict[str, Basis]()
        for expression in _expressions(parsed):
            expression.learn(rows, standards)
        for factor in _factors(parsed):
            values = factor.expression.evaluate(rows, standards)
            kind = kind_of(factor, isinstance(values, Text))
            if issubclass(kind, Levels):
                bases[factor.text] = kind.learn(factor, values)
            elif issubclass(kind, Curve):
                numbers = factor.expression.numbers(rows, standards)
                bases[factor.text] = kind.learn(factor, numbers, rows.typical(numbers))
        return cls(formula, bases, standards)

    @property
    def has_intercept(self) -> bool:
        """Whether the first column is a column of ones."""
        return not self._products[0][0].bases

    @property
    def has_offset(self) -> bool:
        """Whether `offset` gives anything."""
        return bool(self._offsets)

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """For each covariate that it takes as a factor or as groups, the levels that it knows."""
        return {
            str(basis.factor.expression.value): basis.levels
            for basis in self._bases.values()
            if isinstance(basis, Levels) and basis.factor.expression.function == "column"
        }

    def matrix(self, data: Sequences) -> Floats:
        """The design matrix, (rows, P). Each row depends on its own covariates alone."""
        rows, size = len(data.values), _BLOCK // len(self.names)
        check_memory("the design matrix", (rows, len(self.names)), "use fewer rows or columns")
        matrix = np.empty((rows, len(self.names)))
        with np.errstate(all="ignore"):
            for first in range(0, rows, size):
                block = data if rows <= size else data.window(first, min(first + size, rows))
                self._fill(matrix[first : first + size], block)
        return matrix

    def offset(self, data: Sequences) -> Floats | None:
        """The sum of the offset() terms, (rows,), if there are any."""
        if not self._offsets:
            return None
        return np.sum([offset.numbers(data, self._standards) for offset in self._offsets], 0)

    def to_dict(self) -> dict[str, Any]:
        """All that it remembers, in JSON's types."""
        return {
            "formula": self.formula,
            "factors": {text: basis.to_dict() for text, basis in self._bases.items()},
            "standards": {text: [*map(float, pair)] for text, pair in self._standards.items()},
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `to_dict`. It trusts nothing in `fields`."""
        try:
            parsed, bases = parse(fields["formula"]), {}
            for factor in _factors(parsed):
                remembered = fields["factors"][factor.text]
                kind: Any = kind_of(factor, "levels" in remembered)
                bases[factor.text] = kind(factor, *(remembered[name] for name in kind.remembered))
            standards = Standards()
            for part in (part for root in _expressions(parsed) for part in root.parts()):
                if part.function in STANDARDISING:
                    centre, scale = as_numbers(part.text, fields["standards"][part.text]).tolist()
                    standards[part.text] = float(centre), float(scale)
        except (KeyError, TypeError) as error:
            problem = f"lacks {error}" if isinstance(error, KeyError) else f"is damaged ({error})"
            raise ValueError(f"the design of a formula {problem}; save the model again") from None
        return cls(fields["formula"], bases, standards)

    def __repr__(self) -> str:
        return f"<Design of {self.formula!r}, with {len(self.names)} columns>"

    def _fill(self, matrix: Floats, data: Sequences) -> None:
        columns = {text: self._columns(basis, data) for text, basis in self._bases.items()}
        for (bases, firsts, _), places in self._products:
            parts = [columns[b.factor.text][:, at:] for b, at in zip(bases, firsts, strict=True)]
            matrix[:, places] = reduce(_row_products, parts) if parts else 1.0
        if not (is_finite := np.isfinite(matrix)).all():
            row, column = divmod(int(is_finite.argmin()), len(self.names))
            raise ValueError(f"{self.names[column]} overflows at {data.place(row)}; rescale it")

    def _columns(self, basis: Basis, data: Sequences) -> Floats:
        expression = basis.factor.expression
        if isinstance(basis, Curve):
            return basis.columns(expression.numbers(data, self._standards))
        assert isinstance(basis, Levels)
        return basis.indicators(expression.evaluate(data, self._standards), data)


def _row_products(first: Floats, second: Floats) -> Floats:
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)


def _factors(formula: Formula) -> list[Factor]:
    return list(dict.fromkeys(factor for term in formula.terms for factor in term.factors))


def _expressions(formula: Formula) -> list[Expression]:
    return [*(factor.expression for factor in _factors(formula)), *formula.offsets]


def _products(formula: Formula, bases: dict[str, Basis]) -> Iterator[_Product]:
    """The columns of each term, without those that the terms before it already span.

    A factor's indicators span its contrasts and a constant. So a term spans one piece for each
    subset of its factors with levels, and needs only the pieces that are new.
    """
    spanned = set[frozenset[Factor]]()
    for factors, is_shared in formula.terms:
        with_levels = [factor for factor in factors if type(bases[factor.text]) is Levels]
        others = dict.fromkeys([factor for factor in factors if factor not in with_levels], 0)
        pieces = list[dict[Factor, int]]()  # each factor's first column
        for count in range(len(with_levels) + 1):
            for subset in combinations(with_levels, count):
                piece = others | dict.fromkeys(subset, 1)
                if frozenset(piece) not in spanned:
                    spanned.add(frozenset(piece))
                    pieces.append(piece)
        for factor in with_levels:  # a piece with contrasts and one without make all indicators
            for piece in [piece for piece in pieces if piece.get(factor)]:
                if (rest := {f: first for f, first in piece.items() if f != factor}) in pieces:
                    pieces.remove(rest)
                    piece[factor] = 0
        for piece in pieces:
            own = [factor for factor in factors if factor in piece]
            yield _Product(
                tuple(bases[f.text] for f in own), tuple(piece[f] for f in own), is_shared
            )
