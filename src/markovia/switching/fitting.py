"""Maximum likelihood over whatever parameters the user builds a system from."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, as_count, as_numbers
from markovia.errors import FitWarning
from markovia.switching.constraints import Free
from markovia.switching.optimiser import maximise
from markovia.switching.system import JumpLinearSystem

Start = Mapping[str, ArrayLike | Free]


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted system.

    Attributes
    ----------
    model
        What `build` makes of `parameters`.
    parameters
        The fitted values, under the names and in the shapes of the start.
    log_likelihood
        Of `model`, by the filter and with the `burn` that were asked for.
    converged
        Whether the search ended with a slope near zero, unable to improve further.
    n_iter, n_parameters, n_rows
        Iterations taken, free numbers fitted, and rows past the burn with something observed.
    """

    model: JumpLinearSystem
    parameters: dict[str, Any]
    log_likelihood: float
    converged: bool
    n_iter: int
    n_parameters: int
    n_rows: int

    @property
    def aic(self) -> float:
        """Akaike's information criterion; lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion; lower is better."""
        return math.log(self.n_rows) * self.n_parameters - 2 * self.log_likelihood


def fit(
    y: ArrayLike,
    build: Callable[..., JumpLinearSystem],
    start: Start | Sequence[Start],
    *,
    method: str = "gpb2",
    burn: int = 0,
    max_iter: int = 1000,
) -> Fit:
    """Maximise a filter's log-likelihood over the arguments of `build`.

    Parameters
    ----------
    y : (rows, p), or (rows,) if p is 1
    build
        Makes a system from keyword arguments. It may raise ValueError to rule values out.
    start
        A dict of those arguments' starting values. Numbers and arrays are unconstrained; wrap them
        in `Positive`, `Probabilities`, `Covariance` or `Stationary` to constrain them. Given a list
        of dicts, each is tried, and the best of those that converge wins.
    method, burn
        As for `JumpLinearSystem.filter`.
    max_iter
        The most iterations of L-BFGS-B to spend on each start.

    Warns
    -----
    FitWarning
        If no start converges.
    """
    max_iter = as_count("max_iter", max_iter, 1)
    if not callable(build):
        raise ValueError(f"build is a {type(build).__name__}; give a function that makes a system")
    starts = list(start) if isinstance(start, Sequence) else [start]
    if not starts or not all(isinstance(each, Mapping) for each in starts):
        raise ValueError("start must be a dict of the arguments of build, or a list of such dicts")
    fits = [_fit_from(y, build, each, method, burn, max_iter) for each in starts]
    # A mode that collapses onto one observation scores without bound, but never converges.
    best = max(fits, key=lambda each: (each.converged, each.log_likelihood))
    if not best.converged:
        remedy = (
            "a variance may be collapsing to zero, or a parameter may need a constraint such as "
            "Positive; give the variance a floor in build, or try other starts"
        )
        if best.n_iter >= max_iter:
            remedy = f"raise max_iter from {max_iter}; if that does not help, {remedy}"
        warnings.warn(f"the fit did not converge: {remedy}", FitWarning, stacklevel=2)
    return best


def _fit_from(
    y: ArrayLike,
    build: Callable[..., JumpLinearSystem],
    start: Start,
    method: str,
    burn: int,
    max_iter: int,
) -> Fit:
    parts = {
        name: value if isinstance(value, Free) else Free(as_numbers(f"start[{name!r}]", value))
        for name, value in start.items()
    }
    sizes = [part.coordinates.size for part in parts.values()]
    if not sum(sizes):
        raise ValueError("start has nothing to fit; give it at least one number that can vary")

    def decode(point: Floats) -> dict[str, Any]:
        pieces = zip(parts.items(), np.split(point.copy(), np.cumsum(sizes)[:-1]), strict=True)
        values = {name: part.decode(piece) for (name, part), piece in pieces}
        return {name: value if value.ndim else float(value) for name, value in values.items()}

    # The start is scored unguarded, so that a mistake in it or in `build` is seen.
    point = np.concatenate([part.coordinates for part in parts.values()])
    model = build(**decode(point))
    if not isinstance(model, JumpLinearSystem):
        raise ValueError(f"build returned a {type(model).__name__}; return a JumpLinearSystem")
    rows = model._rows(y)
    model.log_likelihood(rows, method=method, burn=burn)
    n_rows = int((~np.isnan(rows[burn:])).any(1).sum())
    if not n_rows:
        raise ValueError("y has no observed value to score; give it some, or lower burn")

    def score(point: Floats) -> float:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                return build(**decode(point)).log_likelihood(rows, method=method, burn=burn)
            except (ValueError, ArithmeticError):
                return -math.inf

    point, value, n_iter, converged = maximise(score, point, max_iter)
    return Fit(build(**decode(point)), decode(point), value, converged, n_iter, len(point), n_rows)
