"""Coordinates around an estimate, in which every boundary lies infinitely far away.

`Parameter.moved` lets a probability reach zero, which EM needs. Here a unit is a factor of e in a
probability or a scale, so a parameter on its boundary shows as a direction without information.
"""

from collections.abc import Mapping

import numpy as np

from markovia.checks import Floats
from markovia.components.parameter import Parameter


class Reparameterisation:
    """One coordinate for each value of these blocks that is free to move."""

    def __init__(self, blocks: Mapping[str, Parameter], free: Mapping[str, np.ndarray]) -> None:
        """`free` tells which entries of each block were estimated."""
        self.blocks = blocks
        self.open = {name: free[name] & ~block.on_bound() for name, block in blocks.items()}
        self._free = {name: _coordinates(block, self.open[name]) for name, block in blocks.items()}
        counts = [int(free.sum()) for free in self._free.values()]
        self._ends, self.size = np.cumsum([0, *counts]), sum(counts)
        self.is_real = np.repeat([b.domain == "real" for b in blocks.values()], counts).astype(bool)

    def moved(self, offset: Floats) -> dict[str, Floats]:
        """The values at an offset. Those that it does not concern keep every bit."""
        values = {}
        for index, (name, block) in enumerate(self.blocks.items()):
            own = np.zeros(block.values.shape)
            own[self._free[name]] = offset[self._ends[index] : self._ends[index + 1]]
            values[name] = _moved(block, own, self.open[name]) if own.any() else block.values
        return values

    def picked(self, arrays: Mapping[str, Floats]) -> Floats:
        """From arrays shaped like the blocks, the entry for each coordinate."""
        return np.concatenate([[], *(arrays[name][free] for name, free in self._free.items())])


def _coordinates(block: Parameter, is_open: np.ndarray) -> np.ndarray:
    if block.domain == "simplex":  # the largest open entry of each row is the reference
        reference = (block.values * is_open).argmax(-1)[..., None]
        return is_open & (np.arange(is_open.shape[-1]) != reference)
    return np.tril(is_open) if block.domain == "covariance" else is_open


def _moved(block: Parameter, offset: Floats, is_open: np.ndarray) -> Floats:
    values, domain = block.values, block.domain
    if domain in ("real", "angle"):
        return values + offset * block.scale
    if domain == "covariance":
        factors = np.linalg.cholesky(values)
        change = factors @ (offset + offset.mT + offset @ offset.mT) @ factors.mT
        return values + (change + change.mT) / 2
    gains = values * np.expm1(offset)
    if domain == "simplex":
        room = (values * is_open).sum(-1, keepdims=True) + 1e-300
        return (values + gains) / (1 + is_open * gains.sum(-1, keepdims=True) / room)
    return (values + gains) / (1 + gains * (domain == "unit"))
