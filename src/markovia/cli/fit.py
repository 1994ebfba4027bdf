"""`markovia fit`."""

import importlib
import sys
from itertools import combinations
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal

from typer import Context, Option

import markovia as mk
from markovia.cli import families, options, output, summary, terminal
from markovia.storage import to_document

_DNA_STAY = 1000  # bases


def _model(help: str, metavar: str | None = None, **settings: Any) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="Shape of the model", **settings)


def _flag(name: str, help: str) -> Any:
    return options.flag(name, help, rich_help_panel="Shape of the model")


def _formula(help: str, metavar: str = "FORMULA") -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="Covariates")


def _timing(name: str, help: str, metavar: str, **settings: Any) -> Any:
    return Option(name, help=help, metavar=metavar, rich_help_panel="Time and stays", **settings)


def _clusters(name: str, help: str, metavar: str, **settings: Any) -> Any:
    return Option(name, help=help, metavar=metavar, rich_help_panel="Clusters", **settings)


def _posterior(name: str, help: str, metavar: str = "N", **settings: Any) -> Any:
    return Option(name, help=help, metavar=metavar, rich_help_panel="The posterior", **settings)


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
    Path | None,
    Option(
        "--output", "-o", metavar="PATH", help="Save the model, as JSON; with --each, a folder."
    ),
]
Formulas = Annotated[
    list[str] | None,
    _formula(
        "For a column's mean, as 'count ~ dose + site', or for another parameter, "
        "as 'rt:variance ~ age'; repeat it for several."
    ),
]
Transition = Annotated[str | None, _formula("For the moves between states, as '~ s(depth) + sex'.")]
Covariates = Annotated[
    list[str] | None, _formula("Instead, a column of numbers that drives the moves.", "COL")
]
Regressors = Annotated[
    list[str] | None, _formula("A column that a regression's mean depends on.", "COL")
]
Lags = Annotated[
    int | None, _model("The order of an autoregression, or of a chain of symbols.", "N", min=1)
]
Switching = Annotated[
    list[str] | None,
    _model(
        "What differs between an autoregression's states: "
        "intercept or mean, coefficients, variance.",
        "NAME",
    ),
]
Durations = Annotated[
    str | None,
    _timing(
        "--durations",
        "Give the stays a family, such as negative-binomial, poisson, gamma or table.",
        "FAMILY",
    ),
]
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
    coefficients: Annotated[
        Path | None,
        Option(
            metavar="PATH", help="Write the estimates and their intervals as CSV; - prints them."
        ),
    ] = None,
    each: Annotated[bool, options.flag("--each", "Fit a separate model to each sequence.")] = False,
    as_json: options.Json = False,
    device: options.Device = "cpu",
    by: options.By = None,
    time: options.Time = None,
    step: options.Step = None,
    weights: options.Weights = None,
    formula: Formulas = None,
    transition: Transition = None,
    initial: Annotated[str | None, _formula("For the first state, as '~ age'.")] = None,
    covariate: Covariates = None,
    known_states: Annotated[
        str | None, _model("A column that names the state of some rows or all.", "COL")
    ] = None,
    regressor: Regressors = None,
    lags: Lags = None,
    switching: Switching = None,
    trials: Trials = None,
    components: Components = None,
    covariance: Covariance = None,
    left_right: Annotated[bool, _flag("--left-right", "Stay, or move on by one.")] = False,
    moves: Annotated[
        list[str] | None, _model("Allow only these moves, as 0:1,1:0,1:2, and staying.", "FROM:TO")
    ] = None,
    final: Annotated[
        str | None, _model("The weight of ending in each state, as 0,0,1; or learn.", "WEIGHTS")
    ] = None,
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
    prior: Annotated[
        list[str] | None,
        _model("A prior on a parameter, as 'emission.rates=gamma(2, scale=5)'.", "NAME=PRIOR"),
    ] = None,
    order_by: Annotated[
        str | None, _model("mean, variance, a parameter, or a saved model to match.", "KEY")
    ] = None,
    continuous: Annotated[
        bool, _timing("--continuous", "Rows come at any --time, and moves have rates.", " ")
    ] = False,
    exact: Annotated[
        list[str] | None,
        _timing("--exact", "A state whose entry is timed exactly, such as death; or all.", "STATE"),
    ] = None,
    unit: Annotated[
        str | None, _timing("--unit", "For dates, what the rates are per; 1d by default.", "SIZE")
    ] = None,
    censored: Annotated[
        list[str] | None,
        _timing("--censored", "In an observed state, a symbol for any of several.", "SYMBOL=A|B"),
    ] = None,
    durations: Durations = None,
    longest: Annotated[
        int | None, _timing("--longest", "The longest stay in a table of durations.", "ROWS", min=1)
    ] = None,
    clusters: Annotated[
        int | None,
        _clusters(
            "--clusters", "Sort the sequences into so many, each with its own HMM.", "N", min=1
        ),
    ] = None,
    membership: Annotated[
        str | None, _clusters("--membership", "For a sequence's cluster, as '~ sex'.", "FORMULA")
    ] = None,
    share_emission: Annotated[
        bool, _clusters("--share-emission", "Clusters differ only in how they start and move.", " ")
    ] = False,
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
    seed: Annotated[int, _search("Seed for the starts and the draws.")] = 0,
    posterior: Annotated[
        bool, _posterior("--posterior", "Sample it, for credible intervals; save its means.", " ")
    ] = False,
    draws: Annotated[
        int | None, _posterior("--draws", "For each chain; 1000 by default.", min=1)
    ] = None,
    chains: Annotated[int | None, _posterior("--chains", "4 by default.", min=1)] = None,
    max_states: Annotated[
        int | None, _posterior("--max-states", "Infer the number of states, up to this.", min=1)
    ] = None,
    save_draws: Annotated[
        Path | None, _posterior("--save-draws", "Write the draws as CSV; - prints them.", "PATH")
    ] = None,
) -> None:
    """Fit a model to one file or several, and describe it.

    ```
    markovia fit quakes.csv --observed count:poisson --states 3 -o model.json
    markovia fit genome.fasta --states 2-4 --report report.html
    markovia fit elk.csv --observed step:gamma angle:von-mises --by id -k 2
    markovia fit cases.csv --formula 'cases ~ region + offset(log(people))' --family poisson
    ```
    """
    from markovia.cli import posterior as sampling
    from markovia.cli import specification
    from markovia.cli.each import check_folder, fit_each
    from markovia.cli.priors import parse_priors
    from markovia.cli.rows import named, weighted

    priors = parse_priors(prior or [])
    sampling.check(context.params)
    sizes = specification.cluster_sizes(states)
    counts = [] if states is None or sizes else specification.state_counts(states)
    clusters = clusters or len(sizes)
    files, asked = files_and_columns(files, observed or [])
    guide = Path(order_by) if order_by and order_by.lower().endswith(".json") else None
    inputs: list[str | Path] = [*files, *filter(None, [start, guide])]
    _check_apart(target, report, coefficients, save_draws)
    if each:
        _check_each({**context.params, "clusters": clusters}, len(counts))
        check_folder(target)
    else:
        output.check(target, *inputs, suffix=".json")
    for path in filter(None, [coefficients, save_draws]):
        output.check(path, *inputs)
    if as_json and save_draws and output.is_standard_output(save_draws):
        raise ValueError("--json is printed too; give --save-draws the name of a file")
    if report:
        output.check(report, *files, suffix=".html")
        _plot()  # so that a missing Matplotlib is reported before the fit

    given = {**context.params, "files": files, "observed": asked, "clusters": clusters}
    given["n_states"] = counts[0] if len(counts) == 1 else None
    specified = (specification.from_start if start else specification.from_columns)(given)
    source, rows, arguments = specified
    rows = weighted(rows, weights)
    has_own_stays = start or known_states or left_right or durations or posterior
    if stay is None and rows.is_dna and not has_own_stays:
        stay = _DNA_STAY
        terminal.note(
            f"this is DNA, so stays are taken to last about {stay:,} bases; "
            "--stay sets another length, and --stay 0 none"
        )
    settings: dict[str, Any] = {
        **arguments,
        "stationary": stationary,
        "pseudocount": pseudocount,
        "stay": stay or None,
        "prior": priors or None,
        "order_by": mk.load(guide) if guide else order_by,
        "restarts": restarts,
        "max_iter": max_iter,
        "rng": seed,
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    if not counts and guide:
        counts = [settings["order_by"].n_states]
    n_states = sizes or (counts[0] if counts else None)
    if each:
        settings["n_states"] = n_states
        outputs = {"folder": target, "coefficients": coefficients}
        fit_each(specified, settings, **outputs, as_json=as_json, inputs=inputs)
        return
    settings["progress"] = sys.stderr.isatty()
    are_seen = not start and arguments["family"].kind is mk.Observed
    if not n_states and not (start or are_seen or max_states or (known_states and not clusters)):
        counts = list(range(1, min(5, len(rows.values)) + 1))
        terminal.note(f"comparing 1 to {counts[-1]} states; --states names a number or a range")
    selection = None
    if len(counts) > 1:
        selection = mk.select(rows, n_states=counts, criterion=criterion, **settings)
        n_states = next(n for n, own in selection.fits.items() if own is selection.best)
    result: mk.Fit | mk.Posterior
    if posterior:
        result = sampling.sample(rows, n_states, settings, given)
        if save_draws:
            output.write_rows([result.table()], save_draws, as_json=False)
    else:
        result = selection.best if selection else mk.fit(rows, n_states=n_states, **settings)

    document = to_document(result.model._with(layout=source.layout))
    if target:
        output.write_json(document, target)
    if report:
        times = None if rows.times is None else rows.times.to_numpy()
        title, shown = Path(rows.origin.source).name, named(source, rows)
        _plot().report(result, shown, report, selection=selection, times=times, title=title)
    written = filter(None, [target, coefficients, save_draws])
    is_printed = [*map(output.is_standard_output, written)]
    if coefficients and not (as_json and output.is_standard_output(coefficients)):
        output.write_rows([result.coefficients()], coefficients, as_json=False)
    if as_json:
        figures = summary.as_document(result, selection)
        if coefficients or posterior:
            figures["coefficients"] = result.coefficients().to_dicts()
        output.write_json(figures | {"model": document})
    elif not any(is_printed):
        summary.show(result, selection, files=files, target=target, report=report)


def _check_apart(*paths: Path | None) -> None:
    for first, second in combinations(filter(None, paths), 2):
        if first.resolve() == second.resolve():
            raise ValueError(f"writing {second} would replace {first}; choose another name")


def _check_each(given: dict[str, Any], n_counts: int) -> None:
    for name in filter(given.get, ["report", "weights", "clusters"]):
        raise ValueError(f"--{name} is about all sequences together; leave it or --each out")
    if n_counts > 1 or not (n_counts or given["start"] or given["known_states"]):
        raise ValueError("--each takes one number of states; give it as in --states 2")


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


def _plot() -> ModuleType:
    try:
        return importlib.import_module("markovia.plot")
    except ModuleNotFoundError:
        raise ValueError("--report needs Matplotlib; run pip install matplotlib") from None
