"""The one door to Numba: lazy compilation, a cache that cannot go stale, and variants."""

import gc
import hashlib
from collections.abc import Callable
from functools import cache, partial, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.core.ccallback import CFunc
from numba.extending import is_jitted
from numba.types import unliteral

from markovia.engine.primitives.cache import KernelCache
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.primitives.pipeline import CalleeCompiler, EntryCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[2]


def compiled(function: Function) -> Function:
    """Compile on the first call from Python, without the GIL, and keep the result on disk."""
    return _entry(function, {})


def inner(function: Function) -> Function:
    """Mark a function that only compiled code calls. It is cached as part of its callers."""
    return _callee(function)


def inline(function: Function) -> Function:
    """Like `inner`, for a function so small that a call would cost more than its work."""
    return _callee(function, forceinline=True)


def merged(function: Function) -> Function:
    """Like `inner`, for a function with one caller and large callees, which compile once less."""
    return _callee(function, inline="always")


@cache
def variant(function: Function, **names: Any) -> Function:
    """Compile a plain or `compiled` function with some of its global names bound to other things.

    The binding reaches every `inner` and `inline` function that it calls.
    """
    plain = getattr(function, "py_func", function)
    if plain is not function and names.items() <= plain.__globals__.items():
        return function
    return _entry(plain, names)


@cache
def callback(function: Callable[..., Any], signature: Any, **names: Any) -> Any:
    """Like `variant`, but with a C signature, so that compiled code can call its `.address`."""
    copy = _copy(function, names)
    options = {"error_model": "numpy", "_nrt": _options(function)["_nrt"]}
    _require_compiler()
    result = CFunc(copy, (signature.args, signature.return_type), {}, options, EntryCompiler)
    result._cache = KernelCache(copy)
    roomy(CFunc.compile, result)
    return result


def _entry(function: Any, names: dict[str, Any]) -> Any:
    if numba.config.DISABLE_JIT:
        return _refusing(function)
    copy = _copy(function, names)
    dispatcher = numba.njit(copy, **_options(function), pipeline_class=EntryCompiler)
    dispatcher._cache = KernelCache(copy)
    dispatcher.compile = partial(roomy, dispatcher.compile)
    return dispatcher


def roomy(function: Callable[..., Any], argument: Any) -> Any:
    """Call the compiler in the conditions that suit it, which saves a fifth of its time.

    This frame is so large that CPython sets aside room for all those below it, where it would map
    and unmap memory 300,000 times. The garbage collector waits.
    """
    collects = gc.isenabled()
    gc.disable()
    try:
        return function(argument)
    finally:
        if collects:
            gc.enable()


roomy.__code__ = roomy.__code__.replace(co_stacksize=2**16)


def _callee(function: Any, **options: Any) -> Any:
    """Numba would compile it again for every constant that it is given, which LLVM folds anyway."""
    if numba.config.DISABLE_JIT:
        return _refusing(function)
    options |= {"no_cpython_wrapper": True, "pipeline_class": CalleeCompiler}
    dispatcher = numba.njit(function, **_options(function), **options)
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: resolve(tuple(map(unliteral, kinds)), named)
    return dispatcher


def _options(function: Any) -> dict[str, Any]:
    counts = getattr(function, "counts_references", True)  # see `uncounted`
    return {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": counts}


def _refusing(function: Callable[..., Any]) -> Callable[..., None]:
    """Without the compiler the package can still be imported, and a kernel fails when called."""
    return wraps(function)(lambda *_: _require_compiler())


def _require_compiler() -> None:
    if numba.config.DISABLE_JIT:
        raise ValueError(
            "NUMBA_DISABLE_JIT is set, but markovia's kernels run only when compiled; unset it"
        )


def _copy(function: Any, names: dict[str, Any]) -> Any:
    """Copy a function under a name that tells all its variants and versions apart.

    The cache is keyed on the name, so without this two bindings of one source would run each
    other's code, and an edit would go unseen.
    """
    scope = function.__globals__
    if names:
        used = {name: scope[name] for name in function.__code__.co_names if name in scope}
        scope = scope | {name: _rebound(f, **names) for name, f in used.items() if is_jitted(f)}
        scope |= {name: _rebound(f, **names) if is_jitted(f) else f for name, f in names.items()}
    copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__)
    vars(copy).update(vars(function))
    digest = fingerprint(function, *names, *names.values())
    copy.__qualname__ = f"{function.__name__}_{WIDTH}_{digest}"
    return copy


def fingerprint(function: Any, *parts: Any) -> str:
    """Of a function's sources, and of the constants, functions and modules that are bound in it."""
    code = function.__code__
    identity = _source_digest(code.co_filename), *map(_identity, (function, *parts))
    return hashlib.sha256(repr((identity, code.co_firstlineno)).encode()).hexdigest()[:12]


@cache
def _rebound(dispatcher: Any, **names: Any) -> Any:
    function = dispatcher.py_func
    others = {name: f for name, f in names.items() if not is_jitted(f)}
    if others.keys().isdisjoint(_names_used(function)):
        return dispatcher
    options = dispatcher.targetoptions
    manner = {name: options[name] for name in ("inline", "forceinline") if name in options}
    return _callee(_copy(function, others), **manner)


@cache
def _names_used(function: Any) -> frozenset[str]:
    """The global names in a function, and in those that it calls by name."""
    names = function.__globals__.keys() & set(function.__code__.co_names)
    callees = (function.__globals__[name] for name in names)
    return frozenset(names).union(*(_names_used(f.py_func) for f in callees if is_jitted(f)))


def _identity(part: Any) -> str:
    """A constant's value, or the name of a function or module."""
    if not hasattr(part, "__name__"):
        return repr(part)
    return f"{getattr(part, '__module__', '')}.{part.__name__}"


@cache
def _source_digest(file: str) -> str:
    """Of a kernel's file and the whole package, any of whose constants it may have built in."""
    own = Path(file).read_bytes() if Path(file).is_file() else b""
    return hashlib.sha256(_package_digest() + own).hexdigest()


@cache
def _package_digest() -> bytes:
    sources = b"".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    return hashlib.sha256(sources).digest()
