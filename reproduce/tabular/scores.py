"""What a score plot shows: each reducer's result, and the test samples' names and columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reproduce.errors import UsageError
from reproduce.formatting import format_quoted
from reproduce.io.cells import is_missing
from reproduce.io.dataset import hash_rows
from reproduce.io.new_rows import read_new_rows
from reproduce.io.schema import Schema
from reproduce.options import TableOptions, is_frame
from reproduce.results.loading import CVResult, group_results
from reproduce.tabular.analysis.loadings import compute_axis_signs
from reproduce.tabular.identifiers import find_identifier
from reproduce.tabular.summary import Summary

_MAX_NUMERIC_CATEGORIES = 10  # a column with at most this many distinct numbers is categorical
_MAX_LISTED_COLUMNS = 20
_MAX_UNFILTERED_REDUCERS = 3


@dataclass(frozen=True, eq=False)
class SampleColumn:
    """A column's values for the test samples."""

    name: str
    categories: Sequence[str]  # the distinct values, as text
    codes: np.ndarray  # each sample's index into `categories`
    numbers: np.ndarray | None = None  # only for a continuous column, with NaN where it is missing


def find_score_results(summary: Summary) -> dict[str, CVResult]:
    """Return the result to plot for each reducer, by the reducer's name.

    The recommended reducer is first, then the experiment's `plot_reducer`, then the others in the
    order of the table. The first result gives the exported x and y.
    """
    recommended, n_samples = summary.recommended, len(summary.predictions.labels)
    results = [
        result
        for result in summary.results
        if result.is_done and result.is_reduced and result.arrays.embedding.size
        # Earlier releases stored a subsample if there were more than two dimensions.
        if result.dim <= 2 or len(result.arrays.embedding) == n_samples
    ]

    def get_sort_key(result: CVResult) -> tuple[object, ...]:
        """Prefer a model that the summary names, then two dimensions. PCA always prefers two."""
        return (
            result.dim < 2 and bool(result.arrays.is_in_sample.any()),
            result is not recommended,
            result is not summary.sparse_result,
            result.dim < 2,
            result.dim,
        )

    by_reducer = group_results(results, lambda result: result.reducer)
    leading = [recommended.reducer, summary.run.experiment.plot_reducer]
    return {
        reducer: min(by_reducer[reducer], key=get_sort_key)
        for reducer in [*leading, *by_reducer]
        if reducer in by_reducer
    }


def list_reported_results(summary: Summary) -> list[CVResult]:
    """List the results of `summary` whose score plots the report shows.

    Of more than three reducers, those are the first, the experiment's `plot_reducer`, any that is
    unsupervised, and any that is set apart, because it was run only for its plot.
    """
    results = find_score_results(summary)
    return [
        result
        for index, (reducer, result) in enumerate(results.items())
        if len(results) <= _MAX_UNFILTERED_REDUCERS
        or index == 0
        or reducer == summary.run.experiment.plot_reducer
        or (result.reducer_method and not result.reducer_method.is_supervised)
        or result.apart
    ]


def compute_coordinates(result: CVResult) -> np.ndarray:
    """Return each test sample's x and y in the score plot of `result`, signed like its loadings.

    If the reducer has one dimension, y is 0.
    """
    points = result.arrays.embedding[:, :2] * compute_axis_signs(result)[:2]
    return np.pad(points, [(0, 0), (0, 2 - points.shape[1])])


def select_score_result(summary: Summary, reducer: str | None) -> CVResult | None:
    """Return the result to plot for `reducer` or, for None, that of the first score plot if any.

    Raises UsageError if `reducer` has no score plot.
    """
    results = find_score_results(summary)
    if reducer is None:
        return next(iter(results.values()), None)
    if reducer not in results:
        choices = format_quoted(results, len(results)) or "none"
        raise UsageError(f"reducer {reducer!r} has no scores in this run. There are {choices}.")
    return results[reducer]


def load_sample_names(summary: Summary, indices: np.ndarray) -> SampleColumn | None:
    """Return the identifiers of the samples at `indices`, or None if no column has any."""
    schema, rows = summary.run.schema, summary.recommended.store.load_table_rows(summary.run)
    name = schema and rows and find_identifier(schema, rows)
    if not (name and rows and rows.sample_positions and indices.size):
        return None
    texts = [rows.columns[name][rows.sample_positions[index]] for index in indices]
    return SampleColumn(name, texts, np.arange(len(texts)))


