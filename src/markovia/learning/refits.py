"""What the calls that fit many parts of the data have in common."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np

from markovia.datasets.known import column_of
from markovia.errors import FitWarning
from markovia.learning import template
from markovia.learning.clusters import as_clusters
from markovia.learning.fit import fit
from markovia.learning.result import Fit
from markovia.model import HMM
from markovia.sequences import Data, Sequences, as_sequences
from markovia.sequences.arrays import NESTED

_WARNINGS = 5  # that are raised one by one


class Refits:
    """The arguments of `fit`, for use on parts of the data.

    Attributes
    ----------
    data : Sequences
        All of them, in memory and as `fit` would read them.
    options : dict
    """

    def __init__(self, data: Data, family: Any, options: dict[str, Any]) -> None:
        data, known = column_of(data, options.get("known_states"))
        if isinstance(start := options.get("start"), HMM):
            self.data = start._matched(data)
        else:
            chain = {part: options.get(part) for part in ("initial", "transition")}
            clusters = as_clusters(options.get("clusters"))
            kind = template.Specification(family, None, **chain, clusters=clusters)
            self.data = as_sequences(data, None, kind.covariates)
        self.options = options
        self._known = None if known is None else _for_each_row(known, self.data)

    def fit(
        self, part: Sequences, rows: Any, family: Any, n_states: int | None, **options: Any
    ) -> Fit:
        """Fit the part that is these `rows` of `data.values`. Its warnings stay in its notes."""
        if self._known is not None:
            options["known_states"] = part.restore(self._known[rows]).tolist()
        with quietly():
            return fit(part, family, n_states, **self.options | options)


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back the warnings of fits."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        yield


@contextmanager
def within(place: str) -> Iterator[None]:
    """Say in an error which part of the data it is about."""
    try:
        yield
    except ValueError as error:
        error.args = (f"in {place}: {error}",)
        raise


def warn_of(remarks: list[str], rest: str) -> None:
    """Warn the caller's caller of the first few, and then that so many more `rest`."""
    if len(remarks) > _WARNINGS + 1:
        remarks = [*remarks[:_WARNINGS], f"{len(remarks) - _WARNINGS:,} more {rest}"]
    for remark in remarks:
        warnings.warn(remark, FitWarning, stacklevel=3)


def _for_each_row(known: Any, data: Sequences) -> np.ndarray:
    """The entries of `known_states`, in the order of `data.values`."""
    places = data.restore(np.arange(len(data.values)))
    if isinstance(known, list | tuple):
        is_nested = len(known) == len(data) and isinstance(known[0], NESTED)
        entries = [*chain.from_iterable(known)] if is_nested else known
    elif getattr(known, "dtype", None) == np.dtype(object):  # which may hold sets
        entries = list(known)
    else:
        entries = np.asarray(as_sequences(known)).ravel().tolist()
    if len(entries) != len(places):
        remedy = f"give a name or None for each of {len(places):,} rows"
        raise ValueError(f"known_states has {len(entries):,} entries; {remedy}")
    table = np.full(len(data.values), None)
    table[places] = np.fromiter(entries, object)
    return table
