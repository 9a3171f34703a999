"""Box plots of the most important numeric features, by class."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from reproduce.errors import UsageError
from reproduce.formatting import format_quoted
from reproduce.reporting.figures.figure import Figure, Panel, shorten_label
from reproduce.reporting.figures.scatter import make_class_styles, plot_points
from reproduce.reporting.tables.model import make_run_slug
from reproduce.tabular.summary import Summary

_MAX_TITLE_LENGTH = 24
_AXIS_CHARACTERS = 32  # A legend names the classes if their names need more than this.


def make_box_figure(summary: Summary, feature: str | None = None) -> Figure | None:
    """Return a box plot of `feature`, or of each feature whose values `summary` has.

    Return None if it has none. Raises UsageError if it has others, but not `feature`.
    """
    if not ((analysis := summary.analysis) and analysis.plotted_features.size):
        return None
    names = summary.get_feature_names(analysis.plotted_features)
    classes = summary.recommended.class_names
    if feature not in (None, *names):
        choices = format_quoted(names, len(names))
        raise UsageError(f"feature {feature!r} has no box plot. Features with one: {choices}.")
    plot = partial(plot_boxes, analysis.sample_labels, classes)
    return Figure(
        name=f"boxplots-{make_run_slug(summary.run)}",
        caption="The most important numeric features by class, in order of importance. A point is "
        "a sample's value, after any normalization. A box spans the quartiles, with a line at the "
        "median, and whiskers reach the farthest values within 1.5 interquartile ranges of it. "
        "These samples also ranked the features, so the differences are optimistic.",
        panels=[
            Panel(shorten_label(name, _MAX_TITLE_LENGTH), partial(plot, values))
            for name, values in zip(names, analysis.plotted_values.T, strict=True)
            if feature in (None, name)
        ],
        class_names=() if _fit_on_axis(classes) else classes,
        small=True,
    )


def _fit_on_axis(names: Sequence[str]) -> bool:
    return (1 + max(map(len, names))) * len(names) <= _AXIS_CHARACTERS


def plot_boxes(labels: np.ndarray, names: Sequence[str], values: np.ndarray, axes: Axes) -> None:
    """Plot the finite `values` on `axes`, in a box for each class. `labels` index into `names`."""
    labels, values = labels[np.isfinite(values)], values[np.isfinite(values)]
    axes.boxplot(
        [values[labels == code] for code in range(len(names))],
        positions=range(len(names)),
        widths=0.7,
        showfliers=False,
        medianprops={"color": "black", "linewidth": 1.6},
    )
    x = labels + np.random.RandomState(0).uniform(-0.25, 0.25, len(labels))
    colors, markers = make_class_styles(len(names))
    plot_points(axes, np.column_stack([x, values]), colors[labels], markers[labels], {})
    axes.title.set_fontsize(9)
    if _fit_on_axis(names):
        axes.set_xticks(range(len(names)), names, fontsize=8)
    else:
        axes.set(xticks=[], xlabel="class")
