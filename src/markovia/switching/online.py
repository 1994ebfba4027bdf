"""Filtering as rows arrive."""

from numpy.typing import ArrayLike

from markovia.checks import Floats, check_choice
from markovia.switching.filtering import METHODS, Progress, run_filter
from markovia.switching.forecasting import run_forecast
from markovia.switching.inputs import as_row, as_rows
from markovia.switching.results import Belief, Estimates, Forecast
from markovia.switching.system import JumpLinearSystem


class OnlineFilter:
    """`JumpLinearSystem.filter` in constant memory, a row or a block of rows at a time.

    A call that raises an error leaves the filter as it was.

    Parameters
    ----------
    system
    method : {"gpb2", "imm"}

    Attributes
    ----------
    log_likelihood
        Of all the rows so far.
    """

    def __init__(self, system: JumpLinearSystem, *, method: str = "gpb2") -> None:
        if not isinstance(system, JumpLinearSystem):
            raise ValueError(f"system is a {type(system).__name__}; give a JumpLinearSystem")
        check_choice("method", method, METHODS)
        self.log_likelihood = 0.0
        self._parameters = system._parameters
        self._width = system.offset.shape[1]
        self._method = method
        self._progress: Progress = ()

    def update(self, observation: ArrayLike | None) -> Belief:
        """Take in one row: (p,), a number if p is 1, or None for a row that is missing."""
        new = self._advance("observation", as_row("observation", observation, self._width))
        return Belief(new.mode_probabilities[0], new.means[0], new.covariances[0])

    def extend(self, rows: ArrayLike) -> Estimates:
        """Take in several rows. The result covers just these, given all that came before."""
        return self._advance("rows", as_rows("rows", rows, self._width))

    def forecast(self, steps: int) -> Forecast:
        """The next `steps` rows, given all so far."""
        return run_forecast(self._parameters, self._progress, steps)

    def _advance(self, name: str, y: Floats) -> Estimates:
        task = self._parameters, y, self._method
        run = run_filter(*task, progress=self._progress, keep_summary=True, name=name)
        total = float(run.log_densities.sum())
        self._progress = run.progress
        self.log_likelihood += total
        return Estimates(total, run.log_densities, *run.summary, self._method)
