"""Compile the CPU's own kernels for a GPU, by changing what their global names stand for."""

import math
from collections.abc import Callable
from functools import cache
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import cuda, types
from numba.extending import is_jitted

from markovia.engine.component_kernels import Layer
from markovia.engine.cuda import scalars
from markovia.engine.cuda.memory import SIMULATED
from markovia.engine.kernels import arguments, calls, support
from markovia.engine.primitives import lanes, tiles, tuples
from markovia.engine.semirings import max_plus

# With a signature each branch compiles at once. Left to the first call, they would nest too deep.
_CALL = types.void(types.int64, types.UniTuple(types.int64, calls.WORDS_PASSED))
_CONSTANTS = ("WIDTH", "ROW_BYTES", "DOUBLES", "WORDS", "BYTES")
_TWINS = {
    id(getattr(module, name)): twin
    for module in (lanes, tiles, tuples, calls, arguments, support)
    for name, twin in vars(scalars).items()
    if getattr(twin, "__module__", None) == scalars.__name__ and hasattr(module, name)
}

# Interpreted, as the simulator runs it, math.log(0) would raise an error.
_LENIENT_MATH = ModuleType("math")
vars(_LENIENT_MATH).update(vars(math), log=np.log)


@cache
def bound_kernel(
    function: Any, semiring: ModuleType, time_varying: bool, layers: tuple[Layer, ...]
) -> Any:
    """A GPU kernel from a function that calls `run_chunks`, for the kernels in `layers`."""
    names = {"DECODES": semiring is max_plus, "TIME_VARYING": time_varying, "SIDE_BY_SIDE": False}
    binding = _Binding(**names, call=_dispatcher(layers, 0))
    binding.names["semiring"] = binding.bound(semiring)
    kernel = binding.copy(function)
    if not SIMULATED:
        return cuda.jit(kernel)
    body = cuda.jit(kernel, device=True)  # NumPy would warn of each infinity, in every thread
    return cuda.jit(np.errstate(all="ignore")(lambda *given: body(*given)))


@cache
def _dispatcher(layers: tuple[Layer, ...], depth: int) -> Callable[..., None]:
    """What stands for `call`. A thread cannot jump to an address, so it compares with each."""
    binding, call = _Binding(DEPTH=depth), _on_device(_nothing)
    if depth + 1 < len(layers):
        binding.names["call"] = _dispatcher(layers, depth + 1)
    for kernel in layers[depth].kernels:
        receive = _Binding(kernel=binding.bound(kernel)).bound(calls.receive)
        call = _on_device(_branch(calls.address_of(kernel), receive, call), _CALL)
    return call


def _branch(known: int, receive: Any, otherwise: Any) -> Callable[..., None]:
    def call(address: int, words: tuple[int, ...]) -> None:
        if address == known:
            receive(*words)
        else:
            otherwise(address, words)

    return call


def _nothing(address: int, words: tuple[int, ...]) -> None:
    pass


class _Binding:
    """Device functions in which some global names, and all that lanes can do, are replaced."""

    def __init__(self, **names: Any) -> None:
        self.names = {name: getattr(scalars, name) for name in _CONSTANTS} | names
        self.names |= {"math": _LENIENT_MATH} if SIMULATED else {}
        self._done: dict[int, Any] = {}

    def bound(self, part: Any) -> Any:
        """What a function, a semiring or a constant becomes."""
        part = _TWINS.get(id(part), part)
        home = part.__name__ if isinstance(part, ModuleType) else getattr(part, "__module__", "")
        if not home.startswith("markovia."):
            return part
        if id(part) not in self._done:
            self._done[id(part)] = self._bind(part)
        return self._done[id(part)]

    def _bind(self, part: Any) -> Any:
        if isinstance(part, ModuleType):
            module = ModuleType(part.__name__)
            for name, member in vars(part).items():
                is_python = isinstance(member, FunctionType) and id(member) not in _TWINS
                setattr(module, name, member if is_python else self.bound(member))
            return module
        function = part.py_func if is_jitted(part) else part
        if not isinstance(function, FunctionType):
            return part
        return _on_device(self.copy(function), inline=function in scalars.INLINED)

    def copy(self, function: Any) -> Any:
        """The function, with every name that it uses bound."""
        scope = dict(function.__globals__)
        for name in scope.keys() & set(function.__code__.co_names):
            scope[name] = self.names[name] if name in self.names else self.bound(scope[name])
        cells = tuple(CellType(self.bound(c.cell_contents)) for c in function.__closure__ or ())
        return FunctionType(function.__code__, scope, function.__name__, None, cells)


def _on_device(function: Any, signature: Any = None, *, inline: bool = False) -> Any:
    if SIMULATED and "cuda" not in function.__code__.co_names:
        return function  # the simulator's wrapper only swaps that name, and is slow
    return cuda.jit(signature, device=True, inline="always" if inline else "never")(function)
