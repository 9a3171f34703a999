"""Plots of samples: a scatter plot of two dimensions, and overlaid histograms of one."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba, to_rgba_array
from matplotlib.markers import MarkerStyle
from matplotlib.ticker import MaxNLocator

from reproduce.reporting.figures.figure import (
    COLORS,
    MIN_TEXT_SPACING,
    SAFE_COLORS,
    get_class_color,
    get_class_marker,
    shorten_label,
)

_MAX_NAME_ON_PLOT = 2  # Class names of at most this many characters are written on the plot.
_MAX_POINTS, _MAX_VECTOR_POINTS, _MAX_OUTLINED_CROSSES = 20_000, 5000, 30
_MAX_HISTOGRAMS = 50
_MISSING_COLOR = "#bbbbbb"
_TEXT_BOX = {"boxstyle": "round,pad=0.1", "facecolor": "white", "alpha": 0.75, "linewidth": 0}
# The x and y coordinates of an outline, by class code.
Outlines = Mapping[int, tuple[np.ndarray, np.ndarray]]


def plot_classes(
    points: np.ndarray,
    labels: np.ndarray,
    names: Sequence[str],
    axes: Axes,
    *,
    axis_labels: Sequence[str] = (),
    values: np.ndarray | None = None,
    is_misclassified: np.ndarray | None = None,
    annotations: Mapping[int, str] | None = None,
    compute_outlines: Callable[[np.ndarray, np.ndarray], Outlines] | None = None,
) -> np.ndarray:
    """Plot `points` on `axes`, coloured by `labels`, and return their data coordinates.

    `labels` are indices into the class `names`, and never affect a position. If `values` are given,
    they determine the colours instead, on a colour bar titled `names[0]`. Samples in
    `is_misclassified` are drawn as crosses, `annotations` maps sample indices to texts, and
    `compute_outlines` returns an outline for each class.
    """
    points = (points[:, :1] if is_one_dimensional(points) else points).astype(float)
    # The small offset keeps the range from being empty.
    low, high = points.min(axis=0), points.max(axis=0) + 1e-6
    class_colors, markers = make_class_styles(len(names))
    colors = class_colors[labels] if values is None else _add_color_bar(axes, values, names[0])
    if points.shape[1] == 1:
        axes.set(xlabel=axis_labels[0] if axis_labels else "the one dimension")
        histogram_colors = class_colors if values is None else to_rgba_array(_MISSING_COLOR)
        points = _plot_histograms(axes, points[:, 0], (low[0], high[0]), labels, histogram_colors)
    else:
        if compute_outlines:
            for code, outline in compute_outlines(points, labels).items():
                color = class_colors[code]
                axes.fill(*outline, fc=(color, 0.07), ec=color, linewidth=0.8, zorder=2)
        points = _add_jitter(points, high - low)
        if axis_labels:
            axes.set(xlabel=axis_labels[0], ylabel=axis_labels[1])
        else:
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color="#cccccc")
        if len(names) > len(SAFE_COLORS) and max(map(len, names)) <= _MAX_NAME_ON_PLOT:
            _label_classes(axes, points, labels, names, MIN_TEXT_SPACING * (high - low))
    markers = markers[labels]
    if is_misclassified is not None:
        markers[is_misclassified] = "x" if is_misclassified.sum() > _MAX_OUTLINED_CROSSES else "X"
    return plot_points(axes, points, colors, markers, annotations or {})


def make_class_styles(n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the RGBA colours and the markers of `n_classes` classes, indexed by class code."""
    codes = range(n_classes)
    colors = to_rgba_array(list(map(get_class_color, codes)))
    return colors, np.array(list(map(get_class_marker, codes)))


def is_one_dimensional(points: np.ndarray) -> bool:
    """Return whether `points` have only one column, or a second column that is constant."""
    return points.shape[1] == 1 or bool(np.ptp(points[:, 1]) <= 1e-6 * np.ptp(points[:, 0]))


def _add_color_bar(axes: Axes, values: np.ndarray, title: str) -> np.ndarray:
    """Add a colour bar with `title` to `axes`, and return the colour of each of `values`.

    The scale spans the 2nd to the 98th percentile, so that extreme values do not compress it.
    """
    low, high = np.nanquantile(values, [0.02, 0.98])
    limits = (low, high) if low < high else (np.nanmin(values), np.nanmax(values))
    scale = ScalarMappable(Normalize(*limits), "viridis")
    axes.figure.colorbar(scale, ax=axes, label=shorten_label(title), extend="both", aspect=30)
    return np.where(np.isnan(values)[:, None], to_rgba(_MISSING_COLOR), scale.to_rgba(values))


