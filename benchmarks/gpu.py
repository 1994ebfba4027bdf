"""A Baum-Welch iteration on a GPU: ``python -m benchmarks.gpu [workload ...]``.

It needs the `cuda` extra, and a build of JAX for CUDA so that dynamax runs on the same card.
"""

import os
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

import markovia as mk
from benchmarks import peers
from benchmarks.timing import best_time, print_table
from benchmarks.workloads import ITERATIONS, WORKLOADS, Workload
from markovia.engine import cuda

SCALE = 20
HEADER = ["workload", "GPU, ms", "CPU, ms", "ratio", "dynamax, ms", "ratio", "CPU wins up to, rows"]


def iteration(work: Workload, device: str) -> tuple[float, np.ndarray]:
    """Its time in milliseconds, the upload included, and the fitted transition matrix."""

    def learn():
        data = mk.Sequences.from_lengths(work.x, work.lengths).to(device)
        return mk.baum_welch(work.model, data, max_iter=ITERATIONS, tol=0).model.transition

    seconds, transition = best_time(learn)
    return 1e3 * seconds / ITERATIONS, transition


def dynamax_iteration(work: Workload) -> float:
    """With the faster of its sequential and parallel smoothers, of those that fit on the card."""
    import jax

    if jax.default_backend() != "gpu":
        sys.exit("JAX sees no GPU; run pip install 'jax[cuda12]'")
    times = []
    for parallel in (False, True):
        try:
            times.append(best_time(peers.dynamax(work, parallel=parallel)["Baum-Welch"])[0])
        except jax.errors.JaxRuntimeError as error:
            print(f"dynamax, {work.name}, {parallel=}: {error!s:.80}", file=sys.stderr)
    return 1e3 * min(times, default=np.nan) / ITERATIONS


def largest_cpu_win(work: Workload) -> int:
    """Halve the data until the CPU is faster."""
    while len(work.x) > 100 and iteration(work, "cuda")[0] < iteration(work, "cpu")[0]:
        if len((smaller := work.scaled(0.5)).x) == len(work.x):
            return 0
        work = smaller
    return len(work.x)


def rows(names: tuple[str, ...]) -> Iterator[list]:
    for work in (work.scaled(SCALE) for work in WORKLOADS if not names or work.name in names):
        (gpu, found), (cpu, expected) = map(partial(iteration, work), ("cuda", "cpu"))
        np.testing.assert_allclose(found, expected, atol=1e-8)
        peer = dynamax_iteration(work)
        yield [work.name, gpu, cpu, cpu / gpu, peer, peer / gpu, f"{largest_cpu_win(work):,}"]


def main(names: tuple[str, ...] = ()) -> None:
    try:
        cuda.require()
    except ValueError as error:
        return print(f"Skipped: {error}")
    os.environ.setdefault("XLA_PYTHON_CLIENT_ALLOCATOR", "platform")  # or JAX keeps the memory
    return print_table(f"The workloads, {SCALE} times larger", HEADER, rows(names))


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
