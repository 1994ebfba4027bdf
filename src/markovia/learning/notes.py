"""What is doubtful about a fit, in words."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from markovia.checks import Floats
from markovia.display import show
from markovia.emissions.compiled import IDLE
from markovia.learning.learner import Learner
from markovia.learning.outliers import Outlier
from markovia.model import HMM
from markovia.sequences import Sequences

IS_WILD = "lies so far from the rest that it alone"  # in each note on an outlier


def on_columns(model: HMM, data: Sequences) -> Iterator[str]:
    """Columns that say nothing, or nothing new."""
    names = [f"column {name!r}" for name in _columns(data)]
    for column in model._emission._constants():
        yield f"{names[column]} is constant, so it says nothing about the states; leave it out"
    yield from model._emission._remarks(names)


def on_covariates(model: HMM, data: Sequences) -> Iterator[str]:
    """Covariates that no part of the model reads."""
    if data.covariates is None:
        return
    reads_all = any(component._reads_all_covariates for component in model._components.values())
    if reads_all or (model.covariates and not data.covariate_names):
        return
    given = data.covariate_names or range(data.covariates.shape[1])
    if unused := [name for name in given if name not in model.covariates]:
        yield (
            f"nothing in the model reads the covariates {show(unused)}; name them in a formula, "
            "such as transition=mk.LogitTransition.family('~ x'), or leave them out"
        )


def on_times(model: HMM, data: Sequences) -> Iterator[str]:
    """Uneven times under a model that counts rows. Weekends and holidays are too few to matter."""
    has_gaps = data.positions is not None and len(data.positions) < len(data.values)
    if data.time is None or has_gaps or model._transition._reads_time:
        return
    intervals = data.intervals("1s")
    if len(intervals := intervals[intervals > 0]) < 4:
        return
    if np.mean(np.abs(intervals / np.median(intervals) - 1) > 0.2) > 1 / 3:
        yield (
            "the rows are unevenly spaced in time, but the model takes one step for each; fit with "
            "transition=mk.ContinuousTransition.family(), or give a step so that gaps count"
        )


def on_states(model: HMM, rows: Floats, collapsed: list[int]) -> Iterator[str]:
    """States that the data do not determine."""
    if collapsed:
        yield (
            f"{_states_that(model, collapsed, 'has', 'have')} collapsed onto a repeated value or a "
            "few rows, and only a floor under the variance bounds the likelihood; try fewer states"
        )
    if idle := (rows < IDLE).nonzero()[0].tolist():
        yield (
            f"{_states_that(model, idle, 'is', 'are')} never visited, so the data do not determine "
            "the parameters there; try fewer states or another start"
        )


def on_twins(model: HMM, twins: list[int]) -> Iterator[str]:
    """Two states that emit alike."""
    if twins:
        yield (
            f"{_states_that(model, sorted(twins), '', 'emit')} alike, so the data cannot tell them "
            "apart; try fewer states or another family"
        )


def on_outliers(outliers: list[Outlier], learner: Learner, *, left_out: bool) -> Iterator[str]:
    """Values that decide the fit alone, or would have."""
    data, effect = learner.sample.data, "would decide the fit, so it was left out as missing"
    for row, column, value in outliers:
        place = data.place(row, name_sequence=len(learner.dataset.data) > 1)
        if data.columns or len(_columns(data)) > 1:
            place += f", column {_columns(data)[column]!r},"
        yield (
            f"the value {value:g} at {place} {IS_WILD} "
            f"{effect if left_out else 'decides the fit'}; if it is an error or a code, make it "
            "missing in the data, and if it is real, fit a family with heavier tails"
        )


def on_variety(data: Sequences, states: int) -> Iterator[str]:
    """More states than the data have values."""
    rows = data.values.reshape(len(data.values), -1)
    for size in (20 * states, len(rows)):
        if rows.dtype.kind == "O":
            distinct = len({*map(tuple, rows[:size].tolist())} - {(None,) * rows.shape[1]})
        else:
            seen = rows[:size][(rows[:size] == rows[:size]).any(1)]
            distinct = len(np.unique(seen, axis=0 if rows.shape[1] > 1 else None))
        if distinct >= states:
            return
    yield (
        f"there are {states} states but only {distinct} distinct values, so the states may not be "
        "identifiable; compare with fewer states"
    )


def _columns(data: Sequences) -> Sequence[Hashable]:
    return data.columns or range(data.values[:1].size)


def _states_that(model: HMM, states: list[int], singular: str, plural: str) -> str:
    if len(states) == 1:
        return f"state {model.states[states[0]]!r} {singular}"
    return f"states {show([model.states[k] for k in states])} {plural}"
