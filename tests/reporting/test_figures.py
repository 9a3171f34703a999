"""What the figures draw, read back from their axes."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from reproduce.errors import UsageError
from reproduce.options import TableOptions
from reproduce.reporting.figures.box_plots import make_box_figure, plot_boxes
from reproduce.reporting.figures.outliers import make_outlier_figure
from reproduce.reporting.figures.performance import make_confusion_figure, make_roc_figure
from reproduce.reporting.figures.rendering import draw_panel
from reproduce.reporting.figures.scatter import plot_classes
from reproduce.reporting.figures.scores import make_loading_figure, make_score_figure
from reproduce.storage.store import Store
from reproduce.tabular.exports import make_row_table
from reproduce.tabular.scores import (
    find_score_results,
    list_reported_results,
    load_sample_column,
    load_sample_names,
    select_score_result,
)
from reproduce.tabular.summary import load_summary

FIXED_PARAMS = "--set=svm.width=0.25", "--set=svm.C=10"


def run_table(cli, frame, reducers, *options):
    frame.to_csv("table.csv", index=False)
    methods = f"--reducers={reducers}", "--dims=2", "--classifiers=svm", *FIXED_PARAMS
    cli("run", "--train=table.csv", "--label=kind", "--permutations=0", *methods, *options)
    return load_summary(Store(), Store().load_runs()[0])


def make_frame(n_samples, n_classes, n_features, separation):
    rng = np.random.RandomState(0)
    codes = rng.permutation(n_samples) % n_classes
    X = rng.normal(size=(n_samples, n_features)) + separation * np.eye(n_features)[codes]
    return pd.DataFrame(X.round(4)).add_prefix("f").assign(kind=[f"c{code}" for code in codes])


def draw_figure(figure):
    return draw_panel(Figure().subplots(), figure.panels[0], figure.legend)


def compute_neighbor_error(points, labels):
    scores = cross_val_score(KNeighborsClassifier(5), points, labels, cv=LeaveOneOut())
    return 100 * (1 - scores.mean())


@pytest.mark.parametrize("n_axes", [1, 2])
def test_labels_do_not_affect_positions(n_axes):
    rng = np.random.RandomState(0)
    points, labels = rng.normal(size=(60, n_axes)), np.arange(60) % 2
    first, second = (
        plot_classes(points, codes, "ab", Figure().subplots())
        for codes in (labels, rng.permutation(labels))
    )
    np.testing.assert_array_equal(first[:, :n_axes], points)
    np.testing.assert_allclose(scale(first), scale(second))  # the band's height may differ


def test_points_on_a_line_give_overlaid_histograms():
    labels, axes = np.arange(60) % 3, Figure().subplots()
    plot_classes(np.outer(labels, [1.0, 0]), labels, "abc", axes, axis_labels=["first", "second"])
    histograms = [patch.get_data() for patch in axes.patches]
    assert [histogram.values.max() for histogram in histograms] == [100] * 3
    assert [histogram.baseline for histogram in histograms] == [0] * 3
    assert axes.get_xlabel() == "first"


def test_coinciding_points_are_jittered():
    labels = np.arange(90) % 3
    positions = plot_classes(np.eye(3, 2)[labels], labels, "abc", Figure().subplots())
    assert len(np.unique(positions.round(2), axis=0)) > 40
    assert abs(positions - positions.round()).max() < 0.1


def test_noise_overlaps_under_every_reducer(cli):
    summary = run_table(cli, make_frame(120, 2, 40, separation=0), "pls,posterior")
    for reducer in "pls", "posterior":
        [panel] = make_score_figure(summary, select_score_result(summary, reducer)).panels
        axes = Figure().subplots()
        positions = panel.draw(axes) / np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
        assert compute_neighbor_error(positions, summary.predictions.labels) > 35


def test_folds_are_aligned(cli):
    """The classes form an equilateral triangle, so each fold's axes have another orientation."""
    summary = run_table(cli, make_frame(150, 3, 12, separation=5), "lda,pls,mac,posterior")
    results = find_score_results(summary)
    assert len(results) == 4
    reported = {result.reducer for result in list_reported_results(summary)}
    assert reported == {next(iter(results)), "pls", "posterior"}
    for reducer, result in results.items():
        error = compute_neighbor_error(result.arrays.embedding, result.arrays.embedding_labels)
        assert error < result.estimate.value + 3, reducer


