"""Which parameter holds the coefficient of each column that the kernels read."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_numbers, frozen, require
from markovia.formulas import Design, PenalisedTerm, Penalty
from markovia.transitions.logit.newton import Move, Step
from markovia.transitions.logit.spread import Spread


class Columns(NamedTuple):
    """Column 0 is always the intercept, and any offset comes last."""

    names: tuple[str, ...]
    own: Integers  # the columns of `coefficients`
    shared: Integers  # those of `shared`
    has_intercepts: bool = True  # whether each move has its own
    has_offset: bool = False
    penalties: tuple[Penalty, ...] = ()

    @classmethod
    def plain(cls, covariates: tuple[Hashable, ...] | None, count: int) -> "Columns":
        names = map(str, covariates) if covariates else (f"covariate {c}" for c in range(count))
        return cls(("Intercept", *names), np.arange(1, count + 1), np.arange(0))

    @classmethod
    def of(cls, design: Design) -> "Columns":
        first = int(not design.has_intercept)  # the place of the design's first column
        places = first + np.arange(len(design.names))
        penalties = tuple(
            penalty._replace(
                columns=slice(penalty.columns.start + first, penalty.columns.stop + first)
            )
            for penalty in design.penalties
        )
        return cls(
            names=("Intercept",) * first + design.names + ("offset",) * design.has_offset,
            own=places[~design.shared & (places > 0)],
            shared=places[design.shared],
            has_intercepts=design.has_intercept and not design.shared[0],
            has_offset=design.has_offset,
            penalties=penalties,
        )

    @property
    def side(self) -> int:
        """The number of columns."""
        return len(self.names)

    def check(self, coefficients: Floats, shared: Floats) -> None:
        """Refuse parameters that do not have an entry for each of their columns."""
        for name, shape, places in (
            ("coefficients", coefficients.shape[2:], self.own),
            ("shared", shared.shape, self.shared),
        ):
            if shape != places.shape:
                wanted = [self.names[place] for place in places]
                raise ValueError(
                    f"{name} has {shape} columns; give one for each of {wanted!r:.200}"
                )

    def checked_smoothness(self, given: Mapping[str, ArrayLike], states: int) -> dict[str, Floats]:
        """A (K, K) array for each penalty, by default of ones."""
        names, found = [penalty.name for penalty in self.penalties], {}
        if unknown := given.keys() - set(names):
            raise ValueError(f"smoothness has {min(unknown)!r:.60}; choose from {names}")
        for name in names:
            weights = as_numbers(label := f"smoothness[{name!r}]", given.get(name, 1.0))
            if weights.shape not in ((), (states, states)):
                raise ValueError(f"{label} has shape {weights.shape}; give a number, or one a move")
            require(label, weights, weights > 0, "give a positive number")
            found[name] = frozen(np.full((states, states), weights))
        return found

    def joined(self, intercepts: np.ndarray, own: Any, shared: Any, offset: float) -> Step:
        """Values or masks for the parameters and the offset, in the order of the columns."""
        kind = intercepts.dtype
        step = Step(np.zeros((*intercepts.shape, self.side), kind), np.zeros(self.side, kind))
        step.own[..., 0], step.own[..., self.own] = intercepts, own
        step.shared[self.shared] = shared
        if self.has_offset:
            step.shared[-1] = offset
        return step

    def constant(self, spread: Spread) -> Step:
        """Coefficients, (side,) each, that give a score of one in all rows, or else zeros.

        A formula without an intercept has such coefficients if it has a factor's indicators.
        """
        own, shared = np.zeros(self.side), np.zeros(self.side)
        if self.has_intercepts or 0 in self.shared:
            (own if self.has_intercepts else shared)[0] = 1
            return Step(own, shared)
        low, high = (spread.centre + spread.box)[:, self.own - 1]
        indicators = self.own[np.isclose(low, 0) & np.isclose(high, 1)]
        shares = np.isclose(np.cumsum(spread.centre[indicators - 1]), 1)
        own[indicators[: shares.argmax() + 1]] = shares.any()
        return Step(own, shared)

    def penalised_terms(
        self, moves: np.ndarray, smoothness: dict[str, Floats]
    ) -> Iterator[tuple[str, str, Move, PenalisedTerm]]:
        """Each with its name, its term's name and its move."""
        for term, columns, matrix, rank in self.penalties:
            places, weights = np.arange(self.side)[columns], smoothness[term]
            if columns.start in self.shared:
                entries, weight = self.shared.searchsorted(places), float(weights[0, 0])
                yield term, term, None, PenalisedTerm("shared", entries, matrix, rank, weight)
                continue
            for i, j in np.argwhere(moves).tolist():
                entries = (i * len(moves) + j) * len(self.own) + self.own.searchsorted(places)
                found = PenalisedTerm("coefficients", entries, matrix, rank, float(weights[i, j]))
                yield f"{term}, {i} -> {j}", term, (i, j), found

    def penalty_matrices(self, smoothness: dict[str, Floats], states: int) -> Step | None:
        """All penalties times their smoothness, (K, K, side, side) and (side, side)."""
        if not self.penalties:
            return None
        own, shared = np.zeros((states, states, self.side, self.side)), np.zeros((self.side,) * 2)
        for term, columns, matrix, _ in self.penalties:
            if columns.start in self.shared:
                shared[columns, columns] = smoothness[term][0, 0] * matrix
            else:
                own[..., columns, columns] = smoothness[term][..., None, None] * matrix
        return Step(own, shared)
