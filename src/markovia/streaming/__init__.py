"""Algorithms for rows that arrive one after another."""

from markovia.streaming.filter import OnlineFilter
from markovia.streaming.learner import OnlineLearner
from markovia.streaming.viterbi import OnlineViterbi

__all__ = ["OnlineFilter", "OnlineLearner", "OnlineViterbi"]
