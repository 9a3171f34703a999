"""The tables that go with a summary: metrics, confusion matrix, features and signatures."""

from collections.abc import Iterator

import numpy as np

from reproduce.reporting.figures.figure import shorten_label
from reproduce.reporting.tables.metrics import make_metrics_table
from reproduce.reporting.tables.model import ABSENT, Cell, Note, Row, Section, Table, make_run_slug
from reproduce.results.names import (
    describe_run,
    format_best_params,
    format_reducer,
    format_run_title,
)
from reproduce.stats.estimates import ERROR
from reproduce.tabular.exports import make_feature_table
from reproduce.tabular.summary import Summary

_MAX_MATRIX_CLASSES, _MAX_CONFUSIONS = 12, 10
_MAX_FEATURES = 20
_PREPROCESSED_TABLE = (
    "If the table was oversampled, imputed by class or filtered by a test on the labels before "
    "this run, these errors are too low, even on pure noise, and the run cannot detect that."
)
# The heading and the number format of each column of columns.csv that is shown.
_FEATURE_COLUMNS = {
    "importance": ("Importance", ".2f"),
    "selection_frequency": ("Selected", ".0%"),
    "weight": ("Weight", ".2f"),
    "folds": ("Folds", "d"),
    "loading_1": ("Loading 1", "+z.2g"),
    "loading_2": ("Loading 2", "+z.2g"),
    "vip": ("VIP", ".2f"),
    "highest_in": ("Highest in", "s"),
    "effect_size": ("Effect size", ".2f"),
    "q_value": ("q-value", ".2g"),
}


def _make_confusion_table(summary: Summary) -> Table:
    counts, percentages = summary.confusion_matrix, summary.confusion_percentages
    classes, name = summary.recommended.class_names, f"{make_run_slug(summary.run)}-confusion"
    if len(classes) <= _MAX_MATRIX_CLASSES:
        rows = []
        for true, label in enumerate(classes):
            cells = [
                Cell(f"{count:,}", bold=code == true) for code, count in enumerate(counts[true])
            ]
            rows.append(Row([label], cells))
        caption = "Confusion matrix: test samples by true class and predicted class"
        return Table(name, caption, ["True class"], classes, rows)
    errors = counts - np.diag(counts.diagonal())
    largest = np.unravel_index(np.argsort(-errors, axis=None)[:_MAX_CONFUSIONS], errors.shape)
    rows = [
        Row([classes[i], classes[j]], [Cell(f"{errors[i, j]:,}"), Cell(f"{percentages[i, j]:.0f}")])
        for i, j in zip(*largest, strict=True)
        if errors[i, j]
    ]
    caption = "The most frequent confusions among test samples"
    return Table(name, caption, ["True class", "Predicted"], ["Samples", "of the class (%)"], rows)


def _make_feature_table(summary: Summary) -> Table:
    """Return the first rows of columns.csv as a table, without the columns that are empty there."""
    features = {k: values[:_MAX_FEATURES] for k, values in make_feature_table(summary).items()}
    shown = [k for k in _FEATURE_COLUMNS if any(v is not None for v in features.get(k, ()))]

    def make_cell(name: str, index: int) -> Cell:
        value = features[name][index]
        return Cell(
            ABSENT if value is None else shorten_label(format(value, _FEATURE_COLUMNS[name][1]))
        )

    rank_values = features.get("weight", features["importance"])
    rows = [
        Row([str(feature)], [make_cell(name, index) for name in shown])
        for index, feature in enumerate(features["column"])
        if rank_values[index] is not None
    ]
    name, header = f"{make_run_slug(summary.run)}-columns", [_FEATURE_COLUMNS[k][0] for k in shown]
    return Table(name, "The most important features", ["Feature"], header, rows)


def _explain_estimates(summary: Summary) -> str:
    """Return a note on which models the estimates of `summary` score, and which error to quote."""
    subject = f"The {summary.estimate.value:.1f}% above, the metrics and the confusion matrix"
    seeds = " The last two are the first seed's." * (len(summary.selection.predictions) > 1)
    if set(summary.selection.fold_best) == {summary.recommended}:
        return f"{subject} are the recommended model's, on test samples.{seeds}"
    return (
        f"{subject} score the model that each outer fold selected without its test samples.{seeds} "
        "Quote them, and not the recommended model's cell below: that is optimistic, as every "
        "sample helped to select that model."
    )


def _explain_features(summary: Summary, header: list[str]) -> Iterator[str]:
    if summary.analysis:
        yield (
            "Importance is a feature's mean absolute attribution in the selected models' "
            "predictions for test samples, relative to the first feature's."
        )
    elif result := summary.linear_result:
        measure = "its correlation with the scores, from 0 to 1, averaged over the fits"
        if result.arrays.importance_measure == "coefficient":
            measure = "how far one standard deviation of it moves a sample in the projection"
        yield f"A feature's weight in {format_reducer(result)} is {measure}."
    if "Selected" in header and (sparse := summary.sparse_result):
        yield (
            f"“Selected” is the fraction of outer folds whose signature of {sparse.max_features} "
            "features included it."
        )
    if "VIP" in header:
        yield "VIP is PLS-DA's variable importance in projection, for which 1 is average."
    if "Folds" in header:
        yield "“Folds” counts those that selected it, or ranked it in the top ten."
    if "Loading 1" in header:
        yield (
            "A loading is the signed coefficient of the preprocessed feature on one axis of the "
            "recommended model."
        )
    if summary.analysis:
        yield (
            "The effect size, from 0 to 1, and the q-value (Benjamini-Hochberg) are univariate: "
            "they test each feature by itself, with no model."
        )


def make_summary_section(summary: Summary) -> Section:
    run, classes = summary.run, summary.recommended.class_names
    metrics = make_metrics_table(f"{make_run_slug(run)}-metrics", summary.metrics, classes)
    features = _make_feature_table(summary)
    tables, notes = (
        [metrics, _make_confusion_table(summary), features],
        [Note(_explain_estimates(summary))],
    )
    if features.rows:
        notes.append(Note(" ".join(_explain_features(summary, features.header))))
    notes.append(Note(_PREPROCESSED_TABLE))
    if params := format_best_params(summary.recommended):
        notes.append(
            Note(f"The recommended model's hyperparameters, selected in validation: {params}.")
        )
    if summary.probabilities is not None and run.metric != ERROR:
        text = (
            "Predictions weight the classes equally, whereas probabilities follow their "
            "frequencies in the table. So a rare class can be predicted although less probable."
        )
        notes.append(Note(text))
    return Section(
        name=f"summary-{run.short_id}",
        title=f"{format_run_title(run)}: summary",
        source=describe_run(run),
        tables=[table for table in tables if table.rows],
        notes=[*notes, *map(Note, run.messages)],
    )
