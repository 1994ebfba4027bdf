"""A model's parameters as users see them."""

from typing import Any

import numpy as np

from markovia.checks import Floats
from markovia.components.parameter import Parameter
from markovia.emissions import Emission
from markovia.emissions.combined.combination import Combination
from markovia.emissions.compiled import CompiledEmission
from markovia.model import HMM
from markovia.transitions import LogitTransition


def parameters(model: HMM) -> dict[str, Floats]:
    """Each under the name that `fixed` uses, with the shape that its attribute has."""
    found, moves = {"initial": model.initial}, model.transition
    if isinstance(moves, LogitTransition):
        found |= {f"transition.{name}": getattr(moves, name) for name in moves._parameters()}
    else:
        found["transition"] = moves
    return found | {f"emission.{name}": v for name, v in _attributes(model.emission).items()}


def all_blocks(model: HMM) -> dict[str, Parameter]:
    """`HMM._parameters`, with those of a NumPy emission too."""
    own = {f"emission.{name}": block for name, block in blocks_of(model.emission).items()}
    return model._parameters() | own


def blocks_of(emission: Any, *, built_in_only: bool = False) -> dict[str, Parameter]:
    """`_parameters`, or for a NumPy emission the `parameters` that it lists, as plain numbers."""
    if isinstance(emission, Combination):
        blocks = emission._own_parameters()
        for index, part in enumerate(emission._parts):
            own = blocks_of(part, built_in_only=built_in_only)
            blocks |= {emission._name(index, name): block for name, block in own.items()}
        return blocks
    if isinstance(emission, CompiledEmission):
        return emission._parameters()
    names = () if built_in_only else emission.parameters
    listed = {name: np.asarray(getattr(emission, name), np.float64) for name in names}
    return {
        name: Parameter(v, "positive")
        if (v > 0).all()
        else Parameter(v, "real", np.abs(v).max() or 1.0)
        for name, v in listed.items()
    }


def from_blocks(emission: Any, values: dict[str, Floats]) -> Emission:
    """The inverse of `blocks_of`."""
    if not isinstance(emission, Combination):
        if isinstance(emission, CompiledEmission):
            return emission._with_parameters(values)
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
