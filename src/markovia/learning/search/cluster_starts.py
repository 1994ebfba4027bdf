"""Starting models for a mixture of HMMs: first a cluster for each sequence, then its states."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.records import Job
from markovia.learning.learner import Learner
from markovia.learning.search.features import View
from markovia.learning.search.k_means import k_means
from markovia.learning.search.starts import Starts
from markovia.learning.search.stay_starts import StayStarts
from markovia.model import HMM

_COLUMNS = 24  # of a view, that describe a sequence
_RENEWED = 3  # clusters whose states are found anew in one turn
_OTHERS = 0.05  # the weight of a sequence in the clusters that it is not given to


class ClusterStarts(Starts):
    """For a template whose groups are clusters."""

    def __init__(self, learner: Learner, rng: np.random.Generator) -> None:
        super().__init__(learner, rng)
        template, self._data = learner.template, learner.sample.data
        self._members = [np.flatnonzero(own) for own in template._group_members.values()]
        self._shares_emission = len(getattr(template.emission, "of_state", ())) > 0
        self.cluster_of_state = template._group_numbers

    def fresh(self) -> Iterator[HMM]:
        for turn in count():
            view = self.views[turn % len(self.views)]()
            yield self._from_clusters(self._divide(view, len(self._members)), view)

    def regrouped(self, model: HMM, turn: int) -> Iterator[HMM]:
        """Find the states of one cluster anew, or of all; or merge two and split another."""
        posterior = self.learner.sample.rows(model, Job.SMOOTH)
        labels = model.by_group(posterior[self._data.bounds[:-1]]).argmax(1)
        count, view = len(self._members), self.views[turn % len(self.views)]()
        for members in (self._members[c] for c in self.rng.permutation(count)[:_RENEWED]):
            weights, share = posterior.copy(), posterior[:, members].sum(1, keepdims=True)
            weights[:, members] = self._weights(view, members, share[:, 0] > 0.5) * (
                share + _OTHERS
            )
            yield self.from_weights(weights + 1e-6, model)
        yield self._from_clusters(self.rng.permutation(count)[labels], view)
        if count > 2:
            freed, kept, split = self.rng.permutation(count)[:3]
            labels[labels == freed] = kept
            own = np.flatnonzero(labels == split)
            if len(own) > 1:
                labels[own[self._divide(view, 2, own) == 1]] = freed
                yield self._from_clusters(labels, view)

    def _divide(
        self, view: View, clusters: int, chosen: Integers | slice = slice(None)
    ) -> Integers:
        """Labels for sequences, by where their rows lie and how far they move."""
        firsts, lengths = self._data.bounds[:-1], self._data.lengths[:, None]
        if view.shape[1] > _COLUMNS:
            view = view @ self.rng.standard_normal((view.shape[1], _COLUMNS), np.float32)
        steps = np.abs(np.diff(view, axis=0, prepend=view[:1])) * self._continues[:, None]
        points = np.hstack([np.add.reduceat(own, firsts) / lengths for own in (view, steps)])[
            chosen
        ]
        points *= self.rng.exponential(size=points.shape[1]) / (points.std(0) + 1e-6)
        return k_means(points.astype(np.float32), clusters, self.rng)

    def _from_clusters(self, labels: Integers, view: View) -> HMM:
        of_row, own = labels.repeat(self._data.lengths), None
        weights = np.zeros((len(view), len(self.cluster_of_state)))
        for cluster, members in enumerate(self._members):
            if own is None or not self._shares_emission:
                own = self._weights(view, members, (of_row == cluster) | self._shares_emission)
            weights[:, members] = own * np.where(of_row == cluster, 1, _OTHERS)[:, None]
        return self.from_weights(weights, self.learner.template)

    def _weights(self, view: View, members: Integers, among: np.ndarray) -> Floats:
        """For all rows, weights in one cluster's states, which are found `among` some rows."""
        states, allowed = len(members), self.learner.template._transition._allowed
        labels = k_means(view, states, self.rng, among if among.sum() >= states else None)
        if not np.tril(allowed[np.ix_(members, members)], -1).any():
            labels = self._in_time_order(labels, states)
        return np.eye(states)[labels] + self._haze / states


def starts_for(learner: Learner, rng: np.random.Generator) -> Starts:
    """The kind that suits the learner's template."""
    if learner.template._transition._has_stays and not learner.template._has_clusters:
        return StayStarts(learner, rng)
    has_clusters = learner.template._has_clusters and len(learner.template.group_names) > 1
    return (ClusterStarts if has_clusters else Starts)(learner, rng)
