"""The order in which a fit gives its states."""

from typing import Any

import numpy as np

from markovia.checks import Floats, Integers
from markovia.datasets.expansion import in_memory
from markovia.emissions import Emission
from markovia.engine.records import Job
from markovia.inference.simulate import matrices_at
from markovia.learning.fixed import Fixed
from markovia.learning.learner import EStep, Learner
from markovia.model import HMM
from markovia.sequences import Sequences

OrderBy = str | HMM | None

_CHECKED_ROWS = 50
_APART = 0.5  # standard deviations; means this far apart differ, whatever the variances do
_SIGNIFICANT = 3.0  # standard errors


def check_order_by(order_by: OrderBy, template: HMM, fixed: Fixed) -> None:
    """Refuse, before the search, what could not order its result."""
    if order_by is None:
        return
    if not all(map(fixed.entries.all, fixed.entries)):
        raise ValueError("order_by would move the entries that fixed holds; leave one of them out")
    try:
        template._reordered(np.arange(template.n_states))
        if isinstance(order_by, str):
            _keys(order_by, template)
    except NotImplementedError as error:
        raise ValueError(f"order_by cannot be followed: {error}") from None
    if not isinstance(order_by, str | HMM):
        remedy = "give 'mean', 'variance', a parameter's name, or an HMM such as a fit's .model"
        raise ValueError(f"order_by is {order_by!r:.40}; {remedy}")
    if isinstance(order_by, HMM) and order_by.n_states != template.n_states:
        counts = f"{order_by.n_states} states, but the fit has {template.n_states}"
        raise ValueError(f"order_by has {counts}; give a model with as many")


def order_for(order_by: OrderBy, learner: Learner, e_step: EStep) -> Integers | None:
    """The states in the order asked for. None if the default is beyond a user's component."""
    model = e_step.model
    try:
        if isinstance(order_by, HMM):
            order = like(order_by, model, learner)
        elif order_by is not None:
            order = _increasing(_keys(order_by, model))
        else:
            order = _by_what_differs(model.emission, e_step.found.state_counts)
        if model._has_clusters and not isinstance(order_by, HMM):
            order = _within_clusters(order, model, e_step.found.start_counts, order_by is None)
        _check_reordering(model, order, learner.sample.data)
    except NotImplementedError as error:
        if order_by is None:
            return None
        raise ValueError(f"order_by cannot be followed: {error}") from None
    return order


def _within_clusters(order: Integers, model: HMM, starts: Floats, keeps_topology: bool) -> Integers:
    """Of clusters with equally many states, the larger comes first. In each, the `order` holds."""
    cluster = model._group_numbers
    sizes, shares = np.bincount(cluster), np.bincount(cluster, starts)
    places = np.empty(len(sizes), np.int64)
    places[np.lexsort((-shares, sizes))] = sizes.argsort(kind="stable")
    is_open = model._transition._allowed | (cluster[:, None] != cluster)
    within = np.arange(len(order)) if keeps_topology and not is_open.all() else order.argsort()
    return np.lexsort((within, places[cluster]))


def _check_reordering(model: HMM, order: Integers, data: Sequences) -> None:
    """Which axes of a user's transition are the states' may be a guess, so compare matrices."""
    other = model._reordered(order)
    if not model._transition._declares_domains:
        rows = data.window(0, min(len(data.values), _CHECKED_ROWS))
        if not np.allclose(
            matrices_at(other, rows), matrices_at(model, rows)[:, order][..., order]
        ):
            kind = type(model.transition).__name__
            raise NotImplementedError(f"{kind}.reordered does not just permute the states")


def names_for(order_by: OrderBy, model: HMM, order: Integers) -> dict[str, Any]:
    """Named states take their names along. Others are numbered anew, or named after a model's."""
    groups = model.groups and tuple(model.groups[k] for k in order)
    if model.states != tuple(range(model.n_states)):
        return {"states": tuple(model.states[k] for k in order), "groups": groups}
    return {"states": (order_by if isinstance(order_by, HMM) else model).states, "groups": groups}


def like(other: HMM, model: HMM, learner: Learner) -> Integers:
    """The order in which the model's states hold most nearly the same rows as the other's."""
    from scipy.optimize import linear_sum_assignment

    # A digest starts sequences anywhere, which a fitted initial distribution may rule out.
    even, data = np.full(model.n_states, 1 / model.n_states), learner.sample.data
    data = data._with(known=None) if len(data.values) < 2**20 else data.excerpt([(0, 2**20)])
    theirs, ours = (
        in_memory(each, data).rows(_open_ended(each._starting_from(even)), Job.SMOOTH)
        for each in (other, model)
    )
    # In logarithms, a state's size counts the same whichever partner it gets.
    return linear_sum_assignment(np.log(theirs.T @ ours + 1e-6), maximize=True)[1]


def _open_ended(model: HMM) -> HMM:
    """The model with any end allowed, since a digest also ends sequences anywhere."""
    return model if model.final is None else model._with(_end_weights=np.ones(model.n_states))


def _keys(name: str, model: HMM) -> Floats:
    if name == "mean":
        return np.asarray(model.emission.sort_keys())
    variances = model.emission._sort_variances()
    if name == "variance" and variances is not None:
        return variances
    own = {
        path.removeprefix("emission."): values
        for path, values in model._attributes().items()
        if path.startswith("emission.") and len(values) == model.n_states
    }
    if (keys := own.get(name.removeprefix("emission."))) is None:
        choices = ["mean", *["variance"] * (variances is not None), *own]
        raise ValueError(f"order_by is {name!r}; choose from {', '.join(map(repr, choices))}")
    return keys


def _increasing(keys: Floats) -> Integers:
    return np.lexsort(keys.reshape(len(keys), -1).T[::-1])


def _by_what_differs(emission: Emission, rows: Floats) -> Integers:
    """By mean, but by variance for states that differ mostly in that, as a market's regimes do.

    Each pair is compared in the first column in which it differs by more than chance, or else in
    the first of all. A state's place follows from how many others it comes after.
    """
    keys, variances = np.asarray(emission.sort_keys()), emission._sort_variances()
    order = _increasing(keys)
    if variances is None:
        return order
    noise = np.sqrt(1 / (rows + 1e-9) + 1 / (rows[:, None] + 1e-9))
    deviations = np.sqrt(np.clip(variances, 1e-300, 1e300)).reshape(len(rows), -1)
    columns = [*zip(keys.reshape(len(rows), -1).T, deviations.T, strict=False)]
    contrast = _contrast(*columns[0])
    for column in reversed(columns):
        own = _contrast(*column)
        contrast = np.where(np.abs(own) > np.minimum(_SIGNIFICANT * noise, _APART), own, contrast)
    return np.lexsort((np.argsort(order), (contrast > 0).sum(1)))


def _contrast(means: Floats, deviations: Floats) -> Floats:
    """How far each state lies above each other, in mean or in spread, whichever tells more."""
    by_mean = (means[:, None] - means) / np.maximum(deviations[:, None], deviations)
    by_spread = np.log(deviations[:, None]) - np.log(deviations)
    return np.where(np.abs(by_mean) > np.minimum(np.abs(by_spread), _APART), by_mean, by_spread)
