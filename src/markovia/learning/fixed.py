"""From the `fixed` argument to what learning must leave as it is."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from markovia.base_model import PARTS
from markovia.components.parameter import Held, Parameter
from markovia.model import HMM

FixedArgument = Iterable[str] | Mapping[str, Any]


class Fixed(NamedTuple):
    """What is fixed, in a model of some family and size."""

    parts: frozenset[str]  # those of "initial", "transition" and "emission" that are fixed whole
    entries: Held  # masks for parameters of the other parts, shaped like `HMM._parameters`

    @property
    def in_emission(self) -> Held:
        """The emission's `entries`, under its own names."""
        return self.within("emission")

    def within(self, part: str) -> Held:
        """The `entries` of one part, under its own names."""
        own = (name for name in self.entries if name.startswith(f"{part}."))
        return Held({name.removeprefix(f"{part}."): self.entries[name] for name in own})

    def mask(self, name: str, parameter: Parameter) -> np.ndarray:
        """The fixed entries of one parameter."""
        is_whole = name.partition(".")[0] in self.parts
        return np.full(parameter.values.shape, is_whole) | self.entries.get(name, False)

    def with_part(self, part: str) -> "Fixed":
        """With one more part fixed whole."""
        others = {name: mask for name, mask in self.entries.items() if name != part}
        return Fixed(self.parts | {part}, Held(others))


NOTHING_FIXED = Fixed(frozenset(), Held())


def parse_fixed(fixed: FixedArgument | Fixed | None, model: HMM) -> Fixed:
    """Check names, or a dict of names to masks, against the model."""
    if isinstance(fixed, Fixed):
        return fixed
    if not isinstance(fixed, Mapping):
        fixed = dict.fromkeys([fixed] if isinstance(fixed, str) else fixed or (), True)
    if not fixed:
        return NOTHING_FIXED
    open_parts = [part for part, component in model._components.items() if component._holds_entries]
    parameters = {n: p for n, p in model._parameters().items() if n.partition(".")[0] in open_parts}
    names = {name: name for name in (*PARTS, *parameters)}
    for name, alias in (("variances", "covariances"), ("covariances", "variances")):
        if f"emission.{name}" in parameters:
            names.setdefault(f"emission.{alias}", f"emission.{name}")
    parts, entries = set(), Held()
    for given, flags in fixed.items():
        if given not in names:
            raise ValueError(f"fixed has {given!r}; choose from {', '.join(map(repr, names))}")
        name, mask = names[given], np.asarray(flags)
        if mask.dtype.kind not in "biu" or not np.isin(mask, (0, 1)).all():
            remedy = "give True or False for each entry; the values to hold come from the start"
            raise ValueError(f"fixed[{given!r}] is {flags!r:.40}; {remedy}")
        if mask.ndim:
            if name not in parameters:
                raise ValueError(f"fixed[{given!r}] is a mask; give it True, or name a parameter")
            mask = _for_parameter(
                given, mask.astype(bool), model._attributes()[name].shape, parameters[name]
            )
        if mask.all() and name in PARTS:
            parts.add(name)
        elif mask.any():
            entries[name] = np.full(parameters[name].values.shape, mask, bool)
    for name in [name for name in entries if name.partition(".")[0] in parts]:
        del entries[name]
    return Fixed(frozenset(parts), entries)


def _for_parameter(
    name: str, mask: np.ndarray, shape: tuple[int, ...], parameter: Parameter
) -> np.ndarray:
    """From a mask for the first axes of a parameter as users see it, which has this `shape`."""
    if mask.shape != shape[: mask.ndim]:
        raise ValueError(f"fixed[{name!r}] has shape {mask.shape}; give it shape {shape}")
    copies = np.broadcast_to(mask.T, shape[::-1]).T.reshape(-1, *parameter.values.shape)
    if (copies != copies[0]).any():
        raise ValueError(f"fixed[{name!r}] differs between states that share it; make them agree")
    if parameter.domain == "covariance" and (copies.any((-2, -1)) != copies.all((-2, -1))).any():
        raise ValueError(f"fixed[{name!r}] holds part of a matrix; hold a state's whole matrix")
    return copies[0]
