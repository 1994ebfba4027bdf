"""Normal rows whose mean is linear in covariates, or in the rows before them."""

from markovia.emissions.regression.autoregressive import Autoregressive
from markovia.emissions.regression.family import Regression

__all__ = ["Autoregressive", "Regression"]
