"""What the figures share."""

import math
import statistics
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .differences import Difference
from .groups import RunGroup

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Panel = Callable[[Axes], None]
type Style = dict[str, Any]

BAND_REMARK = "Lines are means over seeds, and bands span the seeds."
BAR_REMARK = "Points are means over seeds, and bars one standard deviation."
HOLLOW_REMARK = "A point without an interval is hollow."
LINE_STYLES = ("solid", "dashed", "dashdot", "dotted")
REGULARIZER_STYLES: dict[str, Style] = {  # the same in every figure
    "spectral": {"color": "C0", "linestyle": "solid"},
    "dropout": {"color": "C1", "linestyle": "dashed"},
    "dropconnect": {"color": "C3", "linestyle": "dashdot"},
    "none": {"color": "0.35", "linestyle": "dotted"},
}
SPARE_COLORS = ("C2", "C4", "C5", "C6")
PAPER_STYLE: Style = {"marker": "*", "markersize": 9, "linestyle": "none", "color": "black"}


def arrange_panels(
    rows: Iterable[Sequence[Panel]], height: float = 2.5, height_ratios: Sequence[float] = ()
) -> "Callable[[Figure], None] | None":
    """A function that draws the rows under one legend, or None if there is no panel."""
    rows = [row for row in rows if row]

    def draw(figure: "Figure") -> None:
        ratios, column_count = height_ratios or [1] * len(rows), max(map(len, rows))
        figure.set_size_inches(6.8 if column_count < 3 else 9, height * sum(ratios) + 0.3)
        grid = figure.add_gridspec(len(rows), column_count, height_ratios=ratios)
        for row_index, row in enumerate(rows):
            for column_index, panel in enumerate(row):
                panel(figure.add_subplot(grid[row_index, column_index]))
        _add_legend(figure)

    return draw if rows else None


def _add_legend(figure: "Figure") -> None:
    """One entry for each label, apart from those that a panel's own legend has."""
    handles: dict[str, Any] = {}
    own_labels = set[str]()
    for axes in figure.axes:
        handles |= {k: v for v, k in zip(*axes.get_legend_handles_labels(), strict=True)}
        own_labels |= (
            {t.get_text() for t in own.get_texts()} if (own := axes.get_legend()) else set()
        )
    if labels := [label for label in handles if label not in own_labels]:
        characters = 16 * figure.get_figwidth()  # that fit in one row; a handle takes 8
        is_short = sum(len(label) + 8 for label in labels) <= characters
        capacity = len(labels) if is_short else max(1, characters // (max(map(len, labels)) + 8))
        column_count = math.ceil(len(labels) / (row_count := math.ceil(len(labels) / capacity)))
        figure.set_figheight(figure.get_figheight() + 0.16 * (row_count - 1))
        entries = [handles[label] for label in labels]
        figure.legend(entries, labels, loc="outside upper center", ncols=column_count)


def get_line_style(index: int) -> Style:
    return {"color": f"C{index}", "linestyle": LINE_STYLES[index % len(LINE_STYLES)]}


def get_group_style(group: RunGroup, index: int = 0) -> Style:
    """The label and the line of the group's regularizer. `index` tells unknown ones apart."""
    regularizer = group.config.regularizer
    cycle_count, color_index = divmod(index, len(SPARE_COLORS))
    spare = get_line_style(cycle_count) | {"color": SPARE_COLORS[color_index]}
    return REGULARIZER_STYLES.get(regularizer.name, spare) | {"label": regularizer.meta.label}


def compute_mean_std(values: Collection[float]) -> tuple[float, float]:
    """NaN, which is not drawn, if there are too few values."""
    mean = statistics.fmean(values) if values else math.nan
    return mean, statistics.stdev(values) if len(values) > 1 else math.nan


def plot_mean_band(axes: "Axes", x: ArrayLike, curves: Sequence[ArrayLike], **style: Any) -> None:
    """`curves` has one curve for each seed."""
    if curves:
        values = np.array(curves, dtype=float)
        [line] = axes.plot(x, values.mean(0), **style)
        axes.fill_between(x, values.min(0), values.max(0), color=line.get_color(), alpha=0.18, lw=0)


def plot_error_bars(axes: "Axes", samples: Mapping[Any, Collection[float]], **style: Any) -> None:
    """`samples` has, at each x, one value for each seed."""
    if any(samples.values()):
        mean, std = zip(*map(compute_mean_std, samples.values()), strict=True)
        style.setdefault("marker", "o")
        axes.errorbar(list(samples), mean, std, capsize=2, **style)


def plot_level(axes: "Axes", group: RunGroup, **style: Any) -> None:
    """The group's mean error as a horizontal line."""
    if group.errors:
        axes.axhline(statistics.fmean(group.errors.values()), linewidth=1.1, **style)
        axes.autoscale(axis="y")


def plot_difference(axes: "Axes", y: float, difference: Difference, **style: Any) -> None:
    """A point with its interval, hollow if it has none. If every seed failed, a text says so."""
    if difference.mean is not None:
        axes.plot([], [], linestyle="none", **style)  # the legend's entry is always filled
        style |= {"label": None, "markerfacecolor": style["color"] if difference.interval else "w"}
        axes.plot(difference.mean, y, markersize=5.5, zorder=3, **style)
    else:
        transform = axes.get_yaxis_transform()
        axes.text(
            0.99,
            y,
            "diverged or collapsed",
            transform=transform,
            ha="right",
            va="center",
            color=style["color"],
        )
    if difference.interval:
        axes.plot(difference.interval, (y, y), color=style["color"])


def label_difference_axes(axes: "Axes", labels: Sequence[str]) -> None:
    """Name the rows from the top down, and mark a difference of zero."""
    axes.axvline(0, color="0.35", linewidth=0.8)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(False, axis="y")


def set_log_scale(axes: "Axes") -> None:
    """A logarithmic y axis with plain numbers. If a value is zero, the lowest part is linear."""
    from matplotlib import ticker

    values = np.concatenate([np.asarray(line.get_ydata(), dtype=float) for line in axes.lines])
    if not len(positive := values[values > 0]):
        return
    if axes.dataLim.y0 <= 0:
        axes.set_yscale(
            "symlog", linthresh=10 ** math.floor(math.log10(positive.min())), linscale=0.3
        )
        axes.set_ylim(bottom=0)
    else:
        axes.set_yscale("log")
        span = axes.dataLim.y1 / axes.dataLim.y0
        multiples = (1,) if span > 300 else (1, 2, 5) if span > 12 else (1, 1.5, 2, 3, 5, 7)
        locator = ticker.LogLocator(subs=multiples, numticks=20)
        axes.yaxis.set_major_locator(locator if span > 3.5 else ticker.AutoLocator())
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(ticker.NullLocator())
