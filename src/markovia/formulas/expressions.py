"""The arithmetic inside a term, as a tree that can hold only columns and listed functions."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.sequences import Sequences
from markovia.sequences.covariates import Text

FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "I": np.positive,
    "abs": np.abs,
    "ceiling": np.ceil,
    "cos": np.cos,
    "exp": np.exp,
    "floor": np.floor,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "round": np.rint,
    "sign": np.sign,
    "sin": np.sin,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
    "pmax": np.maximum,
    "pmin": np.minimum,
    "ifelse": np.where,
}
STANDARDISING = ("center", "scale")
# By the names that Python's parser gives them.
OPERATORS: dict[str, Callable[..., np.ndarray]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "FloorDiv": np.floor_divide,
    "Mod": np.mod,
    "Pow": np.power,
    "UAdd": np.positive,
    "USub": np.negative,
    "Eq": np.equal,
    "NotEq": np.not_equal,
    "Lt": np.less,
    "LtE": np.less_equal,
    "Gt": np.greater,
    "GtE": np.greater_equal,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Not": np.logical_not,
}
_CALLS = FUNCTIONS | OPERATORS

# For each center() and scale(), by its text: what it subtracts, and what it then divides by.
Standards = dict[str, tuple[float, float]]


class Expression(NamedTuple):
    """A "column" or a "constant", which has a `value`; or a function of some `arguments`."""

    function: str
    text: str
    arguments: tuple["Expression", ...] = ()
    value: str | float = 0.0

    def parts(self) -> Iterator["Expression"]:
        """All expressions inside it, each after its arguments, and then itself."""
        for argument in self.arguments:
            yield from argument.parts()
        yield self

    def evaluate(self, data: Sequences, standards: Standards) -> Floats | Text:
        """A finite number or a level for each row."""
        with np.errstate(all="ignore"):
            values = self._value(data, standards)
        if isinstance(values, Text) or self.function == "column":
            return values
        if not (is_finite := np.isfinite(values)).all():
            row = int(is_finite.argmin())
            place = data.place(row, name_sequence=len(data) > 1)
            raise ValueError(
                f"{self.text} is {values[row]} at {place}; change the formula or that row"
            )
        return values

    def numbers(self, data: Sequences, standards: Standards) -> Floats:
        """A finite number for each row."""
        return self._not_text(self.evaluate(data, standards))

    def learn(self, data: Sequences, standards: Standards) -> None:
        """Add its own `standards`, and check that the levels which it names exist."""
        for part in self.parts():
            if part.function in STANDARDISING:
                values = data.typical(part.arguments[0].numbers(data, standards))
                is_scaled = part.function == "scale" and np.ptp(values) > 0
                standards[part.text] = values.mean(), values.std(ddof=1) if is_scaled else 1.0
            elif part.function in ("Eq", "NotEq"):
                sides = [argument.evaluate(data, standards) for argument in part.arguments]
                first, second = (set(getattr(side, "levels", ())) for side in sides)
                if first and second and not first & second:
                    raise ValueError(f"the sides of {part.text} share no level; check the spelling")

    def _value(self, data: Sequences, standards: Standards) -> Floats | Text:
        if self.function == "column":
            return data.covariate(self.value)
        if self.function == "constant":
            if isinstance(self.value, str):
                return Text(np.zeros(len(data.values), np.int64), (self.value,))
            return np.full(len(data.values), self.value)
        values = [argument._value(data, standards) for argument in self.arguments]
        numbers: list[np.ndarray]
        if self.function in ("Eq", "NotEq") and any(isinstance(value, Text) for value in values):
            first, second = map(Text.of, values)
            numbers = [first.codes, second.places_in({v: n for n, v in enumerate(first.levels)})]
        else:
            numbers = [*map(Expression._not_text, self.arguments, values)]
        if self.function in STANDARDISING:
            centre, scale = standards[self.text]
            return (numbers[0] - centre) / scale
        return np.asarray(_CALLS[self.function](*numbers), np.float64)

    def _not_text(self, values: Floats | Text) -> Floats:
        if isinstance(values, Text):
            example = values.levels[values.codes[0]]
            raise ValueError(
                f"the formula needs numbers for {self.text}, which is text, such as {example!r}; "
                "convert it to numbers"
            )
        return values
