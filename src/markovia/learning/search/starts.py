"""Starting models. Each comes from a guess at which rows belong to which state."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from markovia.checks import Floats, Integers
from markovia.datasets.known import possible_states, single_states
from markovia.learning.learner import Learner
from markovia.learning.search import features
from markovia.learning.search.k_means import k_means
from markovia.model import HMM

_SMALL_PRODUCT, _SHORTEST_BLOCK = 2**17, 512  # in multiplications, and in rows


class Starts:
    """Makes starting models for one learner."""

    def __init__(self, learner: Learner, rng: np.random.Generator) -> None:
        self.learner, self.rng = learner, rng
        template, dataset = learner.template, learner.sample
        data = dataset.data
        numbers = template._emission._clustering_features(dataset.values, data)
        self.symbolic = numbers is None
        self.views = features.of_symbols(data) if numbers is None else features.of_numbers(numbers)
        if stay := learner.prior.stay:
            self.views.insert(0, features.over_a_stay(self.views[0], stay))
        self._firsts, self._allowed = data.bounds[:-1], template._transition._allowed
        self._continues = np.ones(len(dataset.values), bool)
        self._continues[self._firsts] = False
        possible = dataset.typical_log_densities(template, dataset.values) > -np.inf
        if data.known is not None:
            possible &= possible_states(data, template.n_states)
        self._possible = None if possible.all() else possible
        self._haze = 0.2 if self.symbolic else 0.002  # a row's weight in the states it is not given
        self.cluster_of_state = np.zeros(template.n_states, np.int64)

    def fresh(self) -> Iterator[HMM]:
        """Starts without end, of each kind in turn."""
        template = self.learner.template
        states, ordered = template.n_states, not np.tril(self._allowed, -1).any()
        if (known := single_states(self.learner.sample.data, states)) is not None:
            yield self.from_weights(self._from_known(known), template)
        for turn in count():
            if ordered and turn % 2 == 0:
                labels = self._in_shares(self._progress(), evenly=not turn)
            else:
                view = self.views[turn // (1 + ordered) % len(self.views)]()
                # k-means gives the same few starts again and again, with states of like sizes.
                is_cut = turn >= len(self.views) and not self.symbolic and self.rng.random() < 0.5
                labels = self._cut(view) if is_cut else k_means(view, states, self.rng)
                labels = self._in_time_order(labels, states) if ordered else labels
            if known is not None:
                labels = matching(labels, known, states)[labels]
            weights = (np.eye(states) + self._haze / states).take(labels, 0)
            yield self.from_weights(
                weights, template, scrambled=turn >= len(self.views) and turn % 3 == 2
            )

    def regrouped(self, model: HMM, turn: int) -> Iterator[HMM]:
        """Starts that give some of a model's sequences to another cluster, if it has several."""
        return iter(())

    def vague(self) -> HMM:
        """For symbols: states that barely differ, which the strongest patterns then part."""
        template, codes = self.learner.template, self.learner.sample.values[:, 0]
        tilts = self.rng.gamma(30, 1 / 30, (int(codes.max()) + 1, template.n_states))
        return self.from_weights(tilts[codes.astype(np.intp)] / template.n_states, template)

    def from_weights(self, weights: Floats, near: HMM, *, scrambled: bool = False) -> HMM:
        """The model that (rows, K) weights suggest, with every allowed move left open."""
        learner, template = self.learner, self.learner.template
        if self._possible is not None:
            weights = weights * self._possible
        emission, data = near._emission, learner.sample.data
        if learner.learns_emission:
            values = learner.sample.values
            emission = emission._from_weights(values, data, weights, learner.held, self.rng)
        before = weights[:-1] if len(data) == 1 else weights[:-1] * self._continues[1:, None]
        counts = inner_products(before, weights[1:])
        counts += (0.02 * counts.sum(1, keepdims=True) + 1) / len(counts)
        if scrambled:
            counts = self.rng.exponential(size=counts.shape) ** 2
        transition = template._transition
        if learner.learns_transition:
            counts = counts * self._allowed
            if learner.pseudocounts:
                counts += learner.pseudocounts.transitions
            matrix = counts / np.maximum(counts.sum(1, keepdims=True), 1e-300)
            transition = transition._from_matrix(matrix, weights, data)
        initial = template._initial
        if not learner.stationary:
            starts = (weights[self._firsts] + 1 / len(self._firsts)) * (initial._weights > 0)
            firsts = learner.sample.firsts if initial._varies else data
            initial = learner.initial(initial, initial._statistics(starts, firsts))
        return template._with(_initial=initial, _transition=transition, _emission=emission)

    def _from_known(self, known: Floats) -> Floats:
        """Weights that lean on the labelled rows alone, and on the rest where a state has none."""
        weights = (known[:, None] == np.arange(self.learner.template.n_states)) * 1.0
        blank = np.isnan(known)
        weights[blank] = self.rng.random(weights[blank].shape) / len(weights)
        return weights

    def _cut(self, view: features.View) -> Integers:
        """Labels by rank along a random blend of a few columns, in states of random sizes."""
        shape = (view.shape[1],)
        blend = self.rng.exponential(size=shape) * (self.rng.random(shape) < 0.6)
        blend[self.rng.integers(len(blend))] += 1
        ranks = np.einsum("rd,d", view, blend).argsort().argsort()
        return self._in_shares(ranks / len(ranks), evenly=False)

    def _in_time_order(self, labels: Integers, states: int) -> Integers:
        """The labels, renumbered by how early their rows come."""
        times = np.bincount(labels, self._progress(), states) / (
            np.bincount(labels, None, states) + 1e-9
        )
        return times.argsort().argsort()[labels]

    def _progress(self) -> Floats:
        """How far through its sequence each row is, from 0 to 1."""
        data = self.learner.sample.data
        lengths = data.lengths
        return (np.arange(len(data.values)) - data.bounds[:-1].repeat(lengths)) / lengths.repeat(
            lengths
        )

    def _in_shares(self, places: Floats, *, evenly: bool) -> Integers:
        """Labels that divide places from 0 to 1 among the states."""
        states = self.learner.template.n_states
        shares = np.full(states, 1 / states) if evenly else self.rng.dirichlet(np.full(states, 2))
        return np.searchsorted(np.cumsum(shares)[:-1], places, "right")


def inner_products(left: Floats, right: Floats) -> Floats:
    """`left.T @ right`, in blocks too small for BLAS to wake its threads.

    Those would spin long after so short a job, on the cores that the runs of EM need.
    """
    size = _SMALL_PRODUCT // left.shape[1] ** 2
    if not _SHORTEST_BLOCK <= size < len(left):
        return left.T @ right
    blocks = (slice(first, first + size) for first in range(0, len(left), size))
    return np.add.reduce([left[block].T @ right[block] for block in blocks])


def matching(labels: np.ndarray, others: np.ndarray, states: int) -> np.ndarray:
    """For each state of one labelling, its best counterpart in another, which may have NaN."""
    from scipy.optimize import linear_sum_assignment

    pairs = (labels * states + others)[others == others].astype(np.int64)
    together = np.bincount(pairs, None, states**2).reshape(states, states)
    return linear_sum_assignment(together, maximize=True)[1]
