"""Where the next node starts: the one step in which the two forward algorithms differ."""

import numpy as np

from markovia.checks import Floats, Integers, check_memory
from markovia.rbf.basis import Basis, is_usable
from markovia.rbf.network import column
from markovia.rbf.tuning import Node, Problem

POOL_BUDGET = 2**25  # numbers in a pool of the default size: 268 MB
SMALLEST_POOL = 32  # centres, however many samples there are


class Pool:
    """The hybrid algorithm's starts: the best of a stored column for each input and width."""

    def __init__(self, problem: Problem, size: int | None, rng: np.random.Generator) -> None:
        self._problem = problem
        n_samples, n_widths = len(problem.inputs), len(problem.widths)
        rows, _ = _distinct(problem.inputs)
        size = size or max(POOL_BUDGET // (n_samples * n_widths), SMALLEST_POOL)
        if size < len(rows):
            rows = np.sort(rng.choice(rows, size, replace=False))
        shape = (len(rows) * n_widths, n_samples)
        check_memory("the pool", shape, "lower pool_size or use method='continuous'")
        self._places = [(problem.inputs[row], width) for row in rows for width in problem.widths]
        self._columns = np.empty(shape)
        for stored, place in zip(self._columns, self._places, strict=True):
            stored[:] = column(problem.inputs, *place)
        self._sizes = np.einsum("ct,ct->c", self._columns, self._columns)
        self._novelties = self._sizes + problem.ridge
        self._n_seen = 0

    def best(self, basis: Basis, count: int) -> list[Node]:
        """The `count` candidates with the largest net contributions."""
        # Ranking needs only the length of each column outside the basis, not its direction.
        for vector in basis.vectors[self._n_seen :]:
            self._novelties -= (self._columns @ vector[: basis.n_samples]) ** 2
        self._n_seen = len(basis.vectors)
        squares = (self._columns @ basis.residual[: basis.n_samples]) ** 2
        usable = is_usable(self._sizes, self._novelties)
        contributions = np.divide(squares, self._novelties, np.zeros(len(squares)), where=usable)
        return [self._problem.node(basis, *self._places[c]) for c in _largest(contributions, count)]


class WorstFit:
    """The continuous algorithm's starts: the inputs that the network fits worst."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._rows, self._groups = _distinct(problem.inputs)
        self._counts = np.bincount(self._groups)

    def best(self, basis: Basis, count: int) -> list[Node]:
        """A node of the best starting width on each of the `count` largest residuals."""
        # No node can explain the spread of the targets at a repeated input, only their mean.
        means = np.bincount(self._groups, basis.residual[: basis.n_samples]) / self._counts
        problem = self._problem
        return [
            strongest([problem.node(basis, problem.inputs[row], w) for w in problem.widths])
            for row in self._rows[_largest(np.abs(means), count)]
        ]


def strongest(nodes: list[Node]) -> Node:
    """The first node with the largest net contribution."""
    return max(nodes, key=lambda node: node.contribution)


def _largest(values: Floats, count: int) -> Integers:
    """The indices of the `count` largest values, the lowest index first among equals."""
    return np.argsort(-values, kind="stable")[:count]


def _distinct(inputs: Floats) -> tuple[Integers, Integers]:
    """The rows where each input first appears, and every row's place in that list."""
    _, firsts, groups = np.unique(inputs, axis=0, return_index=True, return_inverse=True)
    return np.unique(firsts[groups.ravel()], return_inverse=True)
