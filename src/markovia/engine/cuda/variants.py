"""What a kernel is compiled for, and the global names that make it so."""

from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

from markovia.engine import records as r
from markovia.engine.component_kernels import Kernel, Layer
from markovia.engine.cuda import kernels, registers, teams
from markovia.engine.cuda.addresses import stay_apart
from markovia.engine.cuda.binding import Binding
from markovia.engine.cuda.compiling import launchable
from markovia.engine.cuda.scalars import listed_kernel
from markovia.engine.kernels import calls
from markovia.engine.records import Job
from markovia.engine.semirings import extended, max_plus

# Compiling takes time even for code that is then dropped, so other jobs do without these functions.
_CALLED_BY: dict[str, set[Job]] = {
    "write_scores": set(Job) - {Job.WARM_UP, Job.LOG_BETA, Job.LOOK_BACK},
    "_conclude": set(Job) - {Job.WARM_UP, Job.SCORE, Job.DECODE, Job.LOOK_BACK},
    "read_sweep": {Job.FILTER, Job.LOG_ALPHA, Job.LOG_BETA},
    "read_predictions": {Job.PREDICT, Job.ROW_SCORE},
    "write_row_scores": {Job.ROW_SCORE},
    "write_pairwise": {Job.PAIRWISE},
    "backtrack": {Job.DECODE},
    "draw_path": set(),
    "record_ends": {Job.DECODE},
    "spread_weights": {Job.EXPECT},
    "count_ends": {Job.EXPECT},
    "count_states": {Job.EXPECT},
    "count_transitions": {Job.EXPECT},
    "count_varying_transitions": {Job.EXPECT},
}
_CPU_ONLY = ("warm_inside", "sequential_pass", "can_unroll")

ByDepth = tuple[tuple[Kernel, ...], ...]


class Variant(NamedTuple):
    """All that `kernels.run_shares` takes as constant.

    Attributes
    ----------
    states : int
        Their number if they are few, and else 0 for any.
    team : int
        The threads that share a chunk.
    in_registers : bool
        Whether the sweep is that of `registers`.
    warms_up : bool
        Whether a chunk may begin within a sequence.
    are_logs : pair of bool
        Whether the emission, and the transition, give logarithms.
    outer : four kernels
        The emission's for values and for statistics, then the transition's; None if not wanted.
    inner : tuple
        For each further depth, the kernels that may be called there.
    """

    semiring: ModuleType
    job: Job
    states: int
    team: int
    in_registers: bool
    warms_up: bool
    are_logs: tuple[bool, bool]
    outer: tuple[Kernel | None, ...]
    inner: ByDepth

    @classmethod
    def of(
        cls, semiring: ModuleType, layers: tuple[Layer, ...], arguments: r.KernelArguments
    ) -> "Variant":
        """The one for a call. The extended semiring is seldom needed, so one serves every K."""
        job, chain = Job(arguments.work.job), arguments.chain
        if job == Job.DRAW:
            raise ValueError("paths are not drawn on a GPU; give data.to('cpu')")
        emission, transition = arguments.emission, arguments.transition
        are_few = (
            chain.states <= registers.MOST_STATES and chain.team == 1 and semiring is not extended
        )
        known = {calls.address_of(kernel): kernel for kernel in layers[0].kernels} | {0: None}
        outer = (
            known[address]
            for pair in (emission, transition)
            for address in (pair.values, pair.statistics if job == Job.EXPECT else 0)
        )
        return cls(
            semiring,
            job,
            chain.states if are_few else 0,
            chain.team,
            are_few and registers.is_dense(chain, job, semiring.PANEL),
            arguments.messages.found.shape[1] > 1,
            (bool(emission.is_log), bool(transition.is_log)),
            tuple(outer),
            tuple(layer.kernels for layer in layers[1:]),
        )

    @property
    def listed(self) -> list[Kernel]:
        """The kernels that others call, by addresses that differ from one process to the next."""
        return [kernel for layer in self.inner for kernel in layer]


@cache
def kernel_for(variant: Variant) -> Any:
    """`kernels.run_shares`, ready to launch."""
    semiring, job, states, team, in_registers, warms_up, are_logs, outer, inner = variant
    numbers = tuple(number if kernel else 0 for number, kernel in enumerate(outer, 1))
    names: dict[str, Any] = {
        "semiring": semiring,
        "DECODES": semiring is max_plus,
        "TIME_VARYING": outer[2] is not None,
        "SIDE_BY_SIDE": False,
        "JOB": int(job),
        "STATES": states,
        "ARE_LOGS": are_logs,
        "OUTER": numbers,
        "call": _outer_call(outer, inner, team),
        "unrolled_steps": _no_steps,
        **dict.fromkeys(_CPU_ONLY, _never),
        **{name: _unreachable for name, jobs in _CALLED_BY.items() if job not in jobs},
    }
    if not warms_up:
        names["warm_outside"] = _nothing_to_warm
    if states:
        names["sweep_between"] = registers.sweep_between
    if team > 1:
        names |= teams.TWINS | {"TEAM": team}
    if in_registers:
        twins = registers.sweep, registers.propagate, registers.zeros_are_structural
        names |= {twin.__name__: twin for twin in twins}
    identity = *variant[:7], *outer, *map(len, inner), *variant.listed
    return launchable(Binding(team, **names).copy(kernels.run_shares), identity)


# A thread cannot jump to an address, so what stands for `call` compares with each that it knows.


@cache
def _outer_call(outer: tuple[Kernel | None, ...], inner: ByDepth, team: int) -> Any:
    """The engine's own calls give a number from 1 to 4, which the compiler resolves."""
    call: Any = _unreachable
    for number, kernel in enumerate(outer, 1):
        if kernel:
            call = _branch(number, False, _receiver(kernel, inner, 0, team), call)
    return call


@cache
def _receiver(kernel: Kernel, inner: ByDepth, depth: int, team: int) -> Any:
    call: Any = _unreachable
    if depth < len(inner):
        for number, part in enumerate(inner[depth], sum(map(len, inner[:depth]))):
            call = _branch(number, True, _receiver(part, inner, depth + 1, team), call)
    binding = Binding(team, DEPTH=depth, call=_apart(call), kernel=kernel)
    return binding.bound(calls.receive)


@cache
def _apart(chosen: Any) -> Callable[..., None]:
    """Inlined, every part's kernel would be copied to each place that calls any of them."""

    def call(address: int, words: tuple[int, ...]) -> None:
        stay_apart()
        chosen(address, words)

    return call


@cache
def _branch(number: int, is_listed: bool, receive: Any, otherwise: Any) -> Callable[..., None]:
    def call(address: int, words: tuple[int, ...]) -> None:
        if address == (listed_kernel(number) if is_listed else number):
            receive(*words)
        else:
            otherwise(address, words)

    return call


def _unreachable(*arguments: Any) -> bool:
    """On a card an error ends the thread, and the host finds its chunk unfinished."""
    if len(arguments):  # numba-cuda cannot compile an assert on Python 3.14
        raise AssertionError
    return False


def _nothing_to_warm(*arguments: Any) -> int:
    return 1


def _never(*arguments: Any) -> bool:
    return False


def _no_steps(*arguments: Any) -> tuple[Any, float]:
    return arguments[5], 0.0
