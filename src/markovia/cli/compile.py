"""`markovia compile`."""

import warnings
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from typer import Argument

import markovia as mk
from markovia.cli import families
from markovia.emissions import Multinomial
from markovia.engine.primitives.cache import writable_folder

Names = Annotated[
    list[str] | None,
    Argument(metavar="[FAMILY]...", help="The families to prepare; by default, all."),
]

_FEW, _MANY = 60, 20_000  # rows; small data and large take different kernels
_COUNTS = ("bernoulli", "binomial", "multinomial", "negative-binomial", "poisson")
_SAMPLED = families.Choice("gaussian"), families.Choice("gamma")  # conjugate, and not


def compile(names: Names = None) -> None:
    """Fill the cache of compiled kernels, so that a container starts without that wait.

    ```
    markovia compile
    markovia compile gaussian poisson
    ```
    """
    choices = [*map(families.Choice.of, names)] if names else families.EVERY_CHOICE
    if not writable_folder(compile):
        raise ValueError("no folder for the cache can be written to; set NUMBA_CACHE_DIR to one")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mk.FitWarning)  # the data are made up
        for choice in choices:
            print(f"compiling {choice}", flush=True)
            for family, data in _examples(choice, _FEW):
                _fit_and_use(data, family)
        print("compiling what all families share", flush=True)
        # States that are seen could not follow the moves and the known states that are made up.
        hidden = families.Choice("categorical") if choices[0].name == "observed" else choices[0]
        for rows in (_FEW, _MANY):
            _use_shared_kernels(*next(_examples(hidden, rows)))
        if not names:
            _use_combinations()
            _use_richer_models()


def _examples(choice: families.Choice, rows: int) -> Iterator[tuple[mk.Family, mk.Sequences]]:
    """The family in each of its forms, with data that it can be fitted to."""
    rng = np.random.default_rng(0)
    regimes = np.arange(rows)[:, None] // 10 % 2
    values = (rng.random((rows, 2)) + regimes) / 2  # between 0 and 1, which suits most families
    if choice.takes_words:
        values = np.where(values > 0.4, "high", "low")
    elif choice.name in _COUNTS:
        successes = np.rint(values[:, 0] + 0.2)
        values = np.column_stack([successes, 1 - successes])
    if choice.is_inflated:
        values[::7] = 0
    covariates = [rng.random(rows)] if choice.name.endswith("regression") else None
    options = dict.fromkeys(choice.accepted.values()) | {"trials": 1}

    if choice.name != "multinomial":
        yield choice.family(options), mk.Sequences([values[:, 0]], covariates=covariates)
    if choice.is_joint:
        yield choice.family(options), mk.Sequences([values], covariates=covariates)
    if choice.is_joint and "covariance" in options:
        yield choice.family(options | {"covariance": "diagonal"}), mk.Sequences([values])


def _fit_and_use(data: mk.Sequences, family: mk.Family, **options: Any) -> mk.HMM:
    """Make the calls that the commands make, and the library's other common ones."""
    fit = mk.fit(data, family, 2, restarts=2, max_iter=30, **options)
    model = fit.model
    held = None if data.covariates is None else data.covariates[:1]
    fit.summary()
    mk.baum_welch(model, data, max_iter=2)
    for call in (model.log_likelihood, model.filter, model.smooth, model.viterbi):
        call(data)
    model.sample(2, covariates=held, rng=0)
    mk.OnlineFilter(model).extend(data)
    ahead = model.forecast(data, 2, covariates=held)
    ahead.probability(data.values[:1])
    if not isinstance(model.emission, mk.Categorical | mk.Observed | Multinomial):
        ahead.quantile([0.05, 0.95])
        model.residuals(data)
    return model


def _use_shared_kernels(family: mk.Family, data: mk.Sequences) -> None:
    rows = len(data.values)
    model = _fit_and_use(data, family, stationary=False)
    model.forward(data)  # in the semiring that takes over when scaling would underflow
    model.sample_paths(data, 2, rng=0)
    _fit_and_use(data, family, topology="left-right")
    _fit_and_use(data, family, known_states=[0, 1] + [None] * (rows - 2))
    time_varying = mk.Sequences([data.values], covariates=[np.arange(rows) % 3])
    _fit_and_use(time_varying, family, transition=mk.LogitTransition)


def _use_combinations() -> None:
    """Their kernels call those of their parts by address, so any parts will do."""
    family, data = next(_examples(families.Choice("gamma", is_inflated=True), _FEW))
    _fit_and_use(data, family)
    _fit_and_use(data, mk.Mixture.family(mk.Gaussian, n_components=2))
    pairs = mk.Sequences([np.column_stack([data.values, data.values])])
    _fit_and_use(pairs, mk.Independent.family({0: mk.Gaussian, 1: family}))


def _use_richer_models() -> None:
    """Continuous time, stays and the posterior."""
    family, data = next(_examples(families.Choice("poisson"), _FEW))
    _fit_and_use(data, family, transition=mk.SemiMarkov)
    visits = mk.Sequences([data.values], time=[np.arange(_FEW) ** 1.5])
    fit = mk.fit(visits, family, 2, transition=mk.ContinuousTransition, restarts=2, max_iter=30)
    fit.summary()
    fit.model.viterbi(visits)
    for family, data in (next(_examples(choice, _FEW)) for choice in _SAMPLED):
        mk.sample_posterior(data, family, 2, draws=8).summary()
