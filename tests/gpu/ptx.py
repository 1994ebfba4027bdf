"""Compile kernels for an H100, which takes no card: ``python -m tests.gpu.ptx [what]``.

The simulator interprets kernels, so only this shows that NVIDIA's compiler accepts them. Ordinary
calls run against a stand-in for the driver, which compiles what they launch to a cubin and runs it
on the host (see `host`). It prints each kernel's registers, spills and CPU time to compile.

`what` is "one" family, a "nested" one and a team (the default), the benchmarks' "workloads", all
"jobs", or "all" families and jobs.
"""

import ctypes
import re
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from numba import cuda
from numba.cuda.codegen import CUDACodeLibrary
from numba.cuda.cudadrv import driver
from numba.cuda.dispatcher import CUDADispatcher, _Kernel
from numpy.testing import assert_allclose

import markovia as mk
from markovia.engine.cuda import addresses, memory
from markovia.engine.records import Job
from markovia.engine.request import Request
from tests.gpu import host

CAPABILITY = (9, 0)
CHAIN = [0.5, 0.3, 0.2], [[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.3, 0.0, 0.7]]
USAGE = r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads"


def usage(kernel):
    """What ptxas said of a kernel: its registers, and bytes of stack, spill stores and loads."""
    log = kernel.library.get_linkerinfo((*CAPABILITY, "a"))
    if not (found := re.findall(USAGE, log)):  # it was compiled for a real card, and kept
        return ["?"] * 4
    stack, *spills = np.array(found, int).T
    return int(re.search(r"sed (\d+) registers", log)[1]), stack.max(), *map(sum, spills)


