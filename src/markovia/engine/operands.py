"""A model as the engine sees it: weights and kernels, with no family, logit or formula."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from markovia.checks import Floats, Integers, frozen
from markovia.engine import records as r
from markovia.engine.component_kernels import Kernels, Layer, layers_of
from markovia.engine.graph import may_forget, reachable
from markovia.engine.kernels.backtrack import arrival_table
from markovia.engine.kernels.chain import chain_bytes, lay_out_all
from markovia.engine.primitives.compiler import variant
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.records import NO_INTEGERS, NO_TABLE, Job
from markovia.engine.semirings import max_plus, scaled

_LEAST_LOG = -706.0  # of a weight that a double holds with all its digits


@dataclass(eq=False)
class Operands:
    """Nothing need sum to one. The arrays are C-ordered, and do not change.

    Attributes
    ----------
    initial, transition : ndarray, (K,) and (K, K)
        Weights from 0 to 1, read-only; `from_logs` takes any others.
    emission : Kernels
    time_varying : Kernels, optional
        Fill in the K · K weights of the transition into each row. Of `transition`, only the zeros
        then matter.
    log_starts, log_ends : ndarray, (sequences, K) or (1, K), optional
        Further weights on the state at a sequence's first and last row. Filtering, prediction and
        log α never look ahead, so they leave out the latter.
    emission_of_state : ndarray, (K,), optional
        For each state of the chain, the one that it emits as. The emission has at most K.
    log_shift : float
        The logarithm of a factor on every transition.
    exponents : ndarray, (K, K), optional
        Powers of two on single transitions, for weights that a double cannot hold.
    """

    initial: Floats
    transition: Floats
    emission: Kernels
    time_varying: Kernels | None = None
    log_starts: Floats = field(default_factory=NO_TABLE.view)
    log_ends: Floats = field(default_factory=NO_TABLE.view)
    emission_of_state: Integers = field(default_factory=NO_INTEGERS.view)
    log_shift: float = 0.0
    exponents: Floats = field(default_factory=NO_TABLE.view)

    def __post_init__(self) -> None:
        self.prepared_calls: dict[Hashable, Any] = {}  # see `datasets.small`
        self._tables: dict[Hashable, r.ChainTables] = {}

    @classmethod
    def from_logs(
        cls, log_starts: Floats, log_transition: Floats, emission: Kernels, **others: Any
    ) -> "Operands":
        """From the logarithms of weights of any size, exactly.

        The unrolled steps need totals that never grow, so the largest transition becomes one.
        """
        is_allowed = log_transition > -1e300
        shift = float(log_transition.max()) if is_allowed.any() else 0.0
        logs = log_transition - shift
        weights = np.exp(logs)
        if (is_tiny := is_allowed & (logs < _LEAST_LOG)).any():
            fractions, powers = np.modf(np.where(is_tiny, logs, 0) / math.log(2))
            weights = np.where(is_tiny, np.exp2(fractions), weights)
            others["exponents"] = np.ascontiguousarray(powers)
        initial = frozen(np.where((log_starts > -math.inf).any(0), 1.0, 0.0))
        transition = frozen(np.ascontiguousarray(weights))
        return cls(initial, transition, emission, log_starts=log_starts, log_shift=shift, **others)

    @property
    def kernels(self) -> list[Kernels]:
        """Those of the emission, and of any time-varying transition."""
        return [self.emission, self.time_varying] if self.time_varying else [self.emission]

    @property
    def calls_python(self) -> bool:
        """Whether any kernel does."""
        transition = self.time_varying
        return self.emission.errors is not None or bool(
            transition and transition.errors is not None
        )

    @property
    def adds_logs(self) -> bool:
        """Whether there are logarithms to add to those of the densities."""
        return bool(self.log_shift or self.log_starts.size or self.log_ends.size)

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """The kernels, for a GPU."""
        return layers_of(*self.kernels)

    @cached_property
    def may_forget(self) -> bool:
        """Whether the zeros of the transition leave the chain a chance to forget its start."""
        return may_forget(self.initial, self.transition)

    def kernel_pairs(
        self, semiring: ModuleType, emission_statistics: bool, transition_statistics: bool
    ) -> tuple[r.KernelPair, r.KernelPair]:
        """Those of the emission and of the transition."""
        needs_logs, transition = semiring is not scaled, r.NO_KERNELS
        if self.time_varying:
            transition = self.time_varying.pair(
                needs_logs=needs_logs, with_statistics=transition_statistics
            )
        # Only densities that come as logarithms have a shift, which the other logarithms join.
        needs_logs = needs_logs or transition.is_log or self.adds_logs
        emission = self.emission.pair(needs_logs=needs_logs, with_statistics=emission_statistics)
        return emission, transition

    def chain_tables(
        self, semiring: ModuleType, job: Job, guesses: bool, is_sequential: bool, team: int
    ) -> r.ChainTables:
        """The chain, laid out for a job.

        If lanes start from `guesses`, the transitions out of unreachable states are removed. Weight
        that a guess puts on such a state might never fade.
        """
        key = semiring, job, guesses, is_sequential, team
        if key not in self._tables:
            transition, states = self.transition, len(self.initial)
            if guesses and np.count_nonzero(transition) < transition.size:
                transition = frozen(transition * reachable(self.initial, transition)[:, None])
            size = chain_bytes(states, semiring.ROWS, max(WIDTH, semiring.PANEL * team))
            layout = np.empty((4 if is_sequential else 2, size // 8))
            lay_out = variant(lay_out_all, semiring=semiring, TIME_VARYING=bool(self.time_varying))
            lay_out(layout, self.initial, transition, self.exponents, *r.directions(job), team)
            self._tables[key] = r.ChainTables(
                states,
                layout,
                arrival_table(transition, self.exponents) if semiring is max_plus else NO_TABLE,
                self.log_shift,
                self.log_starts,
                NO_TABLE if Job.FILTER <= job < Job.SMOOTH else self.log_ends,
                self.emission_of_state,
                team,
            )
        return self._tables[key]
