"""The preprocessor of format 2. It keeps `fit`, because wide tables' models refit on loading."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from reproduce.io.dataset import Matrix
from reproduce.numerics.outliers import compute_clip_bounds, find_varying_features
from reproduce.preprocessing.preprocessor import Preprocessor

_MARGIN = 0.1  # of the inliers' range


class ClippingPreprocessor(Preprocessor):
    """One-hot encodes the 30 most frequent categories, clips outliers, imputes and standardises.

    It inherits only parameters and input validation, so that its numbers cannot change.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._validate_input(X, reset=True)
        self.sparse_ = sparse.issparse(X)
        self.sources_, self.category_codes_ = self._choose_outputs(X)
        width = len(self.sources_)
        self.low_, self.high_ = np.full(width, -np.inf), np.full(width, np.inf)
        self.fill_, self.mean_, self.scale_ = np.zeros(width), np.zeros(width), np.ones(width)
        self.varies_ = np.ones(width, dtype=bool)
        if not self.sparse_:
            self._fit_dense(self._encode_categories(X))
        elif self.standardise:  # Centring would make X dense, and rare features vary little.
            self.scale_ = MaxAbsScaler().fit(X).scale_
        return self

    def transform(self, X: Any) -> Matrix:
        check_is_fitted(self)
        X = self._validate_input(X, reset=False)
        if sparse.issparse(X) and self.sparse_:
            X = sparse.csr_matrix(X, copy=True)
            X.data = np.nan_to_num(X.data) / self.scale_[X.indices]
            return X
        X = self._encode_categories(X.toarray() if sparse.issparse(X) else X)
        np.clip(X, self.low_, self.high_, out=X)
        np.copyto(X, self.fill_, where=np.isnan(X))
        X -= self.mean_
        X /= self.scale_
        X[:, ~self.varies_] = 0
        return sparse.csr_matrix(X) if self.sparse_ else X

    def _choose_outputs(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        codes = [[-1]] * X.shape[1]
        for column in self.categorical:
            seen, counts = np.unique(X[~np.isnan(X[:, column]), column], return_counts=True)
            most_frequent = seen[np.argsort(-counts, kind="stable")[:30]]
            codes[column] = sorted(map(int, most_frequent)) or [0]
        sources = np.repeat(np.arange(X.shape[1]), list(map(len, codes)))
        return sources, np.array([code for block in codes for code in block])

    def _encode_categories(self, X: np.ndarray) -> np.ndarray:
        """Return a copy of X with its categories one-hot encoded."""
        X = X.take(self.sources_, axis=1)
        indicators = self.category_codes_ >= 0
        X[:, indicators] = X[:, indicators] == self.category_codes_[indicators]
        return X

    def _fit_dense(self, X: np.ndarray) -> None:
        self.low_, self.high_ = _compute_clip_bounds(X)
        np.clip(X, self.low_, self.high_, out=X)
        self.varies_ = find_varying_features(X)
        X[:, ~self.varies_] = 0
        scaler = StandardScaler().fit(X)
        self.fill_ = scaler.mean_
        if self.standardise:
            self.mean_ = scaler.mean_
            variances = np.bincount(self.sources_, scaler.var_)[self.sources_]
            self.scale_ = np.sqrt(np.where(variances > 0, variances, 1))


def _compute_clip_bounds(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper clip bound of each column of X, just outside its inliers.

    With wider bounds, one outlier could still rotate PCA's axes.
    """
    low, high = compute_clip_bounds(X)
    for column in np.flatnonzero(np.isfinite(low) | np.isfinite(high)):
        values = X[:, column]
        inliers = values[(values >= low[column]) & (values <= high[column])]
        margin = _MARGIN * np.ptp(inliers)
        if np.isfinite(low[column]):
            low[column] = inliers.min() - margin
        if np.isfinite(high[column]):
            high[column] = inliers.max() + margin
    return low, high
