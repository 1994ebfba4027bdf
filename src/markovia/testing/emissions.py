"""Test an emission from the outside, by its own samples."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from markovia.checks import Seed, as_count, as_generator
from markovia.emissions import Emission
from markovia.testing.trial import Trial, hidden

_MOST_STATES = 6  # whose distributions are tested


def check_emission(
    emission: Emission,
    *,
    covariates: Any = None,
    n_samples: int = 8000,
    missing: bool = True,
    emissions: Iterable[type[Emission]] = (),
    rng: Seed = 0,
) -> None:
    """Raise an AssertionError, which says what is wrong, unless an emission's members agree.

    The density must be normalised and match the samples, statistics must add up across blocks,
    and `updated` must raise the likelihood. `cdf`, `mean`, `reordered` and saving are tested if the
    emission has them. Give the states different parameters, so that a mix-up shows.

    Parameters
    ----------
    covariates : array, (rows, covariates), optional
        Typical rows, if the emission reads any. If it names them, the default is standard normal.
    n_samples : int
        For each state and comparison. The default finds an error of 5% in a density.
    missing : bool
        Whether to test rows in which some of several columns are missing.
    emissions : list of classes
        Other classes of your own that loading needs, as in `load`.
    rng : seed or Generator
    """
    if not isinstance(emission, Emission):
        raise ValueError(f"emission is {emission!r:.40}; give an instance, with its parameters")
    n_samples = as_count("n_samples", n_samples, 500)
    trial = Trial(emission, covariates, as_generator(rng))
    x, given, states = trial.draw(n_samples // 4)
    trial.check_rows(x, given, states)
    columns = x[0:1].size
    if trial.lags:
        trial.check_sequence(x, given, states)
    else:
        for state in trial.rng.permutation(trial.n_states)[:_MOST_STATES].tolist():
            trial.check_state(state, n_samples, hide=missing and columns > 1)
    trial.check_learning(x, given, states, "")
    if missing and columns > 1:
        gaps = np.arange(columns) == trial.rng.integers(2 * columns, size=(len(x), 1))
        trial.check_learning(hidden(x, gaps), given, states, " when entries are missing")
    trial.check_copies(x, given, emissions)
