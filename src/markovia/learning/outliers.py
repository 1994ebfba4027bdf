"""Single values that decide a fit.

Under a family with light tails, one wild value takes a state for itself, or makes one so wide that
it describes no regime. Unless the model has a state to spare, it is better fitted without them.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from markovia.emissions import (
    GLM,
    Gaussian,
    LogNormal,
    MultivariateT,
    Regression,
    StudentT,
    VonMises,
)
from markovia.emissions.compiled import HANDFUL, Leaf
from markovia.learning.collapse import collapsed_states, learnt_leaves
from markovia.learning.em import EMRun
from markovia.learning.request import Answer
from markovia.learning.rules import count_parameters
from markovia.learning.survey import FEWEST_OUTWEIGHED, most_outliers
from markovia.sequences import Sequences

_ROUNDS = 3  # of leaving values out and fitting again, since one outlier may hide another


class Outlier(NamedTuple):
    """A value, and where it stands among the rows in memory."""

    row: int
    column: int
    value: float


class Outcome(NamedTuple):
    """What became of the outliers."""

    answer: Answer
    left_out: list[Outlier]
    adjustment: float  # to the log-likelihood, so that criteria score outliers alike in all fits


def find(run: EMRun) -> list[Outlier]:
    """The values that spread their column, or their state, more than all the others do."""
    learner, places = run.learner, set[tuple[int, int]]()
    for leaf in learnt_leaves(learner, run.e_step):
        own = {
            leaf.column(place)
            for place in range(leaf.emission._straightened(leaf.values[:1]).shape[1])
        }
        emission = leaf.emission
        kind = emission._predictors.form.family if isinstance(emission, GLM) else type(emission)
        bears_them = issubclass(kind, StudentT | MultivariateT | VonMises)
        if not bears_them or leaf.rows.min() < HANDFUL:
            places |= {(row, column) for row, column in learner.survey.wild if column in own}
        if issubclass(kind, Gaussian | LogNormal | Regression):
            places.update(_widening(leaf))
    table = learner.sample.data.values.reshape(len(learner.sample.values), -1)
    return [Outlier(row, column, float(table[row, column])) for row, column in sorted(places)]


def _widening(leaf: Leaf) -> Iterator[tuple[int, int]]:
    """The extremes of each normal column that outweigh the other rows of the nearest state."""
    emission, states = leaf.emission, range(len(leaf.rows))
    for place in range(len(emission._resolutions())):
        column = leaf.values[:, place]
        for extreme in (np.fmin.reduce(column), np.fmax.reduce(column)):
            rows = np.flatnonzero(column == extreme)
            if len(rows) != 1:
                continue
            with np.errstate(over="ignore"):
                squares = np.square(
                    [emission._z_scores(leaf.values[rows], k)[0, place] for k in states]
                )
            count = leaf.rows[squares.argmin()]
            outweighed = max(count, FEWEST_OUTWEIGHED)
            if count >= 3 * HANDFUL and squares.min() > count * outweighed / (count + outweighed):
                yield int(rows[0]), leaf.column(place)


def set_aside(first: Answer, refit: Callable[[Sequences], Answer]) -> Outcome:
    """The fit without its outliers; or the first, if it had a state to spare for them."""
    learner = first.run.learner
    answer, data, left_out = first, learner.sample.data, list[Outlier]()
    is_in_memory = len(data.values) == len(learner.dataset.data.values)
    for _ in range(_ROUNDS if is_in_memory else 0):
        if not (found := find(answer.run)) or not _are_isolated(left_out + found, data):
            break
        data, left_out = _without(data, found), left_out + found
        answer = refit(data)
    if not left_out:
        return Outcome(first, [], 0.0)
    charge = _log_density(left_out, data)
    on_the_rest = answer.run.learner.dataset.score(first.run.model)
    if _had_a_state_to_spare(first.run, answer.run.history[-1] - on_the_rest):
        return Outcome(first, [], charge + on_the_rest - first.run.history[-1])
    return Outcome(answer, sorted(left_out), charge)


def _are_isolated(outliers: list[Outlier], data: Sequences) -> bool:
    """Whether their rows are few, with no three in succession, which may be a short regime."""
    rows = {outlier.row for outlier in outliers}
    has_a_run = any(row + 1 in rows and row + 2 in rows for row in rows)
    return len(rows) <= most_outliers(len(data.values)) and not has_a_run


def _log_density(outliers: list[Outlier], rest: Sequences) -> float:
    """Each counts as a draw, once in all the rows, from a distribution as wide as its distance."""
    table, total = rest.values.reshape(len(rest.values), -1), 0.0
    for _, column, value in outliers:
        centre = np.nanmedian(table[:, column].astype(np.float64))
        total -= math.log(abs(value - centre) * len(table) + 1e-300)
    return total


def _without(data: Sequences, outliers: list[Outlier]) -> Sequences:
    is_mixed = data.values.dtype.kind == "O"
    values = data.values.astype(object if is_mixed else np.float64, order="C")
    for row, column, _ in outliers:
        values.reshape(len(values), -1)[row, column] = None if is_mixed else np.nan
    return data._with(values=values)


def _had_a_state_to_spare(first: EMRun, gain: float) -> bool:
    """Whether the outliers got a state, and by BIC the other rows `gain` too little from it."""
    model, weights = first.model, first.e_step.found.state_counts
    if weights.min() >= HANDFUL or collapsed_states(first.learner, first.e_step):
        return False
    states, count = model.n_states, count_parameters(model, first.learner.fixed) or 0
    of_one_state = count / states + states - 1  # with the moves into it
    return 2 * gain < of_one_state * math.log(weights.sum())
