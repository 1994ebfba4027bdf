"""A model as the engine sees it."""

from collections.abc import Mapping
from functools import cached_property
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from markovia.checks import frozen
from markovia.engine import records as r
from markovia.engine.graph import may_forget, reachable
from markovia.engine.kernels.backtrack import arrival_table
from markovia.engine.kernels.chain import chain_bytes, lay_out_all
from markovia.engine.primitives.compiler import variant
from markovia.engine.records import NO_TABLE, Floats
from markovia.engine.semirings import max_plus

_NO_DRIVE = frozen(np.empty((0, 0)))


class Source(Protocol):
    """An emission, as the engine sees it."""

    errors: list[BaseException] | None  # where Python kernels leave theirs; None if compiled

    @property
    def sums_shape(self) -> tuple[int, int]:
        """That of the array which the kernel for statistics adds to."""

    @property
    def layers(self) -> r.Layers:
        """Its kernels and those that they call, for a GPU."""

    def unpack(self, sums: Floats) -> Mapping[str, Any]:
        """The statistics that the sums stand for."""

    def apply(self, values: np.ndarray, table: Floats, *, learns: bool) -> Floats:
        """The log densities of encoded rows or, if it `learns`, their sums under these weights."""

    def emitter(self, *, needs_logs: bool, learns: bool) -> r.Emitter:
        """The kernels, with the one for statistics only if it `learns`."""


class Model:
    """The arrays are C-ordered and read-only.

    If covariates drive the moves (see `kernels.drive`), only the transition's zeros matter.
    """

    def __init__(
        self, initial: Floats, transition: Floats, source: Source, drive: Floats = _NO_DRIVE
    ) -> None:
        self.initial, self.transition, self.source, self.drive = initial, transition, source, drive
        self.time_varying = drive.size > 0
        self.orders: dict[Any, Any] = {}  # standing ones, by job, shape and dtype
        self._moves: dict[tuple[Any, ...], tuple[Floats, ...]] = {}

    @cached_property
    def may_forget(self) -> bool:
        """Whether the zeros of the transition leave the chain a chance to forget its start."""
        return may_forget(self.initial, self.transition)

    def moves(
        self, semiring: ModuleType, job: int, guesses: bool, leads: bool
    ) -> tuple[Floats, ...]:
        """The transition as visits read it: its chains, Viterbi's arrivals, and the drive.

        For lanes that guess their start, the moves out of unreachable states are removed, since a
        guess would never forget them.
        """
        key = semiring, r.directions(job), guesses, leads
        if key not in self._moves:
            transition, states = self.transition, len(self.initial)
            if guesses and np.count_nonzero(transition) < transition.size:
                transition = frozen(transition * reachable(self.initial, transition)[:, None])
            layout = np.empty((4 if leads else 2, chain_bytes(states, semiring.ROWS) // 8))
            lay_out = variant(lay_out_all, semiring=semiring, TIME_VARYING=self.time_varying)
            lay_out(layout, self.initial, transition, *key[1])
            arrivals = arrival_table(transition) if semiring is max_plus else NO_TABLE
            self._moves[key] = layout, arrivals, self.drive
        return self._moves[key]
