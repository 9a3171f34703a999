"""The gradient of a fitted pipeline's margin: one class's score minus another's, for each sample.

It is exact for linear steps and Gaussian kernel expansions. From any other step on, the pipeline is
differentiated by central differences.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from reproduce.classifiers.svm.estimator import GaussianSVM
from reproduce.io.dataset import Matrix
from reproduce.model_selection.fitting import predict_with_scores
from reproduce.model_selection.method import Estimator
from reproduce.numerics.compiled import Array
from reproduce.reducers.mac.estimator import MAC

_MAX_DIRECTIONS = 32  # of central differences


def compute_scores(steps: Sequence[Estimator], X: Array, n_classes: int) -> Array:
    """Return the scores of the fitted `steps` for X, of shape (n_samples, n_classes)."""
    for transformer in steps[:-1]:
        X = transformer.transform(X)
    return predict_with_scores(steps[-1], X, n_classes)[1]


def compute_gradients(steps: Sequence[Estimator], X: Array, contrasts: Array) -> Array:
    """Return the gradient of the margin of `steps` at each sample of X, in the shape of X.

    A row of `contrasts` has 1 and -1 at the two classes whose scores make that sample's margin.
    """
    step, *later = steps
    if later and hasattr(step, "components_"):
        return compute_gradients(later, step.transform(X), contrasts) @ step.components_
    if later and isinstance(step, MAC):
        weights = compute_gradients(later, step.transform(X), contrasts) @ step.weights_.T
        points = (X - step.mean_) / step.scale_
        return _compute_kernel_gradients(points, step.centers_, step.gamma_, weights) / step.scale_
    if not later and isinstance(step, GaussianSVM):
        weights = _compute_center_weights(step, contrasts[:, step.classes_])
        return _compute_kernel_gradients(X, step.centers_, step.gamma_, weights)
    if not later and hasattr(step, "coef_") and not hasattr(step, "transform"):
        return contrasts[:, step.classes_[-len(step.coef_) :]] @ step.coef_
    return _compute_differences(steps, X, contrasts)


def _compute_center_weights(svm: GaussianSVM, contrasts: Array) -> Array:
    """Return each center's weight in each sample's margin."""
    n_classes, coefficients = len(svm.classes_), svm.coefficients_
    if svm.multiclass == "ovr" or n_classes == 2:
        return contrasts[:, -coefficients.shape[1] :] @ coefficients.T
    # The margin is the decision value of that pair's SVM, which is positive for its first class.
    first, second = np.sort([contrasts.argmax(axis=1), contrasts.argmin(axis=1)], axis=0)
    center_classes = np.repeat(np.arange(n_classes), svm.n_centers_)
    weights = (center_classes == first[:, None]) * coefficients.T[second - 1]
    weights += (center_classes == second[:, None]) * coefficients.T[first]
    return weights * contrasts[np.arange(len(first)), first, None]


def _compute_kernel_gradients(X: Array, centers: Matrix, gamma: float, weights: Array) -> Array:
    """Return the gradient of Σ weight · exp(−gamma · ‖x − center‖²)."""
    terms = 2 * gamma * weights * rbf_kernel(X, centers, gamma=gamma)
    return terms @ centers - terms.sum(axis=1, keepdims=True) * X


def _compute_differences(steps: Sequence[Estimator], X: Array, contrasts: Array) -> Array:
    """Return the gradients of `compute_gradients`, estimated by central differences.

    The step size is one standard deviation, so that scores which are only 0 or 1 have a slope too.
    If X has many features, the directions are its principal axes.
    """
    is_wide = X.shape[1] > _MAX_DIRECTIONS
    axes = np.linalg.svd(X - X.mean(axis=0), False)[2] if is_wide else np.eye(X.shape[1])
    gradients = np.zeros(X.shape)
    for axis in axes[:_MAX_DIRECTIONS]:
        if (size := np.std(X @ axis)) > 1e-9:
            high, low = (
                compute_scores(steps, X + offset * axis, contrasts.shape[1])
                for offset in (size, -size)
            )
            gradients += np.outer(np.sum((high - low) * contrasts, axis=1) / (2 * size), axis)
    return gradients
