"""Ways out of a local optimum.

EM's usual trap spends two states on what one could do, while another state does the work of two.
A move merges such a pair and uses the freed state to split a third.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from markovia.checks import Floats
from markovia.engine.records import Job
from markovia.learning.learner import Updater
from markovia.learning.search.features import View
from markovia.learning.search.starts import Starts, inner_products
from markovia.model import HMM

_MOST_SPLITS = 12
_SPREAD_ROWS = 300  # from which the direction of a split is found


def loosened(learner: Updater, model: HMM, share: float, towards: HMM | None = None) -> HMM:
    """Reopen what has shrunk to nothing, from where EM would take an age to bring it back.

    It takes a `share` of the template, or of another model with the same zeros.
    """
    shares = {"initial": min(30 * share, 0.9), "transition": share, "emission": share}
    templates, changes = (towards or learner.template)._components, {}
    for part, component in model._components.items():
        if part not in learner.fixed.parts and not (part == "emission" and learner.held):
            changes[f"_{part}"] = component._loosened(templates[part], shares[part])
    return model._with(**changes)


def perturbed(learner: Updater, model: HMM, share: float, rng: np.random.Generator) -> HMM:
    """`loosened` towards probabilities that are drawn at random."""
    values = {}
    for name, parameter in learner.template._parameters().items():
        if parameter.domain == "simplex":
            drawn = parameter.values * rng.exponential(size=parameter.values.shape)
            values[name] = drawn / np.maximum(drawn.sum(-1, keepdims=True), 1e-300)
    return loosened(learner, model, share, learner.template._with_parameters(values))


class SplitsAndMerges:
    """The moves from one model.

    Attributes
    ----------
    posterior : ndarray, (rows, K)
    merges : list of pairs of states
        Those in one cluster, the pair whose merger loses the least first.
    """

    def __init__(self, starts: Starts, model: HMM) -> None:
        self._starts, self.model, dataset = starts, model, starts.learner.sample
        self.posterior = dataset.rows(model, Job.SMOOTH) + 1e-3 / len(dataset.values)
        products = inner_products(self.posterior, self.posterior)
        self._sizes, norms = products.sum(1), np.sqrt(products.diagonal())
        distances = -np.log(products / norms / norms[:, None])
        costs = distances * np.sqrt(np.minimum(self._sizes, self._sizes[:, None]))
        cluster = starts.cluster_of_state.tolist()
        pairs = [(i, j) for i, j in combinations(range(len(costs)), 2) if cluster[i] == cluster[j]]
        self.merges = sorted(pairs, key=costs.__getitem__)[:_MOST_SPLITS]
        if len(self.merges) > 1:
            scored = len(costs)
            self.merges[:scored] = sorted(self.merges[:scored], key=self._score_merged)[::-1]

    def starts(self, turn: int) -> Iterator[HMM]:
        """Later turns try less obvious merges, and other ways to split."""
        starts, rng, posterior = self._starts, self._starts.rng, self.posterior
        cluster = starts.cluster_of_state
        targets = np.argsort(-self._sizes * rng.exponential(size=len(cluster)))[:_MOST_SPLITS]
        for place, target in enumerate(targets.tolist()):
            if not (pairs := [pair for pair in self.merges if cluster[pair[0]] == cluster[target]]):
                continue
            kept, freed = pairs[min(rng.geometric(1 / (1 + turn)) - 1, len(pairs) - 1)]
            if target == freed:  # the merged pair is split anyway as `kept`, so try another pair
                kept, freed = pairs[rng.integers(len(pairs))]
                target = kept if target == freed else target
            weights = posterior.copy()
            weights[:, kept] += weights[:, freed]
            choice = (turn + place * bool(turn)) % (len(starts.views) + 1)
            if choice < len(starts.views):
                view = starts.views[choice]()
            else:
                view = np.roll(posterior, rng.choice([-1, 1]), 0).astype(np.float32)
            whole = weights[:, target].copy()
            weights[:, freed] = half = whole * _halves(view, whole, rng)
            weights[:, target] = whole - half
            yield starts.from_weights(weights, self.model)

    def _score_merged(self, pair: tuple[int, int]) -> float:
        (kept, freed), weights = pair, self.posterior.copy()
        weights[:, kept] = weights[:, freed] = (weights[:, kept] + weights[:, freed]) / 2
        return self._starts.learner.sample.score(self._starts.from_weights(weights, self.model))


def _halves(view: View, weights: Floats, rng: np.random.Generator) -> Floats:
    """For each row, its share in one half of a split along a direction of wide spread.

    `einsum` keeps clear of BLAS, for the reason given at `inner_products`.
    """
    rows = (weights >= weights.max() / 20).nonzero()[0]
    rows = rows[:: len(rows) // _SPREAD_ROWS + 1]
    points, shares = view[rows], weights[rows]
    centre = np.einsum("r,rd", shares / shares.sum(), points).astype(np.float32)
    centred, direction = points - centre, rng.standard_normal(len(centre), np.float32)
    weighted = centred * shares.astype(np.float32)[:, None]
    for _ in range(3 * (len(centre) > 1)):
        direction = np.einsum("r,rd", np.einsum("rd,d", centred, direction), weighted)
        direction /= np.abs(direction).max() + 1e-30
    return np.where(np.einsum("rd,d", view, direction) > centre @ direction, 0.95, 0.05)
