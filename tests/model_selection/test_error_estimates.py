"""Error estimates and paired tests, against scikit-learn, SciPy and the bootstrap."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from reproduce.stats.estimates import compute_wilson_interval
from reproduce.stats.losses import Losses
from reproduce.stats.predictions import Predictions


def make_predictions(labels, predicted, groups):
    return Predictions(
        predicted=predicted[None], labels=labels, groups=groups, outer_folds=0 * labels
    )


def test_balanced_error_matches_scikit_learn():
    labels, y_pred = np.random.RandomState(0).choice(3, (2, 500), p=[0.8, 0.15, 0.05])
    losses = make_predictions(labels, y_pred, np.arange(500)).compute_losses("balanced")
    assert losses.mean == pytest.approx(100 * (1 - balanced_accuracy_score(labels, y_pred)))


def test_duplicates_within_a_group_do_not_reduce_the_standard_error():
    labels, y_pred = np.random.RandomState(0).choice(2, (2, 100))
    unique = make_predictions(labels, y_pred, np.arange(100))
    repeated = make_predictions(
        *(np.repeat(values, 8) for values in (labels, y_pred, np.arange(100)))
    )
    metric = "error"
    assert repeated.compute_losses(metric).standard_error == pytest.approx(
        unique.compute_losses(metric).standard_error
    )
    assert repeated.compute_effective_sample_size(metric) == pytest.approx(100, rel=0.02)


def test_paired_statistics_match_mcnemar_and_the_bootstrap():
    pairs = np.repeat([[0, 0], [1, 1], [0, 1], [1, 0]], [1600, 220, 100, 80], axis=0)
    losses, other_losses = (Losses(values, np.arange(len(pairs))) for values in pairs.T)
    assert losses.compute_p_lower(other_losses) == pytest.approx(
        stats.norm.sf(20 / 180**0.5), abs=1e-3
    )
    assert losses.compute_p_two_sided(other_losses) == pytest.approx(
        stats.ttest_rel(*pairs.T).pvalue
    )
    assert losses.compute_p_lower(losses) == 1
    samples = pairs[np.random.RandomState(0).randint(len(pairs), size=(1000, len(pairs)))].sum(1)
    bootstrap_std = np.std(100 * samples[:, 0] / samples[:, 1])
    assert losses.compute_relative_gain(other_losses) == pytest.approx(
        (6.25, 1.96 * bootstrap_std), rel=0.08
    )


@pytest.mark.parametrize("n_errors", [0, 7, 150, 200])
def test_wilson_interval_matches_scipy(n_errors):
    expected = stats.binomtest(n_errors, 200).proportion_ci(method="wilson")
    assert compute_wilson_interval(n_errors / 2, 200) == pytest.approx(
        [100 * end for end in expected]
    )
