"""Find the best model of a family, without being told where to start."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from markovia.checks import Integers, as_amount, as_count, as_generator
from markovia.emissions import Emission
from markovia.errors import ImpossibleDataError
from markovia.learning import template
from markovia.learning.ascent import Ascent
from markovia.learning.learner import Learner
from markovia.learning.result import Fit, collapsed_states, conclude
from markovia.learning.searching import scouting
from markovia.learning.searching.starts import matching
from markovia.model import HMM
from markovia.progress import searching
from markovia.sequences import Data, Sequences, as_sequences
from markovia.sequences.digest import digest

_DEFAULT_LIMIT = 5000


def fit(
    data: Data,
    family: Any = None,
    n_states: int | None = None,
    *,
    known_states: Any = None,
    start: HMM | None = None,
    fixed: Iterable[str] = (),
    transition: Any = None,
    topology: Any = None,
    stationary: bool = False,
    pseudocount: float = 0,
    restarts: int | None = None,
    max_iter: int | None = None,
    tol: float = 1e-6,
    rng: Any = 0,
    progress: bool = False,
) -> Fit:
    """Find the most likely model: many starts are raced, and the best is improved and polished.

    A solution that owes its score to a collapsed variance wins only if there is no other. States
    come in increasing order of their means.

    Parameters
    ----------
    family : class of emission, or `Class.family(...)`
        By default `Categorical` for text and `Gaussian` for numbers.
    n_states : int
    known_states : list, optional
        A state's name, or None, for each row. The states are then these names, sorted, and the
        log-likelihood is that of the data together with the known states.
    start : HMM, optional
        Climb from this model, keeping its zeros and its order of states. There is then no search,
        unless `restarts` asks for one.
    fixed : list of str
        What to keep from `start`, as in `baum_welch`.
    transition : `LogitTransition.family(...)`, optional
        Let covariates drive the transitions.
    topology : "left-right" or a (K, K) mask, optional
        The moves that are allowed. A left-right chain starts in state 0, and stays or moves on by
        one. The states keep the order that the topology gives them.
    stationary : bool
        Tie the initial distribution to the stationary one of the transition matrix.
    pseudocount : float
        Added to the count of every allowed start, move and symbol; not to a logit's moves.
    restarts : int, optional
        How many starts to try after the first. By default, as many as the data turn out to need.
    max_iter : int, optional
        The most updates for any one start; 5,000 by default.
    tol : float
        Stop at a gain in total log-likelihood below this. With 0, make exactly `max_iter` updates.
    rng : seed or Generator
    progress : bool
        Show the search on standard error.
    """
    tol, rng = as_amount("tol", tol), as_generator(rng)
    limit = _DEFAULT_LIMIT if max_iter is None else as_count("max_iter", max_iter, 0)
    restarts = None if restarts is None else as_count("restarts", restarts, 0)
    if start is not None and not isinstance(start, HMM):
        raise ValueError(f"start is a {type(start).__name__}; give an HMM, such as a fit's .model")
    named = start.covariates if start else template.covariates_named(family, transition)
    columns, names = start.columns if start else None, None
    data = as_sequences(data, columns, named, lazily=known_states is None)
    if start is None and fixed:
        raise ValueError("fixed needs values to hold; give them in start, an HMM")
    if known_states is not None:
        data, names = template.with_known_states(
            data, known_states, n_states, start.states if start else None
        )
        restarts = 0 if restarts is None and not np.isnan(data.known).any() else restarts
    sample = data.read() if len(data.values) <= 2 * scouting.SEARCHED_ROWS else digest(data)
    if start is None:
        model = template.build(sample, family, n_states, names, transition, topology)
    else:
        model = template.from_start(start, family, n_states, transition, topology)
    model = template.with_pseudocount(model, pseudocount)
    rules = {"fixed": fixed, "pseudocount": pseudocount, "stationary": stationary}
    learner = Learner(model, data, sample=sample, **rules)

    with searching(progress) as report:
        runs = [] if start is None else [Ascent(learner, learner.template, limit, accelerated=True)]
        if start is None or restarts:
            fresh = None if restarts is None else restarts + (start is None)
            runs += scouting.search(learner, fresh, limit, rng, report)
        if not runs:
            raise ImpossibleDataError("no start could explain the data; give one in start")
        best = max(
            (run.climb(tol) for run in runs), key=lambda r: (not collapsed_states(r), r.objective)
        )

    notes = _doubts(sample, model.n_states) if names is None else ()
    if max_iter is None and tol and best.gain >= tol:
        notes += (f"the fit has not converged in {limit:,} updates; raise max_iter or tol",)
    free = names is None and not learner.fixed and model.initial.all() and model._allowed.all()
    order = _by_means(best.point.model.emission) if free else None
    if start is not None and order is not None:
        order = None if best is runs[0] else _like(runs[0], best)
    return conclude(best, tol, order, notes)


def _doubts(data: Sequences, states: int) -> tuple[str, ...]:
    rows = data.values.reshape(len(data.values), -1)
    for size in (20 * states, len(rows)):
        if rows.dtype.kind == "O":
            distinct = len({*map(tuple, rows[:size].tolist())} - {(None,) * rows.shape[1]})
        else:
            seen = rows[:size][(rows[:size] == rows[:size]).any(1)]
            distinct = len(np.unique(seen, axis=0 if rows.shape[1] > 1 else None))
        if distinct >= states:
            return ()
    return (
        f"there are {states} states but only {distinct} distinct values, so the states may not be "
        "identifiable; compare with fewer states",
    )


def _by_means(emission: Emission) -> Integers | None:
    """The stable order of states, if the emission has what it takes."""
    try:
        keys = np.asarray(emission.sort_keys())
        emission.reordered(np.arange(len(keys)))
    except NotImplementedError:
        return None
    return np.lexsort(keys.reshape(len(keys), -1).T[::-1])


def _like(given: Ascent, best: Ascent) -> Integers:
    """The order in which a winner's states are most like those that the caller's start led to."""
    problem, initial = best.learner.problem, best.learner.template.initial
    # A digest starts sequences anywhere, which a fitted initial distribution may rule out.
    models = (run.point.model._with(initial=initial) for run in (given, best))
    first, second = (problem.decode(model)[0] for model in models)
    return matching(first, second, best.point.model.n_states)
