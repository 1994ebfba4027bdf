"""Timing and reporting, shared by all benchmarks."""

import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from markovia.engine import workspace


def best_time(function: Callable[[], Any], budget: float = 1.0) -> tuple[float, Any]:
    """The fastest of at least two calls, in seconds, and the last result.

    The first call, which may compile, does not count towards the `budget` of seconds.
    """
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < budget:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_memory(function: Callable[[], Any]) -> int:
    """The most bytes that a call holds at once, its result included. Compile it beforehand."""
    workspace._spare.clear()  # tiles kept from earlier calls would go uncounted
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (_figure(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
