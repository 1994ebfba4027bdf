"""Symbols in a mapped file, and on a local Dask cluster, beside the same in memory.

Run `python -m benchmarks.large [mapped] [chromosome] [cluster] [--scale 0.1]`. The mapped file
takes 500 MB of the temporary directory, and the decoded path as much again. The chromosome is a
made-up FASTA file, which goes through the command line. Memory is measured as Linux reports it.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from dask.distributed import Client

import markovia as mk
from benchmarks.timing import best_time, print_table
from markovia.distributed import from_dask

QUARTERS = np.full(4, 0.25)
TRUTH = mk.HMM(QUARTERS, 0.96 * np.eye(4) + 0.01, mk.Categorical(0.6 * np.eye(4) + 0.1))
START = mk.HMM(QUARTERS, 0.6 * np.eye(4) + 0.1, mk.Categorical(0.2 * np.eye(4) + 0.2))
ITERATIONS, WORKERS, PARTITIONS = 3, 2, 4


def symbols(rows: int, seed: int = 0) -> np.ndarray:
    return TRUTH.sample(rows, rng=seed)[0].astype(np.uint8)


def baum_welch(data: Any, iterations: int = ITERATIONS) -> mk.Fit:
    return mk.baum_welch(START, data, max_iter=iterations, tol=0)


def watched(call: Callable[[], Any]) -> tuple[float, float]:
    """The seconds that a call takes, and the process's peak memory in MB, mapped files aside."""
    process, done, peak = psutil.Process(), threading.Event(), 0

    def watch() -> None:
        nonlocal peak
        while True:
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            if done.wait(0.02):
                return

    watcher, start = threading.Thread(target=watch), time.perf_counter()
    watcher.start()
    try:
        call()
    finally:
        seconds = time.perf_counter() - start
        done.set()
        watcher.join()
    return seconds, peak / 1e6


