"""What a person sees while waiting: a search's progress, and a notice of compilation."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

Report = Callable[[int, float], None]


@contextmanager
def searching(shown: bool) -> Iterator[Report]:
    """Gives a function that takes the number of starts tried and the best log-likelihood."""
    if not shown:
        yield lambda tried, best: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda tried, best: bar.update(
            task, description=f"{tried} starts tried, best log-likelihood {best:,.3f}"
        )


class Compiling(event.Listener):
    """Explains the wait once, at a terminal or in a notebook.

    Numba announces a compilation only when its cache does not have the result.
    """

    has_spoken = False

    def on_start(self, announcement: event.Event) -> None:
        is_ours = str(announcement.data["dispatcher"].py_func.__module__).startswith("markovia.")
        is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
        if is_ours and is_watched and not self.has_spoken:
            self.has_spoken = True
            print("markovia is compiling for this machine; later runs skip this", file=sys.stderr)

    def on_end(self, announcement: event.Event) -> None:
        pass


event.register("numba:compile", Compiling())
