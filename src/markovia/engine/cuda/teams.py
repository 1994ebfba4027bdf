"""What `primitives.team` means on a GPU, where a team lies within one warp.

Neighbouring threads are the same member of neighbouring teams, whose tiles are interleaved. When
the members read neighbouring rows, the warp thus reads 256 bytes in a row.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import cuda, types

from markovia.checks import Floats
from markovia.engine.cuda.addresses import SIMULATED
from markovia.engine.cuda.scalars import BROUGHT, NOTES, TEAMS
from markovia.engine.kernels.calls import run_kernel as run_on_steps
from markovia.engine.primitives.lanes import minimum
from markovia.engine.primitives.team import TEAM, WARP
from markovia.engine.primitives.tiles import Tile, from_step
from markovia.engine.semirings import scaled as semiring


def member() -> int:
    return cuda.threadIdx.x % WARP // TEAMS


def share(count: int) -> Any:
    return range(member(), count, TEAM)


def meet() -> None:
    if SIMULATED:  # it has no warps
        cuda.syncthreads()
    else:  # the mask has a bit for every `TEAMS`th thread
        cuda.syncwarp(types.int32((2**WARP - 1) // (2**TEAMS - 1) << cuda.threadIdx.x % TEAMS))


def team_sum(x: Any) -> Any:
    first, second = semiring.split(x)
    _bring(first, 0)
    if semiring.ROWS > 1:
        _bring(second, 1)
    meet()
    total = semiring.constant(semiring.ZERO, 0.0)
    for other in range(TEAM):  # in one order, so that all members round alike
        first, second = _brought(other, 0), _brought(other, semiring.ROWS - 1)
        total = semiring.add(total, semiring.of_rows(first, second))
    meet()
    return total


def team_min(x: float) -> float:
    _bring(x, 0)
    meet()
    lowest = _brought(0, 0)
    for other in range(1, TEAM):
        lowest = minimum(_brought(other, 0), lowest)
    meet()
    return lowest


def _bring(value: float, part: int) -> None:
    cuda.shared.array(0, types.float64)[NOTES * cuda.threadIdx.x + BROUGHT + part] = value


def _brought(other: int, part: int) -> float:
    thread = cuda.threadIdx.x + (other - member()) * TEAMS
    return cuda.shared.array(0, types.float64)[NOTES * thread + BROUGHT + part]


def run_kernel(
    address: int, x: Tile, steps: int, parameters: Floats, tile: Tile, sums: Floats
) -> None:
    """A component knows nothing of teams: each member gives it some steps, and sums of its own."""
    most = (steps + TEAM - 1) // TEAM
    first = member() * most
    if first < steps:
        own = min(most, steps - first)
        run_on_steps(address, from_step(x, first), own, parameters, from_step(tile, first), sums)
    meet()


TWINS = {twin.__name__: twin for twin in (member, share, meet, team_sum, team_min, run_kernel)}


@cache
def by_one_member(function: Any, gives_bool: bool) -> Callable[..., Any]:
    """What stands for a function that is marked `alone`."""

    def run(*arguments: Any) -> None:
        meet()
        if member() == 0:
            function(*arguments)
        meet()

    def run_and_tell(*arguments: Any) -> bool:
        meet()
        return team_min(0.0 if member() == 0 and not function(*arguments) else 1.0) > 0.0

    return run_and_tell if gives_bool else run
