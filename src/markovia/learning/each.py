"""A model of its own for each of many sequences."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from markovia.checks import Seed, as_amount, as_count, as_generator
from markovia.emissions import Categorical, Emission, as_family
from markovia.learning import collapse, notes, ordering, outliers, template
from markovia.learning.em import EMRun
from markovia.learning.fixed import parse_fixed
from markovia.learning.fused_em import FusedEM
from markovia.learning.learner import Learner
from markovia.learning.prior import Prior
from markovia.learning.refits import Refits, quietly, warn_of
from markovia.learning.result import Fit, conclude
from markovia.learning.rules import Start
from markovia.learning.search.race import quick_search
from markovia.sequences import Data, Sequences

# What the quick search covers.
_OPTIONS = {"stationary", "pseudocount", "order_by", "tol", "rng"}
_FEWEST_SEQUENCES, _MOST_STATES = 32, 5
_ROWS = range(50, 5001)

_LIMIT = 5000  # updates, as in `fit`


def fit_each(
    data: Data, family: Any = None, n_states: int | None = None, **fit_options: Any
) -> dict[Hashable, Fit]:
    """Fit a separate model to each sequence.

    Many short series of numbers are searched from fewer starts than `fit` would try,
    which is several times quicker. Any whose result is doubtful then gets the full search, as all
    do if you give `restarts=None`. A sequence that cannot be fitted is left out, with a warning.

    Parameters
    ----------
    data : Sequences
        Their weights are ignored.
    family, n_states, **fit_options
        As for `fit`. `known_states` has an entry for each row of all the data.

    Returns
    -------
    dict
        From each sequence's key to its `Fit`, in the order of the data.

    Examples
    --------
    >>> import markovia as mk
    >>> shops = mk.Sequences({"a": [1, 0, 2, 9, 12, 9, 1, 1], "b": [4, 5, 3, 30, 28, 32, 4, 4]})
    >>> fits = mk.fit_each(shops, mk.Poisson, 2)
    >>> fits["b"].model.emission.rates.round().tolist()
    [4.0, 30.0]
    """
    refits = Refits(data, family, fit_options)
    data, series = refits.data, dict(_apart(refits.data))
    fits, failures = dict[Hashable, Fit](), dict[Hashable, Exception]()
    if fit_options.keys() <= _OPTIONS and data.device == "cpu":
        with quietly():
            fits |= _quickly(series, family, n_states, **fit_options)
    for (key, one), rows in zip(series.items(), pairwise(data.bounds.tolist()), strict=True):
        try:
            fits[key] = fits.get(key) or refits.fit(one, slice(*rows), family, n_states)
        except (ValueError, ArithmeticError) as error:
            failures[key] = error
    if not fits:
        raise next(iter(failures.values()))
    fits = {key: fits[key] for key in series if key in fits}
    left_out = [f"sequence {key!r} is left out: {error}" for key, error in failures.items()]
    warn_of(left_out, "sequences are left out; they are those that the result lacks")
    remarks = [f"sequence {key!r}: {note}" for key, own in fits.items() for note in own.notes]
    warn_of(remarks, "warnings are in the notes of the fits")
    return fits


def _apart(data: Sequences) -> Iterator[tuple[Hashable, Sequences]]:
    """Each `data[key]`, without a pass over all the rows for each."""
    bare = data._with(positions=None, weights=None)
    if data.positions is None:
        yield from zip(data.keys, bare, strict=True)
        return
    rows = np.sort(data.positions)
    places = np.split(rows, rows.searchsorted(data.bounds[1:-1]))
    for key, one, own, first in zip(data.keys, bare, places, data.bounds, strict=False):
        yield key, one._with(positions=own - first)


def _quickly(
    series: dict[Hashable, Sequences],
    family: Any,
    n_states: int | None,
    *,
    stationary: bool | None = None,
    pseudocount: float | None = None,
    order_by: ordering.OrderBy = None,
    tol: float = 1e-6,
    rng: Seed = 0,
) -> Iterator[tuple[Hashable, Fit]]:
    """The fits that are routine. All others, and all errors, are left to `fit`."""
    keys = [key for key, one in series.items() if len(one.values) in _ROWS]
    if len(keys) < _FEWEST_SEQUENCES or n_states is None or isinstance(family, Emission):
        return
    if as_count("n_states", n_states, 1) > _MOST_STATES or not as_amount("tol", tol):
        return
    family, prior = family and as_family(family), Prior.checked(pseudocount, None)
    for key, seed in zip(keys, as_generator(rng).integers(2**63, size=len(keys)), strict=True):
        with suppress(ValueError):
            learner = _learner(series[key], family, n_states, prior, stationary)
            if isinstance(learner.template.emission, Categorical) or not FusedEM.of(learner):
                return
            ordering.check_order_by(order_by, learner.template, learner.fixed)
            run = quick_search(learner, np.random.default_rng(seed), _LIMIT)
            if found := _routine(run, tol, order_by):
                yield key, found


def _learner(
    data: Sequences, family: Any, n_states: int, prior: Prior, stationary: bool | None
) -> Learner:
    model = template.Specification(family, n_states).build(data)
    fixed = parse_fixed((), model)
    is_tied = template.choose_start(model, 1, fixed, stationary) == "stationary"
    return Learner(model, data, sample=data, fixed=fixed, prior=prior, stationary=is_tied)


def _routine(run: EMRun, tol: float, order_by: ordering.OrderBy) -> Fit | None:
    """The finished fit, unless anything about it is doubtful."""
    run.advance(tol)
    learner, data = run.learner, run.learner.sample.data
    if outliers.find(run) or collapse.twin_states(learner, run.e_step):
        return None
    if any(notes.on_variety(data, run.model.n_states)):
        return None
    order = ordering.order_for(order_by, learner, run.e_step)
    names = None if order is None else ordering.names_for(order_by, run.model, order)
    start: Start = "stationary" if learner.stationary else "estimated"
    remarks = tuple(notes.on_covariates(run.model, data))
    found = conclude(run, tol, order=order, names=names, remarks=remarks, start=start)
    return found if found.converged and found.notes == remarks else None
