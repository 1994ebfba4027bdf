"""Transitions whose log odds are linear in the covariates."""

from markovia.transitions.logit.transition import LogitTransition

__all__ = ["LogitTransition"]
