"""What the methods of a jump linear system return. K modes; states of n entries, rows of p."""

from dataclasses import dataclass
from typing import NamedTuple

from markovia.checks import Floats, Integers


@dataclass(frozen=True, eq=False)
class Estimates:
    """Filtered or smoothed beliefs about each row.

    Attributes
    ----------
    log_likelihood
        The sum of `log_densities`, without the first `burn` rows.
    log_densities : (rows,)
        The log density of each row, given those before it.
    mode_probabilities : (rows, K)
    means : (rows, n)
        The estimates of the state with minimum mean squared error (MMSE).
    covariances : (rows, n, n)
        These include the uncertainty about the mode.
    method
        The filter, "gpb2" or "imm", or the smoother, "kim" or "merged", that gave the states.
    """

    log_likelihood: float
    log_densities: Floats
    mode_probabilities: Floats
    means: Floats
    covariances: Floats
    method: str

    @property
    def modes(self) -> Integers:
        """Each row's most probable (MAP) mode, the lowest on a tie: not the most probable path."""
        return self.mode_probabilities.argmax(1)


@dataclass(frozen=True, eq=False)
class Belief:
    """The filtered belief about one row.

    Attributes
    ----------
    mode_probabilities : (K,)
    mean : (n,)
    covariance : (n, n)
    """

    mode_probabilities: Floats
    mean: Floats
    covariance: Floats

    @property
    def mode(self) -> int:
        """The most probable mode, the lowest on a tie."""
        return int(self.mode_probabilities.argmax())


@dataclass(frozen=True, eq=False)
class Forecast:
    """Beliefs about the rows to come; entry 0 is one step ahead.

    Attributes
    ----------
    mode_probabilities : (steps, K)
    means : (steps, n)
    covariances : (steps, n, n)
    observation_means : (steps, p)
    observation_covariances : (steps, p, p)
    """

    mode_probabilities: Floats
    means: Floats
    covariances: Floats
    observation_means: Floats
    observation_covariances: Floats


class Sample(NamedTuple):
    """A simulated run: observations (rows, p), states (rows, n) and modes (rows,)."""

    observations: Floats
    states: Floats
    modes: Integers
