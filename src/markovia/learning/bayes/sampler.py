"""`sample_posterior`: from its arguments to chains, and from those to a `Posterior`."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Seed, as_count, as_generator, check_memory
from markovia.components.prior_parsing import PriorArgument, check_form
from markovia.datasets.known import KnownStates
from markovia.engine.threads import spread
from markovia.errors import FitWarning
from markovia.learning import notes
from markovia.learning.bayes import labels, starts
from markovia.learning.bayes.chain import Chain, Schedule
from markovia.learning.bayes.posterior import Posterior
from markovia.learning.bayes.problem import Problem, is_guided
from markovia.learning.clusters import Clusters
from markovia.learning.fit import fit
from markovia.learning.fixed import FixedArgument
from markovia.learning.named_priors import best_labelled, tells_states_apart
from markovia.learning.ordering import OrderBy
from markovia.learning.result import Fit
from markovia.model import HMM
from markovia.sequences import Data

_TOLERANCE = 0.01  # of the fit, whose log-likelihood the draws fall short of by far more
_FEW_ROWS = 20_000  # below this, a sweep in Python mostly holds the interpreter's lock


def sample_posterior(
    data: Data,
    family: Any = None,
    n_states: int | Sequence[int] | None = None,
    prior: PriorArgument = None,
    draws: int = 1000,
    chains: int = 4,
    rng: Seed = 0,
    *,
    max_states: int | None = None,
    warmup: int = 300,
    thin: int | None = None,
    known_states: KnownStates = None,
    start: HMM | None = None,
    fixed: FixedArgument = (),
    initial: str | None = None,
    transition: Any = None,
    final: ArrayLike | None = None,
    clusters: int | Clusters | None = None,
    topology: Any = None,
    stationary: bool | None = None,
    order_by: OrderBy = None,
    restarts: int | None = None,
    progress: bool = False,
) -> Posterior:
    """Draw from the posterior distribution of a model's parameters, by Gibbs sampling.

    The chains start scattered around a `fit`, and run side by side. Parameters with a conjugate
    prior are drawn given a path of states, and all others by a Metropolis step that tunes itself.
    A value that `fit` leaves out as wild is left out here too, with the same warning. A seed gives
    the same draws on any number of threads.

    Parameters
    ----------
    data, family, n_states
        As in `fit`.
    prior : dict, optional
        Frozen SciPy distributions by parameter name, as in `fit`. The other parameters get weak
        priors that do not depend on the data's units.
    draws : int
        How many each chain keeps.
    chains : int
    rng : seed or Generator
    max_states : int, optional
        In place of `n_states`: a sticky hierarchical Dirichlet prior leaves empty those of so many
        states that the data do not need. Every parameter must have a conjugate prior.
    warmup : int
        The sweeps that each chain makes before it keeps any.
    thin : int, optional
        The sweeps for each draw that is kept. By default one or, where sweeps cost little and
        the warm-up shows that they move slowly, up to ten.
    known_states, start, fixed, initial, transition, final, clusters, topology, order_by, restarts
        As in `fit`.
    stationary : bool, optional
        As in `fit`. A prior on "initial" says where the chain starts, and so unties it.
    progress : bool
        Show the sweeps on standard error.

    Examples
    --------
    >>> import markovia as mk
    >>> counts = [1, 0, 2, 1, 0, 1, 9, 12, 8, 11, 10, 9, 1, 0, 1, 2]
    >>> rates = mk.sample_posterior(counts, mk.Poisson, 2).draws["emission.rates"]
    >>> rates.shape, rates.mean((0, 1)).round().tolist()
    ((4, 1000, 2), [1.0, 10.0])
    """
    warmup, draws = as_count("warmup", warmup, 0), as_count("draws", draws, 1)
    thin = None if thin is None else as_count("thin", thin, 1)
    chains, rng = as_count("chains", chains, 1), as_generator(rng)
    check_form(prior)
    if prior and "initial" in prior:
        if stationary:
            raise ValueError(
                "stationary ties the initial, which prior names; leave one of them out"
            )
        stationary = False
    form = {
        "n_states": n_states,
        "known_states": known_states,
        "start": start,
        "fixed": fixed or None,
        "initial": initial,
        "transition": transition,
        "final": final,
        "clusters": clusters,
        "topology": topology,
    }
    options = {"order_by": order_by, "restarts": restarts, "rng": rng, "progress": progress}
    fit_with = partial(_fit_quietly, data, family, **options)
    if max_states is None:
        found = fit_with(**form, stationary=stationary)
        rules, models = found._rules, [found.model]
    else:
        most = as_count("max_states", max_states, 1)
        on_chain = {f"a prior on {n!r}": (prior or {}).get(n) for n in ("initial", "transition")}
        _refuse("max_states", **form, **on_chain, stationary=stationary or None)
        fit_with = partial(fit_with, stationary=False)
        found = fit_with(1, order_by=None)  # which has no state to spare for a wild value
        rules = fit_with(most, restarts=0, max_iter=0, order_by=None)._rules
        models = [starts.widened(m, rules.model) for m in starts.plausible_fits(fit_with, most)]

    remarks = [note for note in found.notes if notes.IS_WILD in note]
    for remark in remarks:
        warnings.warn(remark, FitWarning, stacklevel=2)
    # A wild value that the fit left out would decide the posterior too.
    rows = found._rules.data if remarks else models[0]._knowing(data, known_states)
    rows = models[0]._matched(rows).to("cpu")
    rules = rules._replace(data=rows, model=models[0])
    needs_labels = not is_guided(rules)
    if tells_states_apart(prior, rules.model):
        _refuse("a prior that tells the states apart", max_states=max_states, order_by=order_by)
        if start is None and needs_labels and rules.model._is_open:
            rules = rules._replace(model=best_labelled(prior, rules.model))
        needs_labels = False
    problem = Problem(rules, prior, is_sticky=bool(max_states), needs_labels=needs_labels)
    schedule = Schedule(warmup, draws, thin)
    shape = chains, draws, 2 * problem.flat.size + problem.model.n_states**2
    check_memory("the draws", shape, "ask for fewer draws, and raise thin")
    models[0] = problem.model
    seeds = rng.integers(2**63, size=chains)
    running = [
        Chain(problem, models[n % len(models)], schedule, np.random.default_rng(seed))
        for n, seed in enumerate(seeds)
    ]
    _run(problem, running, schedule, progress)
    return _posterior(problem, running)


def _fit_quietly(data: Data, family: Any, n_states: Any, **options: Any) -> Fit:
    """Doubts about a maximum of the likelihood are none about the posterior."""
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        return fit(data, family, n_states, tol=_TOLERANCE, **options)


def _refuse(given: str, /, **others: object) -> None:
    """Raise an error if any of the others was given too."""
    for name, value in others.items():
        if value is not None:
            raise ValueError(f"{given} does not go with {name}; leave one of them out")


def _run(problem: Problem, chains: list[Chain], schedule: Schedule, progress: bool) -> None:
    calls_python = any(part._calls_python for part in problem.model._components.values())
    share_a_lock = not problem.is_compiled and len(problem.data.values) < _FEW_ROWS
    with _shown(progress, len(chains) * (schedule.warmup + schedule.draws)) as report:

        def task(some: list[Chain]) -> Iterator[None]:
            for chain in some:
                for _ in chain.run():
                    report(sum(each.progress for each in chains))
                    yield

        shares = [chains] if share_a_lock else [[chain] for chain in chains]
        spread(task, shares, calls_python=calls_python)


@contextmanager
def _shown(shown: bool, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes how much of the total is done."""
    if not shown:
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("sampling", total=total)
        yield lambda done: bar.update(task, completed=done)


def _posterior(problem: Problem, chains: list[Chain]) -> Posterior:
    traces, model = [chain.trace for chain in chains], problem.model
    for trace in traces if len(problem.pivot) else ():
        orders = labels.matching_orders(trace.overlaps, empty_last=problem.is_sticky)
        labels.reorder(model, trace.values, orders, problem.dataset)
    occupied = [trace.overlaps.any(2).sum(1) for trace in traces] if problem.is_sticky else None
    values = np.array([trace.values for trace in traces])
    log_likelihoods = [trace.log_likelihoods for trace in traces]
    return Posterior(model, problem.flat.split(values), log_likelihoods, occupied)
