"""Find the best model of a family, without being told where to start."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from markovia.checks import Integers, as_amount, as_count, check_memory
from markovia.emissions import Emission
from markovia.emissions.sources import is_compiled
from markovia.errors import ImpossibleDataError
from markovia.learning import template
from markovia.learning.ascent import Ascent
from markovia.learning.learner import Learner
from markovia.learning.moves import loosened
from markovia.learning.result import Fit, collapsed_states, conclude
from markovia.learning.search import Search
from markovia.learning.starts import matching
from markovia.model import HMM
from markovia.progress import Report, searching
from markovia.sequences import Data, Sequences, as_sequences

_DEFAULT_LIMIT = 5000
_SEARCHED_ROWS = 60_000  # of more data, the search sees an excerpt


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
    tol, rng = as_amount("tol", tol), np.random.default_rng(rng)
    limit = _DEFAULT_LIMIT if max_iter is None else as_count("max_iter", max_iter, 0)
    restarts = None if restarts is None else as_count("restarts", restarts, 0)
    if start is not None and not isinstance(start, HMM):
        raise ValueError(f"start is a {type(start).__name__}; give an HMM, such as a fit's .model")
    named = start.covariates if start else template.covariates_named(family, transition)
    data, names = as_sequences(data, start.columns if start else None, named), None
    if start is None and fixed:
        raise ValueError("fixed needs values to hold; give them in start, an HMM")
    if known_states is not None:
        data, names = template.with_known_states(
            data, known_states, n_states, start.states if start else None
        )
        restarts = 0 if restarts is None and not np.isnan(data.known).any() else restarts
    if start is None:
        model = template.build(data, family, n_states, names, transition, topology)
    else:
        model = template.from_start(start, family, n_states, transition, topology)
    model = template.with_pseudocount(model, pseudocount)
    learner = Learner(model, data, fixed=fixed, pseudocount=pseudocount, stationary=stationary)

    with searching(progress) as report:
        runs = [] if start is None else [Ascent(learner, learner.template, limit, accelerated=True)]
        if start is None or restarts:
            fresh = None if restarts is None else restarts + (start is None)
            runs += _search(learner, fresh, limit, rng, report)
        if not runs:
            raise ImpossibleDataError("no start could explain the data; give one in start")
        best = max(
            (run.climb(tol) for run in runs), key=lambda r: (not collapsed_states(r), r.objective)
        )

    notes = _doubts(data, model.n_states) if names is None else ()
    if max_iter is None and tol and best.gain >= tol:
        notes += (f"the fit has not converged in {limit:,} updates; raise max_iter or tol",)
    free = names is None and not learner.fixed and model.initial.all() and model._allowed.all()
    order = _by_means(best.point.model.emission) if free else None
    if start is not None and order is not None:
        order = None if best is runs[0] else _like(runs[0], best)
    return conclude(best, tol, order, notes)


def _search(
    learner: Learner, fresh: int | None, limit: int, rng: np.random.Generator, report: Report
) -> list[Ascent]:
    """The runs that are worth polishing, on all the data."""
    data, model = learner.problem.data, learner.template
    size = max(_SEARCHED_ROWS, 20 * (learner.count_parameters() or 0))
    whole = (
        len(data.values) <= 2 * size or not is_compiled(model.emission) or data.known is not None
    )
    scout = learner if whole else learner.on(_excerpt(data, size, rng))
    check_memory("the search", (4 * len(scout.problem.values), model.n_states), "use fewer states")
    search = Search(scout, rng, limit, report)
    search.run(fresh)
    if not whole:
        models = [loosened(learner, run.point.model, 1e-4) for run in search.contenders(np.inf)]
        search = Search(learner, rng, limit, report)
        search.race(models)
    return search.contenders(0.5)


def _excerpt(data: Sequences, size: int, rng: np.random.Generator) -> Sequences:
    """About `size` rows, in runs spread evenly over the data."""
    rows, pieces = len(data.values), 40
    spans: list[tuple[int, int]] = []
    for first in (
        np.arange(pieces) * (rows // pieces) + rng.integers((rows - size) // pieces)
    ).tolist():
        last = first + size // pieces
        inner = data.bounds[
            np.searchsorted(data.bounds, first, "right") : np.searchsorted(data.bounds, last)
        ]
        edges = [first, *inner.tolist(), last]
        spans += pairwise(edges)
    return data.excerpt(spans)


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
    problem = best.learner.problem
    first, second = (
        problem.runner.decode(problem.bind(run.point.model))[0] for run in (given, best)
    )
    return matching(first, second, best.point.model.n_states)
