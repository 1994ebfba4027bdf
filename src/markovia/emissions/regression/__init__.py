"""Rows whose distribution depends on covariates, or on the rows before them."""

from markovia.emissions.regression.autoregressive import Autoregressive, VectorAutoregressive
from markovia.emissions.regression.family import Regression
from markovia.emissions.regression.switching_mean import SwitchingMean
from markovia.emissions.regression.symbols import ConditionalCategorical
from markovia.emissions.regression.vector import VectorRegression

__all__ = [
    "Autoregressive",
    "ConditionalCategorical",
    "Regression",
    "SwitchingMean",
    "VectorAutoregressive",
    "VectorRegression",
]
