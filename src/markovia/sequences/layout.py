"""How the rows of a table formed sequences for a fit, which a model applies to later tables."""

import numbers
from collections.abc import Mapping
from typing import Any

from markovia.checks import as_list
from markovia.sequences.steps import as_duration

Layout = Mapping[str, Any]  # in JSON's types: "by", "time", "step" and the command line's "reading"
_ABBREVIATIONS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


def layout_of(by: object, time: object, step: object) -> Layout | None:
    """From the arguments of `Sequences.from_frame`. Only columns named by text can be kept."""
    names = as_list(by) or []
    if not all(isinstance(name, str) for name in names) or not isinstance(time, str | None):
        return None
    if (duration := as_duration(step)) is not None and not isinstance(step, str):
        count, unit = str(duration).split(maxsplit=1)
        step = count + _ABBREVIATIONS.get(unit, unit)
    layout = {"by": names, "time": time, "step": step and str(step)}
    return {name: value for name, value in layout.items() if value} or None


def checked_layout(layout: object) -> Layout | None:
    """Check a layout that was read from a model's file."""
    if layout is None:
        return None
    if not isinstance(layout, dict):
        raise ValueError(f"layout is {layout!r:.40}; give an object")
    for name in layout.keys() & {"by", "time", "step"}:
        value = layout[name]
        are_names = isinstance(value, list) and all(isinstance(entry, str) for entry in value)
        is_valid = isinstance(value, numbers.Real) if name == "step" else are_names
        if not (is_valid or isinstance(value, str | None)):
            wanted = "text or a number" if name == "step" else "a column's name, or a list of them"
            raise ValueError(f"layout.{name} is {value!r:.40}; give {wanted}")
    return layout


def as_number(text: str) -> float | str:
    """The number that a text spells, or else the text."""
    try:
        return float(text)
    except ValueError:
        return text


def step_size(step: str | None) -> float | str | None:
    """A layout's step, as `Sequences.from_frame` takes it."""
    return None if step is None else as_number(step)
