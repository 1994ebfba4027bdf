"""The rows that a forecast is about, and the chain's probabilities there."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, as_count, as_list, check_memory
from markovia.engine.primitives.compiler import compiled
from markovia.inference import times as timing
from markovia.inference.marginal import rows_before
from markovia.inference.simulate import blank_rows, first_probabilities
from markovia.sequences import Sequences, arrays, as_sequences
from markovia.sequences.covariates import decoded


class Horizon(NamedTuple):
    """Some consecutive rows after each of several origins, which are the last rows known."""

    model: BaseModel
    rows: Sequences  # with their covariates, and with any lags before them
    places: Integers  # (origins, steps) in `rows.values`
    weights: Floats  # (origins, steps, K): the probabilities of the states

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.rows.values[0:1].size

    def lags(self) -> np.ndarray:
        """The rows that the first step follows, newest first, with shape (origins, lags, D)."""
        return rows_before(self.rows, self.places[:, 0], self.model._emission._n_lags)

    def matrices(self) -> Floats:
        """The transitions into all steps but the first, with shape (origins, steps - 1, K, K)."""
        later, transition = self.places[:, 1:], self.model._transition._as_probabilities()
        shape = *later.shape, self.model.n_states, self.model.n_states
        if not later.size:
            return np.empty(shape)
        if not transition._varies:
            return np.broadcast_to(transition._weights, shape)
        check_memory("the transition matrices", shape, "ask for fewer steps")
        blocks = transition._log_matrices(self.rows, later.ravel())
        return np.exp(np.concatenate([logs for _, logs in blocks])).reshape(shape)

    def of(self, origins: slice) -> "Horizon":
        """That of some of the origins."""
        return self._replace(places=self.places[origins], weights=self.weights[origins])


def after(
    model: BaseModel,
    past: Sequences,
    beliefs: Floats | None,
    steps: int | None,
    covariates: Any,
    times: Any = None,
) -> Horizon:
    """From the (sequences, K) beliefs at each one's last row or, without them, from the start."""
    steps = as_count("steps", timing.count_steps("steps", steps, times), 1)
    rows, transition = rows_after(model, past, steps, covariates), model._transition
    if transition._reads_time or times is not None:
        rows = timing.following(model, past, rows, steps, times)
    places, states = rows.bounds[1:, None] + np.arange(-steps, 0), model.n_states
    weights = np.empty((len(past), steps, states))
    weights[:, 0] = first_probabilities(model, rows) if beliefs is None else beliefs
    first = int(beliefs is None)  # no transition leads into the first row of all
    for block, logs in transition._as_probabilities()._log_matrices(rows, places.ravel()[first:]):
        _carry(np.exp(logs), weights.reshape(-1, states), steps, first, len(block))
        first += len(block)
    return Horizon(model, rows, places, weights)


def rows_after(model: BaseModel, past: Sequences, steps: int, covariates: Any) -> Sequences:
    """For each sequence, any lags and then so many missing rows."""
    count, states = len(past), model.n_states
    lags, shape = model._n_lags, past.values.shape[1:]
    size = states + past.values[0:1].size
    check_memory("the forecast", (count, lags + steps, size), "ask for fewer steps")

    earlier = rows_before(past, past.bounds[1:], lags, past.bounds[:-1])[:, ::-1]
    values = np.full((count, steps, earlier.shape[2]), np.nan)
    values = arrays.join([earlier, values], 1) if lags else values
    coming = _rows_to_come(model, past, steps, covariates)
    # Lags need no covariates, and take those of the first step.
    taken = np.arange(count)[:, None] * steps + np.maximum(np.arange(-lags, steps), 0)
    return coming._with(
        values=values.reshape(-1, *shape),
        covariates=None if coming.covariates is None else coming.covariates[taken.ravel()],
        columns=past.columns,
        bounds=np.arange(count + 1) * (lags + steps),
        _keys=past.keys,
    )


