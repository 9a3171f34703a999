"""A figure as a list of panels, and the colours and axes that all figures share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from reproduce.results.loading import CVResult

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then three more.
SAFE_COLORS = "#0072b2", "#e69f00", "#cc79a7", "#009e73", "#56b4e9", "#d55e00", "#000000"
COLORS = *SAFE_COLORS, "#8c564b", "#999999", "#7b3fbf"
GREY = "#666666"
_MAX_LEGEND_CLASSES = 50
MARKER_SYMBOLS = {"o": "●", "^": "▲", "s": "■", "D": "◆", "v": "▼"}
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "text.parse_math": False,  # a class may be called $x_1
}
_MAX_LABEL = 32
MIN_TEXT_SPACING = 0.07  # the least distance between two labels, as a fraction of the axis


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[[Axes], np.ndarray | None]  # a plot of samples returns their data coordinates
    has_samples: bool = False  # whether `draw` returns a summary's test samples, in their order


@dataclass(frozen=True)
class LegendEntry:
    name: str
    color: str
    marker: str

    @property
    def symbol(self) -> str:
        return MARKER_SYMBOLS[self.marker]


@dataclass(frozen=True, kw_only=True)
class Figure:
    """Panels with one caption. The page renders each separately, to stack on narrow screens."""

    name: str  # the stem of its file's name
    caption: str
    panels: Sequence[Panel]
    legend: Sequence[LegendEntry] = ()  # of the classes in all panels
    small: bool = False  # square panels without axes
    study: str | None = None  # the name of the study that the figure shows

    @property
    def panel_inches(self) -> tuple[float, float]:
        return (2.5, 2.6) if self.small else (4.4, 3.6)


def shorten_label(text: str, max_length: int = _MAX_LABEL) -> str:
    """Remove the middle of a long name, as names may differ at either end."""
    half = max_length // 2
    return text if len(text) <= max_length else f"{text[:half]}…{text[1 - half :]}"


def make_legend_handles(legend: Sequence[LegendEntry]) -> tuple[list[Line2D], list[str]]:
    """Return the handles and the labels that `Axes.legend` takes."""
    handles = [Line2D([], [], ls="", color=entry.color, marker=entry.marker) for entry in legend]
    return handles, [shorten_label(entry.name) for entry in legend]


def add_legend_below(axes: Axes, columns: int) -> None:
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=columns, columnspacing=1)


def set_log_axis(axes: Axes, ticks: Sequence[float]) -> None:
    """Make the x axis logarithmic, and label the ticks that are far enough apart."""
    axes.set_xscale("log")
    labelled = list(ticks[:1])
    for tick in ticks[1:]:
        if tick / labelled[-1] > (ticks[-1] / ticks[0]) ** MIN_TEXT_SPACING:
            labelled.append(tick)
    axes.set_xticks(labelled, [f"{tick:,}" for tick in labelled])
    axes.minorticks_off()


def plot_errors(
    axes: Axes,
    x: Sequence[float],
    results: Sequence[CVResult],
    color: str = COLORS[0],
    label: str | None = None,
) -> None:
    """Plot the results' errors with their confidence intervals."""
    values, *ends = np.transpose([result.estimate[:3] for result in results])
    bars = np.abs(ends - values)
    axes.errorbar(x, values, bars, fmt="o-", elinewidth=0.9, capsize=1.5, color=color, label=label)
    axes.grid(axis="y", color="#eeeeee")


def make_class_styles(names: Sequence[str]) -> list[LegendEntry]:
    """Give each class a colour and a marker. Past ten, colours repeat with another marker."""
    shapes = list(MARKER_SYMBOLS)
    return [
        LegendEntry(name, COLORS[code % len(COLORS)], shapes[code // len(COLORS) % len(shapes)])
        for code, name in enumerate(names)
    ]


def make_legend(names: Sequence[str]) -> list[LegendEntry]:
    """Make the legend of the classes. It is empty if they are too many to list."""
    return make_class_styles(names) if len(names) <= _MAX_LEGEND_CLASSES else []
