"""The bundles of arrays that the kernels work on.

All are writable and C-ordered, so that each kernel compiles once. There are K modes, the state
has n entries and an observation has p.
"""

from typing import NamedTuple, Self

import numpy as np

from markovia.checks import Floats, check_memory


class Maps(NamedTuple):
    """For each mode, a noisy linear map: x goes to ``matrix @ x + shift + N(0, noise)``."""

    matrices: Floats
    shifts: Floats
    noises: Floats


class Mixture(NamedTuple):
    """One Gaussian for each mode: (K,), (K, n) and (K, n, n), or those for each row."""

    log_weights: Floats
    means: Floats
    covariances: Floats

    @classmethod
    def zeros(cls, *shape: int) -> Self:
        """With means of the given shape."""
        check_memory("the covariances of each mode", (*shape, shape[-1]))
        return cls(np.zeros(shape[:-1]), np.zeros(shape), np.zeros((*shape, shape[-1])))


class Summary(NamedTuple):
    """Each row's mixture, merged: (rows, K), (rows, n) and (rows, n, n)."""

    mode_probabilities: Floats
    means: Floats
    covariances: Floats

    @classmethod
    def zeros(cls, rows: int, n_modes: int, size: int) -> Self:
        """For a state of the given size."""
        check_memory("the estimates", (rows, n_modes + size + size**2))
        return cls(np.zeros((rows, n_modes)), np.zeros((rows, size)), np.zeros((rows, size, size)))


class Parameters(NamedTuple):
    """A whole system. `start` is the belief about the first row, before that row is seen.

    `twin` is there if only a second run can tell whether a row has a density; see `twin.py`.
    """

    start: Mixture
    log_transition: Floats
    dynamics: Maps
    sensors: Maps
    twin: "Parameters | None" = None


class Scratch(NamedTuple):
    """Room to condition a state on its image under a map, so that no step allocates."""

    mean: Floats
    covariance: Floats
    scale: Floats
    left: Floats
    whitener: Floats
    cross: Floats
    whitened_cross: Floats
    gain: Floats
    product: Floats
    square: Floats
    half: Floats

    @classmethod
    def for_maps(cls, maps: Maps) -> Self:
        """Room for working with these maps, which take n entries to p."""
        _, p, n = maps.matrices.shape
        shapes = p, (p, p), p, p, (p, p), (p, n), (p, n), (n, p), (n, p), (n, n), (n, n)
        return cls(*map(np.zeros, shapes))
