"""How a component's log densities or log matrices change with its parameters, by differences.

By Fisher's identity the log-likelihood's gradient is Σ γ · s, where the score s is the derivative
of a row's log density. Its derivative in turn is Σ γ' · s + Σ γ · s' (Oakes, 1999). Only densities
are differenced here, row by row, and since most parameters concern one state, all states take their
steps together. For a transition, read ξ for γ and a pair of states for a state.

The directions of the steps are chosen on a sample of the rows, or on all if those prove unlike it.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from markovia.checks import Floats, check_memory
from markovia.components.base import Component
from markovia.components.reparameterisation import Reparameterisation
from markovia.datasets import MemoryDataset
from markovia.datasets.expansion import ExpandedDataset, expanded
from markovia.engine.component_kernels import Kernels
from markovia.engine.records import Job
from markovia.learning.rules import Rules
from markovia.learning.uncertainty.central import Sums, WeightedRows, differences
from markovia.model import HMM

STEP = 2.0**-11  # of a unit that changes a row's log density by about one, or less

_DEPENDENT = 1e-9  # the share of a score that must be its own
_HOPELESS = 1e100  # a log density of this size is as good as impossible
_RESOLVED = 5e-7  # the relative error of a score, at which a one-sided difference will do
_SAMPLED, _SAMPLED_EACH = 1024, 50  # rows in a sample: in all, and for each state or direction
_ALIKE = 4  # the factor by which a sample may miss the size of a squared score
_WEAK = 0.1  # a score this small is near a boundary, and no guide for the others


class DifferencedScores:
    """Directions in which one part of the model is free to move, and the derivatives along them.

    Attributes
    ----------
    directions : ndarray, (size, coordinates)
        Their scores are uncorrelated, so units and offsets of the data cost no accuracy.
    blocked : list of Component
        Where the coordinates lead that a floor or a limit stops in the other direction.
    """

    def __init__(self, rules: Rules, dataset: MemoryDataset, part: str) -> None:
        # Where the model expands, the states here are those of its chain.
        dataset = dataset.inner.sample if isinstance(dataset, ExpandedDataset) else dataset
        self.part, self._dataset, self._model = part, dataset, rules.model
        self._component = component = rules.model._components[part]
        self._parameters = {} if part in rules.fixed.parts else component._parameters()
        self._coordinates = Reparameterisation(self._parameters, rules.free_in(part))
        size = self._coordinates.size
        self.directions, self.blocked = np.eye(size), list[Component]()
        self._gradient = np.zeros(size)
        if not size:
            return
        self._rows, self._copies = component._encode(dataset.data), None
        if part == "transition":  # no move leads into a sequence's first row
            self._rows = np.delete(self._rows, dataset.data.bounds[:-1], 0)
        if self._rows.shape[1] == 1 and _repeats(self._rows):  # as symbols and counts do
            distinct, self._copies = np.unique(self._rows[:, 0], return_inverse=True)
            self._rows = distinct[:, None]
        width = expanded(rules.model).n_states ** (2 if part == "transition" else 1)
        check_memory("the scores", (size + 4 * width, len(self._rows)))
        centre, self._prior = self._kernels(self.moved(np.zeros(size)))
        weights = self._posterior(rules.model)
        self._all = WeightedRows(self._rows, weights, centre.log_values(self._rows))
        for stride in dict.fromkeys([self._stride(), 1]):
            self._sample = self._all.every(stride)
            self._choose_directions()
            expected = self._by_direction(self._squares())
            found = self._difference()
            if ((found < _ALIKE * expected) & (expected < _ALIKE * found)).all():
                break

    def moved(self, offset: Floats) -> Component:
        """The component at an offset."""
        return self._component._with_parameters(self._coordinates.moved(offset))

    def forget_rows(self) -> None:
        """Free what is kept for each row. Only `moved` works afterwards."""
        for name in ("_dataset", "_rows", "_copies", "_all", "_sample", "_scores", "_rises"):
            vars(self).pop(name, None)

    def resolves(self, index: int, step: float) -> bool:
        """Whether so small a step along a direction shows its scores, rather than rounding."""
        higher = self._densities(self.moved(step * self.directions[index]))[0]
        with np.errstate(invalid="ignore"):
            changes = self._with_weight(higher - self._densities(self._component)[0])
        error = size = 0.0
        for state in np.flatnonzero(self._concerns[index, :-1]):
            scores = self._scores[state][self._concerns[:index, state].sum()]
            weights = self._sample.weights[:, state]
            error += weights @ np.square(changes[:, state] / step - scores)
            size += weights @ np.square(scores)
        return bool(error < _RESOLVED**2 * size)

    def expected(self, model: HMM) -> Floats:
        """Σ γ · s for each direction, with γ from a model near by."""
        if not len(self.directions):
            return np.empty(0)
        weights = self._all.weights if model is self._model else self._posterior(model)
        sums = [rises @ weights[:, state] for state, rises in enumerate(self._rises)]
        return self._by_direction(sums) / (2 * STEP)

    def gradient(self) -> Floats:
        """Σ γ · s, and the slope of the prior that pseudocounts stand for."""
        return self._gradient

    def curvature(self) -> Floats:
        """Σ γ · s' for each pair of directions: the Hessian if the states were known."""
        groups, bends = self._groups(), self._bends
        steps = [self._step(group) for group in groups]
        table = np.zeros((len(self.directions) + 1,) * 2)  # the last place takes what has no owner
        for a, b in combinations(range(len(groups)), 2):
            both = self._sums(steps[a] + steps[b], {}).bend
            np.add.at(table, (groups[a], groups[b]), (both - bends[a] - bends[b]) / 2)
        table += table.T
        for group, bend in zip(groups, bends, strict=True):
            np.add.at(table, (group, group), bend)
        return table[:-1, :-1] / STEP**2

    def _stride(self) -> int:
        """Between the rows of a sample that should be enough to choose the directions."""
        if self._copies is not None or self._component._calls_python:
            return 1
        totals = np.ones(len(self._rows)) @ self._all.weights
        rarest = totals.min(where=totals > 0, initial=totals.sum()) / (totals.sum() or 1)
        wanted = max(_SAMPLED, _SAMPLED_EACH * len(self.directions))
        return max(int(len(self._rows) * min(1 / wanted, rarest / _SAMPLED_EACH)), 1)

    def _choose_directions(self) -> None:
        units, self.blocked = np.eye(self._coordinates.size), []
        self.directions = units[[self._is_open(unit) for unit in units]]
        self._measure()
        for _ in range(3):
            change = self._decorrelate()
            self._measure()
            if change < 100:
                break

    def _difference(self) -> Floats:
        """Take each group's step on all rows. Returns Σ γ · s² for each direction."""
        counts, size = self._concerns[:, :-1].sum(0), len(self.directions)
        places = self._concerns.cumsum(0) - 1  # of a direction, among those of each state
        self._rises = [np.empty((count, len(self._rows))) for count in counts]
        self._bends, totals = [], np.zeros((size + 1, 2))
        for group in self._groups():
            states = np.flatnonzero(group[:-1] >= 0).tolist()
            rises = {state: self._rises[state][places[group[state], state]] for state in states}
            sums = self._sums(self._step(group), rises)
            np.add.at(totals, group, np.column_stack([sums.rise, sums.squared_rise]))
            self._bends.append(sums.bend)
        self._gradient = totals[:-1, 0] / (2 * STEP)
        return totals[:-1, 1] / (2 * STEP) ** 2

    def _step(self, group: np.ndarray) -> Floats:
        return STEP * self.directions[np.unique(group[group >= 0])].sum(0)

    def _sums(self, step: Floats, rises: dict[int, Floats]) -> Sums:
        """Over all rows, for a step to either side. The log prior counts as one more state."""
        (higher, above), (lower, below) = (self._kernels(self.moved(s)) for s in (step, -step))
        priors = above - below, 0, (above - self._prior) + (below - self._prior)
        return Sums(*map(np.append, differences(self._all, higher, lower, rises), priors))

    def _squares(self) -> list[Floats]:
        """Σ γ · s² on the sample, for each state's directions."""
        pairs = zip(self._scores, self._sample.weights.T, strict=True)
        return [np.square(scores) @ weights for scores, weights in pairs]

    def _by_direction(self, by_state: list[Floats]) -> Floats:
        sums = np.zeros(len(self.directions))
        for state, own in enumerate(by_state):
            sums[self._concerns[:, state]] += own
        return sums

    def _groups(self) -> list[np.ndarray]:
        """Sets of directions that share no state. Each gives every state's direction, or -1."""
        groups: list[np.ndarray] = []
        for index, states in enumerate(self._concerns):
            group = next((group for group in groups if (group[states] < 0).all()), None)
            if group is None:
                groups.append(group := np.full(len(states), -1))
            group[states] = index
        return groups

    def _posterior(self, model: HMM) -> Floats:
        job = Job.PAIRWISE if self.part == "transition" else Job.SMOOTH
        table = self._dataset.rows(expanded(model), job)
        if (data := self._dataset.data).weights is not None:
            table *= data.weights.repeat(data.lengths - (self.part == "transition"))[:, None]
        if self._copies is None:
            return table
        return np.column_stack([np.bincount(self._copies, column) for column in table.T])

    def _kernels(self, component: Any) -> tuple[Kernels, float]:
        """Its kernels, and an emission's log prior."""
        chain = expanded(self._model._with(**{f"_{self.part}": component}))
        kernels = chain._components[self.part]._kernels(self._dataset.data)
        assert kernels
        return kernels, component._public._log_prior() if self.part == "emission" else 0.0

    def _densities(self, component: Component) -> tuple[Floats, float]:
        """The logarithms on the sample, and the log prior."""
        kernels, prior = self._kernels(component)
        return kernels.log_values(self._sample.rows), prior

    def _with_weight(self, table: Floats) -> Floats:
        """A table for the sample, with zero for what has no weight."""
        return np.where(self._sample.weights == 0, 0, table)

    def _is_open(self, unit: Floats) -> bool:
        """Whether the component follows a step in one coordinate to either side."""
        reached, own = [], self._coordinates.picked
        before = (
            own({name: parameter.values for name, parameter in self._parameters.items()}) @ unit
        )
        for step in (STEP * unit, -STEP * unit):
            try:
                with np.errstate(all="ignore"):
                    component = self.moved(step)
                    table = self._with_weight(self._densities(component)[0])
                    if not np.abs(table).max(initial=0) < _HOPELESS:
                        continue
            except ValueError:
                continue
            asked = own(self._coordinates.moved(step)) @ unit
            found = own({name: p.values for name, p in component._parameters().items()}) @ unit
            if abs(found - asked) <= 0.1 * abs(asked - before):
                reached.append(component)
        if len(reached) < 2:
            self.blocked += reached
        return len(reached) == 2

    def _measure(self) -> None:
        """Find the states that each direction concerns, and their scores on the sample."""
        centre, states = self._sample.centre, self._sample.weights.shape[1]
        self._concerns = np.zeros((len(self.directions), states + 1), bool)
        self._scores, found = [], [list[Floats]() for _ in range(states)]
        for direction, concerns in zip(self.directions, self._concerns, strict=True):
            higher, above = self._densities(self.moved(STEP * direction))
            lower, below = self._densities(self.moved(-STEP * direction))
            concerns[:-1] = ((higher != centre) | (lower != centre)).any(0)
            concerns[-1] = above != below or above != self._prior
            rises = self._with_weight(higher) - self._with_weight(lower)
            for state in np.flatnonzero(concerns[:-1]):
                found[state].append(rises[:, state] / (2 * STEP))
        while found:
            self._scores.append(np.reshape(found.pop(0), (-1, len(centre))))

    def _penalty_roots(self) -> Iterator[Floats]:
        """What each penalty sees of each direction. A heavy one would drown the data's share."""
        terms = self._component._penalised_terms().values()
        reached = [self._coordinates.moved(STEP * own) for own in self.directions] if terms else []
        for term in terms if reached else ():
            before = self._parameters[term.parameter].values
            changes = [(own[term.parameter] - before).flat[term.entries] for own in reached]
            yield np.array(changes) @ term.root / STEP

    def _decorrelate(self) -> float:
        """Gram and Schmidt's process on the scores. Returns the largest factor of rescaling."""
        weights = self._sample.weights
        concerns, totals = self._concerns[:, :-1], weights.sum(0)
        pieces = []
        for state, scores in enumerate(self._scores):
            triangle = np.asarray(np.linalg.qr((scores * np.sqrt(weights[:, state])).T, "r"))
            pieces.append(np.zeros((len(concerns), len(triangle))))
            pieces[-1][concerns[:, state]] = triangle.T
        sketch, rows = (
            np.hstack([*pieces, *self._penalty_roots()]),
            np.sqrt(concerns @ totals) + 1e-150,
        )
        before = np.linalg.norm(sketch, axis=1) / rows
        waiting, change = np.ones(len(concerns), bool), 1.0
        for i in np.argsort(concerns.sum(1), kind="stable"):
            waiting[i], direction = False, self.directions[i]
            if (left := np.linalg.norm(sketch[i]) / rows[i]) <= _DEPENDENT * before[i]:
                direction /= np.abs(direction).max()
                continue
            if left > _WEAK or before[i] > _WEAK:
                others = np.flatnonzero(waiting & concerns[:, concerns[i]].all(1))
                shares = (sketch[others] @ sketch[i] / (sketch[i] @ sketch[i]))[:, None]
                sketch[others] -= shares * sketch[i]
                self.directions[others] -= shares * direction
            reach = np.abs(direction[~self._coordinates.is_real]).max(initial=1e-300)
            factor = min(min(before[i], 1) / left, 1 / reach)
            direction *= factor
            change = max(change, factor, 1 / factor, before[i] / left)
        return change


def _repeats(column: np.ndarray) -> bool:
    sample = column[:: len(column) // _SAMPLED + 1]
    return 2 * len(np.unique(sample)) <= len(sample)
