"""Which zeros of a model are structure.

A zero that the user gave rules an outcome out for good. An estimate may reach zero too, but says
only that some data lacked the outcome. A model that has such estimates lists, in `_structure`, the
entries of those parameters that are structure all the same. The ones of a chance count as zeros.
"""

import numpy as np

from markovia.components.parameter import BOUNDED, Parameter
from markovia.learning.fixed import NOTHING_FIXED, Fixed
from markovia.model import HMM

_REOPENED = 1e-8  # too little to show in a likelihood, but enough for EM to raise it


def structural(model: HMM, name: str, parameter: Parameter) -> np.ndarray:
    """The entries of one of the model's parameters that are structure."""
    return parameter.on_bound() & model._structure.get(name, True)


def reopened(model: HMM, fixed: Fixed = NOTHING_FIXED) -> HMM:
    """The model with a little probability in each estimate of zero that is not `fixed`."""
    if not model._structure:
        return model
    values, parameters = model._values_of(model._structure), model._parameters()
    for name in values:
        parameter = parameters[name]
        kept = structural(model, name, parameter) | fixed.mask(name, parameter)
        opened = np.where(
            parameter.on_bound(), np.abs(parameter.values - _REOPENED), parameter.values
        )
        values[name] = parameter.kept_in(opened, kept)
    return model._with_parameters(values)


def with_structure_of(start: HMM, model: HMM) -> HMM:
    """The model that learning reached, knowing which of its zeros were structure at the `start`."""
    if not any(component._may_have_zeros() for component in model._components.values()):
        return model._with(_structure={}) if model._structure else model
    structure, before = {}, None
    for name, parameter in model._parameters().items():
        if parameter.domain in BOUNDED and np.count_nonzero(on_bound := parameter.on_bound()):
            before = before or start._parameters()
            given = structural(start, name, before[name])
            if (on_bound & ~given).any():
                structure[name] = given
    return model._with(_structure=structure)


def reordered(model: HMM, order: np.ndarray) -> HMM:
    """`HMM._reordered`, with the structure."""
    plain = model._with(_structure={})._reordered(order)
    if not model._structure:
        return plain
    return with_structure_of(reopened(model)._with(_structure={})._reordered(order), plain)
