"""Test a transition from the outside."""

from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Seed, as_count, as_generator, as_numbers
from markovia.emissions import Poisson
from markovia.model import HMM
from markovia.testing.trial import close, reloaded
from markovia.transitions import Transition


def check_transition(
    transition: Transition, *, covariates: ArrayLike | None = None, n_rows: int = 400, rng: Seed = 0
) -> None:
    """Raise an AssertionError, which says what is wrong, unless a transition's members agree.

    Each matrix must have rows that sum to one and depend on its own covariates alone, statistics
    must add up across blocks, and `updated` must raise the likelihood. Saving is tested if the
    transition has it, and `reordered` if it defines its own.

    Parameters
    ----------
    covariates : array, (rows, covariates), optional
        Typical rows. By default they lie between 0.1 and 2, in as many columns as it names, or one.
    n_rows : int
        How many rows to test on.
    rng : seed or Generator
    """
    if not isinstance(transition, Transition):
        raise ValueError(f"transition is {transition!r:.40}; give an instance, with its parameters")
    n_rows, rng = as_count("n_rows", n_rows, 10), as_generator(rng)
    if covariates is None:
        count = len(transition.covariates or ()) or getattr(transition, "_n_covariates", 1)
        rows = rng.uniform(0.1, 2, (n_rows, count))
    else:
        given = np.atleast_1d(as_numbers("covariates", covariates))
        rows = rng.choice(given.reshape(len(given), -1), n_rows)
    trial = _Trial(transition, rows)
    trial.check_matrices(rng)
    trial.check_learning(rng)
    trial.check_copies()


class _Trial:
    def __init__(self, transition: Transition, rows: Floats) -> None:
        self.transition, self.rows = transition, rows
        self.states: Any = getattr(transition, "n_states", None)
        is_count = isinstance(self.states, int | np.integer) and self.states > 0
        self.expect(is_count, f"n_states is {self.states!r}; set it to the number of states")
        self.logs = self._checked_logs(transition, "log_matrices")

    def expect(self, holds: Any, problem: str) -> None:
        if not holds:
            raise AssertionError(f"{type(self.transition).__name__}.{problem}")

    def check_matrices(self, rng: np.random.Generator) -> None:
        for picked in ([0], rng.permutation(len(self.rows))[:50]):
            found = self.transition.matrices(self.rows[picked])
            same = close(found, np.exp(self.logs[picked]))
            self.expect(same, "log_matrices of a row depends on the others")

    def check_learning(self, rng: np.random.Generator) -> None:
        transition, rows = self.transition, self.rows
        tilts = rng.gamma(4, 0.25, self.logs.shape[1:]) * rng.gamma(4, 0.25, self.logs.shape)
        xi = np.exp(self.logs) * tilts
        xi /= xi.sum((1, 2), keepdims=True)
        xi[::7] = 0  # as on the first rows of sequences
        parts = slice(None), slice(len(rows) // 3), slice(len(rows) // 3, None)
        whole, first, rest = (transition.statistics(rows[part], xi[part]) for part in parts)
        for name, value in whole.items():
            same = np.shape(first[name]) == np.shape(rest[name]) == np.shape(value)
            self.expect(
                same and close(np.add(first[name], rest[name]), value),
                f"statistics gives {name!r}, which does not add up across blocks; "
                "return weighted sums over the rows, and divide in updated",
            )

        current, scores = transition, [float(xi[xi > 0] @ self.logs[xi > 0])]
        for _ in range(4):
            current = current.updated(current.statistics(rows, xi))
            self.expect(isinstance(current, Transition), "updated must return a new transition")
            logs = self._checked_logs(current, "updated gives a transition whose log_matrices")
            scores.append(float(xi[xi > 0] @ logs[xi > 0]))
        unchanged = close(transition.log_matrices(rows), self.logs)
        self.expect(unchanged, "updated changes the transition itself; return a new one")
        for before, after in pairwise(scores):
            self.expect(
                after >= before - 1e-9 * max(abs(before), len(rows)),
                f"updated lowers the weighted log-likelihood from {before:.8g} to {after:.8g}",
            )
        self.expect(scores[-1] > scores[0] or not scores[0], "updated learns nothing")

    def check_copies(self) -> None:
        transition, states = self.transition, self.states
        if type(transition).reordered is not Transition.reordered:
            order = np.roll(np.arange(states), 1)
            with suppress(NotImplementedError):
                found = transition.reordered(order).matrices(self.rows)
                same = close(found, np.exp(self.logs)[:, order][..., order])
                self.expect(same, "reordered does not just permute states")
        try:
            transition.to_dict()
        except NotImplementedError:
            return
        model = HMM(np.full(states, 1 / states), transition, Poisson(np.ones(states)))
        try:
            model = reloaded(model, transitions=[type(transition)])
        except ValueError as error:
            self.expect(False, f"to_dict does not survive saving and loading: {error}")
        same = close(model.transition.log_matrices(self.rows), self.logs, 1e-13)
        self.expect(same, "from_dict does not restore what to_dict saved")

    def _checked_logs(self, transition: Transition, name: str) -> Floats:
        logs = np.asarray(transition.log_matrices(self.rows), np.float64)
        shape = len(self.rows), self.states, self.states
        self.expect(logs.shape == shape, f"{name} gives shape {logs.shape}, not {shape}")
        with np.errstate(over="ignore"):
            totals = np.exp(logs).sum(2)
        row, state = np.unravel_index(np.argmin(np.abs(totals - 1) < 1e-8), totals.shape)
        self.expect(
            abs(totals[row, state] - 1) < 1e-8,
            f"{name} gives probabilities that sum to {totals[row, state]:.9g}, not 1, out of state "
            f"{state} at covariates {self.rows[row]}",
        )
        return logs
