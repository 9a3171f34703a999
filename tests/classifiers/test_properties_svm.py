"""GaussianSVM against SVC, on seeded problems that span many orders of magnitude.

REPRODUCE_PROPERTY_LENGTH multiplies the number of problems.
"""

import itertools
import os
import warnings
from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from reproduce import GaussianSVM

N_PROBLEMS = 60 * int(os.environ.get("REPRODUCE_PROPERTY_LENGTH", "1"))
TOL = 1e-3


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    X_test: np.ndarray
    container: object
    model: GaussianSVM


def draw_problem(seed):
    rng = np.random.default_rng(seed)

    def draw_log_uniform(low, high):
        return 10 ** rng.uniform(np.log10(low), np.log10(high))

    n_classes, n_features = rng.choice([2, 3, 5]), rng.choice([1, 2, 3, 8, 23, 24, 60])
    n_samples = n_classes + int(draw_log_uniform(1, 700))
    priors = rng.dirichlet(np.full(n_classes, 2))
    y = np.r_[np.arange(n_classes), rng.choice(n_classes, n_samples + 30 - n_classes, p=priors)]
    means = rng.normal(size=(n_classes, n_features)) * draw_log_uniform(0.1, 5)
    X = (means[y] + rng.normal(size=(len(y), n_features))) / n_features**0.5
    defect = rng.choice(["none", "none", "outlier", "offset", "clusters", "duplicates", "zeros"])
    if defect == "outlier":
        X[rng.integers(n_samples)] = draw_log_uniform(1e2, 1e12)
    elif defect == "offset":
        X += draw_log_uniform(1e2, 1e9)
    elif defect == "clusters":
        X[rng.random(len(X)) < 0.4] += draw_log_uniform(1e1, 1e9)
    elif defect == "duplicates":
        X = X[rng.integers(n_samples // 3 + 1, size=len(X))]
    elif defect == "zeros":
        X *= rng.random(X.shape) < 0.3
    unit, width = (
        draw_log_uniform(1e-12, 1e12),
        draw_log_uniform(1e-9, 1e3) if seed % 2 else draw_log_uniform(1e-2, 1e1),
    )
    weights = 10 ** (rng.uniform(-1, 1, n_samples) * rng.choice([0, 0, 1, 3]))
    model = GaussianSVM(draw_log_uniform(1e-4, 1e7) / weights.max(), width / unit**2)
    model.set_params(multiclass=rng.choice(["ovo", "ovr"]), tie_margin=0)
    container = sparse.csr_array if rng.random() < 0.3 else np.asarray
    return Problem(
        X[:n_samples] * unit, y[:n_samples], weights, X[n_samples:] * unit, container, model
    )


def compute_kernel(a, b, gamma):
    return np.exp(-gamma * cdist(a, b, "sqeuclidean"))


def iter_binary_svms(model, y):
    """Yield each binary SVM's signs (0 for samples outside it) and its weights on the centers."""
    n_classes = len(model.classes_)
    if model.multiclass == "ovr" or n_classes == 2:
        for k, weights in enumerate(model.coefficients_.T):
            yield np.where(y == (k if n_classes > 2 else 1), 1, -1), weights
        return
    center_class = np.arange(n_classes).repeat(model.n_centers_)
    for a, b in itertools.combinations(range(n_classes), 2):
        weights = model.coefficients_[:, b - 1] * (center_class == a)
        yield 1 * (y == a) - (y == b), weights + model.coefficients_[:, a] * (center_class == b)


def compute_scores(outputs, model):
    """Convert the binary SVMs' outputs to the scores of `decision_function`."""
    n_classes = len(model.classes_)
    if model.multiclass == "ovr" or n_classes == 2:
        return outputs.squeeze()
    pairs = np.array(list(itertools.combinations(range(n_classes), 2)))
    first, second = np.eye(n_classes)[pairs.T]
    total = outputs @ (first - second)
    return (outputs >= 0) @ first + (outputs < 0) @ second + total / (3 * (abs(total) + 1))


@pytest.mark.parametrize("seed", range(N_PROBLEMS))
def test_every_binary_svm_reaches_the_objective_of_svc(seed):
    X, y, weights, X_test, container, model = draw_problem(seed)
    with warnings.catch_warnings(action="error"):
        model.fit(container(X), y, sample_weight=weights)
    centers, gamma = sparse.csr_array(model.centers_).toarray(), model.gamma
    gram, to_centers, center_gram = (
        compute_kernel(a, b, gamma) for a, b in [(X, X), (X, centers), (centers,) * 2]
    )
    outputs = []
    for (signs, coef), bias in zip(iter_binary_svms(model, y), model.intercept_, strict=True):
        indices = np.flatnonzero(signs)
        signs, costs, subgram = (
            signs[indices],
            model.C * weights[indices],
            gram[np.ix_(indices, indices)],
        )
        # Precomputed, because libsvm's kernel loses precision far from the origin.
        svc = SVC(kernel="precomputed", tol=1e-5, max_iter=20_000)
        with warnings.catch_warnings(action="ignore"):
            svc.fit(subgram, signs, sample_weight=costs)
        svc_coef = np.zeros(len(indices))
        svc_coef[svc.support_] = svc.dual_coef_[0]
        margins = signs * (to_centers[indices] @ coef + bias)
        svc_margins = signs * svc.decision_function(subgram)
        # A solution within `tol` is optimal for margins that are each moved by at most `tol`.
        objective = coef @ center_gram @ coef / 2 + costs @ np.maximum(0, 1 - 2 * TOL - margins)
        svc_objective = svc_coef @ subgram @ svc_coef / 2 + costs @ np.maximum(0, 1 - svc_margins)
        assert objective <= svc_objective * (1 + 4 * TOL)
        outputs.append(compute_kernel(X_test, centers, gamma) @ coef + bias)
        # libsvm's kernel is float32, so it is no oracle for large coefficients.
        has_free = ((abs(svc_coef) > 1e-6 * costs) & (abs(svc_coef) < 0.999 * costs)).any()
        if svc.fit_status_ == 0 and abs(svc_coef).sum() < 1e3 and has_free:
            expected = svc.decision_function(compute_kernel(X_test, X[indices], gamma))
            np.testing.assert_allclose(outputs[-1], expected, atol=0.05, rtol=0.02)
    outputs = np.transpose(outputs)
    unambiguous = (abs(outputs) > TOL).all(axis=1)  # rounding can flip a vote near zero
    decisions = model.decision_function(container(X_test))
    np.testing.assert_allclose(
        decisions[unambiguous], compute_scores(outputs, model)[unambiguous], atol=2 * TOL
    )
