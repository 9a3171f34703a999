"""The metrics, samples and features behind a summary, as columns of a table."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from reproduce.errors import ReproduceError
from reproduce.io.schema import TableRows
from reproduce.results.loading import CVResult
from reproduce.stats.metrics import METRIC_NAMES
from reproduce.stats.outliers import Distances
from reproduce.storage.records import Run
from reproduce.tabular.analysis import compute_loadings
from reproduce.tabular.scores import compute_coordinates, select_score_result
from reproduce.tabular.summary import Summary, get_selection_frequencies

Columns = dict[str, Sequence[object]]
# In the column `folds`, a reducer that uses every feature counts as selecting this many.
_N_TOP_FEATURES = 10


def make_rerun_error(run: Run, content: str) -> ReproduceError:
    """Return the error to raise if `run` did not store `content`."""
    return ReproduceError(
        f"run {run.short_id} of {run.dataset} stored no {content}. That needs a finished run on "
        "your own table, by this release: run it again."
    )


def join_columns(passthrough: Mapping[str, Sequence[object]], computed: Columns) -> Columns:
    """Return the user's `passthrough` columns, followed by the `computed` ones.

    Every computed name gains an underscore until none equals a name in `passthrough`.
    """
    while passthrough.keys() & computed.keys():
        computed = {re.sub(r"(\d*)$", r"_\1", name, count=1): v for name, v in computed.items()}
    return {**passthrough, **computed}


def make_probability_columns(classes: Sequence[str], probabilities: np.ndarray) -> Columns:
    return {f"probability_{k}": probabilities[:, code].tolist() for code, k in enumerate(classes)}


def make_distance_columns(distances: Distances) -> Columns:
    arrays = {
        "t2": distances.t2,
        "q_residual": distances.q_residual,
        "outlier": distances.is_outlier,
    }
    return {name: _list_values(values) for name, values in arrays.items()}


def make_class_table(summary: Summary, classes: Sequence[object] | None = None) -> Columns:
    """Return a row of metrics for each class of `summary`.

    `classes` are the values that stand for the classes, by default their names.
    """
    metrics = summary.metrics.classes
    columns: Columns = {"class": classes or summary.recommended.class_names}
    columns["support"] = [row.support for row in metrics]
    for name in METRIC_NAMES:
        rates = [getattr(row, name) for row in metrics]
        for index, suffix in enumerate(["", "_low", "_high"]):
            columns[name + suffix] = [rate and rate[index] for rate in rates]
    return columns


def make_row_table(
    summary: Summary, classes: Sequence[object] | None = None, rows: TableRows | None = None
) -> Columns:
    """Return the predictions of `summary` for each of `rows`, by default the stored rows.

    `classes` are the values that stand for the classes, by default their names. An untested row
    has None for its predictions.
    """
    result = summary.recommended
    rows = rows or result.store.load_table_rows(result.run)
    if summary.probabilities is None or not (rows and rows.sample_positions):
        raise make_rerun_error(result.run, "rows to export")
    labels = classes or result.class_names
    columns: Columns = {"predicted": [labels[code] for code in summary.predictions.predicted[0]]}
    columns |= make_probability_columns(result.class_names, summary.probabilities)
    if plotted := select_score_result(summary, None):
        points = compute_coordinates(plotted)
        columns |= {"x": points[:, 0].round(6).tolist(), "y": points[:, 1].round(6).tolist()}
    tested = np.take(rows.sample_positions, result.arrays.test_indices).tolist()
    n_rows = len(rows.numbers or rows.sample_positions)

    def expand_columns(values: Columns, positions: list[int]) -> Columns:
        """Return the columns with a value for every row, given their values at `positions`."""
        by_row = {k: dict(zip(positions, column, strict=True)) for k, column in values.items()}
        return {k: list(map(column.get, range(n_rows))) for k, column in by_row.items()}

    table = join_columns(rows.columns, expand_columns(columns, tested))
    # These are joined separately, so that a user's own `fold` or `row` renames no other column.
    folds: Columns = {"fold": (summary.predictions.outer_folds + 1).tolist()}
    table = join_columns(table, expand_columns(folds, tested))
    if distances := summary.distances:
        columns = make_distance_columns(distances)
        table = join_columns(table, expand_columns(columns, rows.sample_positions))
    *_, name = join_columns(table, {"row": []})
    return {name: rows.numbers or [None] * n_rows, **table}


def make_feature_table(summary: Summary) -> Columns:
    """Return a row for each feature of `summary`, most important first.

    A value that was not computed is None.
    """
    n_features, analysis, sparse = summary.run.n_features, summary.analysis, summary.sparse_result
    indices, empty = summary.ranked_features, np.full(n_features, np.nan)
    arrays = {"importance": analysis.importances if analysis else empty}
    for axis, values in enumerate(_collect_loadings(summary.recommended).T):
        arrays[f"loading_{axis + 1}"] = values
    arrays["selected"] = (
        np.isin(range(n_features), sparse.arrays.selected_features) if sparse else empty
    )
    frequencies = get_selection_frequencies(sparse) if sparse else None
    arrays["selection_frequency"] = empty if frequencies is None else frequencies
    arrays["highest_in"] = analysis.highest_classes if analysis else np.full(n_features, -1)
    arrays["effect_size"] = analysis.effect_sizes if analysis else empty
    arrays["p_value"] = analysis.p_values if analysis else empty
    arrays["q_value"] = analysis.q_values if analysis else empty
    if analysis and analysis.vip.size:
        arrays["vip"] = analysis.vip
        names = (f"mean_{name}" for name in summary.recommended.class_names)
        arrays |= dict(zip(names, analysis.class_means, strict=True))
    if not analysis and (linear := summary.linear_result) and linear.arrays.ranked_features.size:
        arrays |= _collect_stored_importances(linear)
    columns: Columns = {"column": summary.get_feature_names(indices)}
    columns |= {name: _list_values(values[indices]) for name, values in arrays.items()}
    classes = [*summary.recommended.class_names, None]
    return columns | {"highest_in": [classes[code] for code in arrays["highest_in"][indices]]}


def _collect_loadings(result: CVResult) -> np.ndarray:
    """Return the loadings of `result`, with a row for each feature.

    The row is NaN for a feature that has a loading for each of several values, such as categories.
    """
    loadings = compute_loadings(result)
    values = np.full((result.run.n_features, loadings.values.shape[1] if loadings else 1), np.nan)
    if loadings:
        features, first_rows = np.unique(loadings.features, return_index=True)
        values[features] = loadings.values[first_rows]
        names = [feature.name for feature in result.run.features]
        for name, index in zip(loadings.names, loadings.features, strict=True):
            if name not in (names[index], f"{names[index]}=missing"):
                values[index] = np.nan
    return values


def _collect_stored_importances(result: CVResult) -> dict[str, np.ndarray]:
    """Return the feature columns that `result` stored itself, for a run without an Analysis."""
    arrays = result.arrays
    columns = {"weight": (arrays.importances.astype(float).round(4), np.nan)}
    if arrays.importance_measure == "correlation":
        is_selected = arrays.fold_ranks <= _N_TOP_FEATURES
        is_selected = arrays.fold_importances > 0 if arrays.selected_features.size else is_selected
        columns |= {"highest_in": (arrays.highest_classes, -1), "folds": (is_selected.sum(0), 0)}
    expanded = {k: np.full(result.run.n_features, default) for k, (_, default) in columns.items()}
    for name, (values, _) in columns.items():
        expanded[name][arrays.ranked_features] = values
    return expanded


def _list_values(values: np.ndarray) -> list[object]:
    """Return `values` as a list, with floats rounded to six significant digits and NaN as None."""
    if values.dtype.kind != "f":
        return values.tolist()
    return [None if math.isnan(value) else float(f"{value:.6g}") for value in values.tolist()]
