"""Each class's metrics against the rest, as fractions with 95% confidence intervals.

Every interval is Wilson's, for an effective sample size that allows for groups. Unlike a bootstrap
or DeLong's interval, it keeps a width at 0 and at 1.
"""

from statistics import fmean, harmonic_mean
from typing import NamedTuple

import numpy as np

from reproduce.stats.estimates import compute_wilson_interval
from reproduce.stats.predictions import Predictions

METRIC_NAMES = "sensitivity", "specificity", "precision", "f1", "auc"
_PRIOR_WEIGHT = 3  # of the worst-case design effect, as a number of groups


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


class Metrics(NamedTuple):
    classes: list[ClassMetrics]  # in the order of their codes
    macro_auc: Rate | None


class _Measurement(NamedTuple):
    value: float
    effective_size: float


def compute_metrics(
    predictions: Predictions, probabilities: np.ndarray | None, n_classes: int
) -> Metrics:
    """Score the first ordering's predictions. Without `probabilities`, there is no AUC."""
    groups = np.unique(predictions.groups, return_inverse=True)[1]
    folds = [predictions.outer_folds == fold for fold in np.unique(predictions.outer_folds)]
    variance_factor = predictions.variance_factor

    def add_interval(measurement: _Measurement | None) -> Rate | None:
        if measurement is None:
            return None
        value, size = measurement
        low, high = compute_wilson_interval(100 * value, float(size) / variance_factor)
        return Rate(value, min(low / 100, value), max(high / 100, value))

    classes, aucs = [], []
    for code in range(n_classes):
        is_true, is_predicted = predictions.labels == code, predictions.predicted[0] == code
        is_correct = is_true == is_predicted
        sensitivity, specificity, precision, jaccard = (
            add_interval(_measure_proportion(is_correct[subset], groups[subset]))
            for subset in (is_true, ~is_true, is_predicted, is_true | is_predicted)
        )
        # F1 is no proportion, but it increases with the Jaccard index, which is one.
        f1 = jaccard and Rate(*(2 * index / (1 + index) for index in jaccard))
        auc = None
        if probabilities is not None:
            auc = _measure_auc(is_true, probabilities[:, code], groups, folds)
        aucs += [auc] if auc else []
        support = int(is_true.sum())
        classes.append(
            ClassMetrics(support, sensitivity, specificity, precision, f1, add_interval(auc))
        )
    return Metrics(classes, add_interval(_average_aucs(aucs)))


def _measure_proportion(is_correct: np.ndarray, groups: np.ndarray) -> _Measurement | None:
    if not (size := len(is_correct)):
        return None
    return _measure_mean(is_correct * 1.0, np.full(size, 1 / size), groups, size)


def _measure_auc(
    is_positive: np.ndarray, scores: np.ndarray, groups: np.ndarray, folds: list[np.ndarray]
) -> _Measurement | None:
    """Average the folds' AUCs, as the folds' probabilities have different offsets.

    A sample's placement is the fraction of its fold's other side that it is ranked correctly
    against. A fold's AUC is the mean placement of either side.
    """
    placements, weights, sizes = np.zeros(len(scores)), np.zeros(len(scores)), []
    for fold in folds:
        positives, negatives = fold & is_positive, fold & ~is_positive
        if (m := positives.sum()) and (n := negatives.sum()):
            placements[positives] = _compute_placements(scores[positives], scores[negatives])
            placements[negatives] = 1 - _compute_placements(scores[negatives], scores[positives])
            weights[positives], weights[negatives] = 1 / m, 1 / n
            sizes.append(3 * m * n / (m + n + 1))  # gives the Mann-Whitney null variance
    if not sizes:
        return None
    size, is_used = len(sizes) * harmonic_mean(sizes), weights > 0
    return _measure_mean(placements[is_used], weights[is_used] / len(sizes), groups[is_used], size)


def _compute_placements(scores: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the fraction of `reference` below each score. A tie counts as half."""
    reference = np.sort(reference)
    below, not_above = (np.searchsorted(reference, scores, side) for side in ("left", "right"))
    return (below + not_above) / (2 * len(reference))


def _measure_mean(
    values: np.ndarray, weights: np.ndarray, groups: np.ndarray, size: float
) -> _Measurement:
    """Return the weighted mean of values in [0, 1], and `size` divided by the design effect.

    That is the cluster-robust variance over the binomial one. Only groups with the rarer outcome
    show it. The fewer they are, the more it shrinks to the worst case, in which all samples of a
    group have one outcome.
    """
    mean = float(np.average(values, weights=weights))
    group_weights = np.bincount(groups, weights)
    worst_case = float(group_weights @ group_weights / (weights @ weights))
    if not 0 < mean < 1:
        return _Measurement(mean, size / worst_case)
    residuals = np.bincount(groups, weights * (values - mean))
    observed = max(1.0, size * float(residuals @ residuals) / (mean * (1 - mean)))
    is_rarer = values < mean if mean > 0.5 else values > mean
    evidence = max(int(np.count_nonzero(np.bincount(groups[is_rarer]))) - 1, 0)
    shrunk = (evidence * observed + _PRIOR_WEIGHT * worst_case) / (evidence + _PRIOR_WEIGHT)
    return _Measurement(mean, size / shrunk)


def _average_aucs(aucs: list[_Measurement]) -> _Measurement | None:
    """Probabilities sum to 1, so K classes' AUCs count as K − 1 independent ones."""
    if not aucs:
        return None
    values, sizes = zip(*aucs, strict=True)
    return _Measurement(fmean(values), max(len(aucs) - 1, 1) * harmonic_mean(sizes))
