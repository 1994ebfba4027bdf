"""What a stream has learnt so far, and the file that keeps it between runs."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from markovia.checks import Floats
from markovia.cli import output
from markovia.emissions import SwitchingMean
from markovia.model import HMM
from markovia.storage import to_document
from markovia.streaming import OnlineFilter
from markovia.streaming.checkpoint import from_checkpoint, to_checkpoint

_FORMAT, _VERSION = "markovia stream state", 1


@dataclass
class Beliefs:
    """A filter for each sequence, and what it takes to read further rows in the same way."""

    model: HMM
    filters: dict[tuple[str, ...], OnlineFilter] = field(default_factory=dict)
    ids: list[str] = field(default_factory=list)  # the columns whose values are the filters' keys
    header: list[str | None] = field(default_factory=list)
    block: int = 1  # the number of the latest group of rows between blank lines
    is_after_a_row: bool = False

    @classmethod
    def load(cls, path: Path, model: HMM) -> Self:
        """Those in the file, or fresh ones if there is no such file yet."""
        fresh = cls(model)
        if not path.exists():
            return fresh
        try:
            document = json.loads(path.read_bytes())
            if (document["format"], document["version"]) != (_FORMAT, _VERSION):
                raise ValueError("another format")
            if document["model"] == fresh._fingerprint:
                sequences = document["sequences"]
                return cls(
                    model,
                    {tuple(own["key"]): from_checkpoint(fresh.chain, own) for own in sequences},
                    [*document["ids"]],
                    [*document["header"]],
                    int(document["block"]),
                    bool(document["is_after_a_row"]),
                )
        except (ValueError, KeyError, TypeError, RecursionError):
            problem = "is damaged, or is no file that this version's --state wrote"
        else:
            problem = "holds the beliefs of another model"
        raise ValueError(f"{path} {problem}; to start afresh, give --state another name")

    def save(self, path: Path) -> None:
        """Replace the file, whole or not at all."""
        document = {
            "format": _FORMAT,
            "version": _VERSION,
            "model": self._fingerprint,
            "ids": self.ids,
            "header": self.header,
            "block": self.block,
            "is_after_a_row": self.is_after_a_row,
            "sequences": [{"key": key, **to_checkpoint(own)} for key, own in self.filters.items()],
        }
        output.write_json(document, path)

    @cached_property
    def chain(self) -> HMM:
        """What the filters run on: a switching mean streams only as its larger chain."""
        return (
            self.model.expanded() if isinstance(self.model.emission, SwitchingMean) else self.model
        )

    def of_states(self, probabilities: Floats) -> Floats:
        """From (rows, the chain's states) to (rows, the model's states)."""
        if self.chain is self.model:
            return probabilities
        order = [*map(self.chain.group_names.index, self.model.states)]
        return self.chain.by_group(probabilities)[:, order]

    @cached_property
    def _fingerprint(self) -> str:
        """Of the model's contents, without the version of its file's format."""
        contents = to_document(self.model) | {"version": None}
        return hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()
