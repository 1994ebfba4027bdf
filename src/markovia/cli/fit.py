"""`markovia fit`."""

import importlib
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Context, Option

import markovia as mk
from markovia.cli import families, options, output, summary, terminal
from markovia.storage import to_document

if TYPE_CHECKING:
    from markovia.cli.rows import Rows
    from markovia.cli.source import Source

_DNA_STAY = 1000  # bases
# The options that say what kind of model to fit, which `--start` already fixes.
_MODEL_OPTIONS = ("family", "covariate", "regressor", "lags", "trials", "components", "covariance")


def _model(help: str, metavar: str | None = None, **settings: Any) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="Shape of the model", **settings)


def _flag(name: str, help: str) -> Any:
    return options.flag(name, help, rich_help_panel="Shape of the model")


def _search(help: str, metavar: str = "N", min: int | None = 0) -> Any:
    return Option(help=help, metavar=metavar, min=min, rich_help_panel="The search")


Observed = Annotated[
    list[str] | None,
    Option(
        metavar="COL[:FAMILY]",
        help="A column to model, or a pattern such as 'mark_*'; repeat it for several.",
    ),
]
Family = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help=f"For columns without their own: {', '.join(families.NAMES)}. "
        "By default categorical for text and gaussian for numbers.",
    ),
]
States = Annotated[
    str | None,
    Option(
        "--states",
        "-k",
        metavar="K",
        help="A number of states, or a range to compare; 1-5 by default.",
    ),
]
Saved = Annotated[
    Path | None, Option("--output", "-o", metavar="PATH", help="Save the model, as JSON.")
]
Covariates = Annotated[
    list[str] | None, _model("A column that drives the moves between states.", "COL")
]
Regressors = Annotated[
    list[str] | None, _model("A column that a regression's mean depends on.", "COL")
]
Lags = Annotated[int | None, _model("The order of an autoregression.", "N", min=1)]
Trials = Annotated[int | None, _model("The trials of a binomial.", "N", min=1)]
Components = Annotated[int | None, _model("Make each state a mixture.", "N", min=2)]
Covariance = Annotated[
    Literal["full", "diagonal", "spherical", "tied"] | None,
    _model("full, diagonal, spherical or tied.", "KIND"),
]


@options.reads_data
def fit(
    context: Context,
    files: options.Files,
    observed: Observed = None,
    family: Family = None,
    states: States = None,
    target: Saved = None,
    report: Annotated[
        Path | None, Option(metavar="PATH", help="Write an HTML page with figures.")
    ] = None,
    as_json: options.Json = False,
    device: options.Device = "cpu",
    by: options.By = None,
    time: options.Time = None,
    step: options.Step = None,
    weights: options.Weights = None,
    covariate: Covariates = None,
    known_states: Annotated[
        str | None, _model("A column that names the state of some rows or all.", "COL")
    ] = None,
    regressor: Regressors = None,
    lags: Lags = None,
    trials: Trials = None,
    components: Components = None,
    covariance: Covariance = None,
    left_right: Annotated[bool, _flag("--left-right", "Stay, or move on by one.")] = False,
    stationary: Annotated[
        bool | None,
        _flag(
            "--stationary/--no-stationary",
            "Start from the long-run shares, as one sequence does by default, or estimate it.",
        ),
    ] = None,
    stay: Annotated[
        float | None,
        _model(
            f"Expect stays of about so many rows; {_DNA_STAY} for DNA, and 0 for no prior.",
            "ROWS",
            min=0,
        ),
    ] = None,
    order_by: Annotated[
        str | None, _model("mean, variance, a parameter, or a saved model to match.", "KEY")
    ] = None,
    start: Annotated[Path | None, _search("Climb from a saved model.", "MODEL", min=None)] = None,
    criterion: Annotated[
        Literal["bic", "aic", "cv"],
        Option(help="What compares numbers of states.", rich_help_panel="The search"),
    ] = "bic",
    pseudocount: Annotated[
        float | None, _search("Add this to every count; by default, next to nothing.", "X")
    ] = None,
    restarts: Annotated[int | None, _search("Further starts; by default, as needed.")] = None,
    max_iter: Annotated[int | None, _search("The most updates for one start.")] = None,
    seed: Annotated[int, _search("Seed for the starts.")] = 0,
) -> None:
    """Fit a model to one file or several, and describe it.

    ```
    markovia fit quakes.csv --observed count:poisson --states 3 -o model.json
    markovia fit genome.fasta --states 2-4 --report report.html
    markovia fit elk.csv --observed step:gamma angle:von-mises --by id -k 2
    ```
    """
    from markovia.cli import columns
    from markovia.cli.rows import named, weighted

    counts = [] if states is None else _counts(states)
    files, asked = files_and_columns(files, observed or [])
    guide = Path(order_by) if order_by and order_by.lower().endswith(".json") else None
    output.check(target, *files, *filter(None, [start, guide]), suffix=".json")
    if report:
        output.check(report, *files, suffix=".html")
        if target and target.resolve() == report.resolve():
            raise ValueError(f"writing {report} would replace {target}; choose another name")
        _plot()  # so that a missing Matplotlib is reported before the fit

    given = {**context.params, "files": files, "observed": asked}
    source, rows, shape = _from_start(given) if start else from_columns(given)
    rows = weighted(rows, weights)
    if stay is None and rows.is_dna and not (start or known_states or left_right):
        stay = _DNA_STAY
        terminal.note(
            f"this is DNA, so stays are taken to last about {stay:,} bases; "
            "--stay sets another length, and --stay 0 none"
        )
    labels = columns.words(rows.origin, known_states).to_list() if known_states else None
    settings: dict[str, Any] = {
        "known_states": labels,
        **shape,
        "topology": "left-right" if left_right else None,
        "stationary": stationary,
        "pseudocount": pseudocount,
        "stay": stay or None,
        "order_by": mk.load(guide) if guide else order_by,
        "restarts": restarts,
        "max_iter": max_iter,
        "rng": seed,
        "progress": sys.stderr.isatty(),
    }
    if not counts and guide:
        counts = [settings["order_by"].n_states]
    if not counts and not (known_states or start):
        counts = list(range(1, min(5, len(rows.values)) + 1))
        terminal.note(f"comparing 1 to {counts[-1]} states; --states names a number or a range")
    if len(counts) > 1:
        selection = mk.select(rows, n_states=counts, criterion=criterion, **settings)
        result = selection.best
    else:
        selection, result = None, mk.fit(rows, n_states=counts[0] if counts else None, **settings)

    document = to_document(result.model._with(layout=source.layout))
    if target:
        output.write_json(document, target)
    if report:
        times = None if rows.times is None else rows.times.to_numpy()
        title, shown = Path(rows.origin.source).name, named(source, rows)
        _plot().report(result, shown, report, selection=selection, times=times, title=title)
    if as_json:
        output.write_json(summary.as_document(result, selection) | {"model": document})
    elif target is None or not output.is_standard_output(target):
        summary.show(result, selection, files=files, target=target, report=report)


