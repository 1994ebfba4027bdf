"""How the log densities change with the emission's parameters, for any family.

By Fisher's identity the log-likelihood's gradient is Σ γ · s, where the score s is the derivative
of a row's log density. Its derivative in turn is Σ γ' · s + Σ γ · s' (Oakes, 1999). Only densities
are differenced here, row by row, and since most parameters concern one state, all states take their
steps together.
"""

from itertools import combinations

import numpy as np

from markovia.checks import Floats, check_memory
from markovia.datasets.memory import MemoryDataset
from markovia.emissions import Emission, sources
from markovia.engine.records import SMOOTH
from markovia.engine.runner import Runner
from markovia.learning.parameters import blocks_of, from_blocks
from markovia.learning.rules import Rules
from markovia.learning.uncertainty.reparameterisation import Reparameterisation
from markovia.model import HMM

STEP = 2.0**-11  # of a unit that changes a row's log density by about one, or less

_DEPENDENT = 1e-9  # the share of a score that must be its own
_HOPELESS = 1e100  # a log density of this size is as good as impossible
_WEAK = 0.1  # a score this small is near a boundary, and no guide for the others


class EmissionScores:
    """Directions in which the emission is free to move, and the derivatives along them.

    Attributes
    ----------
    directions : ndarray, (size, coordinates)
        Their scores are uncorrelated, so units and offsets of the data cost no accuracy.
    blocked : list of Emission
        Where the coordinates lead that a floor or a limit stops in the other direction.
    """

    def __init__(self, rules: Rules, dataset: MemoryDataset) -> None:
        self._model = model = rules.model
        self._dataset = dataset
        self._blocks = {} if "emission" in rules.fixed.parts else blocks_of(model.emission)
        free = rules.free_entries()
        self._chart = Reparameterisation(
            self._blocks, {name: free[f"emission.{name}"] for name in self._blocks}
        )
        self.directions, self.blocked = np.eye(self._chart.size), list[Emission]()
        if not self._chart.size:
            return
        self._rows, self._copies = dataset.values, None
        if self._rows.shape[1] == 1:  # symbols and counts repeat
            distinct, self._copies = np.unique(self._rows[:, 0], return_inverse=True)
            self._rows = distinct[:, None]
        check_memory("the scores", (self._chart.size + 4 * model.n_states, len(self._rows)))
        self._weights = self._posterior(model)
        self._centre = self._densities(self.moved(np.zeros(self._chart.size)))
        self.directions = self.directions[[self._is_open(unit) for unit in self.directions]]
        self._measure()
        for _ in range(3):
            change = self._decorrelate()
            self._measure()
            if change < 100:
                break

    def moved(self, offset: Floats) -> Emission:
        """The emission at an offset."""
        values = {name: block.values for name, block in self._blocks.items()}
        return from_blocks(self._model.emission, values | self._chart.moved(offset))

    def along(self, higher: HMM, lower: HMM) -> Floats:
        """Σ γ' · s for each direction, between models that lie a `STEP` to either side."""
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
        teams = self._teams()
        steps = [STEP * self.directions[np.unique(team[team >= 0])].sum(0) for team in teams]
        bends = [self._gain(step) + self._gain(-step) for step in steps]
        table = np.zeros((len(self.directions) + 1,) * 2)  # the last place takes what has no owner
        for a, b in combinations(range(len(teams)), 2):
            both = self._gain(steps[a] + steps[b]) + self._gain(-steps[a] - steps[b])
            np.add.at(table, (teams[a], teams[b]), (both - bends[a] - bends[b]) / 2)
        table += table.T
        for team, bend in zip(teams, bends, strict=True):
            np.add.at(table, (team, team), bend)
        return table[:-1, :-1] / STEP**2

    def _teams(self) -> list[np.ndarray]:
        """Sets of directions that share no state. Each gives every state's direction, or -1."""
        teams: list[np.ndarray] = []
        for index, states in enumerate(self._concerns):
            team = next((team for team in teams if (team[states] < 0).all()), None)
            if team is None:
                teams.append(team := np.full(len(states), -1))
            team[states] = index
        return teams

    def _posterior(self, model: HMM) -> Floats:
        table = self._dataset.solve(Runner.table, SMOOTH, self._dataset.bind(model))
        if self._copies is None:
            return table
        return np.column_stack([np.bincount(self._copies, column) for column in table.T])

    def _densities(self, emission: Emission) -> tuple[Floats, float]:
        """The log densities, with zero for what has no weight, and the log prior."""
        source = sources.source_of(emission, self._dataset.data, self._model.n_states)
        table = source.apply(self._rows, np.empty(self._weights.shape), learns=False)
        table[self._weights == 0] = 0
        return table, emission._log_prior()

    def _gain(self, offset: Floats) -> Floats:
        """The change in Σ γ · log density for each state, and then that in the log prior."""
        table, prior = self._densities(self.moved(offset))
        table -= self._centre[0]
        return np.append(np.einsum("tk,tk->k", self._weights, table), prior - self._centre[1])

    def _is_open(self, unit: Floats) -> bool:
        """Whether the emission follows a step to either side."""
        reached = []
        for step in (STEP * unit, -STEP * unit):
            try:
                with np.errstate(all="ignore"):
                    emission = self.moved(step)
                    if not np.abs(self._densities(emission)[0]).max() < _HOPELESS:
                        continue
            except ValueError:
                continue
            found = blocks_of(emission)
            if all(
                np.abs(found[name].values - asked).max()
                <= 0.1 * np.abs(asked - self._blocks[name].values).max()
                for name, asked in self._chart.moved(step).items()
                if asked is not self._blocks[name].values
            ):
                reached.append(emission)
        if len(reached) < 2:
            self.blocked += reached
        return len(reached) == 2

    def _measure(self) -> None:
        """Find the states that each direction concerns, and their scores."""
        states = self._model.n_states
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

    def _decorrelate(self) -> float:
        """Gram and Schmidt's process on the scores. Returns the largest factor of rescaling."""
        concerns, totals = self._concerns[:, :-1], self._weights.sum(0)
        pieces = []
        for state, scores in enumerate(self._scores):
            triangle = np.asarray(np.linalg.qr((scores * np.sqrt(self._weights[:, state])).T, "r"))
            pieces.append(np.zeros((len(concerns), len(triangle))))
            pieces[-1][concerns[:, state]] = triangle.T
        sketch, rows = np.hstack(pieces), np.sqrt(concerns @ totals) + 1e-150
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
            reach = np.abs(direction[~self._chart.is_real]).max(initial=1e-300)
            factor = min(min(before[i], 1) / left, 1 / reach)
            direction *= factor
            change = max(change, factor, 1 / factor, before[i] / left)
        return change
