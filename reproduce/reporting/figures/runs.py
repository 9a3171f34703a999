"""The figures of any run: error against dimension, and the embedding under each reducer."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module, util
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from reproduce.methods.registry import REDUCERS
from reproduce.papers.assessment import Assessment
from reproduce.papers.published import get_published
from reproduce.reporting.figures.figure import (
    COLORS,
    GREY,
    Figure,
    Panel,
    add_legend_below,
    plot_errors,
    set_curve_axes,
    shorten_label,
)
from reproduce.reporting.figures.scatter import plot_classes, project_to_plane
from reproduce.reporting.tables.model import make_run_slug
from reproduce.results.loading import CVResult, group_results
from reproduce.results.names import append_variant, format_reducer, format_series
from reproduce.stats.estimates import METRIC_TITLES
from reproduce.tabular.summary import Summary

_SINGLE_MODEL_CAPTION = (
    "A point is one model's test error, so the lowest is optimistic. Its bar is a 95% confidence "
    "interval. Quote the dashed line: it is the summary's error, which includes model selection."
)
_DODGE = 0.012  # Curves are offset by this fraction of the axis, to separate their intervals.
# In this order, adjacent reducers get contrasting colours.
_PALETTE = [COLORS[i] for i in (2, 1, 4, 7, 0, 3, 5, 6, 9, 8)]


def _plot_error_curves(results: list[CVResult], axes: Axes) -> None:
    """Plot each reducer's error in `results` against dimension on `axes`, with the paper's."""
    reduced = [result for result in results if result.is_reduced]
    curves, ticks = group_results(reduced, format_series), sorted({r.dim for r in reduced})
    # A built-in reducer has the same colour in every figure.
    titles = [method.title for method in REDUCERS.values()]
    colors = {name: color for name, color in zip(titles, cycle(_PALETTE)) if name in curves}
    unused_colors = cycle([c for c in reversed(_PALETTE) if c not in colors.values()] or _PALETTE)
    for index, (name, series) in enumerate(curves.items()):
        shift = max(2, ticks[-1] / ticks[0]) ** (_DODGE * (index - (len(curves) - 1) / 2))
        dims, color = [r.dim * shift for r in series], colors.get(name) or next(unused_colors)
        plot_errors(axes, dims, series, color, shorten_label(name))
        published = np.array([get_published(result).error for result in series], float)
        axes.plot(dims, published, "D", color=color, fillstyle="none", markersize=6)
    for result in results:
        if not result.is_reduced:
            axes.axhline(result.estimate.value, color=GREY, ls=":", label="unreduced")
    if any(get_published(result).error for result in reduced):
        axes.plot([], [], "D", color=GREY, fillstyle="none", label="paper")
    set_curve_axes(axes, ticks, "dimension", f"test {METRIC_TITLES[results[0].run.metric]} (%)")
    longest = max(map(len, axes.get_legend_handles_labels()[1]))
    add_legend_below(axes, 4 if longest < 10 else 3 if longest < 18 else 2)


def _make_classifier_panels(
    title: str, results: list[CVResult], plot: Callable[[list[CVResult], Axes], None]
) -> list[Panel]:
    """Return a panel for each classifier that follows a reducer in `results`.

    Its title starts with `title`, and `plot` draws that classifier's results.
    """
    return [
        Panel(f"{title}, {shorten_label(classifier)}", partial(plot, group))
        for classifier, group in group_results(results, lambda r: r.classifier_title).items()
        if any(result.is_reduced for result in group)
    ]


def make_error_figure(results: list[CVResult]) -> Figure:
    """Return the figure of error against dimension, with a panel per classifier in `results`."""
    run = results[0].run
    panels = _make_classifier_panels(shorten_label(run.title), results, _plot_error_curves)
    caption = f"Test {METRIC_TITLES[run.metric]} against dimension, with 95% confidence intervals."
    return Figure(name=f"errors-{make_run_slug(run)}", caption=caption, panels=panels)


def make_dimension_figure(summary: Summary) -> Figure | None:
    """Return the figure of each model's error against dimension, beside the estimate of `summary`.

    Return None if no model has a reducer.
    """
    done = [result for result in summary.results if result.is_done]
    # Feature signatures have their own figure, so they are shown only if nothing else is.
    done = [result for result in done if not result.max_features] or done

    def draw_axes(results: list[CVResult], axes: Axes) -> None:
        _plot_summary_error(summary, axes)
        _plot_error_curves(results, axes)
        axes.set(ylabel=_format_error_label(summary))

    panels = _make_classifier_panels("Error against dimension", done, draw_axes)
    name = f"errors-{make_run_slug(summary.run)}"
    return Figure(name=name, caption=_SINGLE_MODEL_CAPTION, panels=panels) if panels else None


def make_signature_figure(summary: Summary) -> Figure | None:
    """Return the figure of error against signature size, or None if `summary` has no signatures."""
    if not (signatures := [result for result in summary.signatures if result.max_features]):
        return None

    def draw_axes(axes: Axes) -> None:
        sizes = [len(result.arrays.selected_features) for result in signatures]
        plot_errors(axes, sizes, signatures, label=shorten_label(signatures[0].reducer_title))
        if full := summary.full_result:
            sizes.append(summary.run.n_features)
            name = format_reducer(full) if full.is_reduced else full.classifier_title
            plot_errors(axes, sizes[-1:], [full], COLORS[1], f"all features: {shorten_label(name)}")
        _plot_summary_error(summary, axes)
        set_curve_axes(axes, sorted(set(sizes)), "number of features", _format_error_label(summary))
        add_legend_below(axes, 2)

    return Figure(
        name=f"features-{make_run_slug(summary.run)}",
        caption=f"The features are selected anew in each fold. {_SINGLE_MODEL_CAPTION}",
        panels=[Panel("Error against the number of features", draw_axes)],
    )


def _format_error_label(summary: Summary) -> str:
    return f"each model's own {METRIC_TITLES[summary.run.metric]} (%)"


def _plot_summary_error(summary: Summary, axes: Axes) -> None:
    error = summary.estimate.value
    label = f"{'summary' if summary.run.test_scheme == 'given' else 'nested CV'}: {error:.1f}%"
    axes.axhline(error, color="black", ls="--", linewidth=1, label=label, clip_on=False, zorder=3)


def make_embedding_panels(by_title: Iterable[tuple[str, CVResult]]) -> list[Panel]:
    """Return a score plot for each (title, result) in `by_title` that stored an embedding."""
    panels = []
    for title, result in by_title:
        if (points := result.arrays.embedding).size:
            labels = result.arrays.embedding_labels
            points = project_to_plane(points, labels)
            panels.append(Panel(title, partial(plot_classes, points, labels, result.class_names)))
    return panels


def _make_embedding_figure(results: list[CVResult]) -> Figure:
    """Return a score plot for each reducer in `results`, at two dimensions or else at one."""
    plottable = [result for result in results if result.dim <= 2 and result.is_reduced]
    series = group_results(plottable, format_series).values()
    shown = [max(group, key=lambda result: result.dim) for group in series]
    return Figure(
        name=f"embeddings-{make_run_slug(results[0].run)}",
        caption="Score plots of test samples under each reducer. One dimension is shown as "
        "histograms, above the samples at random heights. If most points coincide, they are "
        "jittered.",
        panels=make_embedding_panels(
            (shorten_label(append_variant(format_reducer(r), r)), r) for r in shown
        ),
        class_names=results[0].class_names,
        small=True,
    )


def make_run_figures(results: list[CVResult]) -> list[Figure]:
    """Return the error curves and the score plots of one run's `results`."""
    if not (done := [result for result in results if result.is_done]):
        return []
    curves = [make_error_figure(done)] if done[0].run.experiment.layout == "grid" else []
    return [figure for figure in [*curves, _make_embedding_figure(done)] if figure.panels]


def make_paper_figures(paper: Assessment) -> list[Figure]:
    """Return the figures from the module named after `paper`, if there is such a module."""
    module = f"reproduce.reporting.figures.{paper.file.name}"
    if paper.file.path or not util.find_spec(module):
        return []
    done = [r for r in paper.results if r.is_done and r.run.experiment_name == paper.file.name]
    return [figure for figure in import_module(module).iter_figures(done) if figure.panels]
