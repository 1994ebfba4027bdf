"""Shorten the first `markovia fit`. Numba uses one core, so a second process takes some kernels."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from numba.core import event

from markovia.engine.primitives.cache import writable_folder
from markovia.engine.threads import thread_count

_PROGRAM = "from markovia.learning.search.race import compile_ahead; compile_ahead()"


class _Starter(event.Listener):
    """Numba announces a compilation only when its cache does not have the result."""

    def __init__(self) -> None:
        self.has_tried, self.processes = False, list[subprocess.Popen[bytes]]()

    def on_start(self, announcement: event.Event) -> None:
        is_first, self.has_tried = not self.has_tried, True
        if is_first and sys.executable and thread_count() > 1 and writable_folder(thread_count):
            command, nowhere = [sys.executable, "-P", "-c", _PROGRAM], subprocess.DEVNULL
            with suppress(OSError):
                process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
                self.processes.append(process)

    def on_end(self, announcement: event.Event) -> None:
        pass


@contextmanager
def second_compiler() -> Iterator[None]:
    """Start it if anything must be compiled. What it has not cached in time is compiled here."""
    starter = _Starter()
    try:
        with event.install_listener("numba:compile", starter):
            yield
    finally:
        for process in starter.processes:
            process.kill()
            process.wait()
