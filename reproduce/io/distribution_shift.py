"""Detecting distribution shift: how new rows differ from a model's training data."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from reproduce.formatting import format_count, format_list, format_quoted, format_rows
from reproduce.io.encoding import EncodedTable
from reproduce.io.schema import Schema
from reproduce.numerics.compositions import normalize_samples

_RANGE_MARGIN = 0.25  # the fraction of the training range by which an outlier exceeds it
# The binomial test assumes at least this rate of anomalous values, even if training had none.
_MIN_BASE_RATE = 0.01
_SIGNIFICANCE_LEVEL = 0.001  # It is divided by the number of features (Bonferroni correction).


def detect_shift(
    schema: Schema, encoded: EncodedTable, row_labels: pd.Index, *, anomalies_only: bool = False
) -> tuple[list[str], list[str]]:
    """Return warnings on features that are anomalous in most rows, and notes on single rows.

    The rows of `encoded` are normalized as `schema` says, and `row_labels` names them in messages.
    With `anomalies_only`, the notes omit missing values in features that had some in training.
    """
    sparse_warnings, sparse_notes = _describe_unseen_indices(encoded)
    if not isinstance(encoded.X, np.ndarray):
        return sparse_warnings, sparse_notes
    features = schema.features
    X = normalize_samples(encoded.X, schema.measurement_indices, schema.normalize)
    low, high = np.array(schema.feature_ranges, float).T
    margin = _RANGE_MARGIN * (high - low)
    outliers, missing = (low - margin > X) | (high + margin < X), np.isnan(X)
    if schema.needed is not None:
        is_required = np.array([feature.name in schema.needed for feature in features])
        outliers, missing = outliers & is_required, missing & is_required
    warnings = []

    def is_shifted(is_anomalous: np.ndarray, base_rate: float) -> bool:
        """Return whether most rows are anomalous, and significantly more than `base_rate`."""
        count = int(is_anomalous.sum())
        p_value = bdtrc(count - 1, len(is_anomalous), max(base_rate, _MIN_BASE_RATE))
        return 2 * count > len(is_anomalous) and p_value * len(features) < _SIGNIFICANCE_LEVEL

    none_unseen: tuple[np.ndarray, list[str]] = np.zeros(len(X), bool), []
    for index in np.flatnonzero(outliers.any(axis=0) | missing.any(axis=0)):
        feature, is_missing = features[index], missing[:, index]
        is_unseen, unseen = encoded.unseen_categories.get(feature.name, none_unseen)
        missing_fraction = feature.missing_fraction
        if is_shifted(outliers[~is_missing, index], 0):
            warnings.append(
                f"Distribution shift: most of {feature.name!r} is far outside its training range "
                f"of {feature.low:g} to {feature.high:g}. Its median is "
                f"{np.nanmedian(X[:, index]):g}. Check its unit."
            )
        elif is_shifted(is_unseen[is_unseen | ~is_missing], 0):
            warnings.append(
                f"Distribution shift: most of {feature.name!r} is categories unseen in training "
                f"({format_quoted(unseen, 3)}). It had {format_quoted(feature.categories, 3)}."
            )
        elif missing_fraction is not None and is_shifted(is_missing, missing_fraction):
            warnings.append(
                f"Distribution shift: {feature.name!r} is missing in {is_missing.mean():.0%} of "
                f"the rows, against {missing_fraction:.0%} in training."
            )
        is_missing &= ~is_unseen  # updates `missing`: unseen categories get a separate note
        if anomalies_only and missing_fraction != 0:
            is_missing[:] = False

    names = np.array([feature.name for feature in features], dtype=object)
    notes = []
    if missing.any():
        rows = format_rows(row_labels[missing.any(axis=1)])
        notes.append(f"Values are missing in {rows}: {format_quoted(names[missing.any(axis=0)])}.")
    if (is_empty := np.isnan(X).all(axis=1)).any():
        notes.append(f"No feature has a value in {format_rows(row_labels[is_empty])}.")
    if encoded.unseen_categories:
        details = format_list(
            f"{format_quoted(unseen, 3)} in {name!r}, {format_rows(row_labels[is_unseen])}"
            for name, (is_unseen, unseen) in encoded.unseen_categories.items()
        )
        notes.append(f"Categories unseen in training count as missing: {details}.")
    return warnings, notes + sparse_notes


def _describe_unseen_indices(encoded: EncodedTable) -> tuple[list[str], list[str]]:
    if not (unseen := encoded.unseen_sparse_indices):
        return [], []
    names = format_list(f"x{index}" for index in unseen)
    note = f"Ignored {format_count(len(unseen), 'feature')} unseen in training: {names}."
    warning = "These indices count from 0, but those of the training file count from 1."
    return [warning] if unseen[0] == 0 else [], [note]
