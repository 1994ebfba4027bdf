"""How several threads divide the work on one chunk. They are its *team*, and share its tiles.

Only a GPU has teams of more than one (see `cuda.teams`), so here all of this compiles to nothing.
Every member runs the same code and takes the same branches, except within a loop over its `share`.
Between one member's write and another's use of that place, the team must `meet`; but all may write
the same value. So a function that shares out its work ends by meeting.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from markovia.engine.primitives.compiler import Function

WARP = 32  # the threads that a GPU runs together, and so the largest team
TEAM = 1  # bound to the number of members
share = range  # of range(n), a member gets its own number and every `TEAM`th after it


@intrinsic
def member(typing: Any) -> Any:
    """This thread's number in its team."""
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 0)


@intrinsic
def meet(typing: Any) -> Any:
    """Wait for all members, after which each sees what the others have written."""
    return types.void(), lambda *_: None


def _of_one_member() -> Any:
    return intrinsic(lambda typing, x: (x(x), lambda context, b, signature, values: values[0]))


# The members meet, and each gets the semiring's sum, or the least, of what they all bring.
team_sum, team_min = _of_one_member(), _of_one_member()


def alone(function: Function) -> Function:
    """Mark a plain function that one member runs while the others wait. All get a bool it gives."""
    vars(function)["runs_alone"] = True
    return function
