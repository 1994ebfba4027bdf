"""What stands for `range` in compiled code.

Numba's own advances its counters only while it has items left. NVIDIA's compiler does not see
through that condition, and recomputes every address in a loop from scratch.
"""

from typing import Any

from numba.cuda import cgutils, types
from numba.cuda.core.imputils import RefType, iternext_impl
from numba.cuda.extending import intrinsic, lower_builtin, models, register_model


class _Counter(types.SimpleIteratorType):
    pass


_COUNTER = _Counter("markovia_range", types.int64)


@register_model(_Counter)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        word = types.int64
        members = [("next", types.EphemeralPointer(word)), ("stop", word), ("step", word)]
        super().__init__(manager, kind, members)


@intrinsic
def counting(typing: Any, first: Any, second: Any = None, third: Any = None) -> Any:
    """`range`, for the head of a loop."""
    given = [kind for kind in (first, second, third) if kind not in (None, types.Omitted(None))]
    if not all(isinstance(kind, types.Integer | types.Boolean) for kind in given):
        return None

    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        zero, one = (context.get_constant(types.int64, n) for n in (0, 1))
        start, stop, step = [*[zero] * (len(given) == 1), *values[: len(given)], one][:3]
        counter = cgutils.create_struct_proxy(_COUNTER)(context, b)
        counter.next, counter.stop, counter.step = cgutils.alloca_once_value(b, start), stop, step
        return counter._getvalue()

    absent = (types.Omitted(None),) * (3 - len(given))
    return _COUNTER(*(types.int64,) * len(given), *absent), generate


@lower_builtin("iternext", _Counter)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, b: Any, signature: Any, values: Any, result: Any) -> None:
    counter = cgutils.create_struct_proxy(_COUNTER)(context, b, value=values[0])
    index, rises = b.load(counter.next), b.icmp_signed(">", counter.step, counter.step.type(0))
    below, above = (b.icmp_signed(test, index, counter.stop) for test in "<>")
    result.set_valid(b.select(rises, below, above))
    result.yield_(index)
    b.store(b.add(index, counter.step, flags=["nsw"]), counter.next)
