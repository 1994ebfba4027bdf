"""Give each state the same meaning in every draw.

Where nothing tells the states apart, any order of them is as probable as any other. Each draw is
put into the order in which its path agrees with a fixed path on the most rows (Papastamoulis and
Iliopoulos, 2010).
"""

import math

import numpy as np

from markovia.checks import Floats, Integers
from markovia.datasets import Dataset
from markovia.learning.bayes.conjugate import is_plain
from markovia.learning.bayes.flat import Flat
from markovia.model import HMM


def keeps_form(model: HMM, order: Integers, dataset: Dataset) -> bool:
    """Whether other values of the same parameters give the model with its states in this order.

    Zeros, ties between states and fixed end weights allow only some orders, such as those that
    exchange whole clusters. A user's component may allow none.
    """
    flat = Flat(model)
    try:
        other = model._reordered(order)
        if (_zeros(other) != _zeros(model)).any():
            return False
        if is_plain(model):
            return True
        refilled = model._with_parameters(flat.split(flat.of(other)))
        return math.isclose(dataset.score(refilled), dataset.score(model), rel_tol=1e-9)
    except (NotImplementedError, ValueError):
        return False


def _zeros(model: HMM) -> np.ndarray:
    return ~np.vstack([model._initial._weights > 0, model._transition._allowed])


def matching_orders(overlaps: Floats, *, empty_last: bool) -> Integers:
    """For each draw, the state that goes into each place, from its (K, K) overlap with the pivot.

    With `empty_last`, states that match none of the pivot's follow by size, then the empty ones.
    """
    states = overlaps.shape[1]
    scores = overlaps + np.eye(states) / (2 * states)  # a tie changes nothing
    if empty_last:
        sizes = overlaps.sum(2)
        scores = overlaps - sizes[..., None] * np.arange(states) / (states * sizes[0].sum() + 1)
    orders = scores.argmax(1)
    clashes = np.flatnonzero((np.sort(orders) != np.arange(states)).any(1))
    if len(clashes):
        from scipy.optimize import linear_sum_assignment

        orders[clashes] = [linear_sum_assignment(s.T, maximize=True)[1] for s in scores[clashes]]
    if not empty_last:
        return orders
    is_empty = np.take_along_axis(sizes, orders, 1) == 0
    return np.take_along_axis(orders, is_empty.argsort(1, kind="stable"), 1)


def reorder(model: HMM, vectors: Floats, orders: Integers, dataset: Dataset) -> None:
    """Put the states of each (draws, size) vector into its order, if that `keeps_form`."""
    flat, moved = Flat(model), np.flatnonzero((orders != np.arange(model.n_states)).any(1))
    if not (is_plain(model) and model._is_open):
        distinct, which = np.unique(orders[moved], axis=0, return_inverse=True)
        moved = moved[np.array([keeps_form(model, own, dataset) for own in distinct], bool)[which]]
    if is_plain(model):
        for name, values in flat.split(vectors[moved]).items():
            picked = picked_states(name, values, orders[moved])
            vectors[moved, flat.places[name]] = picked.reshape(len(moved), values[:1].size or 1)
        return
    for draw in moved:
        own = model._with_parameters(flat.split(vectors[draw].copy()))
        vectors[draw] = flat.of(own._reordered(orders[draw]))


def picked_states(name: str, values: Floats, states: Integers) -> Floats:
    """From (draws, ...) values of a parameter of a plain model, those of (draws, any) states."""
    draws = np.arange(len(states))[:, None]
    if name == "transition":
        return values[draws[..., None], states[..., None], states[:, None]]
    return values if values.shape[1] == 1 else values[draws, states]
