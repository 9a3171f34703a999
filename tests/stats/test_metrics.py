"""Per-class metrics against scikit-learn and SciPy, and the coverage of their intervals."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import ndtr, softmax
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from reproduce.stats.metrics import compute_metrics
from reproduce.stats.predictions import Predictions


def score_probabilities(labels, probabilities, groups=None, folds=None):
    predictions = Predictions(
        predicted=probabilities.argmax(axis=1)[None],
        labels=labels,
        groups=np.arange(len(labels)) if groups is None else groups,
        outer_folds=np.zeros_like(labels) if folds is None else folds,
    )
    return compute_metrics(predictions, probabilities, probabilities.shape[1])


def test_values_equal_scikit_learn_with_ties_and_a_class_absent_from_some_folds():
    rng = np.random.RandomState(0)
    labels, folds = np.r_[np.arange(87) % 2, 2, 2, 2], np.arange(90) % 5
    probabilities = softmax(rng.normal(size=(90, 3)) + np.eye(3)[labels], axis=1).round(1)
    metrics = score_probabilities(labels, probabilities, folds=folds)
    predicted, aucs = probabilities.argmax(axis=1), []
    for code, actual in enumerate(metrics.classes):
        precision, recall, f1, support = precision_recall_fscore_support(
            labels == code, predicted == code
        )
        subsets = [folds == fold for fold in np.unique(folds[labels == code])]
        aucs.append(
            np.mean([roc_auc_score(labels[s] == code, probabilities[s, code]) for s in subsets])
        )
        expected = [recall[1], recall[0], precision[1], f1[1], aucs[-1]]
        assert actual.support == support[1]
        assert [rate.value for rate in actual[1:-1]] == pytest.approx(expected, abs=1e-12)
    assert metrics.macro_auc.value == pytest.approx(np.mean(aucs), abs=1e-12)


def test_interval_is_wilsons_for_independent_samples_and_counts_duplicates_once():
    labels = np.arange(40) % 2
    predicted = np.where(np.arange(40) < 10, 0, labels)
    expected = binomtest(15, 20).proportion_ci(method="wilson")
    for indices in np.arange(40), np.arange(40).repeat(6):
        metrics = score_probabilities(labels[indices], np.eye(2)[predicted[indices]], indices)
        assert metrics.classes[1].sensitivity[1:] == pytest.approx(expected)


def test_auc_interval_matches_the_roots_of_newcombes_equation():
    labels = np.repeat([0, 1], [30, 12])
    probability = ndtr(np.random.RandomState(0).normal(size=42) + labels)
    auc = score_probabilities(labels, np.c_[1 - probability, probability]).classes[1].auc

    def compute_excess(area):
        q1, q2 = area / (2 - area), 2 * area**2 / (1 + area)  # Hanley and McNeil's
        variance = (area * (1 - area) + (21 - 1) * (q1 + q2 - 2 * area**2)) / (30 * 12)
        return abs(area - auc.value) - 1.959964 * variance**0.5

    expected = brentq(compute_excess, 0, auc.value), brentq(compute_excess, auc.value, 0.9999)
    assert auc[1:] == pytest.approx(expected, abs=1e-4)


def test_intervals_of_perfect_predictions_have_a_width():
    labels = np.arange(30) % 2
    for rate in score_probabilities(labels, np.eye(2)[labels]).classes[1][1:-1]:
        assert 0.7 < rate.low < 0.95 and rate.value == rate.high == 1


def test_undefined_metrics_are_none():
    labels = np.arange(30) % 2
    _, never_predicted, absent = score_probabilities(labels, np.eye(3)[0 * labels]).classes
    assert never_predicted.precision is None and never_predicted.f1.value == 0
    assert (absent.support, absent.sensitivity, absent.f1, absent.auc) == (0, None, None, None)


@pytest.mark.parametrize(("group_size", "separation"), [(1, 0), (1, 3), (8, 0), (8, 1.5)])
def test_intervals_cover_the_true_values(group_size, separation):
    rng, groups = np.random.RandomState(0), np.arange(40).repeat(group_size)
    labels = groups % 2
    true_values, is_covered = [ndtr(separation / 2)] * 4 + [ndtr(separation / 2**0.5)], []
    for _ in range(200):
        noise = 0.8 * rng.normal(size=40)[groups] + 0.6 * rng.normal(size=len(groups))
        probability = ndtr(noise + separation * (labels - 0.5))
        rates = score_probabilities(labels, np.c_[1 - probability, probability], groups).classes[1]
        is_covered.append(
            [r.low <= value <= r.high for r, value in zip(rates[1:-1], true_values, strict=True)]
        )
    assert np.mean(is_covered, axis=0).min() >= 0.92
