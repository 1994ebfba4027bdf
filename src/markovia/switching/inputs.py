"""Where users' matrices and observations become checked arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, as_numbers, frozen, require

_TOLERANCE = 1e-6  # on correlations; admits single precision


def as_shaped(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """An array of the given shape. A number stands for an array of one entry."""
    array = as_numbers(name, value)
    if array.shape != shape and not array.size == math.prod(shape) == 1:
        raise ValueError(f"{name} has shape {array.shape}; give it shape {shape}")
    return array.reshape(shape)


def as_per_mode(name: str, value: ArrayLike, n_modes: int, shape: tuple[int, ...]) -> Floats:
    """One array of the given shape for each mode, from that or from one that all modes share."""
    array = as_numbers(name, value)
    if math.prod(shape) == 1 and array.shape in [(), (n_modes,)]:
        array = array.reshape(array.shape + shape)
    if array.shape not in [shape, (n_modes, *shape)]:
        raise ValueError(
            f"{name} has shape {array.shape}; give it shape {(n_modes, *shape)}, with the mode "
            f"first, or {shape} if all modes share it"
        )
    return frozen(np.broadcast_to(array, (n_modes, *shape)).copy())


def as_covariances(name: str, array: Floats) -> Floats:
    """One or several matrices, checked to be positive semidefinite and made exactly symmetric."""
    negative = np.eye(array.shape[-1], dtype=bool) & (array < 0)
    require(name, array, ~negative, "a variance cannot be negative")
    scaled, deviations = correlations(array)
    # A solver leaves rounding error beside a zero variance, where no correlation is defined.
    slack = 1e-14 * deviations.max(-1)[..., None, None] ** 2
    bound = deviations[..., :, None] * deviations[..., None, :]
    slack = np.where(bound > 0, _TOLERANCE * bound, slack)
    require(name, array, abs(array - array.mT) <= slack, "make it equal its mirror image")
    remedy = "a covariance cannot exceed the product of the two standard deviations"
    require(name, array, abs(array) <= bound + slack, remedy)
    indefinite = np.linalg.eigvalsh(scaled)[..., 0] < -_TOLERANCE
    if indefinite.any():
        place = f"{name}[{np.argmax(indefinite)}]" if array.ndim == 3 else name
        raise ValueError(f"{place} has a negative eigenvalue; make it positive semidefinite")
    return frozen(np.where(bound > 0, array / 2 + array.mT / 2, 0.0))


def correlations(covariances: Floats) -> tuple[Floats, Floats]:
    """Covariances freed of their units, and the standard deviations that they were divided by."""
    deviations = np.sqrt(np.diagonal(covariances, axis1=-2, axis2=-1))
    divisors = np.where(deviations > 0, deviations, np.inf)
    return covariances / divisors[..., :, None] / divisors[..., None, :], deviations


def as_rows(name: str, value: ArrayLike, width: int) -> Floats:
    """A (rows, width) copy of observations, with NaN for the missing ones."""
    array = _with_gaps(name, value)
    if array.ndim == 1 and (width == 1 or array.size == 0):
        array = array.reshape(-1, width)
    if array.ndim != 2 or array.shape[1] != width:
        transposed = array.ndim == 2 and len(array) == width
        remedy = "transpose it" if transposed else f"give it shape (rows, {width})"
        raise ValueError(
            f"{name} has shape {array.shape}, but the system observes {width} at a time; {remedy}"
        )
    return array


def as_row(name: str, value: ArrayLike | None, width: int) -> Floats:
    """One observation as a (1, width) array. A lone None or NaN means that all of it is missing."""
    array = _with_gaps(name, value)
    if array.ndim == 0 and (width == 1 or np.isnan(array)):
        return np.full((1, width), array)
    if array.shape != (width,):
        raise ValueError(
            f"{name} has shape {array.shape}; give it shape {(width,)}, or use extend for many rows"
        )
    return array.reshape(1, width)


def _with_gaps(name: str, value: Any) -> Floats:
    try:
        if np.iscomplexobj(value):
            raise TypeError("they are complex")
        if np.ma.isMaskedArray(value):
            value = np.ma.filled(value.astype(np.float64), np.nan)
        elif hasattr(value, "isna"):  # pandas, whose own missing value NumPy cannot convert
            value = value.to_numpy(na_value=np.nan, dtype=np.float64)
        array = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be real numbers in rows of equal length: {error}") from None
    require(name, array, ~np.isinf(array), "use finite numbers, and NaN for a missing one")
    return array
