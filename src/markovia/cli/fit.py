"""`markovia fit`."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Context, Option

import markovia as mk
from markovia.cli import families, options, output, terminal
from markovia.files.models import to_document


def _model(help: str, metavar: str | None = None, **settings: Any) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="Shape of the model", **settings)


def _search(help: str, metavar: str = "N") -> Any:
    return Option(help=help, metavar=metavar, min=0, rich_help_panel="The search")


Observed = Annotated[
    list[str] | None,
    Option(metavar="COL[:FAMILY]", help="A column to model; repeat it for several."),
]
Family = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help=f"For columns without their own: {', '.join(families.NAMES)}. "
        "By default categorical for text and gaussian for numbers.",
    ),
]
States = Annotated[str | None, Option("--states", "-k", metavar="K", help="How many states.")]
Saved = Annotated[
    Path | None, Option("--output", "-o", metavar="PATH", help="Save the model, as JSON.")
]
Covariance = Literal["full", "diagonal", "spherical", "tied"]


def fit(
    context: Context,
    file: options.File,
    observed: Observed = None,
    family: Family = None,
    states: States = None,
    target: Saved = None,
    as_json: options.Json = False,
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
    left_right: Annotated[
        bool, Option("--left-right", help="Never go back.", rich_help_panel="Shape of the model")
    ] = False,
    stationary: Annotated[
        bool,
        Option(
            "--stationary",
            help="Start from the long-run distribution.",
            rich_help_panel="Shape of the model",
        ),
    ] = False,
    pseudocount: Annotated[float, _search("Add this to every count.", "X")] = 0,
    restarts: Annotated[int | None, _search("Further starts; by default, as needed.")] = None,
    max_iter: Annotated[int | None, _search("The most updates for one start.")] = None,
    seed: Annotated[int, _search("Seed for the starts.")] = 0,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    missing: options.Missing = None,
) -> None:
    """Fit a model to a file, and describe it.

    ```
    markovia fit quakes.csv --observed count:poisson --states 3 -o model.json
    markovia fit genome.fasta --states 2
    markovia fit elk.csv --observed step:gamma angle:von-mises --by id -k 2
    ```
    """
    from markovia.cli import columns, data

    output.check(target, file)
    source = data.Source.of(context.params)
    if context.args and not observed:
        raise ValueError(f"fit takes one file, so {context.args[0]!r} is one too many")
    named = [*(observed or ()), *context.args]
    covariates = list(dict.fromkeys([*(covariate or ()), *(regressor or ())]))
    others = [*covariates, *filter(None, [known_states])]
    table = source.read([*columns.candidates(named), *others])
    if not named and len(named := source.spare(table, others)) != 1:
        listed = ", ".join(map(repr, table.cells.columns[:20]))
        raise ValueError(f"say which column to model with --observed; {table.source} has {listed}")
    choices = columns.choose(table, named, family or ("regression" if regressor else None))
    rows = data.gather(source, table, columns.read(table, choices), covariates)

    result = mk.fit(
        rows,
        families.build(choices, context.params),
        int(states) if states else None if known_states else 2,
        known_states=data.words(table, known_states).to_list() if known_states else None,
        transition=mk.LogitTransition.family(covariates=covariate) if covariate else None,
        topology="left-right" if left_right else None,
        stationary=stationary,
        pseudocount=pseudocount,
        restarts=restarts,
        max_iter=max_iter,
        rng=seed,
        progress=sys.stderr.isatty(),
    )
    document = to_document(result.model)
    if target:
        output.write_json(document, target)
    if as_json:
        output.write_json(_described(result) | {"model": document})
    elif str(target) != "-":
        print(terminal.printable(f"{result!r}\n{result.model!r}"), flush=True)


def _described(result: mk.Fit) -> dict[str, Any]:
    names = ("log_likelihood", "converged", "n_iter", "n_rows", "n_parameters", "aic", "bic")
    figures = {name: getattr(result, name) for name in names}
    return {"n_states": result.model.n_states, **figures, "notes": list(result.notes)}
