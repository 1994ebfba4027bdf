"""From the text of a formula to its terms. Anything unsafe or too large is refused here."""

import ast
import math
import re
from functools import lru_cache
from typing import NamedTuple

from markovia.formulas.expansion import expand
from markovia.formulas.expressions import FUNCTIONS, OPERATORS, STANDARDISING, Expression

_LONGEST, _DEEPEST = 10_000, 100  # characters of a formula; levels of an expression

# The functions that make a whole factor, and their options, in the order of their positions.
_FACTORS = {
    "C": ("reference",),
    "factor": ("reference",),
    "poly": ("degree", "raw"),
    "bs": ("df", "degree"),
    "ns": ("df",),
    "s": ("k", "period"),
    "re": (),
    "offset": (),
}
_ARGUMENTS = dict.fromkeys([*FUNCTIONS, *STANDARDISING], 1) | {"pmax": 2, "pmin": 2, "ifelse": 3}
_CONSTANTS = {"pi": math.pi, "TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0}
# R's spellings, whose symbols would bind in the wrong order in Python.
_SPELLINGS = {"^": "**", "&": " and ", "|": " or ", "!": " not ", "%%": "%", "%/%": "//"}
_SHARED = "_shared"  # shared(a + b) becomes _shared:(a + b), so that this factor marks each term
_NAME = r"[^\W\d][\w.]*"
_TOKEN = re.compile(
    rf"""(?P<text>"[^"]*"|'[^']*')
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
    |(?P<function>{_NAME})\s*(?=\()
    |(?P<option>[a-z]+\s*=(?!=))
    |(?P<column>`[^`]+`|{_NAME})
    |(?P<symbol>%in%|%%|%/%|[!=<>]=|[-+*/:^()~,<>&|!%]|\s+)
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)


class Factor(NamedTuple):
    """One of the things that a term multiplies: an expression, or a basis made of one."""

    text: str
    kind: str  # a key of `_FACTORS`, or "plain"
    expression: Expression
    options: tuple[tuple[str, str | float], ...] = ()


class Term(NamedTuple):
    """A product of factors. The intercept has none."""

    factors: tuple[Factor, ...]
    is_shared: bool


class Formula(NamedTuple):
    """The terms, with the intercept first and interactions last."""

    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...]
    covariates: tuple[str, ...]


def covariates_in(formula: str) -> tuple[str, ...]:
    """The columns that a formula reads, in the order in which it names them, after checking it."""
    return parse(formula).covariates


def parse(formula: str) -> Formula:
    """The checked terms of a formula."""
    if not isinstance(formula, str):
        raise ValueError(f"the formula is {formula!r:.60}; give text such as '~ x + z'")
    try:
        return _parsed(formula)
    except ValueError as error:
        shown = formula if len(formula) <= 80 else formula[:77] + "..."
        raise ValueError(f"the formula {shown!r} {error}") from None


@lru_cache(256)
def _parsed(formula: str) -> Formula:
    if len(formula) > _LONGEST:
        raise ValueError(f"has {len(formula):,} characters; use at most {_LONGEST:,}")
    if not formula.lstrip().startswith("~"):
        raise ValueError("does not start with '~'; write it as '~ x + z', with no left-hand side")
    reader = _Reader()
    terms, offsets = dict[frozenset[Factor], Term](), list[Expression]()
    for product in expand(reader.disguised(formula.strip()[1:])):
        factors = tuple(reader.factor(code) for code in product if code not in ("1", _SHARED))
        kinds = [factor.kind for factor in factors]
        name = ":".join(factor.text for factor in factors)
        if "offset" in kinds and len(product) > 1:
            raise ValueError(f"has an offset within {name}; add offset() as a term of its own")
        if kinds.count("s") + kinds.count("re") > 1:
            raise ValueError(f"has {name}; a term can have only one s() or re()")
        if "offset" in kinds:
            offsets.append(factors[0].expression)
        elif _SHARED in product or frozenset(factors) not in terms:
            terms[frozenset(factors)] = Term(factors, _SHARED in product)
    if not terms:
        raise ValueError("has no term with a coefficient; keep the intercept, or add a covariate")
    roots = [*offsets, *(factor.expression for factors in terms for factor in factors)]
    used = {part for root in roots for part in root.parts() if part.function == "column"}
    covariates = tuple(str(leaf.value) for leaf in reader.leaves if leaf in used)
    ordered = sorted(terms.values(), key=lambda term: len(term.factors))
    return Formula(tuple(ordered), tuple(offsets), covariates)


class _Reader:
    """Hides names and strings from the parsers behind _0, _1 and so on, and reads factors."""

    def __init__(self) -> None:
        self.leaves: dict[Expression, str] = {}
        self._by_alias: dict[str, Expression] = {}
        self._factors: dict[str, Factor] = {}

    def disguised(self, terms: str) -> str:
        if re.search(r"\(\s*1\s*\|", terms):
            raise ValueError("has (1 | group); write re(group) for random intercepts")
        return _TOKEN.sub(self._disguised, terms)

    def _disguised(self, match: re.Match[str]) -> str:
        kind, token = match.lastgroup, match[match.lastgroup or 0]
        if kind == "other" or token == "~":
            raise ValueError(f"has a stray {token!r}; put an unusual name in `backticks`")
        if kind == "function":
            if token == "shared":
                return f" {_SHARED}:"
            name = token.removeprefix("np.").removeprefix("as.")
            if name not in _ARGUMENTS and name not in _FACTORS:
                known = ", ".join(sorted([*_ARGUMENTS, *_FACTORS, "shared"], key=str.lower))
                raise ValueError(f"calls {token!r:.40}, which is not allowed; choose from {known}")
            return f" {name}"
        if kind == "text":
            leaf = Expression("constant", token, value=token[1:-1])
        elif kind == "column" and token in _CONSTANTS:
            leaf = Expression("constant", token, value=_CONSTANTS[token])
        elif kind == "column":
            name = token.strip("`")
            is_plain = re.fullmatch(_NAME, name) and name not in _CONSTANTS
            leaf = Expression("column", name if is_plain else token, value=name)
        else:
            return " " if token.isspace() else _SPELLINGS.get(token, token)
        alias = self.leaves.setdefault(leaf, f"_{len(self.leaves)}")
        self._by_alias[alias] = leaf
        return f" {alias} "

    def factor(self, code: str) -> Factor:
        if code not in self._factors:
            try:
                node = ast.parse(code, mode="eval").body
            except SyntaxError:
                raise ValueError("is not well formed; check its operators and brackets") from None
            self._factors[code] = self._factor(node)
        return self._factors[code]

    def _factor(self, node: ast.expr) -> Factor:
        kind = _function_of(node)
        if not isinstance(node, ast.Call) or kind not in _FACTORS:
            expression = self._expression(node)
            if all(part.function != "column" for part in expression.parts()):
                raise ValueError(
                    f"has the term {expression.text}, which names no column; "
                    "put arithmetic inside I(), and an unusual name in `backticks`"
                )
            return Factor(expression.text, "plain", expression)
        names, text = _FACTORS[kind], self._text(node)
        given = dict(zip(names, node.args[1:], strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
        if len(given) != len(node.args) + len(node.keywords) - 1 or not given.keys() <= {*names}:
            usage = ", ".join(["x", *(f"{name}=..." for name in names)])
            raise ValueError(f"has {text}; write {kind}({usage})")
        options = {name: self._expression(value) for name, value in given.items()}
        for name, option in options.items():
            if option.function != "constant":
                raise ValueError(f"has {text}; give {name} as a plain number or in quotes")
        values = tuple((name, option.value) for name, option in options.items())
        return Factor(text, kind, self._expression(node.args[0]), values)

    def _expression(self, node: ast.expr, depth: int = 0) -> Expression:
        if depth > _DEEPEST:
            raise ValueError(f"nests more than {_DEEPEST} operations; compute a column instead")
        arguments: list[ast.expr]
        match node:
            case ast.Name(alias) if alias in self._by_alias:
                return self._by_alias[alias]
            case ast.Constant(int() | float() as number):
                return Expression("constant", str(number), value=float(str(number)))
            case ast.BinOp(left, operator, right):
                function, arguments = type(operator).__name__, [left, right]
            case ast.UnaryOp(operator, operand):
                function, arguments = type(operator).__name__, [operand]
            case ast.Compare(left, [operator], [right]):
                function, arguments = type(operator).__name__, [left, right]
            case ast.BoolOp(operator, [left, *rest]):
                right = rest[0] if len(rest) == 1 else ast.BoolOp(operator, rest)
                function, arguments = type(operator).__name__, [left, right]
            case ast.Call(ast.Name(name), given, []) if len(given) == _ARGUMENTS.get(name):
                function, arguments = name, given
            case _:
                function, arguments = "", []
        if function not in OPERATORS and function not in _ARGUMENTS:
            name, remedy = _function_of(node), "use columns, numbers, arithmetic and functions"
            if name in _ARGUMENTS:
                remedy = f"{name} takes {_ARGUMENTS[name]} argument{'s' * (_ARGUMENTS[name] > 1)}"
            elif name in _FACTORS:
                remedy = f"{name}() makes a term, and cannot stand inside a function"
            raise ValueError(f"has {self._text(node):.60}, which is not allowed; {remedy}")
        inner = tuple(self._expression(argument, depth + 1) for argument in arguments)
        return Expression(function, self._text(node), inner)

    def _text(self, node: ast.expr) -> str:
        code = ast.unparse(node).replace(" ** ", "**")
        return re.sub(r"\b_\d+\b", lambda alias: self._by_alias[alias[0]].text, code)


def _function_of(node: ast.expr) -> str:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""
