"""The same initial distribution for every sequence."""

from markovia import simplex
from markovia.checks import Floats
from markovia.components.probabilities import Probabilities
from markovia.initial.component import InitialComponent
from markovia.sequences import Sequences


class ConstantInitial(Probabilities, InitialComponent):
    """π, with shape (K,). Its statistics are the expected starts in each state."""

    _varies = False

    def _log_starts(self, firsts: Sequences) -> Floats:
        return simplex.log(self.values)[None]

    def _statistics(self, posteriors: Floats, firsts: Sequences) -> Floats:
        return posteriors.sum(0)
