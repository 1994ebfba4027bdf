"""From the options of `fit` and `backtest` to the rows, and the arguments of `mk.fit`."""

import re
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import markovia as mk
from markovia.cli import chain, columns, covariates, data, families, formulas, known
from markovia.cli.rows import Rows, gather
from markovia.cli.source import Source, check_order
from markovia.cli.tables.table import Table
from markovia.sequences.layout import as_number

# A command's arguments, by name. One that the command lacks counts as not given.
Options = Mapping[str, Any]

# The options that say what kind of model to fit, which `--start` already fixes.
_MODEL_OPTIONS = (
    *("family", "regressor", "lags", "switching", "trials", "components", "covariance"),
    *("formula", "covariate", "transition", "initial", "final"),
    *("clusters", "membership", "share_emission"),
    *("moves", "continuous", "exact", "unit", "censored", "durations", "longest"),
)
_CHAIN_FORMULAS = ("transition", "initial", "membership")


class Specification(NamedTuple):
    """What is to be fitted."""

    source: Source
    rows: Rows
    arguments: dict[str, Any]  # those of `mk.fit` that say what kind of model it is


def from_columns(given: Options) -> Specification:
    """The rows that the options name, and their kind of model."""
    requests = [*map(formulas.Request.of, given["formula"] or ())]
    of_chain = {name: formulas.right_side(name, given.get(name)) for name in _CHAIN_FORMULAS}
    in_formulas = [request.formula for request in requests]
    kinds = covariates.of_formulas([*in_formulas, *filter(None, of_chain.values())])
    asked, reserved = given["observed"], _reserved(given)
    subjects = [request.subject for request in requests if not asked and request.subject]
    wanted = [*columns.candidates(asked), *subjects, *kinds, *reserved]
    wanted += [*(given["covariate"] or ()), *(given["regressor"] or ())]

    source = Source.of(given)
    if chain.is_continuous(given):
        source = source.in_continuous_time(given.get("unit"))
    source, table = source.read(wanted)
    of_transition = source.expand(table, given["covariate"] or (), reserved)
    regressors = source.expand(table, given["regressor"] or (), reserved)
    kinds |= dict.fromkeys([*of_transition, *regressors], covariates.Kind.NUMBERS)
    others = [*kinds, *reserved]
    asked = asked or [*dict.fromkeys(filter(None, (own.column(table.has) for own in requests)))]
    asked = asked or [columns.only_spare(source, table, others)]
    default = given["family"] or ("regression" if regressors else None)
    choices = columns.choose(source, table, asked, default, others)
    for name in others:
        if table.find(name) in map(table.find, choices):
            raise ValueError(f"{name!r} is observed, so it cannot also explain itself; use another")

    source, rows = _read(given, source, table, choices, kinds)
    options = {**given, "regressor": regressors, "censored": _censored(given, rows)}
    family = families.build(choices, options, formulas.assign(requests, choices))
    clusters = _clusters(given, of_chain["membership"])
    labels = _labels(rows.origin, given.get("known_states"), clusters)
    states = _state_names(given, rows, family, None if clusters else labels)
    arguments = {
        "family": family,
        "transition": chain.transition(given, of_transition, of_chain["transition"], states),
        "topology": chain.topology(given, states),
        "initial": of_chain["initial"],
        "final": _final(given.get("final")),
        "clusters": clusters,
        "known_states": labels,
    }
    return Specification(source, rows, arguments)


def from_start(given: Options) -> Specification:
    """The same for a saved model, which reads the files as the other verbs do."""
    if shaping := [name.replace("_", "-") for name in _MODEL_OPTIONS if given[name]]:
        raise ValueError(f"--start gives the kind of model already; leave out --{shaping[0]}")
    # The start's own family holds, so the same `--observed` serves as for the first fit.
    names = [
        text.rpartition(":")[0] if columns.has_family(text) else text for text in given["observed"]
    ]
    model, source, rows = data.load(
        {**given, "model": given["start"], "observed": names}, _reserved(given)
    )
    labels = known.of_model(rows.origin, given["known_states"], model)
    arguments = {"start": model, "known_states": labels, "topology": chain.topology(given, ())}
    return Specification(source, rows, arguments)


