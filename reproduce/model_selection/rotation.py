"""An isometry of wide data into about as many dimensions as there are training samples.

A sample gets its coordinates in the span of the training samples and, last, its distance from that
span. That keeps every distance to a training sample. So a method that is invariant to rotation
predicts as it would from all features, in a time that does not depend on their number.
"""

from dataclasses import replace

import numpy as np

from reproduce.io.dataset import Matrix
from reproduce.model_selection.task import PipelineSpec
from reproduce.numerics.compiled import Array


def rotate_spec(spec: PipelineSpec, X: Matrix) -> PipelineSpec:
    """Return `spec`, marked for rotation if its second step allows that and the data X is wide.

    The steps of a rotated spec apply only to samples that a FitCache has rotated.
    """
    if len(spec.steps) < 2 or not isinstance(X, np.ndarray) or X.shape[1] < 2 * len(X):
        return spec
    first, second = spec.steps[:2]
    is_invariant = second.method.is_rotation_invariant and not second.params.get("standardize")
    return replace(spec, is_rotated=is_invariant and first.is_preprocessor)


def rotate_training_samples(X: Array) -> Array:
    """Return an array of shape (n_samples, n_samples + 1), whose last column is zero."""
    X = X - X.mean(axis=0)
    variances, vectors = np.linalg.eigh(X @ X.T)
    lengths = np.sqrt(np.where(variances > 1e-12 * variances[-1], variances, 0))
    return np.pad(vectors * lengths, [(0, 0), (0, 1)])


def rotate_test_samples(X: Array, X_train: Array, rotated_train: Array) -> Array:
    """Return X in the coordinates that `rotate_training_samples` gave X_train."""
    mean, variances = X_train.mean(axis=0), (rotated_train**2).sum(axis=0)
    X = X - mean
    rotated = X @ (X_train - mean).T @ (rotated_train / np.where(variances > 0, variances, 1))
    residuals = np.einsum("ij,ij->i", X, X) - np.einsum("ij,ij->i", rotated, rotated)
    rotated[:, -1] = np.sqrt(np.maximum(residuals, 0))
    return rotated
