import numpy as np
import pytest

from reproduce import MAC, GaussianSVM
from reproduce.methods.baselines import Logistic, NearestNeighbour
from reproduce.reducers.linear import PLS
from reproduce.tabular.analysis.gradients import compute_gradients, compute_scores


def fit_steps(steps, n_classes):
    labels = np.arange(60) % n_classes
    X = inputs = np.random.RandomState(0).normal(size=(60, 4)) + 2 * np.eye(4)[labels]
    for step in steps[:-1]:
        inputs = step.fit(inputs, labels).transform(inputs)
    steps[-1].fit(inputs, labels)
    return X


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "steps",
    [
        [Logistic()],
        [GaussianSVM()],
        [GaussianSVM(multiclass="ovr", tie_margin=0)],
        [PLS(2), GaussianSVM()],
        [MAC(2, n_centers=20, random_state=0), Logistic()],
    ],
    ids=["logistic", "ovo", "ovr", "pls", "mac"],
)
def test_gradients_match_central_differences(steps, n_classes):
    X = fit_steps(steps, n_classes)
    order = np.argsort(-compute_scores(steps, X, n_classes), axis=1)
    contrasts = np.eye(n_classes)[order[:, 0]] - np.eye(n_classes)[order[:, 1]]
    is_pairwise = n_classes > 2 and getattr(steps[-1], "multiclass", None) == "ovo"

    def compute_margins(X):
        scores = compute_scores(steps, X, n_classes)
        # With one-vs-one, the best class's score is its decision value against its closest rival.
        return np.sum(scores * (contrasts > 0 if is_pairwise else contrasts), axis=1)

    expected = [(compute_margins(X + h) - compute_margins(X - h)) / 0.02 for h in 0.01 * np.eye(4)]
    actual = compute_gradients(steps, X, contrasts)
    is_close = np.isclose(actual, np.transpose(expected), rtol=0.02, atol=2e-3).all(axis=1)
    assert is_close.mean() > (0.8 if is_pairwise else 0.99)


def test_classifier_without_scores_has_a_slope_along_the_features_that_it_uses():
    X = fit_steps(steps := [NearestNeighbour()], 2)
    slopes = compute_gradients(steps, X, np.tile([-1.0, 1], (60, 1))).mean(axis=0)
    assert min(-slopes[0], slopes[1]) > 1.5 * abs(slopes[2:]).max()
