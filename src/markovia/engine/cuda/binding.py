"""Turn the CPU's own kernels into a GPU's, by changing what their global names stand for."""

import math
from collections.abc import Hashable
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import cuda
from numba.extending import is_jitted
from numba.types import unliteral

from markovia.engine.cuda import addresses, scalars, teams
from markovia.engine.cuda.addresses import SIMULATED
from markovia.engine.kernels import arguments, calls, support
from markovia.engine.primitives import lanes, team, tiles, tuples

_TWINS = {
    id(getattr(module, name)): twin
    for module in (lanes, team, tiles, tuples, calls, arguments, support)
    for name, twin in vars(scalars).items()
    if getattr(twin, "__module__", None) == scalars.__name__ and hasattr(module, name)
} | {id(tiles.pointer): addresses.pointer}

_ALWAYS: dict[str, Any] = {"WIDTH": scalars.WIDTH}
if SIMULATED:
    from numba.cuda.simulator.kernel import _get_kernel_context

    # Interpreted, math.log(0) would raise an error. The simulator's own way of giving `cuda` to a
    # function is slow, and takes it away from all threads when one of them returns.
    _ALWAYS |= {"math": ModuleType("math"), "cuda": ModuleType("cuda")}
    vars(_ALWAYS["math"]).update(vars(math), log=np.log)
    vars(_ALWAYS["cuda"])["__getattr__"] = lambda name: getattr(_get_kernel_context(), name)
else:
    from markovia.engine.cuda.ranges import counting

    _ALWAYS["share"] = counting

# Each function or module that has been bound, by what its names stand for. Kernels thus share all
# the functions that do not depend on their differences, and those compile once.
_made: dict[Hashable, Any] = {}
_finished: set[int] = set()  # their ids


class Binding:
    """Device functions in which some global names, and all that lanes can do, are replaced.

    They work on the tiles of teams of `team_size`.
    """

    def __init__(self, team_size: int = 1, **names: Any) -> None:
        in_a_warp = team.WARP // team_size
        self._names = _ALWAYS | {"TEAMS": in_a_warp, "ROW_BYTES": 8 * in_a_warp} | names
        self._done: dict[int, Any] = {}

    def bound(self, part: Any) -> Any:
        """What a function, a semiring or a constant becomes."""
        part = _TWINS.get(id(part), part)
        home = part.__name__ if isinstance(part, ModuleType) else getattr(part, "__module__", "")
        if not home.startswith("markovia.") or home == addresses.__name__ or id(part) in _finished:
            return part
        if id(part) not in self._done:
            bind = self._module if isinstance(part, ModuleType) else self._function
            self._done[id(part)] = bind(part)
        return self._done[id(part)]

    def copy(self, function: Any) -> Any:
        """The function, with every name that it uses bound."""
        return _rebuilt(function, *self._context(function))

    def _context(self, function: Any) -> tuple[dict[str, Any], list[Any]]:
        scope = function.__globals__
        used = (name for name in function.__code__.co_names if name in scope)
        names = {name: self.bound(self._names.get(name, scope[name])) for name in used}
        return names, [self.bound(cell.cell_contents) for cell in function.__closure__ or ()]

    def _module(self, part: ModuleType) -> ModuleType:
        members = {
            name: self.bound(member)
            for name, member in vars(part).items()
            if is_jitted(member) or id(member) in _TWINS
        }
        if (key := (part, *map(id, members.values()))) not in _made:
            module = _keep(key, ModuleType(part.__name__))
            vars(module).update(vars(part) | members)
        return _made[key]

    def _function(self, part: Any) -> Any:
        function = part.py_func if is_jitted(part) else part
        if not isinstance(function, FunctionType):
            return part
        names, cells = self._context(function)
        if (key := (function, *map(_as_key, [*names.values(), *cells]))) not in _made:
            _keep(key, _on_device(_rebuilt(function, names, cells), part))
        if "TEAM" in self._names and getattr(function, "runs_alone", False):
            gives_bool = function.__annotations__["return"] is bool
            return self.bound(teams.by_one_member(_made[key], gives_bool))
        return _made[key]


def _as_key(value: Any) -> object:
    """A kept function holds on to the objects that it names, so their ids are not reused."""
    return (type(value), value) if isinstance(value, int | float) else id(value)


def _keep(key: Hashable, made: Any) -> Any:
    _made[key] = made
    _finished.add(id(made))
    return made


def _rebuilt(function: Any, names: dict[str, Any], cells: list[Any]) -> Any:
    scope, closure = function.__globals__ | names, tuple(map(CellType, cells))
    code = function.__code__
    if not SIMULATED:  # Numba takes the name `range` for the built-in, so loops get another
        used = tuple("_counting" if name == "range" else name for name in code.co_names)
        code, scope["_counting"] = code.replace(co_names=used), counting
    return FunctionType(code, scope, function.__name__, None, closure)


def _on_device(function: Any, original: Any) -> Any:
    """The engine's functions are inlined, so that the job and K reach them as constants."""
    if SIMULATED:
        return function
    is_engine = function.__module__.startswith("markovia.engine.") and original is not calls.receive
    is_engine &= "stay_apart" not in function.__code__.co_names
    is_small = is_jitted(original) and original.targetoptions.get("forceinline", False)
    inline = "always" if original in (*scalars.INLINED, teams.share) else "never"
    dispatcher = cuda.jit(function, device=True, inline=inline, forceinline=is_engine or is_small)
    # Numba would compile it again for every constant that it is given, which NVVM folds anyway.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: resolve(tuple(map(unliteral, kinds)), named)
    return dispatcher
