"""Mixtures of HMMs: one chain whose states fall into clusters that it never leaves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from markovia.checks import Integers, as_count

_MOST = 1000


@dataclass(frozen=True)
class Clusters:
    """For `fit`: each sequence belongs to one of several HMMs, which is not observed.

    Parameters
    ----------
    n_clusters : int
    membership : str, optional
        A formula, such as "~ sex", for the log odds of each cluster against the first. It reads
        the covariates of a sequence's first row.
    share_emission : bool
        Whether the clusters have the same states, and differ only in how they start and move.
    """

    n_clusters: int
    membership: str | None = None
    share_emission: bool = False

    def __post_init__(self) -> None:
        if as_count("n_clusters", self.n_clusters, 1) > _MOST:
            raise ValueError(f"n_clusters is {self.n_clusters:,}; the limit is {_MOST:,}")
        if not isinstance(self.membership, str | None):
            raise ValueError(f"membership is {self.membership!r:.40}; give a formula, as '~ sex'")

    def sizes(self, n_states: int | Sequence[int] | None) -> list[int]:
        """The number of states in each cluster."""
        if not isinstance(n_states, list | tuple):
            return [as_count("n_states", n_states, 1)] * self.n_clusters
        sizes = [as_count("n_states", size, 1) for size in n_states]
        if len(sizes) != self.n_clusters or (self.share_emission and len(set(sizes)) > 1):
            wanted = "one number" if self.share_emission else f"one for each of {self.n_clusters}"
            raise ValueError(f"n_states is {sizes}; for these clusters give {wanted}")
        return sizes


def as_clusters(clusters: int | Clusters | None) -> Clusters | None:
    """From `fit`'s argument."""
    if clusters is None or isinstance(clusters, Clusters):
        return clusters
    return Clusters(as_count("clusters", clusters, 1))


def cluster_of_states(sizes: Sequence[int]) -> Integers:
    """Each state's cluster, for clusters of these sizes."""
    return np.arange(len(sizes)).repeat(sizes)


def state_names(sizes: Sequence[int]) -> list[tuple[int, int]]:
    """For each state, its cluster and its number there."""
    return [(cluster, k) for cluster, size in enumerate(sizes) for k in range(size)]