def test_figures_agree_with_the_table(cli):
    frame = make_frame(90, 3, 5, separation=2)
    frame["f1"] += frame.f0  # so that the principal components are well defined
    frame["f3"] += frame.f2 / 2
    features = frame.filter(like="f").to_numpy()
    frame["weight"] = np.linspace(50.5, 90.5, 90).round(2)
    frame["plate"] = [10, 9, None] * 30
    frame["sample"] = [f"s{number}" for number in range(90)]
    dropped = "--drop=weight", "--drop=plate"
    summary = run_table(cli, frame, "pca", "--no-scale", *dropped)
    tested = frame.iloc[summary.recommended.arrays.test_indices]
    names = load_sample_names(summary, summary.recommended.arrays.test_indices)
    assert names.categories == tested["sample"].tolist()

    pca, rows = PCA(2).fit(features), pd.DataFrame(make_row_table(summary))
    result = select_score_result(summary, None)
    variances = result.arrays.explained_variance
    np.testing.assert_allclose(variances, pca.explained_variance_ratio_, atol=1e-6)
    axes = draw_figure(make_score_figure(summary, result))
    assert f"{variances[1]:.1%}" in axes.get_ylabel() and len(axes.patches) == 3
    plotted = np.sort(axes.collections[0].get_offsets(), axis=0)
    np.testing.assert_allclose(plotted, np.sort(rows[["x", "y"]], axis=0), atol=1e-5)

    axes = draw_figure(make_loading_figure(summary, "pca"))
    order = np.argsort([label.get_text() for label in axes.get_yticklabels()])
    loadings = np.array([bars.datavalues for bars in axes.containers])[:, order]
    np.testing.assert_allclose(abs(loadings), abs(pca.components_), atol=1e-6)
    for scores, expected in zip([rows.x, rows.y], loadings @ features.T, strict=True):
        assert np.corrcoef(scores, expected)[0, 1] > 0.9  # so their signs agree

    _, *lines = draw_figure(make_roc_figure(summary)).lines
    areas = [np.diff(x) @ (y[1:] + y[:-1]) / 2 for x, y in (line.get_data() for line in lines)]
    assert areas == pytest.approx([metrics.auc.value for metrics in summary.metrics.classes])
    counts = [int(text.get_text()) for text in draw_figure(make_confusion_figure(summary)).texts]
    assert counts == pd.crosstab(rows.kind, rows.predicted).to_numpy().ravel().tolist()

    def load_column(name):
        return load_sample_column(summary, name, TableOptions())

    legend = make_score_figure(summary, result, load_column("plate")).legend
    assert legend == ["9.0", "10.0", "(missing)"]
    for name in "weight", "f2":
        np.testing.assert_allclose(load_column(name).numbers, tested[name])
    assert len(draw_figure(make_score_figure(summary, result, load_column("f2"))).figure.axes) == 2
    with pytest.raises(UsageError, match=r"'plates'.*'plate'.*'f0'"):
        load_column("plates")
    for function in select_score_result, make_loading_figure:
        with pytest.raises(UsageError, match=r"'mac'.*'pca'"):
            function(summary, "mac")
    frame.assign(f2=frame.f2 + 1).to_csv("table.csv", index=False)
    with pytest.raises(UsageError, match="changed"):
        load_column("f2")


def test_outlier_and_box_plots_agree_with_the_table(cli):
    frame = make_frame(60, 3, 20, separation=3).rename(columns={"f0": "$\\x$ <b>"})
    frame.iloc[7, :20] += np.random.RandomState(1).normal(scale=5, size=20)
    frame.iloc[11, 0] = None
    summary = run_table(cli, frame, "pca")
    rows = pd.DataFrame(make_row_table(summary))

    axes = draw_figure(make_outlier_figure(summary))
    plotted = np.sort(axes.collections[0].get_offsets(), axis=0)
    np.testing.assert_allclose(plotted, np.sort(rows[["t2", "q_residual"]], axis=0), rtol=1e-4)
    assert (
        axes.texts
        and {text.get_text(): text.xy[1] for text in axes.texts}["row 9"] == plotted[-1, 1]
    )
    t2_line, q_line = axes.lines
    is_beyond = (rows.t2 > t2_line.get_xdata()[0]) | (rows.q_residual > q_line.get_ydata()[0])
    assert is_beyond.tolist() == rows.outlier.tolist()

    name = frame.columns[0]
    axes = draw_figure(make_box_figure(summary, name))
    axes.figure.draw_without_rendering()  # This raises if the title is parsed as mathematics.
    assert axes.get_title() == name
    x, y = np.asarray(axes.collections[0].get_offsets()).T
    for code, (_, values) in enumerate(frame[name].dropna().groupby(frame.kind)):
        np.testing.assert_allclose(np.sort(y[x.round() == code]), np.sort(values), rtol=1e-5)
    medians = [line.get_ydata()[0] for line in axes.lines if line.get_linewidth() == 1.6]
    np.testing.assert_allclose(medians, frame.groupby("kind")[name].median(), rtol=1e-5)
    assert len(make_box_figure(summary).panels) == 6
    with pytest.raises(UsageError, match=r"'weight'.*'f1'"):
        make_box_figure(summary, "weight")


def test_box_plot_limits_its_points_and_allows_a_class_without_values():
    labels, axes = np.arange(30_000) % 40, Figure().subplots()
    values = np.where(labels == 3, np.nan, labels)
    plot_boxes(labels, [f"class {code}" for code in range(40)], values, axes)
    x, y = np.asarray(axes.collections[0].get_offsets()).T
    assert len(x) == 20_000 and set(y) == set(range(40)) - {3}
    np.testing.assert_array_equal(x.round(), y)
