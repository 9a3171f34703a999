"""PosteriorMap's leave-one-out scores against refitting, and its embedding's lack of leakage."""

import numpy as np
import pytest
from scipy.optimize import check_grad
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, make_blobs, make_classification
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from reproduce.reducers.class_points import compute_class_points, compute_energy, embed_samples
from reproduce.reducers.posterior import PosteriorMap
from reproduce.reducers.rbf.leave_one_out import fit_kernel_ridge, make_leave_one_out_scorer

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("n_centers", [12, 40])
def test_leave_one_out_scores_equal_explicit_refits(n_centers):
    rng = np.random.default_rng(0)
    X, one_hot = rng.normal(size=(40, 3)), np.eye(3)[rng.integers(3, size=40)]
    design = rbf_kernel(X, X[:n_centers], 0.5)

    def fit_and_predict(indices):
        normal = design[indices].T @ design[indices] + 0.1 * design[:n_centers]
        return design @ np.linalg.solve(
            normal, design[indices].T @ (one_hot[indices] - one_hot[indices].mean(axis=0))
        )

    expected = [fit_and_predict(np.arange(40) != i)[i] for i in range(40)]
    centers, weights, loo_scores = fit_kernel_ridge(X, one_hot, n_centers, 0.5, 0.1)
    np.testing.assert_allclose(loo_scores, expected, atol=1e-6)
    np.testing.assert_allclose(
        rbf_kernel(X, centers, 0.5) @ weights, fit_and_predict(slice(40)), atol=1e-6
    )
    if n_centers == 40:
        np.testing.assert_allclose(
            make_leave_one_out_scorer(rbf_kernel(X, gamma=0.5), one_hot)(0.1), expected, atol=1e-6
        )


def test_layout_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    laplacian = np.cov(rng.normal(size=(6, 20)))
    error = check_grad(
        lambda points: compute_energy(points, laplacian, 0.1)[0],
        lambda points: compute_energy(points, laplacian, 0.1)[1],
        rng.normal(size=12),
    )
    assert error < 1e-5


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_confusable_classes_are_neighbors(dim):
    partners = np.arange(12) ^ 1
    points = compute_class_points(np.eye(12)[partners], dim, np.random.RandomState(0))
    assert pdist(points).min() == pytest.approx(1)
    assert np.linalg.norm(points - points[partners], axis=1).max() < 1.2


@pytest.mark.parametrize("n_classes", [2, 3, 15])
def test_samples_are_nearest_to_their_predicted_class_point(n_classes):
    rng = np.random.RandomState(0)
    points = compute_class_points(rng.rand(n_classes, n_classes), 2, rng)
    probabilities = rng.dirichlet(np.full(n_classes, 0.2), 500)
    positions = embed_samples(probabilities, points)
    distances = cdist(positions, points)
    to_predicted = distances[range(500), probabilities.argmax(axis=1)]
    np.testing.assert_allclose(to_predicted, distances.min(axis=1), atol=1e-9)
    if n_classes <= 3:
        np.testing.assert_allclose(positions, probabilities @ points, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"n_centers": 60}, {"max_rows": 150}], ids=str)
@pytest.mark.parametrize(("n_features", "n_classes"), [(2, 2), (20, 5), (1000, 3)])
def test_permuted_labels_give_chance_accuracy_in_the_embedding(n_features, n_classes, options):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, n_features)), rng.permutation(300) % n_classes
    embedding = PosteriorMap(random_state=0, **options).fit(X, y).embedding_
    accuracy = cross_val_score(KNeighborsClassifier(), scale(embedding), y).mean()
    assert abs(accuracy - 1 / n_classes) < 0.09


@pytest.mark.parametrize("options", [{}, {"n_centers": 150}, {"max_rows": 300}], ids=str)
def test_training_embedding_has_the_accuracy_of_test_samples(options):
    X, y = make_classification(2500, 12, n_informative=6, n_classes=6, random_state=0)
    model = PosteriorMap(random_state=0, **options).fit(X[:500], y[:500])
    train_accuracy, test_accuracy = (
        np.mean(cdist(positions, model.class_points_).argmin(axis=1) == labels)
        for positions, labels in [(model.embedding_, y[:500]), (model.transform(X[500:]), y[500:])]
    )
    assert test_accuracy > 0.45 and abs(train_accuracy - test_accuracy) < 0.06
    assert getattr(model, "row_cap_", None) == options.get("max_rows")


def test_ten_digits_are_separable_in_two_dimensions():
    X, y = load_digits(return_X_y=True)
    model = PosteriorMap(random_state=0).fit(X[::3], y[::3])
    neighbors = KNeighborsClassifier().fit(model.embedding_, y[::3])
    assert neighbors.score(model.transform(X[1::3]), y[1::3]) > 0.96


def test_log_loss_is_near_the_bayes_optimum():
    X, y = make_blobs(2500, centers=[[-1, 0], [1, 0]], random_state=0)
    model = PosteriorMap(random_state=0).fit(X[:500], y[:500])
    bayes_loss = log_loss(y[500:], 1 / (1 + np.exp(-2 * X[500:, 0])))
    assert log_loss(y[500:], model.predict_proba(X[500:])) < bayes_loss + 0.02
