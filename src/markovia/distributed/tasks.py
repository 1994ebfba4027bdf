"""Calls on the workers.

No call changes what it is given, and Dask remembers how each result was made. So the work of a
worker that dies is done again by another.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from uuid import uuid4

import dask
from dask.delayed import Delayed
from dask.sizeof import sizeof

from markovia.datasets import MemoryDataset
from markovia.sequences import Sequences


def later(function: Callable[..., Any], inputs: Iterable[Delayed], *arguments: Any) -> Delayed:
    """`function(*inputs, *arguments)`. Dask does not look into the arguments, nor rebuild them."""
    # With a tuple for a key, each call is a group of its own. Dask would otherwise take a large
    # group with few inputs for the start of a graph, and run it far from its data.
    key = f"markovia-{function.__name__.strip('_')}-{uuid4().hex}", 0
    return dask.delayed(partial(_call, function, arguments))(*inputs, dask_key_name=key)


def keep(calls: Iterable[Delayed]) -> list[Delayed]:
    """Start the calls, and leave their results on the workers."""
    return list(dask.persist(*calls, optimize_graph=False))


def fetch(calls: Iterable[Delayed]) -> list[Any]:
    """Make the calls, and bring their results here."""
    return list(dask.compute(*calls, optimize_graph=False))


def _call(function: Callable[..., Any], arguments: tuple[Any, ...], *inputs: Any) -> Any:
    return function(*inputs, *arguments)


@sizeof.register((Sequences, MemoryDataset))
def _size_of_rows(rows: Sequences | MemoryDataset) -> int:
    """Dask moves whatever it takes for small to the worker that happens to be free."""
    return sum(map(sizeof, {id(part): part for part in vars(rows).values()}.values()))