def _rows_to_come(model: BaseModel, past: Sequences, steps: int, covariates: Any) -> Sequences:
    """Missing rows with their covariates: `steps` for each of the sequences, one after another."""
    transition = model._transition
    if covariates is None and transition._reads_time and not model._emission._n_covariates:
        return timing.last_covariates(past, steps)
    reads_the_past = transition._reads_all_covariates and past.covariates is not None
    reads = reads_the_past or transition._n_covariates or model._emission._n_covariates
    if covariates is None and reads:
        listed = f" {list(model.covariates)}" if model.covariates else ""
        raise ValueError(
            f"the model needs the covariates{listed} of the rows to come; give them in covariates="
        )
    each = _for_each_sequence(model, past, covariates) if len(past) > 1 else None
    if each is None:
        rows = blank_rows(model, steps, covariates)
        table = rows.covariates
        return rows if table is None else rows._with(covariates=np.tile(table, (len(past), 1)))
    parts, tables = [blank_rows(model, steps, own) for own in each], list[np.ndarray]()
    names = parts[0].covariate_names
    for key, part in zip(past.keys, parts, strict=True):
        own = part.covariate_names or ()
        if part.covariates is None or set(own) != set(names or ()):
            remedy = "give every sequence the same ones"
            raise ValueError(f"sequence {key!r} has other covariates than the first; {remedy}")
        table = decoded(part.covariates, part.covariate_levels)
        tables.append(table[:, [*map(own.index, names)]] if names else table)
    blank = np.full(len(past) * steps, np.nan)
    return as_sequences(blank, covariates=arrays.join(tables, 0))._with(covariate_names=names)


def _for_each_sequence(model: BaseModel, past: Sequences, given: Any) -> list[Any] | None:
    """Each sequence's covariates, in the order of the data; None if they all have the same."""
    layout = past.layout or model.layout or {}
    names = () if isinstance(given, Sequences) else arrays.names_of(given) or ()
    if (by := as_list(layout.get("by"))) and set(by) <= set(names):
        time = layout.get("time") if layout.get("time") in names else None
        own = model.covariates or [name for name in names if name not in (*by, time)]
        given = Sequences.from_frame(given, list(own), by if len(by) > 1 else by[0], time)
    is_mapping = isinstance(given, Mapping)
    if isinstance(given, Sequences) or (is_mapping and any(key in given for key in past.keys)):
        if absent := [key for key in past.keys if key not in given]:
            raise ValueError(f"covariates have none for sequence {absent[0]!r}; give them for all")
        return [given[key] for key in past.keys]
    if is_mapping and any(np.ndim(own) == 2 for own in given.values()):
        tables = np.broadcast_arrays(*given.values())  # each has a row for each sequence
        given = [dict(zip(given, own, strict=True)) for own in zip(*tables, strict=True)]
    is_list = isinstance(given, list | tuple) and all(
        isinstance(own, np.ndarray | Mapping) or arrays.is_table(own) for own in given
    )
    if not is_list and not (isinstance(given, np.ndarray) and given.ndim == 3):
        return None
    if len(given) != len(past):
        remedy = f"give them for each of the {len(past):,}, or one table for all"
        raise ValueError(f"covariates are for {len(given):,} sequences; {remedy}")
    return list(given)


@compiled
def _carry(matrices: Floats, weights: Floats, steps: int, first: int, count: int) -> None:
    """Fill so many rows, each from the one before or, at an origin, from the belief that it holds.

    Dividing by the total keeps rounding from adding up, and takes it that the sequence goes on.
    """
    states = weights.shape[1]
    arrived = np.empty(states)
    for t in range(first, first + count):
        matrix, before = matrices[min(t - first, len(matrices) - 1)], t - 1 if t % steps else t
        total = 0.0
        for j in range(states):
            arrived[j] = 0.0
        for i in range(states):
            for j in range(states):
                arrived[j] += weights[before, i] * matrix[i, j]
        for j in range(states):
            total += arrived[j]
        for j in range(states):
            weights[t, j] = arrived[j] / total
