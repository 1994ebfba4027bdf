"""Everything that goes to standard error: notes and errors."""

import io
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from markovia.errors import FitWarning

# The library's messages name its arguments; here they are options.
_WORDING = {
    r"\bn_states\b": "--states",
    r"\bmax_states\b": "--max-states",
    r"\b(raise|make) draws": r"\1 --draws",
    r"(ask for fewer) draws, and raise thin": r"\1 --draws",
    r"\bknown_states\b": "--known-states",
    r"raise max_iter or tol": "raise --max-iter",
    r"mk\.ZeroInflated(\.family\(.*\))?": "a zero-inflated-NAME family",
    r"mk\.Categorical": "the categorical family",
    r"fit mk\.Binomial\.family.*": "add --trials N",
    r"(?<=Regression needs covariates; ).*": "name them with --regressor COL",
    r"; use the forecast's probability instead": "",
    r"give the formula to mk\.Clusters as its membership": "give the formula to --membership",
    r"^(initial|final)(=True)? (?=does|has|is|needs)": r"--\1 ",
    r"fit with transition=mk\.ContinuousTransition\.family\(\), or give a step": (
        "add --continuous, or --step"
    ),
    r"list them in mk\.Observed\.family.*": "leave out --states, or add --censored",
    r"give the transition one, such as": "fit with a --unit, such as",
    r"^switching\b": "--switching",
    r"use mk\.Regression": "use the family regression",
    r"^step is": "--step is",
    r"separate sequences with by": "separate sequences with --by",
    r"a pseudocount": "--pseudocount 0.1",
    r"declare it or use None for a missing value": "fit again, or name it with --missing",
    r"written by mk\.save": "written by 'markovia fit --output'",
}
_said = set[str]()  # a stream would repeat its notes with every row


def note(remark: str) -> None:
    """Tell the user something that is no part of the result, once."""
    if remark not in _said:
        _said.add(remark)
        _say("note", "yellow", remark)


def fail(problem: str) -> None:
    """Tell the user why there is no result."""
    _say("error", "bold red", problem)


def printable(text: str) -> str:
    """Text from a file, without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


@contextmanager
def capturing_warnings() -> Iterator[None]:
    """Turn warnings into notes, and write standard output as UTF-8."""
    _said.clear()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with warnings.catch_warnings():
        warnings.simplefilter("default", FitWarning)
        warnings.showwarning = lambda message, *_, **__: note(str(message))
        yield


def _say(label: str, style: str, message: str) -> None:
    for argument, option in _WORDING.items():
        message = re.sub(argument, option, message)
    line = Text.assemble((f"{label}:", style), " ", printable(" ".join(message.splitlines())))
    Console(stderr=True, soft_wrap=True).print(line)
