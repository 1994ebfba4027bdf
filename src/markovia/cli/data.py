"""A saved model, and the data in the form that it takes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

import markovia as mk
from markovia.cli.rows import Rows, as_number, gather
from markovia.cli.source import Source, check_order
from markovia.cli.terminal import note
from markovia.files.table import Table


def open_model(options: Mapping[str, Any]) -> tuple[mk.HMM, Source]:
    """The model, and the file ordered as it was for the fit, unless the options say otherwise."""
    path = Path(options["model"])
    if path.suffix.lower() != ".json" and str(options.get("file")).lower().endswith(".json"):
        raise ValueError(f"the model comes before the data; swap {path} and {options['file']}")
    model = mk.load(path)
    layout = json.loads(path.read_text("utf-8-sig")).get("layout", {}) if path.is_file() else {}
    if options.get("time") is not None:
        layout.pop("step", None)
    kept = {name: v for name, v in layout.items() if options.get(name, "") in (None, (), [])}
    return model, replace(Source.of({**options, **kept}), inherited=frozenset(kept))


def load(options: Mapping[str, Any]) -> tuple[mk.HMM, Source, Rows]:
    """A saved model, and a file's rows in the form that it takes."""
    model, source = open_model(options)
    names = options["observed"] or [*map(str, model.columns or ())]
    table = source.read([*names, *map(str, model.covariates)])
    source = source.suited_to(table)
    if not names or table.is_fasta:
        names = source.spare(table, map(str, model.covariates))
    elif not options["observed"] and (absent := [n for n in names if not table.has(n)]):
        raise ValueError(
            f"the model takes a column {absent[0]!r}, but {table.source} has {table.listing}; "
            "name the one to use with --observed"
        )
    columns = observed_by(model, table, names)
    for column in columns:
        if not column.count():
            note(f"column {column.name!r} has no values")
    check_order(source, table)
    return model, source, gather(source, table, columns, model.covariates)


def takes_words(emission: Any) -> bool:
    """Whether an emission's values are text."""
    return any(isinstance(symbol, str) for symbol in getattr(emission, "symbols", None) or ())


def observed_by(model: mk.HMM, table: Table, names: Sequence[str]) -> list[pl.Series]:
    """These columns under the model's names, as words where it has words and else as numbers."""
    own = model.columns or names
    if len(own) != len(names):
        expected = ", ".join(map(repr, own))
        raise ValueError(f"the model takes {expected}; give --observed once for each")
    parts = getattr(model.emission, "parts", {})
    columns = []
    for position, (name, title) in enumerate(zip(names, own, strict=True)):
        part = parts.get(title, parts.get(position, model.emission))
        column = table.words(name) if takes_words(part) else table.numbers(name)
        columns.append(column.alias(str(title)))
    return columns


def held_at(model: mk.HMM, pairs: Iterable[str] | None) -> dict[str, float] | None:
    """The covariates that `--covariate NAME=VALUE` gives, which must be those of the model."""
    held = {}
    for pair in pairs or ():
        name, _, value = pair.rpartition("=")
        if name not in model.covariates or isinstance(number := as_number(value), str):
            known = ", ".join(map(repr, model.covariates)) or "it has none"
            raise ValueError(
                f"--covariate is {pair!r}; give NAME=NUMBER for a covariate of the model ({known})"
            )
        held[name] = number
    for needed in model.covariates:
        if needed not in held:
            raise ValueError(f"the model depends on {needed!r}; add --covariate {needed}=NUMBER")
    return held or None
