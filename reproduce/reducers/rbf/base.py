"""The base class of the RBF estimators: input scaling, and the network's output."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags

from reproduce.numerics.compiled import Array
from reproduce.numerics.gaussian import evaluate_expansion, to_dense
from reproduce.numerics.outliers import clip_features, compute_clip_bounds, find_varying_features
from reproduce.numerics.validation import (
    check_is_fitted,
    compute_weighted_targets,
    encode_labels,
    sum_duplicates,
    validate_data,
)
from reproduce.reducers.rbf.network import map_blocks

_INPUT_CHECKS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
_LARGE_OFFSET = 3  # standard deviations; such a feature is 90% nonzero, so centering is cheap


class RBFReducer(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator):
    standardize: bool
    class_weight: dict[Any, float] | str | None
    low_: Array | float = -np.inf
    high_: Array | float = np.inf
    centers_: Any
    gamma_: float
    weights_: Array
    offset_: Array
    _exact_kernel = False

    def _prepare_fit(self, X: Any, y: Any) -> tuple[Any, Array, float]:
        """Fit the classes and the scaling to `X` and `y`.

        Return the rescaled `X`, the encoded labels, and the total variance of the rescaled
        features.
        """
        X, y = validate_data(self, X, y, **_INPUT_CHECKS)
        self.classes_, labels = encode_labels(y)
        X = sum_duplicates(X)
        self.low_, self.high_ = compute_clip_bounds(X)
        X = clip_features(X, self.low_, self.high_)
        moments = StandardScaler(with_mean=False).fit(X)
        self.mean_, scale = moments.mean_, np.sqrt(moments.var_)
        if sparse.issparse(X):
            self.mean_ = np.where(abs(self.mean_) > _LARGE_OFFSET * scale, self.mean_, 0)
        self.scale_ = np.ones(X.shape[1])
        if self.standardize:
            if sparse.issparse(X):
                extremes = np.vstack([X.min(axis=0).toarray(), X.max(axis=0).toarray()])
                scale = abs(extremes - self.mean_).max(axis=0)
            self.scale_ = np.where(find_varying_features(X), scale, np.maximum(abs(self.mean_), 1))
        return self._rescale_input(X), labels, float(np.sum(moments.var_ / self.scale_**2)) or 1.0

    def _compute_class_weights(self, labels: Array) -> Array:
        """Return the weight of one sample of each class, given the encoded `labels`."""
        sizes = np.bincount(labels)
        targets = compute_weighted_targets(np.diag(sizes), self.classes_, None, self.class_weight)
        return targets.sum(axis=0) / sizes

    def _validate_input(self, X: Any) -> Any:
        return sum_duplicates(validate_data(self, X, reset=False, **_INPUT_CHECKS))

    def _rescale_input(self, X: Any) -> Any:
        """Return X clipped and scaled, in float32. Sparse X stays sparse after a sparse fit."""
        X = clip_features(X, self.low_, self.high_)
        if sparse.issparse(X) and not self.mean_.all():
            if self.mean_.any():
                X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array([self.mean_])
            return sparse.csr_array(X @ sparse.diags_array(1 / self.scale_), dtype=np.float32)
        shifted = to_dense(X) - self.mean_
        shifted /= self.scale_
        return shifted.astype(np.float32, order="C", copy=False)

    def _compute_outputs(self, X: Any) -> tuple[Array, Any]:
        """Validate `X`, and return the network's outputs for it and its dtype."""
        check_is_fitted(self, "weights_")
        X = self._validate_input(X)

        def evaluate_block(block: slice) -> Array:
            points = self._rescale_input(X[block])
            return evaluate_expansion(
                points, self.centers_, self.gamma_, self.weights_, self._exact_kernel
            )

        outputs = np.concatenate(list(map_blocks(map, evaluate_block, X.shape[0])))
        return outputs + self.offset_, X.dtype

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
