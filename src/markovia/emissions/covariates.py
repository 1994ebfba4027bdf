"""Covariates as an emission's public methods take them, and pass them on to its parts."""

from collections.abc import Hashable, Mapping

import numpy as np

from markovia.sequences import Data, Sequences, as_sequences
from markovia.sequences.covariates import decoded

Names = tuple[Hashable, ...]


def as_rows(covariates: Data) -> Sequences:
    """Data that have these covariates. In a dict, one value stands for a constant column."""
    if isinstance(covariates, Sequences):
        return covariates.read()
    if not isinstance(covariates, Mapping):
        return as_sequences(np.zeros(len(covariates)), covariates=covariates)
    columns = np.broadcast_arrays(*map(np.atleast_1d, covariates.values()))
    table = np.column_stack([column.astype(object) for column in columns])
    return as_rows(table)._with(covariate_names=tuple(covariates))


def with_names(data: Sequences, names: Names | None) -> Sequences:
    """Covariates without names are taken to be these, in this order."""
    if not names or data.covariate_names:
        return data
    if data.covariates is None or data.covariates.shape[1] != len(names):
        data.covariate_table(names, len(names))  # which says what is wrong
    return data._with(covariate_names=names)


def picked(data: Sequences, names: Names) -> np.ndarray:
    """These covariates, (rows, names): as numbers, or as objects if any is text."""
    table = data._with(covariate_levels={}).covariate_table(names, len(names))
    places = map(data.covariate_names.index, names) if data.covariate_names else range(len(names))
    levels = [data.covariate_levels.get(place) for place in places]
    return decoded(table, {column: own for column, own in enumerate(levels) if own})


def for_part(covariates: Data, whole: Names | None, part: Names | None) -> Data:
    """Of the covariates that a combination was given, those of one part."""
    if covariates is None or not part or not whole:
        return covariates
    return picked(with_names(as_rows(covariates), whole), part)
