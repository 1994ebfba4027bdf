"""Compile a kernel when it is first launched, and keep it on disk beside those of the CPU."""

import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np
from numba import cuda
from numba.core import serialize

from markovia.engine.cuda.addresses import SIMULATED
from markovia.engine.cuda.binding import Binding
from markovia.engine.primitives.cache import KernelCache
from markovia.engine.primitives.compiler import fingerprint, roomy
from markovia.engine.primitives.team import WARP

_BLOCK = 2 * WARP  # threads
_MORE_FRAMES = 3000  # each function is compiled within the compilation of its caller
_lock = threading.RLock()


def launchable(function: Callable[..., None], identity: Iterable[Any] = ()) -> Any:
    """A kernel. `identity` tells it from other bindings of the same function."""
    if SIMULATED:  # NumPy would warn of each infinity, in every thread
        return cuda.jit(np.errstate(all="ignore")(lambda *given: function(*given)))
    function.__qualname__ = f"{function.__name__}_{fingerprint(function, *identity)}"
    kernel = cuda.jit(function, lto=False)  # there is nothing to link, and NVVM would run twice
    kernel._cache = _CubinCache(function)
    kernel.compile = partial(_deeply, kernel.compile)
    return kernel


@cache
def plain_kernel(function: Callable[..., None]) -> Any:
    """The kernel of a function that has no variants."""
    return launchable(Binding().copy(function))


def spread_over(threads: int) -> tuple[int, int]:
    """The blocks of a launch, and the threads in each."""
    return -(-threads // _BLOCK), min(threads, _BLOCK)


@contextmanager
def launching() -> Iterator[None]:
    """One thread at a time, and without Numba's warning that a launch is too small for the card."""
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")
        yield


def _deeply(compile_: Callable[[Any], Any], signature: Any) -> Any:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _MORE_FRAMES)
    try:
        return roomy(compile_, signature)
    finally:
        sys.setrecursionlimit(limit)


class _CubinCache(KernelCache):
    """Keeps what numba-cuda's own cache would, which includes the machine code for this card."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        from numba.cuda.dispatcher import _Kernel

        payload = self._load(signature, _target())
        return payload and _Kernel._rebuild(**pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        self._save(signature, _target(), serialize.dumps(result._reduce_states()))


def _target() -> tuple[Any, ...]:
    """The card, and the tools that make and load its code."""
    capability = tuple(cuda.current_context().device.compute_capability)
    return capability, cuda.runtime.get_version(), version("numba-cuda"), version("cuda-core")
