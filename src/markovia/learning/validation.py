"""The log-likelihood of rows that a fit has not seen."""

from itertools import pairwise
from typing import Any

import numpy as np

from markovia.learning import template
from markovia.learning.clusters import as_clusters
from markovia.learning.refits import Refits, within


def held_out(refits: Refits, family: Any, states: int, folds: int) -> float:
    """The total over the folds, for a model of so many states."""
    data = refits.data
    if refits.options.get("start") is None:
        # Every fold must know all the symbols, or it could not score one that it has not seen.
        clusters = as_clusters(refits.options.get("clusters"))
        copies = clusters.n_clusters if clusters and not clusters.share_emission else 1
        family = template.Specification(family, states * copies).build(data).emission
    score = _by_sequences if len(data) > 1 else _forward
    return score(refits, family, states, folds)


def _by_sequences(refits: Refits, family: Any, n_states: int, folds: int) -> float:
    """Each sequence is scored once, under the fit to those of the other folds."""
    data, total = refits.data, 0.0
    counts = np.ones(len(data), bool) if data.weights is None else data.weights > 0
    if (folds := min(folds, int(counts.sum()))) < 2:
        raise ValueError("only one sequence has any weight; pass it alone, or give others a weight")
    owners = np.full(len(data), -1)
    owners[counts] = np.random.default_rng(0).permutation(counts.sum()) % folds
    for fold in range(folds):
        kept = counts & (owners != fold)
        with within(f"fold {fold + 1} of {folds}, with {n_states} states"):
            found = refits.fit(data[kept], kept.repeat(data.lengths), family, n_states)
            total += found.model.log_likelihood(data[owners == fold])
    return total


def _forward(refits: Refits, family: Any, n_states: int, folds: int) -> float:
    """The later half is scored in blocks, each under the fit to all rows before it."""
    data, total = refits.data, 0.0
    rows = len(data.values)
    if rows < 2:
        raise ValueError("the data have one row, which leaves none to hold out; give more")
    edges = np.unique(np.linspace(rows // 2, rows, min(folds, rows) + 1).astype(np.int64))
    for start, end in pairwise(edges.tolist()):
        with within(f"the fold that starts at row {start:,}, with {n_states} states"):
            found = refits.fit(data.window(0, start), slice(start), family, n_states)
            total += float(found.model.row_log_likelihoods(data.window(0, end))[start:].sum())
    return total
