"""The options that say how to read a file. A saved model keeps them."""

import codecs
import json
from collections.abc import Callable
from dataclasses import dataclass

NO_SEPARATOR = "\x1f"  # ASCII's unit separator, which no text holds
SEPARATORS = {
    "tab": "\t",
    "semicolon": ";",
    "bar": "|",
    "comma": ",",
    "space": " ",
    "none": NO_SEPARATOR,
}
DECIMAL_MARKS = {"point": ".", "comma": ","}
DATE_ORDERS = ("day-first", "month-first", "year-first")


@dataclass(frozen=True)
class Reading:
    """The options, under their names on the command line, and where remarks go.

    Attributes
    ----------
    header : int or None
        The line that holds the names of the columns, or 0 if none does.
    join : bool
        Whether several files continue each other.
    remembered : set of str
        The options that came with a model. They may have been meant for another file, so they are
        ignored if this one cannot be read with them.
    """

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: int | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    join: bool = False
    remembered: frozenset[str] = frozenset()
    note: Callable[[str], None] = lambda remark: None

    @property
    def given(self) -> dict[str, object]:
        """The options that have been set."""
        values = {name: getattr(self, name) for name in OPTIONS}
        return {name: value for name, value in values.items() if value != getattr(Reading, name)}

    def insists_on(self, name: str) -> bool:
        """Whether an option was given on the command line, rather than saved with a model."""
        return getattr(self, name) is not None and name not in self.remembered


def check_option(name: str, value: object, label: str) -> None:
    """Refuse a value that an option cannot have. The error calls the option `label`."""
    is_valid, expected = OPTIONS[name]
    if not is_valid(value):
        raise ValueError(f"{label} is {json.dumps(value):.60}; give {expected}")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _are_texts(value: object) -> bool:
    return isinstance(value, list | tuple) and all(map(_is_text, value))


def _is_encoding(value: object) -> bool:
    try:
        return isinstance(value, str) and bool(codecs.lookup(value) and "a".encode(value))
    except (LookupError, ValueError):
        return False


def _is_separator(value: object) -> bool:
    is_sign = isinstance(value, str) and len(value) == 1 and value not in '"\r\n'
    return is_sign or value in [*SEPARATORS]


OPTIONS: dict[str, tuple[Callable[[object], bool], str]] = {
    "sheet": (_is_text, "the name of a sheet"),
    "encoding": (_is_encoding, "the name of an encoding, such as cp1252"),
    "separator": (_is_separator, f"one character, or one of {', '.join(SEPARATORS)}"),
    "header": (lambda value: type(value) is int and 0 <= value < 2**32, "a line's number, or 0"),
    "decimal": (lambda value: value in [*DECIMAL_MARKS], " or ".join(DECIMAL_MARKS)),
    "dates": (lambda value: value in DATE_ORDERS, f"one of {', '.join(DATE_ORDERS)}"),
    "missing": (_are_texts, "a list of texts"),
    "join": (lambda value: isinstance(value, bool), "true or false"),
}
