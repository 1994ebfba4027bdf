"""The jump linear system: its parameters, their checks, and a method for each algorithm."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, as_count, as_distributions, as_numbers, check_choice
from markovia.switching.arrays import Maps, Mixture, Parameters
from markovia.switching.filtering import run_filter
from markovia.switching.forecasting import run_forecast
from markovia.switching.inputs import as_covariances, as_per_mode, as_rows, as_shaped
from markovia.switching.results import Estimates, Forecast, Sample
from markovia.switching.sampling import run_sampler
from markovia.switching.smoothing import run_smoother
from markovia.switching.twin import with_twin
from markovia.transitions.stationary import stationary


@dataclass(frozen=True, eq=False, init=False)
class JumpLinearSystem:
    """A linear Gaussian state-space model whose matrices a hidden Markov chain picks.

    While the chain is in mode j, the state x and the observation y follow ::

        x[t] = A[j] x[t-1] + b[j] + N(0, Q[j])
        y[t] = C[j] x[t]   + d[j] + N(0, R[j])

    The last six parameters have the mode as their first axis; leave that axis out if all modes
    share the value. A number stands for an array of one entry. Covariances may be singular.

    Parameters
    ----------
    initial : (K,) or "stationary"
        The probabilities of the first row's mode, π; or those of the chain in the long run.
    transition : (K, K)
        The probability of moving from the row's mode to the column's, P.
    start_mean : (n,)
    start_covariance : (n, n)
        The first row's state, before that row is observed. No dynamics come between.
    dynamics : (K, n, n)
        A.
    process_noise : (K, n, n)
        The covariance Q.
    observation : (K, p, n)
        C.
    observation_noise : (K, p, p)
        The covariance R.
    drift : (K, n), optional
        b; zero by default.
    offset : (K, p), optional
        d; zero by default.
    """

    initial: Floats
    transition: Floats
    start_mean: Floats
    start_covariance: Floats
    dynamics: Floats
    process_noise: Floats
    observation: Floats
    observation_noise: Floats
    drift: Floats
    offset: Floats
    _parameters: Parameters = field(init=False, repr=False)

    def __init__(
        self,
        initial: ArrayLike,
        transition: ArrayLike,
        start_mean: ArrayLike,
        start_covariance: ArrayLike,
        dynamics: ArrayLike,
        process_noise: ArrayLike,
        observation: ArrayLike,
        observation_noise: ArrayLike,
        drift: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        k = max(len(np.atleast_1d(as_numbers("transition", transition))), 1)
        transition = as_distributions("transition", transition, (k, k))
        if isinstance(initial, str):
            check_choice("initial", initial, ["stationary"])
            initial = stationary(transition)
        n = max(as_numbers("start_mean", start_mean).size, 1)
        observation = as_numbers("observation", observation)
        p = max(observation.shape[-2], 1) if observation.ndim > 1 else 1
        start_covariance = as_shaped("start_covariance", start_covariance, (n, n))

        def noise(name: str, value: ArrayLike, size: int) -> Floats:
            return as_covariances(name, as_per_mode(name, value, k, (size, size)))

        vars(self).update(
            initial=as_distributions("initial", initial, (k,)),
            transition=transition,
            start_mean=as_shaped("start_mean", start_mean, (n,)),
            start_covariance=as_covariances("start_covariance", start_covariance),
            dynamics=as_per_mode("dynamics", dynamics, k, (n, n)),
            process_noise=noise("process_noise", process_noise, n),
            observation=as_per_mode("observation", observation, k, (p, n)),
            observation_noise=noise("observation_noise", observation_noise, p),
            drift=as_per_mode("drift", np.zeros(n) if drift is None else drift, k, (n,)),
            offset=as_per_mode("offset", np.zeros(p) if offset is None else offset, k, (p,)),
        )
        vars(self)["_parameters"] = self._packed()

    @property
    def n_modes(self) -> int:
        """The number of modes, K."""
        return len(self.initial)

    def log_likelihood(self, y: ArrayLike, *, method: str = "gpb2", burn: int = 0) -> float:
        """The `log_likelihood` that `filter` gives, without keeping the estimates."""
        return _total(run_filter(self._parameters, self._rows(y), method).log_densities, burn)

    def filter(self, y: ArrayLike, *, method: str = "gpb2", burn: int = 0) -> Estimates:
        """Estimate each row's mode and state from the rows up to it.

        Parameters
        ----------
        y : (rows, p), or (rows,) if p is 1
            NaN or None marks a missing entry.
        method : {"gpb2", "imm"}
            GPB2 (Kim's filter) takes K² Kalman steps a row; IMM takes K and is rougher.
        burn
            How many of the first rows to leave out of the log-likelihood. They are still filtered.
        """
        run = run_filter(self._parameters, self._rows(y), method, keep_summary=True)
        return Estimates(_total(run.log_densities, burn), run.log_densities, *run.summary, method)

    def smooth(self, y: ArrayLike, *, method: str = "gpb2", burn: int = 0) -> Estimates:
        """Estimate each row's mode and state from all rows: Kim's smoother, run after `filter`.

        If that diverges, as it can with little process noise, the states come from a stable
        smoother of the merged estimates, and the result's `method` is "merged".
        """
        log_densities, summary, smoother = run_smoother(self._parameters, self._rows(y), method)
        return Estimates(_total(log_densities, burn), log_densities, *summary, smoother)

    def forecast(self, y: ArrayLike, steps: int, *, method: str = "gpb2") -> Forecast:
        """The modes, states and observations of the `steps` rows that follow `y`."""
        progress = run_filter(self._parameters, self._rows(y), method).progress
        return run_forecast(self._parameters, progress, steps)

    def sample(self, n: int, *, rng: int | np.random.Generator | None = None) -> Sample:
        """Simulate `n` rows, as ``(observations, states, modes)``. `rng` is a seed or Generator."""
        return run_sampler(self._parameters, n, rng)

    def _rows(self, y: ArrayLike) -> Floats:
        return as_rows("y", y, self.offset.shape[1])

    def _packed(self) -> Parameters:
        with np.errstate(divide="ignore"):
            log_initial, log_transition = np.log(self.initial), np.log(self.transition)
        start = (np.array([x] * self.n_modes) for x in (self.start_mean, self.start_covariance))
        parameters = Parameters(
            Mixture(log_initial, *start),
            log_transition,
            Maps(self.dynamics.copy(), self.drift.copy(), self.process_noise.copy()),
            Maps(self.observation.copy(), self.offset.copy(), self.observation_noise.copy()),
        )
        return with_twin(parameters)


def _total(log_densities: Floats, burn: int) -> float:
    burn = as_count("burn", burn, 0)
    if burn and burn >= len(log_densities):
        raise ValueError(f"burn is {burn}, but y has {len(log_densities)} rows; burn fewer")
    return float(log_densities[burn:].sum())