@contextmanager
def without_a_card(report=None):
    """Stand in for the driver. `report` gets each kernel, and how long it took to make."""
    device = SimpleNamespace(compute_capability=CAPABILITY, id=0)
    context = SimpleNamespace(device=device)
    verbose = partial(driver.LinkerOptions, ptxas_options=["-v"], no_cache=True)

    def compile_(dispatcher, signature, original=CUDADispatcher.compile):
        hits, start = dispatcher._cache_hits.total(), time.process_time()
        kernel = original(dispatcher, signature)
        if report:
            made = "loaded" if dispatcher._cache_hits.total() > hits else "compiled"
            report(dispatcher, kernel, f"{made} in {time.process_time() - start:.2f} s")
        return kernel

    def prepare(kernel, kind, value, stream, copies, words, original=_Kernel._prepare_args):
        if not isinstance(value, np.ndarray):
            return original(kernel, kind, value, stream, copies, words)
        fields = 0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides
        return words.extend(map(ctypes.c_int64, fields))

    def launch(stream, config, library, *words):
        host.run(library, words, config.grid[0], config.block[0], config.shmem_size)

    def function_of(library):
        library.get_cubin()
        return SimpleNamespace(kernel=library, module=SimpleNamespace(initialized=True))

    def allocate(size):
        block = np.full(size + 256, 255, np.uint8)  # NaN, or -1, wherever a kernel has not written
        return block, -(-block.ctypes.data // 256) * 256

    def copyable(place):
        array = addresses.on_host(place.address, place.shape, place.dtype)
        return SimpleNamespace(
            copy_to_device=lambda source: np.copyto(array, source, "no"),
            copy_to_host=lambda target=None: (
                array.copy() if target is None else np.copyto(target, array, "no")
            ),
        )

    with ExitStack() as stack:
        for owner, name, value in [
            (sys.modules["numba.cuda.dispatcher"], "get_current_device", lambda: device),
            (sys.modules["numba.cuda.cudadrv.devices"], "get_context", lambda: context),
            (cuda, "current_context", lambda: context),
            (cuda, "get_current_device", lambda: device),
            (cuda, "is_available", lambda: True),
            (cuda, "synchronize", lambda: None),
            (driver, "_to_core_stream", lambda stream: stream),
            (sys.modules["numba.cuda.dispatcher"], "launch", launch),
            (driver, "LinkerOptions", verbose),
            (CUDACodeLibrary, "get_cufunc", function_of),
            (CUDADispatcher, "compile", compile_),
            (_Kernel, "_prepare_args", prepare),
            (memory, "allocate", allocate),
            (memory, "view", addresses.on_host),
            (memory, "_copyable", copyable),
            (memory, "free_bytes", lambda: 2**31),
        ]:
            stack.enter_context(patch.object(owner, name, value))
        yield


def report(dispatcher, kernel, made):
    assert kernel.library._cubin_cache[(*CAPABILITY, "a")].code.startswith(b"\x7fELF")
    name, names = dispatcher.py_func.__name__, dispatcher.py_func.__globals__
    if name == "run_shares":
        name = f"{Job(names['JOB']).name}, K = {names['STATES'] or 'any'}"
        name += f", teams of {names['TEAM']}" * (names["TEAM"] > 1)
    figures = "{} registers, {} bytes of stack, {} and {} spilled".format(*usage(kernel))
    print(f"  {name}: {figures}; {made}", flush=True)


def check(name, model, data, *calls):
    """Each call must give what it does on the CPU."""
    print(name)
    for call in calls:
        assert_allclose(call(model, data.to("cuda")), call(model, data), rtol=1e-8, atol=1e-12)


def update(model, data):
    """The E-step's sums, as one vector."""
    found = mk.datasets.prepare(model, data).expect(model, True, True)
    return np.concatenate([np.ravel(part) for part in found])


def path(model, data):
    return model.viterbi(data).states


def predicted(model, data):
    return mk.datasets.prepare(model, data).run(model, Request(Job.PREDICT)).rows


def sampled(model, lengths=(500, 30, 1)):
    return mk.Sequences.from_lengths(model.sample(sum(lengths), rng=0)[0], lengths)


def check_workload(work):
    """On few rows, but with the kernels that they have when they fill the card."""
    from tests.gpu.card import traffic

    model, data = work.model, sampled(work.model, [8000] if work.sequences == 1 else [30, 9])
    with patch("markovia.engine.plan._CARD_THREADS", 1):
        check(work.name, model, data, update, mk.HMM.log_likelihood)
        dataset = mk.datasets.prepare(model, data.to("cuda"))
        for _ in range(4):  # the first ones settle the plan
            with traffic() as sizes:
                dataset.expect(model, True, True)
    print(f"  an iteration moves {sum(sizes):,} bytes in {len(sizes)} copies")


def main(extent):
    if extent == "one":  # for which nothing but the cuda extra need be installed
        model = mk.HMM(*CHAIN, mk.Poisson([1, 4, 9]))
        return check("Poisson", model, sampled(model), mk.HMM.log_likelihood)
    from benchmarks.workloads import WORKLOADS
    from tests.gpu.families import EMISSIONS

    for name in EMISSIONS if extent == "all" else ["nested"] * (extent == "nested"):
        model = mk.HMM(*CHAIN, EMISSIONS[name])
        check(name, model, sampled(model), update)
    if extent != "workloads":
        moves = np.random.default_rng(0).dirichlet(np.ones(19), 19)
        model = mk.HMM(moves[0], moves, mk.Poisson(1.0 + np.arange(19)))
        jobs = (path, predicted, mk.HMM.smooth, mk.HMM.pairwise) if extent != "nested" else ()
        check("teams", model, sampled(model, [150, 9]), update, *jobs)
    for work in WORKLOADS[1:] if extent == "workloads" else ():
        check_workload(work)
    if extent in ("all", "jobs"):
        model = mk.HMM(*CHAIN, mk.Categorical(np.random.default_rng(0).dirichlet([1] * 99, 3)))
        check("many symbols", model, sampled(model), update, path, predicted)
        moves = mk.LogitTransition([[0, -1], [-2, 0]], [[[0], [1]], [[-2], [0]]])
        model, rng = mk.HMM([0.5, 0.5], moves, mk.Poisson([1, 5])), np.random.default_rng(0)
        data = mk.Sequences([rng.poisson(3, 500)], covariates=[rng.normal(size=500)])
        jobs = path, mk.HMM.filter, mk.HMM.smooth, mk.HMM.pairwise
        check("covariates", model, data, update, *jobs)
        model = mk.HMM([0.5, 0.5], np.eye(2), mk.Gaussian([0, 30], variances=[1, 1]))
        data = mk.Sequences([np.repeat([0.0, 30], [300, 400])])
        check("underflow", model, data, update, *jobs, mk.HMM.forward, mk.HMM.backward)
    return None


if __name__ == "__main__":
    with without_a_card(report):
        main(sys.argv[1] if len(sys.argv) > 1 else "nested")
