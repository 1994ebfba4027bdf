"""A saved model, and the data in the form that it takes."""

import json
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import markovia as mk
from markovia.cli import covariates
from markovia.cli.rows import Column, Rows, gather
from markovia.cli.source import Source, check_order
from markovia.cli.tables.fasta import Letters
from markovia.cli.tables.names import numbered
from markovia.cli.tables.options import OPTIONS, check_option
from markovia.cli.terminal import note
from markovia.emissions import Tied
from markovia.streaming.intake import width_of


def open_model(options: Mapping[str, Any]) -> tuple[mk.HMM, Source]:
    """The model, and the files read as for the fit, unless the options say otherwise."""
    path, first = Path(options["model"]), options["files"][0]
    if path.suffix.lower() != ".json" and str(first).lower().endswith(".json"):
        raise ValueError(f"the model comes before the data; swap {path} and {first}")
    model = mk.load(path)
    layout = model.layout or {}
    _check_reading(path, layout.get("reading", {}))
    source = Source.of(options, layout)
    if not is_continuous(model):
        return model, source
    return model, source.in_continuous_time(model.transition.unit)


def is_continuous(model: mk.HMM) -> bool:
    """Whether the model reads the time of each row."""
    return isinstance(model.transition, mk.ContinuousTransition)


def load(
    options: Mapping[str, Any], others: Sequence[str | None] = ()
) -> tuple[mk.HMM, Source, Rows]:
    """A saved model, and the files' rows in the form that it takes. `others` are read too."""
    model, source = open_model(options)
    taken = [*map(str, model.covariates), *filter(None, others)]
    names = options["observed"] or [*map(str, model.columns or ())]
    source, table = source.read([*(names or _unnamed(model)), *taken])
    if not names or isinstance(table, Letters):
        names = source.spare(table, taken)
    elif options["observed"]:
        names = source.expand(table, names, taken)
    elif absent := [name for name in names if not table.has(name)]:
        raise ValueError(
            f"the model takes a column {absent[0]!r}, but {table.source} has {table.listing}; "
            "name the one to use with --observed"
        )
    columns = observed_by(model, names)
    has_words = all(c.has_words for c in columns)
    tags = isinstance(model.emission, mk.Words)
    source, table = source.in_sentences(table, has_words=has_words, tags=tags)
    check_order(source, table)
    rows = gather(source, table, columns, covariates.read(table, covariates.of_model(model)))
    for name in rows.unfilled:
        note(f"column {name!r} has no values")
    return model, source, rows


def takes_words(emission: mk.Emission) -> bool:
    """Whether an emission's values are text."""
    symbols = getattr(_untied(emission), "symbols", None)
    return any(isinstance(symbol, str) for symbol in symbols or ())


def observed_by(model: mk.HMM, names: Sequence[str]) -> list[Column]:
    """These columns under the model's names, as words where it has words and else as numbers."""
    own = model.columns or names
    if len(own) != len(names):
        expected = ", ".join(map(repr, own))
        raise ValueError(f"the model takes {expected}; give --observed once for each")
    if not names:
        raise ValueError("no column is left for the model; name one with --observed")
    return [
        Column(name, str(title), takes_words(part))
        for name, title, part in zip(names, own, emissions_of(model, own), strict=True)
    ]


def emissions_of(model: mk.HMM, titles: Sequence[Hashable]) -> list[mk.Emission]:
    """For each of the model's columns, the part that it has to itself, or else the whole."""
    whole = _untied(model.emission)
    parts = getattr(whole, "parts", {})
    return [_untied(parts.get(title, parts.get(n, whole))) for n, title in enumerate(titles)]


def _untied(emission: mk.Emission) -> mk.Emission:
    return emission.emission if isinstance(emission, Tied) else emission


def _unnamed(model: mk.HMM) -> list[str]:
    """For a model of several unnamed columns, "column2": then a lone line is read as one row."""
    is_plain = not model.covariates and not getattr(model.emission, "_n_covariates", 0)
    is_homogeneous = isinstance(model.transition, np.ndarray)
    return [numbered(1)] if is_plain and is_homogeneous and width_of(model, None) > 1 else []


def _check_reading(path: Path, reading: object) -> None:
    """Refuse saved reading options that the command line would not have accepted."""
    if not isinstance(reading, dict):
        raise ValueError(f"{path}: layout.reading is {json.dumps(reading):.60}; give an object")
    for name, value in reading.items():
        if name not in OPTIONS:
            remedy = f"upgrade markovia, or keep to {', '.join(OPTIONS)}"
            raise ValueError(f"{path}: layout.reading has the unknown key {name!r:.60}; {remedy}")
        check_option(name, value, f"{path}: layout.reading.{name}")
