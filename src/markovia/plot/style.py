"""The colours, text and legends that all figures share. No global setting is changed."""

from collections.abc import Hashable, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from markovia.checks import Floats
from markovia.model import HMM

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#F0E442")
BLUE, ORANGE = PALETTE[:2]
MARKERS = "osD^vP*X"
INK, GREY, PALE = "#333333", "#9A9A9A", "#DDDDDD"
WIDE, SMALL = (8.0, 3.0), (4.4, 3.3)  # inches


def as_model(model: object) -> HMM:
    """The model itself, or that of a fit or an estimator."""
    found = model.to_model() if hasattr(model, "to_model") else getattr(model, "model", model)
    if not isinstance(found, HMM):
        raise ValueError(f"model is a {type(model).__name__}; give an HMM or a Fit, then the data")
    return found


def axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """The caller's axes, or those of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise ValueError(f"ax is a {type(ax).__name__}; give one Matplotlib Axes, or leave it out")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colours(count: int) -> Floats:
    """(count, 4). Beyond the palette, they run from dark to light in the order of the states."""
    if count <= len(PALETTE):
        return to_rgba_array(PALETTE[:count])
    return mpl.colormaps["viridis"](np.linspace(0, 0.95, count))


def plain(value: object, longest: int = 24) -> str:
    """A user's text on one short line, safe from being read as mathematics."""
    text = "".join(c if c.isprintable() else " " for c in str(value)[: longest + 1])
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def state_names(model: HMM) -> list[str]:
    """The states' names for a legend, with "state" before a bare number."""
    return [plain(f"state {s}" if isinstance(s, int) else s) for s in model.states]


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """A legend above the axes, where it hides nothing, and to the right of any power of ten."""
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    fitting = max(int(inches / (0.36 + 0.062 * max(map(len, labels)))), 1)
    box = ax.legend(
        handles,
        ["-"] * len(labels),  # a label that starts with an underscore may be dropped
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=min(len(labels), fitting),
        frameon=False,
        fontsize="small",
        borderpad=0,
        borderaxespad=0.6,
        handlelength=1.3,
        handletextpad=0.5,
        columnspacing=1.3,
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(label)


def patches(count: int) -> list[Patch]:
    """A legend's swatches."""
    return [Patch(color=colour) for colour in colours(count)]


def colour_bar(ax: Axes, image: ScalarMappable, label: str) -> Colorbar:
    """A colour bar beside the axes, which does not move them relative to others in their column."""
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.025, 1)), label=label)
    bar.outline.set_visible(False)
    return bar


def name_ticks(axis: Axis, names: Sequence[Hashable] | np.ndarray, most: int = 12) -> None:
    """Label the positions 0, 1, ... with names: all of them, or else about `most`."""
    if len(names) <= most:
        axis.set_ticks(range(len(names)))
    else:
        axis.set_major_locator(MaxNLocator(most, integer=True, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(
        FuncFormatter(lambda x, _: plain(names[round(x)]) if 0 <= round(x) < len(names) else "")
    )


def slant(ax: Axes, labels: Sequence[object], room: int) -> None:
    """Tilt the horizontal axis's labels if they would take more than `room` characters."""
    if len(labels) * (1 + max(len(plain(label)) for label in labels)) > room:
        for text in ax.get_xticklabels():
            text.set(rotation=50, horizontalalignment="right", rotation_mode="anchor", size="small")
