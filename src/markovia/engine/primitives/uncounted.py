"""The decorators of `compiler`, for functions that keep no reference counts on arrays.

That saves running and compiling. Such a function must not make an array, nor get one from a
function that does.
"""

from markovia.engine.primitives import compiler
from markovia.engine.primitives.compiler import Function


def uncounted(function: Function) -> Function:
    """Mark a plain function, which `variant` or `callback` will compile."""
    vars(function)["counts_references"] = False
    return function


def compiled(function: Function) -> Function:
    return compiler.compiled(uncounted(function))


def inner(function: Function) -> Function:
    return compiler.inner(uncounted(function))


def inline(function: Function) -> Function:
    return compiler.inline(uncounted(function))


def merged(function: Function) -> Function:
    return compiler.merged(uncounted(function))
