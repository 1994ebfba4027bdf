"""The loops over steps, states and columns, written once for all families of independent columns.

The table has one *entry* for each state and column: the parameters, then what the family derives
from them. Formulas get an entry as its address, and read it with `take`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from markovia.checks import Floats
from markovia.emissions.m_step_kernel import complete_table
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.lanes import Lanes, lane_sum, splat, where
from markovia.engine.primitives.tiles import Tile, load, store
from markovia.engine.primitives.tuples import BATCH, Address, add_weighted, batch_like, zeros_like
from markovia.simplex import FAINTEST

Formula = Callable[..., Any]
Values = tuple[Lanes, ...]
Flags = np.ndarray  # of zeros and ones


@inline
def as_given(x: Lanes, entry: Address) -> Values:
    """For a family with nothing to prepare."""
    return (x,)


@inline
def _value_itself(values: Values, entry: Address) -> Values:
    return values


class Formulas:
    """One family's mathematics for a single state and column, as `inline` functions.

    Parameters
    ----------
    tabulate : (entry) -> None
        Given the parameters at the start of an entry, fill in all `entry_size` numbers.
    prepare : (x, entry) -> values
        The work that all states share, such as a logarithm. It gets the first state's entry.
    log_density : (values, entry) -> lanes
    terms : (values, entry) -> a tuple of `n_terms` lanes
        The sufficient statistics, which the M-step gets as weighted averages; by default, x.
    estimate : (entry, averages, floor, held) -> parameters
        The M-step. `held` says of each parameter whether it is fixed.
    terms_are_plain : bool
        Whether `terms` takes the values `as_given`, which saves preparing them.

    None of them has to handle missing values: their results for NaN are dropped.
    """

    def __init__(
        self,
        *,
        tabulate: Formula,
        entry_size: int,
        prepare: Formula = as_given,
        log_density: Formula,
        terms: Formula = _value_itself,
        n_terms: int = 1,
        estimate: Formula,
        terms_are_plain: bool = False,
    ) -> None:
        self.entry_size, self.n_sums = entry_size, n_terms + 1
        self.densities = named_kernel(_densities(prepare, log_density, entry_size), tabulate)
        prepare = as_given if terms_are_plain else prepare
        self.statistics = named_kernel(_statistics(prepare, terms, entry_size, n_terms), tabulate)
        self.update = named_kernel(_update(estimate, tabulate, entry_size, n_terms), tabulate)
        self.complete = named_kernel(_complete(tabulate, entry_size), tabulate)

    def table(self, parameters: Floats) -> Floats:
        """The entries, (K · D, `entry_size`), for parameters of shape (P, K · D)."""
        table = np.empty((parameters.shape[1], self.entry_size))
        table[:, : len(parameters)] = parameters.T
        complete_table(self.update, self.complete, table)
        return table


def named_kernel(function: Formula, owner: Formula) -> Formula:
    """The cache tells kernels apart by module and name, so each family's must have their own."""
    function.__module__, function.__qualname__ = owner.__module__, function.__name__
    return inner(function)


def _densities(prepare: Formula, log_density: Formula, size: int) -> Formula:
    def densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
        first, columns = np.int64(table.ctypes.data), table.shape[1] // size
        values = batch_like(prepare(splat(np.nan), first))
        for begin in range(0, steps, BATCH):
            end = min(begin + BATCH, steps)
            for d in range(columns):
                for t in range(begin, end):
                    values[t - begin] = prepare(load(x, t, d), first + 8 * size * d)
                for k in range(len(table)):
                    entry = first + 8 * size * (k * columns + d)
                    for t in range(begin, end):
                        given, before = load(x, t, d), load(tile, t, k) if d else splat(0.0)
                        after = before + log_density(values[t - begin], entry)
                        store(tile, t, k, where(given == given, after, before))

    return densities


def _statistics(prepare: Formula, terms: Formula, size: int, count: int) -> Formula:
    def statistics(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
        first, columns = np.int64(table.ctypes.data), table.shape[1] // size
        example = prepare(splat(np.nan), first)
        values, example_terms = batch_like(example), terms(example, first)
        for begin in range(0, steps, BATCH):
            end = min(begin + BATCH, steps)
            for d in range(columns):
                for t in range(begin, end):
                    values[t - begin] = prepare(load(x, t, d), first + 8 * size * d)
                for k in range(len(table)):
                    entry = first + 8 * size * (k * columns + d)
                    seen, totals = splat(0.0), zeros_like(example_terms)
                    for t in range(begin, end):
                        given, weight = load(x, t, d), load(weights, t, k)
                        counted = (given == given) & (weight > 0.0)
                        seen = where(counted, seen + weight, seen)
                        found = terms(values[t - begin], entry)
                        totals = add_weighted(totals, found, weight, counted)
                    sums[k, (count + 1) * d] += lane_sum(seen)
                    for i in range(count):
                        sums[k, (count + 1) * d + 1 + i] += lane_sum(totals[i])

    return statistics


def _complete(tabulate: Formula, size: int) -> Formula:
    def complete(table: Floats) -> bool:
        for entry in range(0, table.size, size):
            tabulate(np.int64(table.ctypes.data) + 8 * entry)
        return True

    return complete


def _update(estimate: Formula, tabulate: Formula, size: int, count: int) -> Formula:
    def update(table: Floats, sums: Floats, settings: Floats) -> bool:
        """The settings have a row for each entry: the flags, then the floor.

        An entry without weight keeps its parameters.
        """
        columns = table.shape[1] // size
        averages = np.empty(count)
        for k in range(len(table)):
            for d in range(columns):
                weight = sums[k, (count + 1) * d]
                entry = np.int64(table[k, size * d :].ctypes.data)
                if weight > FAINTEST:
                    for i in range(count):
                        averages[i] = sums[k, (count + 1) * d + 1 + i] / weight
                    held = settings[k * columns + d]
                    better = estimate(entry, np.int64(averages.ctypes.data), held[-1], held)
                    for i in range(len(better)):
                        if not held[i]:
                            table[k, size * d + i] = better[i]
                    tabulate(entry)
        return True

    return update
