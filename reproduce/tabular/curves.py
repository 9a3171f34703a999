"""The ROC curves of a summary's out-of-fold probabilities, and the ellipses of a score plot."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_curve

from reproduce.tabular.summary import Summary

_MAX_VERTICES = 2001  # resampling a curve to so many changes its area by less than 0.0003
_ELLIPSE_LEVEL, _MIN_ELLIPSE_SAMPLES = 0.95, 4


class Curve(NamedTuple):
    """The vertices of a polyline."""

    x: np.ndarray
    y: np.ndarray

    @property
    def area(self) -> float:
        return float(np.diff(self.x) @ (self.y[1:] + self.y[:-1]) / 2)


def compute_roc_curves(summary: Summary, codes: Iterable[int]) -> dict[int, Curve]:
    """Return the ROC curve of each class in `codes` against the rest. Its area is the AUC.

    The outer folds' probabilities have different offsets, so it is the mean of the folds' curves.
    A fold counts only if it has both positives and negatives. A class with no such fold is omitted.
    """
    labels, folds = summary.predictions.labels, summary.predictions.outer_folds
    assert summary.probabilities is not None
    masks, by_class = [folds == fold for fold in np.unique(folds)], {}
    for code in codes:
        is_positive = labels == code
        curves = [
            Curve(*roc_curve(is_positive[mask], summary.probabilities[mask, code])[:2])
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
