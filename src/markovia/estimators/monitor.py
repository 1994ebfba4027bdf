"""The record of a fit, which also says when to stop."""

import math
import sys
from collections import deque
from dataclasses import dataclass, field


@dataclass
class ConvergenceMonitor:
    """An estimator's `monitor_`. Change its `tol`, or assign another, to stop by another rule.

    Attributes
    ----------
    history : deque of float
        Entry i is the log-likelihood after i updates; the last update is not scored.
    iter : int
        The number of updates.
    """

    tol: float
    n_iter: int
    verbose: bool
    history: deque[float] = field(default_factory=deque, init=False)
    iter: int = field(default=0, init=False)

    @property
    def converged(self) -> bool:
        """Whether the log-likelihood moved by less than `tol`. Reaching `n_iter` is not enough."""
        return len(self.history) > 1 and abs(self.history[-1] - self.history[-2]) < self.tol

    def report(self, log_prob: float) -> None:
        """Record one iteration and, if `verbose`, print it to standard error."""
        self.iter += 1
        if self.verbose:
            gain = log_prob - self.history[-1] if self.history else math.nan
            print(f"{self.iter:10} {log_prob:16.8f} {gain:+16.8f}", file=sys.stderr)
        self.history.append(log_prob)

    def _reset(self) -> None:
        self.history, self.iter = deque(), 0
