"""Time against rows and states, and Baum-Welch's memory: ``python -m benchmarks.scaling``."""

from collections.abc import Iterator

import numpy as np

from benchmarks.timing import best_time, peak_memory, print_table
from benchmarks.workloads import CALLS, ITERATIONS, WORKLOADS, Workload

STATES = (2, 4, 8, 16, 32, 64, 128)


def seconds(work: Workload) -> np.ndarray:
    return np.array([best_time(call, 0.1)[0] for call in work.calls().values()])


def against_rows(scale: float) -> Iterator[list]:
    for work in WORKLOADS:
        small, large = work.scaled(scale), work.scaled(10 * scale)
        yield [work.name, f"{len(large.x):,}", *seconds(large) / seconds(small)]


def against_states(rows: int) -> Iterator[list]:
    previous = None
    for states in STATES:
        work = Workload("", "diagonal", states, 1, 1, rows)
        times = seconds(work)
        growth = "" if previous is None else float((times / previous).max())
        previous, memory = times, peak_memory(work.calls()["Baum-Welch"])
        per_row = 1e9 * times / rows / [1, 1, 1, ITERATIONS]
        yield [states, *per_row, growth, memory / 1e6, memory / work.x.nbytes]


def main(scale: float = 1) -> None:
    title = "Time on ten times the rows, as a multiple (linear is 10)"
    print_table(title, ["workload", "rows", *CALLS], against_rows(scale))
    rows = int(200_000 * scale)
    title = f"Nanoseconds a row against states, on {rows:,} Gaussian rows (quadratic growth is 4)"
    header = ["states", *CALLS, "largest growth", "Baum-Welch's peak, MB", "times the input"]
    print_table(title, header, against_states(rows))


if __name__ == "__main__":
    main()
