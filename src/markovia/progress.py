"""A live display of a search."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
        task = bar.add_task("starting (the first run after installing also compiles)", total=None)
        yield lambda tried, best: bar.update(
            task, description=f"{tried} starts tried, best log-likelihood {best:,.3f}"
        )
