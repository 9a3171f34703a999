"""Outlier diagnostics: each sample's two distances from a PCA model.

Hotelling's T² is the squared distance from the centre within the model's components, in standard
deviations. Q is the squared distance from the subspace that those components span. A sample that
has more of the usual variation gets a high T², and one that has another kind gets a high Q.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from reproduce.io.dataset import Matrix

N_COMPONENTS, LIMIT_LEVEL = 5, 0.999


class Distances(NamedTuple):
    """Each sample's two distances, and the limits above which it is an outlier."""

    t2: np.ndarray
    q_residual: np.ndarray
    t2_limit: float
    q_limit: float

    @property
    def is_outlier(self) -> np.ndarray:
        return (self.t2 > self.t2_limit) | (self.q_residual > self.q_limit)


class OutlierModel(NamedTuple):
    """A PCA model of the preprocessed samples."""

    mean: np.ndarray
    components: np.ndarray  # orthonormal, of shape (n_components, n_features)
    variances: np.ndarray  # of the training samples' scores
    limits: np.ndarray = np.full(2, np.inf)  # of T² and Q

    def compute_distances(self, X: Matrix) -> Distances:
        """Return the distances of the preprocessed samples X, which may be sparse."""
        squared_scores = (X @ self.components.T - self.components @ self.mean) ** 2
        if isinstance(X, np.ndarray):
            squared_norms = ((X - self.mean) ** 2).sum(axis=1)
        else:
            squared_norms = X.power(2) @ np.ones(X.shape[1]) + (
                self.mean @ self.mean - 2 * X @ self.mean
            )
        q_residual = np.maximum(squared_norms - squared_scores.sum(axis=1), 0)
        return Distances(squared_scores @ (1 / self.variances), q_residual, *self.limits.tolist())


def compute_limit(distances: np.ndarray) -> float:
    """Return the outlier limit for the squared `distances`. A few outliers cannot raise it.

    The cube root of a scaled chi-squared variable is nearly normal (Wilson and Hilferty). As in
    ROBPCA (Hubert, Rousseeuw and Vanden Branden, 2005), its mean and its standard deviation are
    estimated robustly, here by the median and the median absolute deviation.
    """
    roots, normal = np.cbrt(distances), NormalDist()
    center = np.median(roots)
    scale = np.median(np.abs(roots - center)) / normal.inv_cdf(0.75)
    return float((center + normal.inv_cdf(LIMIT_LEVEL) * scale) ** 3) + 1e-9
