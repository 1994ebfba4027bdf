"""Matplotlib figures of models and data, and a report that gathers them on one page.

Each figure takes `ax=` and returns it. These arguments mean the same wherever they appear:

model : HMM, Fit, Posterior or estimator
    A posterior stands for its mean, but smoothing and forecasts average over its draws.
data : one sequence, or Sequences, which are laid end to end
column : name or position, optional
    The observed column to draw; by default the first.
sequence : key, optional
    Draw only this sequence.
times : array, (rows,), optional
    Numbers, dates or labels for the horizontal axis, in the order of the caller's rows. By default,
    the index of pandas data, or else the rows' numbers.
covariate : name or position, optional
    The one that varies, over its range in the data; by default the first that matters.
at : dict, optional
    Values for other covariates. The rest stay at their medians or commonest levels, and random
    effects at zero.
level : float or None
    That of the confidence bands, which hold at each point separately. Only a `Fit` has them, and
    a `Posterior`, whose bands are credible intervals.
"""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "markovia.plot needs Matplotlib; run pip install matplotlib"
    ) from error

from markovia.plot.chains import traces
from markovia.plot.diagnostics import residuals, selection
from markovia.plot.effects import (
    initial_effect,
    parameter_effect,
    stationary_effect,
    transition_effect,
)
from markovia.plot.fan import forecast
from markovia.plot.graph import transitions
from markovia.plot.histogram import densities
from markovia.plot.lattice import trellis
from markovia.plot.page import report
from markovia.plot.panel import sequences
from markovia.plot.series import probabilities, states
from markovia.plot.shares import prevalence
from markovia.plot.stay_lengths import stays

__all__ = [
    "densities",
    "forecast",
    "initial_effect",
    "parameter_effect",
    "prevalence",
    "probabilities",
    "report",
    "residuals",
    "selection",
    "sequences",
    "states",
    "stationary_effect",
    "stays",
    "traces",
    "transition_effect",
    "transitions",
    "trellis",
]
