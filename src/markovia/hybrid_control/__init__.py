"""Optimal control of a single-stage hybrid system: how long to spend on each job in a queue.

The algorithms are reconstructions, after Cho, Cassandras and Pepyne (2001) and Zhang and
Cassandras (2002), made without the papers' text.
"""

from markovia.hybrid_control.costs import Costs, QuadraticCosts
from markovia.hybrid_control.schedule import Schedule, solve

__all__ = ["Costs", "QuadraticCosts", "Schedule", "solve"]
