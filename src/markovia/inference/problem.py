"""Data made ready for the engine."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from markovia.emissions import sources
from markovia.engine.passes import Model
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
        driven = isinstance(transition, LogitTransition)
        if known is not None:
            table = np.column_stack([table, known])
        if isinstance(transition, LogitTransition):
            table = np.column_stack([table, transition.read(self.data)])
        column = -1 if known is None else self.values.shape[1]
        self.runner = Runner(table, self.data.bounds, model.n_states, driven=driven, known=column)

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
            raise ImpossibleDataError(
                f"the model gives probability zero to {self.data.place(error.row)}: no state that "
                "it can reach there emits that value; check the row, or fit with a pseudocount"
            ) from None
