"""The curves of a summary's out-of-fold probabilities."""

from collections.abc import Callable, Iterable

import numpy as np

from reproduce.stats import curves
from reproduce.stats.curves import Curve
from reproduce.tabular.summary import Summary


def compute_roc_curves(summary: Summary, codes: Iterable[int]) -> dict[int, Curve]:
    """Return each class's curve against the rest, whose area is that class's AUC."""
    return _compute_class_curves(curves.compute_roc_curve, summary, codes)


def compute_macro_roc_curve(summary: Summary) -> Curve:
    """Return the mean of all classes' curves, whose area is the macro-average AUC."""
    by_class = compute_roc_curves(summary, range(summary.run.n_classes))
    return curves.average_curves(list(by_class.values()))


def compute_precision_recall_curves(summary: Summary, codes: Iterable[int]) -> dict[int, Curve]:
    return _compute_class_curves(curves.compute_precision_recall_curve, summary, codes)


def _compute_class_curves(
    compute_curve: Callable[[np.ndarray, np.ndarray, np.ndarray], Curve | None],
    summary: Summary,
    codes: Iterable[int],
) -> dict[int, Curve]:
    labels, folds = summary.predictions.labels, summary.predictions.outer_folds
    assert summary.probabilities is not None
    by_class = {k: compute_curve(labels == k, summary.probabilities[:, k], folds) for k in codes}
    return {code: curve for code, curve in by_class.items() if curve}


def compute_calibration_curve(summary: Summary) -> Curve:
    """Return the curve of the positive class or, without one, of each most probable class."""
    probabilities, labels = summary.probabilities, summary.predictions.labels
    assert probabilities is not None
    if (code := summary.positive_class) is not None:
        return curves.compute_calibration_curve(labels == code, probabilities[:, code])
    is_correct = labels == probabilities.argmax(axis=1)
    return curves.compute_calibration_curve(is_correct, probabilities.max(axis=1))
