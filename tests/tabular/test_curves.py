from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import chi2
from sklearn.metrics import roc_auc_score

from reproduce.tabular import curves


def make_summary(is_positive, scores, folds):
    """Return the attributes of a Summary of two classes that the curves read."""
    return SimpleNamespace(
        predictions=SimpleNamespace(labels=is_positive.astype(int), outer_folds=folds),
        probabilities=np.column_stack([1 - scores, scores]),
    )


@pytest.mark.parametrize(("n_samples", "decimals"), [(83, 6), (83, 0), (30_000, 6)])
def test_area_is_the_mean_of_the_folds_areas(n_samples, decimals):
    rng = np.random.RandomState(0)
    is_positive, folds = rng.rand(n_samples) < 0.4, rng.randint(5, size=n_samples)
    is_positive[folds == 4] = False  # this fold has no curve
    scores = (rng.normal(size=n_samples) + is_positive + 3 * folds).round(decimals)
    expected = np.mean(
        [roc_auc_score(is_positive[folds == k], scores[folds == k]) for k in range(4)]
    )
    curve = curves.compute_roc_curves(make_summary(is_positive, scores, folds), [1])[1]
    assert curve.area == pytest.approx(expected, abs=1e-12 if n_samples < 100 else 3e-4)
    assert (
        curves.compute_roc_curves(make_summary(is_positive, scores, is_positive.astype(int)), [1])
        == {}
    )


def test_ellipse_is_the_95_percent_mahalanobis_contour():
    points = np.random.RandomState(0).normal(size=(50, 2)) @ [[3, 1], [0, 0.5]] + [7, -2]
    ellipses = curves.compute_ellipses(np.vstack([points, points[:3]]), np.repeat([0, 1], [50, 3]))
    offsets = np.column_stack(ellipses[0]) - points.mean(axis=0)
    distances = (offsets @ np.linalg.inv(np.cov(points.T)) * offsets).sum(axis=1)
    np.testing.assert_allclose(distances, chi2.ppf(0.95, 2))
    assert 1 not in ellipses
