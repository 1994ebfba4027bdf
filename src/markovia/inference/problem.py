"""Data made ready for the engine."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from markovia.emissions import sources
from markovia.engine.passes import Model
from markovia.engine.records import Extent
from markovia.engine.runner import DeadEndError, Runner
from markovia.errors import ImpossibleDataError
from markovia.sequences import Data, as_sequences
from markovia.transitions import LogitTransition

if TYPE_CHECKING:
    from markovia.model import HMM

Answer = TypeVar("Answer")


class Problem:
    """Data checked and encoded once, for `model` and any other of its family and size."""

    def __init__(self, model: "HMM", data: Data) -> None:
        self.data = as_sequences(data, model.columns, model.covariates)
        self.values = sources.encode(model.emission, self.data)
        transition, known, table = model.transition, self.data.known, self.values
        if known is not None:
            table = np.column_stack([table, known])
        if isinstance(transition, LogitTransition):
            table = np.column_stack([table, transition.read(self.data)])
        column = -1 if known is None else self.values.shape[1]
        driven = isinstance(transition, LogitTransition)
        self.table = table  # `values`, then the known states and the transition's covariates
        self._layout: dict[str, Any] = {"states": model.n_states, "driven": driven, "known": column}

    @cached_property
    def runner(self) -> Runner:
        """The engine, on these data."""
        return self.runner_on(None)

    def runner_on(self, extent: Extent | None) -> Runner:
        """The engine, on a range of the rows."""
        data = self.data
        return Runner(self.table, data.bounds, extent=extent, device=data.device, **self._layout)

    def bind(self, model: "HMM") -> Model:
        """The model as the engine sees it."""
        source = sources.source_of(model.emission, self.data, model.n_states)
        if isinstance(model.transition, LogitTransition):
            allowed, drive = model.transition._tables()
            return Model(model.initial, allowed, source, drive)
        return Model(model.initial, model.transition, source)

    def solve(self, method: Callable[..., Answer], *arguments: Any, **options: Any) -> Answer:
        """Call a method of `Runner`, and report a dead end in the caller's terms."""
        try:
            return method(self.runner, *arguments, **options)
        except DeadEndError as error:
            raise impossible(self.data.place(error.row)) from None


def impossible(place: str) -> ImpossibleDataError:
    """The error for a row that no path explains."""
    return ImpossibleDataError(
        f"the model gives probability zero to {place}: no state that it can reach there emits "
        "that value; check the row, or fit with a pseudocount"
    )
