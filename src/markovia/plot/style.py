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
from markovia.display import label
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


def short_names(model: HMM) -> list[str]:
    """The states' names for an axis. State 1 of cluster or group 0 is "0/1"."""
    return ["/".join(map(label, s)) if isinstance(s, tuple) else label(s) for s in model.states]


def full_names(model: HMM) -> list[str]:
    """The states' names for a sentence, with a word before each bare number."""
    names, groups = [], dict(zip(model.group_names, group_names(model), strict=True))
    for k, state in enumerate(model.states):
        if model.groups and isinstance(state, tuple) and state[:-1] == (model.groups[k],):
            is_alone = model.groups.count(state[0]) == 1
            names.append(groups[state[0]] + ("" if is_alone else f", {_named('state', state[1])}"))
        else:
            names.append(_named("state", state))
    return names


def state_names(model: HMM) -> list[str]:
    """The same for a legend."""
    return [plain(name) for name in full_names(model)]


def group_names(model: HMM) -> list[str]:
    """The names of the clusters or groups, for a sentence."""
    word = "cluster" if model._has_clusters else "group"
    return [_named(word, name) for name in model.group_names]


def outcome_names(model: HMM) -> list[str]:
    """The states, or the clusters, that a `LogitInitial` chooses between."""
    if (within := model.initial.within) is None:
        return full_names(model)
    if not model.groups:
        return [f"cluster {number}" for number in range(len(within))]
    return [group_names(model)[number] for number in model._group_numbers[within.argmax(1)]]


def _named(word: str, name: Hashable) -> str:
    return f"{word} {name}" if isinstance(name, int) else label(name)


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
    for text, words in zip(box.get_texts(), labels, strict=True):
        text.set_text(words)


def patches(count: int) -> list[Patch]:
    """A legend's swatches."""
    return [Patch(color=colour) for colour in colours(count)]


def colour_bar(ax: Axes, image: ScalarMappable, title: str) -> Colorbar:
    """A colour bar beside the axes, which does not move them relative to others in their column."""
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.025, 1)), label=title)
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
    if len(labels) * (1 + max(len(plain(text)) for text in labels)) > room:
        for text in ax.get_xticklabels():
            text.set(rotation=50, horizontalalignment="right", rotation_mode="anchor", size="small")
