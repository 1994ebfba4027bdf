"""The most probable path."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.checks import Integers
from markovia.datasets import small
from markovia.datasets.blocks import prepare
from markovia.emissions.alphabet import as_labels
from markovia.engine.records import DECODE
from markovia.sequences import Data

if TYPE_CHECKING:
    from markovia.model import HMM


@dataclass(frozen=True, eq=False)
class Path:
    """A state for each row.

    Attributes
    ----------
    states : ndarray of int, (rows,)
    log_probability : float
        log P(path, data), summed over the sequences.
    """

    states: Integers
    log_probability: float
    _names: tuple[Hashable, ...] = field(repr=False)

    @cached_property
    def labels(self) -> np.ndarray:
        """The states by name, with shape (rows,)."""
        return as_labels(self._names)[self.states]


def viterbi(model: "HMM", data: Data, out: Any) -> Path:
    if out is None and (found := small.answer(model, data, DECODE)):
        return Path(found[1], found[0], model.states)
    return Path(*prepare(model, data, out).decode(model, out), model.states)
