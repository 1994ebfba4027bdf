"""The models and data that the speed benchmarks run on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

import markovia as mk

ITERATIONS = 10
CALLS = ("likelihood", "smooth", "Viterbi", "Baum-Welch")


@dataclass(frozen=True)
class Workload:
    """Sequences of one length, simulated from a random model."""

    name: str
    family: str  # "categorical", "diagonal" or "full"
    states: int
    width: int  # symbols, or columns
    sequences: int
    length: int
    stay: float = 0.9
    left_to_right: bool = False

    def scaled(self, factor: float) -> "Workload":
        """With more or fewer rows."""
        if self.sequences == 1:
            return replace(self, length=max(int(self.length * factor), 2))
        return replace(self, sequences=max(int(self.sequences * factor), 2))

    @cached_property
    def model(self) -> mk.HMM:
        rng, k, d = np.random.default_rng(0), self.states, self.width
        initial, moves = np.full(k, 1 / k), rng.dirichlet(np.ones(k), k)
        if self.left_to_right:
            initial, moves = np.eye(k)[0], np.eye(k)[np.minimum(np.arange(k) + 1, k - 1)]
        transition = self.stay * np.eye(k) + (1 - self.stay) * moves
        if self.family == "categorical":
            emission = mk.Categorical(rng.dirichlet(np.full(d, 4.0 if d < 10 else 0.5), k))
        elif self.family == "diagonal":
            emission = mk.Gaussian(rng.normal(0, 2, (k, d)), variances=rng.uniform(0.5, 2, (k, d)))
        else:
            factors = rng.normal(size=(k, d, 2 * d))
            covariances = factors @ factors.mT / (2 * d)
            emission = mk.Gaussian(rng.normal(size=(k, d)), covariances=covariances)
        return mk.HMM(initial, transition, emission)

    @cached_property
    def x(self) -> np.ndarray:
        """All rows, one sequence after another."""
        rng, model = np.random.default_rng(1), self.model
        if not self.left_to_right:
            return model.sample(self.sequences * self.length, rng=rng)[0]
        return np.concatenate([model.sample(length, rng=rng)[0] for length in self.lengths])

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.full(self.sequences, self.length)

    def data(self):
        """What a user would pass. Making it counts towards every timing."""
        return self.x if self.sequences == 1 else mk.Sequences.from_lengths(self.x, self.lengths)

    def calls(self) -> dict:
        """markovia's public calls. Each gives figures to compare."""
        model, data = self.model, self.data

        def learn():
            return mk.baum_welch(model, data(), max_iter=ITERATIONS, tol=0).model.transition

        return {
            "likelihood": lambda: model.log_likelihood(data()),
            "smooth": lambda: model.smooth(data()),
            "Viterbi": lambda: model.viterbi(data()).log_probability,
            "Baum-Welch": learn,
        }


WORKLOADS = [
    Workload("regimes", "diagonal", 3, 1, 1, 5_000, stay=0.95),
    Workload("genome", "categorical", 4, 4, 1, 2_000_000, stay=0.99),
    Workload("signal", "diagonal", 4, 1, 1, 1_000_000),
    Workload("speech", "diagonal", 8, 13, 2_000, 100),
    Workload("sensors", "full", 16, 10, 1, 100_000),
    Workload("tagging", "categorical", 45, 10_000, 8_000, 25, stay=0.0),
    Workload("large", "categorical", 256, 1_000, 64, 500, stay=0.5),
]
