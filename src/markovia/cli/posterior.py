"""`markovia fit --posterior`: what it goes with, and the sampling."""

from collections.abc import Mapping
from typing import Any

import markovia as mk
from markovia.cli import terminal
from markovia.cli.rows import Rows

_OWN = ("draws", "chains", "max_states")  # options that are arguments of `mk.sample_posterior` too
_REFUSED = {
    "each": "it samples one model for all sequences",
    "stay": "give a --prior on the transition instead",
    "pseudocount": "give a --prior instead",
    "max_iter": "--draws sets the length of the chains",
}


def check(given: Mapping[str, Any]) -> None:
    """Refuse, before any work is done, an option that would have no effect."""
    if not given["posterior"]:
        for name in filter(given.get, [*_OWN, "save_draws"]):
            raise ValueError(f"{_option(name)} is about the posterior; add --posterior")
        return
    for name, reason in _REFUSED.items():
        if given[name] is not None and given[name] is not False:
            raise ValueError(f"--posterior does not go with {_option(name)}; {reason}")
    if given["max_states"] and given["states"]:
        raise ValueError("--max-states lets the data choose a number; leave it or --states out")


def sample(
    rows: Rows, n_states: Any, settings: Mapping[str, Any], given: Mapping[str, Any]
) -> mk.Posterior:
    """Draw under the `settings` of a fit, and say what is doubtful."""
    own = {name: given[name] for name in _OWN if given[name]}
    posterior = mk.sample_posterior(rows, n_states=n_states, **settings, **own)
    for note in posterior.notes:
        terminal.note(note)
    return posterior


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")
