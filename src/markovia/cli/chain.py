"""The options that say how the chain moves: by rows, in continuous time, or with stays."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import markovia as mk
from markovia.cli import known
from markovia.cli.families import Choice

_TABLE = "table"


def is_continuous(given: Mapping[str, Any]) -> bool:
    """Whether any of the options asks for continuous time."""
    return any(map(given.get, ["continuous", "exact", "unit"]))


def transition(
    given: Mapping[str, Any],
    columns: list[str],
    formula: str | None,
    states: Sequence[Hashable],
) -> mk.Family | None:
    """The family of the transition. It may follow plain `columns` or a formula."""
    if columns and formula:
        raise ValueError("--transition names its own covariates; leave out --covariate")
    if given.get("durations") or given.get("longest"):
        if columns or formula or is_continuous(given):
            raise ValueError(
                "--durations goes neither with covariates on the moves nor with continuous time; "
                "leave one out"
            )
        return _semi_markov(given.get("durations") or _TABLE, given.get("longest"))
    if is_continuous(given):
        formula = "~ " + " + ".join(f"`{name}`" for name in columns) if columns else formula
        listed = _listed(given.get("exact"))
        exact = "all" if listed == ["all"] else [_state("exact", own, states) for own in listed]
        return mk.ContinuousTransition.family(formula, exact=exact, unit=given.get("unit"))
    if formula:
        return mk.LogitTransition.family(formula)
    return mk.LogitTransition.family(covariates=columns) if columns else None


def topology(given: Mapping[str, Any], states: Sequence[Hashable]) -> np.ndarray | str | None:
    """The allowed moves. Staying is always among them."""
    if not given.get("moves"):
        return "left-right" if given.get("left_right") else None
    if given.get("left_right"):
        raise ValueError("--left-right says what the moves are; leave it or --moves out")
    allowed = np.eye(len(states), dtype=bool)
    for move in _listed(given["moves"]):
        if len(ends := move.split(":")) != 2:
            raise ValueError(f"--moves has {move!r:.40}; give pairs FROM:TO, as in 0:1,1:0,1:2")
        start, end = (states.index(_state("moves", text, states)) for text in ends)
        allowed[start, end] = True
    return allowed


def _semi_markov(durations: str, longest: int | None) -> mk.Family:
    if durations == _TABLE:
        return mk.SemiMarkov.family(durations=mk.Categorical, longest=longest)
    if longest:
        raise ValueError("--longest is the size of a table; give it with --durations table")
    return mk.SemiMarkov.family(durations=Choice.of(durations).family({}))


def _listed(texts: Iterable[str] | None) -> list[str]:
    return [piece.strip() for text in texts or () for piece in text.split(",")]


def _state(option: str, text: str, states: Sequence[Hashable]) -> Hashable:
    if not states:
        raise ValueError(f"--{option} names states, so it takes one number of --states; give that")
    if (name := known.meaning(text, known.spellings(states))) is None:
        raise ValueError(f"--{option} has {text!r:.40}; the states are {list(states)!r:.200}")
    return name
