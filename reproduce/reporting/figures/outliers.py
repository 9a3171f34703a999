"""The quality-control figure: each sample's two distances from a PCA model."""

import numpy as np
from matplotlib.axes import Axes

from reproduce.formatting import format_count
from reproduce.reporting.figures.figure import GREY, Figure, Panel
from reproduce.reporting.figures.scatter import make_class_styles, plot_points
from reproduce.reporting.tables.model import make_run_slug
from reproduce.stats.outliers import LIMIT_LEVEL
from reproduce.tabular.summary import Summary

_MAX_ANNOTATED = 5


def make_outlier_figure(summary: Summary) -> Figure | None:
    """Return the figure of Q against T², or None if `summary` has no distances."""
    if not (distances := summary.distances):
        return None
    outliers = np.flatnonzero(distances.is_outlier)

    def draw_axes(axes: Axes) -> np.ndarray:
        points = np.column_stack([distances.t2, distances.q_residual]).astype(float)
        colors, markers = (
            style[summary.sample_labels] for style in make_class_styles(summary.run.n_classes)
        )
        markers[outliers] = "X"
        axes.axvline(distances.t2_limit, color=GREY, ls="--", lw=1)
        axes.axhline(distances.q_limit, color=GREY, ls="--", lw=1)
        axes.set(xlabel="Hotelling's T²", ylabel="Q residual")
        axes.update_datalim([(0, 0)])
        ratios = (points / [distances.t2_limit, distances.q_limit]).max(axis=1)
        names = zip(outliers.tolist(), summary.outliers or (), strict=False)
        farthest = sorted(names, key=lambda pair: -ratios[pair[0]])[:_MAX_ANNOTATED]
        points = plot_points(axes, points, colors, markers, dict(farthest))
        axes.collections[-1].set_zorder(4)  # One outlier's name must not hide another outlier.
        return points

    title = f"Outlier diagnostics\n{format_count(len(outliers), 'outlier')}"
    return Figure(
        name=f"outliers-{make_run_slug(summary.run)}",
        caption="A point is a sample. T² is its squared distance from the centre within a PCA "
        "model, and Q is its squared distance from that model. A cross is an outlier: it is beyond "
        f"a dashed {LIMIT_LEVEL:.1%} limit. Up to {_MAX_ANNOTATED} of the farthest are named. No "
        "sample was removed.",
        panels=[Panel(title, draw_axes, has_samples=True)],
        class_names=summary.recommended.class_names,
    )
