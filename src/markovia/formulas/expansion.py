"""formulaic's algebra of terms, with a limit on what it may build."""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any

MOST_TERMS, MOST_FACTORS = 1000, 8  # of a formula; of a term
_MOST_WORK = 50_000  # terms that all operators together may handle

Terms = Collection[Any]  # formulaic's


def expand(terms: str) -> list[tuple[str, ...]]:
    """For each term of a right-hand side, the code of its factors. The intercept's is "1"."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    resolver = _bounded_resolver()()
    parser = DefaultFormulaParser(resolver, feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    try:
        expanded = parser.get_terms(terms).root
    except (FormulaicError, SyntaxError, TypeError, RecursionError, MemoryError):
        remedy = "check its operators and brackets, and put arithmetic inside I()"
        raise ValueError(f"is not well formed; {remedy}") from None
    return [tuple(factor.expr for factor in term.factors) for term in expanded]


@cache
def _bounded_resolver() -> type:
    from formulaic.parser import DefaultOperatorResolver

    class BoundedResolver(DefaultOperatorResolver):
        @property
        def operators(self) -> list[Any]:
            operators, budget = super().operators, _Budget()
            for operator in operators:
                if operator.symbol in ("+", "-", "*", "/", ":", "in"):
                    operator._to_terms = budget.limited(operator.symbol, operator._to_terms)
            product = next(operator._to_terms for operator in operators if operator.symbol == ":")
            for operator in operators:
                if operator.symbol == "**":
                    operator._to_terms = lambda base, exponent: _power(product, base, exponent)
            return operators

    return BoundedResolver


class _Budget:
    """Counts the work of one expansion, before it is done."""

    def __init__(self) -> None:
        self._work = 0

    def limited(self, symbol: str, operation: Callable[..., Terms]) -> Callable[..., Terms]:
        def checked(first: Terms, second: Terms | None = None) -> Terms:
            if second is None:
                return operation(first)
            self._work += len(second) if symbol in "+-" else len(first) * len(second)
            if self._work > _MOST_WORK or len(terms := operation(first, second)) > MOST_TERMS:
                raise ValueError(f"expands too far; use at most {MOST_TERMS:,} terms")
            if any(len(term.factors) > MOST_FACTORS for term in terms):
                raise ValueError(f"expands too far; multiply at most {MOST_FACTORS} factors")
            return terms

        return checked


def _power(product: Callable[..., Terms], base: Terms, exponent: Terms) -> Terms:
    """All interactions up to an order, one order at a time, where formulaic takes all at once."""
    order = " ".join(map(str, exponent))
    if not order.isdecimal() or not 1 <= float(order) <= MOST_FACTORS:
        remedy = "for a power of a covariate write I(x**2)"
        raise ValueError(f"has an order of interaction outside 1 to {MOST_FACTORS}; {remedy}")
    if len(base) == 1 and int(order) > 1:
        raise ValueError("raises one term to a power, which leaves it as it is; write I(x**2)")
    terms = base
    for _ in range(int(order) - 1):
        terms = product(terms, base)
    return terms