def cluster_sizes(states: str | None) -> list[int]:
    """The number of states in each cluster, if they are given as in "5+4"."""
    is_sum = states and re.fullmatch(r" *[1-9]\d{0,4} *(\+ *[1-9]\d{0,4} *)+", states)
    return [*map(int, str(states).split("+"))] if is_sum else []


def state_counts(states: str) -> list[int]:
    """The numbers of states in "3", "2-5" or "2,4,8"."""
    counts = set[int]()
    for piece in states.split(","):
        match = re.fullmatch(r" *([1-9]\d{0,4}) *(?:(?:-|–|\.\.|:) *(\d{1,5}) *)?", piece)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"--states is {states!r}; give a number such as 3, or a range as 2-5")
        counts.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(counts)


def _read(
    given: Options,
    source: Source,
    table: Table,
    choices: Mapping[str, families.Choice],
    kinds: covariates.Kinds,
) -> tuple[Source, Rows]:
    described = columns.described(table, choices)
    has_words = all(column.has_words for column in described)
    tags = bool(given.get("known_states")) or families.Choice("words") in choices.values()
    source, table = source.in_sentences(table, has_words=has_words, tags=tags)
    rows = gather(source, table, described, covariates.read(table, kinds))
    if rows.unfilled:
        raise ValueError(
            f"{table.source} has no values in column {rows.unfilled[0]!r}; use another"
        )
    check_order(source, table)
    return source, rows


def _reserved(given: Options) -> list[str]:
    """The columns that are read, but are neither observed nor covariates."""
    return [*filter(None, map(given.get, ["known_states", "weights"]))]


def _censored(given: Options, rows: Rows) -> dict[Hashable, list[Hashable]]:
    """From `--censored SYMBOL=A|B`. The names are numbers if the observed values are."""
    censored = dict[Hashable, list[Hashable]]()
    for text in given.get("censored") or ():
        symbol, _, members = text.partition("=")
        names: list[Any] = [name.strip() for name in (symbol, *members.split("|"))]
        if not all(names):
            raise ValueError(f"--censored is {text!r:.40}; give SYMBOL=A|B, as in 'alive=well|ill'")
        if rows.values.dtype.kind == "f":
            names = [int(name) if re.fullmatch(r"-?\d{1,15}", name) else name for name in names]
        censored[names[0]] = names[1:]
    return censored


def _state_names(
    given: Options, rows: Rows, family: mk.Family, labels: list[Any] | None
) -> tuple[Hashable, ...]:
    """What the states will be called, where `--moves` or `--exact` needs that and it is certain."""
    if not (given.get("moves") or given.get("exact")):
        return ()
    count = given["n_states"]
    if family.kind is mk.Observed:
        return mk.Observed.start(rows, count, **family.options).states
    if labels is None:
        return tuple(range(count or 0))
    names = sorted(set(labels) - {None})
    return (*names, *(f"unnamed {k}" for k in range(len(names), count or 0)))


def _final(text: str | None) -> list[float | str] | bool | None:
    if text is None:
        return None
    weights = [*map(as_number, text.split(","))]
    if text != "learn" and str in map(type, weights):
        remedy = "give learn, or a weight for each state, as in 0,0,1"
        raise ValueError(f"--final is {text!r:.40}; {remedy}")
    return text == "learn" or weights


def _clusters(given: Options, membership: str | None) -> mk.Clusters | None:
    count, is_shared = given.get("clusters"), bool(given.get("share_emission"))
    if count:
        return mk.Clusters(count, membership, is_shared)
    if membership or is_shared:
        option = "--membership" if membership else "--share-emission"
        raise ValueError(f"{option} is about clusters; say how many with --clusters N")
    return None


def _labels(table: Table, column: str | None, clusters: mk.Clusters | None) -> list[Any] | None:
    """The names that the states are to have or, with clusters, the numbers of those."""
    if column is None:
        return None
    if clusters:
        return known.among(table, column, range(clusters.n_clusters))
    return columns.words(table, column).to_list()
