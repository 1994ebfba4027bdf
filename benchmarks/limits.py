"""How near each workload comes to the machine's limits: ``python -m benchmarks.limits``.

The limits are measured on all threads: a large matrix product in BLAS, and a large copy. The work
is the least that the textbook algorithm does, with an exponential counted as 20 operations, and
the traffic is the input read once and the result written once. A share above 100% means that
markovia skips some of that work, or that the data stay in the cache.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
from llvmlite.binding import get_host_cpu_features

from benchmarks.timing import best_time, peak_memory, print_table
from benchmarks.workloads import ITERATIONS, WORKLOADS, Workload
from markovia.engine.threads import thread_count

HEADER = ["workload", "call", "of arithmetic", "of memory", "two threads against one"]
HEADER += ["peak, MB", "input, MB"]


def machine_limits() -> tuple[float, float]:
    """Operations and bytes a second."""
    matrix, threads = np.ones((2000, 2000)), thread_count()
    source, target = np.ones((2, threads, 2**25 // threads))
    with ThreadPoolExecutor(threads) as pool:
        copy = best_time(lambda: list(pool.map(np.copyto, target, source)))[0]
    return 2 * len(matrix) ** 3 / best_time(lambda: matrix @ matrix)[0], 2 * source.nbytes / copy


def least_work(work: Workload, call: str) -> tuple[int, int]:
    """The operations and the bytes of traffic in one call."""
    k, d, rows = work.states, work.width, len(work.x)
    density = k * {"categorical": 0, "diagonal": 4 * d, "full": d * d + 3 * d}[work.family]
    exponentials, step = 20 * k * (work.family != "categorical"), 2 * k * k + k
    operations, written = {
        "likelihood": (density + exponentials + step, 0),
        "smooth": (density + exponentials + 2 * step, 8 * k),
        "Viterbi": (density + step, 8),
        "Baum-Welch": (2 * density + exponentials + 3 * step, 0),
    }[call]
    repeats = ITERATIONS if call == "Baum-Welch" else 1
    return repeats * rows * operations, repeats * (work.x.nbytes + rows * written)


def timings(scale: float) -> dict[tuple[str, str], float]:
    calls = {work.name: work.scaled(scale).calls() for work in WORKLOADS}
    return {(name, c): best_time(f, 0.3)[0] for name in calls for c, f in calls[name].items()}


def shares(scale: float, times: dict, limits: tuple[float, float]) -> Iterator[list]:
    with patch.dict(os.environ, MARKOVIA_THREADS="1"):
        one = timings(scale)
    with patch.dict(os.environ, MARKOVIA_THREADS="2"):
        two = timings(scale)
    for work in (work.scaled(scale) for work in WORKLOADS):
        for call, function in work.calls().items():
            key = work.name, call
            reached = np.divide(least_work(work, call), limits) / times[key]
            memory = peak_memory(function) / 1e6, work.x.nbytes / 1e6
            yield [*key, *(f"{share:.0%}" for share in reached), one[key] / two[key], *memory]


def timings_without_avx512(scale: float) -> dict[tuple[str, str], float]:
    """From a new process, because Numba reads the CPU's features once."""
    features = get_host_cpu_features().flatten()
    for prefix in ("avx512", "avx10", "evex512"):
        features = features.replace(f"+{prefix}", f"-{prefix}")
    code = "import pickle, sys; from benchmarks.limits import timings\n"
    code += f"pickle.dump(timings({scale}), sys.stdout.buffer)"
    environment = os.environ | {"NUMBA_CPU_FEATURES": features}
    return pickle.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))


def main(scale: float = 1) -> None:
    times, limits = timings(scale), machine_limits()
    title = f"Share of {limits[0] / 1e9:.0f} GFLOP/s and of {limits[1] / 1e9:.0f} GB/s"
    print_table(title, HEADER, shares(scale, times, limits))
    if not get_host_cpu_features().get("avx512f"):
        print("\nThis CPU has no AVX-512, so every figure is one with AVX-512 off.")
        return
    narrow = timings_without_avx512(scale)
    title = "Times slower with AVX-512 off; divide the ratios to the peers by this"
    rows = ([*key, narrow[key] / seconds] for key, seconds in times.items())
    print_table(title, ["workload", "call", "times slower"], rows)


if __name__ == "__main__":
    main()
