"""Timing and reporting, shared by all benchmarks."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any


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


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (_figure(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
