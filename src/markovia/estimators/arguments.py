"""Checks on an estimator's data, attributes and priors, and the Dirichlet M-step."""

import contextlib
import numbers
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from markovia.checks import Floats, as_distributions, as_numbers
from markovia.components.base import Component
from markovia.components.parameter import NOTHING_HELD
from markovia.components.priors import Dirichlet
from markovia.sequences import Sequences, arrays, as_sequences, frames
from markovia.sequences.frames import Layout

Seed = int | np.random.RandomState | None
Prior = float | Floats
_SUM_TOLERANCE = 1.001e-5  # what hmmlearn admits


def as_table(X: ArrayLike) -> np.ndarray:
    """`X` as an array of shape (rows, columns)."""
    if _holds_sequences(X):
        raise ValueError(
            "X is a list of sequences; give np.concatenate(X), with lengths=[len(x) for x in X]"
        )
    table = arrays.as_array("X", X)
    if table.ndim != 2:
        raise ValueError(
            f"X has shape {table.shape}, not (n_samples, n_features); "
            "for a single feature use np.reshape(X, (-1, 1))"
        )
    return table


def _holds_sequences(X: Any) -> bool:
    """Whether its entries are tables, or rows of unequal lengths."""
    is_list = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype == object)
    if not is_list or not len(X) or isinstance(X[0], str) or not hasattr(X[0], "__len__"):
        return False
    lengths = {len(entry) for entry in X if hasattr(entry, "__len__")}
    return len(lengths) > 1 or np.asarray(X[0], object).ndim > 1


def lengths_in(y: ArrayLike | None, X: Any) -> ArrayLike | None:
    """The second argument of `fit`, unless it is a target: one that has an entry for each row.

    Lengths can only be that many if they are all 1.
    """
    if y is None or not np.ndim(y):
        return y
    entries = np.asarray(y)
    rows = len(X) if hasattr(X, "__len__") else len(as_table(X))
    is_target = len(entries) == rows and not (entries == 1).all()
    return None if is_target else y


def without_ids(X: Any, by: str | int) -> tuple[np.ndarray, Layout]:
    """The columns of `X` other than `by`, and the sequences into which that one groups the rows."""
    table, names = as_table(X), arrays.names_of(X) or ()
    width = table.shape[1]
    place = names.index(by) if by in names else by
    if not isinstance(place, numbers.Integral) or not -width <= place < width:
        choices = f"one of {list(names)}, or " * bool(names)
        raise ValueError(f"by is {by!r}, which is no column of X; give {choices}a position")
    if width == 1:
        raise ValueError(f"X has only the column {by!r}; add the features")
    if arrays.is_table(X):  # beside floats, long whole ids would lose their last digits
        ids = frames.open_frame(X)[:, [int(place) % width]]
    else:
        ids = frames.open_frame(pl.DataFrame({str(by): table[:, place].tolist()}, strict=False))
    features = arrays.as_array("X", np.delete(table, place, axis=1))
    return features, frames.lay_out(ids, ids.columns[0], None, None)


def split(table: np.ndarray, lengths: ArrayLike | None) -> Sequences:
    """The rows as sequences of these lengths, or as one."""
    return as_sequences(table if lengths is None else Sequences.from_lengths(table, lengths))


def as_shaped(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Finite numbers of the given shape, in which -1 stands for any size."""
    array = as_numbers(name, value)
    if array.shape != shape and (
        array.ndim != len(shape)
        or any(n not in (-1, size) for n, size in zip(shape, array.shape, strict=True))
    ):
        wanted = str(shape).replace("-1", "n_features")
        raise ValueError(f"{name} has shape {array.shape}; give it shape {wanted}")
    return array


def as_probabilities(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Rows that sum to one, or nearly enough for hmmlearn."""
    array = as_shaped(name, value, shape)
    totals = array.sum(-1, keepdims=True)
    error = np.abs(totals - 1).max()
    if not array.size or error > _SUM_TOLERANCE or array.min() < 0:
        return as_distributions(name, array, array.shape)  # which says what is wrong
    return array / totals if error > 1e-13 else array


def as_prior(name: str, value: Any, shape: tuple[int, ...], *, signed: bool = False) -> Any:
    """A float, or else an array of the given shape."""
    if type(value) in (int, float) and abs(value) < np.inf and (signed or value >= 0):
        return float(value)
    array = as_numbers(name, value)
    if not signed and (array < 0).any():
        raise ValueError(f"{name} holds {array.min()}; give numbers that are 0 or more")
    with contextlib.suppress(ValueError):
        return np.broadcast_to(array, shape) if array.ndim else float(array)
    raise ValueError(f"{name} has shape {array.shape}; give one number, or shape {shape}")


def is_constant(prior: Prior, value: float) -> bool:
    """Whether a result of `as_prior` is just this number, which lets an M-step skip it."""
    return type(prior) is float and prior == value


def as_dirichlet(name: str, value: Any, covered: np.ndarray) -> Dirichlet | None:
    """The prior with these concentrations, or None if it is flat."""
    concentrations = as_prior(name, value, covered.shape)
    if is_constant(concentrations, 1):
        return None
    return Dirichlet(covered, np.full(covered.shape, concentrations))


def with_dirichlet(
    component: Component, name: str, prior: Dirichlet | None, counts: Floats
) -> Floats:
    """The counts under a prior on that parameter. As in hmmlearn, none falls below zero."""
    if prior is None:
        return counts
    return np.maximum(component._with_priors(counts, {name: prior}, NOTHING_HELD), 0)
