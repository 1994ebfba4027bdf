"""`markovia fit --each`: a model of its own for each sequence."""

import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

import markovia as mk
from markovia.cli import output, summary
from markovia.cli.rows import ids_of, named
from markovia.cli.specification import Specification
from markovia.storage import to_document

_LONGEST_NAME = 60  # characters of an id that the name of its file keeps


def check_folder(folder: Path | None) -> None:
    """Refuse, before any work is done, a place where the models cannot be saved."""
    if folder is None:
        return
    is_file = folder.suffix.lower() in (".json", ".csv") or folder.exists()
    if output.is_standard_output(folder) or (is_file and not folder.is_dir()):
        raise ValueError(f"--each saves many models, so --output is a folder; {folder} is none")
    if not folder.resolve().parent.is_dir():
        raise ValueError(f"there is no folder {folder.parent} to write into; create it first")


def fit_each(
    specification: Specification,
    settings: Mapping[str, Any],
    *,
    folder: Path | None,
    coefficients: Path | None,
    as_json: bool,
    inputs: list[str | Path],
) -> None:
    """Fit, save, and print a line for each sequence that could be fitted."""
    source, rows, _ = specification
    if not (id_columns := ids_of(source, rows)):
        raise ValueError("--each needs several sequences; name the column of their ids with --by")
    rows = named(source, rows)
    paths = dict(zip(rows.keys, _paths(folder, id_columns), strict=True)) if folder else {}
    for path in filter(Path.exists, paths.values()):
        output.check(path, *inputs, suffix=".json")

    fits = mk.fit_each(rows, **settings)
    ids = [column.filter(pl.Series([key in fits for key in rows.keys])) for column in id_columns]
    figures = pl.DataFrame([*map(_figures, fits.values())], infer_schema_length=None)
    if folder:
        _save(fits, folder, paths, source.layout)
        figures = figures.with_columns(model=pl.Series([str(paths[key]) for key in fits]))
    if coefficients:
        tables = (_labelled(ids, number, own) for number, own in enumerate(fits.values()))
        output.write_rows(tables, coefficients, as_json and output.is_standard_output(coefficients))
    if not coefficients or not output.is_standard_output(coefficients):
        output.write_rows([output.beside(ids, figures.get_columns())], None, as_json)


def _figures(fit: mk.Fit) -> dict[str, Any]:
    return summary.as_document(fit, None) | {"notes": "; ".join(fit.notes) or None}


def _labelled(ids: list[pl.Series], number: int, fit: mk.Fit) -> pl.DataFrame:
    table = fit.coefficients()
    own = [column.new_from_index(number, len(table)) for column in ids]
    return output.beside(own, table.get_columns())


def _paths(folder: Path, ids: list[pl.Series]) -> list[Path]:
    """A file inside the folder for each id, whatever characters it has. No two are alike."""
    paths, taken = [], set[str]()
    for number, values in enumerate(pl.DataFrame(ids).rows(), 1):
        name = re.sub(r"[^\w-]|^-", "_", "_".join(values))[-_LONGEST_NAME:]
        if name.casefold() in taken:
            name = f"{name}.{number}"
        taken.add(name.casefold())
        paths.append(folder / f"{name}.json")
    return paths


def _save(
    fits: Mapping[Hashable, mk.Fit],
    folder: Path,
    paths: Mapping[Hashable, Path],
    layout: Mapping[str, Any],
) -> None:
    folder.mkdir(exist_ok=True)
    for key, fit in fits.items():
        output.write_json(to_document(fit.model._with(layout=layout)), paths[key])
