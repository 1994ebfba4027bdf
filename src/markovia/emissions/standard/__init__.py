"""The standard distributions, one to a file. `formulas` says what a new one has to bring."""

from markovia.emissions.standard.beta import Beta
from markovia.emissions.standard.binomial import Bernoulli, Binomial
from markovia.emissions.standard.exponential import Exponential
from markovia.emissions.standard.gamma import Gamma
from markovia.emissions.standard.log_normal import LogNormal
from markovia.emissions.standard.multinomial import Multinomial
from markovia.emissions.standard.multivariate_t import MultivariateT
from markovia.emissions.standard.negative_binomial import NegativeBinomial
from markovia.emissions.standard.poisson import Poisson
from markovia.emissions.standard.student_t import StudentT
from markovia.emissions.standard.von_mises import VonMises
from markovia.emissions.standard.weibull import Weibull

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Exponential",
    "Gamma",
    "LogNormal",
    "Multinomial",
    "MultivariateT",
    "NegativeBinomial",
    "Poisson",
    "StudentT",
    "VonMises",
    "Weibull",
]
