"""All of a model's parameters as one vector, which is how a chain holds them."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats
from markovia.model import HMM


class Flat:
    """Where each parameter lies in the vector, for models of one form."""

    def __init__(self, model: HMM) -> None:
        self.shapes = {name: p.values.shape for name, p in model._parameters().items()}
        self.places: dict[str, slice] = {}
        self.size = 0
        for name, parameter in model._parameters().items():
            self.places[name] = slice(self.size, self.size + parameter.values.size)
            self.size += parameter.values.size

    def of(self, model: HMM) -> Floats:
        """A model's vector."""
        return self.joined({name: p.values for name, p in model._parameters().items()})

    def joined(self, arrays: Mapping[str, ArrayLike]) -> Floats:
        """A vector from arrays that broadcast to some of the parameters, and zeros for the rest."""
        vector = np.zeros(self.size)
        for name, array in arrays.items():
            vector[self.places[name]].reshape(self.shapes[name])[...] = array
        return vector

    def split(self, vectors: Floats) -> dict[str, Floats]:
        """Views of the parameters in vectors that lie along the last axis."""
        front = vectors.shape[:-1]
        return {n: vectors[..., self.places[n]].reshape(front + s) for n, s in self.shapes.items()}