def load_row_numbers(summary: Summary, indices: np.ndarray) -> list[int] | None:
    """Return the row numbers of the samples at `indices`, as in the exported rows."""
    rows = summary.recommended.store.load_table_rows(summary.run)
    if not (rows and rows.numbers and indices.size):
        return None
    return np.take(rows.numbers, rows.sample_positions)[indices].tolist()


def list_column_names(summary: Summary) -> list[str]:
    """List the columns that can colour a score plot: passthrough columns, and then features."""
    return [*_load_passthrough_columns(summary), *(f.name for f in summary.run.features)]


def load_sample_column(summary: Summary, name: str, options: TableOptions) -> SampleColumn:
    """Return the column `name`. A feature is read from the training table, using `options`."""
    schema, columns = summary.run.schema, _load_passthrough_columns(summary)
    assert schema
    if name in columns:
        return _parse_column(name, columns[name], schema)
    feature = next((feature for feature in schema.features if feature.name == name), None)
    if feature is None:
        choices = format_quoted(list_column_names(summary), _MAX_LISTED_COLUMNS)
        raise UsageError(f"there is no column {name!r} to colour by. There are {choices}.")
    values = _read_feature_values(summary.recommended, schema.features.index(feature), options)
    texts = [
        "" if math.isnan(v) else feature.categories[int(v)] if feature.categories else f"{v:.10g}"
        for v in values.tolist()
    ]
    return _parse_column(name, texts, Schema(columns=()), is_categorical=bool(feature.categories))


def _read_feature_values(result: CVResult, index: int, options: TableOptions) -> np.ndarray:
    """Return the test samples' values of the feature at `index`, which the store lacks.

    They are read from `options.train` if that is a data frame, and otherwise from the run's
    training file. Samples are matched by their stored hashes, so an edited table raises UsageError
    instead of giving wrong values.
    """
    run, store = result.run, result.store
    assert run.schema
    prefix = f"{run.features[index].name!r} is a feature, whose values are not stored, and"
    if run.test_scheme == "given":
        raise UsageError(f"{prefix} the run has a test set. Colour by a non-feature column.")
    source = options.train if is_frame(options.train) else store.results_dir / (run.path or "")
    key = result.repeats[0].training_data_key
    if not (key and (is_frame(source) or source.is_file())):
        raise UsageError(f"{prefix} the training table is not available.")
    X = read_new_rows(source, run.schema, options).X
    rows = {row_hash: row for row, row_hash in enumerate(hash_rows(X).tolist())}
    hashes = store.arrays(key)["row_hashes"][result.arrays.test_indices].tolist()
    if not rows.keys() >= set(hashes):
        raise UsageError(f"{prefix} the training table has changed since the run.")
    values = X[[rows[row_hash] for row_hash in hashes]][:, [index]]
    return np.ravel(values if isinstance(values, np.ndarray) else values.toarray())


def _load_passthrough_columns(summary: Summary) -> dict[str, list[str]]:
    """Return the test samples' text in each column that is not a feature, by column name."""
    result = summary.recommended
    rows = result.store.load_table_rows(result.run)
    if not (rows and rows.sample_positions and result.arrays.test_indices.size):
        return {}
    positions = np.take(rows.sample_positions, result.arrays.test_indices).tolist()
    return {name: [texts[i] for i in positions] for name, texts in rows.columns.items()}


def _parse_column(
    name: str, texts: list[str], schema: Schema, *, is_categorical: bool = False
) -> SampleColumn:
    """Return the column of `texts`, using the decimal mark and missing values of `schema`."""
    numbers = {
        text: _parse_number(text.replace(schema.layout.decimal, "."))
        for text in set(texts)
        if not is_missing(text, schema.missing)
    }
    is_numeric = not any(map(math.isnan, numbers.values()))
    categories = sorted(numbers, key=numbers.__getitem__ if is_numeric else None)
    indices = {text: index for index, text in enumerate(categories)}
    codes = np.array([indices.get(text, len(categories)) for text in texts])
    values = None
    if is_numeric and len(categories) > _MAX_NUMERIC_CATEGORIES and not is_categorical:
        values = np.array([numbers.get(text, math.nan) for text in texts])
    if codes.max() == len(categories):
        categories.append("(missing)")
    return SampleColumn(name, categories, codes, values)


def _parse_number(text: str) -> float:
    """Return the number in `text`, or NaN if it is not a finite number."""
    try:
        return number if math.isfinite(number := float(text)) else math.nan
    except ValueError:
        return math.nan
