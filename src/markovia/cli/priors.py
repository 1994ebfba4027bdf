"""`--prior NAME=DISTRIBUTION`, which is read as data and never run."""

import ast
import math
from typing import Any

DISTRIBUTIONS = (
    "beta",
    "cauchy",
    "dirichlet",
    "expon",
    "gamma",
    "halfcauchy",
    "halfnorm",
    "invgamma",
    "invwishart",
    "laplace",
    "logistic",
    "lognorm",
    "multivariate_normal",
    "norm",
    "t",
    "truncnorm",
    "uniform",
    "vonmises",
    "wishart",
)
_KEYWORDS = {"a", "alpha", "b", "cov", "df", "kappa", "loc", "mean", "s", "scale"}


def parse_priors(texts: list[str]) -> dict[str, Any]:
    """The `prior` argument of `fit`, from texts such as "emission.rates=gamma(2, scale=5)"."""
    found = {}
    for text in texts:
        name, _, given = (part.strip() for part in text.partition("="))
        if name in found:
            raise ValueError(
                f"--prior has {name} twice; give one, or a list as [gamma(2), gamma(9)]"
            )
        try:
            tree = ast.parse(given, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            example = "'emission.rates=gamma(2, scale=5)'"
            raise ValueError(f"--prior is {text!r:.80}; write it as in {example}") from None
        try:
            found[name] = _distributions(tree)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise ValueError(f"in --prior {text!r:.80}: {error}") from None
    return found


def _distributions(node: ast.expr) -> Any:
    """One, None, or nested lists of these."""
    from scipy import stats

    match node:
        case ast.List(items):
            return [_distributions(item) for item in items]
        case ast.Constant(None):
            return None
        case ast.Call(ast.Name(name), arguments, keywords) if name in DISTRIBUTIONS:
            named = {str(keyword.arg): _numbers(keyword.value) for keyword in keywords}
            values = [_numbers(argument) for argument in arguments]
            if name == "dirichlet" and values and not isinstance(values[0], list):
                values = [values]
            try:
                if named.keys() <= _KEYWORDS:
                    return getattr(stats, name)(*values, **named)
            except TypeError:
                pass
            raise ValueError(
                f"{name} does not take these arguments; give those of scipy.stats.{name}"
            )
    raise ValueError(f"give one of {', '.join(DISTRIBUTIONS)}, with its arguments in brackets")


def _numbers(node: ast.expr) -> Any:
    """One, or nested lists of them."""
    match node:
        case ast.List(items):
            return [_numbers(item) for item in items]
        case ast.Constant(int() | float() as value):
            return float(value)
        case ast.Name("inf"):
            return math.inf
        case ast.UnaryOp(ast.USub(), ast.Constant() | ast.Name() as operand):
            return -_numbers(operand)
    raise ValueError("an argument must be a number, or a list of numbers")
