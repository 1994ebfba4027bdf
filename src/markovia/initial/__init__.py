"""The distribution of a sequence's first state: one kind a file."""

from markovia.initial.constant import ConstantInitial

__all__ = ["ConstantInitial"]
