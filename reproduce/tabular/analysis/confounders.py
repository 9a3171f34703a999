"""Columns that are not features, and the row total, that predict the class by themselves."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from reproduce.io import cells
from reproduce.io.dataset import N_FOLDS, Dataset, Matrix
from reproduce.io.inference.columns import ROW_NAMES, SAMPLE_SHEET, is_identifier
from reproduce.model_selection.splitters import assign_folds
from reproduce.model_selection.task import FoldAssignment
from reproduce.numerics.compiled import Array
from reproduce.stats.estimates import BALANCED, Estimate
from reproduce.stats.univariate import compute_associations, compute_univariate_errors
from reproduce.storage.records import Run
from reproduce.tabular.analysis.results import Confounder

ROW_TOTAL = "row total"
_SIGNIFICANCE_LEVEL = 0.01
# A column must lower the baseline's error by these fractions of it, and of what the model does.
_MIN_GAIN, _MIN_FRACTION_OF_MODEL = 0.2, 0.5
_MIN_GROUPS = 3
# With fewer features than these, a total is taken to add quantities in different units.
_MIN_COUNT_FEATURES, _MIN_INTENSITY_FEATURES = 20, 50
_MIN_TOTAL_RATIO = 1.1  # of the classes with the highest and the lowest mean total


class _Candidate(NamedTuple):
    name: str
    source: Literal["dropped", "sample sheet", "row total"]
    values: Array
    is_categorical: bool = False


def find_confounders(
    dataset: Dataset, run: Run, assignment: FoldAssignment, model: Estimate
) -> tuple[Confounder, ...]:
    """Check the table that was tested, as its confounders are what would flatter the `model`."""
    if len(dataset.y_test):
        X, labels, groups = dataset.X_test, dataset.y_test, dataset.test_groups
        dataset = replace(dataset, X_train=X, y_train=labels, groups=groups)
        assignment = replace(assignment, first=None)
    if dataset.has_contiguous_groups:  # batches may be what made them dependent
        dataset = replace(dataset, groups=None, has_contiguous_groups=False)
    candidates = [*_iter_columns(dataset), *_iter_row_total(dataset, run)]
    labels, folds = dataset.y_train, assign_folds(dataset, assignment)
    if not candidates or folds.max() < 1:
        return ()
    X = np.column_stack([candidate.values for candidate in candidates])
    categorical = [index for index, candidate in enumerate(candidates) if candidate.is_categorical]
    splits = [
        (np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(folds.max() + 1)
    ]
    errors = compute_univariate_errors(
        X, labels, splits, categorical, is_balanced=run.metric == BALANCED
    )
    p_values = (
        len(candidates) * compute_associations(X, labels, dataset.groups, categorical).p_values
    )
    min_gain = max(
        _MIN_GAIN * model.baseline, _MIN_FRACTION_OF_MODEL * (model.baseline - model.value)
    )
    groupable = {c.name for c in candidates if c.is_categorical and _can_group(c.values, labels)}
    confounders: dict[str, Confounder] = {}
    for index in np.argsort(errors, kind="stable"):
        name, source, *_ = candidates[index]
        error, p_value = float(errors[index]), float(p_values[index])
        if p_value < _SIGNIFICANCE_LEVEL and model.baseline - error >= min_gain:
            confounder = Confounder(
                name=name, source=source, error=error, p_value=p_value, can_group=name in groupable
            )
            confounders.setdefault(name, confounder)
    return tuple(confounders.values())


def _iter_columns(dataset: Dataset) -> Iterator[_Candidate]:
    """A column whose values recur is tried as categories and, if it is numeric, as numbers."""
    schema, rows = dataset.schema, dataset.table_rows
    if not (schema and rows):
        return
    for column in schema.columns:
        if (
            column.role != "left out"
            or column.reason == ROW_NAMES
            or column.name not in rows.columns
        ):
            continue
        source: Literal["dropped", "sample sheet"] = (
            "sample sheet" if column.reason == SAMPLE_SHEET else "dropped"
        )
        texts = pd.Series(rows.columns[column.name], dtype=object).iloc[rows.sample_positions]
        codes, uniques = pd.factorize(texts)
        if 1 < len(uniques) <= len(codes) / 2:
            yield _Candidate(column.name, source, codes.astype(float), is_categorical=True)
        values = cells.parse_numbers(texts, schema.layout.decimal, schema.missing)
        if (
            len(uniques) > 2
            and not np.isinf(values).any()
            and not is_identifier(column.name, values)
        ):
            yield _Candidate(column.name, source, values)


def _can_group(codes: Array, labels: Array) -> bool:
    """Whether there are enough groups to cross-validate, and each class is in several."""
    groups_per_class = np.bincount(np.unique([codes.astype(int), labels], axis=1)[1])
    return bool(codes.max() + 1 >= _MIN_GROUPS and 1 not in groups_per_class)


def _iter_row_total(dataset: Dataset, run: Run) -> Iterator[_Candidate]:
    """Yield the logarithm of the total of counts or intensities, if it is a common factor."""
    X = dataset.X_train
    if not sparse.issparse(X):
        X = np.nan_to_num(X[:, [name not in dataset.categories for name in dataset.features]])
    values = X.data if sparse.issparse(X) else X
    min_features = _MIN_INTENSITY_FEATURES if (values % 1).any() else _MIN_COUNT_FEATURES
    is_additive = (run.normalize or X.shape[1] >= min_features) and (values >= 0).all()
    if is_additive and _is_common_factor(X, dataset.y_train):
        totals = np.ravel(X.sum(axis=1, dtype=float))
        yield _Candidate(
            ROW_TOTAL, "row total", np.log(np.maximum(totals, totals[totals > 0].min()))
        )


def _is_common_factor(X: Matrix, labels: Array) -> bool:
    """Whether the median feature follows the total from class to class, as in a size factor.

    A real signal can shift the total too, but it does so through a minority of the features.
    """
    counts = np.bincount(labels)
    totals = np.bincount(labels, np.ravel(X.sum(axis=1))) / np.maximum(counts, 1)
    order = [code for code in np.argsort(totals) if counts[code] >= min(N_FOLDS, counts.max())]
    low, high = (np.ravel(X[labels == order[end]].mean(axis=0)) for end in (0, -1))
    if not high.sum() > _MIN_TOTAL_RATIO * low.sum():
        return False
    is_present = low + high > 0
    fractions = high[is_present] / (low + high)[is_present]
    return bool(np.median(fractions) - 0.5 >= (high.sum() / (low + high).sum() - 0.5) / 2)
