"""A model's parameters as users see them, and which of them a fit estimated."""

from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.domains import Block
from markovia.emissions import Emission
from markovia.emissions.combined.combination import Combination
from markovia.emissions.compiled import CompiledEmission
from markovia.model import HMM
from markovia.sequences import Sequences
from markovia.transitions import LogitTransition


class Rules(NamedTuple):
    """What a model was fitted to, and under which constraints."""

    data: Sequences
    template: HMM  # its zeros are structural
    fixed: frozenset[str]
    stationary: bool
    pseudocount: float

    def holds(self, name: str) -> bool:
        """Whether a parameter, such as "emission.means", was fixed."""
        return name in self.fixed or name.partition(".")[0] in self.fixed


def parameters(model: HMM) -> dict[str, Floats]:
    """Each under the name that `fixed` uses, with the shape that its attribute has."""
    found, moves = {"initial": model.initial}, model.transition
    if isinstance(moves, LogitTransition):
        found |= {f"transition.{name}": getattr(moves, name) for name in moves._blocks()}
    else:
        found["transition"] = moves
    return found | {f"emission.{name}": v for name, v in _attributes(model.emission).items()}


def estimated(rules: Rules) -> dict[str, np.ndarray]:
    """Which entries of the `parameters` were neither fixed nor given by the model's structure."""
    template, masks = rules.template, {}
    kinds = domains(template)
    for name, values in parameters(template).items():
        mask = np.full(values.shape, not rules.holds(name))
        if name.startswith("transition."):
            mask &= np.broadcast_to(template.transition.free.T, values.T.shape).T
        elif name == "initial" and rules.stationary:
            mask &= not rules.holds("transition") and len(values) > 1
        elif kinds[name] in ("simplex", "unit", "nonnegative"):
            mask &= (values > 0) & ((values < 1) | (kinds[name] != "unit"))
            if kinds[name] == "simplex":
                mask &= mask.sum(-1, keepdims=True) > 1
        masks[name] = mask
    return masks


def domains(model: HMM) -> dict[str, str]:
    """The range of each of the `parameters`."""
    own = {f"emission.{name}": block for name, block in blocks_of(model.emission).items()}
    return {name: block.domain for name, block in (model._blocks() | own).items()}


def blocks_of(emission: Any) -> dict[str, Block]:
    """`_blocks`, or for a NumPy emission the `parameters` that it lists, as plain numbers."""
    if isinstance(emission, Combination):
        blocks = emission._own_blocks()
        for index, part in enumerate(emission._parts):
            blocks |= {emission._name(index, name): b for name, b in blocks_of(part).items()}
        return blocks
    if isinstance(emission, CompiledEmission):
        return emission._blocks()
    listed = {name: np.asarray(getattr(emission, name), np.float64) for name in emission.parameters}
    return {
        name: Block(v, "positive") if (v > 0).all() else Block(v, "real", np.abs(v).max() or 1.0)
        for name, v in listed.items()
    }


def from_blocks(emission: Any, values: dict[str, Floats]) -> Emission:
    """The inverse of `blocks_of`."""
    if not isinstance(emission, Combination):
        if isinstance(emission, CompiledEmission):
            return emission._from_blocks(values)
        return type(emission).from_dict(emission.to_dict() | values)
    parts = tuple(
        from_blocks(part, {name: values[emission._name(index, name)] for name in blocks_of(part)})
        for index, part in enumerate(emission._parts)
    )
    return emission._with(_parts=parts, **{name: values[name] for name in emission._domains})


def _attributes(emission: Any) -> dict[str, Floats]:
    if not isinstance(emission, Combination):
        names = blocks_of(emission)
        return {name: np.asarray(getattr(emission, name), np.float64) for name in names}
    found = {name: getattr(emission, name) for name in emission._domains}
    for index, part in enumerate(emission._parts):
        for name, values in _attributes(part).items():
            found[emission._name(index, name)] = emission._arranged(name, values)
    return found
