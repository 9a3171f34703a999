"""The linear algebra that linear reducers share."""

from typing import Any

import numpy as np
from scipy import sparse

from reproduce.numerics.compiled import Array


def project_samples(X: Any, mean: Array, directions: Array) -> Array:
    """Return `(X - mean) @ directions`, without densifying sparse `X`."""
    if sparse.issparse(X):
        return X @ directions - mean @ directions
    return (X - mean) @ directions


def compute_principal_axes(X: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the eigenvalues of `X.T @ X` in descending order, and its eigenvectors as columns.

    Eigenvalues of at most `tolerance` times the largest are omitted.
    """
    tall = len(X) >= X.shape[1]
    values, vectors = np.linalg.eigh(X.T @ X if tall else X @ X.T)
    keep = np.flatnonzero(values > tolerance * values[-1])[::-1]
    values, vectors = values[keep], vectors[:, keep]
    return values, vectors if tall else X.T @ (vectors / np.sqrt(values))


def normalize_signs(components: Array) -> Array:
    """Return `components`, with each row's sign such that its largest entry is positive."""
    largest = components[range(len(components)), abs(components).argmax(axis=1)]
    return components * np.where(largest < 0, -1, 1)[:, None]
