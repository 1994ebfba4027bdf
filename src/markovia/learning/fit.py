"""Find the best model of a family, without being told where to start."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Seed, as_amount, as_count, as_generator
from markovia.components.prior_parsing import PriorArgument
from markovia.datasets.known import KnownStates, Labels, column_of
from markovia.learning import collapse, notes, ordering, outliers, template
from markovia.learning.clusters import Clusters, as_clusters
from markovia.learning.fixed import FixedArgument
from markovia.learning.prior import Prior
from markovia.learning.request import Request
from markovia.learning.result import Fit, conclude
from markovia.model import HMM
from markovia.progress import searching
from markovia.sequences import Data, as_sequences

_DEFAULT_LIMIT = 5000


def fit(
    data: Data,
    family: Any = None,
    n_states: int | Sequence[int] | None = None,
    *,
    known_states: KnownStates = None,
    start: HMM | None = None,
    fixed: FixedArgument = (),
    initial: str | None = None,
    transition: Any = None,
    final: ArrayLike | None = None,
    clusters: int | Clusters | None = None,
    topology: Any = None,
    stationary: bool | None = None,
    pseudocount: float | None = None,
    stay: float | None = None,
    prior: PriorArgument = None,
    order_by: ordering.OrderBy = None,
    restarts: int | None = None,
    max_iter: int | None = None,
    tol: float = 1e-6,
    rng: Seed = 0,
    progress: bool = False,
) -> Fit:
    """Find the most likely model: many starts are raced, and the best is improved and polished.

    A solution in which a state has collapsed onto a few repeated values wins only if there is no
    other. A value so wild that it alone would decide the fit is left out, with a warning, unless
    there is a state to spare for it. For the textbook's maximum of the likelihood on all the rows,
    give `stationary=False, pseudocount=0`.

    Parameters
    ----------
    family : class of emission, or `Class.family(...)`
        By default `Categorical` for text and `Gaussian` for numbers. A table with both gets a
        `Categorical` for each text, and one `Gaussian` for the numbers.
    n_states : int
        With `clusters`, the number in each, or a list of such numbers.
    known_states : list or the name of a column, optional
        A state's name, a set of names or None, for each row. The states are then these names,
        sorted, and the log-likelihood is that of the data together with the known states.
    start : HMM, optional
        Climb from this model, keeping its order of states and the zeros that you gave it. There is
        then no search, unless `restarts` asks for one.
    fixed : list of str, or dict of str to mask
        What to keep from `start`, as in `baum_welch`.
    initial : str, optional
        A formula, such as "~ age", for the log odds of each first state against state 0.
    transition : `LogitTransition.family(...)`, or a `Transition` of your own, optional
        Let covariates drive the transitions or, with `ContinuousTransition.family(...)`, let the
        rows come at any times. Give an instance, or a class that has `start`.
    final : array, (K,), or True, optional
        Fixed weights of ending in each state, where a zero forbids it. With True, the probabilities
        of ending are learnt; a left-right chain then ends in its last state.
    clusters : int or Clusters, optional
        Fit a mixture of so many HMMs. State k of cluster c is called `(c, k)`, and of clusters with
        equally many states the larger comes first. `known_states` may give a cluster's number.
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
    prior : dict of str to frozen SciPy distribution, optional
        Priors by the parameter's name, as in `{"emission.rates": scipy.stats.gamma(2)}`. The result
        is then the mode of the posterior. A list gives each state or row a prior of its own, and
        the states then keep that order.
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

    Examples
    --------
    >>> import markovia as mk
    >>> counts = [1, 0, 2, 1, 0, 1, 9, 12, 8, 11, 10, 9, 1, 0, 1, 2]
    >>> mk.fit(counts, mk.Poisson, 2).model.emission.rates.round(1).tolist()
    [0.9, 9.8]
    """
    tol, rng = as_amount("tol", tol), as_generator(rng)
    limit = _DEFAULT_LIMIT if max_iter is None else as_count("max_iter", max_iter, 0)
    restarts = None if restarts is None else as_count("restarts", restarts, 0)
    whole_prior = Prior.checked(pseudocount, stay, prior)
    if start is not None and not isinstance(start, HMM):
        raise ValueError(f"start is a {type(start).__name__}; give an HMM, such as a fit's .model")
    if start is None and fixed:
        raise ValueError("fixed needs values to hold; give them in start, an HMM")
    final = None if final is False else final
    kind = template.Specification(
        family, n_states, initial, transition, final, topology, as_clusters(clusters)
    )
    data, known_states = column_of(data, known_states)
    lazily = known_states is None
    if start is None:
        data = as_sequences(data, None, kind.covariates, lazily=lazily)
    else:
        data = start._matched(data, lazily=lazily)
    if known_states is not None:
        labels = Labels(known_states, data)
        if start is None:
            kind, data = kind.knowing(labels, data)
        else:
            kind = replace(kind, names=start.states)
            data = labels.attached(data, start.states, start._group_members)
        if restarts is None and kind.names and np.all(np.less(data.known, len(kind.names))):
            restarts = 0
    if kind.clusters and len(data) < kind.clusters.n_clusters:
        counts = f"{kind.clusters.n_clusters:,} clusters, but {len(data):,} sequences"
        raise ValueError(f"there are {counts}; a cluster is made of whole sequences, so use fewer")
    request = Request(
        kind=kind,
        start=start,
        fixed=fixed,
        stationary=stationary,
        prior=whole_prior,
        order_by=order_by,
        restarts=restarts,
        limit=limit,
        tol=tol,
        rng=rng,
    )
    with searching(progress) as report:
        answer, left_out, adjustment = request.answer(data, report), list[outliers.Outlier](), 0.0
        deciding = outliers.find(answer.run)
        if deciding and pseudocount != 0 and limit:
            answer, left_out, adjustment = outliers.set_aside(
                answer, lambda rest: request.answer(rest, report)
            )
            deciding = outliers.find(answer.run)

    run, learner = answer.run, answer.run.learner
    model, sample = run.model, learner.sample.data
    remarks = [
        *notes.on_covariates(model, sample),
        *notes.on_times(model, sample),
        *notes.on_outliers(left_out, learner, left_out=True),
        *notes.on_outliers(deciding, learner, left_out=False),
    ]
    twins, is_unguided = list[int](), answer.are_interchangeable and start is None
    if is_unguided:
        is_plain = not model._emission._n_covariates  # or else two values can tell many states
        remarks += (variety := list(notes.on_variety(sample, model.n_states) if is_plain else ()))
        twins = [] if variety or not limit else collapse.twin_states(learner, run.e_step)
    if max_iter is None and tol and run.gain >= tol:
        remarks.append(f"the fit has not converged in {limit:,} updates; raise max_iter or tol")
    if not answer.is_smoothed:
        remarks.append("the smoothness of s() or re() has not settled; use fewer such terms")

    order, has_new_clusters = None, bool(kind.clusters) and start is None and known_states is None
    has_new_clusters &= not answer.is_labelled_by_prior
    if order_by is not None or is_unguided or has_new_clusters:
        order = ordering.order_for(order_by, learner, run.e_step)
    elif answer.are_interchangeable and answer.rival:
        with suppress(ValueError):  # a user's component may not allow it
            order = ordering.order_for(answer.rival, learner, run.e_step)
    return conclude(
        run,
        tol,
        order=order,
        names=None
        if order_by is None or order is None or has_new_clusters
        else ordering.names_for(order_by, model, order),
        remarks=tuple(remarks),
        twins=tuple(twins),
        start=answer.start,
        adjustment=adjustment,
    )
