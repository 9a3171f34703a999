"""The figures of the MAC poster. Each is drawn from the finished results of its study."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, product

import numpy as np
from matplotlib.axes import Axes

from reproduce.reporting.figures.figure import (
    COLORS,
    GREY,
    Figure,
    Panel,
    add_legend_below,
    plot_errors,
    set_curve_axes,
)
from reproduce.reporting.figures.runs import make_embedding_panels
from reproduce.reporting.figures.scatter import plot_classes
from reproduce.results.loading import CVResult
from reproduce.results.names import format_variant

_EARLY_SNAPSHOTS = 0, 1, 3  # The latent points move most in the first iterations.


def iter_figures(results: Sequence[CVResult]) -> Iterator[Figure]:
    """Yield each of the poster's figures for which `results` have data."""
    by_study = {
        "spirals": _make_spirals_figure,
        "collapse": _make_collapse_figure,
        "latent": _make_latent_figure,
        "centres": _make_centers_figure,
        "solvers": _make_solvers_figure,
    }
    for study, make_figure in by_study.items():
        if matches := [result for result in results if result.study == study]:
            yield make_figure(matches)
    shown = [
        result
        for result in results
        if result.dataset == "mnist" and result.reducer.endswith("mac")
        if (result.study, result.dim) == ("latent", 2) or not (result.study or result.variant)
    ]
    if shown:
        yield _make_mnist_figure(shown)


def _iter_snapshots(result: CVResult) -> Iterator[Panel]:
    """Yield a panel of the latent space of `result` at its first iterations and at its last."""
    snapshots, labels = result.arrays.snapshots, result.arrays.snapshot_labels
    last = len(snapshots) - 1
    for index in [*(early for early in _EARLY_SNAPSHOTS if early < last), last]:
        yield Panel(
            f"iteration {index}",
            partial(plot_classes, snapshots[index], labels, result.class_names),
        )


def _make_spirals_figure(results: list[CVResult]) -> Figure:
    inputs = make_embedding_panels(("input", result) for result in results if not result.is_reduced)
    latent = [
        panel
        for result in results
        if result.arrays.snapshots.size
        for panel in _iter_snapshots(result)
    ]
    return Figure(
        name="spirals",
        caption="MAC's latent space across iterations, on synthetic spirals.",
        panels=[*inputs, *latent],
        class_names=results[0].class_names,
        small=True,
    )


def _make_collapse_figure(results: list[CVResult]) -> Figure:
    datasets = list(dict.fromkeys(result.dataset for result in results))
    names = [name.removeprefix("spirals-").upper() for name in datasets]
    inits = list(dict.fromkeys(result.variant["mac.init"] for result in results))

    def draw_axes(measure: str, limit: float, axes: Axes) -> None:
        for (index, init), subset in product(enumerate(inits), ["train", "test"]):
            matches = [result for result in results if result.variant["mac.init"] == init]
            x = [datasets.index(result.dataset) + 0.2 * index - 0.1 for result in matches]
            y = [result.get_trace(subset, measure)[-1] for result in matches]
            name, fill = ("training", "none") if subset == "train" else ("test", "full")
            label = f"{init} initialization, {name} set"
            axes.plot(x, y, "o", color=COLORS[index], fillstyle=fill, label=label, clip_on=False)
        axes.axhline(limit, color=GREY, ls=":", label="our threshold")
        axes.set_xticks(range(len(names)), names)
        axes.set(xlabel="number of spirals, or data set", ylabel=measure)
        axes.set_ylim(bottom=0)
        add_legend_below(axes, 2)

    limits = {claim.kind: claim.at_most for claim in results[0].run.experiment.claims}
    return Figure(
        name="collapse",
        caption="At the end of training, with K − 1 dimensions for K classes. Scatter is within "
        "classes over between them. Irregularity is the standard deviation of the distances "
        "between class centroids, over their mean.",
        panels=[
            Panel("Collapse", partial(draw_axes, "scatter", limits["collapses"])),
            Panel("Distance from a simplex", partial(draw_axes, "irregularity", limits["simplex"])),
        ],
    )


def _plot_error_curve(label: str, x: list[int], results: list[CVResult], axes: Axes) -> None:
    plot_errors(axes, x, results)
    set_curve_axes(axes, x, label, "test error (%)")


def _make_latent_figure(results: list[CVResult]) -> Figure:
    def draw_axes(axes: Axes) -> None:
        _plot_error_curve("latent dimension L", [result.dim for result in results], results, axes)
        axes.axvline(len(results[0].class_names) - 1, color=GREY, ls=":", label="L = K − 1")
        add_legend_below(axes, 1)

    caption = "Test error against the latent dimension, with 95% confidence intervals."
    panels = [Panel(f"MNIST, {results[0].reducer_title}", draw_axes)]
    return Figure(name="latent", caption=caption, panels=panels)


def _make_centers_figure(results: list[CVResult]) -> Figure:
    n_centers = [round(result.get_metric("n_basis") or 0) for result in results]

    def draw_times(axes: Axes) -> None:
        times = np.array([result.get_metric("predict_seconds") for result in results])
        axes.plot(n_centers, times, "o-", color=COLORS[0])
        set_curve_axes(axes, n_centers, "centres", "seconds for all test samples")

    panels = [
        Panel("Error", partial(_plot_error_curve, "centres", n_centers, results)),
        Panel("Prediction time", draw_times),
    ]
    caption = "MNIST: error and run time against the number of centres."
    return Figure(name="centres", caption=caption, panels=panels)


def _make_solvers_figure(results: list[CVResult]) -> Figure:
    def draw_axes(subset: str, measure: str, label: str, axes: Axes) -> None:
        for result, color in zip(results, cycle(COLORS)):
            # Iteration 0 is omitted: it has no objective, and its latent points are random.
            seconds = result.get_trace("train", "seconds")
            values = result.get_trace(subset, measure)
            axes.plot(seconds[1:], values[1:], ".-", color=color, label=format_variant(result))
        axes.set(xlabel="seconds since the fit began", ylabel=label)
        axes.set_xlim(left=0)
        add_legend_below(axes, 1)

    return Figure(
        name="solvers",
        caption="MNIST: each iteration of the poster's solver (alternating) and of ours "
        "(accelerated), at one value of the penalty μ. Each solver selects its own centres.",
        panels=[
            Panel("Objective", partial(draw_axes, "train", "objective", "penalized objective")),
            Panel("Error", partial(draw_axes, "test", "error", "test error (%)")),
        ],
    )


def _make_mnist_figure(results: list[CVResult]) -> Figure:
    by_title = {f"{result.reducer_title} ({result.dim})": result for result in results}
    return Figure(
        name="mnist-embedding",
        caption="MNIST test images in MAC's latent space. More than two dimensions are seen "
        "through the linear map that puts the class means on a circle: the ring is the view's, "
        "the tightness of the clusters is MAC's.",
        panels=make_embedding_panels(by_title.items()),
        class_names=results[0].class_names,
        small=True,
    )
