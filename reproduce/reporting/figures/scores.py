"""A reducer's score plot of the test samples, and its loadings."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from reproduce.errors import UsageError
from reproduce.formatting import capitalize_first, format_count, format_quoted
from reproduce.reporting.figures.figure import (
    COLORS,
    GREY,
    Figure,
    Panel,
    add_legend_below,
    get_class_color,
    shorten_label,
)
from reproduce.reporting.figures.scatter import is_one_dimensional, plot_classes
from reproduce.reporting.tables.model import make_run_slug, make_slug
from reproduce.results.loading import CVResult
from reproduce.tabular.analysis import Loadings, compute_loadings
from reproduce.tabular.curves import compute_ellipses
from reproduce.tabular.scores import (
    SampleColumn,
    compute_coordinates,
    find_score_results,
    load_sample_names,
)
from reproduce.tabular.summary import Summary

_MAX_ANNOTATED = 10  # With more misclassified samples than this, none is annotated.
_MAX_LOADINGS = 20
_COMPONENT_COLORS = ["#2b3440", "#a9b4c0"]  # These differ from every class's colour.


def make_score_figure(
    summary: Summary, result: CVResult, column: SampleColumn | None = None
) -> Figure:
    """Return the score plot of `result` in `summary`, coloured by `column` or else by class."""
    arrays, points = result.arrays, compute_coordinates(result)
    labels, names, values = arrays.embedding_labels, result.class_names, None
    is_misclassified, annotations = np.zeros(len(points), bool), {}
    # Earlier releases stored only a subsample of the embedding.
    is_complete = len(points) == len(arrays.test.labels)
    if is_complete and result is summary.recommended:
        is_misclassified = arrays.test.predicted[0] != labels
        if is_misclassified.sum() <= _MAX_ANNOTATED and (
            ids := load_sample_names(summary, arrays.test_indices)
        ):
            annotations = {i: ids.categories[i] for i in np.flatnonzero(is_misclassified).tolist()}
    if column and is_complete:
        labels, names, values = column.codes, list(column.categories), column.numbers
        if values is not None:
            labels, names = np.zeros_like(labels), [column.name]
    has_ellipses = values is None and len(names) <= len(COLORS)
    plot = partial(
        plot_classes,
        points,
        labels,
        names,
        axis_labels=_format_axis_labels(result),
        values=values,
        is_misclassified=is_misclassified,
        annotations=annotations,
        compute_outlines=compute_ellipses if has_ellipses else None,
    )
    subtitle = "test set scores" if summary.run.test_scheme == "given" else "out-of-fold scores"
    source = "A point is a sample, placed by a model that was not fitted on it."
    if arrays.is_in_sample.any():
        subtitle = "scores"
        source = "A point is a sample. The reducer is fitted on all samples, without their classes."
    title = f"{_format_title(result)}\n{subtitle}"
    if column and is_complete:
        title += f", by {shorten_label(column.name)}"
    sentences = [
        source,
        "Crosses mark the errors of this model, the recommended one."
        * bool(is_misclassified.any()),
        "Each histogram sums to 100%. Below them, the samples' heights are random."
        if is_one_dimensional(points)
        else "An ellipse holds 95% of a normal distribution fitted to its colour." * has_ellipses,
        "If most points coincide, they are jittered.",
        result.apart,
    ]
    is_first = result is next(iter(find_score_results(summary).values()))
    suffix = "" if is_first else f"-{make_slug(result.reducer)}"
    return Figure(
        name=f"classes-{make_run_slug(summary.run)}{suffix}",
        caption=" ".join(filter(None, sentences)),
        panels=[Panel(title, plot, has_samples=is_complete)],
        class_names=names if values is None else [],
    )


def _format_title(result: CVResult) -> str:
    details = [format_count(result.max_features, "feature")] if result.max_features else []
    details += [format_count(result.dim, "dimension")] * (result.dim > 2)
    return ", ".join([capitalize_first(shorten_label(result.reducer_title)), *details])


def _format_axis_labels(result: CVResult) -> list[str]:
    method, title = result.reducer_method, shorten_label(result.reducer_title)
    noun = "component" if method and method.is_linear else "dimension"
    labels = [f"{title} {noun} {axis}" for axis in (1, 2)]
    for axis, fraction in enumerate(result.arrays.explained_variance):
        labels[axis] += f" ({fraction:.1%} of variance)"
    return labels


def make_model_loadings(result: CVResult) -> Figure | None:
    """Return the figure of the largest loadings of `result`, or None if it cannot be drawn.

    It cannot be drawn for a nonlinear model, or for the coefficients of too many classes.
    """
    if (loadings := compute_loadings(result)) is None or len(loadings.classes) > len(COLORS):
        return None
    if result.is_reduced:
        title, name, quantity = _format_title(result), result.reducer, "loading"
        loadings = loadings._replace(values=loadings.values[:, :2])
        labels = [f"component {axis + 1}" for axis in range(loadings.values.shape[1])]
    else:
        title, name = capitalize_first(result.classifier_title), result.classifier
        labels = [f"for {shorten_label(result.class_names[code])}" for code in loadings.classes]
        quantity = "coefficient"
    rows = _select_largest(loadings.values)
    n_used = np.count_nonzero(loadings.values.any(axis=1))
    caption = (
        f"Bars are the signed weights of preprocessed features, fitted on all training samples: "
        f"{'all' if len(rows) == n_used else f'the {len(rows)} largest of'} {n_used:,}. They "
        "define the axes, and are not importances."
    )
    plot = partial(_plot_loadings, loadings, rows, labels, quantity)
    return Figure(
        name=f"loadings-{make_run_slug(result.run)}-{make_slug(name)}",
        caption=caption,
        panels=[Panel(f"{title}\n{quantity}s", plot)],
    )


def make_loading_figure(summary: Summary, reducer: str | None = None) -> Figure | None:
    """Return the loadings figure of `reducer` in `summary`, by default the recommended model's.

    If the recommended model is nonlinear, the default is the first reducer that has loadings, or
    None if no reducer has any. Raises UsageError if the given `reducer` has none.
    """
    results = find_score_results(summary)
    if reducer is None:
        figures = map(make_model_loadings, [summary.recommended, *results.values()])
        return next(filter(None, figures), None)
    if reducer in results and (figure := make_model_loadings(results[reducer])):
        return figure
    linear = [name for name, result in results.items() if make_model_loadings(result)]
    choices = format_quoted(linear, len(linear)) or "none"
    raise UsageError(
        f"reducer {reducer!r} has no loadings in this run. Reducers with loadings: {choices}."
    )


def _select_largest(values: np.ndarray) -> np.ndarray:
    """Return the indices of the rows of `values` whose magnitudes rank highest in any column.

    With up to two columns, the rows are grouped by the column in which they are largest.
    """
    magnitudes = np.abs(values) / np.maximum(np.linalg.norm(values, axis=0), 1e-300)
    ranks = np.argsort(np.argsort(-magnitudes, axis=0, kind="stable"), axis=0)
    used = np.flatnonzero(values.any(axis=1))
    rows = used[np.argsort(ranks[used].min(axis=1), kind="stable")[:_MAX_LOADINGS]]
    if values.shape[1] > 2:
        return rows
    main_axes = magnitudes[rows].argmax(axis=1)
    return rows[np.lexsort((-values[rows, main_axes], main_axes))]


def _plot_loadings(
    loadings: Loadings, rows: np.ndarray, labels: list[str], quantity: str, axes: Axes
) -> None:
    height = 0.8 / len(labels)
    colors = list(map(get_class_color, loadings.classes)) or _COMPONENT_COLORS
    for axis, label in enumerate(labels):
        y = np.arange(len(rows)) - 0.4 + (axis + 0.5) * height
        axes.barh(y, loadings.values[rows, axis], height, color=colors[axis], label=label)
    names = [shorten_label(loadings.names[row]) for row in rows]
    axes.set_yticks(range(len(rows)), names, fontsize=8)
    axes.tick_params(axis="y", length=0)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set(xlabel=quantity, ylim=(len(rows) - 0.4, -0.6))
    add_legend_below(axes, 2)
