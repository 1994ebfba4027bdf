"""Under which constraints a model was fitted, and so which of its values were estimated."""

from typing import Literal, NamedTuple

import numpy as np

from markovia.components.parameter import Parameter
from markovia.learning.fixed import Fixed
from markovia.learning.parameters import all_blocks, parameters
from markovia.learning.prior import Prior
from markovia.learning.structure import structural
from markovia.model import HMM
from markovia.sequences import Sequences

Start = Literal["estimated", "stationary", "even", "fixed"]  # how the initial distribution is found


class Rules(NamedTuple):
    """What a model was fitted to, and how."""

    data: Sequences
    model: HMM  # as learning left it, with its floors and pseudocounts
    fixed: Fixed
    start: Start
    prior: Prior

    def free_entries(self) -> dict[str, np.ndarray]:
        """For each of `all_blocks`, the entries that were neither fixed nor structure."""
        blocks = all_blocks(self.model)
        return {name: _free(self.model, self.fixed, name, block) for name, block in blocks.items()}

    def count_parameters(self) -> int | None:
        """The number of free ones; None if the emission cannot say."""
        is_tied = self.start == "stationary"
        return count_parameters(
            self.model, self.fixed.with_part("initial") if is_tied else self.fixed
        )

    def estimated(self) -> dict[str, np.ndarray]:
        """Which entries of the `parameters` have an estimate, and so a standard error."""
        model, free, masks = self.model, self.free_entries(), {}
        blocks = all_blocks(model)
        for name, values in parameters(model).items():
            mask = free[name]
            if name.startswith("transition."):
                moves = model.transition.free & ("transition" not in self.fixed.parts)
                mask = np.broadcast_to(moves.T, values.T.shape).T
            elif name == "initial" and self.start == "stationary":
                mask = np.full(
                    len(values), "transition" not in self.fixed.parts and len(values) > 1
                )
            elif blocks[name].domain == "simplex":
                mask = mask & (mask.sum(-1, keepdims=True) > 1)
            masks[name] = np.resize(mask, values.shape)  # which repeats what the states share
        return masks


def count_parameters(model: HMM, fixed: Fixed) -> int | None:
    """Those that are neither fixed nor structure; None if the emission cannot say."""
    count = 0
    if "emission" not in fixed.parts:
        try:
            count = model.emission.n_parameters
        except NotImplementedError:
            return None
    for name, block in model._parameters().items():
        free = block.count(_free(model, fixed, name, block))
        if not name.startswith("emission."):
            count += free
        elif "emission" not in fixed.parts:
            count -= block.n_free - free
    return count


def _free(model: HMM, fixed: Fixed, name: str, block: Parameter) -> np.ndarray:
    return ~(fixed.mask(name, block) | structural(model, name, block) | block.constant)
