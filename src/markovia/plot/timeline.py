"""Where rows stand on the horizontal axis."""

import contextlib
import datetime
import re
from typing import Any, NamedTuple

import matplotlib.dates as mdates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from markovia.checks import Floats, Integers
from markovia.plot import style
from markovia.sequences import Sequences

BINS = 1200  # about one for each pixel
_MOST_SEPARATORS = 40
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ][\d:.]+)?)?")


class Timeline(NamedTuple):
    """Positions that increase, and what the axis calls them."""

    x: Floats
    name: str = "row"
    is_dates: bool = False
    zone: datetime.tzinfo | None = None
    labels: np.ndarray | None = None  # for times that cannot be measured along an axis

    @classmethod
    def of(cls, times: Any, data: Sequences, span: slice) -> "Timeline":
        """For a span of `data.values`, from a time for each of the caller's rows."""
        places = np.arange(len(data.values))[span]
        rows = (places - places[0]).astype(np.float64)
        if times is None:
            return cls(rows)
        name = getattr(times, "name", None)
        name = style.plain(name, 60) if isinstance(name, str) else ""
        given = np.asarray(times.to_timestamp() if type(times).__name__ == "PeriodIndex" else times)
        positions = np.arange(len(data.values)) if data.positions is None else data.positions
        if given.shape != positions.shape:
            wanted = f"one for each of the {len(positions)} rows"
            raise ValueError(f"times has shape {given.shape}; give {wanted}")
        inside = np.flatnonzero((places[0] <= positions) & (positions <= places[-1]))
        inside = inside[np.argsort(positions[inside], kind="stable")]
        given, known = given[inside], positions[inside] - places[0]
        x, is_dates = _measured(given)
        if x is not None and np.isfinite(x).all() and (np.diff(x) > 0).all():
            return cls(np.interp(rows, known, x), name, is_dates, getattr(given[0], "tzinfo", None))
        if np.isin(data.bounds, places[1:]).any():  # times start again with each sequence
            return cls(rows)
        labels = np.full(len(rows), "", object)
        labels[known] = given.astype(str)
        return cls(rows, name, labels=labels)

    def bins(self) -> tuple[Integers, Floats]:
        """The first row of each of at most about `BINS` bins, and the bins' edges."""
        x = self.x
        steps = np.diff(x) if len(x) > 1 else np.ones(1)
        edges = np.concatenate([x[:1] - steps[0] / 2, x[:-1] + steps / 2, x[-1:] + steps[-1] / 2])
        firsts = np.arange(len(x))
        if len(x) > BINS:
            firsts = np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], BINS, endpoint=False)))
        return firsts, np.append(edges[firsts], edges[-1])

    @property
    def limits(self) -> tuple[float, float]:
        """The limits of the axis, with room for a dot at each end."""
        edges = self.bins()[1]
        margin = 0.003 * (edges[-1] - edges[0])
        return min(edges[0], self.x[0] - margin), max(edges[-1], self.x[-1] + margin)

    def averaged(self, table: Floats) -> tuple[Floats, Floats]:
        """The bins' edges, and the mean of a (rows, any) table in each."""
        firsts, edges = self.bins()
        return edges, np.add.reduceat(table, firsts) / np.diff(firsts, append=len(table))[:, None]

    def draw(self, ax: Axes, data: Sequences | None = None) -> None:
        """Label the axis, and mark where the sequences of `data` meet."""
        if self.is_dates:
            ax.xaxis_date(self.zone)
            ax.xaxis.set_major_locator(locator := mdates.AutoDateLocator(self.zone, 3, 9))
            ax.xaxis.set_major_formatter(mdates.ConciseDateFormatter(locator, self.zone))
        elif self.labels is not None:
            style.name_ticks(ax.xaxis, self.labels, 8)
        elif (self.x == np.rint(self.x)).all():
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
            grouping = "," if self.name == "row" else ""
            ax.xaxis.set_major_formatter(StrMethodFormatter(f"{{x:{grouping}.0f}}"))
        ax.set_xlabel(self.name)
        if data is not None and len(data) > 1:
            self._separate(ax, data)

    def _separate(self, ax: Axes, data: Sequences) -> None:
        firsts, lasts = self.x[data.bounds[:-1]], self.x[data.bounds[1:] - 1]
        if len(data) <= _MOST_SEPARATORS:
            for x in (firsts[1:] + lasts[:-1]) / 2:
                ax.axvline(x, color=style.INK, linewidth=0.7, linestyle=(0, (4, 2)), zorder=5)
            keys = [style.plain(key, 14) for key in data.keys]
            room = 80 * (lasts - firsts) / (lasts[-1] - firsts[0])  # characters
            if self.name == "row" and (room > [len(key) for key in keys]).all():
                ax.set_xticks((firsts + lasts) / 2, keys)
                ax.tick_params("x", length=0)
                ax.set_xlabel("sequence")
                return
        if self.name == "row":
            ax.set_xlabel(f"row, over {len(data):,} sequences")


def _measured(times: np.ndarray) -> tuple[Floats | None, bool]:
    """Times as numbers, if they can be, and whether they are dates."""
    first = times[0]
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        if isinstance(first, str) and _ISO_DATE.fullmatch(first):
            return mdates.date2num(times.astype("datetime64[us]")), True
        if isinstance(first, datetime.date | np.datetime64):
            return mdates.date2num(times), True
        if not isinstance(first, str | np.timedelta64):
            return times.astype(np.float64), False
    return None, False
