"""Models as versioned JSON."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from markovia.atomic import replacing
from markovia.checks import as_count, as_numbers
from markovia.components.public import PublicComponent
from markovia.emissions import BUILT_IN, Emission
from markovia.initial.logit import LogitInitial
from markovia.model import HMM
from markovia.sequences.layout import checked_layout
from markovia.transitions import ContinuousTransition, LogitTransition, SemiMarkov, Transition

FORMAT, VERSION = "markovia", 2  # version 1 lacks only keys that are optional


def save(model: HMM, path: str | os.PathLike[str]) -> None:
    """Write a model as JSON, exactly. If saving fails, the file at `path` stays as it was."""
    text = json.dumps(to_document(model), allow_nan=False)
    with replacing(path) as file:
        file.write(text + "\n")


def load(
    path: str | os.PathLike[str],
    *,
    emissions: Iterable[type[Emission]] = (),
    transitions: Iterable[type[Transition]] = (),
) -> HMM:
    """Read a saved model. Nothing that the file names is imported or run.

    Parameters
    ----------
    emissions, transitions : list of classes
        Your own subclasses of `Emission` and `Transition` that the model may use.
    """
    with Path(path).open(encoding="utf-8-sig") as file:
        try:
            text = file.read(4096)
            if not text.lstrip().startswith("{"):  # refused before a large data file is read
                raise ValueError("it does not start with '{'")
            document = json.loads(text + file.read())
            if document.pop("format", None) != FORMAT:
                raise ValueError(f'it lacks "format": "{FORMAT}"')
        except (ValueError, RecursionError) as error:
            problem = f"{path} is damaged or is not a model file ({error})"
            raise ValueError(f"{problem}; give a file written by mk.save") from None
    version = document.pop("version", None)
    if type(version) is int and version > VERSION:
        newest = f"this markovia reads up to version {VERSION}"
        raise ValueError(f"{path} has the newer format version {version}, but {newest}; upgrade it")
    try:
        if type(version) is not int or version < 1:
            raise ValueError(f"its format version is {version!r}")
        structure, constants = document.pop("structure", {}), document.pop("constants", [])
        layout = checked_layout(document.pop("layout", None))
        fields = {name: _restored(value, name) for name, value in document.items()}
        fields["emission"] = _component(document["emission"], "emission", [*emissions])
        if isinstance(entry := fields["transition"], dict) and "custom" in entry:
            fields["transition"] = _component(entry, "transition", [*transitions])
        elif isinstance(entry, dict) and "continuous" in entry:
            fields["transition"] = ContinuousTransition.from_dict(entry["continuous"])
        elif isinstance(entry, dict) and "semi_markov" in entry:
            fields["transition"] = SemiMarkov(**_with_parts(entry["semi_markov"], [*emissions]))
        elif isinstance(entry, dict):
            fields["transition"] = LogitTransition.from_dict(entry["logit"])
        if isinstance(entry := fields["initial"], dict):
            fields["initial"] = LogitInitial.from_dict(entry["logit"])
        model = HMM(**fields)
        return model._with(
            _structure=_masks(structure, model), _constants=_constants(constants), layout=layout
        )
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}; save the model again") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} cannot be loaded: {error}") from None


def to_document(model: HMM) -> dict[str, Any]:
    """What a model's file holds, in JSON's types."""
    if not isinstance(model, HMM):
        raise ValueError(f"model is a {type(model).__name__}; give an HMM, such as a fit's .model")
    document = {
        "format": FORMAT,
        "version": VERSION,
        "states": model.states,
        "columns": model.columns,
        "initial": model.initial,
        "transition": model.transition,
        "emission": model.emission,
    }
    if model.final is not None:
        document["final"] = model.final
    if model.groups:
        document["groups"] = model.groups
    if model.layout:
        document["layout"] = model.layout
    if model._structure:
        document["structure"] = {name: np.argwhere(mask) for name, mask in model._structure.items()}
    if model._constants:
        document["constants"] = list(model._constants.items())
    return {name: _plain(value, name) for name, value in document.items()}


def _plain(value: Any, name: str) -> Any:
    if isinstance(value, LogitInitial):
        return {"logit": _plain(value.to_dict(), name)}
    if isinstance(value, PublicComponent):
        kind = type(value)
        try:
            parameters = _plain(value.to_dict(), name)
        except NotImplementedError as error:
            raise ValueError(f"the model cannot be saved: {error}") from None
        if kind is ContinuousTransition:
            return {"continuous": parameters}
        if kind is SemiMarkov:
            return {"semi_markov": parameters}
        if kind is LogitTransition:
            return {"logit": parameters}
        return {"family" if kind in BUILT_IN else "custom": kind.__name__, "parameters": parameters}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        if value.dtype.kind == "f" and np.any(is_least := value == -np.inf):  # which JSON lacks
            return np.where(is_least, np.array(None), value).tolist()
        return value.tolist()
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(entry, name) for entry in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _plain(entry, key) for key, entry in value.items()}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"{name} holds {value!r}, which JSON cannot; use strings or numbers")


def _masks(structure: dict[str, list[list[int]]], model: HMM) -> dict[str, np.ndarray]:
    """From lists of the places of entries."""
    parameters, masks = model._parameters(), {}
    for name, places in structure.items():
        if name not in parameters:
            raise ValueError(f"its structure names {name!r}, which is no parameter of the model")
        masks[name] = mask = np.zeros(parameters[name].values.shape, bool)
        if places:
            mask.flat[np.ravel_multi_index(tuple(np.transpose(places)), mask.shape)] = True
    return masks


def _constants(pairs: list[list[Any]]) -> dict[int, float]:
    constants = {as_count("a constant's column", column, 0): value for column, value in pairs}
    values = as_numbers("constants", list(constants.values()))
    if values.ndim != 1:
        raise ValueError(f"its constants are {pairs!r:.40}; give pairs of a column and a number")
    return dict(zip(constants, values.tolist(), strict=True))


def _restored(value: Any, name: str) -> Any:
    """Names that were tuples come back from JSON as lists."""

    def hashable(entry: Any) -> Any:
        return tuple(map(hashable, entry)) if isinstance(entry, list) else entry

    return hashable(value) if name in ("states", "groups", "columns", "symbols") else value


def _component(entry: dict[str, Any], part: str, custom: list[Any]) -> PublicComponent:
    """An emission, or a user's transition."""
    name = entry["custom" if "custom" in entry else "family"]
    known = {kind.__name__: kind for kind in (custom if "custom" in entry else BUILT_IN)}
    if name not in known:
        remedy = f"pass that class in {part}s=[...]" if "custom" in entry else "upgrade markovia"
        raise ValueError(f"its {part} is a {name!r}, which is not known here; {remedy}")
    fields = entry["parameters"].items()
    return known[name].from_dict({k: _restored(_with_parts(v, custom), k) for k, v in fields})


def _with_parts(value: Any, custom: list[Any]) -> Any:
    """A parameter, with any emissions inside it built."""
    if isinstance(value, dict):
        if value.keys() in ({"family", "parameters"}, {"custom", "parameters"}):
            return _component(value, "emission", custom)
        return {key: _with_parts(entry, custom) for key, entry in value.items()}
    return [_with_parts(entry, custom) for entry in value] if isinstance(value, list) else value
