"""`markovia fit`."""

import importlib
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal

from typer import Context, Option

import markovia as mk
from markovia.cli import families, options, output, summary, terminal
from markovia.files.models import to_document


def _model(help: str, metavar: str | None = None, **settings: Any) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="Shape of the model", **settings)


def _flag(name: str, help: str) -> Any:
    return options.flag(name, help, rich_help_panel="Shape of the model")


def _search(help: str, metavar: str = "N") -> Any:
    return Option(help=help, metavar=metavar, min=0, rich_help_panel="The search")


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
Covariance = Literal["full", "diagonal", "spherical", "tied"]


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
    covariate: Annotated[
        list[str] | None, _model("A column that drives the moves between states.", "COL")
    ] = None,
    known_states: Annotated[
        str | None, _model("A column that names the state of some rows or all.", "COL")
    ] = None,
    regressor: Annotated[
        list[str] | None, _model("A column that a regression's mean depends on.", "COL")
    ] = None,
    lags: Annotated[int | None, _model("The order of an autoregression.", "N", min=1)] = None,
    trials: Annotated[int | None, _model("The trials of a binomial.", "N", min=1)] = None,
    components: Annotated[int | None, _model("Make each state a mixture.", "N", min=2)] = None,
    covariance: Annotated[
        Covariance | None, _model("full, diagonal, spherical or tied.", "KIND")
    ] = None,
    left_right: Annotated[bool, _flag("--left-right", "Stay, or move on by one.")] = False,
    stationary: Annotated[bool, _flag("--stationary", "Start from the long-run shares.")] = False,
    criterion: Annotated[
        Literal["bic", "aic"],
        Option(help="What compares numbers of states.", rich_help_panel="The search"),
    ] = "bic",
    pseudocount: Annotated[float, _search("Add this to every count.", "X")] = 0,
    restarts: Annotated[int | None, _search("Further starts; by default, as needed.")] = None,
    max_iter: Annotated[int | None, _search("The most updates for one start.")] = None,
    seed: Annotated[int, _search("Seed for the starts.")] = 0,
    join: options.Join = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    missing: options.Missing = None,
) -> None:
    """Fit a model to one file or several, and describe it.

    ```
    markovia fit quakes.csv --observed count:poisson --states 3 -o model.json
    markovia fit genome.fasta --states 2-4 --report report.html
    markovia fit elk.csv --observed step:gamma angle:von-mises --by id -k 2
    ```
    """
    from markovia.cli import columns
    from markovia.cli.rows import gather, named
    from markovia.cli.source import Source, check_order

    counts = [] if states is None else _counts(states)
    files, asked = _files_and_columns(files, observed or [])
    output.check(target, *files, suffix=".json")
    if report:
        output.check(report, *files, suffix=".html")
        if target and target.resolve() == report.resolve():
            raise ValueError(f"writing {report} would replace {target}; choose another name")
        _plot()  # so that its absence is known before the wait

    labelled = [known_states] if known_states else []
    wanted = [*columns.candidates(asked), *(covariate or ()), *(regressor or ()), *labelled]
    source, table = Source.of({**context.params, "files": files}).read(wanted)
    covariate, regressor = (
        [name for given in names or () for name in source.expand(table, given, labelled)]
        for names in (covariate, regressor)
    )
    covariates = list(dict.fromkeys([*covariate, *regressor]))
    others = [*covariates, *labelled]
    asked = asked or [columns.only_spare(source, table, others)]
    default = family or ("regression" if regressor else None)
    choices = columns.choose(source, table, asked, default, others)
    for name in others:
        if table.find(name) in map(table.find, choices):
            raise ValueError(f"{name!r} is observed, so it cannot also explain itself; use another")
    described = columns.described(table, choices)
    has_words = all(column.has_words for column in described)
    tags = bool(known_states) or families.Choice("words") in choices.values()
    source, table = source.in_sentences(table, has_words=has_words, tags=tags)
    rows = gather(source, table, described, covariates)
    if rows.unfilled:
        raise ValueError(
            f"{table.source} has no values in column {rows.unfilled[0]!r}; use another"
        )
    check_order(source, table)

    emission = families.build(choices, {**context.params, "regressor": regressor})
    settings: dict[str, Any] = {
        "known_states": columns.words(table, known_states).to_list() if known_states else None,
        "transition": mk.LogitTransition.family(covariates=covariate) if covariate else None,
        "topology": "left-right" if left_right else None,
        "stationary": stationary,
        "pseudocount": pseudocount,
        "restarts": restarts,
        "max_iter": max_iter,
        "rng": seed,
        "progress": sys.stderr.isatty(),
    }
    if not counts and not known_states:
        counts = list(range(1, min(5, len(rows.values)) + 1))
        terminal.note(f"comparing 1 to {counts[-1]} states; --states names a number or a range")
    if len(counts) > 1:
        selection = mk.select(rows, emission, counts, criterion=criterion, **settings)
        result = selection.best
    else:
        selection, result = None, mk.fit(rows, emission, counts[0] if counts else None, **settings)

    document = to_document(result.model) | ({"layout": source.layout} if source.layout else {})
    if target:
        output.write_json(document, target)
    if report:
        times = None if rows.times is None else rows.times.to_numpy()
        title, shown = Path(table.source).name, named(source, rows)
        _plot().report(result, shown, report, selection=selection, times=times, title=title)
    if as_json:
        output.write_json(summary.as_document(result, selection) | {"model": document})
    elif target is None or not output.is_standard_output(target):
        summary.show(result, selection, files=files, target=target, report=report)


def _files_and_columns(arguments: list[str], observed: list[str]) -> tuple[list[str], list[str]]:
    """Further columns may follow one `--observed`. They arrive among the files, but name none."""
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
