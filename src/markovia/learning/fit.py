"""Find the best model of a family, without being told where to start."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from markovia.checks import Integers, as_amount, as_count, check_memory
from markovia.emissions import Categorical, Emission, Family, Gaussian, as_family
from markovia.emissions.sources import is_compiled
from markovia.errors import ImpossibleDataError
from markovia.learning.ascent import Ascent
from markovia.learning.learner import Learner
from markovia.learning.moves import loosened
from markovia.learning.result import Fit, collapsed_states, conclude, count_rows
from markovia.learning.search import Search
from markovia.model import HMM
from markovia.progress import searching
from markovia.sequences import Data, Sequences, as_sequences
from markovia.sequences.arrays import NUMERIC

MOST_STATES = 10_000
_DEFAULT_LIMIT = 5000
_SEARCHED_ROWS = 60_000  # of more data, the search sees an excerpt


def fit(
    data: Data,
    family: Any = None,
    n_states: int | None = None,
    *,
    start: HMM | None = None,
    fixed: Iterable[str] = (),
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
    start : HMM, optional
        Climb from this model, keeping its zeros and its order of states. There is then no search,
        unless `restarts` asks for one.
    fixed : list of str
        What to keep from `start`, as in `baum_welch`.
    pseudocount : float
        Added to the count of every allowed start, move and symbol.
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
    data = as_sequences(data, start.columns if start else None)
    if start is None and fixed:
        raise ValueError("fixed needs values to hold; give them in start, an HMM")
    template = (
        _template(data, family, n_states) if start is None else _checked(start, family, n_states)
    )
    if (
        pseudocount
        and isinstance(template.emission, Categorical)
        and not template.emission.pseudocount
    ):
        emission = template.emission._with(pseudocount=as_amount("pseudocount", pseudocount))
        template = template._with(emission=emission)
    learner = Learner(template, data, fixed=fixed, pseudocount=pseudocount)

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

    notes = _doubts(data, template.n_states)
    if max_iter is None and tol and best.gain >= tol:
        notes += (f"the fit has not converged in {limit:,} updates; raise max_iter or tol",)
    order = _by_means(best.point.model.emission) if start is None else _matching(best, runs[0])
    return conclude(best, tol, order, notes)


def _search(
    learner: Learner,
    fresh: int | None,
    limit: int,
    rng: np.random.Generator,
    report: Callable[[int, float], None],
) -> list[Ascent]:
    """The runs that are worth polishing, on all the data."""
    data, template = learner.problem.data, learner.template
    size = max(_SEARCHED_ROWS, 20 * (learner.count_parameters() or 0))
    whole = len(data.values) <= 2 * size or not is_compiled(template.emission)
    scout = learner if whole else learner.on(_excerpt(data, size, rng))
    check_memory(
        "the search", (4 * len(scout.problem.values), template.n_states), "use fewer states"
    )
    search = Search(scout, rng, limit, report)
    search.run(fresh)
    if whole:
        bar = search.leader.objective - 0.5 if search.leader else 0
        return [run for run in search.finishers or [search.fallback] if run and run.objective > bar]
    models = [
        loosened(learner, run.point.model, 1e-4)
        for run in search.finishers or [search.fallback]
        if run
    ]
    final = Search(learner, rng, limit, report)
    final.race(models)
    return [final.leader] if final.leader else []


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


def _template(data: Sequences, family: Any, n_states: int | None) -> HMM:
    """A model of the right family and size, in which everything is allowed."""
    if isinstance(family, Emission) and n_states is None:
        n_states = getattr(family, "n_states", None)
    states, rows = as_count("n_states", n_states, 1), count_rows(data)
    if states > min(rows, MOST_STATES):
        bound = (
            f"the data have only {rows:,} rows"
            if states > rows
            else f"the limit is {MOST_STATES:,}"
        )
        raise ValueError(f"n_states is {states:,}, but {bound}; use fewer states")
    if family is None:
        family = Gaussian if data.values.dtype.kind in NUMERIC else Categorical
    emission = family if isinstance(family, Emission) else as_family(family).start(data, states)
    return HMM(np.full(states, 1 / states), np.full((states, states), 1 / states), emission)


def _checked(start: HMM, family: Any, n_states: int | None) -> HMM:
    kind = family.kind if isinstance(family, Family) else family
    if isinstance(kind, type) and not isinstance(start.emission, kind):
        found = type(start.emission).__name__
        raise ValueError(f"family is {kind.__name__}, but start has a {found}; leave family out")
    if n_states not in (None, start.n_states):
        raise ValueError(f"n_states is {n_states}, but start has {start.n_states}; leave it out")
    options = family.options if isinstance(family, Family) else {}
    if options:
        emission = type(start.emission).from_dict(start.emission.to_dict() | options)
        return start._with(emission=emission)
    return start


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


def _matching(best: Ascent, given: Ascent) -> Integers | None:
    """The order in which a winner's states are most like those that the caller's start led to."""
    learner = best.learner
    template, problem = learner.template, learner.problem
    free = template.initial.all() and template.transition.all() and not learner.fixed
    if best is given or not free or _by_means(template.emission) is None:
        return None
    from scipy.optimize import linear_sum_assignment

    first, second = (
        problem.runner.decode(problem.bind(run.point.model))[0] for run in (given, best)
    )
    together = np.bincount(first * template.n_states + second, None, template.transition.size)
    return linear_sum_assignment(together.reshape(template.transition.shape), maximize=True)[1]
