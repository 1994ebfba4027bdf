"""Coordinates around an estimate, in which every boundary lies infinitely far away.

`Block.moved` lets a probability reach zero, which EM needs. Here a unit is a factor of e in a
probability or a scale, so a parameter on its boundary shows as a direction without information.
"""

from collections.abc import Mapping

import numpy as np

from markovia.checks import Floats
from markovia.domains import Block


class Chart:
    """One coordinate for each value of these blocks that is free to move."""

    def __init__(self, blocks: Mapping[str, Block]) -> None:
        self.blocks = blocks
        self._free = {name: _free(block) for name, block in blocks.items()}
        counts = [int(free.sum()) for free in self._free.values()]
        self._ends, self.size = np.cumsum([0, *counts]), sum(counts)
        self.is_real = np.repeat([b.domain == "real" for b in blocks.values()], counts).astype(bool)

    def moved(self, offset: Floats) -> dict[str, Floats]:
        """The values at an offset. Those that it does not concern keep every bit."""
        values = {}
        for index, (name, block) in enumerate(self.blocks.items()):
            own = np.zeros(block.values.shape)
            own[self._free[name]] = offset[self._ends[index] : self._ends[index + 1]]
            values[name] = _moved(block, own) if own.any() else block.values
        return values

    def picked(self, arrays: Mapping[str, Floats]) -> Floats:
        """From arrays shaped like the blocks, the entry for each coordinate."""
        return np.concatenate([[], *(arrays[name][free] for name, free in self._free.items())])


def _free(block: Block) -> np.ndarray:
    values = block.values
    if block.domain == "simplex":  # the largest of each row is the reference
        return (values > 0) & (np.arange(values.shape[-1]) != values.argmax(-1)[..., None])
    if block.domain == "covariance":
        return np.broadcast_to(np.tri(values.shape[-1], dtype=bool), values.shape)
    if block.domain in ("nonnegative", "unit"):
        return (values > 0) & ((values < 1) | (block.domain != "unit"))
    return np.ones(values.shape, bool)


def _moved(block: Block, offset: Floats) -> Floats:
    values, domain = block.values, block.domain
    if domain in ("real", "angle"):
        return values + offset * block.scale
    if domain == "covariance":
        factors = np.linalg.cholesky(values)
        change = factors @ (offset + offset.mT + offset @ offset.mT) @ factors.mT
        return values + (change + change.mT) / 2
    gains = values * np.expm1(offset)
    if domain == "simplex":
        return (values + gains) / (1 + gains.sum(-1, keepdims=True))
    return (values + gains) / (1 + gains * (domain == "unit"))
