"""A pool of threads that survives a fork, several callers and Ctrl-C.

`concurrent.futures` takes its locks in Python code, where a Ctrl-C can leave one held for ever.
So does `Thread.start`, which may then raise another error in its place. The threads, queues and
locks here are built in, so each of their operations happens whole or not at all.
"""

import os
import sys
import threading
from _thread import start_new_thread
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from queue import SimpleQueue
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
    queue, errors = iter(items), list[BaseException]()

    def work() -> None:
        try:
            for item in () if errors else queue:
                for _ in task(item):
                    if errors:
                        return
        except BaseException as error:
            errors.append(error)

    def assist(busy: threading.Lock) -> None:
        with busy:
            work()
        finished.put(None)

    is_main = threading.current_thread() is threading.main_thread()
    delegates = calls_python and is_main and _pool("callbacks").grow_to(1) > 0
    wanted = 0 if calls_python or len(items) < 2 else min(thread_count(), len(items)) - 1
    pool = _pool("callbacks" if delegates else "kernels")
    locks = [threading.Lock() for _ in range(delegates or pool.grow_to(wanted))]
    finished = SimpleQueue[None]()
    try:
        for busy in locks:
            pool.tasks.put(partial(assist, busy))
        if delegates:
            finished.get()
        else:
            work()
        _wait_for(locks)
    except BaseException as error:
        errors.append(error)
        _wait_for(locks)
        raise
    if errors:
        raise errors[0]


def _wait_for(locks: list[threading.Lock]) -> None:
    """Only for threads that have begun. One that begins later finds nothing to do."""
    for busy in locks:
        with busy:
            pass


class _Pool:
    """Threads that run the functions put into `tasks`."""

    def __init__(self) -> None:
        self.tasks, self._size = SimpleQueue[Callable[[], None]](), 0

    def grow_to(self, size: int) -> int:
        """Returns how many of that many threads there are: a closing interpreter starts none."""
        if sys.is_finalizing():
            return 0
        while self._size < size:
            try:
                start_new_thread(self._serve, ())
            except RuntimeError:
                return self._size
            self._size += 1
        return size

    def _serve(self) -> None:
        while True:
            self.tasks.get()()


@cache
def _pool(purpose: str) -> _Pool:
    return _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
