"""Ways out of a local optimum.

EM's usual trap spends two states on what one could do, while another state does the work of two.
A move merges such a pair and uses the freed state to split a third.
"""

from collections.abc import Iterator

import numpy as np

from markovia.checks import Floats
from markovia.engine.records import Job
from markovia.learning.learner import Updater
from markovia.learning.search.starts import Starts
from markovia.model import HMM

_MOST_SPLITS = 12


def loosened(learner: Updater, model: HMM, share: float) -> HMM:
    """Reopen what has shrunk to nothing, from where EM would take an age to bring it back."""
    shares = {"initial": min(30 * share, 0.9), "transition": share, "emission": share}
    templates, changes = learner.template._components, {}
    for part, component in model._components.items():
        if part not in learner.fixed.parts and not (part == "emission" and learner.held):
            changes[f"_{part}"] = component._loosened(templates[part], shares[part])
    return model._with(**changes)


def split_and_merge(starts: Starts, model: HMM, turn: int) -> Iterator[HMM]:
    """Starts near `model`. Later turns try less obvious merges, and other ways to split."""
    dataset, states, rng = starts.learner.sample, model.n_states, starts.rng
    posterior = dataset.rows(model, Job.SMOOTH) + 1e-3 / len(dataset.values)
    ranked, cluster = ranked_merges(starts, model, posterior), starts.cluster_of_state
    targets = np.argsort(-posterior.sum(0) * rng.exponential(size=states))[:_MOST_SPLITS]
    for place, target in enumerate(targets):
        if not (pairs := [pair for pair in ranked if cluster[pair[0]] == cluster[target]]):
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
        side = _halves(view, weights[:, target].astype(np.float32), rng)
        weights[:, freed] = weights[:, target] * side
        weights[:, target] *= 1 - side
        yield starts.from_weights(weights, model)


def ranked_merges(starts: Starts, model: HMM, posterior: Floats) -> list[tuple[int, int]]:
    """Pairs of states in one cluster, those whose merger loses the least first."""
    dataset, sizes = starts.learner.sample, np.linalg.norm(posterior, axis=0)
    overlap = posterior.T @ posterior / np.outer(sizes, sizes)
    smaller = np.minimum.outer(posterior.sum(0), posterior.sum(0))
    first, second = np.triu(
        starts.cluster_of_state[:, None] == starts.cluster_of_state, 1
    ).nonzero()
    likely = np.argsort((-np.log(overlap) * np.sqrt(smaller))[first, second])[:_MOST_SPLITS]
    scores = {}
    for pair in zip(first[likely].tolist(), second[likely].tolist(), strict=True):
        weights = posterior.copy()
        weights[:, pair] = (weights[:, pair[0]] + weights[:, pair[1]])[:, None] / 2
        merged = starts.from_weights(weights, model)
        scores[pair] = dataset.score(merged)
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _halves(view: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> Floats:
    """For each row, its share in one half of a split along a direction of wide spread."""
    centred = view - weights @ view / weights.sum()
    direction = rng.standard_normal((view.shape[1],)).astype(np.float32)
    for _ in range(3):
        direction = (weights * (centred @ direction)) @ centred
        direction /= np.linalg.norm(direction) + 1e-30
    return np.where(centred @ direction > 0, 0.95, 0.05)
