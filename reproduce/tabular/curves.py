"""The curves of a summary's out-of-fold probabilities, and the ellipses of a score plot.

The outer folds' probabilities have different offsets, so each fold gets its own ROC and
precision-recall curve. Their vertical mean has the mean of their areas.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from reproduce.tabular.summary import Summary

_MAX_VERTICES = 2001  # resampling a curve to so many changes its area by less than 0.0003
_MAX_BINS, _MIN_BINS, _SAMPLES_PER_BIN = 10, 3, 15
_ELLIPSE_LEVEL, _MIN_ELLIPSE_SAMPLES = 0.95, 4


class Curve(NamedTuple):
    """The vertices of a polyline."""

    x: np.ndarray
    y: np.ndarray

    @property
    def area(self) -> float:
        return float(np.diff(self.x) @ (self.y[1:] + self.y[:-1]) / 2)


def compute_roc_curves(summary: Summary, codes: Iterable[int]) -> dict[int, Curve]:
    """Return the ROC curve of each class in `codes` against the rest. Its area is the AUC."""
    return _average_folds(lambda *fold: Curve(*roc_curve(*fold)[:2]), summary, codes)


def compute_precision_recall_curves(summary: Summary, codes: Iterable[int]) -> dict[int, Curve]:
    """Return precision against recall for each class in `codes`. The area is average precision."""

    def compute_steps(is_positive: np.ndarray, scores: np.ndarray) -> Curve:
        precision, recall, _ = precision_recall_curve(is_positive, scores, drop_intermediate=True)
        return Curve(np.repeat(recall[::-1], 2)[1:-1], np.repeat(precision[-2::-1], 2))

    return _average_folds(compute_steps, summary, codes)


def _average_folds(
    compute_curve: Callable[[np.ndarray, np.ndarray], Curve], summary: Summary, codes: Iterable[int]
) -> dict[int, Curve]:
    """Return the mean of `compute_curve` over the outer folds, for each class in `codes`.

    A fold counts only if it has both positives and negatives. A class with no such fold is omitted.
    """
    labels, folds = summary.predictions.labels, summary.predictions.outer_folds
    assert summary.probabilities is not None
    masks, by_class = [folds == fold for fold in np.unique(folds)], {}
    for code in codes:
        is_positive = labels == code
        curves = [
            compute_curve(is_positive[mask], summary.probabilities[mask, code])
            for mask in masks
            if 0 < is_positive[mask].mean() < 1
        ]
        if curves:
            by_class[code] = average_curves(curves)
    return by_class


def average_curves(curves: Sequence[Curve]) -> Curve:
    """Return the vertical mean of curves whose x rises from 0 to 1, with their vertical steps."""
    x = np.unique(np.concatenate([curve.x for curve in curves]))
    if len(x) > _MAX_VERTICES:
        x = np.linspace(0, 1, _MAX_VERTICES)
    # At a repeated x, np.interp takes the last y. The reversed curve gives the first.
    left = np.mean([np.interp(-x, -curve.x[::-1], curve.y[::-1]) for curve in curves], axis=0)
    right = np.mean([np.interp(x, *curve) for curve in curves], axis=0)
    return Curve(np.repeat(x, 2), np.column_stack([left, right]).ravel())


def compute_calibration_curve(summary: Summary) -> Curve:
    """Return the observed frequency against the mean probability, in bins of equal count.

    The probability is the positive class's or, without one, each sample's most probable class's.
    """
    labels, codes = summary.predictions.labels, summary.positive_code
    assert summary.probabilities is not None
    if codes is None:
        codes = summary.probabilities.argmax(axis=1)
    is_positive, probabilities = labels == codes, summary.probabilities[range(len(labels)), codes]
    n_bins = int(np.clip(len(probabilities) // _SAMPLES_PER_BIN, _MIN_BINS, _MAX_BINS))
    observed, predicted = calibration_curve(
        is_positive, probabilities, pos_label=True, n_bins=n_bins, strategy="quantile"
    )
    return Curve(predicted, observed)


def compute_ellipses(points: np.ndarray, codes: np.ndarray) -> dict[int, Curve]:
    """Return, by code, the contour that holds 95% of a normal distribution fitted to its `points`.

    `points` has two columns. A code with fewer than four points is omitted.
    """
    angles, ellipses = np.linspace(0, 2 * np.pi, 73), {}
    for code in np.flatnonzero(np.bincount(codes) >= _MIN_ELLIPSE_SAMPLES).tolist():
        class_points = points[codes == code]
        variances, axes = np.linalg.eigh(np.cov(class_points, rowvar=False))
        radii = np.sqrt(-2 * np.log(1 - _ELLIPSE_LEVEL) * variances.clip(0))
        outline = np.column_stack([np.cos(angles), np.sin(angles)]) * radii @ axes.T
        ellipses[code] = Curve(*(class_points.mean(axis=0) + outline).T)
    return ellipses
