"""Markov jump linear systems: Kalman filtering when a hidden Markov chain picks the dynamics."""

from markovia.switching.constraints import Covariance, Positive, Probabilities, Stationary
from markovia.switching.fitting import Fit, fit
from markovia.switching.online import OnlineFilter
from markovia.switching.results import Belief, Estimates, Forecast, Sample
from markovia.switching.system import JumpLinearSystem

__all__ = [
    "Belief",
    "Covariance",
    "Estimates",
    "Fit",
    "Forecast",
    "JumpLinearSystem",
    "OnlineFilter",
    "Positive",
    "Probabilities",
    "Sample",
    "Stationary",
    "fit",
]
