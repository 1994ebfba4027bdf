"""`Sequences` whose blocks lie on the workers of a cluster."""

import copy
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, Self

import numpy as np
from dask.delayed import Delayed

from markovia.checks import Integers
from markovia.distributed import ordering
from markovia.distributed.tasks import fetch, keep, later
from markovia.engine.records import Extent
from markovia.sequences import Sequences, frames
from markovia.sequences.blocks import Block, Blocks, with_margins
from markovia.sequences.covariates import decoded
from markovia.sequences.stored import Selection, Stored


def from_dask(
    frame: Any, observed: Any, by: Any = None, time: Any = None, covariates: Any = None
) -> Sequences:
    """Take sequences from a Dask data frame, and leave them on the workers.

    The result goes wherever data do. Fitting and scoring send the parameters to the workers, and
    get sums back. Results for each row come back as NumPy arrays, in the frame's row order. The
    work runs on the current `dask.distributed.Client` or, without one, on Dask's threads.

    Parameters
    ----------
    frame : dask.dataframe.DataFrame
        The rows of a sequence may lie in any partitions. Only those that are out of order move.
    observed, covariates : column name or list of names
    by : column name or list of names, optional
        Rows with the same value form a sequence, in order of first appearance.
    time : column name, optional
        Sorts each sequence. A repeated time is an error.
    """
    if not (hasattr(frame, "to_delayed") and hasattr(frame, "columns")):
        remedy = "give a Dask data frame, or use mk.Sequences.from_frame for one in memory"
        raise ValueError(f"frame is a {type(frame).__name__}; {remedy}")
    header = frames.open_frame(frame._meta)
    values, columns = frames.take(header, "observed", observed)
    names = None if covariates is None else frames.take(header, "covariates", covariates)[1]
    stream = ordering.sort(frame.to_delayed(), ordering.Names(observed, by, time, covariates))

    data = Partitioned.__new__(Partitioned)
    data._set(bounds=stream.bounds, _keys=stream.keys, columns=columns, covariate_names=names)
    blocks = _Remote(_with_margins(stream, data, time is not None), stream.edges)
    list(blocks.each(_nothing))  # waits for the checks
    data._set(_blocks=blocks, time=None if time is None else _Column("time", blocks, ()))
    drivers = None if names is None else _Column("covariates", blocks, (len(names),))
    return data._hold(_Column("values", blocks, values.shape[1:]), drivers)


class Partitioned(Sequences):
    """What `from_dask` returns."""

    _blocks: "_Remote"

    def blocks(self, room: int) -> Blocks:
        blocks = copy.copy(self._blocks)
        blocks.device = self.device
        return blocks

    def read(self) -> Self:
        data, rows = super().read(), np.arange(len(self.values))
        positions = np.empty_like(rows)
        for number, places in enumerate(self._blocks.each(_places)):
            positions[places] = rows[slice(*self._blocks.edges[number : number + 2])]
        return data if (positions == rows).all() else data._with(positions=positions)

    @property
    def _keeps_order(self) -> bool:
        return False

    def _shell(self) -> Any:
        """A part is in memory, and must not drag the cluster's bookkeeping to a worker."""
        shell = Sequences.__new__(Sequences)
        shell._set(columns=self.columns, covariate_names=self.covariate_names, device=self.device)
        return shell


class _Remote(Blocks):
    """Blocks that stay on the workers, as does what is prepared from them."""

    device = "cpu"

    def __init__(self, parts: list[Delayed], edges: Integers) -> None:
        self._parts, self.edges, self.at_once = parts, edges, len(parts)

    def prepared(self, prepare: Callable[[Block], Any]) -> Self:
        parts = keep(later(_pack, [part], prepare, self.device) for part in self._parts)
        return type(self)(parts, self.edges)

    def run(self, function: Callable[..., Any], calls: Mapping[int, tuple[Any, ...]]) -> list[Any]:
        return fetch(later(function, [self._parts[i]], *given) for i, given in calls.items())


class _Column(Stored):
    """The values, the covariates or the times of remote blocks."""

    def __init__(self, name: str, blocks: _Remote, row: tuple[int, ...]) -> None:
        super().__init__(name, (), np.diff(blocks.edges), row)
        self._blocks = blocks

    def _fetch(self, wanted: dict[int, Selection]) -> list[np.ndarray]:
        return self._blocks.run(_read, {i: (self.name, rows) for i, rows in wanted.items()})


def _with_margins(stream: ordering.Stream, data: Sequences, has_time: bool) -> list[Delayed]:
    edges, blocks = stream.edges, []
    ranges = zip(pairwise(edges.tolist()), with_margins(edges, stream.bounds), strict=True)
    for (first, last), (low, high) in ranges:
        pieces, cuts = [], edges.clip(low, high)
        for i in np.flatnonzero(np.diff(cuts)).tolist():
            rows = slice(*(cuts[i : i + 2] - edges[i]).tolist())
            pieces.append(later(ordering.take, [stream.runs[i]], rows))
        outline = data._outline(np.array([low]), np.array([high]))
        blocks.append(later(_assemble, pieces, outline, (first - low, last - low), has_time))
    return keep(blocks)


def _assemble(*given: Any) -> Block:
    """From runs of rows, then the outline that they fill, its own extent, and if times count."""
    extent: Extent
    *pieces, outline, extent, has_time = given
    run = ordering.concatenate(pieces)
    places = run.places[slice(*extent)]
    is_range = (np.diff(places) == 1).all()
    data = outline._with(time=run.times if has_time else None)._hold(run.values, run.covariates)
    return Block(data, extent, slice(places[0], places[-1] + 1) if is_range else places)


def _pack(block: Block, prepare: Callable[[Block], Any], device: str) -> Any:
    return prepare(block._replace(data=block.data._with(device=device)))


def _read(block: Block, name: str, rows: Selection) -> np.ndarray:
    table = getattr(block.data, name)[slice(*block.extent)][rows]
    return decoded(table, block.data.covariate_levels) if name == "covariates" else table


def _places(block: Block) -> Selection:
    return block.places


def _nothing(block: Block) -> None:
    pass
