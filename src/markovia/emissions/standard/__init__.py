"""The standard distributions, one to a file."""

from markovia.emissions.standard.binomial import Bernoulli, Binomial
from markovia.emissions.standard.gamma import Gamma
from markovia.emissions.standard.poisson import Poisson
from markovia.emissions.standard.von_mises import VonMises

__all__ = ["Bernoulli", "Binomial", "Gamma", "Poisson", "VonMises"]
