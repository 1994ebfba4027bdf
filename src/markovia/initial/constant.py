"""The same initial distribution for every sequence."""

from markovia.components.probabilities import Probabilities


class ConstantInitial(Probabilities):
    """π, with shape (K,). Its statistics are the expected starts in each state."""
