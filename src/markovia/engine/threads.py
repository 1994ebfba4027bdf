"""A pool of threads that survives a fork, several callers and Ctrl-C."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import TypeVar

from markovia.machine import cpu_count

Item = TypeVar("Item")


def thread_count() -> int:
    """`MARKOVIA_THREADS`, or else as many as the machine and other libraries' limits allow."""
    setting = os.environ.get("MARKOVIA_THREADS")
    if not setting:
        return min([cpu_count(), *_shared_limits()])
    if not setting.strip().isdecimal() or int(setting) < 1:
        raise ValueError(f"MARKOVIA_THREADS is {setting!r}; set it to a whole number, 1 or more")
    return int(setting)


def _shared_limits() -> Iterator[int]:
    """Schedulers and process pools set these. One that is no count is left to its own library."""
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        outermost = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP takes a list
        if outermost.isdecimal() and int(outermost):
            yield int(outermost)


def spread(
    task: Callable[[Item], Iterator[None]], items: Sequence[Item], *, calls_python: bool = False
) -> None:
    """Run `task` on every item. A task yields wherever it may be abandoned.

    Compiled code that `calls_python` runs on one thread, as users' code expects. That is never the
    main thread, because a Ctrl-C delivered inside a callback would be swallowed.
    """
    delegated = calls_python and threading.current_thread() is threading.main_thread()
    queue, stopped = iter(items), False

    def work() -> None:
        nonlocal stopped
        try:
            for item in queue:
                for _ in task(item):
                    if stopped:
                        return
        except BaseException:
            stopped = True
            raise

    if not delegated and (calls_python or len(items) == 1):
        return work()
    helpers: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # the interpreter is closing, and starts no more threads
            for _ in range(1 if delegated else min(thread_count(), len(items)) - 1):
                helpers.append(_pool().submit(work))
        if not (delegated and helpers):
            work()
        for helper in helpers:
            if delegated or not helper.cancel():
                helper.result()
    except BaseException:
        stopped = True
        wait([helper for helper in helpers if not helper.cancel()])
        raise


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(256, thread_name_prefix="markovia")  # threads start on demand


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
