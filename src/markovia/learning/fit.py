"""Find the best model of a family, without being told where to start."""

from typing import Any

import numpy as np

from markovia.checks import as_amount, as_count, as_generator
from markovia.errors import ImpossibleDataError
from markovia.learning import collapse, notes, ordering, structure, template
from markovia.learning.ascent import Ascent
from markovia.learning.fixed import FixedArgument, parse_fixed
from markovia.learning.learner import Learner
from markovia.learning.prior import Prior
from markovia.learning.result import Fit, conclude
from markovia.learning.searching import scouting
from markovia.model import HMM
from markovia.progress import searching
from markovia.sequences import Data, as_sequences
from markovia.sequences.digest import digest

_DEFAULT_LIMIT = 5000


def fit(
    data: Data,
    family: Any = None,
    n_states: int | None = None,
    *,
    known_states: Any = None,
    start: HMM | None = None,
    fixed: FixedArgument = (),
    transition: Any = None,
    topology: Any = None,
    stationary: bool | None = None,
    pseudocount: float | None = None,
    stay: float | None = None,
    order_by: ordering.OrderBy = None,
    restarts: int | None = None,
    max_iter: int | None = None,
    tol: float = 1e-6,
    rng: Any = 0,
    progress: bool = False,
) -> Fit:
    """Find the most likely model: many starts are raced, and the best is improved and polished.

    A solution in which a state has collapsed onto a few repeated values wins only if there is no
    other. For the textbook's maximum of the likelihood, give `stationary=False, pseudocount=0`.

    Parameters
    ----------
    family : class of emission, or `Class.family(...)`
        By default `Categorical` for text and `Gaussian` for numbers.
    n_states : int
    known_states : list, optional
        A state's name, or None, for each row. The states are then these names, sorted, and the
        log-likelihood is that of the data together with the known states.
    start : HMM, optional
        Climb from this model, keeping its order of states and the zeros that you gave it. There is
        then no search, unless `restarts` asks for one.
    fixed : list of str, or dict of str to mask
        What to keep from `start`, as in `baum_welch`.
    transition : `LogitTransition.family(...)`, optional
        Let covariates drive the transitions.
    topology : "left-right" or a (K, K) mask, optional
        The moves that are allowed. A left-right chain starts in state 0, and stays or moves on by
        one. The states keep the order that the topology gives them.
    stationary : bool, optional
        Whether to tie the initial distribution to the stationary one of the transition matrix. By
        default it is tied if there is one sequence and nothing says where the chain starts.
    pseudocount : float, optional
        Added to the count of every allowed start, move and outcome. By default, just enough to keep
        each possible: that costs under 0.1 in log-likelihood.
    stay : float, optional
        A prior, as heavy as the data, that a stay in a state lasts about so many rows.
    order_by : "mean", "variance", a parameter's name or an HMM, optional
        What the states increase in, or a model whose states, and their names, they should match. By
        default they go by mean or, where they differ mostly in spread, by variance.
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
    prior = Prior.checked(pseudocount, stay)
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
    held = parse_fixed(fixed, model)
    if order_by is not None and held.entries.keys() - {*filter(held.entries.all, held.entries)}:
        raise ValueError("order_by would move the entries that fixed holds; leave one of them out")
    ordering.check_order_by(order_by, model)
    model = structure.reopened(model, held)
    opening = template.choose_start(model, len(data), held, stationary)
    is_open = bool(model.initial.all() and model._allowed.all())
    are_interchangeable = is_open and names is None and not (held.parts or held.entries)
    if opening == "even":
        model = model._with(initial=np.full(model.n_states, 1 / model.n_states))
        held = held.with_part("initial")
    is_tied = opening == "stationary"
    learner = Learner(model, data, sample=sample, fixed=held, prior=prior, stationary=is_tied)

    with searching(progress) as report:
        runs = [] if start is None else [Ascent(learner, learner.template, limit, accelerated=True)]
        if start is None or restarts:
            fresh = None if restarts is None else restarts + (start is None)
            runs += scouting.search(learner, fresh, limit, rng, report)
        if not runs:
            raise ImpossibleDataError("no start could explain the data; give one in start")
        best = _best([run.climb(tol) for run in runs], are_interchangeable)

    remarks = tuple(notes.on_covariates(model, sample))
    remarks += tuple(notes.on_wild_values(learner, best.point.model, best.point.found.weights))
    twins: list[int] = []
    if are_interchangeable and start is None:
        variety = tuple(notes.on_variety(sample, model.n_states))
        remarks += variety
        twins = (
            [] if variety or len(best.history) < 2 else collapse.twin_states(learner, best.point)
        )
    if max_iter is None and tol and best.gain >= tol:
        remarks += (f"the fit has not converged in {limit:,} updates; raise max_iter or tol",)

    order, states = None, None
    if order_by is not None or (are_interchangeable and start is None):
        order = ordering.order_for(order_by, learner, best.point)
    elif are_interchangeable and best is not runs[0]:
        order = ordering.like(runs[0].point.model, best.point.model, learner)
    if order is not None and order_by is not None:
        states = _names_in_order(model, order, order_by)
    return conclude(
        best, tol, order=order, names=states, remarks=remarks, twins=tuple(twins), start=opening
    )


def _best(runs: list[Ascent], are_interchangeable: bool) -> Ascent:
    """One that has not collapsed, if there is any. Twin states lose to whatever scores higher."""

    def score(run: Ascent) -> float:
        value = run.history[-1] if run.learner.prior.is_weak else run.objective
        return value + collapse.rounding_correction(run.learner, run.point)

    if len(runs) == 1:
        return runs[0]
    best = max(runs, key=lambda r: (not collapse.collapsed_states(r.learner, r.point), score(r)))
    if are_interchangeable and collapse.twin_states(best.learner, best.point):
        return max(runs, key=lambda run: run.objective)
    return best


def _names_in_order(model: HMM, order: np.ndarray, order_by: ordering.OrderBy) -> tuple[Any, ...]:
    """Named states take their names along. Others are numbered anew, or named after a model's."""
    if model.states != tuple(range(model.n_states)):
        return tuple(model.states[k] for k in order)
    return order_by.states if isinstance(order_by, HMM) else model.states
