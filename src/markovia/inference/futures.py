"""Simulated futures: whole paths of states, and the rows that they emit."""

import numpy as np

from markovia import simplex
from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers
from markovia.emissions import Autoregressive, ConditionalCategorical, Independent
from markovia.inference import marginal
from markovia.inference.horizon import Horizon
from markovia.inference.simulate import emission_covariates
from markovia.sequences import Sequences, arrays

_DRAWS = 2**14  # of the lags, over which a density is averaged


def draw_states(horizon: Horizon, n: int, rng: np.random.Generator) -> Integers:
    """Paths, with shape (n, origins, steps). If sequences can end, those that last all steps."""
    (origins, steps, states), matrices = horizon.weights.shape, horizon.matrices()
    lasting = np.ones((steps, origins, states))  # from each state, up to a factor
    if not np.allclose(matrices.sum(-1), 1, 0, 1e-12):
        for step in range(steps - 1, 0, -1):
            chances = np.einsum("oij,oj->oi", matrices[:, step - 1], lasting[step])
            lasting[step - 1] = chances / chances.max(1, keepdims=True)
    paths, owners = np.empty((steps, n * origins), np.int64), np.tile(np.arange(origins), n)
    paths[0] = simplex.draw(horizon.weights[:, 0] * lasting[0], owners, rng.random(len(owners)))
    for step in range(1, steps):
        moves = (matrices[:, step - 1] * lasting[step, :, None]).reshape(-1, states)
        paths[step] = simplex.draw(
            moves, owners * states + paths[step - 1], rng.random(len(owners))
        )
    return paths.T.reshape(n, origins, steps)


def draw_rows(horizon: Horizon, states: Integers, rng: np.random.Generator) -> np.ndarray:
    """What these paths emit, with shape (n, origins, steps, D)."""
    model, places = horizon.model, np.broadcast_to(horizon.places, states.shape)
    emission = model.emission
    if isinstance(emission, Independent) and model._emission._n_lags:
        parts = marginal.parts(model, horizon.rows)
        drawn = [draw_rows(horizon._replace(model=m, rows=own), states, rng) for m, own in parts]
        return emission._layout.join(drawn)
    covariates = emission_covariates(model, horizon.rows)
    if not model._emission._n_lags:
        own = None if covariates is None else covariates[places.ravel()]
        return np.reshape(emission.sample(states.ravel(), own, rng), (*states.shape, -1))
    if not isinstance(emission, Autoregressive | ConditionalCategorical):
        raise NotImplementedError(f"{type(emission).__name__} hides an autoregression")

    lags, rows = np.tile(horizon.lags(), (len(states), 1, 1)), []
    if isinstance(emission, Autoregressive):
        lags = lags.astype(np.float64)
    for step in range(states.shape[2]):
        own = None if covariates is None else covariates[places[..., step].ravel()]
        new = emission._draw_next(states[..., step].ravel(), lags, own, rng)
        rows.append(new.reshape(*states.shape[:2], -1))
        lags = np.concatenate([new.reshape(len(lags), 1, -1), lags[:, :-1]], 1)
    return np.stack(rows, 2)


def densities(horizon: Horizon, x: np.ndarray) -> Floats:
    """Those of the rows `x`, (origins, steps, len(x)), where lags are still to come.

    In each state the density is averaged over simulated lags. The states keep their exact weights.
    """
    model, (origins, steps, states) = horizon.model, horizon.weights.shape
    rng, found = np.random.default_rng(0), np.empty((origins, steps, len(x)))
    for origin in range(origins):
        one = horizon.of(slice(origin, origin + 1))
        paths = draw_states(one, _DRAWS, rng)
        futures = _as_sequences(model, one, draw_rows(one, paths, rng)[:, 0])
        places = (futures.bounds[1:, None] + np.arange(-steps, 0)).ravel()
        # A state that no path has reached takes the lags of them all.
        shares = (paths[:, 0, :, None] == np.arange(states)) + 1e-12
        shares *= one.weights / shares.sum(0)
        for number, row in enumerate(x):
            tried = marginal.replaced(model, futures, places, np.tile(row, (len(places), 1)))
            logs = marginal.log_densities(model, tried)[tried.bounds[1:] - 1]
            found[origin, :, number] = (np.exp(logs).reshape(shares.shape) * shares).sum((0, 2))
    return found


def _as_sequences(model: BaseModel, one: Horizon, drawn: np.ndarray) -> Sequences:
    """The (n, steps, D) futures of one origin, each as a sequence that starts with the lags."""
    data, (first, last) = one.rows, one.places[0, [0, -1]]
    taken = np.arange(first - model._emission._n_lags, last + 1)
    values = arrays.join([one.lags()[:, ::-1].repeat(len(drawn), 0), drawn], 1)
    covariates = data.covariates
    return data._with(
        values=values.reshape(-1, *data.values.shape[1:]),
        covariates=None if covariates is None else covariates[np.tile(taken, len(drawn))],
        bounds=np.arange(len(drawn) + 1) * len(taken),
    )