def from_columns(given: dict[str, Any]) -> tuple["Source", "Rows", dict[str, Any]]:
    """The rows that the options name, and the arguments of `mk.fit` for their kind of model."""
    from markovia.cli import columns
    from markovia.cli.rows import gather
    from markovia.cli.source import Source, check_order

    asked = given["observed"]
    reserved = _reserved(given)
    of_transition, regressors = given["covariate"] or [], given["regressor"] or []
    wanted = [*columns.candidates(asked), *of_transition, *regressors, *reserved]
    source, table = Source.of(given).read(wanted)
    of_transition = source.expand(table, of_transition, reserved)
    regressors = source.expand(table, regressors, reserved)
    covariates = list(dict.fromkeys([*of_transition, *regressors]))
    others = [*covariates, *reserved]
    asked = asked or [columns.only_spare(source, table, others)]
    default = given["family"] or ("regression" if regressors else None)
    choices = columns.choose(source, table, asked, default, others)
    for name in others:
        if table.find(name) in map(table.find, choices):
            raise ValueError(f"{name!r} is observed, so it cannot also explain itself; use another")
    described = columns.described(table, choices)
    has_words = all(column.has_words for column in described)
    tags = bool(given["known_states"]) or families.Choice("words") in choices.values()
    source, table = source.in_sentences(table, has_words=has_words, tags=tags)
    rows = gather(source, table, described, covariates)
    if rows.unfilled:
        raise ValueError(
            f"{table.source} has no values in column {rows.unfilled[0]!r}; use another"
        )
    check_order(source, table)
    family = families.build(choices, {**given, "regressor": regressors})
    transition = mk.LogitTransition.family(covariates=of_transition) if of_transition else None
    return source, rows, {"family": family, "transition": transition}


def _from_start(given: dict[str, Any]) -> tuple["Source", "Rows", dict[str, Any]]:
    """The same for a saved model, which reads the files as the other verbs do."""
    from markovia.cli import columns, data

    if shaping := [name for name in _MODEL_OPTIONS if given[name]]:
        raise ValueError(f"--start gives the kind of model already; leave out --{shaping[0]}")
    # The start's own family holds, so the same `--observed` serves as for the first fit.
    names = [
        text.rpartition(":")[0] if columns.has_family(text) else text for text in given["observed"]
    ]
    model, source, rows = data.load(
        {**given, "model": given["start"], "observed": names}, _reserved(given)
    )
    return source, rows, {"start": model}


def _reserved(given: dict[str, Any]) -> list[str]:
    """The columns that are read, but are neither observed nor covariates."""
    return [*filter(None, [given["known_states"], given["weights"]])]


def files_and_columns(arguments: list[str], observed: list[str]) -> tuple[list[str], list[str]]:
    """Tell files from columns: in `--observed a b`, Typer passes b as if it were a file."""
    from markovia.cli.source import paths_of

    files, columns = arguments[:1], list(observed)
    for argument in arguments[1:]:
        found = paths_of([argument])[0]
        if not observed or str(found) == "-" or (found.exists() and not found.is_dir()):
            files.append(argument)
        else:
            columns.append(argument)
    return files, columns


def _counts(states: str) -> list[int]:
    """The numbers of states in "3", "2-5" or "2,4,8"."""
    counts = set[int]()
    for piece in states.split(","):
        match = re.fullmatch(r" *([1-9]\d{0,4}) *(?:(?:-|–|\.\.|:) *(\d{1,5}) *)?", piece)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"--states is {states!r}; give a number such as 3, or a range as 2-5")
        counts.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(counts)


def _plot() -> ModuleType:
    try:
        return importlib.import_module("markovia.plot")
    except ModuleNotFoundError:
        raise ValueError("--report needs Matplotlib; run pip install matplotlib") from None
