"""Under which constraints a model was fitted, and so which of its values were estimated."""

from typing import Literal, NamedTuple

import numpy as np

from markovia.base_model import full_name
from markovia.components.parameter import Parameter
from markovia.learning.fixed import Fixed
from markovia.learning.named_priors import NamedPriors
from markovia.learning.prior import Prior
from markovia.learning.structure import reopened, structural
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

    def named_priors(self) -> NamedPriors:
        """Those that the fit was given by name, on the entries that it estimated."""
        return NamedPriors(self.prior.named, reopened(self.model, self.fixed), self.fixed)

    def free_in(self, part: str) -> dict[str, np.ndarray]:
        """For each parameter of a component, the entries that were neither fixed nor structure."""
        parameters = self.model._components[part]._parameters().items()
        return {n: _free(self.model, self.fixed, full_name(part, n), p) for n, p in parameters}

    def count_parameters(self) -> int | None:
        """The number of free ones; None if a user's component cannot say."""
        is_tied = self.start == "stationary"
        return count_parameters(
            self.model, self.fixed.with_part("initial") if is_tied else self.fixed
        )

    def estimated(self) -> dict[str, np.ndarray]:
        """Which entries of the model's `_attributes` have an estimate, and so a standard error."""
        model, masks = self.model, {}
        attributes = model._attributes()
        for name, parameter in model._parameters().items():
            mask = _free(model, self.fixed, name, parameter)
            if name == "initial" and self.start == "stationary":
                mask[:] = "transition" not in self.fixed.parts and len(mask) > 1
            elif parameter.domain == "simplex":
                mask &= mask.sum(-1, keepdims=True) > 1
            masks[name] = np.resize(mask, attributes[name].shape)  # which repeats shared values
        return masks


def count_parameters(model: HMM, fixed: Fixed) -> int | None:
    """Those that are neither fixed nor structure; None if a user's component cannot say."""
    try:
        count = sum(
            c.n_parameters for part, c in model._components.items() if part not in fixed.parts
        )
    except NotImplementedError:
        return None
    for name, parameter in model._parameters().items():
        if name.partition(".")[0] not in fixed.parts:
            count -= parameter.n_free - parameter.count(_free(model, fixed, name, parameter))
    return count


def _free(model: HMM, fixed: Fixed, name: str, parameter: Parameter) -> np.ndarray:
    return ~(fixed.mask(name, parameter) | structural(model, name, parameter) | parameter.constant)
