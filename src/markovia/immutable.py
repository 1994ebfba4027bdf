"""A base for objects that never change once built."""

from typing import Any, NoReturn, Self

import numpy as np


class Immutable:
    """Attributes cannot be assigned and arrays are read-only, after pickling too.

    A subclass may keep one derived value in `_memo`, which copies and pickles leave behind.
    """

    _memo: Any = None

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(_frozen(attributes))

    def _with(self, **changes: Any) -> Self:
        """A copy with some attributes changed, unchecked: for values that markovia computed."""
        copy = object.__new__(type(self))
        object.__setattr__(copy, "__dict__", {**self.__dict__, "_memo": None, **_frozen(changes)})
        return copy

    def __setattr__(self, name: str, value: Any) -> None:
        if type(self).__module__.startswith("markovia."):
            self.__delattr__(name)
        super().__setattr__(name, value)  # a user's subclass may keep attributes of its own

    def __delattr__(self, name: str) -> NoReturn:
        kind = type(self).__name__
        raise AttributeError(f"{kind} is immutable; build a new one to change {name}")

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_memo": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)


def _frozen(attributes: dict[str, Any]) -> dict[str, Any]:
    for value in attributes.values():
        if type(value) is np.ndarray:
            value.setflags(write=False)
    return attributes