def mapped(rows: int, folder: Path) -> Iterator[list]:
    small = symbols(rows // 50)
    with (folder / "symbols").open("wb") as file:
        for _ in range(50):
            small.tofile(file)
    large = np.memmap(folder / "symbols", np.uint8, "r")
    path = np.memmap(folder / "path", np.int8, "w+", shape=len(large))
    calls = {
        "log_likelihood": TRUTH.log_likelihood,
        "viterbi": lambda x: TRUTH.viterbi(x, out=None if x is small else path[: len(x)]),
        f"baum_welch, {ITERATIONS} updates": baum_welch,
        "fit, to a gain of 1e-8 a row": lambda x: mk.fit(x, mk.Categorical, 4, tol=1e-8 * len(x)),
    }
    for name, call in calls.items():
        in_memory = best_time(partial(call, small), 0)[0] / len(small)
        call(large[: len(small)])
        seconds, peak = watched(partial(call, large))
        per_row = seconds / len(large)
        yield [name, seconds, 1e9 * per_row, 1e9 * in_memory, in_memory / per_row, peak]


def write_chromosome(path: Path, letters: int) -> None:
    """Stretches rich or poor in G and C, with a gap of N in the middle, in lines of 50."""
    chain = [[1 - 1e-5, 1e-5], [1e-3, 1 - 1e-3]]
    model = mk.HMM([1, 0], chain, mk.Categorical([[0.3, 0.2, 0.2, 0.3], [0.15, 0.35, 0.35, 0.15]]))
    with path.open("wb") as file:
        file.write(b">chr1\n")
        for part in range(50):
            bases = np.frombuffer(b"ACGT", np.uint8)[model.sample(letters // 50, rng=part)[0]]
            if part == 25:
                bases[:] = ord("N")
            lines = bases[: len(bases) // 50 * 50].reshape(-1, 50)
            file.write(np.pad(lines, ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes())


def command(*arguments: object) -> tuple[float, float]:
    """The seconds that a command takes, and its peak resident memory in MB."""
    start, words = time.perf_counter(), [sys.executable, "-m", "markovia", *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"markovia {arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def chromosome(letters: int, folder: Path) -> Iterator[list]:
    fasta, model, bed = (folder / name for name in ("chr1.fa", "model.json", "states.bed"))
    write_chromosome(fasta, letters)
    yield ["fit --states 2", *command("fit", fasta, "--states", 2, "-o", model), ""]
    for method in ("viterbi", "smooth"):
        costs = command("decode", model, fasta, "--method", method, "-o", bed)
        yield [f"decode --method {method}, to BED", *costs, f"{bed.read_text().count(chr(10)):,}"]


def partition(rows: int, seed: int) -> pd.DataFrame:
    return pd.DataFrame({"x": symbols(rows // PARTITIONS, seed)})


def both(rows: int) -> tuple[mk.Sequences, np.ndarray]:
    """One sequence, made on the workers and straddling their partitions, and the same here."""
    make = partial(partition, rows)
    frame = dd.from_map(make, range(PARTITIONS), meta=pd.DataFrame({"x": np.empty(0, np.uint8)}))
    return from_dask(frame, "x"), np.concatenate([make(seed)["x"] for seed in range(PARTITIONS)])


def loopback_bytes() -> int:
    counters = psutil.net_io_counters(pernic=True)
    return sum(found.bytes_sent for name, found in counters.items() if name.startswith("lo"))


def per_iteration(data: Any, more: int) -> tuple[float, float, mk.Fit]:
    """Seconds and bytes sent, as the difference that `more` iterations make."""
    costs = []
    for iterations in (1, 1, 1 + more):
        before = np.array([time.perf_counter(), loopback_bytes()])
        fit = baum_welch(data, iterations)
        costs.append([time.perf_counter(), loopback_bytes()] - before)
    return *((costs[2] - costs[1]) / more).tolist(), fit


def difference(one: mk.Fit, other: mk.Fit) -> float:
    parts = (
        np.hstack([model.transition, model.emission.probabilities, model.initial[:, None]])
        for model in (one.model, other.model)
    )
    return float(np.abs(np.subtract(*parts)).max())


def cluster(sizes: list[int], found: list[tuple[float, float]]) -> Iterator[list]:
    for rows in sizes:
        spread, data = both(rows)
        (theirs, sent, fit), (ours, _, expected) = (per_iteration(d, 20) for d in (spread, data))
        found.append((theirs, ours))
        yield [f"{rows:,}", 1e3 * ours, 1e3 * theirs, sent / 1e3, difference(fit, expected)]


def with_a_loss(client: Client, rows: int) -> float:
    """How far a fit that loses a worker on the way ends from one in this process."""
    spread, data = both(rows)
    seconds = best_time(partial(baum_welch, spread, 30), 0)[0]
    victim = min(client.run(os.getpid).values())
    killer = threading.Timer(seconds / 3, os.kill, (victim, signal.SIGKILL))
    killer.start()
    fit = baum_welch(spread, 30)
    if not killer.finished.is_set():
        killer.cancel()
        raise SystemExit("the fit ended before the worker was killed; run it again")
    return difference(fit, baum_welch(data, 30))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="mapped, chromosome or cluster; by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="of the number of rows")
    arguments = parser.parse_args()
    parts = arguments.parts or ["mapped", "chromosome", "cluster"]
    million = int(1e6 * arguments.scale)
    if "chromosome" in parts:  # first, since a child's peak memory starts from its parent's
        with tempfile.TemporaryDirectory() as folder:
            print_table(
                f"A chromosome of {250 * million:,} letters in FASTA",
                ["command", "seconds", "peak MB", "segments"],
                chromosome(250 * million, Path(folder)),
            )
    if "mapped" in parts:
        with tempfile.TemporaryDirectory() as folder:
            print_table(
                f"{500 * million:,} mapped symbols with 4 states, and {10 * million:,} in memory",
                ["call", "seconds", "ns a row", "in memory", "share of its speed", "peak MB"],
                mapped(500 * million, Path(folder)),
            )
    if "cluster" not in parts:
        return
    sizes, found = [million // 10, 2 * million, 20 * million], list[tuple[float, float]]()
    options = {"n_workers": WORKERS, "threads_per_worker": 1, "dashboard_address": None}
    with Client(
        host="127.0.0.1", silence_logs=50, env={"MARKOVIA_THREADS": "1"}, **options
    ) as client:
        print_table(
            f"A Baum-Welch iteration on {WORKERS} worker processes, in {PARTITIONS} partitions",
            ["rows", "one process (ms)", "cluster (ms)", "kB moved", "largest difference"],
            cluster(sizes, found),
        )
        print(f"\nLargest difference after a worker is killed: {with_a_loss(client, million):.2g}")
    overhead, per_row = found[0][0] - found[0][1], found[-1][1] / sizes[-1]
    print(f"An iteration costs {1e3 * overhead:.0f} ms more on the cluster, so two machines")
    print(f"like this one would pay from {2 * overhead / per_row / 1e6:.0f} million rows.")


if __name__ == "__main__":
    main()
