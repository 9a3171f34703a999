"""A summary's confusion matrix, permutation test and ROC curves."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from reproduce.formatting import format_p_value
from reproduce.reporting.figures.figure import (
    COLORS,
    GREY,
    Figure,
    Panel,
    add_legend_below,
    get_class_color,
    shorten_label,
)
from reproduce.reporting.tables.model import make_run_slug
from reproduce.tabular import curves
from reproduce.tabular.analysis import PermutationTest
from reproduce.tabular.summary import Summary

# With more classes than these, a confusion matrix omits its counts or its class names.
_MAX_COUNTED_CLASSES, _MAX_NAMED_CLASSES = 12, 30
_MAX_TICK_LENGTH = 18


def _make_figure(summary: Summary, name: str, panel: Panel, caption: str) -> Figure:
    """Return a figure of `panel` and `caption`, named after `name` and the run of `summary`."""
    return Figure(name=f"{name}-{make_run_slug(summary.run)}", caption=caption, panels=[panel])


def _format_source(summary: Summary) -> str:
    return "test set" if summary.run.test_scheme == "given" else "nested CV"


def make_confusion_figure(summary: Summary) -> Figure:
    """Return the figure of the confusion matrix of `summary`."""
    panel = Panel(
        f"Confusion matrix ({_format_source(summary)})", partial(_plot_confusion, summary)
    )
    caption = "Counts of test samples by true and predicted class, darker for more of the row."
    return _make_figure(summary, "confusion", panel, caption)


def _plot_confusion(summary: Summary, axes: Axes) -> None:
    counts, percentages = summary.confusion_matrix, summary.confusion_percentages
    names = [shorten_label(name, _MAX_TICK_LENGTH) for name in summary.recommended.class_names]
    image = axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    axes.set(xlabel="predicted class", ylabel="true class")
    axes.spines[:].set(visible=True, color="#cccccc")
    axes.tick_params(length=0)
    size = 9 if len(names) <= 6 else 7 if len(names) <= _MAX_COUNTED_CLASSES else 6
    if len(names) <= _MAX_NAMED_CLASSES:
        is_long = max(map(len, names)) * len(names) > 300 / size
        axes.set_xticks(range(len(names)), names, fontsize=size)
        for label in axes.get_xticklabels() if is_long else []:
            label.set(rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names, fontsize=size)
    else:
        axes.set(xticks=[], yticks=[])
    if len(names) > _MAX_COUNTED_CLASSES:
        axes.figure.colorbar(image, ax=axes, label="% of the true class", aspect=30)
        return
    for (row, column), count in np.ndenumerate(counts):
        color = "white" if percentages[row, column] > 60 else "black" if count else "#999999"
        axes.text(column, row, str(count), ha="center", va="center", color=color, fontsize=size)


def make_roc_figure(summary: Summary) -> Figure | None:
    """Return the figure of the ROC curves, or None if `summary` has no AUC."""
    if (auc := summary.auc_estimate) is None:
        return None

    n_classes, positive = summary.run.n_classes, summary.positive_code

    def draw_axes(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        by_class = curves.compute_roc_curves(summary, range(n_classes))
        for code, curve in by_class.items():
            if code == positive or 2 < n_classes <= len(COLORS):
                name = shorten_label(summary.recommended.class_names[code], _MAX_TICK_LENGTH)
                # matplotlib omits a label that starts with an underscore from the legend.
                label = f"\u200b{name}" if name.startswith("_") else name
                axes.plot(*curve, color=get_class_color(code), label=f"{label}: {curve.area:.3f}")
        if n_classes > len(COLORS):
            macro = curves.average_curves(list(by_class.values()))
            axes.plot(*macro, color=GREY, label=f"mean of the classes: {macro.area:.3f}")
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.set(
            xlabel="false positive rate (1 − specificity)",
            ylabel="true positive rate (sensitivity)",
        )
        axes.legend(title="AUC", loc="lower right")

    name = "AUC" if n_classes == 2 else "macro-average AUC"
    title = (
        f"ROC curve ({_format_source(summary)})\n"
        f"{name} {auc.value:.3f} (95% CI {auc.low:.3f} to {auc.high:.3f})"
    )
    caption = "A class against the rest. The dotted diagonal is chance level."
    if summary.predictions.outer_folds.any():
        caption += " A curve is the vertical mean of the outer folds' curves."
    return _make_figure(summary, "roc", Panel(title, draw_axes), caption)


def make_permutation_figure(summary: Summary) -> Figure | None:
    """Return the figure of the null distribution, or None if `summary` has no permutation test."""
    if not (test := summary.permutation_test):
        return None
    title = f"Permutation test, {format_p_value(test.p_value)}"
    plot = partial(_plot_null_distribution, test)
    caption = (
        f"The balanced errors under {len(test.null_errors):,} permutations of the labels. A real "
        "signal puts the observed error to their left."
    )
    return _make_figure(summary, "permutations", Panel(title, plot), caption)


def _plot_null_distribution(test: PermutationTest, axes: Axes) -> None:
    axes.hist(test.null_errors, "sturges", color="#aab4be", label="permuted labels")
    label = f"true labels: {test.observed:.1f}%"
    axes.axvline(test.observed, color=COLORS[5], linewidth=2, label=label)
    axes.set(xlabel="balanced error (%)", ylabel="permutations")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend_below(axes, 2)
