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
from reproduce.numerics.compiled import Array
from reproduce.stats.design import StudyDesign
from reproduce.stats.univariate import compute_associations
from reproduce.storage.records import Run
from reproduce.tabular.analysis.results import CONFOUNDER_LEVEL, MIN_CONFOUNDER_EFFECT, Confounder

ROW_TOTAL = "row total"
_MIN_GROUPS = 3
# With fewer features than these, a total is taken to add quantities in different units.
_MIN_COUNT_FEATURES, _MIN_INTENSITY_FEATURES = 20, 50
_MIN_TOTAL_RATIO = 1.1  # of the classes with the highest and the lowest mean total


class _Candidate(NamedTuple):
    name: str
    source: Literal["dropped", "sample sheet", "row total"]
    values: Array
    is_categorical: bool = False


def find_confounders(dataset: Dataset, run: Run) -> tuple[Confounder, ...]:
    """Return the confounders in the tested table of `dataset`, by descending effect size."""
    if len(dataset.y_test):
        X, labels, groups = dataset.X_test, dataset.y_test, dataset.test_groups
        dataset = replace(dataset, X_train=X, y_train=labels, groups=groups)
    if dataset.has_contiguous_groups:  # The blocks may be the very batches that confound.
        dataset = replace(dataset, groups=None)
    candidates = [*_iter_columns(dataset), *_iter_row_total(dataset, run)]
    design = StudyDesign(dataset.y_train, dataset.groups)
    is_tested = design.is_testable[design.labels]
    if not (candidates and is_tested.any()):
        return ()
    # The units are compared across groups too, since the model learns from such differences.
    design = StudyDesign(design.labels[is_tested], design.units[is_tested])
    X = np.column_stack([candidate.values[is_tested] for candidate in candidates])
    categorical = [index for index, candidate in enumerate(candidates) if candidate.is_categorical]
    effect_sizes, p_values, _ = compute_associations(X, design, categorical)
    groupable = {candidates[i].name for i in categorical if _can_group(X[:, i], design.labels)}
    confounders: dict[str, Confounder] = {}
    for index in np.argsort(-effect_sizes, kind="stable"):
        name, source, *_ = candidates[index]
        p_value = len(candidates) * float(p_values[index])
        if p_value < CONFOUNDER_LEVEL and effect_sizes[index] >= MIN_CONFOUNDER_EFFECT:
            confounder = Confounder(
                name=name, source=source, p_value=p_value, can_group=name in groupable
            )
            confounders.setdefault(name, confounder)
    return tuple(confounders.values())


def _iter_columns(dataset: Dataset) -> Iterator[_Candidate]:
    """Yield a candidate for each excluded column of `dataset`.

    A column whose values recur is yielded as categories. If it is numeric, it is also yielded as
    numbers.
    """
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
    """Return whether the groups `codes` suffice to cross-validate every class of `labels`."""
    design = StudyDesign(labels, codes)
    return bool(design.groups.max() + 1 >= _MIN_GROUPS and design.is_testable[labels].all())


def _iter_row_total(dataset: Dataset, run: Run) -> Iterator[_Candidate]:
    """Yield the logarithm of the total of counts or intensities, if it is a common factor."""
    X = dataset.X_train
    if not sparse.issparse(X):
        X = np.nan_to_num(X[:, dataset.measurement_indices])
    values = X.data if sparse.issparse(X) else X
    min_features = _MIN_INTENSITY_FEATURES if (values % 1).any() else _MIN_COUNT_FEATURES
    is_additive = (run.normalize or X.shape[1] >= min_features) and (values >= 0).all()
    if is_additive and _is_common_factor(X, dataset.y_train):
        totals = np.ravel(X.sum(axis=1, dtype=float))
        yield _Candidate(
            ROW_TOTAL, "row total", np.log(np.maximum(totals, totals[totals > 0].min()))
        )


def _is_common_factor(X: Matrix, labels: Array) -> bool:
    """Return whether the median feature of X follows the row total across the classes `labels`.

    A size factor, such as sequencing depth, has that effect. A real signal can shift the total
    too, but it does so through a minority of the features.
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
