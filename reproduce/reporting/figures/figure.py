"""A figure as a list of panels, and the colours and axes that all figures share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from reproduce.results.loading import CVResult

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then three more.
SAFE_COLORS = "#0072b2", "#e69f00", "#cc79a7", "#009e73", "#56b4e9", "#d55e00", "#000000"
COLORS = *SAFE_COLORS, "#8c564b", "#999999", "#7b3fbf"
GREY = "#666666"
_MAX_LEGEND_CLASSES = 50
_MARKERS = "o^sDv"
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
    "text.parse_math": False,  # A class name may contain dollar signs.
}
_MAX_LABEL = 32
MIN_TEXT_SPACING = 0.07  # The minimum distance between two labels, as a fraction of the axis.


@dataclass(frozen=True)
class Panel:
    title: str
    # This draws the panel. If it plots samples, it returns their data coordinates.
    draw: Callable[[Axes], np.ndarray | None]
    # Whether `draw` returns the coordinates of all the samples that tooltips describe, in order.
    has_samples: bool = False


@dataclass(frozen=True, kw_only=True)
class Figure:
    """Panels with one caption. The page renders each separately, to stack on narrow screens."""

    name: str  # This is the stem of the file name. A study's figure has the study's name.
    caption: str
    panels: Sequence[Panel]
    class_names: Sequence[str] = ()  # All panels share these classes.
    small: bool = False  # If True, the panels are small and square.

    @property
    def legend(self) -> Sequence[str]:
        """The class names that the legend lists: all of them, or none if there are too many."""
        return self.class_names if len(self.class_names) <= _MAX_LEGEND_CLASSES else ()

    @property
    def panel_inches(self) -> tuple[float, float]:
        return (2.5, 2.6) if self.small else (4.4, 3.6)


def shorten_label(text: str, max_length: int = _MAX_LABEL) -> str:
    """Return `text` cut to `max_length` characters.

    The middle is removed, because names may differ at either end.
    """
    half = max_length // 2
    return text if len(text) <= max_length else f"{text[:half]}…{text[1 - half :]}"


def get_class_color(code: int) -> str:
    return COLORS[code % len(COLORS)]


def get_class_marker(code: int) -> str:
    """Return the marker of the class `code`. It changes each time that the colours repeat."""
    return _MARKERS[code // len(COLORS) % len(_MARKERS)]


def add_legend_below(axes: Axes, columns: int) -> None:
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=columns, columnspacing=1)


def set_curve_axes(axes: Axes, ticks: Sequence[float], xlabel: str, ylabel: str) -> None:
    """Label `axes` with `xlabel` and `ylabel`, make x logarithmic and start y at zero.

    Only those of `ticks` that are far enough apart are shown. Call this after plotting.
    """
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.set_xscale("log")
    labelled = list(ticks[:1])
    for tick in ticks[1:]:
        if tick / labelled[-1] > (ticks[-1] / ticks[0]) ** MIN_TEXT_SPACING:
            labelled.append(tick)
    axes.set_xticks(labelled, [f"{tick:,}" for tick in labelled])
    axes.minorticks_off()
    axes.set_ylim(bottom=0)


def plot_errors(
    axes: Axes,
    x: Sequence[float],
    results: Sequence[CVResult],
    color: str = COLORS[0],
    label: str | None = None,
) -> None:
    """Plot the errors of `results` against `x` on `axes`, with their confidence intervals."""
    values, *ends = np.transpose([result.estimate[:3] for result in results])
    bars = np.abs(ends - values)
    axes.errorbar(x, values, bars, fmt="o-", elinewidth=0.9, capsize=1.5, color=color, label=label)
    axes.grid(axis="y", color="#eeeeee")
