"""A damped Newton step for the coefficients of several linear predictors."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from markovia.checks import Floats, Integers
from markovia.simplex import FAINTEST

_RIDGE = 1e-11  # relative to the diagonal; it keeps redundant columns from moving


def damped_step(
    gradient: Floats, information: Floats, blocks: Integers, reach: Callable[[Floats], Floats]
) -> Floats:
    """The step, (B, N), for B independent problems in N coordinates.

    Newton's step is split into one direction for each block of coordinates, in which the blocks
    before it adapt and those after it stay. The information makes these orthogonal, so each can be
    shortened alone. One that changes some row's predictor by R is shortened by log(1 + R) / R. For
    a Poisson or a logit that is sure to gain, and for a constant scale that must rise it is exact.

    Parameters
    ----------
    gradient, information : arrays, (B, N) and (B, N, N)
        A coordinate without information stays as it is.
    blocks : array, (N,)
        The block of each coordinate, in increasing order.
    reach : function
        From directions, (B, blocks, N), to their R, (B, blocks).
    """
    sizes = information.diagonal(0, 1, 2)
    scales = (sizes > FAINTEST) / np.sqrt(np.maximum(sizes, FAINTEST))
    factors = _factors(information * scales[:, None] * scales[..., None])
    whitened = np.linalg.solve(factors, (gradient * scales)[..., None])
    members = blocks[:, None] == np.arange(blocks[-1] + 1)
    directions = np.linalg.solve(factors.mT, whitened * members).mT * scales[:, None]
    with np.errstate(all="ignore"):
        changes = reach(directions) + 1e-300
        step = np.einsum("bg,bgn->bn", np.log1p(changes) / changes, directions)
    return np.where(np.isfinite(step).all(1, keepdims=True), step, 0.0)


def _factors(correlations: Floats) -> np.ndarray:
    """Cholesky's, with a unit diagonal restored. Sums kept online may need a larger ridge."""
    identity = np.eye(correlations.shape[1])
    others = np.where(identity, 0.0, correlations)
    for ridge in (_RIDGE, 1e-6, 1e-2, 1.0):
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(others + (1 + ridge) * identity)
    return np.broadcast_to(len(identity) ** 0.5 * identity, correlations.shape)
