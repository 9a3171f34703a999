"""Calibration against a general-purpose optimizer, and its decision rule."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.metrics import brier_score_loss

from reproduce.model_selection.fitting import calibrate_scores, compute_brier_scores
from reproduce.numerics.calibration import fit_calibration


def make_scores(seed, n_classes, separation=1.0, n_samples=200):
    rng = np.random.RandomState(seed)
    labels = np.minimum(rng.geometric(0.7, n_samples) - 1, n_classes - 1)
    return rng.normal(separation * np.eye(n_classes)[labels]), labels


@pytest.mark.parametrize("seed", range(12))
def test_newton_reaches_the_minimum_of_the_penalized_log_loss(seed):
    rng = np.random.RandomState(seed)
    scores, labels = make_scores(seed, rng.randint(2, 8), rng.choice([-1, 0, 1, 30]))
    scores *= 10.0 ** rng.randint(-2, 3)
    targets = np.eye(scores.shape[1])[labels] * rng.uniform(0.5, 2, (len(labels), 1))

    def compute_loss(parameters):
        slope, biases = np.exp(parameters[0]), parameters[1:]
        penalty = 1e-3 * slope**2 / 2 - np.log(slope) / 2 + 0.3 * biases @ biases / 2
        return (penalty - np.sum(targets * log_softmax(slope * scores + biases, axis=1))) / 200

    loss, slope, biases, _ = fit_calibration(scores, targets, 0.3, slope_barrier=0.5)
    assert loss == pytest.approx(compute_loss(np.r_[np.log(slope), biases]))
    assert loss <= minimize(compute_loss, np.zeros(1 + len(biases))).fun + 1e-5


def test_misleading_scores_get_a_slope_of_zero():
    scores, labels = make_scores(0, 3, separation=-1)
    calibration = fit_calibration(scores, np.eye(3)[labels])
    assert calibration.slope == 0
    assert calibration.predict_proba(scores)[0] == pytest.approx(
        np.bincount(labels) / 200, abs=0.01
    )


def test_constant_scores_give_the_class_frequencies():
    labels = np.repeat([0, 1], [900, 100])
    for metric in "error", "balanced":
        calibration = calibrate_scores(np.ones((1000, 2)), labels, metric)
        assert calibration.predict_proba(np.ones((1, 2)))[0] == pytest.approx([0.9, 0.1], abs=0.01)


def test_class_counts_shift_the_probabilities_but_not_the_predictions():
    scores, labels = make_scores(0, 3)
    first, second = (
        calibrate_scores(scores, labels, "balanced", np.array(counts))
        for counts in ([70, 20, 10], [10, 20, 70])
    )
    assert (first.predict(scores) == second.predict(scores)).all()
    assert (first.predict_proba(scores)[:, 0] > second.predict_proba(scores)[:, 0]).all()
    ratios = first.predict_proba(scores) / [70, 20, 10]
    assert (first.predict(scores) == ratios.argmax(axis=1)).all()


def test_brier_scores_equal_scikit_learn():
    scores, labels = make_scores(0, 2)
    calibration = calibrate_scores(scores, labels, "error")
    expected = 100 * brier_score_loss(labels, calibration.predict_proba(scores)[:, 1])
    assert compute_brier_scores(calibration, scores, labels).mean() == pytest.approx(expected)
