"""How the chain moves from row to row: one kind a file."""

from markovia.transitions.base import Transition
from markovia.transitions.continuous import ContinuousTransition
from markovia.transitions.logit import LogitTransition
from markovia.transitions.semi_markov import SemiMarkov

__all__ = ["ContinuousTransition", "LogitTransition", "SemiMarkov", "Transition"]
