"""Each class's metrics against the rest, as fractions with 95% confidence intervals.

Every interval is a score interval, which keeps a width at 0 and at 1 where a bootstrap's or
DeLong's has none. It counts experimental units, not samples.
"""

from statistics import fmean
from typing import NamedTuple

import numpy as np

from reproduce.stats.estimates import Z_95, compute_wilson_interval
from reproduce.stats.predictions import Predictions

METRIC_NAMES = "sensitivity", "specificity", "precision", "f1", "auc"
_AUC_GRID = np.linspace(0, 1, 10_001)  # The bounds of an AUC's interval are found on this grid.


class Rate(NamedTuple):
    value: float
    low: float
    high: float


class ClassMetrics(NamedTuple):
    """A metric is None where it is undefined, as is the precision of a class never predicted."""

    support: int
    sensitivity: Rate | None
    specificity: Rate | None
    precision: Rate | None
    f1: Rate | None
    auc: Rate | None
    n_auc_folds: int  # the outer folds that have samples both of the class and of the others


class Metrics(NamedTuple):
    classes: list[ClassMetrics]  # in the order of their codes
    macro_auc: Rate | None


def compute_metrics(
    predictions: Predictions, probabilities: np.ndarray | None, n_classes: int
) -> Metrics:
    """Return the metrics of each of `n_classes` classes, for the first ordering of `predictions`.

    If `probabilities` is None, the AUCs are None.
    """
    design, folds = predictions.design, predictions.outer_folds
    variance_factor = predictions.variance_factor

    def count_units(mask: np.ndarray) -> float:
        return design.count_effective_units(mask) / variance_factor

    def estimate_proportion(is_correct: np.ndarray, mask: np.ndarray) -> Rate | None:
        if not mask.any():
            return None
        value = float(is_correct[mask].mean())
        low, high = compute_wilson_interval(100 * value, count_units(mask))
        return Rate(value, min(low / 100, value), max(high / 100, value))

    classes = []
    for code in range(n_classes):
        is_true, is_predicted = predictions.labels == code, predictions.predicted[0] == code
        sensitivity, specificity, precision, jaccard = (
            estimate_proportion(is_true == is_predicted, mask)
            for mask in (is_true, ~is_true, is_predicted, is_true | is_predicted)
        )
        # F1 is not a proportion, but it increases with the Jaccard index, which is one.
        f1 = jaccard and Rate(*(2 * index / (1 + index) for index in jaccard))
        auc, auc_folds = None, np.intersect1d(folds[is_true], folds[~is_true])
        if probabilities is not None and len(auc_folds):
            # Each fold is calibrated by itself, so probabilities are compared only within a fold.
            scores, is_used = probabilities[:, code], np.isin(folds, auc_folds)
            value = fmean(_compute_auc(is_true[folds == k], scores[folds == k]) for k in auc_folds)
            auc = _add_auc_interval(
                value, count_units(is_used & is_true), count_units(is_used & ~is_true)
            )
        support = int(is_true.sum())
        classes.append(
            ClassMetrics(support, sensitivity, specificity, precision, f1, auc, len(auc_folds))
        )
    # Averaging the bounds is conservative, as it takes the classes' AUCs as fully correlated.
    aucs = [metrics.auc for metrics in classes if metrics.auc]
    return Metrics(classes, Rate(*map(fmean, zip(*aucs, strict=True))) if aucs else None)


def _compute_auc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Return the area under the ROC curve of `scores`, for the true classes `is_positive`.

    Importing scikit-learn's `roc_auc_score` would take a second.
    """
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    below, not_above = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    return float((below + not_above).mean() / 2 / len(negatives))


def _add_auc_interval(auc: float, n_positive: float, n_negative: float) -> Rate:
    """Return `auc` with Newcombe's (2006) score interval, his method 5.

    The interval holds each area that is within 1.96 of its own standard errors from `auc`. The
    variance is Hanley and McNeil's, made symmetric in the sizes `n_positive` and `n_negative`.
    """
    area, mean_size = _AUC_GRID, (n_positive + n_negative) / 2
    inflation = 1 + (mean_size - 1) * ((1 - area) / (2 - area) + area / (1 + area))
    variance = area * (1 - area) * inflation / (n_positive * n_negative)
    accepted = area[(area - auc) ** 2 <= Z_95**2 * variance]
    return Rate(auc, float(accepted.min(initial=auc)), float(accepted.max(initial=auc)))
