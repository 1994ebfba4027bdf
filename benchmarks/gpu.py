"""The GPU beside the CPU and dynamax, and its targets: ``python -m benchmarks.gpu [workload ...]``.

It needs the `cuda` extra, and a build of JAX for CUDA so that dynamax runs on the same card. It
checks the card's answers against the CPU's, and is sized to end within ten minutes.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import markovia as mk
from benchmarks import peers
from benchmarks.timing import best_time, print_table
from benchmarks.workloads import ITERATIONS, WORKLOADS, Workload
from markovia.engine import cuda

SCALES = {"speech": 20, "tagging": 10, "sensors": 10, "signal": 10, "genome": 10, "large": 10}
PEER_SECONDS = 40  # for each workload; what dynamax has not done by then is left out
HEADER = ["workload", "markovia on the card", "markovia on the CPU", "dynamax on the card"]


class Times(NamedTuple):
    """In milliseconds."""

    iteration: float
    likelihood: float

    def __str__(self) -> str:
        return "; ".join("-" if math.isnan(ms) else f"{ms:,.{2 * (ms < 100)}f}" for ms in self)


def workload(name: str, scale: float) -> Workload:
    return next(work for work in WORKLOADS if work.name == name).scaled(scale)


def on_the_card(work: Workload) -> mk.Sequences:
    """As if the rows came from CuPy or PyTorch."""
    from numba.cuda import to_device

    return mk.Sequences.from_lengths(to_device(work.x), work.lengths)


def measure(work: Workload, data: mk.Sequences) -> tuple[Times, np.ndarray]:
    """The times, and the answers to compare. An iteration bears its share of the call's set-up."""
    model = work.model
    learning, fit = best_time(lambda: mk.baum_welch(model, data, max_iter=ITERATIONS, tol=0))
    scoring, score = best_time(lambda: model.log_likelihood(data))
    return Times(1e3 * learning / ITERATIONS, 1e3 * scoring), np.append(fit.history, score)


def in_a_process(call: str, seconds: float, **variables: str) -> list[float]:
    """The two figures that a function of this module prints, or NaN for any that it does not."""
    command = [sys.executable, "-c", f"from benchmarks.gpu import *; {call}"]
    with tempfile.TemporaryFile("w+") as output:
        try:
            subprocess.run(command, stdout=output, env=os.environ | variables, timeout=seconds)
        except subprocess.TimeoutExpired:
            print(f"{call} was stopped after {seconds} s", file=sys.stderr)
        output.seek(0)
        return [*map(float, output), math.nan, math.nan][:2]


def print_dynamax(name: str, scale: float) -> None:
    """One long sequence gets its parallel smoother, and many get the sequential one."""
    import jax

    if jax.default_backend() != "gpu":
        sys.exit("JAX sees no GPU; run pip install 'jax[cuda13]' dynamax")
    work = workload(name, scale)
    calls = peers.dynamax(work, parallel=work.sequences == 1)
    print(1e3 * best_time(calls["Baum-Welch"])[0] / ITERATIONS, flush=True)
    print(1e3 * best_time(calls["likelihood"])[0], flush=True)


def print_first_call() -> None:
    """The seconds from rows on the host to the end of an iteration."""
    work = workload("speech", 0.1)
    data, start = work.data(), time.perf_counter()
    mk.baum_welch(work.model, data.to("cuda"), max_iter=1, tol=0)
    print(time.perf_counter() - start)


def rows(names: tuple[str, ...], found: list[list[Times]]) -> Iterator[list]:
    for name in names:
        work = workload(name, SCALES[name])
        (card, answers), (cpu, expected) = (
            measure(work, data) for data in (on_the_card(work), work.data())
        )
        np.testing.assert_allclose(answers, expected, rtol=1e-9)
        call = f"print_dynamax({name!r}, {SCALES[name]})"
        peer = in_a_process(call, PEER_SECONDS, XLA_PYTHON_CLIENT_PREALLOCATE="false")
        found.append([card, cpu, Times(*peer)])
        yield [f"{name} x {SCALES[name]}", *found[-1]]


def targets(found: list[list[Times]]) -> Iterator[list]:
    """Ratios to dynamax are over the workloads that it finished."""
    card, cpu, peer = np.array(found).swapaxes(0, 1)
    ratios = [
        ("Baum-Welch against dynamax, geometric mean", (peer / card)[:, 0], _geometric_mean, 5),
        ("Likelihood against dynamax, geometric mean", (peer / card)[:, 1], _geometric_mean, 2),
        ("Either against dynamax, at worst", (peer / card).ravel(), min, 1),
        ("Baum-Welch against the CPU, geometric mean", (cpu / card)[:, 0], _geometric_mean, 5),
        ("Likelihood against the CPU, geometric mean", (cpu / card)[:, 1], _geometric_mean, 5),
    ]
    for name, each, summary, least in ratios:
        known = each[~np.isnan(each)]
        ratio = float(summary(known)) if len(known) else math.nan
        yield [f"{name}, times faster", ratio, f"at least {least}", _verdict(ratio - least)]
    with tempfile.TemporaryDirectory() as cache:
        for name, most in (("First call, with an empty cache", 10), ("First call, cached", 2)):
            seconds = in_a_process("print_first_call()", 60, NUMBA_CACHE_DIR=cache)[0]
            yield [f"{name}, s", seconds, f"at most {most}", _verdict(most - seconds)]


def _geometric_mean(ratios: np.ndarray) -> float:
    return np.exp(np.log(ratios).mean())


def _verdict(margin: float) -> str:
    return "not measured" if math.isnan(margin) else "met" if margin >= 0 else "missed"


def main(names: tuple[str, ...] = ()) -> None:
    if unknown := [name for name in names if name not in SCALES]:
        sys.exit(f"there is no workload {unknown[0]!r}; choose from {', '.join(SCALES)}")
    try:
        cuda.require()
    except ValueError as error:
        return print(f"Skipped: {error}")
    found: list[list[Times]] = []
    title = "Milliseconds for a Baum-Welch iteration; then for the likelihood"
    print_table(title, HEADER, rows(names or tuple(SCALES), found))
    return print_table("Targets", ["target", "found", "wanted", "verdict"], targets(found))


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
