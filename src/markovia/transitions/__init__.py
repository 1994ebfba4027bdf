"""Kinds of transition other than a constant matrix, and the long run of one."""

from markovia.transitions.logit import LogitFamily, LogitTransition

__all__ = ["LogitFamily", "LogitTransition"]
