"""An M-step as compiled code, which lets many iterations of EM run without Python.

Like a tile kernel it is called through its address, so its callers compile once for all families.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from markovia.checks import Floats
from markovia.components.parameter import Domain
from markovia.engine.kernels.calls import matrix
from markovia.engine.primitives.compiler import callback
from markovia.engine.primitives.tiles import call
from markovia.engine.primitives.uncounted import compiled
from markovia.engine.records import NO_TABLE

_SIGNATURE = types.void(*[types.int64] * 8)

update: Any = None  # both are bound by `_address_of`
complete: Any = None


class MStepKernel(NamedTuple):
    """Two `inner` functions that change a family's table in place, and say whether they could.

    Attributes
    ----------
    update : (table, sums, settings) -> bool
        The M-step.
    complete : (table) -> bool
        Makes a valid table of one whose parameters were extrapolated.
    settings : ndarray
        Two-dimensional.
    domains : tuple
        For each column of the table, or None where `complete` derives it from the others.
    pseudocount, pseudo_sums, prior_scale
        The family's prior: the count on each parameter that has a bound, what it adds to the sums
        unless `update` does that itself, and the value that it pulls a rate towards. The last is
        None for a prior of another form.
    """

    update: Callable[..., bool]
    complete: Callable[..., bool]
    settings: Floats
    domains: tuple[Domain | None, ...]
    pseudocount: float = 0.0
    pseudo_sums: Floats | None = None
    prior_scale: float | None = 1.0

    @property
    def address(self) -> int:
        """For `run_m_step`."""
        return _address_of(self.update, self.complete)


def complete_table(
    update: Callable[..., bool], complete: Callable[..., bool], table: Floats
) -> None:
    """Call a family's `complete` from Python, without compiling it a second time."""
    run_m_step(_address_of(update, complete), table, NO_TABLE, NO_TABLE)


@compiled
def run_m_step(address: int, table: Floats, sums: Floats, settings: Floats) -> bool:
    """Call `update`, or `complete` if the sums are empty. If that fails, the table is spoilt."""
    own = np.int64(table.ctypes.data), table.shape[0], table.shape[1]
    given = np.int64(settings.ctypes.data), settings.shape[0], settings.shape[1]
    call(address, (*own, np.int64(sums.ctypes.data), sums.shape[1], *given))
    return not math.isnan(table[0, 0])


def _receive(
    table: int,
    rows: int,
    width: int,
    sums: int,
    sums_width: int,
    settings: int,
    settings_rows: int,
    settings_width: int,
) -> None:
    own, given = matrix(table, rows, width), matrix(settings, settings_rows, settings_width)
    if not (update(own, matrix(sums, rows, sums_width), given) if sums_width else complete(own)):
        own[0, 0] = math.nan


@cache
def _address_of(update: Callable[..., bool], complete: Callable[..., bool]) -> int:
    return int(callback(_receive, _SIGNATURE, update=update, complete=complete).address)
