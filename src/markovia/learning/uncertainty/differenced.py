"""How a component's log densities or log matrices change with its parameters, by differences.

By Fisher's identity the log-likelihood's gradient is Σ γ · s, where the score s is the derivative
of a row's log density. Its derivative in turn is Σ γ' · s + Σ γ · s' (Oakes, 1999). Only densities
are differenced here, row by row, and since most parameters concern one state, all states take their
steps together. For a transition, read ξ for γ and a pair of states for a state.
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
from markovia.engine.records import Job
from markovia.learning.rules import Rules
from markovia.model import HMM

STEP = 2.0**-11  # of a unit that changes a row's log density by about one, or less

_DEPENDENT = 1e-9  # the share of a score that must be its own
_HOPELESS = 1e100  # a log density of this size is as good as impossible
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
        if not size:
            return
        self._rows, self._copies = component._encode(dataset.data), None
        if part == "transition":  # no move leads into a sequence's first row
            self._rows = np.delete(self._rows, dataset.data.bounds[:-1], 0)
        if self._rows.shape[1] == 1:  # symbols and counts repeat
            distinct, self._copies = np.unique(self._rows[:, 0], return_inverse=True)
            self._rows = distinct[:, None]
        width = expanded(rules.model).n_states ** (2 if part == "transition" else 1)
        check_memory("the scores", (size + 4 * width, len(self._rows)))
        self._weights = self._posterior(rules.model)
        self._centre = self._densities(self.moved(np.zeros(size)))
        self.directions = self.directions[[self._is_open(unit) for unit in self.directions]]
        self._measure()
        for _ in range(3):
            change = self._decorrelate()
            self._measure()
            if change < 100:
                break

    def moved(self, offset: Floats) -> Component:
        """The component at an offset."""
        return self._component._with_parameters(self._coordinates.moved(offset))

    def forget_rows(self) -> None:
        """Free what is kept for each row. Only `moved` works afterwards."""
        for name in ("_dataset", "_rows", "_copies", "_weights", "_centre", "_scores"):
            vars(self).pop(name, None)

    def along(self, higher: HMM, lower: HMM) -> Floats:
        """Σ γ' · s for each direction, between models that lie a `STEP` to either side."""
        if not len(self.directions):
            return np.empty(0)
        change = self._posterior(higher) - self._posterior(lower)
        sums = np.zeros(len(self.directions))
        for state, scores in enumerate(self._scores):
            sums[self._concerns[:, state]] += scores @ change[:, state]
        return sums / (2 * STEP)

    def gradient(self) -> Floats:
        """Σ γ · s, and the slope of the prior that pseudocounts stand for."""
        rises = [(self._gain(step) - self._gain(-step)).sum() for step in STEP * self.directions]
        return np.array(rises) / (2 * STEP)

    def curvature(self) -> Floats:
        """Σ γ · s' for each pair of directions: the Hessian if the states were known."""
        groups = self._groups()
        steps = [STEP * self.directions[np.unique(group[group >= 0])].sum(0) for group in groups]
        bends = [self._gain(step) + self._gain(-step) for step in steps]
        table = np.zeros((len(self.directions) + 1,) * 2)  # the last place takes what has no owner
        for a, b in combinations(range(len(groups)), 2):
            both = self._gain(steps[a] + steps[b]) + self._gain(-steps[a] - steps[b])
            np.add.at(table, (groups[a], groups[b]), (both - bends[a] - bends[b]) / 2)
        table += table.T
        for group, bend in zip(groups, bends, strict=True):
            np.add.at(table, (group, group), bend)
        return table[:-1, :-1] / STEP**2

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

    def _densities(self, component: Any) -> tuple[Floats, float]:
        """The logarithms, with zero for what has no weight, and an emission's log prior."""
        chain = expanded(self._model._with(**{f"_{self.part}": component}))
        kernels = chain._components[self.part]._kernels(self._dataset.data)
        assert kernels
        table = kernels.log_values(self._rows)
        table[self._weights == 0] = 0
        return table, component._public._log_prior() if self.part == "emission" else 0.0

    def _gain(self, offset: Floats) -> Floats:
        """The change in Σ γ · log density for each state, and then that in the log prior."""
        table, prior = self._densities(self.moved(offset))
        table -= self._centre[0]
        return np.append(np.einsum("tk,tk->k", self._weights, table), prior - self._centre[1])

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
                    if not np.abs(self._densities(component)[0]).max(initial=0) < _HOPELESS:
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
        """Find the states that each direction concerns, and their scores."""
        states = self._weights.shape[1]
        self._concerns = np.zeros((len(self.directions), states + 1), bool)
        self._scores, found = [], [list[Floats]() for _ in range(states)]
        for direction, concerns in zip(self.directions, self._concerns, strict=True):
            higher, above = self._densities(self.moved(STEP * direction))
            lower, below = self._densities(self.moved(-STEP * direction))
            concerns[:-1] = ((higher != self._centre[0]) | (lower != self._centre[0])).any(0)
            concerns[-1] = above != below or above != self._centre[1]
            for state in np.flatnonzero(concerns[:-1]):
                found[state].append((higher[:, state] - lower[:, state]) / (2 * STEP))
        while found:
            self._scores.append(np.reshape(found.pop(0), (-1, len(self._rows))))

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
        concerns, totals = self._concerns[:, :-1], self._weights.sum(0)
        pieces = []
        for state, scores in enumerate(self._scores):
            triangle = np.asarray(np.linalg.qr((scores * np.sqrt(self._weights[:, state])).T, "r"))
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