def _plot_histograms(
    axes: Axes,
    scores: np.ndarray,
    limits: tuple[float, float],
    labels: np.ndarray,
    colors: np.ndarray,
) -> np.ndarray:
    """Plot a histogram of `scores` within `limits` for each class in `labels`, in its colour.

    Return a position for each sample: its score, and a random height below the histograms.
    """
    codes, top = np.unique(labels), 0.0
    # The number of bins is odd, so that no edge splits the samples at the centre.
    n_bins = int(np.clip(2 * np.sqrt(len(scores) / len(codes)), 8, 40)) | 1
    edges = np.linspace(*limits, n_bins + 1)
    for code in codes[:_MAX_HISTOGRAMS]:
        counts, color = np.histogram(scores[labels == code], edges)[0], colors[code]
        heights = 100 * counts / counts.sum()
        fill = color, 0.25 if len(codes) <= len(COLORS) else 0.05
        axes.stairs(heights, edges, fill=True, facecolor=fill, edgecolor=color, linewidth=1)
        top = max(top, heights.max())
    ticks = np.asarray(MaxNLocator(4, steps=[1, 2, 5]).tick_values(0, top))
    axes.set(yticks=ticks[ticks <= 1.05 * top], ylim=(-0.55 * top, 1.05 * top))
    axes.set_ylabel("samples (%)", y=0.65)
    axes.spines["left"].set_bounds(0, 1.05 * top)
    axes.axhline(0, color="#777777", linewidth=0.8)
    heights = np.random.RandomState(0).uniform(-0.5 * top, -0.07 * top, len(scores))
    return np.column_stack([scores, heights])


def plot_points(
    axes: Axes,
    points: np.ndarray,
    colors: np.ndarray,
    markers: np.ndarray,
    annotations: Mapping[int, str],
) -> np.ndarray:
    """Draw `points` on `axes` with their `colors`, `markers` and `annotations`, and return them.

    The order is random, so that no class hides another, except that outlined crosses are on top.
    If there are too many points, the first are omitted, and their coordinates are set to NaN.
    """
    size = 20 if len(points) <= 150 else 12 if len(points) <= 1000 else 5
    size = size if len(points) <= _MAX_VECTOR_POINTS else 2
    is_outlined, is_cross = markers == "X", markers == "x"
    styles = {marker: MarkerStyle(marker) for marker in set(markers.tolist())}
    paths = {k: style.get_path().transformed(style.get_transform()) for k, style in styles.items()}
    order = np.random.RandomState(0).permutation(len(points))
    hidden, order = np.split(order[np.argsort(is_outlined[order], kind="stable")], [-_MAX_POINTS])
    collection = axes.scatter(
        points[order, 0],
        points[order, 1],
        s=np.select([is_outlined, is_cross], [max(2.5 * size, 30), 1.3 * size], size)[order],
        facecolors=colors[order],
        edgecolors=np.where(is_outlined[:, None], to_rgba("black"), colors)[order].tolist(),
        linewidths=np.select([is_outlined, is_cross], [0.6, 0.25 * size**0.5], 0)[order].tolist(),
        alpha=0.85,
        rasterized=len(points) > _MAX_VECTOR_POINTS,
    )
    collection.set_paths([paths[marker] for marker in markers[order].tolist()])
    if annotations:
        _annotate_points(axes, points, annotations)
    points[hidden] = np.nan
    return points


def _annotate_points(axes: Axes, points: np.ndarray, annotations: Mapping[int, str]) -> None:
    """Write `annotations`, which are keyed by index, beside their `points`, without overlaps."""
    spans = np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
    middle = (points[:, 0].min() + points[:, 0].max()) / 2
    occupied: list[np.ndarray] = []
    for row in sorted(annotations, key=lambda row: points[row, 1]):
        # The text extends towards the middle of the plot, where there is space.
        side = 1 if points[row, 0] < middle else -1
        position = points[row] + spans * [0.04 * side, 0.04]
        while any((abs(position - other) < spans * [0.3, 0.05]).all() for other in occupied):
            position = position + spans * [0, 0.055]
        occupied.append(position)
        axes.annotate(
            shorten_label(annotations[row]),
            tuple(points[row]),
            tuple(position),
            ha="left" if side > 0 else "right",
            va="center",
            fontsize=7,
            bbox=_TEXT_BOX,
            arrowprops={
                "arrowstyle": "-",
                "linewidth": 0.4,
                "shrinkA": 0,
                "relpos": (side < 0, 0.5),
            },
        )
        axes.update_datalim([position])
    axes.autoscale_view()


def _add_jitter(points: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Return `points`, with noise in proportion to the axes' `spans` if most of them coincide."""
    positions = np.unique(np.round(100 * points / spans), axis=0)
    if len(positions) > len(points) / 4:
        return points
    return points + np.random.RandomState(0).normal(0, 0.015 * spans, points.shape)


def _label_classes(
    axes: Axes, points: np.ndarray, labels: np.ndarray, names: Sequence[str], spacing: np.ndarray
) -> None:
    """Write each of `names` at its class's median, unless another name is within `spacing`."""
    occupied = list[np.ndarray]()
    for code in np.unique(labels):
        x, y = center = np.median(points[labels == code], axis=0)
        if all((abs(center - other) > spacing).any() for other in occupied):
            axes.text(x, y, names[code], ha="center", va="center", bbox=_TEXT_BOX, in_layout=False)
            occupied.append(center)


def project_to_plane(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `points` in at most two dimensions, with the means of the `labels` on a circle.

    The map is linear, and keeps one class from hiding another. PCA is unsuitable, because class
    means that form a simplex have equal variance in all directions.
    """
    if points.shape[1] <= 2:
        return points
    means = np.array([points[labels == code].mean(axis=0) for code in np.unique(labels)])
    angles = np.linspace(0, 2 * np.pi, len(means), endpoint=False)
    circle, center = np.column_stack([np.sin(angles), np.cos(angles)]), means.mean(axis=0)
    return (points - center) @ np.linalg.lstsq(means - center, circle, rcond=1e-4)[0]
